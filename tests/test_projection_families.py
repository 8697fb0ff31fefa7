"""Families with auxiliary parameters or classes, against SciPy's densities and a general-purpose minimiser."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bayesselect import ProjectionPredictive
from bayesselect.core.sampling import quiet_fit

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
# For each family: its link, true auxiliary parameters, and its distribution given the linear predictor and those.
FAMILIES = {
    "negativebinomial": ("log", {"alpha": 3.0}, lambda eta, a: stats.nbinom(a, a / (a + np.exp(eta)))),
    "gamma": ("log", {"alpha": 5.0}, lambda eta, a: stats.gamma(a, scale=np.exp(eta) / a)),
    "t": ("identity", {"sigma": 0.5, "nu": 4.0}, lambda eta, s, nu: stats.t(nu, eta, s)),
    "beta": (
        "logit",
        {"kappa": 20.0},
        lambda eta, k: stats.beta(k * special.expit(eta), k * special.expit(-eta)),
    ),
    "lognormal": ("identity", {"sigma": 0.5}, lambda eta, s: stats.lognorm(s, scale=np.exp(eta))),
    "gaussian": ("identity", {"sigma": 0.5}, lambda eta, s: stats.norm(eta, s)),  # With weights
}
CUTS, CLASSES = np.array([-1.0, 0.3, 1.5]), np.array(list("abcd"))


def probabilities(family, eta, cuts=CUTS):
    if family == "cumulative":
        return np.diff(special.expit(cuts - eta[..., None]), prepend=0, append=1)
    return special.softmax(np.concatenate([0 * eta[..., :1], eta], axis=-1), axis=-1)


def simulate(family, rows, draws=1):
    """Data in which only a and b matter, and draws of the linear predictor that scatter around the truth."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd")).assign(w=rng.uniform(0.5, 2, rows))
    coefs = np.array([0.9, -0.5, 0, 0]) + 0.03 * rng.normal(size=(draws, 4)) * (np.arange(draws) > 0)[:, None]
    eta = coefs @ data[list("abcd")].to_numpy().T
    if family in FAMILIES:
        return data.assign(
            y=FAMILIES[family][2](1 + eta[0], *FAMILIES[family][1].values()).rvs(random_state=rng)
        ), 1 + eta
    eta = 2 * eta if family == "cumulative" else eta[..., None] * [2, -1, 1] + [0.3, 0, -0.3]
    return data.assign(y=[rng.choice(CLASSES, p=p) for p in probabilities(family, eta[0])]), eta


def formula(family):
    return ("weighted(y, w)" if family == "gaussian" else "y") + " ~ a + b + c + d"


@pytest.mark.parametrize("family", [*FAMILIES, "cumulative", "categorical"])
def test_projection_minimises_the_divergence(family):
    data, eta = simulate(family, 60, draws=30)
    link, aux, law = FAMILIES.get(family, (None, {"threshold": CUTS} if family == "cumulative" else {}, None))
    ppi = ProjectionPredictive.from_draws(formula(family), data, family, eta, aux, link=link)
    for method in "l1", "forward":
        ppi.project(method)
        assert ppi[2].term_names == ["a", "b"] and ppi[-1].elpd_diff == 0
    found, a = ppi[1].posterior.isel(chain=0, draw=3), data.a.to_numpy()
    if law:
        truth, steps = law(eta[3], *aux.values()), np.arange(-7, 7, 0.05)[:, None]
        y = np.arange(600)[:, None] if family == "negativebinomial" else truth.ppf(special.ndtr(steps))
        mass = truth.pmf(y) if family == "negativebinomial" else stats.norm.pdf(steps) * 0.05
        mass = mass * (data.w.to_numpy() if family == "gaussian" else 1)
        y = np.clip(y, 1e-300, 1 - 1e-16) if family == "beta" else y
        found, start = (
            [found["Intercept"], found["a"], *(np.log(found[name]) for name in aux)],
            np.ones(2 + len(aux)),
        )

        def divergence(theta):
            fitted = law(theta[0] + theta[1] * a, *np.exp(theta[2:]))
            return -(mass * (fitted.logpmf(y) if family == "negativebinomial" else fitted.logpdf(y))).sum()

    else:
        ordered = family == "cumulative"
        found = np.append(found["threshold" if ordered else "Intercept"], found["a"])
        start = [-1, 0, 1, 0] if ordered else np.zeros(6)

        def divergence(theta):
            fitted = probabilities(
                family, theta[3] * a if ordered else theta[:3] + np.outer(a, theta[3:]), theta[:3]
            )
            return -(probabilities(family, eta[3]) * np.log(np.maximum(fitted, 1e-300))).sum()

    assert_allclose(found, optimize.minimize(divergence, start, jac="3-point", tol=1e-7).x, atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize("family", [*FAMILIES, "cumulative", "categorical"])
def test_a_real_fit(family):
    data, new = simulate(family, 250)[0], simulate(family, 5)[0]
    model = bmb.Model(formula(family), data, family=family, link=FAMILIES.get(family, [None])[0])
    idata = quiet_fit(model, draws=200, chains=2, inference_method="nutpie")
    ppi = ProjectionPredictive(model, idata)
    ppi.project()
    assert ppi.select().term_names == ["a", "b"]
    whole = ppi[-1].idata.posterior
    for name in set(idata.posterior) - {"mu", "p"}:
        xr.testing.assert_allclose(whole[name], idata.posterior[name], rtol=1e-10, atol=1e-12)
    assert_allclose(
        ppi[-1].predict(new),
        model.predict(idata, data=new, inplace=False).posterior[model.family.likelihood.parent],
    )
    assert ppi[2].predict(new, kind="response").shape == (2, 200, 5)
