"""Whatever sampled a Bambi model, we read the density that it sampled, or refuse by name."""

import copy

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayesselect import ProjectionPredictive, horseshoe_priors
from bayesselect.adapters.bambi.fits import read_fitted
from bayesselect.adapters.bambi.graphs import BambiGraph
from bayesselect.adapters.bambi.readings import choose_reading
from bayesselect.adapters.pymc.batches import evaluate
from bayesselect.adapters.pymc.parameters import ParameterSpace
from bayesselect.core.sampling import quiet, quiet_fit

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:In the refit")
DRAWS = 12


def table(rows=90):
    """Predictors whose means are not zero, and a response of each kind."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"x": rng.normal(1, 1, rows), "z": rng.normal(2, 1, rows), "w": rng.uniform(1, 2, rows)}
    )
    data["f"] = rng.choice(list("abc"), rows)
    data["g"] = rng.choice(list("pqrst"), rows)
    data["y"] = 1 + 1.5 * data.x + rng.normal(size=rows)
    data["positive"] = rng.gamma(4, np.exp(0.3 * data.x) / 4)
    data["share"] = rng.beta(2, 3, rows)
    data["n"] = rng.poisson(3, rows)
    data["yes"] = rng.integers(2, size=rows)
    data["k"] = pd.Categorical(rng.choice(list("uvw"), rows), ordered=True)
    data["status"] = rng.choice(["none", "left", "right"], rows)
    return data


def graph_draws(model):
    """Arbitrary points of a model's graph as a sampler stores them, and the same as Bambi reports them."""
    model = copy.copy(model)
    model.build()
    pymc = model.backend.model
    space = ParameterSpace(pymc)
    points = np.random.default_rng(1).normal(0, 0.2, (DRAWS, space.dimension))
    variables = [*pymc.free_RVs, *pymc.deterministics]
    outputs = [pymc.logp(), *pymc.replace_rvs_by_values(variables)]
    lp, *values = (np.array([each]) for each in zip(*(evaluate(outputs, space.values_at(p)) for p in points)))
    posterior = xr.Dataset(
        {
            variable.name: (("chain", "draw", *pymc.named_vars_to_dims.get(variable.name, ())), each)
            for variable, each in zip(variables, values)
            if variable.name != "p" or model.family.name != "cumulative"  # Its labels do not fit it
        },
        {"chain": [0], "draw": range(DRAWS)} | {dim: list(levels) for dim, levels in pymc.coords.items()},
        {"inference_library": "pymc"},
    )
    stats = xr.Dataset({"lp": (("chain", "draw"), lp)}, {"chain": [0], "draw": range(DRAWS)})
    raw = xr.DataTree.from_dict({"posterior": posterior, "sample_stats": stats})
    with quiet():
        return raw, model.backend._clean_results(raw.copy(deep=True), True, False)


def changed(idata, stats=True, attrs=True, drop=()):
    posterior = idata["posterior"].to_dataset().drop_vars(drop)
    groups = {"posterior": posterior if attrs else posterior.drop_attrs()}
    return xr.DataTree.from_dict(
        groups | ({"sample_stats": idata["sample_stats"].to_dataset()} if stats else {})
    )


def assert_same_draws(model, idata, expected):
    found = read_fitted(model, idata).draws
    assert_allclose(found.coefs, expected.coefs, atol=1e-12)
    assert_allclose(found.aux, expected.aux)


def prior(name, **args):
    return bmb.Prior(name, **args)


BY_PRECISION = {
    "Intercept": prior("Normal", mu=1, tau=0.1),
    "x": prior("Normal", mu=0, tau=400),
    "1|g": prior("Normal", mu=0, tau=prior("Gamma", alpha=2, beta=1)),
}
OTHER_PRIORS = {
    "Intercept": prior("StudentT", nu=3, mu=1, sigma=2),
    "x": prior("Laplace", mu=0.1, b=2),
    "z": prior("Cauchy", alpha=0.2, beta=2),
    "sigma": prior("Exponential", lam=2),
}
slow = pytest.mark.slow
MODELS = [
    ("y ~ x + f + (x|g)", {}),
    ("y ~ x + (1|g)", {"priors": BY_PRECISION, "noncentered": False}),
    *(
        pytest.param(*case, marks=slow)
        for case in [
            ("y ~ x + z", {"priors": OTHER_PRIORS}),
            ("y ~ x + (f|g)", {"noncentered": False}),
            ("y ~ 0 + f + x", {}),
            ("truncated(positive, lb=0.05, ub=9) ~ x", {}),
            ("k ~ x + f + (1|g)", {"family": "categorical"}),
            ("y ~ x*f", {"center_predictors": False}),
            ("weighted(y, w) ~ x + (1|g)", {}),
            ("y ~ bs(x, df=4) + offset(z)", {"family": "t"}),
            ("k ~ x + f", {"family": "cumulative"}),
            ("positive ~ x + (1|g)", {"family": "gamma", "link": "log"}),
            ("share ~ x", {"family": "beta"}),
            ("n ~ x", {"family": "negativebinomial"}),
            ("weighted(n, w) ~ x", {"family": "poisson"}),
            ("n ~ x", {"family": "zero_inflated_poisson"}),
            ("n ~ x", {"family": "hurdle_negativebinomial"}),
            ("I(positive * yes) ~ x", {"family": "hurdle_gamma", "link": "log"}),
            ("p(n, 20) ~ x", {"family": "beta_binomial"}),
            (bmb.Formula("y ~ x + (1|g)", "sigma ~ z"), {}),
            (bmb.Formula("n ~ x", "psi ~ z + f"), {"family": "zero_inflated_poisson"}),
            ("censored(positive, status) ~ x", {"family": "weibull", "link": "log"}),
            ("censored(positive, status) ~ x", {"family": "gamma", "link": "log"}),
            ("yes ~ x", {"family": "bernoulli", "link": "probit"}),
            ("p(n, 20) ~ x", {"family": "binomial", "link": "cloglog"}),
        ]
    ),
]


@pytest.mark.parametrize(("formula", "options"), MODELS)
def test_every_layout_gives_the_draws_that_bambi_reports(formula, options, monkeypatch):
    model = bmb.Model(formula, table(), **options)
    raw, reported = graph_draws(model)
    monkeypatch.setattr(pytensor, "function", None)  # Nothing may be compiled
    expected = read_fitted(model, reported).draws
    negated = raw.copy(deep=True)
    negated["sample_stats"]["lp"] = -negated["sample_stats"]["lp"]  # As NumPyro stores it
    for idata in reported, raw, negated, changed(raw, attrs=False):
        assert choose_reading(model, idata).proved
        assert_same_draws(model, idata, expected)
    for idata in raw, reported:
        assert_same_draws(model, changed(idata, stats=False), expected)
    assert_same_draws(model, changed(raw, stats=False, attrs=False), expected)  # By the stored mu
    assert not model.built


def test_an_ordinary_fit_needs_no_graph(monkeypatch):
    model = bmb.Model("y ~ x + (1|g)", table())
    raw, reported = graph_draws(model)
    before = raw.copy(deep=True)
    monkeypatch.setattr(BambiGraph, "_built", None)
    expected = read_fitted(model, reported).draws
    assert_same_draws(model, raw, expected)
    assert_same_draws(model, changed(raw, drop=["1|g", "mu"]), expected)  # Only the sampled variables
    xr.testing.assert_identical(raw, before)


def test_an_intercept_that_cannot_be_told_is_refused():
    model = bmb.Model("y ~ x + (1|g)", table().assign(x=lambda d: d.x - d.x.mean() + 0.05))
    raw, _ = graph_draws(model)
    with pytest.raises(ValueError, match="cannot be told whether the intercept"):
        ProjectionPredictive(model, changed(raw, stats=False, attrs=False, drop="mu"))


def test_group_priors_by_precision_give_deviations():
    model = bmb.Model("y ~ x + (1|g)", table(), priors=BY_PRECISION, noncentered=False)
    _, idata = graph_draws(model)
    scales = read_fitted(model, idata).draws.scales
    assert_allclose(scales[1].ravel(), idata.posterior["1|g_tau"][0] ** -0.5)
    assert "sigma" not in model.parameters["mu"].terms["1|g"].prior.args


@pytest.mark.parametrize("stats", [True, False])
@pytest.mark.parametrize(
    ("formula", "options", "name"),
    [
        (
            "weighted(positive, w) ~ x + (1|g)",
            {"family": "gamma", "link": "log"},
            "weighted gamma likelihood",
        ),
        ("k ~ x + (f|g)", {"family": "categorical"}, r"term 'f\|g' of this categorical"),
    ],
)
def test_a_model_that_bambi_builds_otherwise_is_refused_by_name(formula, options, name, stats):
    model = bmb.Model(formula, table(), **options)
    _, idata = graph_draws(model)
    with pytest.raises(ValueError, match=f"Bambi samples another model.*{name}"):
        ProjectionPredictive(model, changed(idata, stats=stats, attrs=stats))


@slow
@pytest.mark.parametrize("shrinks", [False, True])
def test_other_predictors_are_refused_whatever_the_priors(shrinks):
    def model_of(data):
        priors = horseshoe_priors(bmb.Model("y ~ x + z + f", table()), 1) if shrinks else None
        return bmb.Model("y ~ x + z + f" + ("" if shrinks else " + (1|g)"), data, priors=priors)

    _, idata = graph_draws(model_of(table()))
    idata["posterior"]["ratio"] = idata["posterior"]["x"] / idata["posterior"]["z"]
    read_fitted(model_of(table()), idata)
    with pytest.raises(ValueError, match="do not belong together"):
        read_fitted(model_of(table().assign(x=lambda d: 10 * d.x)), idata)


@pytest.fixture(scope="module")
def nuts():
    model = bmb.Model("y ~ x + z", table(150))
    return model, ProjectionPredictive(model, quiet_fit(model, chains=2)).reference_model.elpd


ONE_PROCESS = {"chains": 2, "cores": 1, "random_seed": 1, "progressbar": False}
SAMPLERS = {
    "pymc": lambda model: pm.sample(500, model=model.backend.model, nuts_sampler="pymc", **ONE_PROCESS),
    "nutpie": lambda model: pm.sample(500, model=model.backend.model, nuts_sampler="nutpie", **ONE_PROCESS),
    "smc": lambda model: pm.sample_smc(500, model=model.backend.model, **ONE_PROCESS),
    "vi": lambda model: model.fit(inference_method="vi", n=30_000, random_seed=1, progressbar=False).sample(
        1000, random_seed=1
    ),
}


@slow
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_each_sampler_gives_the_nuts_result(nuts, sampler):
    model, elpd = nuts
    with quiet():
        idata = SAMPLERS[sampler](model)
    ppi = ProjectionPredictive(model, idata)
    ppi.project()
    assert abs(ppi.reference_model.elpd - elpd) < 2
    assert ppi.select().term_names == ["x"]


@slow
def test_refits_read_priors_by_precision():
    model = bmb.Model("y ~ x + (1|g)", table(), priors=BY_PRECISION, noncentered=False)
    refitted = read_fitted(model, graph_draws(model)[1]).refit(np.arange(60), 100, 0)
    assert refitted.draws.scales[1].std() > 0
