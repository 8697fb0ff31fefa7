"""The general engine against integration by brute force, and against data simulated from its own prior."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from bayesselect.adapters.tables.encoder import table_response
from bayesselect.averaging.posterior import SearchOptions
from bayesselect.averaging.surrogate.engine import average_general
from bayesselect.averaging.surrogate.space import SCALES, TermPrior, log_scale_prior
from bayesselect.families.registry import FAMILIES
from test_support.simulated_outcomes import calibration
from test_support.toys import design_of

LOGIT_UNIT = np.pi / np.sqrt(3)


def average(X, y, family="bernoulli", model_prior="beta-binomial", **search):
    design = design_of(pd.DataFrame(X))
    kind = FAMILIES[family]
    classes = list(range(int(y.max()) + 1)) if kind.has_classes else None
    response = table_response(np.asarray(y, float), pd.RangeIndex(len(y)), "y", classes)
    priors = [TermPrior(contrasts=True)] * len(design.terms)
    options = SearchOptions(**{"n_jobs": 1} | search)
    return average_general(design, response, kind(kind.safe_link), priors, "normal", model_prior, options)


def standard(X):
    return (X - X.mean(axis=0)) / X.std(axis=0)


def coin_flips(eta, rng):
    return (rng.random(len(eta)) < special.expit(eta)).astype(float)


def integrate(log_likelihood, X, unit, level):
    """Probabilities and mean coefficients, by importance sampling of each model from a wide t distribution.

    The prior on the coefficients is summed over the scales in closed form, so nothing is shared with the engine.
    """
    rng = np.random.default_rng(0)
    count = X.shape[1]
    log_weights, holds, means = [], [], []
    for model in map(np.array, itertools.product([False, True], repeat=count)):
        Z = np.column_stack([np.ones(len(X)), standard(X)[:, model]])

        def log_joint(theta, Z=Z):
            slopes = stats.norm.logpdf(theta[:, 1:, None], scale=unit * SCALES).sum(axis=1)
            prior = special.logsumexp(slopes + log_scale_prior(SCALES), axis=1)
            return log_likelihood(theta @ Z.T) + prior + stats.norm.logpdf(theta[:, 0], level, 10 * unit)

        best = optimize.minimize(lambda theta: -log_joint(theta[None])[0], np.full(Z.shape[1], 0.5))
        centre, shape = best.x, 3 * best.hess_inv
        for size in 3000, 3000, 20_000:  # The first two rounds adapt the proposal
            proposal = stats.multivariate_t(centre, shape, df=3, seed=rng)
            theta = proposal.rvs(size).reshape(size, -1)
            log_ratio = log_joint(theta) - proposal.logpdf(theta)
            weights = special.softmax(log_ratio)
            centre, shape = weights @ theta, np.atleast_2d(np.cov(theta.T, aweights=weights))
        assert 1 / (weights**2).sum() > 3000
        log_weights.append(
            special.logsumexp(log_ratio) + special.betaln(model.sum() + 1, count - model.sum() + 1)
        )
        holds.append(model)
        means.append(np.zeros(count))
        means[-1][model] = centre[1:] / X.std(axis=0)[model]
    weights = special.softmax(log_weights)
    return weights @ holds, weights @ means


def binary_case(name):
    rng = np.random.default_rng(3)
    X = rng.normal(size=({"ordinary": 100, "separated": 40, "15 events": 250}[name], 4))
    X[:, 1] += 0.6 * X[:, 0]
    if name == "separated":
        return X, (X[:, 0] + 0.3 * X[:, 2] > 0).astype(float)
    eta = X @ [0.9, 0, 0.5, 0]
    if name == "15 events":
        return X, (np.argsort(np.argsort(-eta - rng.logistic(size=len(X)))) < 15).astype(float)
    return X, coin_flips(eta, rng)


@pytest.mark.parametrize(
    "name", ["separated", *(pytest.param(n, marks=pytest.mark.slow) for n in ["ordinary", "15 events"])]
)
def test_binary_outcomes_against_integration(name):
    X, y = binary_case(name)
    inclusion, means = integrate(
        lambda eta: (y * eta - np.logaddexp(0, eta)).sum(axis=1), X, LOGIT_UNIT, special.logit(y.mean())
    )
    for method in "enumerate", "sample":
        found = average(X, y, method=method)
        assert_allclose(found.inclusion, inclusion, atol=0.02)
        assert (np.abs(found.coef_mean - means) < 0.15 * found.coef_sd).all()


@pytest.mark.slow
def test_counts_against_integration():
    rng = np.random.default_rng(1)
    X = rng.normal(size=(60, 4))
    y = rng.poisson(np.exp(X @ [0.5, 0.25, 0, 0] - 0.5))
    inclusion, means = integrate(
        lambda eta: (y * eta - np.exp(np.minimum(eta, 50))).sum(axis=1), X, 1, np.log(y.mean())
    )
    found = average(X, y, "poisson")
    assert_allclose(found.inclusion, inclusion, atol=0.01)
    assert_allclose(found.coef_mean, means, atol=0.01)


@pytest.mark.slow
def test_the_stated_error_is_the_real_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(150, 12)) + rng.normal(size=(150, 1))
    y = coin_flips(X[:, :4] @ [1.2, -0.8, 0.5, 0.3], rng)
    truth = average(X, y, method="enumerate", precision=0.002).inclusion
    runs = [average(X, y, method="sample", precision=0.01, seed=seed) for seed in range(40)]
    uncertain = (truth > 0.05) & (truth < 0.95)
    z = np.array([(run.inclusion - truth) / run.inclusion_se for run in runs])[:, uncertain]
    assert 0.5 < np.sqrt((z**2).mean()) < 1.5


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
@pytest.mark.parametrize("columns", [31, pytest.param(150, marks=pytest.mark.slow)])
def test_terms_that_only_matter_together_are_found(family, columns):
    rng = np.random.default_rng(columns)
    X = rng.normal(size=(300, columns))
    z = rng.normal(size=300)
    X[:, 4] = X[:, :4].sum(axis=1) + 0.1 * z
    y = z + rng.normal(size=300) if family == "gaussian" else coin_flips(3 * z, rng)
    assert average(X, y, family, precision=0.02).inclusion[:5].min() > 0.99


@pytest.mark.slow
def test_a_pair_that_only_matters_together_is_found_among_more_columns_than_rows():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 1000))
    z = rng.normal(size=100)
    X[:, 700] = X[:, 3] + 0.14 * z
    inclusion = average(X, z + 0.5 * rng.normal(size=100), "gaussian", precision=0.02).inclusion
    assert inclusion[[3, 700]].min() > 0.99


def test_the_first_level_and_the_first_class_do_not_matter():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=150), "site": rng.choice(list("abcd"), 150)})
    y = np.digitize(0.6 * table.x + 0.8 * (table.site == "a") + rng.logistic(size=150), [-0.5, 0.8])
    first = average(table, y, "categorical", precision=0.002)
    second = average(table.replace("a", "z"), 2 - y, "categorical", precision=0.002)
    assert_allclose(first.inclusion, second.inclusion, atol=0.005)


@pytest.mark.slow
def test_the_same_seed_gives_the_same_result_with_any_workers():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 25))
    y = coin_flips(X[:, :4] @ [0.5, 0.2, 0.15, 0.1], rng)
    one, two = (average(X, y, n_jobs=n_jobs, precision=0.002) for n_jobs in (1, 2))
    assert_array_equal(one.inclusion, two.inclusion)
    assert_array_equal(one.coef_mean, two.coef_mean)


@pytest.mark.slow
@pytest.mark.parametrize("family", ["bernoulli", "negativebinomial", "cox"])
def test_calibration_on_data_from_the_prior(family):
    found = calibration(family, 120)
    # Features of one data set share its draw of the model's size, which about doubles the variance.
    error = np.sqrt(2 * found.probability * (1 - found.probability) / found.features)
    assert (np.abs(found.real - found.probability) < 3 * error + 0.005).all()
    assert 0.85 < found.coef_coverage < 0.95
    assert 0.86 < found.predictive_coverage < 0.96
