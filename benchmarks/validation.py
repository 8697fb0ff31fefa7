"""How near the validated curve is to the truth, and stability to real refits. Name the parts to run, or none for all."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
from common import main
from joblib import Parallel, delayed
from scipy import special
from sklearn.datasets import load_diabetes

from bayesselect import BayesianModelAveraging, BayesianModelAveragingClassifier, ProjectionPredictive
from bayesselect.adapters.tables.encoder import TableEncoder, table_reference, table_response
from bayesselect.core.diagnostics import muted
from bayesselect.families.registry import FAMILIES
from bayesselect.model.draws import Draws
from bayesselect.model.reference import Reference

DATA_SETS = 100
NEW_ROWS = 10_000
DRAWS = 4000
DIP = 5  # Of elpd
SCHEMES = {"blocks": True, "loo": "loo", "none": False}


class Case(NamedTuple):
    """A kind of data set."""

    family: str
    rows: int
    correlation: np.ndarray
    effects: np.ndarray  # In unit noise, or on the log odds
    largest: int  # Submodel size
    fit: Callable[[pd.DataFrame, np.ndarray, str, int], Draws]


def flat_posterior(table: pd.DataFrame, y: np.ndarray, family: str, seed: int) -> Draws:
    """Exact draws of a linear regression under the usual flat prior."""
    rng = np.random.default_rng(seed)
    X = np.column_stack([np.ones(len(y)), table])
    estimate, squares, *_ = np.linalg.lstsq(X, y)
    sigma = np.sqrt(squares / rng.chisquare(len(y) - X.shape[1], (DRAWS, 1)))
    errors = rng.multivariate_normal(np.zeros(X.shape[1]), np.linalg.inv(X.T @ X), DRAWS, method="cholesky")
    return Draws((estimate + sigma * errors)[None], np.log(sigma)[None])


def averaged_posterior(table: pd.DataFrame, y: np.ndarray, family: str, seed: int) -> Draws:
    """Draws of the default model average."""
    kind = BayesianModelAveraging if family == "gaussian" else BayesianModelAveragingClassifier
    return kind(precision=0.02, random_state=seed, progressbar=False).fit(table, y).as_reference(DRAWS).draws


def cases() -> dict[str, Case]:
    """The diabetes data's correlations and least squares fit; the same for a binary outcome; and a wide table."""
    X, y = load_diabetes(return_X_y=True)
    X = X / X.std(axis=0)
    slopes, squares, *_ = np.linalg.lstsq(X, y - y.mean())
    effects = slopes / np.sqrt(squares / (len(y) - 11))
    lags = np.abs(np.arange(300) - np.arange(300)[:, None])
    few = np.zeros(300)
    few[::60] = [1, -0.8, 0.7, -0.6, 0.5]
    return {
        "diabetes": Case("gaussian", 442, np.corrcoef(X.T), effects, 10, flat_posterior),
        "logistic": Case("bernoulli", 442, np.corrcoef(X.T), 1.7 * effects, 10, averaged_posterior),
        "wide": Case("gaussian", 100, 0.5**lags, few, 10, averaged_posterior),
    }


def simulate(case: Case, rows: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    X = rng.normal(size=(rows, len(case.effects))) @ np.linalg.cholesky(case.correlation).T
    eta = X @ case.effects
    y = eta + rng.normal(size=rows) if case.family == "gaussian" else rng.binomial(1, special.expit(eta))
    return pd.DataFrame(X).add_prefix("x"), y.astype(float)


def fitted(case: Case, table: pd.DataFrame, y: np.ndarray, seed: int) -> ProjectionPredictive:
    kind = FAMILIES[case.family]
    encoder = TableEncoder.learn(table)
    response = table_response(y, table.index, "y")
    draws = case.fit(table, y, case.family, seed)
    reference = table_reference(encoder, encoder.encode(table), response, kind(kind.safe_link), draws)
    return ProjectionPredictive.from_reference(reference, seed, progressbar=False)


def true_elpd(model: Reference, new: pd.DataFrame, rows: int) -> float:
    density = model.log_density_at(new, "y")
    return rows * np.log(np.exp(density).mean(axis=0)).mean()


def curves(case: Case, seed: int) -> pd.DataFrame:
    """One data set's stated and true differences from the reference, for each scheme and size."""
    rng = np.random.default_rng(seed)
    table, y = simulate(case, case.rows, rng)
    new, new_y = simulate(case, NEW_ROWS, rng)
    new["y"] = new_y
    parts = []
    with muted():
        ppi = fitted(case, table, y, seed)
        for scheme, validate in SCHEMES.items():
            ppi.project(early_stop=case.largest, validate_search=validate, progressbar=False)
            parts.append([(scheme, sub.size, sub.elpd_diff, sub.elpd_dse) for sub in ppi])
    truth = np.array([true_elpd(sub.as_reference(100), new, case.rows) for sub in ppi])
    truth -= true_elpd(ppi.reference.thin(100), new, case.rows)
    tables = [
        pd.DataFrame(part, columns=["scheme", "size", "stated", "dse"]).assign(truth=truth) for part in parts
    ]
    return pd.concat(tables).assign(seed=seed)


def deepest_dip(curve: pd.Series) -> float:
    """How far the curve falls below its best at a smaller size."""
    return (curve.cummax() - curve).max()


def accuracy(name: str) -> None:
    case = cases()[name]
    results = pd.concat(
        Parallel(-1)(delayed(curves)(case, seed) for seed in range(DATA_SETS)), ignore_index=True
    )
    dips = results.groupby(["scheme", "seed"]).stated.apply(deepest_dip)
    searched = results[(results["size"] > 0) & (results["size"] < len(case.effects))]
    error = searched.stated - searched.truth
    scheme = searched.scheme
    later = searched["size"] >= 3  # Before that, the luck of the rows swamps any scheme's error
    summary = {
        "bias": error.groupby(scheme).mean(),
        "rmse": (error**2).groupby(scheme).mean() ** 0.5,
        "rmse from size 3": (error[later] ** 2).groupby(scheme[later]).mean() ** 0.5,
        "dips": (dips > DIP).groupby("scheme").mean(),
        "covered by 2 dse": (error.abs() <= 2 * searched.dse).groupby(scheme).mean(),
    }
    print(name, pd.DataFrame(summary).round(2), sep="\n")


def stability_gap(case: Case, seed: int, refits: int = 50) -> float:
    """The mean gap between stated and refitted shares, over the cells where either is neither 0 nor 1."""
    rng = np.random.default_rng(seed)
    table, y = simulate(case, case.rows, rng)
    with muted():
        ppi = fitted(case, table, y, seed)
        ppi.project(early_stop=case.largest, progressbar=False)
        stated = ppi.stability()
        real = 0 * stated
        for _ in range(refits):
            rows = rng.permutation(case.rows)[: case.rows * 4 // 5]
            again = fitted(case, table.iloc[rows], y[rows], seed)
            again.project(early_stop=case.largest, validate_search=False, progressbar=False)
            for submodel in again[1:]:
                real.loc[submodel.size, submodel.term_names] += 1
    real /= refits
    in_doubt = (stated + real > 0) & (stated + real < 2) & (np.maximum(stated, real) >= 0.1)
    return float(np.abs(stated - real).to_numpy()[in_doubt].mean())


def stability() -> None:
    for name, case in cases().items():
        gaps = Parallel(-1)(delayed(stability_gap)(case, seed) for seed in range(2))
        print(name, f"mean gap in stability: {np.mean(gaps):.3f}")


if __name__ == "__main__":
    main({name: lambda name=name: accuracy(name) for name in cases()} | {"stability": stability})
