"""Data simulated from the general engine's own prior, and how well the estimators are calibrated on them."""

from typing import NamedTuple

import numpy as np
from scipy import special

import bayesselect as bs
from bayesselect.averaging.surrogate.space import SCALES, log_scale_prior

FEATURES = 6
ROWS = 120


class Trial(NamedTuple):
    probability: np.ndarray
    is_real: np.ndarray
    coef_covered: np.ndarray  # For each real effect, whether its 90% interval holds it
    predicted_covered: float  # The share of new rows inside their 90% intervals


def from_prior(rng, unit):
    """Columns of unit deviation and their coefficients. The intercept and any shape are fixed."""
    X = rng.normal(size=(2 * ROWS, FEATURES)) + 0.7 * rng.normal(size=(2 * ROWS, 1))
    X = (X - X[:ROWS].mean(axis=0)) / X[:ROWS].std(axis=0)
    is_real = rng.random(FEATURES) < rng.random()
    scale = rng.choice(SCALES, p=np.exp(log_scale_prior(SCALES)))
    return X, is_real * rng.normal(0, unit * scale, FEATURES)


def trial(family, seed):
    """One data set, or None if its counts or times are too extreme to hold.

    Leaving those out depends only on the data, so it does not bias a posterior.
    """
    rng = np.random.default_rng([seed, *family.encode()])
    X, beta = from_prior(rng, np.pi / np.sqrt(3) if family == "bernoulli" else 1)
    eta = X @ beta
    options = {"random_state": seed, "n_jobs": 1, "precision": 0.01, "progressbar": False}
    train, new = slice(ROWS), slice(ROWS, None)
    if family == "bernoulli":
        truth = special.expit(eta)
        model = bs.BayesianModelAveragingClassifier(**options).fit(X[train], rng.random(ROWS) < truth[train])
        interval = model.predict_interval(X[new])[:, 1]
    else:
        mean = np.exp(np.clip(1 + eta, -30, 30))
        truth = (
            rng.poisson(rng.gamma(3, mean / 3)) if family == "negativebinomial" else rng.exponential(1 / mean)
        )
        if truth[train].max() > 1e6:
            return None
        model = bs.BayesianModelAveraging(family=family, **options)
        if family == "cox":
            end = rng.exponential(1.0, ROWS)
            model.fit(X[train], np.minimum(truth[train], end), event=truth[train] < end)
        else:
            model.fit(X[train], truth[train])
        interval = model.predict_interval(X[new])
    inside = (interval[:, 0] <= truth[new]) & (truth[new] <= interval[:, 1])

    draws = model.as_reference(4000).draws.coefs[0, :, 1:]
    covered = []
    for j in np.flatnonzero(beta):
        included = draws[draws[:, j] != 0, j]
        if len(included) >= 20:
            low, high = np.quantile(included, [0.05, 0.95])
            covered.append(low <= beta[j] <= high)
    return Trial(model.feature_posteriors_, beta != 0, np.array(covered, bool), inside.mean())


class Calibration(NamedTuple):
    probability: np.ndarray  # The mean in each of five bins
    real: np.ndarray  # The share of that bin's features that are real
    features: np.ndarray  # Their number
    coef_coverage: float
    predictive_coverage: float


def calibration(family, count):
    trials = [found for seed in range(count) if (found := trial(family, seed))]
    probability = np.concatenate([each.probability for each in trials])
    is_real = np.concatenate([each.is_real for each in trials])
    bins = np.digitize(probability, [0.1, 0.3, 0.6, 0.9])
    sizes = np.bincount(bins)
    return Calibration(
        np.bincount(bins, probability) / sizes,
        np.bincount(bins, is_real) / sizes,
        sizes,
        np.concatenate([each.coef_covered for each in trials]).mean(),
        np.mean([each.predicted_covered for each in trials]),
    )
