"""Every family on observed data: derivatives, first guesses, quantiles and fits."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from bayesselect.adapters.tables.encoder import TableEncoder, table_design
from bayesselect.averaging.surrogate.engine import average_general
from bayesselect.averaging.surrogate.space import TermPrior
from bayesselect.families.intervals import predictive_quantile
from bayesselect.families.registry import ALL_FAMILIES
from bayesselect.model.newton import minimise
from bayesselect.model.problem import Problem, Targets
from bayesselect.model.response import Response
from test_support.family_checks import check_rows

AUX = {
    "gaussian": [-0.5],
    "lognormal": [-0.5],
    "t": [-0.5, 1.2],
    "bernoulli": [],
    "poisson": [],
    "negativebinomial": [0.7],
    "gamma": [0.7],
    "beta": [2.0],
    "cumulative": [0.0, -0.5],
    "cox": [],
}
LAWS = {
    "gaussian": lambda eta, sigma: stats.norm(eta, sigma),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
    "t": lambda eta, sigma, nu: stats.t(nu, eta, sigma),
    "bernoulli": lambda eta: stats.bernoulli(stats.logistic.cdf(eta)),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negativebinomial": lambda eta, alpha: stats.nbinom(alpha, alpha / (alpha + np.exp(eta))),
    "gamma": lambda eta, alpha: stats.gamma(alpha, scale=np.exp(eta) / alpha),
    "beta": lambda eta, kappa: stats.beta(kappa * stats.logistic.cdf(eta), kappa * stats.logistic.sf(eta)),
    "cox": lambda eta: stats.expon(scale=np.exp(-eta)),
}


def named(name):
    return ALL_FAMILIES[name](ALL_FAMILIES[name].safe_link)


def response_of(y, **parts):
    return Response(np.asarray(y, float), pd.RangeIndex(len(y)), "y", np.ones(len(y)), **parts)


@pytest.mark.parametrize(
    "name, eta, options",
    [
        ("bernoulli", [0.5], {}),
        ("poisson", [0.5], {}),
        ("categorical", [0.5, -0.3, 0.1], {}),
        ("t", [0.5], {"pairs": [(1, 1), (1, 2), (2, 2)]}),
        ("negativebinomial", [0.5], {"pairs": [(0, 0), (1, 1)]}),
        ("negativebinomial", [4.0], {"pairs": [(0, 0), (1, 1)]}),
        ("gamma", [0.5], {"pairs": [(0, 0), (1, 1)], "omits_score": True}),
        ("beta", [0.5], {"pairs": [(1, 1)], "omits_score": True}),
    ],
)
def test_derivatives_are_the_log_likelihoods(name, eta, options):
    check_rows(named(name), eta, AUX.get(name, []), **options)


def test_negative_binomial_loss_is_exact_for_large_counts():
    y = np.random.default_rng(0).poisson(1e5, 2000)
    ones = np.ones(len(y))
    family = named("negativebinomial")
    target = family.observed(y.astype(float), ones, ones)
    for alpha in np.geomspace(0.01, 1e8, 11):
        sums = np.log1p(np.arange(y.max(), dtype=np.longdouble) / alpha).cumsum()[y - 1]
        plain = (alpha + y) * np.log1p(1e5 / alpha) - y * np.log(1e5) - sums
        loss = family.expand(np.log(1e5 * ones)[None, None], np.log([[[alpha]]]), target).loss
        assert abs(loss.sum() - plain.sum()) < 1e-4


@pytest.mark.parametrize(
    "name, y",
    [
        *[
            (name, [0] * 99 + [last])
            for name in ("bernoulli", "poisson", "negativebinomial")
            for last in (0, 1)
        ],
        *[(name, [0] * 50 + [1] + [3] * 49) for name in ("categorical", "cumulative")],
        ("bernoulli", [1] * 100),
        ("t", 1e12 + np.arange(100)),
        ("t", 1e100 * np.arange(100)),
        ("t", [2] * 99 + [3]),
        ("t", [2] * 100),
        ("gamma", np.geomspace(1e-100, 1e100, 100)),
        ("gamma", [2] * 100),
        ("beta", [0.5] * 100),
        ("beta", [1e-12, 1 - 1e-12] * 50),
        ("cox", [0] * 99 + [1]),
    ],
)
def test_hard_data_have_a_finite_guess_and_loss(name, y):
    counts = name in ("poisson", "negativebinomial")
    response = response_of(
        y,
        exposure=np.geomspace(1, 100, 100) if counts else None,
        classes=list(range(5)) if named(name).has_classes else None,
    )
    family = named(name).fitted_to(response.y)
    guess = response.guess(family, response.log_exposure)
    assert all(np.isfinite(part).all() for part in guess)
    eta = guess.intercepts[:, None, None] + response.log_exposure
    local = family.expand(eta, guess.aux[:, None, None], response.target(family))
    assert all(np.isfinite(part).all() for part in (local.loss, *local.score, *local.curvature.values()))


@pytest.mark.parametrize("name", LAWS)
@pytest.mark.parametrize("prob", [0.001, 0.3, 0.95])
def test_quantiles_are_those_of_scipys_mixture(name, prob):
    rng = np.random.default_rng(0)
    eta = np.linspace(-3, 1 if name == "beta" else 12, 25) + rng.normal(0, 0.3, (1, 20, 1))
    aux = np.reshape(AUX[name], (-1, 1, 1)) + rng.normal(0, 0.2, (len(AUX[name]), 20, 1))
    family = named(name)
    law = LAWS[name](eta[0], *np.exp(aux))
    quantile = predictive_quantile(family, eta, aux, prob)
    if family.support.discrete:
        assert (quantile % 1 == 0).all()
        assert (law.cdf(quantile).mean(axis=0) >= prob).all()
        assert (law.cdf(quantile - 1).mean(axis=0) < prob).all()
    else:
        assert_allclose(law.cdf(quantile).mean(axis=0), prob, rtol=1e-6)


def test_survival_quantiles_and_samples_follow_the_pieces():
    rng = np.random.default_rng(0)
    family = named("cox").fitted_to(np.floor(rng.exponential(4, 300)))
    aux = rng.normal(0, 0.3, (len(family.starts) - 1, 1, 1))
    eta = np.zeros((1, 1, 1))
    assert predictive_quantile(family, eta, aux, 0.05) == 0
    times = family.sample(rng, np.zeros((1, 1, 20_000)), aux, np.ones(20_000))
    for prob in 0.5, 0.99:
        quantile = predictive_quantile(family, eta, aux, prob)
        assert_allclose(family.survival(quantile, eta, aux), 1 - prob, rtol=1e-6)
        assert_allclose((times <= quantile).mean(), prob, atol=0.01)


@pytest.mark.parametrize("name", AUX)
def test_newton_recovers_a_strong_effect_from_no_effect(name):
    rng = np.random.default_rng(0)
    ones = np.ones(2000)
    X = np.column_stack([ones, rng.normal(size=2000)])
    y = named(name).sample(rng, (X @ [0.5, 1.5])[None, None], np.reshape(AUX[name], (-1, 1, 1)), ones)[0]
    response = response_of(np.minimum(y, 1 - 1e-16) if name == "beta" else y)
    family = named(name).fitted_to(response.y)
    guess = response.guess(family, 0 * ones)
    problem = Problem(family, X, ones, 0 * ones, aux_count=len(guess.aux))
    fit = minimise(
        problem, np.r_[guess.intercepts, 0, guess.aux][None], Targets(response.target(family)), 1e-6
    )
    assert fit.converged.all()
    assert_allclose(fit.theta[0, 1], 1.5, atol=0.15)


@pytest.mark.slow
def test_cox_average_is_near_that_of_the_partial_likelihood():
    case = Path(__file__).parent / "cases" / "outcomes" / "cox"
    X = pd.read_csv(case / "data.csv")
    expected = json.loads((case / "expected.json").read_text())
    response = response_of(X.pop("time"), event=X.pop("event").to_numpy(float))
    family = named("cox").fitted_to(response.y, response.weights, response.event)
    encoder = TableEncoder.learn(X)
    design = table_design(encoder, encoder.encode(X))
    posterior = average_general(design, response, family, [TermPrior()] * 8, "bic", "uniform")
    assert response.bic_rows == expected["bic_sample_size"]
    assert_allclose(posterior.inclusion, expected["inclusion"], atol=0.03)
    assert_allclose(np.ravel(posterior.coef_mean), expected["mean"], atol=0.03)
