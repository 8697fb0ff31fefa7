"""Whether a report's intervals, stated performance and discoveries can be believed. Name the outcomes to run, or none."""

from functools import partial

import numpy as np
import pandas as pd
from common import main, report
from joblib import Parallel, delayed
from scipy import special, stats

from bayesselect import select
from bayesselect.averaging.predictions import concordance
from bayesselect.core.diagnostics import muted

SIMULATIONS = 100
ROWS = 500
NEW_ROWS = 5000
COLUMNS = 30
CORRELATION = 0.5  # Of neighbouring columns. It fades with distance
CLEAR = np.array([0.6, -0.5, 0.45, -0.4])
WEAK = np.array([0.2, -0.18, 0.15, -0.15, 0.12, 0.1])
KEPT = 0.1
FDR = 0.1
UNITS = {"gaussian": 1.0, "binary": 2.0, "survival": 1.2}  # These give each effect about the same z


def simulate(outcome: str, effects: np.ndarray, rows: int, rng: np.random.Generator) -> pd.DataFrame:
    lags = np.abs(np.arange(COLUMNS) - np.arange(COLUMNS)[:, None])
    X = rng.normal(size=(rows, COLUMNS)) @ np.linalg.cholesky(CORRELATION**lags).T
    data = pd.DataFrame(X)
    eta = X @ effects
    if outcome == "gaussian":
        return data.assign(y=eta + rng.normal(size=rows))
    if outcome == "binary":
        return data.assign(y=rng.binomial(1, special.expit(eta)))
    times, ends = rng.exponential(np.exp(-eta)), rng.exponential(3, rows)
    return data.assign(y=np.minimum(times, ends), event=times < ends)


def true_performance(outcome: str, new: pd.DataFrame, predicted: np.ndarray) -> float:
    y = new.y.to_numpy(float)
    if outcome == "gaussian":
        return 1 - np.mean((y - predicted) ** 2) / y.var()
    times, event = (1 - y, y) if outcome == "binary" else (y, new.event.to_numpy())
    return concordance(times, event, predicted, np.ones(len(y)))


def benjamini_hochberg(outcome: str, data: pd.DataFrame) -> np.ndarray:
    """From Wald tests in the true family's full model. Survival times are exponential, so that model is Poisson."""
    X = np.column_stack([np.ones(len(data)), data[list(range(COLUMNS))]])
    y = data.y.to_numpy(float)
    coefs = np.zeros(COLUMNS + 1)
    for _ in range(25):
        eta = X @ coefs
        if outcome == "gaussian":
            residuals, weights = y - eta, np.ones(len(y))
        elif outcome == "binary":
            residuals, weights = y - special.expit(eta), special.expit(eta) * special.expit(-eta)
        else:
            residuals, weights = data.event.to_numpy() - y * np.exp(eta), y * np.exp(eta)
        covariance = np.linalg.inv(X.T * weights @ X)
        step = covariance @ X.T @ residuals
        coefs += step / max(1, np.abs(step).max())
    scale = residuals.std(ddof=COLUMNS + 1) if outcome == "gaussian" else 1
    p_values = 2 * stats.norm.sf(np.abs(coefs / np.sqrt(np.diag(covariance)) / scale))[1:]
    return stats.false_discovery_control(p_values) <= FDR


def knockoffs(outcome: str, data: pd.DataFrame, seed: int) -> np.ndarray:
    """knockpy's Gaussian knockoffs with the lasso's statistic. A survival time enters as its martingale residual."""
    from knockpy import KnockoffFilter

    y = data.y.to_numpy(float)
    if outcome == "survival":
        order = np.argsort(y)
        hazard = np.empty(len(y))
        hazard[order] = np.cumsum(data.event.to_numpy()[order] / np.arange(len(y), 0, -1))
        y = data.event.to_numpy() - hazard
    np.random.seed(seed)  # noqa: NPY002  (knockpy takes no generator)
    X = data[list(range(COLUMNS))].to_numpy()
    options = {"y_dist": "gaussian"}  # Its logistic lasso is several times slower
    return KnockoffFilter("lasso", "gaussian").forward(X, y, fdr=FDR, fstat_kwargs=options) > 0


def trial(outcome: str, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    kept, *places = rng.permutation(COLUMNS)[: 1 + len(CLEAR) + len(WEAK)].tolist()
    effects = np.zeros(COLUMNS)
    effects[[kept, *places]] = UNITS[outcome] * np.array([KEPT, *CLEAR, *WEAK])
    data = simulate(outcome, effects, ROWS, rng)
    roles = {"event": "event"} if outcome == "survival" else {}
    with muted():
        found = select(data, "y", keep=[kept], random_seed=seed, n_jobs=1, progressbar=False, **roles)

    table = found.effects().reindex(
        range(COLUMNS)
    )  # An effect that is left out, or split by period, is not covered
    ends = table[["lower", "upper"]] if outcome == "gaussian" else np.log(table[["lower", "upper"]])
    covers = (ends.lower <= effects) & (effects <= ends.upper)
    new = simulate(outcome, effects, NEW_ROWS, rng)
    stated = found.performance().iloc[0]
    result = {
        "kept covered": covers[kept],
        "clear covered": covers[places[: len(CLEAR)]].mean(),
        "stated less true": stated.selected - true_performance(outcome, new, found.predict(new)),
        "misfit": any(finding.code == "misfit" for finding in found.findings),
    }
    methods = {
        "ours": np.isin(range(COLUMNS), found.discoveries(FDR)),
        "BH": benjamini_hochberg(outcome, data),
        "knockpy": knockoffs(outcome, data, seed),
    }
    for name, chosen in methods.items():
        result[f"false {name}"] = (chosen & (effects == 0)).sum() / max(chosen.sum(), 1)
        result[f"power {name}"] = chosen[effects != 0].mean()
    return result


def study(outcome: str) -> None:
    results = pd.DataFrame(Parallel(-1)(delayed(trial)(outcome, seed) for seed in range(SIMULATIONS)))
    report(outcome, **results.astype(float).mean(), se_of_stated=results["stated less true"].sem())


if __name__ == "__main__":
    main({outcome: partial(study, outcome) for outcome in UNITS})
