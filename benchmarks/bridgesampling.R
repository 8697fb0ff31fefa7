# bridgesampling on draws.csv: unconstrained draws, with a column for the repeat. The model is named in the call.
suppressMessages(library(bridgesampling))
name <- commandArgs(trailingOnly = TRUE)[1]
draws <- read.csv("draws.csv")
if (name == "rare_events") {
  log_density <- function(x, data) {
    p <- plogis(x[1])
    dbinom(7, 4320, p, log = TRUE) + dbeta(p, 0.5, 0.5, log = TRUE) + log(p * (1 - p))
  }
} else {
  data <- as.matrix(read.csv("data.csv"))
  prior <- read.csv("prior.csv")
  y <- data[, 1]
  X <- data[, -1]
  log_density <- function(x, data) {
    tau <- exp(x[1])
    sum(dnorm(y, X %*% x[-1], tau^-0.5, log = TRUE), dnorm(x[-1], prior$mean, (prior$precision * tau)^-0.5, log = TRUE),
        dgamma(tau, prior$shape[1], prior$rate[1], log = TRUE), x[1])
  }
}
set.seed(1)
result <- lapply(c(normal = "normal", warp3 = "warp3"), function(method) {
  runs <- sapply(split(draws[-1], draws[[1]]), function(part) {
    bound <- setNames(rep(Inf, ncol(part)), names(part))
    seconds <- system.time(fit <- bridge_sampler(as.matrix(part), log_posterior = log_density, data = NULL,
      lb = -bound, ub = bound, method = method, silent = TRUE))[["elapsed"]]
    c(fit$logml, seconds)
  })
  list(values = unname(runs[1, ]), seconds = unname(runs[2, ]))
})
cat("\n", jsonlite::toJSON(result, digits = 10), "\n", sep = "")
