"""Evidence beside PyMC's SMC and R's bridgesampling. Name the parts to run, or none for all."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
from common import HERE, dataset, main, report, run_r, timed

from bayesselect import marginal_likelihood
from bayesselect.adapters.pymc.density import Density
from bayesselect.adapters.pymc.models import build
from bayesselect.adapters.pymc.samplers import chain_estimates
from bayesselect.comparison.evidence.smc import pool_chains
from bayesselect.comparison.fits import FittedModel
from bayesselect.core.sampling import quiet
from test_support import known_evidence as known

sys.path.insert(0, str(HERE.parent / "tests"))
from test_evidence import QUIET, coverage

REPEATS = 12
PINE = {"mean": [3000, 185], "precision": [0.06, 6], "shape": 3, "rate": 180_000}


class Case(NamedTuple):
    name: str
    model: pm.Model
    exact: float
    tables: dict[str, pd.DataFrame]  # What R needs to write the same density

    def error(self, values: Sequence[float]) -> float:
        """The root mean square error."""
        return float(np.sqrt(np.mean((np.array(values) - self.exact) ** 2)))


def beside_bridgesampling(case: Case) -> None:
    """Both on the same fits, of four chains of 1,000 draws each."""
    with quiet():
        chains = pm.sample(1000, model=case.model, chains=4 * REPEATS, **QUIET)
    fits = [chains.isel(chain=slice(4 * r, 4 * r + 4)) for r in range(REPEATS)]
    calls = [partial(marginal_likelihood, case.model, idata, random_seed=r) for r, idata in enumerate(fits)]
    seconds, evidences = zip(*map(timed, calls))
    density = Density(build(case.model))
    draws = pd.concat(
        {r: pd.DataFrame(np.vstack(FittedModel(density, idata).points)) for r, idata in enumerate(fits)}
    )
    peer = run_r("bridgesampling.R", case.tables | {"draws": draws.droplevel(1).reset_index()}, case.name)
    error = case.error([each.log_ml for each in evidences])
    report(case.name, exact=f"{case.exact:.5f}", error=error, seconds=np.median(seconds))
    for method, result in peer.items():
        error = case.error(result["values"])
        report(f"  bridgesampling, {method}", error=error, seconds=np.median(result["seconds"]))


def beside_smc(case: Case) -> None:
    """SMC's error falls as one over the root of its time, which gives it at our time, NUTS included."""

    def ours(seed: int) -> float:
        options = QUIET | {"random_seed": seed}
        idata = pm.sample(1000, model=case.model, chains=4, nuts_sampler="pymc", **options)
        return marginal_likelihood(case.model, idata, random_seed=seed, progressbar=False).log_ml

    def smc(seed: int) -> float:
        idata = pm.sample_smc(model=case.model, chains=2, **QUIET | {"random_seed": seed})
        return pool_chains(chain_estimates(idata)).value

    with quiet():
        seconds, values = zip(*(timed(partial(ours, seed)) for seed in range(REPEATS)))
        smc_seconds, smc_values = zip(*(timed(partial(smc, seed)) for seed in range(REPEATS)))
    equal_time = case.error(smc_values) * np.sqrt(np.median(smc_seconds) / np.median(seconds))
    report(case.name, error=case.error(values), with_nuts=np.median(seconds))
    report(
        "  SMC",
        error=case.error(smc_values),
        seconds=np.median(smc_seconds),
        ours_over_smc=case.error(values) / equal_time,
    )


def regression(name: str, X: np.ndarray, y: np.ndarray, prior: dict[str, Any]) -> Case:
    tables = {"data": pd.DataFrame(np.column_stack([y, X])), "prior": pd.DataFrame(prior, range(X.shape[1]))}
    return Case(name, *known.conjugate(X, y, **prior), tables)


def pine_design(column: str) -> tuple[np.ndarray, np.ndarray]:
    data = dataset("radiata_pine")
    return np.column_stack([np.ones(len(data)), data[column] - data[column].mean()]), data.y.to_numpy(float)


def cases() -> list[Case]:
    X = np.random.default_rng(0).normal(size=(40, 11))
    prior = {"mean": 0, "precision": 0.25, "shape": 2, "rate": 2}
    return [
        Case("rare_events", *known.rare_events(), {}),
        regression("radiata pine, x", *pine_design("x"), PINE),
        regression("10 columns", X[:, 1:], X[:, 0] + X[:, 1], prior),
    ]


def timing() -> None:
    for case in cases():
        beside_bridgesampling(case)


def smc() -> None:
    for case in cases():
        beside_smc(case)


def accuracy() -> None:
    for column, published in {"x": -310.12829, "z": -301.70460}.items():
        evidence = marginal_likelihood(
            known.conjugate(*pine_design(column), **PINE)[0], random_seed=0, progressbar=False
        )
        report(f"radiata pine, {column}", miss=evidence.log_ml - published, se=evidence.se)


def error_bars() -> None:
    for case in known.rare_events, known.conjugate, known.simplex_and_bounds:
        with quiet():
            report(case.__name__, **dict(zip(["within_two_errors", "stated_over_real"], coverage(case, 400))))


if __name__ == "__main__":
    main({"timing": timing, "smc": smc, "accuracy": accuracy, "error_bars": error_bars})
