"""Bayes factors for constraints and under shared improper priors, against closed forms and quadrature."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_base import from_dict
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from test_evidence import sample

from bayesselect import (
    bayes_factor,
    compare_models,
    hypothesis_bayes_factor,
    marginal_likelihood,
    savage_dickey,
)
from bayesselect.core.diagnostics import DiagnosticWarning
from test_support import known_evidence as known

SLEEP = np.array([1.2, 2.4, 1.3, 1.3, 0.0, 1.0, 1.8, 0.8, 4.6, 1.4])  # Student's paired differences
WIDTH = 0.5**0.5


def flat_on_the_log():
    return pm.Deterministic("sigma", pm.math.exp(pm.Flat("log_sigma")))


def with_a_potential(power=1):
    sigma = pm.HalfFlat("sigma")
    pm.Potential("jeffreys", -power * pm.math.log(sigma))
    return sigma


def as_a_custom_density():
    log = pm.distributions.transforms.log
    return pm.CustomDist("sigma", logp=lambda value: -pm.math.log(value), default_transform=log)


def t_test(make_sigma, effect, y=SLEEP):
    """A model of the differences, and draws from a fine grid."""
    with pm.Model() as model:
        sigma = make_sigma()
        pm.Normal("y", pm.Cauchy("delta", 0, WIDTH) * sigma if effect else 0, sigma, observed=y)
    deltas, logs = np.meshgrid(np.linspace(-1, 4, 500) if effect else [0.0], np.linspace(-1, 2.5, 500))
    squares = ((y[:, None, None] * np.exp(-logs) - deltas) ** 2).sum(axis=0)
    weights = special.softmax(stats.cauchy.logpdf(deltas, 0, WIDTH) - len(y) * logs - squares / 2)
    cells = np.random.default_rng(0).choice(weights.size, (4, 1000), p=weights.ravel())
    draws = {
        "delta": deltas.ravel()[cells],
        "log_sigma": logs.ravel()[cells],
        "sigma": np.exp(logs.ravel()[cells]),
    }
    return model, from_dict({"posterior": draws})


def shared_evidence(fit):
    return marginal_likelihood(*fit, shared_improper=["sigma"], random_seed=0)


@pytest.mark.parametrize("make_sigma", [flat_on_the_log, with_a_potential, as_a_custom_density])
def test_students_sleep_data(make_sigma):
    effect = shared_evidence(t_test(make_sigma, True))
    factor = bayes_factor(effect, shared_evidence(t_test(flat_on_the_log, False)), shared_improper=["sigma"])
    assert factor.reliable and factor.se < 0.005 and "up to the constant" in repr(effect)
    assert_allclose(factor.log_bf, np.log(17.259), atol=3.5 * factor.se)


@pytest.mark.slow
def test_a_table_of_models_that_share_an_improper_prior():
    fits = {"effect": t_test(with_a_potential, True), "null": t_test(flat_on_the_log, False)}
    table = compare_models(fits, shared_improper=["sigma"], random_seed=0)
    assert_allclose(table.posterior_prob["effect"] / table.posterior_prob["null"], 17.259, rtol=0.01)
    with pytest.raises(ValueError, match="do not share"):
        compare_models(
            fits | {"other": t_test(lambda: with_a_potential(2), False)}, shared_improper=["sigma"]
        )


def test_an_improper_prior_must_be_declared_and_the_same():
    null = t_test(with_a_potential, False)
    with pytest.raises(ValueError, match=r"shared_improper=\['sigma'\]"):
        marginal_likelihood(*null)
    with pytest.raises(ValueError, match="SMC starts from the prior"):
        marginal_likelihood(*null, method="smc", shared_improper=["sigma"])
    evidence = shared_evidence(null)
    proper = known.normal_mean(SLEEP, 1)
    with pytest.raises(ValueError, match="declares the same"):
        bayes_factor(evidence, marginal_likelihood(proper.model, proper.idata))
    with pytest.raises(ValueError, match="Pass the same names"):
        bayes_factor(evidence, evidence, shared_improper=["mu"])
    sigma = np.sqrt(SLEEP @ SLEEP / np.random.default_rng(0).chisquare(9, (4, 1000)))
    flat_model, _ = t_test(lambda: pm.HalfFlat("sigma"), False)
    flat = shared_evidence((flat_model, from_dict({"posterior": {"sigma": sigma}})))
    with pytest.raises(ValueError, match="do not share"):
        bayes_factor(evidence, flat)


@pytest.mark.slow
def test_a_one_sided_t_test():
    y = SLEEP - 1
    t = stats.ttest_1samp(y, 0).statistic
    positive, _ = integrate.quad(
        lambda d: 2 * stats.cauchy.pdf(d, 0, WIDTH) * stats.nct.pdf(t, 9, d * 10**0.5), 0, 3
    )
    factor = hypothesis_bayes_factor(*t_test(with_a_potential, True, y), "delta > 0", against="delta = 0")
    assert factor.reliable and factor.names == ("delta > 0", "delta = 0")
    assert_allclose(factor.log_bf, np.log(positive / stats.t.pdf(t, 9)), atol=3.5 * factor.se)


@pytest.fixture(scope="module")
def two_means():
    with pm.Model(coords={"level": ["low", "very high"]}) as model:
        pm.Normal("y", pm.Normal("1|g", dims="level"), observed=[2.0, 1.0])
    draws = np.random.default_rng(0).normal([1, 0.5], 0.5**0.5, (4, 1000, 2))
    return model, from_dict(
        {"posterior": {"1|g": draws}}, coords={"level": list(model.coords["level"])}, dims={"1|g": ["level"]}
    )


FIRST = stats.norm(1, 0.5**0.5)
SECOND = stats.norm(0.5, 0.5**0.5)
ORDERED = integrate.quad(lambda b: SECOND.pdf(b) * FIRST.sf(b), 0, 9)[0]
NEAR_ZERO = special.logit([np.ptp(each.cdf([-0.3, 0.3])) for each in (FIRST, stats.norm())])
SLOW = pytest.mark.slow


@pytest.mark.parametrize(
    ("hypothesis", "against", "exact"),
    [
        ("1|g[low] > 1|g[very high] > 0", "unconstrained", 8 * ORDERED),
        pytest.param("abs(1|g[low]) < 0.3", "complement", np.exp(NEAR_ZERO[0] - NEAR_ZERO[1]), marks=SLOW),
        pytest.param(
            "1|g > 0", "1|g < 0", FIRST.sf(0) * SECOND.sf(0) / FIRST.cdf(0) / SECOND.cdf(0), marks=SLOW
        ),
        pytest.param(
            lambda d: d["1|g"].sel(level="low") > 0, "complement", FIRST.sf(0) / FIRST.cdf(0), marks=SLOW
        ),
        pytest.param(
            "1|g[low] > 1|g[very high]",
            "1|g[low] = 1|g[very high]",
            2 * stats.norm.cdf(0.5) * stats.norm.pdf(0, 0, 2**0.5) / stats.norm.pdf(0.5),
            marks=SLOW,
        ),
    ],
)
def test_constraints_on_normal_means(two_means, hypothesis, against, exact):
    factor = hypothesis_bayes_factor(*two_means, hypothesis, against)
    assert factor.reliable and factor.se < 0.15
    assert_allclose(factor.log_bf, np.log(exact), atol=3.5 * factor.se)


@pytest.mark.slow
@pytest.mark.parametrize("hypothesis", ["1|g[low] > -2", "1|g[low] > 9"])
def test_far_tails_are_marked(two_means, hypothesis):
    with pytest.warns(DiagnosticWarning, match="too few to measure"):
        assert not hypothesis_bayes_factor(*two_means, hypothesis).reliable


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("b > 0", "Cannot read"),
        ("1|g[low] = 0", "is a point null"),
        ("1|g[low] > len('a')", "may use only"),
        (lambda d: d["1|g"], "True or False"),
        (lambda d: d["b"] > 0, "reads 'b'"),
    ],
)
def test_malformed_hypotheses_are_refused(two_means, hypothesis, message):
    with pytest.raises(ValueError, match=message):
        hypothesis_bayes_factor(*two_means, hypothesis)


@pytest.mark.slow
def test_a_hypothesis_under_an_ordered_prior():
    with pm.Model() as model:
        pm.Normal("cuts", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1.0, 1.0])
        pm.Normal("y", pm.Normal("mu"), observed=0.0)
    rng = np.random.default_rng(0)
    draws = {"cuts": np.sort(rng.normal(size=(4, 1000, 2))), "mu": rng.normal(0, 0.5**0.5, (4, 1000))}
    factor = hypothesis_bayes_factor(model, from_dict({"posterior": draws}), "cuts[0] > 0")
    assert abs(factor.log_bf) < 3.5 * factor.se < 0.2  # The data say nothing of the cuts


@pytest.mark.slow
def test_bambis_names():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"f": list("pqr") * 20, "g": np.repeat(list("abcdef"), 10)})
    data["y"] = 0.3 * (data.f == "q") + np.repeat(rng.normal(size=6), 10) + rng.normal(size=60)
    model = bmb.Model("y ~ f + (1|g)", data)
    idata = sample(model)
    posterior = idata["posterior"]
    factor = hypothesis_bayes_factor(
        model, idata, "f[q] > f[r] & 1|g[a] > 1|g[b] & 1|g_sigma > 0", "unconstrained"
    )
    inside = (np.diff(posterior["f"])[..., 0] < 0) & (np.diff(posterior["1|g"])[..., 0] < 0)
    assert_allclose(factor.log_bf, np.log(4 * inside.mean()), atol=0.03)
    with pytest.raises(ValueError, match="predictors' means"):
        hypothesis_bayes_factor(model, idata, "Intercept > 0")


@pytest.mark.slow
def test_savage_dickey_names_a_conditional_null():
    y = np.array([0.8, 2.1, -0.3, 1.5])
    model, exact = known.conjugate(np.ones((4, 1)), y, precision=1)
    rng = np.random.default_rng(0)
    tau = rng.gamma(4, 1 / (2 + (y @ y - y.sum() ** 2 / 5) / 2), (4, 1000))
    beta = rng.normal(y.sum() / 5, (5 * tau) ** -0.5)[..., None]
    with pytest.warns(DiagnosticWarning, match="depends on 'tau'.*conditioned on beta = 0"):
        factor = savage_dickey(model, from_dict({"posterior": {"tau": tau, "beta": beta}}), "beta")
    null = stats.multivariate_t.logpdf(
        y, np.zeros(4), 2 / 2.5 * np.eye(4), 5
    )  # tau | beta = 0 is Gamma(2.5, 2)
    assert_allclose(factor.log_bf, exact - null, atol=3.5 * factor.se)
    assert "conditioned on beta = 0" in repr(factor)


def test_a_deterministic_is_checked_against_the_samplers_density():
    with pm.Model() as model:
        pm.Normal("y", pm.Deterministic("twice", 2 * pm.Normal("mu", 0, 10)), observed=1.0)
    mu = np.random.default_rng(0).normal(0.4, 0.2**0.5, (2, 500))
    lp = stats.norm.logpdf(mu) + stats.norm.logpdf(1, 2 * mu)  # Of a narrower prior
    idata = from_dict({"posterior": {"mu": mu, "twice": 2 * mu}, "sample_stats": {"lp": lp}})
    with pytest.raises(ValueError, match="do not belong together"):
        savage_dickey(model, idata, "twice")


def normal(size):
    return pm.Normal.dist(size=size)


def kernel(value):
    return -(value**2) / 2


@pytest.mark.parametrize(
    ("variable", "message"),
    [
        (lambda: pm.CustomDist("a", dist=normal, logp=kernel), "'a'.*assume_normalised"),
        (lambda: pm.CustomDist("a", dist=normal, logp=kernel, observed=1.0), "'a'.*assume_normalised"),
        (
            lambda: pm.Mixture("a", [0.5, 0.5], [pm.CustomDist.dist(logp=kernel), pm.Normal.dist()]),
            "'a'.*assume_normalised",
        ),
        (lambda: pm.CustomDist("a", dist=lambda size: pm.Flat.dist(size=size)), "'a' are flat"),
        (
            lambda: pm.LKJCholeskyCov("a", n=2, eta=2, sd_dist=pm.Normal.dist()),
            "'a': its sd_dist can be negative",
        ),
    ],
)
def test_densities_that_may_lack_a_constant_are_refused(variable, message):
    with pm.Model() as model:
        variable()
        pm.Normal("y", pm.Normal("mu"), observed=0.0)
    with pytest.raises(ValueError, match=message):
        marginal_likelihood(model)
