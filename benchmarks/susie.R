# susieR on each column of outcomes.csv. The arguments are a file of genotypes, a byte each, and their number.
library(susieR)
arguments <- commandArgs(trailingOnly = TRUE)
outcomes <- read.csv("outcomes.csv")
columns <- as.integer(arguments[2])
X <- matrix(as.double(readBin(arguments[1], "raw", nrow(outcomes) * columns)), ncol = columns)
as_json <- function(items) paste0("[", paste(items, collapse = ","), "]")
seconds <- c()
sets <- c()
for (y in outcomes) {
  taken <- system.time(fit <- susie(X, as.double(y), L = 10))
  seconds <- c(seconds, taken[["user.self"]] + taken[["sys.self"]])
  sets <- c(sets, as_json(vapply(fit$sets$cs, function(members) as_json(members - 1L), "")))
}
cat(sprintf('{"seconds": %s, "sets": %s}\n', as_json(seconds), as_json(sets)))
