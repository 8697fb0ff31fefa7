# Time projpred's forward search on data.csv, without and (if asked) with validation of a few rows.
suppressMessages({library(rstanarm); library(projpred)})
arguments <- commandArgs(trailingOnly = TRUE)
formula <- as.formula(arguments[1])
folds <- as.integer(arguments[2])
data <- read.csv("data.csv")
grouped <- grepl("|", arguments[1], fixed = TRUE)
fitter <- if (grouped) stan_glmer else stan_glm
fit <- fitter(formula, data = data, refresh = 0, seed = 1, cores = 2)
# With groups it stops one term short, because lme4 fails on the exact fit of the full model.
size <- length(attr(terms(formula), "term.labels")) - grouped
search <- function(...) {
  seconds <- system.time(path <- suppressWarnings(
    cv_varsel(fit, method = "forward", nterms_max = size, verbose = FALSE, seed = 1, ...)))[["elapsed"]]
  list(seconds = seconds, terms = solution_terms(path))
}
plain <- search(validate_search = FALSE)
per_fold <- if (folds > 0) (search(validate_search = TRUE, nloo = folds)$seconds - plain$seconds) / folds else NA
cat("\n", jsonlite::toJSON(list(version = as.character(packageVersion("projpred")), seconds = plain$seconds,
  per_fold = per_fold, terms = plain$terms), auto_unbox = TRUE), "\n", sep = "")
