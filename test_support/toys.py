"""Small models that the notebooks use as examples."""

import numpy as np
import pandas as pd

from bayesselect.adapters.tables.encoder import TableEncoder, table_design, table_reference, table_response
from bayesselect.families.registry import FAMILIES
from bayesselect.model.draws import Draws


def design_of(table):
    """The design of a regression on all of a table's columns."""
    encoder = TableEncoder.learn(table)
    return table_design(encoder, encoder.encode(table))


def toy_reference(family="gaussian", rows=80, effects=(1.0, 0.0, -0.6, 0.0, 0.3), draws=200, seed=0):
    """A Gaussian, Bernoulli or Poisson regression on correlated columns x1, x2 and so on.

    The data are simulated, and the draws come from the normal approximation to the posterior under a flat prior.
    """
    rng = np.random.default_rng(seed)
    kind = FAMILIES[family]
    likelihood = kind(kind.links[0])
    ones = np.ones(rows)
    columns = 0.8 * rng.normal(size=(rows, len(effects))) + 0.5 * rng.normal(size=(rows, 1))
    X = np.column_stack([ones, columns])
    beta = np.array([0.2, *effects])
    aux = np.zeros((len(kind.aux_names), 1, 1))
    y = likelihood.sample(rng, (X @ beta)[None, None], aux, ones)[0].astype(float)

    target = likelihood.observed(y, ones, ones)
    for _ in range(10):
        local = likelihood.expand((X @ beta)[None, None], aux, target)
        covariance = np.linalg.inv(X.T * local.curvature[0, 0] @ X)
        beta -= covariance @ X.T @ local.score[0][0]
    coefs = rng.multivariate_normal(beta, covariance, draws, method="cholesky")[None]
    aux = rng.normal(0, (2 * rows) ** -0.5, (len(aux), draws, 1))

    names = tuple(f"x{j}" for j in range(1, X.shape[1]))
    encoder = TableEncoder(names, tuple(None for _ in names))
    response = table_response(y, pd.RangeIndex(rows), "y")
    return table_reference(encoder, columns, response, likelihood, Draws(coefs, aux))


def toy_problem(family="bernoulli", prior="normal", **options):
    """The general engine's view of `toy_reference`'s data."""
    from bayesselect.averaging.surrogate.problem import pose  # Loads numba, which most notebooks do without
    from bayesselect.averaging.surrogate.space import TermPrior

    toy = toy_reference(family, draws=1, **options)
    return pose(toy.design, toy.response, toy.family, [TermPrior()] * len(toy.design.terms), prior)
