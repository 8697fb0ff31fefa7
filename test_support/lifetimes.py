"""Simulated references with censored, truncated and survival responses."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import optimize

from bayesselect.adapters.tables.encoder import TableEncoder, table_reference, table_response
from bayesselect.families.censoring.tails import Bounds
from bayesselect.families.censoring.truncated import truncate
from bayesselect.families.registry import ALL_FAMILIES
from bayesselect.model.draws import Draws

AUX = {"sigma": 0.8, "alpha": 2.0, "nu": 5.0, "kappa": 8.0}
STEP = 1e-4


def observe(family, kind, eta, aux, rng):
    """The family to fit and a simulated response, whose censoring or bounds differ from row to row."""
    rows = eta.shape[2]
    ones = np.ones(rows)
    y = family.sample(rng, eta, aux, ones)[0].astype(float)
    response = table_response(y, pd.RangeIndex(rows), "y")
    if kind == "truncated":
        low, high = np.quantile(y, [0.15, 0.9], method="lower")
        low += family.support.discrete
        bounds = Bounds(rng.choice([low, -np.inf], rows, p=[0.8, 0.2]), rng.choice([high, np.inf], rows))
        response = replace(response, bounds=bounds)
        family = truncate(family)
        return family, replace(
            response, y=response.family_in(family).sample(rng, eta, aux, ones)[0].astype(float)
        )
    if kind == "censored":
        end = rng.choice(np.quantile(y, [0.5, 0.7, 0.9], method="lower"), rows)
        response = replace(response, y=np.minimum(y, end)).censored_as((y >= end).astype(int))
    return family.fitted_to(response.y, event=response.event) if family.takes_censoring else family, response


def lifetime_reference(name, kind="censored", rows=80, effects=(0.7, 0.0, -0.5, 0.0), draws=200, seed=0):
    """A regression on correlated columns x1, x2 and so on, whose response is "censored", "truncated" or "plain".

    The draws come from the normal approximation to the posterior under wide normal priors.
    """
    rng = np.random.default_rng(seed)
    columns = 0.8 * rng.normal(size=(rows, len(effects))) + 0.5 * rng.normal(size=(rows, 1))
    X = np.column_stack([np.ones(rows), columns])
    width = X.shape[1]
    family = ALL_FAMILIES[name](ALL_FAMILIES[name].safe_link)
    beta = np.array([1.0, *effects])
    aux = np.log([AUX[parameter] for parameter in family.aux_names if parameter in AUX])
    family, response = observe(family, kind, (X @ beta)[None, None], aux[:, None, None], rng)
    start = np.concatenate([beta, np.zeros(len(family.starts) - 1) if family.takes_censoring else aux])

    def misfit(thetas):
        density = response.log_density(
            family, (thetas[:, :width] @ X.T)[None], thetas[:, width:].T[..., None]
        )
        return ((thetas - start) ** 2).sum(axis=1) / 2 - density.sum(axis=1)

    steps = STEP * np.eye(len(start))

    def gradient(theta):
        return (misfit(theta + steps) - misfit(theta - steps)) / (2 * STEP)

    mode = optimize.minimize(lambda theta: misfit(theta[None])[0], start, jac=gradient, tol=1e-2).x
    hessian = np.array([gradient(mode + step) - gradient(mode - step) for step in steps]) / (2 * STEP)
    thetas = rng.multivariate_normal(mode, np.linalg.inv(hessian), draws, method="cholesky")
    names = tuple(f"x{j}" for j in range(1, width))
    encoder = TableEncoder(names, tuple(None for _ in names))
    posterior = Draws(thetas[None, :, :width], thetas[:, width:].T[..., None])
    return table_reference(encoder, columns, response, family, posterior)
