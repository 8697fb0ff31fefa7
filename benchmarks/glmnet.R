# Times cv.glmnet on table.csv, which has the columns y, event if it is a survival time, and the features.
suppressMessages({library(glmnet); library(survival)})
family <- commandArgs(TRUE)[1]
data <- read.csv("table.csv")
x <- as.matrix(data[setdiff(names(data), c("y", "event"))])
y <- if (family == "cox") Surv(data$y, data$event) else data$y
set.seed(0)
seconds <- replicate(3, system.time(suppressWarnings(cv.glmnet(x, y, family = family)))[["elapsed"]])
cat(jsonlite::toJSON(list(seconds = median(seconds)), auto_unbox = TRUE))
