"""Model averaging for other outcomes, beside millipede, R's BMA and scikit-learn. Name the parts to run.

BAYESSELECT_MILLIPEDE names a Python that has millipede.
"""

import os
import re
import sys
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import dataset, main, report, run_peer, run_r, timed
from scipy import special
from sklearn.linear_model import LassoCV, LogisticRegressionCV, RidgeCV

from bayesselect import BayesianModelAveraging, BayesianModelAveragingClassifier

EFFECTS = np.array([1, -0.8, 0.6, -0.5, 0.4])
CLASS_FAMILIES = ["bernoulli", "categorical", "cumulative"]
FAMILIES = [*CLASS_FAMILIES, "poisson", "negativebinomial", "gamma", "lognormal", "beta", "t", "cox"]
CATEGORIES = 3
SEEDS = 5
MILLIPEDE_EXPECTED_SIZE = 5  # Its default


def outcome(family: str, X: pd.DataFrame, rng: np.random.Generator) -> np.ndarray:
    """A response that depends on the first five columns."""
    real = X.to_numpy()[:, : len(EFFECTS)]
    eta = real @ EFFECTS
    rows = len(X)
    mean = np.exp(1 + eta / 2)
    match family:
        case "bernoulli":
            return (eta + rng.logistic(size=rows) > 0).astype(int)
        case "categorical":
            utilities = np.column_stack([np.zeros(rows), eta, real @ EFFECTS[::-1]])
            return (utilities + rng.gumbel(size=(rows, CATEGORIES))).argmax(axis=1)
        case "cumulative":
            return np.digitize(eta + rng.logistic(size=rows), [-1.8, -0.5, 0.5, 1.8])
        case "poisson":
            return rng.poisson(mean)
        case "negativebinomial":
            return rng.negative_binomial(3, 3 / (3 + mean))
        case "gamma":
            return rng.gamma(2, mean / 2)
        case "lognormal":
            return mean * rng.lognormal(0, 0.7, rows)
        case "beta":
            share = special.expit(eta / 2)
            return rng.beta(10 * share, 10 * (1 - share)).clip(1e-9, 1 - 1e-9)
        case "t":
            return eta + rng.standard_t(4, rows)
        case "cox":
            return rng.weibull(1.5, rows) * np.exp(-eta / 1.5)
    raise ValueError(f"No simulation for {family}.")


def simulate(family: str, rows: int, columns: int) -> pd.DataFrame:
    """Columns with correlation 0.5, then `y`, and `event` if it is a censored time."""
    rng = np.random.default_rng(0)
    values = (rng.normal(size=(rows, columns)) + rng.normal(size=(rows, 1))) / np.sqrt(2)
    X = pd.DataFrame(values).add_prefix("x")
    y = outcome(family, X, rng)
    if family != "cox":
        return X.assign(y=y)
    follow_up = rng.exponential(3, rows)
    return X.assign(y=np.minimum(y, follow_up), event=(y <= follow_up).astype(int))


def average(
    family: str, data: pd.DataFrame, seed: int = 0, **options: str | float
) -> BayesianModelAveraging | BayesianModelAveragingClassifier:
    kind = BayesianModelAveragingClassifier if family in CLASS_FAMILIES else BayesianModelAveraging
    censoring = {"event": data.event} if family == "cox" else {}
    X = data.drop(columns=["y", *censoring])
    return kind(family=family, random_state=seed, progressbar=False, **options).fit(X, data.y, **censoring)


def warm_up(family: str) -> None:
    """Load the compiled code of both searches, so that no timing includes it."""
    for method in "enumerate", "sample":
        average(family, simulate(family, 100, 6), method=method, precision=0.05)


class Errors(NamedTuple):
    """Of inclusion probabilities: over all runs and features, and the mean of each run's largest."""

    rms: float
    largest: float


def errors_of(deviations: np.ndarray) -> Errors:
    return Errors(float(np.sqrt(np.mean(deviations**2))), float(np.abs(deviations).max(axis=1).mean()))


class Chains(NamedTuple):
    """millipede's seconds for one chain, and that chain's errors."""

    burn_in: float
    sampling: float
    errors: Errors

    def seconds_for(self, rms: float) -> float:
        """Its error falls as one over the root of its time, and its burn-in is paid once."""
        return self.burn_in + self.sampling * (self.errors.rms / rms) ** 2


def millipede(data: pd.DataFrame, steps: int) -> Chains:
    """It cannot learn the coefficients' scale, so they get a prior deviation of 1."""
    if "BAYESSELECT_MILLIPEDE" not in os.environ:
        sys.exit("Set BAYESSELECT_MILLIPEDE to a Python that has millipede.")
    runs = run_peer(
        os.environ["BAYESSELECT_MILLIPEDE"], "millipede_chains.py", {"data": data}, steps, 1, SEEDS
    )
    inclusion = np.array(runs["inclusion"])
    pooled = inclusion.mean(axis=0)
    # Each chain is part of the pool that it is measured against, which would flatter it.
    errors = errors_of((inclusion - pooled) * np.sqrt(SEEDS / (SEEDS - 1)))
    chains = Chains(float(np.mean(runs["burn_in"])), float(np.mean(runs["sampling"])), errors)
    seconds = chains.burn_in + chains.sampling
    report("millipede", seconds=seconds, **errors._asdict(), mean_size=float(pooled.sum()))
    return chains


def at_equal_error(peer: Chains, data: pd.DataFrame, model_prior: str | float, finest: float) -> None:
    """Our real error is measured against a long run with another seed, whose own error counts against us."""
    fit = partial(average, "bernoulli", data, model_prior=model_prior)
    seconds, long_run = timed(partial(fit, SEEDS, precision=finest))
    expected = long_run.feature_posteriors_
    report(
        f"our long run, model_prior={model_prior}",
        seconds=seconds,
        stated=float(long_run.feature_posteriors_se_.max()),
        mean_size=float(expected.sum()),
    )
    for precision in 0.02, 0.005:
        times, runs = zip(*(timed(partial(fit, seed, precision=precision)) for seed in range(SEEDS)))
        seconds = float(np.mean(times))
        errors = errors_of(np.array([run.feature_posteriors_ for run in runs]) - expected)
        needed = peer.seconds_for(errors.rms)
        report(
            f"precision {precision}",
            seconds=seconds,
            stated=float(np.mean([run.feature_posteriors_se_.max() for run in runs])),
            **errors._asdict(),
            millipede_at_equal_error=needed,
            ratio=needed / seconds,
        )


def beside_millipede(data: pd.DataFrame, steps: int, finest: float) -> None:
    """The error depends on the posterior, so we run with our own prior on models and then with millipede's."""
    peer = millipede(data, steps)
    warm_up("bernoulli")
    features = data.shape[1] - 1
    for model_prior in "beta-binomial", MILLIPEDE_EXPECTED_SIZE / features:
        at_equal_error(peer, data, model_prior, finest)


def logistic() -> None:
    data = dataset("logistic_500x30")
    beside_millipede(data, steps=5000, finest=0.001)
    for solver in "liblinear", "saga":
        lasso = LogisticRegressionCV(l1_ratios=[1], solver=solver, scoring="neg_log_loss", random_state=0)
        seconds, _ = timed(partial(lasso.fit, data.drop(columns="y"), data.y), 5)
        report(f"cross-validated L1, {solver}", seconds=seconds)


def wide() -> None:
    beside_millipede(simulate("bernoulli", 300, 2000), steps=2000, finest=0.002)


def r() -> None:
    """BMA drops the models outside Occam's window, so it should come closer to us as the window widens."""
    for family, peer in ("bernoulli", "bic.glm"), ("cox", "bic.surv"):
        warm_up(family)
        for columns in 12, 30:
            data = simulate(family, 500, columns)
            seconds, ours = timed(partial(average, family, data, prior="bic", model_prior="uniform"), 3)
            for window in 20, 1000:
                theirs = run_r("bma.R", {"data": data}, window)
                report(
                    f"{peer}, {columns} columns, window {window}",
                    ours=seconds,
                    theirs=theirs["seconds"],
                    their_models=theirs["models"],
                    largest_difference=float(np.abs(ours.feature_posteriors_ - theirs["inclusion"]).max()),
                )


def peak_megabytes() -> int:
    """Of this process so far, so run a part alone to get its own."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def families(rows: int, columns: int, repeats: int = 1) -> None:
    each_predictor = {}
    for family in FAMILIES:
        warm_up(family)
        seconds, fit = timed(partial(average, family, simulate(family, rows, columns)), repeats)
        each_predictor[family] = seconds / (CATEGORIES - 1 if family == "categorical" else 1)
        report(
            f"{family}, {rows:,} x {columns:,}",
            seconds=seconds,
            over_bernoulli=each_predictor[family] / each_predictor["bernoulli"],
            stated=float(fit.feature_posteriors_se_.max()),
            peak_megabytes=peak_megabytes(),
            notes=[note.code for note in fit.notes_],
        )


def rows() -> None:
    for family in "bernoulli", "cox":
        warm_up(family)
        for count in 12_500, 25_000, 50_000, 100_000:
            seconds, _ = timed(partial(average, family, simulate(family, count, 30)))
            report(
                f"{family}, {count:,} x 30",
                seconds=seconds,
                microseconds_a_row=1e6 * seconds / count,
                peak_megabytes=peak_megabytes(),
            )


def held_out_r2(real: int, seed: int) -> dict[str, float]:
    """Each method's R² on new rows, from 100 rows of 60 columns. The true model's is 0.6."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(5100, 60)) + 0.5 * rng.normal(size=(5100, 1))
    signal = X[:, :real] @ rng.normal(size=real)
    y = np.sqrt(1.5) * signal / signal.std() + rng.normal(size=len(X))
    methods = {
        "normal": BayesianModelAveraging("normal", random_state=seed, progressbar=False),
        "zellner_siow": BayesianModelAveraging("zellner-siow", random_state=seed, progressbar=False),
        "ridge": RidgeCV(np.logspace(-1, 4, 50)),
        "lasso": LassoCV(),
    }
    return {name: method.fit(X[:100], y[:100]).score(X[100:], y[100:]) for name, method in methods.items()}


def shrinkage() -> None:
    for real, rival in (60, "ridge"), (4, "lasso"):
        scores = pd.DataFrame([held_out_r2(real, seed) for seed in range(10)])
        gain = scores.normal - scores[rival]
        report(f"{real} real effects", **scores.mean(), **{f"over_{rival}": gain.mean()}, se=gain.sem())


if __name__ == "__main__":
    main(
        {
            "logistic": logistic,
            "wide": wide,
            "r": r,
            "families": partial(families, 500, 30, repeats=3),
            "families_long": partial(families, 50_000, 30),
            "families_wide": partial(families, 100, 5000),
            "rows": rows,
            "shrinkage": shrinkage,
        }
    )
