# Time BMA on data.csv, with a given width of Occam's window: bic.surv if it has an event column, else bic.glm.
suppressMessages(library(BMA))
window <- as.numeric(commandArgs(trailingOnly = TRUE)[1])
data <- read.csv("data.csv")
x <- data[setdiff(names(data), c("y", "event"))]
columns <- ncol(x) + 1 # BMA would otherwise drop columns before it averages
seconds <- system.time(
  fit <- if ("event" %in% names(data)) {
    bic.surv(x, data$y, data$event, OR = window, maxCol = columns)
  } else {
    bic.glm(x, data$y, glm.family = "binomial", OR = window, maxCol = columns)
  }
)[["elapsed"]]
result <- list(seconds = seconds, models = length(fit$postprob), inclusion = as.vector(fit$probne0) / 100)
cat("\n", jsonlite::toJSON(result, auto_unbox = TRUE, digits = 10), "\n", sep = "")
