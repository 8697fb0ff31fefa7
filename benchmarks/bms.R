# Time BMS on data.csv, whose first column is the response: an enumeration, or chains of a given length.
suppressMessages(library(BMS))
arguments <- commandArgs(trailingOnly = TRUE)
data <- read.csv("data.csv")
steps <- as.numeric(arguments[2])
one <- function(seed) {
  options <- list(data, g = as.numeric(arguments[1]), mprior = "uniform", nmodel = 0, user.int = FALSE,
                  g.stats = FALSE)
  chain <- if (steps == 0) list(mcmc = "enumerate") else list(mcmc = "bd", burn = steps / 20, iter = steps)
  set.seed(seed)
  seconds <- system.time(fit <- do.call(bms, c(options, chain)))[["elapsed"]]
  c(seconds, coef(fit, order.by.pip = FALSE)[, "PIP"])
}
runs <- sapply(seq_len(as.integer(arguments[3])), one)
cat("\n", jsonlite::toJSON(list(seconds = jsonlite::unbox(mean(runs[1, ])), inclusion = unname(t(runs[-1, , drop = FALSE]))), digits = 10), "\n", sep = "")
