"""Evidence beside PyMC's SMC and R's bridgesampling. Name the parts to run, or none for all."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from common import HERE, dataset, main, report, run_r, timed

from bayesselect import marginal_likelihood
from bayesselect.adapters.pymc_density import Density
from bayesselect.adapters.pymc_models import build
from bayesselect.adapters.pymc_samplers import chain_estimates
from bayesselect.comparison.fits import Fit
from bayesselect.comparison.smc import pool_chains
from bayesselect.core.sampling import quiet

sys.path.insert(0, str(HERE.parent / "tests"))
import known_evidence as known
from test_evidence import QUIET, coverage

REPEATS = 12
PINE = {"mean": [3000, 185], "precision": [0.06, 6], "shape": 3, "rate": 180_000}


def beside_peers(name: str, model: pm.Model, exact: float, tables: dict[str, pd.DataFrame]) -> None:
    """Root mean square errors. SMC's error falls as one over the root of its time, which gives it at our time."""

    def error(values: Sequence[float]) -> float:
        return float(np.sqrt(np.mean((np.array(values) - exact) ** 2)))

    def ours(seed: int) -> tuple[float, float, xr.DataTree]:
        idata = pm.sample(1000, model=model, chains=4, nuts_sampler="pymc", **QUIET | {"random_seed": seed})
        seconds, evidence = timed(
            lambda: marginal_likelihood(model, idata, random_seed=seed, progressbar=False)
        )
        return evidence.log_ml, seconds, idata

    def smc(seed: int) -> float:
        return pool_chains(
            chain_estimates(pm.sample_smc(model=model, chains=2, **QUIET | {"random_seed": seed}))
        ).value

    with quiet():
        ours(0), smc(0)
        total, runs = zip(*(timed(partial(ours, seed)) for seed in range(REPEATS)))
        smc_seconds, smc_values = zip(*(timed(partial(smc, seed)) for seed in range(REPEATS)))
    values, seconds, fits = zip(*runs)
    density = Density(build(model))
    draws = pd.concat(
        {r: pd.DataFrame(np.vstack(Fit(density, idata).points)) for r, idata in enumerate(fits)}
    )
    peer = run_r("bridgesampling.R", tables | {"draws": draws.droplevel(1).reset_index()}, name)
    report(
        name,
        exact=f"{exact:.5f}",
        error=error(values),
        seconds=np.median(seconds),
        with_nuts=np.median(total),
    )
    for method, result in peer.items():
        report(
            f"  bridgesampling, {method}", error=error(result["values"]), seconds=np.median(result["seconds"])
        )
    equal_time = error(smc_values) * np.sqrt(np.median(smc_seconds) / np.median(total))
    report(
        "  SMC",
        error=error(smc_values),
        seconds=np.median(smc_seconds),
        ours_over_smc=error(values) / equal_time,
    )


def regression(name: str, X: np.ndarray, y: np.ndarray, prior: dict[str, Any]) -> None:
    tables = {"data": pd.DataFrame(np.column_stack([y, X])), "prior": pd.DataFrame(prior, range(X.shape[1]))}
    beside_peers(name, *known.conjugate(X, y, **prior), tables)


def pine_design(column: str) -> tuple[np.ndarray, np.ndarray]:
    data = dataset("radiata_pine")
    return np.column_stack([np.ones(len(data)), data[column] - data[column].mean()]), data.y.to_numpy(float)


def peers() -> None:
    beside_peers("rare_events", *known.rare_events(), {})
    regression("radiata pine, x", *pine_design("x"), PINE)
    X = np.random.default_rng(0).normal(size=(40, 11))
    regression(
        "10 columns", X[:, 1:], X[:, 0] + X[:, 1], {"mean": 0, "precision": 0.25, "shape": 2, "rate": 2}
    )


def accuracy() -> None:
    for column, published in {"x": -310.12829, "z": -301.70460}.items():
        evidence = marginal_likelihood(
            known.conjugate(*pine_design(column), **PINE)[0], random_seed=0, progressbar=False
        )
        report(f"radiata pine, {column}", miss=evidence.log_ml - published, se=evidence.se)
    for case in known.rare_events, known.conjugate, known.simplex_and_bounds:
        with quiet():
            report(case.__name__, **dict(zip(["within_two_errors", "stated_over_real"], coverage(case, 400))))


if __name__ == "__main__":
    main({"peers": peers, "accuracy": accuracy})
