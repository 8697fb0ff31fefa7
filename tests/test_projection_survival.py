"""Projection of censored, truncated and survival responses, against SciPy and PyMC."""

import pickle
from dataclasses import replace

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayesselect as bs
from bayesselect.adapters.bambi.responses import read_response
from bayesselect.adapters.tables.encoder import TableEncoder, table_reference, table_response
from bayesselect.families.censoring.tails import Bounds, log_tail
from bayesselect.families.censoring.truncated import truncate, within
from bayesselect.families.distributional import Distributional
from bayesselect.families.registry import FAMILIES
from test_support.lifetimes import AUX, lifetime_reference

pytestmark = pytest.mark.filterwarnings("ignore:.*Pareto:UserWarning")

LAWS = {
    "gaussian": lambda eta, sigma: stats.norm(eta, sigma),
    "lognormal": lambda eta, sigma: stats.lognorm(sigma, scale=np.exp(eta)),
    "t": lambda eta, sigma, nu: stats.t(nu, eta, sigma),
    "gamma": lambda eta, alpha: stats.gamma(alpha, scale=np.exp(eta) / alpha),
    "weibull": lambda eta, alpha: stats.weibull_min(alpha, scale=np.exp(eta) / special.gamma(1 + 1 / alpha)),
    "exponential": lambda eta: stats.expon(scale=np.exp(eta)),
    "beta": lambda eta, kappa: stats.beta(kappa * special.expit(eta), kappa * special.expit(-eta)),
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "negativebinomial": lambda eta, alpha: stats.nbinom(alpha, alpha / (alpha + np.exp(eta))),
}
CENSORED = [(name, "censored") for name in ("weibull", "exponential", "gaussian")]
CASES = [*CENSORED, *((name, "truncated") for name in LAWS)]


def family_named(name):
    return FAMILIES[name](FAMILIES[name].safe_link)


def project(reference, *submodels):
    ppi = bs.ProjectionPredictive.from_reference(reference, progressbar=False)
    ppi.project(user_terms=submodels, progressbar=False)
    return ppi


def first_draw(submodel):
    draws = submodel.as_reference().draws
    return np.concatenate([draws.coefs[0, 0], draws.aux[:, 0, 0]])


def is_discrete(law):
    return hasattr(law.dist, "pmf")


def log_density(law, y):
    return law.logpmf(y) if is_discrete(law) else law.logpdf(y)


def mass(law, lower, upper):
    return law.sf(lower - is_discrete(law)) - law.sf(upper)


def points(law, lower, upper):
    """Values and their probabilities under a truncated law, as (values, rows)."""
    if is_discrete(law):
        y = np.arange(law.isf(1e-10).max())[:, None]
        return y, law.pmf(y) * (y >= lower) * (y <= upper) / mass(law, lower, upper)
    scores = np.arange(-6.5, 6.6, 0.25)[:, None]
    y = law.isf(law.sf(upper) + mass(law, lower, upper) * stats.norm.cdf(scores))
    inside = np.isfinite(law.logpdf(y))
    return np.where(inside, y, law.median()), inside * stats.norm.pdf(scores) / 4


def minimum(loss, start):
    return optimize.minimize(loss, start, jac="3-point", options={"gtol": 1e-7}).x


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_a_submodel_minimises_the_divergence_and_the_full_one_is_the_reference(name, kind):
    reference = lifetime_reference(name, kind, rows=40, effects=(0.5, 0.25), draws=30)
    weights = np.random.default_rng(0).uniform(0.5, 2, 40)
    reference = replace(reference, response=replace(reference.response, weights=weights))
    bounds = reference.response.bounds or Bounds(np.full(40, -np.inf), np.full(40, np.inf))
    aux = reference.draws.aux[:, 0, 0]
    y, masses = points(LAWS[name](reference.eta()[0, 0], *np.exp(aux)), bounds.lower, bounds.upper)

    def divergence(theta):
        law = LAWS[name](reference.design.X[:, :2] @ theta[:2], *np.exp(theta[2:]))
        return weights @ (
            np.log(mass(law, bounds.lower, bounds.upper)) - (masses * log_density(law, y)).sum(0)
        )

    # A remainder of zeros makes the solver find the full submodel, which it would otherwise copy.
    small, full = project(replace(reference, remainder=0 * reference.eta()), ["x1"], ["x1", "x2"])
    start = np.concatenate([reference.draws.coefs[0, 0, :2], aux])
    assert_allclose(first_draw(small), minimum(divergence, start), atol=1e-4)
    assert_allclose(first_draw(full), np.concatenate([reference.draws.coefs[0, 0], aux]), atol=1e-4)


def test_a_cox_submodel_minimises_the_divergence_of_the_counting_process():
    reference = lifetime_reference("cox", rows=60, effects=(0.7, 0.5), draws=40)
    family = reference.family
    starts = np.array(family.starts)
    at_risk = np.clip(reference.response.y[:, None] - starts, 0, np.diff(starts, append=np.inf))

    def hazards(eta, aux):
        return np.exp(eta[:, None] + np.append(0, aux)) * family.rates

    truth = hazards(reference.eta()[0, 0], reference.draws.aux[:, 0, 0])

    def divergence(theta):
        return (
            at_risk * special.kl_div(truth, hazards(reference.design.X[:, :2] @ theta[:2], theta[2:]))
        ).sum()

    small, full = project(replace(reference, remainder=0 * reference.eta()), ["x1"], ["x1", "x2"])
    assert_allclose(first_draw(small), minimum(divergence, np.zeros(len(starts) + 1)), atol=1e-4)
    assert_allclose(full.as_reference().draws.aux, reference.draws.aux, atol=1e-4)
    assert_allclose(full.as_reference().draws.coefs, reference.draws.coefs, atol=1e-4)
    assert_allclose(small.posterior["baseline"]["start"], starts[1:])
    theta = first_draw(small)
    ten_rows = hazards(reference.design.X[:10, :2] @ theta[:2], theta[2:])
    assert_allclose(small.survival(starts[2])[0, 0, :10, 0], np.exp(-ten_rows[:, :2] @ np.diff(starts[:3])))


def test_a_cox_model_with_one_piece_has_no_baseline():
    (submodel,) = project(lifetime_reference("cox", rows=10, effects=(0.5, 0.0)), ["x1"])
    assert set(submodel.idata["posterior"].data_vars) == {"Intercept", "x1"}


@pytest.mark.slow
@pytest.mark.parametrize(("name", "kind"), [*CASES, ("cox", "censored")])
def test_the_true_terms_are_selected(name, kind):
    ppi = bs.ProjectionPredictive.from_reference(
        lifetime_reference(name, kind, 250, draws=60), progressbar=False
    )
    ppi.project(num_clusters=3, validate_search=False, progressbar=False)
    assert set(ppi.select().term_names) == {"x1", "x3"}
    assert not [found for found in ppi.diagnostics() if "converge" in str(found)]


@pytest.mark.slow
def test_an_average_of_cox_models_is_projected():
    toy = lifetime_reference("cox", rows=200)
    table = pd.DataFrame(toy.design.X[:, 1:], columns=toy.design.names)
    y = np.ceil(toy.response.y * 20)  # With ties
    fitted = bs.BayesianModelAveraging(family="cox", random_state=0, progressbar=False)
    average = fitted.fit(table, y, event=toy.response.event).as_reference()
    response = replace(table_response(y, table.index, "y"), event=toy.response.event == 1)
    reference = table_reference(
        TableEncoder.learn(table), table.to_numpy(), response, average.family, average.draws
    )
    ppi = bs.ProjectionPredictive.from_reference(reference, progressbar=False)
    ppi.project(progressbar=False)
    assert set(ppi.select().term_names) == {"x1", "x3"}
    curves = ppi[4].survival([2, 8], table[:5]).mean(["chain", "draw"])
    assert_allclose(curves, fitted.predict_survival(table[:5], [2, 8]), atol=0.02)


@pytest.mark.parametrize("name", LAWS)
def test_truncated_means_and_draws_follow_the_law(name):
    values = [AUX[parameter] for parameter in FAMILIES[name].aux_names]
    aux = np.log(values)[:, None, None]
    eta = np.array([[[0.5, 1.5, 1.0, 2.0]]])
    law = LAWS[name](eta[0, 0], *values)
    lower = np.append(law.isf([0.7, 0.4, 1e-5, 0.5])[:3], -np.inf)
    upper = np.array([np.inf, law.isf(0.02)[1], np.inf, law.median()[3]])
    family = within(truncate(family_named(name)), Bounds(lower, upper))
    y, masses = points(law, lower, upper)
    assert_allclose(family.expected(eta, aux)[0], (masses * y).sum(axis=0), rtol=1e-4)
    sampled = family.sample(np.random.default_rng(0), eta.repeat(400, 1), aux.repeat(400, 1), np.ones(4))
    assert family.bounds.contains(sampled).all()
    assert (np.abs(sampled.mean(axis=0) - family.expected(eta, aux)[0]) < 4 * sampled.std(axis=0) / 20).all()


@pytest.mark.parametrize("name", LAWS)
def test_far_tails_keep_their_digits(name):
    values = [AUX[parameter] for parameter in FAMILIES[name].aux_names]
    law = LAWS[name](1.0, *values)
    far = {"beta": 1 - 1e-12, "t": 1e6, "lognormal": 1e6, "exponential": 240, "negativebinomial": 240}
    y = np.array([far.get(name, 60.0)])
    found = log_tail(family_named(name), y, np.ones((1, 1, 1)), np.log(values)[:, None, None], above=True)
    assert found < -40
    assert_allclose(found[0], law.logsf(y), rtol=1e-8)


@pytest.mark.parametrize(("name", "kind"), [case for case in CASES if FAMILIES[case[0]].aux_names])
def test_parameters_may_vary_by_row(name, kind):
    """Each row's expansion is what it would be if the row's parameters were every row's."""
    reference = lifetime_reference(name, kind, rows=30, effects=(0.5,), draws=2)
    family, response, eta = reference.family, reference.response, reference.eta()
    aux = [values + np.linspace(-0.3, 0.3, 30) for values in reference.draws.aux]
    moved = [values + 0.2 for values in aux]
    by_row = family.expand(eta + 0.1, moved, response.expected_target(family, eta, aux))
    for row in 0, 29:
        target = response.expected_target(family, eta, np.array(aux)[..., [row]])
        alone = family.expand(eta + 0.1, np.array(moved)[..., [row]], target)
        assert_allclose(np.array(by_row.score)[..., row], np.array(alone.score)[..., row])
        density = response.log_density(family, eta, np.array(aux)[..., [row]])
        assert_allclose(response.log_density(family, eta, aux)[:, row], density[:, row])
    assert all((by_row.curvature[a, a] > 0).all() for a in range(len(by_row.score)))


def simulated_table(name, rows=30):
    rng = np.random.default_rng(0)
    x = rng.normal(size=rows)
    law = LAWS[name](1 + 0.4 * x, *(AUX[parameter] for parameter in FAMILIES[name].aux_names))
    y = law.rvs(random_state=rng)
    room = 1 if is_discrete(law) else 0.01
    status = rng.choice(["left", "none", "right"], rows)
    low = np.minimum(y, law.ppf(0.3))
    return pd.DataFrame(
        {"x": x, "y": y, "status": status, "low": low, "high": np.maximum(y, law.ppf(0.7)) + room}
    )


@pytest.mark.slow
@pytest.mark.parametrize("left", ["censored(y, status)", "truncated(y, low, high)"])
@pytest.mark.parametrize("name", LAWS)
def test_the_density_is_the_one_that_bambi_samples(name, left):
    data = simulated_table(name)
    family = family_named(name)
    model = bmb.Model(
        f"{left} ~ x", data, family=name, link=family.link_name, auto_scale=False, center_predictors=False
    )
    model.build()
    built = model.backend.model
    aux = np.log([AUX[parameter] for parameter in family.aux_names])
    point = {"Intercept": 1.0, "x": 0.4} | {
        f"{parameter}_log__": value for parameter, value in zip(family.aux_names, aux)
    }
    (theirs,) = built.compile_fn(built.logp(built.observed_RVs, sum=False), mode="FAST_COMPILE")(point)

    family = truncate(family) if "truncated" in left else family
    response = read_response(model, family, data)
    eta = (1 + 0.4 * data.x.to_numpy())[None, None]
    assert_allclose(response.log_density(family, eta, aux[:, None, None])[0], theirs, rtol=1e-6, atol=1e-9)
    again = response.at(data[:4], "y").log_density(family, eta[..., :4], aux[:, None, None])
    assert_allclose(again[0], theirs[:4], rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize(
    ("left", "lower", "upper"),
    [
        ("truncated(y, ub=high)", -np.inf, 7),
        ("constrained(y, -9)", -9, np.inf),
        ("truncated(y, None, 99)", -np.inf, 99),
    ],
)
def test_bounds_are_read_from_new_rows_without_their_response(left, lower, upper):
    data = simulated_table("gaussian")
    family = truncate(family_named("gaussian"))
    response = read_response(bmb.Model(f"{left} ~ x", data, auto_scale=False), family, data)
    bounds = response.family_at(family, pd.DataFrame({"high": [7.0]})).bounds
    assert (bounds.lower.item(), bounds.upper.item()) == (lower, upper)


def from_draws(left, name, data):
    eta = 1 + np.random.default_rng(0).normal(0.4, 0.05, (100, 1)) * data.x.to_numpy()
    aux = {parameter: AUX[parameter] for parameter in FAMILIES[name].aux_names}
    return bs.ProjectionPredictive.from_draws(
        f"{left} ~ x", data, name, eta, aux, link=FAMILIES[name].safe_link
    )


@pytest.mark.parametrize("name", ["weibull", "exponential", "lognormal", "gamma"])
def test_survival_curves_of_a_censored_formula(name):
    ppi = from_draws("censored(y, status)", name, simulated_table(name))
    ppi.project(user_terms=[["x"]], progressbar=False)
    submodel = pickle.loads(pickle.dumps(ppi[0]))
    new = pd.DataFrame({"x": [-1.0, 2.0]})
    times = [0, 1, 4]
    curves = submodel.survival(times, new)
    assert curves.dims == ("chain", "draw", "__obs__", "time")
    theta = first_draw(submodel)
    law = LAWS[name](theta[0] + theta[1] * new.to_numpy(), *np.exp(theta[2:]))
    assert_allclose(curves[0, 0], law.sf(times), atol=1e-12)
    assert curves.identical(submodel.predict(new, kind="survival", times=times))
    for bad in -1, [np.nan], [], [[1, 2]], ["soon"]:
        with pytest.raises(ValueError, match="times"):
            submodel.survival(bad)
    with pytest.raises(ValueError, match="go together"):
        submodel.predict(kind="survival")


def test_a_truncated_submodel_stays_within_its_bounds():
    reference = lifetime_reference("lognormal", "truncated", draws=50)
    bounds = reference.response.bounds
    (submodel,) = project(reference, ["x1"])
    assert bounds.contains(submodel.predict().values).all()
    assert bounds.contains(submodel.predict(kind="response").values).all()
    curves = submodel.survival([bounds.lower.max(), bounds.upper.min()]).values
    assert (curves[:, :, np.isfinite(bounds.lower), 0] == 1).all()
    assert_allclose(curves[:, :, np.isfinite(bounds.upper), 1], 0, atol=1e-12)


def test_what_cannot_be_done_is_refused_by_name():
    data = simulated_table("poisson")
    with pytest.raises(NotImplementedError, match="interval-censored"):
        from_draws("censored(y, high, status)", "poisson", data)
    with pytest.raises(NotImplementedError, match="truncated.*bernoulli"):
        truncate(family_named("bernoulli"))
    family = truncate(family_named("poisson"))
    for left, cause in ("truncated(y, -0.5)", "whole numbers"), ("truncated(y, 3)", "outside its bounds"):
        with pytest.raises(ValueError, match=cause):
            read_response(bmb.Model(f"{left} ~ x", data, family="poisson", auto_scale=False), family, data)
    (submodel,) = project(lifetime_reference("gaussian"), ["x1"])
    with pytest.raises(ValueError, match="positive times.*gaussian"):
        submodel.survival([1])


@pytest.mark.parametrize("kind", ["censored", "truncated"])
def test_a_shape_with_its_own_formula_has_the_same_density_and_loss(kind):
    reference = lifetime_reference("weibull", kind, rows=30, effects=(0.5,), draws=2)
    family, response, eta, aux = reference.family, reference.response, reference.eta(), reference.draws.aux
    modelled = Distributional(family, ("alpha",))
    both = np.concatenate([eta, np.broadcast_to(aux, eta.shape)])
    assert_allclose(response.log_density(modelled, both, aux[:0]), response.log_density(family, eta, aux))
    loss = modelled.expand(both + 0.1, aux[:0], response.expected_target(modelled, both, aux[:0])).loss
    assert_allclose(
        loss, family.expand(eta + 0.1, aux + 0.1, response.expected_target(family, eta, aux)).loss
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gaussian", "lognormal", "weibull", "gamma"])
def test_a_search_recovers_from_a_submodel_that_has_no_finite_best_fit(name):
    """Without terms, the response is more spread out above its bound than the family can be."""
    reference = lifetime_reference(name, "truncated", rows=60, effects=(1.5, 0.0), draws=25)
    coefs = np.tile([-0.5, 1.5, 0.01], (1, 25, 1))
    response = replace(reference.response, bounds=Bounds(np.ones(60), np.full(60, np.inf)))
    reference = replace(reference, draws=replace(reference.draws, coefs=coefs))
    y = response.family_in(reference.family).mean(reference.eta(), reference.draws.aux)[0]
    ppi = bs.ProjectionPredictive.from_reference(replace(reference, response=replace(response, y=y)))
    ppi.project(validate_search=False, progressbar=False)
    assert_allclose(first_draw(ppi[1])[:2], [-0.5, 1.5], atol=0.03)
    assert not [found for found in ppi.diagnostics() if "converge" in str(found)]


def test_a_truncated_formula_predicts_within_the_bounds_of_new_rows():
    ppi = from_draws("truncated(y, low, high)", "gaussian", simulated_table("gaussian"))
    ppi.project(user_terms=[["x"]], progressbar=False)
    submodel = pickle.loads(pickle.dumps(ppi[0]))
    new = pd.DataFrame({"x": [-1.0, 2.0], "low": [9.0, -np.inf], "high": [9.5, 0.0]})
    intercept, slope, log_sigma = first_draw(submodel)
    mu = intercept + slope * new.x
    sigma = np.exp(log_sigma)
    law = stats.truncnorm((new.low - mu) / sigma, (new.high - mu) / sigma, mu, sigma)
    assert_allclose(submodel.predict(new)[0, 0], law.mean())
    assert Bounds(new.low.values, new.high.values).contains(submodel.predict(new, "response").values).all()
    model = submodel.as_reference()
    assert_allclose(model.mean_at(new)[0], law.mean())
    assert_allclose(model.log_density_at(new.assign(y=[9.1, -1]), "y")[0], law.logpdf([9.1, -1]))


def test_censoring_is_read_from_new_rows():
    data = simulated_table("weibull")
    reference = from_draws("censored(y, status)", "weibull", data).reference
    fitted = reference.log_density(reference.eta(), reference.draws.aux).T
    assert_allclose(reference.log_density_at(data[::-1], "y"), fitted[:, ::-1])
    with pytest.raises(ValueError, match="lost"):
        reference.log_density_at(data.assign(status="lost"), "y")
