"""Models whose log evidence has a closed form or a small quadrature. Most functions return (model, evidence)."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pymc as pm
import xarray as xr
from arviz_base import from_dict
from scipy import integrate, special, stats


class Solved(NamedTuple):
    model: pm.Model
    idata: xr.DataTree  # Exact, independent posterior draws
    log_evidence: float


def normal_mean(y, width):
    """Unit-variance normal data, whose mean `mu` has a normal prior about zero."""
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", 0, width), 1, observed=y)
    variance = 1 / (len(y) + width**-2)
    posterior = stats.norm(variance * np.sum(y), np.sqrt(variance))
    mu = posterior.mean()  # Bayes' rule gives the evidence from the densities at any point
    log_evidence = stats.norm.logpdf(y, mu).sum() + stats.norm.logpdf(mu, 0, width) - posterior.logpdf(mu)
    return Solved(
        model, from_dict({"posterior": {"mu": posterior.rvs((2, 1000), random_state=0)}}), log_evidence
    )


def rare_events(a=0.5, b=0.5):
    with pm.Model() as model:
        pm.Binomial("y", 4320, pm.Beta("theta", a, b), observed=7)
    return model, stats.betabinom.logpmf(7, 4320, a, b)


def conjugate(X=None, y=None, mean=0.0, precision=0.25, shape=2.0, rate=2.0):
    """Normal-gamma regression; by default on 8 simulated, correlated columns."""
    if X is None:
        rng = np.random.default_rng(0)
        X = rng.normal(size=(30, 8)) + rng.normal(size=(30, 1))
        y = X[:, 0] + rng.normal(size=30)
    mean, precision = np.broadcast_to(mean, X.shape[1]), np.broadcast_to(precision, X.shape[1])
    with pm.Model() as model:
        tau = pm.Gamma("tau", shape, rate)
        pm.Normal("y", X @ pm.Normal("beta", mean, tau=precision * tau), tau=tau, observed=y)
    spread = rate / shape * (np.eye(len(y)) + X / precision @ X.T)
    return model, stats.multivariate_t.logpdf(y, X @ mean, spread, 2 * shape)


def simplex_and_bounds():
    counts, alpha = np.array([0, 3, 11, 1]), np.array([0.5, 1, 2, 1])
    with pm.Model() as model:
        pm.Multinomial("counts", 15, pm.Dirichlet("p", alpha), observed=counts)
        pm.Normal("y", pm.Uniform("mu", -1, 0.5), 1, observed=1.0)
    bounded = np.log((stats.norm.cdf(2) - stats.norm.cdf(0.5)) / 1.5)
    return model, stats.dirichlet_multinomial.logpmf(counts, alpha, 15) + bounded


def _over_scale(y, covariance, prior):
    scales = np.linspace(1e-6, 12, 1500)
    logs = [
        stats.multivariate_normal.logpdf(y, cov=covariance(s), allow_singular=True) for s in scales
    ] + prior.logpdf(scales)
    return logs.max() + np.log(integrate.simpson(np.exp(logs - logs.max()), x=scales))


def _table():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"x": rng.normal(20, 2, 30), "g": np.repeat(list("abcde"), 6), "f": list("pqr") * 10})
    return data.assign(y=0.4 * (data.x - 20) + np.repeat(rng.normal(size=5), 6) + rng.normal(size=30))


def uncentred_bambi():
    import bambi as bmb  # Slow to load, and the notebooks that use this file do not need it

    data, normal = _table(), bmb.Prior("Normal", mu=0, sigma=2)
    priors = {"Intercept": normal, "x": normal, "f": normal, "sigma": bmb.Prior("HalfNormal", sigma=2)}
    X = np.column_stack([data.x, data.f == "q", data.f == "r"])
    X = X - X.mean(axis=0)  # Bambi's prior on the intercept is at the predictors' means
    evidence = _over_scale(data.y, lambda s: s**2 * np.eye(30) + 4 + 4 * X @ X.T, stats.halfnorm(0, 2))
    return bmb.Model("y ~ x + f", data, priors=priors), evidence


def grouped_bambi():
    import bambi as bmb

    data, normal = _table(), bmb.Prior("Normal", mu=0, sigma=2)
    group = bmb.Prior("Normal", mu=0, sigma=bmb.Prior("HalfNormal", sigma=1))
    x, same = (data.x - data.x.mean()).to_numpy(), np.equal.outer(*[data.g.to_numpy()] * 2)
    evidence = _over_scale(
        data.y, lambda s: np.eye(30) + 4 + 4 * np.outer(x, x) + s**2 * same, stats.halfnorm()
    )
    return bmb.Model(
        "y ~ x + (1|g)", data, priors={"Intercept": normal, "x": normal, "1|g": group, "sigma": 1.0}
    ), evidence


def ordered_cuts():
    """Two thresholds with an ordered prior, whose mass is one half."""
    counts = np.array([4, 7, 3])
    with pm.Model() as model:
        cuts = pm.Normal("cuts", shape=2, transform=pm.distributions.transforms.ordered, initval=[-1.0, 1.0])
        pm.OrderedLogistic("y", 0, cuts, observed=np.repeat(range(3), counts), compute_p=False)

    def integrand(high, low):
        p = np.diff([0, special.expit(low), special.expit(high), 1])
        return 2 * (p**counts).prod() * np.exp(-(low**2 + high**2) / 2) / (2 * np.pi)

    return model, np.log(integrate.dblquad(integrand, -6, 6, lambda low: low, 6, epsabs=0, epsrel=1e-6)[0])


def unusual_priors():
    """Priors that the data do not touch, so each must integrate to one."""
    with pm.Model() as model:
        pm.LKJCholeskyCov("cov", n=3, eta=2, sd_dist=pm.Gamma.dist(5, 5), compute_corr=False)
        pm.LKJCorr("corr", n=3, eta=3)
        pm.ZeroSumNormal("zero", shape=3)
        pm.VonMises("angle", 0, 2)
        pm.Normal("positive", 1, 1, transform=pm.distributions.transforms.log)
        pm.Normal("y", pm.Normal("mu"), 1, observed=0.5)
    return model, stats.norm.logpdf(0.5, 0, np.sqrt(2))
