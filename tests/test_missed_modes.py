"""Evidence when the draws cover only some of the posterior's modes, and when they cover its only one."""

import itertools

import bambi as bmb
import numpy as np
import pymc as pm
import pytest
from arviz_base import from_dict
from helpers import simulated
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from test_evidence import sample

from bayesselect import hypothesis_bayes_factor, marginal_likelihood, savage_dickey
from bayesselect.adapters.pymc.density import Density
from bayesselect.adapters.pymc.models import build
from bayesselect.core.diagnostics import DiagnosticWarning


def codes(result):
    return [each.code for each in result.doubts]


def on_grid(grid, log_joint, where):
    """Four chains from one part of a one-dimensional posterior, and the log of its whole integral."""
    weights = special.softmax(np.where(where, log_joint, -np.inf))
    draws = np.random.default_rng(0).choice(grid, (4, 1000), p=weights)
    return draws, log_joint.max() + np.log(integrate.trapezoid(np.exp(log_joint - log_joint.max()), grid))


def conflict():
    y = 20 + np.random.default_rng(0).standard_t(4, 10)
    with pm.Model() as model:
        pm.StudentT("y", 4, mu=pm.StudentT("mu", 30, mu=0, sigma=0.3), sigma=1, observed=y)
    grid = np.linspace(-5, 30, 40_000)
    return model, grid, stats.t.logpdf(grid, 30, 0, 0.3) + stats.t.logpdf(y[:, None], 4, grid).sum(axis=0)


@pytest.mark.parametrize("side", [-1, 1])
def test_a_prior_in_conflict_with_the_data(side):
    model, grid, log_joint = conflict()
    draws, exact = on_grid(grid, log_joint, side * (grid - 5) > 0)
    evidence = marginal_likelihood(model, from_dict({"posterior": {"mu": draws}}), random_seed=0)
    assert evidence.reliable and evidence.se < 0.01
    assert_allclose(evidence.log_ml, exact, atol=3.5 * evidence.se)


@pytest.mark.slow
def test_a_conflict_when_we_sample():
    model, grid, log_joint = conflict()
    evidence = marginal_likelihood(model, random_seed=0, progressbar=False)
    assert evidence.reliable
    assert_allclose(evidence.log_ml, on_grid(grid, log_joint, True)[1], atol=3.5 * evidence.se)


@pytest.mark.parametrize(
    "signs", [pytest.param([1, 1, 1, 1], marks=pytest.mark.slow), [1, -1, 1, 1], [1, -1, -1, -1]]
)
def test_a_sign_that_is_not_identified(signs):
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("a", 0, 3) ** 2, 1, observed=9.0)
    grid = np.linspace(-5, 5, 40_000)
    draws, exact = on_grid(grid, stats.norm.logpdf(grid, 0, 3) + stats.norm.logpdf(9, grid**2), grid > 0)
    idata = from_dict({"posterior": {"a": draws * np.array(signs)[:, None]}})
    evidence = marginal_likelihood(model, idata, random_seed=0)
    assert evidence.reliable and codes(evidence) == ["added_modes"]
    assert_allclose(evidence.log_ml, exact, atol=3.5 * evidence.se)
    if min(signs) > 0:
        with pytest.warns(DiagnosticWarning, match="chains missed"):
            assert not savage_dickey(model, idata, "a", 3).reliable
        with pytest.warns(DiagnosticWarning, match="chains missed"):
            assert not hypothesis_bayes_factor(model, idata, "a > 3").reliable


def separated_mixture(components):
    """Clusters so far apart that each labelling is conjugate. The draws are of one labelling."""
    rng = np.random.default_rng(0)
    sizes = 6 + 3 * np.arange(components)
    clusters = [20 * k + rng.normal(size=size) for k, size in enumerate(sizes)]
    with pm.Model() as model:
        weights = pm.Dirichlet("w", np.ones(components))
        means = pm.Normal("mu", 0, 50, shape=components)
        pm.NormalMixture("y", weights, means, 1, observed=np.concatenate(clusters))
    variances = 1 / (sizes + 50.0**-2)
    centres = variances * [each.sum() for each in clusters]
    draws = {
        "w": rng.dirichlet(1 + sizes, (4, 1000)),
        "mu": rng.normal(centres, np.sqrt(variances), (4, 1000, components)),
    }
    log_evidence = (
        sum(stats.multivariate_normal.logpdf(each, cov=np.eye(len(each)) + 50**2) for each in clusters)
        + special.gammaln(components)
        + special.gammaln(1 + sizes).sum()
        - special.gammaln(components + sizes.sum())
        + special.gammaln(components + 1)  # The labellings
    )
    return model, from_dict({"posterior": draws}), log_evidence


@pytest.mark.slow
@pytest.mark.parametrize("components", [2, 3, 4])
def test_label_switching(components):
    model, idata, exact = separated_mixture(components)
    evidence = marginal_likelihood(model, idata, random_seed=0)
    assert evidence.reliable and evidence.se < 0.02
    assert_allclose(evidence.log_ml, exact, atol=3.5 * evidence.se)


@pytest.mark.slow
def test_too_many_labellings_are_unreliable():
    model, idata, _ = separated_mixture(5)
    with pytest.warns(DiagnosticWarning, match="ordering a mixture's components"):
        assert codes(marginal_likelihood(model, idata, random_seed=0)) == ["missed_mode"]


@pytest.mark.parametrize("centred", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_a_funnel_is_no_second_mode(centred):
    y = np.array([28, 8, -3, 7, -1, 1, 18, 12.0])
    se = np.array([15, 10, 16, 11, 9, 11, 10, 18.0])
    with pm.Model() as model:
        tau = pm.HalfCauchy("tau", 5)
        effects = pm.Normal("z", 0, tau, shape=8) if centred else tau * pm.Normal("z", shape=8)
        pm.Normal("y", effects, se, observed=y)
    grid = np.linspace(-12, 6, 20_000)
    scales = np.exp(grid)
    log_likelihood = stats.norm.logpdf(y, 0, np.hypot(scales[:, None], se)).sum(axis=1)
    log_tau, exact = on_grid(grid, stats.halfcauchy.logpdf(scales, 0, 5) + grid + log_likelihood, True)
    tau = np.exp(log_tau)[..., None]
    variance = 1 / (tau**-2 + se**-2)
    theta = np.random.default_rng(1).normal(variance * y / se**2, np.sqrt(variance))
    idata = from_dict({"posterior": {"tau": tau[..., 0], "z": theta if centred else theta / tau}})
    for seed in range(8 if centred else 2):
        evidence = marginal_likelihood(model, idata, random_seed=seed)
        assert codes(evidence) == []
        assert_allclose(evidence.log_ml, exact, atol=3.5 * evidence.se)


@pytest.mark.slow
def test_ordinary_bambi_models_raise_no_alarm():
    data = simulated().assign(g=lambda table: np.arange(len(table)) % 12)
    for formula, family in [("y ~ x1 + (x1|g)", "gaussian"), ("y ~ x1 + x2", "t")]:
        model = bmb.Model(formula, data, family=family)
        idata = sample(model)
        for seed in range(3):
            assert not {"missed_mode", "added_modes"} & set(
                codes(marginal_likelihood(model, idata, random_seed=seed))
            )


LIKELIHOODS = [
    lambda eta, scale, y: pm.Normal("y", eta, scale, observed=y),
    lambda eta, scale, y: pm.StudentT("y", 1 + scale, mu=eta, observed=y),
    lambda eta, scale, y: pm.Bernoulli("y", logit_p=eta, observed=y > 2),
    lambda eta, scale, y: pm.Bernoulli("y", pm.math.invprobit(eta), observed=y > 2),
    lambda eta, scale, y: pm.NegativeBinomial("y", mu=pm.math.exp(eta), alpha=scale, observed=y),
    lambda eta, scale, y: pm.Gamma("y", scale, eta + 2, observed=y),
]


@pytest.mark.slow
def test_the_density_in_batches_is_pymcs_even_far_out():
    rng = np.random.default_rng(0)
    for likelihood, width in itertools.product(LIKELIHOODS, [1, 20]):
        with pm.Model() as model:
            slopes = pm.Laplace("slopes", 0, 1, shape=(2, 3))
            eta = (pm.Data("X", rng.normal(size=(6, 2))) @ slopes)[np.arange(6), np.arange(6) % 3] - slopes.T[
                1, 0
            ]
            likelihood(eta, pm.Uniform("scale", 0, 4), np.arange(1, 7))
        points = np.column_stack([width * rng.normal(size=(40, 6)), rng.normal(size=40)])
        compiled = model.compile_logp()
        expected = [compiled({"slopes": x[:6].reshape(2, 3), "scale_interval__": x[6]}) for x in points]
        assert_allclose(
            Density(build(model))(points), np.nan_to_num(expected, nan=-np.inf, neginf=-np.inf), rtol=1e-6
        )
