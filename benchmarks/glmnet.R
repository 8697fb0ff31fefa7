# Times cv.glmnet on each table in a folder. A file has the columns y, event if it is a survival time, and the features.
suppressMessages({library(glmnet); library(survival)})
seconds <- list()
for (path in list.files(commandArgs(TRUE)[1], "csv$", full.names = TRUE)) {
  data <- read.csv(path)
  family <- sub(".*-(.*)\\.csv", "\\1", path)
  x <- as.matrix(data[setdiff(names(data), c("y", "event"))])
  y <- if (family == "cox") Surv(data$y, data$event) else data$y
  set.seed(0)
  times <- replicate(3, system.time(suppressWarnings(cv.glmnet(x, y, family = family)))[["elapsed"]])
  seconds[[sub("-.*", "", basename(path))]] <- min(times)
}
cat(jsonlite::toJSON(seconds, auto_unbox = TRUE))
