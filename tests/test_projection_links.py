"""Every family and link against a general-purpose minimiser of the divergence."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import tree
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bayesselect import ProjectionPredictive

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
INVERSE = {
    "identity": lambda eta: eta,
    "log": np.exp,
    "inverse": lambda eta: 1 / eta,
    "logit": special.expit,
    "probit": stats.norm.cdf,
    "cloglog": lambda eta: 1 - np.exp(-np.exp(eta)),
}
LINKS = [("gaussian", link) for link in ["identity", "log", "inverse"]]
LINKS += [(f, link) for f in ["bernoulli", "binomial"] for link in ["logit", "probit", "cloglog", "identity"]]
LINKS += [("poisson", "log"), ("poisson", "identity")]


@pytest.mark.parametrize(("family", "link"), LINKS)
def test_projection_minimises_the_divergence(family, link):
    rng, rows = np.random.default_rng(0), 90
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, 4)), columns=["a", "b", "c", "t"])
    data["t"] *= 0.03
    data["n"] = rng.integers(1, 31, rows) if family == "binomial" else 1
    X = np.column_stack([np.ones(rows), data[["a", "b", "c"]]])
    coefs = np.array([0.5, 0.09, 0.25, 0]) + 0.01 * rng.normal(size=(50, 4))
    coefs[:, 1:] *= 1 if link in ("identity", "inverse") else 5
    mean = INVERSE[link](coefs @ X.T + data.t.values)
    draw = {"gaussian": lambda m: rng.normal(m, 0.3), "poisson": rng.poisson}
    data["y"] = draw.get(family, lambda m: rng.binomial(data.n, m))(mean[0])
    response = "p(y, n)" if family == "binomial" else "y"
    model = bmb.Model(f"{response} ~ a + b + c + offset(t)", data, family=family, link=link)
    aux = {"sigma": np.full(50, 0.3)} if family == "gaussian" else {}
    ppi = ProjectionPredictive(model, tree(model, coefs, **aux))
    for method in "l1", "forward":
        ppi.project(method)
        assert ppi[-1].term_names == ["b", "a", "c"]

    def divergence(theta):
        fitted, mu = INVERSE[link](theta[0] + theta[1] * data.b.values + data.t.values), mean[3]
        if family == "gaussian":
            return (np.log(theta[2]) + (0.09 + (mu - fitted) ** 2) / (2 * theta[2] ** 2)).sum()
        if family == "poisson":
            return special.kl_div(mu, fitted).sum()
        return data.n.values @ (special.rel_entr(mu, fitted) + special.rel_entr(1 - mu, 1 - fitted))

    found = [ppi[1].idata.posterior[name].values[0, 3] for name in ["Intercept", "b", *aux]]
    options = {"xatol": 1e-9, "fatol": 1e-13, "maxiter": 5000}
    best = optimize.minimize(divergence, [0.5, 0.1, 0.4][: len(found)], method="Nelder-Mead", options=options)
    assert_allclose(found, best.x, atol=1e-6)
    assert_allclose(ppi[-1].predict(data)[0], mean)
