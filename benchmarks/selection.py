"""`select` beside the cross-validated lasso, on simulated tables. Name the parts to run, or none for all."""

import itertools
import tempfile
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import dataset, fresh_process, main, report
from fits import fitted, predicted
from joblib import Parallel, delayed
from scipy import special
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.metrics import log_loss

from bayesselect import select
from bayesselect.averaging.predictions import concordance
from bayesselect.core.diagnostics import muted

FEATURES = 40
NEW_ROWS = 3000
REPEATS = 10
TIMED = """
import time, common
data = common.dataset("body_fat")
start = time.perf_counter()
{work}
print(time.perf_counter() - start)
"""


class Choice(NamedTuple):
    chosen: np.ndarray  # Whether each column was
    guesses: np.ndarray  # For the new rows


def correlated_columns(rng: np.random.Generator, rows: int, columns: int, correlation: float) -> pd.DataFrame:
    lags = np.arange(columns)
    covariance = correlation ** np.abs(lags - lags[:, None])
    X = rng.multivariate_normal(np.zeros(columns), covariance, rows, method="cholesky")
    return pd.DataFrame(X).add_prefix("x")


def effects(rng: np.random.Generator, columns: int, real: int) -> np.ndarray:
    beta = np.zeros(columns)
    beta[rng.choice(columns, real, replace=False)] = np.linspace(1, 0.3, real) * rng.choice([-1, 1], real)
    return beta


def by_select(X: pd.DataFrame, y: np.ndarray, rows: int, **roles: np.ndarray) -> Choice:
    """Fitted to the first `rows` rows."""
    data = X.assign(y=y, **roles)[:rows]
    found = fitted(data, "y", **{role: role for role in roles})
    return Choice(X.columns.isin(found.selected), predicted(found, X[rows:]))


def by_lasso(X: pd.DataFrame, y: np.ndarray, rows: int) -> Choice:
    filled = X.fillna(X[:rows].mean()).to_numpy()
    if y.dtype == bool:
        lasso = LogisticRegressionCV(
            Cs=np.logspace(-2, 1, 15),
            l1_ratios=[1],
            solver="liblinear",
            scoring="neg_log_loss",
            random_state=0,
        ).fit(filled[:rows], y[:rows])
        return Choice(lasso.coef_[0] != 0, lasso.predict_proba(filled[rows:])[:, 1])
    lasso = LassoCV().fit(filled[:rows], y[:rows])
    return Choice(lasso.coef_ != 0, lasso.predict(filled[rows:]))


def compare(
    fits: dict[str, Choice], beta: np.ndarray, error: Callable[[np.ndarray], float]
) -> dict[str, float]:
    figures = {}
    for name, (chosen, guesses) in fits.items():
        figures[f"false {name}"] = (chosen & (beta == 0)).sum()
        figures[f"missed {name}"] = (~chosen & (beta != 0)).sum()
        figures[f"error {name}"] = error(guesses)
    return figures


def linear_trial(rows: int, correlation: float, real: int, seed: int) -> dict[str, float]:
    """One data set, with autoregressive columns and effects of 1 down to 0.3 in unit noise."""
    rng = np.random.default_rng([rows, int(10 * correlation), real, seed])
    X = correlated_columns(rng, rows + NEW_ROWS, FEATURES, correlation)
    beta = effects(rng, FEATURES, real)
    y = X.to_numpy() @ beta + rng.normal(size=len(X))
    fits = {"ours": by_select(X, y, rows), "lasso": by_lasso(X, y, rows)}
    figures = compare(fits, beta, lambda guesses: np.mean((guesses - y[rows:]) ** 2))
    return {"rows": rows, "correlation": correlation, "real": real} | figures


def study() -> None:
    cells = itertools.product([60, 200, 1000], [0, 0.8], [0, 3, 10], range(REPEATS))
    results = pd.DataFrame(Parallel(-1)(delayed(linear_trial)(*cell) for cell in cells))
    table = results.groupby(["rows", "correlation", "real"]).mean()
    print(table.round(2).to_csv(), table.mean().round(3), sep="\n")
    report("worst cell", ratio=(table["error ours"] / table["error lasso"]).max())


KINDS = ("binary", "survival", "curved", "grouped", "incomplete")
KIND_ROWS = 300
KIND_FEATURES = 20
GROUP_SIZE = 10


def kind_trial(kind: str, seed: int) -> dict[str, object]:
    """One data set with four real effects, which departs from the linear study in one way."""
    rng = np.random.default_rng([KINDS.index(kind), seed])
    X = correlated_columns(rng, KIND_ROWS + NEW_ROWS, KIND_FEATURES, 0.5)
    beta = effects(rng, KIND_FEATURES, 4)
    roles = {}
    noise = rng.normal(size=len(X))
    if kind == "grouped":  # Half of the columns, and half of the noise's variance, belong to the group
        roles["groups"] = groups = np.arange(len(X)) // GROUP_SIZE
        X.iloc[:, ::2] = X.to_numpy()[groups, ::2]
        noise = (noise + rng.normal(size=len(X))[groups]) / np.sqrt(2)
    eta = X.to_numpy() @ beta
    if kind == "curved":
        first, second, third, fourth = X.to_numpy().T[beta != 0]
        eta = first**2 / 2 + np.sin(2 * second) + third + third * fourth / 2
    if kind == "incomplete":
        X = X.mask(rng.random(X.shape) < 0.2)
    y = eta + noise
    if kind == "binary":
        y = rng.random(len(X)) < special.expit(eta)
    if kind == "survival":
        times = rng.exponential(np.exp(-eta))
        y = np.minimum(times, rng.exponential(2, len(X)))
        roles["event"] = y == times

    def error(guesses: np.ndarray) -> float:
        new = y[KIND_ROWS:]
        if kind == "survival":
            return 1 - concordance(new, roles["event"][KIND_ROWS:], guesses, np.ones(NEW_ROWS))
        return log_loss(new, guesses) if kind == "binary" else np.mean((guesses - new) ** 2)

    fits = {"ours": by_select(X, y, KIND_ROWS, **roles)}
    if kind != "survival":  # scikit-learn has no lasso for it
        fits["lasso"] = by_lasso(X, y, KIND_ROWS)
    truth = special.expit(eta) if kind == "binary" else eta
    return {"kind": kind, "error truth": error(truth[KIND_ROWS:])} | compare(fits, beta, error)


def kinds() -> None:
    cells = itertools.product(KINDS, range(REPEATS))
    results = pd.DataFrame(Parallel(-1)(delayed(kind_trial)(*cell) for cell in cells))
    print(results.groupby("kind", sort=False).mean().round(3).to_csv())


def neighbour_probability(effect: float, seed: int) -> float:
    """That of a null column, correlated 0.7 with a real one of which 30% is missing."""
    rng = np.random.default_rng([int(effect), seed])
    data = correlated_columns(rng, KIND_ROWS, 8, 0)
    data["x1"] = 0.7 * data.x0 + np.sqrt(1 - 0.7**2) * data.x1
    data["y"] = effect * data.x0 + data.x2 + rng.normal(size=KIND_ROWS)
    data["x0"] = data.x0.mask(rng.random(KIND_ROWS) < 0.3)
    with muted():
        return select(data, "y", n_jobs=1, progressbar=False).table.probability["x1"]


def missing_neighbour() -> None:
    for effect in 1, 3:
        found = Parallel(-1)(delayed(neighbour_probability)(effect, seed) for seed in range(50))
        report(f"effect {effect}, 50 data sets", above_half=np.mean(np.array(found) > 0.5))


def noise_columns() -> None:
    data = dataset("body_fat")
    runs = []
    for seed in range(10):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(len(data), 87))).add_prefix("noise")
        selected = fitted(data.join(noise), "siri").selected
        X = data.drop(columns="siri").join(noise)
        lasso = LassoCV().fit((X - X.mean()) / X.std(), data.siri)
        runs.append(
            {
                "abdomen": "abdomen" in selected,
                "noise_kept": noise.columns.isin(selected).sum(),
                "lasso_keeps": np.count_nonzero(lasso.coef_[X.columns.isin(noise.columns)]),
            }
        )
    report("87 noise columns, 10 seeds", **pd.DataFrame(runs).mean())


def speed() -> None:
    works = {
        "select": "import bayesselect; bayesselect.select(data, 'siri')",
        "bambi": "import bambi; bambi.Model(common.all_terms(data, 'siri'), data).fit(progressbar=False)",
    }
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        for label in "empty compile caches", "warm":
            seconds = {
                name: float(fresh_process(TIMED.format(work=work), **caches)) for name, work in works.items()
            }
            report(
                f"body fat, imports included, {label}", **seconds, ratio=seconds["bambi"] / seconds["select"]
            )


if __name__ == "__main__":
    parts = [noise_columns, study, kinds, missing_neighbour, speed]
    main({part.__name__: part for part in parts})
