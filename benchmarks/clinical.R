# Concordance, calibration slope and Brier score of given predictions, by R's survival package.
library(survival)
rows <- read.csv("rows.csv")
time <- as.numeric(commandArgs(TRUE)[1])

# Censoring comes just after any event at the same time.
censoring <- survfit(Surv(days - 0.1 * event, 1 - event) ~ 1, rows)
uncensored <- stepfun(censoring$time, c(1, censoring$surv))
case <- rows$days <= time & rows$event == 1
weight <- ifelse(case, 1 / uncensored(rows$days - 0.05), (rows$days > time) / uncensored(time))

c_index <- concordance(Surv(days, event) ~ hazard, rows, reverse = TRUE)$concordance
slope <- coef(glm(case ~ qlogis(risk), quasibinomial, rows, weights = weight))[[2]]
observed <- 1 - summary(survfit(Surv(days, event) ~ 1, rows), times = time)$surv
cat(sprintf(
  '{"concordance": %f, "brier": %f, "calibration_slope": %f, "calibration_in_the_large": %f}\n',
  c_index, mean(weight * (case - rows$risk)^2), slope, observed - mean(rows$risk)
))
