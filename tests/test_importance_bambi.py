"""Permutation importance for every Bambi family, against the model that PyMC samples."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytest
import xarray as xr
from bambi.defaults.families import BUILTIN_FAMILIES
from helpers import approximate_fit
from numpy.testing import assert_allclose
from pytensor.graph.replace import graph_replace
from scipy import special, stats
from sklearn import metrics as sk

import bayesselect as bs
from bayesselect.importance.models.accepted import adapt
from bayesselect.importance.models.predictor import Kind

pytestmark = pytest.mark.filterwarnings("ignore::bayesselect.core.diagnostics.DiagnosticWarning")

ROWS = 60
RESPONSES = {
    "real": "asymmetriclaplace exgaussian gaussian laplace t vonmises",
    "positive": "exponential gamma lognormal wald weibull",
    "amount": "hurdle_gamma hurdle_lognormal",
    "share": "beta",
    "answer": "bernoulli",
    "grade": "categorical cumulative sratio",
    "k": "poisson negativebinomial hurdle_poisson hurdle_negativebinomial zero_inflated_poisson "
    "zero_inflated_negativebinomial",
    "p(k, n)": "binomial beta_binomial zero_inflated_binomial",
    "counts(k, j, n)": "multinomial dirichlet_multinomial",
}
RESPONSE_OF = {family: response for response, families in RESPONSES.items() for family in families.split()}


def table(rows=ROWS, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=["x", "z"])
    return data.assign(
        g=rng.choice(list("uvw"), rows),
        f=rng.choice(list("lmn"), rows),
        real=rng.uniform(-2, 2, rows),
        positive=rng.gamma(3, size=rows),
        amount=rng.gamma(3, size=rows) * rng.integers(2, size=rows),
        share=rng.beta(2, 2, rows),
        answer=rng.choice(["yes", "no"], rows),
        grade=pd.Categorical(rng.choice(["lo", "mid", "hi"], rows), ["lo", "mid", "hi"], ordered=True),
        k=rng.integers(5, size=rows),
        j=rng.integers(3, size=rows),
        n=rng.integers(5, 12, rows),
        status=rng.choice(["left", "none", "right"], rows),
    )


def student_effects():
    return {"group_specific": bmb.Prior("StudentT", nu=4, mu=0, sigma=bmb.Prior("HalfNormal", sigma=1))}


def draws_of(**values):
    posterior = xr.Dataset({name: (("chain", "draw"), [[value] * 2]) for name, value in values.items()})
    return xr.DataTree.from_dict({"posterior": posterior})


def one_draw(model):
    """Arbitrary parameters as a posterior, and PyMC's observed variable and log density at them."""
    model.build()
    graph = model.backend.model
    rng = np.random.default_rng(1)
    variables = {}
    constants = {}
    for free in graph.free_RVs:
        dims = graph.named_vars_to_dims.get(free.name, ())
        values = rng.uniform(0.2, 0.7, [len(graph.coords[dim]) for dim in dims])
        values = np.cumsum(values) if free.name == "threshold" else values
        coords = {dim: list(graph.coords[dim]) for dim in dims}
        variables[free.name] = xr.DataArray(values, coords, dims).expand_dims(chain=[0], draw=[0])
        constants[free] = pytensor.tensor.constant(values, dtype=free.dtype)
    (observed,) = graph.observed_RVs
    fixed = graph_replace(observed, constants, strict=False)
    log_density = pm.logp(fixed, graph.rvs_to_values[observed]).eval(mode="FAST_COMPILE")
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)}), fixed, log_density


def build(formula, family, data, **options):
    link = "log" if family in ("gamma", "wald") else None
    link = link and {name: link for name in BUILTIN_FAMILIES[family]["likelihood"]["params"]}
    return bmb.Model(
        formula, data, family=family, link=link, center_predictors=False, noncentered=False, **options
    )


def baseline(data, target, fit, metrics, features=("x", "z")):
    return bs.PermutationImportance(data, list(features), target, fit, metrics, n_repeats=2).baseline


def test_no_family_is_left_out():
    assert set(RESPONSE_OF) == set(BUILTIN_FAMILIES)


@pytest.mark.slow
@pytest.mark.parametrize("family", RESPONSE_OF)
def test_density_and_mean_of_every_family(family):
    data = table()
    response = RESPONSE_OF[family]
    target = response if response in data else "k"
    model = build(f"{response} ~ x + f + (1 + z|g)", family, data, priors=student_effects())
    idata, observed, log_density = one_draw(model)
    predictor = adapt((model, idata), data, ["x", "z"], target)
    assert_allclose(predictor.methods[Kind.LOG_DENSITY](data), log_density, rtol=1e-6)
    if family == "vonmises":
        with pytest.raises(ValueError, match=r"'vonmises'.*log_score"):
            baseline(data, target, (model, idata), "r2")
        assert_allclose(baseline(data, target, (model, idata), "log_score")["log_score"], log_density.mean())
        return
    simulated = pm.draw(observed, 1500, random_seed=0, mode="FAST_COMPILE")
    mean = predictor.methods[Kind.VALUE](data)
    if family == "t":  # With so few degrees of freedom it has only a centre
        simulated = simulated > mean
        mean = 0.5
    elif simulated.ndim == 3:
        simulated = simulated[..., 0]
    elif mean.ndim == 2:
        simulated = simulated[..., None] == np.arange(3)
    errors = (simulated.mean(axis=0) - mean) / np.maximum(stats.sem(simulated, axis=0), 1 / len(simulated))
    assert np.sqrt(np.mean(errors**2)) < 1.5


@pytest.mark.slow
@pytest.mark.parametrize(
    "formula, family, target",
    [
        ("censored(positive, status) ~ x", "weibull", "positive"),
        ("censored(real, status) ~ x", "gaussian", "real"),
        ("censored(k, status) ~ x", "poisson", "k"),
        ("truncated(real, -2, n) ~ x", "gaussian", "real"),
        ("truncated(n, 5, 11) ~ x", "poisson", "n"),
        ("constrained(positive, 0.1, 30) ~ x", "gamma", "positive"),
        ("weighted(real, share) ~ x", "gaussian", "real"),
        ("weighted(real, share) ~ x", "laplace", "real"),
        ("grade[mid] ~ x", "bernoulli", "grade"),
        ("grade ~ offset(z) + x", "sratio", "grade"),
        ("real ~ offset(z) + offset(share) + x + (0 + f|g)", "laplace", "real"),
        (bmb.Formula("amount ~ x", "psi ~ z", "alpha ~ f"), "hurdle_gamma", "amount"),
    ],
)
def test_qualified_responses_and_awkward_formulas(formula, family, target):
    data = table()
    model = build(formula, family, data)
    idata, _, log_density = one_draw(model)
    found = baseline(data[:40], target, (model, idata), "log_score")
    assert_allclose(found["log_score"], log_density[:40].mean(), rtol=1e-6)


def test_log_response_is_scored_on_its_own_scale():
    data = table().assign(y=lambda d: np.exp(2 + d.x + 0.1 * d.real))
    model, idata = approximate_fit("log(y) ~ x + z", data)
    mean = model.predict(idata, inplace=False).posterior["mu"].mean(["chain", "draw"])
    assert_allclose(baseline(data, "y", (model, idata), "r2")["r2"], sk.r2_score(np.log(data.y), mean))


def test_trials_are_scored_as_counts_or_as_proportions():
    data = table().assign(rate=lambda d: d.k / d.n)
    fit = bmb.Model("p(k, n) ~ x", data, family="binomial"), draws_of(Intercept=-1.0, x=0.2)
    p = special.expit(-1 + 0.2 * data.x)
    assert_allclose(baseline(data, "k", fit, "r2")["r2"], sk.r2_score(data.k, data.n * p))
    assert_allclose(baseline(data, "rate", fit, "r2")["r2"], sk.r2_score(data.rate, p))


@pytest.mark.parametrize("family", ["zero_inflated_poisson", "hurdle_poisson"])
def test_a_predictor_of_the_zeros_matters(family):
    data = table(300)
    rng = np.random.default_rng(1)
    psi = special.expit(2 * data.z)
    mu = np.exp(1.5 + 0.2 * data.x)
    data["k"] = rng.poisson(mu) * rng.binomial(1, psi)
    model = bmb.Model(bmb.Formula("k ~ x", "psi ~ z"), data, family=family)
    idata = draws_of(Intercept=1.5, x=0.2, psi_Intercept=0.0, psi_z=2.0)
    found = bs.PermutationImportance(data, ["x", "z"], "k", (model, idata), "r2", n_repeats=3)
    mean = psi * mu / (1 - np.exp(-mu)) if family == "hurdle_poisson" else psi * mu
    assert_allclose(found.baseline["r2"], sk.r2_score(data.k, mean))
    assert found.to_frame().index[0] == "z" and found.to_frame().p_value["z"] < 1e-6


def test_labels_with_student_group_effects():
    data = table().assign(answer=lambda d: np.where(2 * d.x + d.real > 0, "yes", "no"))
    model = build("answer ~ x + (1|g)", "bernoulli", data, priors=student_effects())
    idata = draws_of(Intercept=0.0, x=-3.0)
    effects = xr.DataArray([0.1, 0, -0.1], {"g__factor_dim": list("uvw")}).expand_dims(chain=1, draw=2)
    idata["posterior"]["1|g"] = effects
    no = special.expit(-3 * data.x + data.g.map({"u": 0.1, "v": 0, "w": -0.1}))
    found = baseline(data, "answer", (model, idata), ["roc_auc", "neg_log_loss", "log_score"])
    assert_allclose(found["roc_auc"], sk.roc_auc_score(data.answer == "no", no))
    assert_allclose([found["neg_log_loss"], found["log_score"]], -sk.log_loss(data.answer == "no", no))
    with pytest.raises(ValueError, match="groups 'new', which the model has not seen"):
        baseline(data.assign(g="new"), "answer", (model, idata), "roc_auc")


def test_one_label_against_the_rest():
    data = table()
    fit = bmb.Model("f[m] ~ x", data, family="bernoulli"), draws_of(Intercept=0.0, x=1.0)
    found = baseline(data, "f", fit, ["roc_auc", "accuracy"])
    assert_allclose(found["roc_auc"], sk.roc_auc_score(data.f == "m", data.x))
    assert_allclose(found["accuracy"], np.mean((data.f == "m") == (data.x > 0)))


def test_censored_rows_have_no_mean_and_truncated_ones_have_their_own():
    data = table()
    idata = draws_of(Intercept=0.0, x=1.0, sigma=2.0)
    with pytest.raises(ValueError, match=r"censored row.*log_score"):
        baseline(data, "real", (bmb.Model("censored(real, status) ~ x", data), idata), "r2")
    found = baseline(data, "real", (bmb.Model("truncated(real, -2, 2) ~ x", data), idata), "r2")
    mean = stats.truncnorm((-2 - data.x) / 2, (2 - data.x) / 2, data.x, 2).mean()
    assert_allclose(found["r2"], sk.r2_score(data.real, mean))


def test_a_custom_family_has_its_own_mean():
    data = table()
    family = bmb.Family("gumbel", bmb.Likelihood("Gumbel", ["mu", "beta"], "mu"), {"mu": "identity"})
    model = bmb.Model("real ~ x", data, family=family, priors={"beta": 2.0})
    found = baseline(data, "real", (model, draws_of(Intercept=0.0, x=1.0)), ["r2", "log_score"], ["x"])
    gumbel = stats.gumbel_r(data.x, 2)
    assert_allclose(found["r2"], sk.r2_score(data.real, gumbel.mean()))
    assert_allclose(found["log_score"], gumbel.logpdf(data.real).mean())


@pytest.mark.slow
def test_a_sampled_fit_with_aliases_and_group_slopes():
    data = table()
    model = bmb.Model(bmb.Formula("k ~ x + (0 + f|g)", "psi ~ z"), data, family="zero_inflated_poisson")
    model.set_alias({"mu": {"x": "slope"}, "psi": {"z": "zeros"}})
    idata = model.fit(draws=20, tune=20, chains=1, random_seed=0, progressbar=False)
    posterior = model.predict(idata, inplace=False).posterior
    mean = (posterior["psi"] * posterior["mu"]).mean(["chain", "draw"])
    assert_allclose(baseline(data, "k", (model, idata), "r2")["r2"], sk.r2_score(data.k, mean))


def test_a_submodel_of_a_log_response():
    data = table().assign(y=lambda d: np.exp(2 + d.x + 0.1 * d.real))
    projection = bs.ProjectionPredictive(*approximate_fit("log(y) ~ x + z", data))
    projection.project()
    least_squares = np.corrcoef(data.x, np.log(data.y))[0, 1] ** 2
    assert_allclose(baseline(data, "y", projection.select(), "r2")["r2"], least_squares, atol=1e-3)
