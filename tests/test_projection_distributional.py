"""Models in which an auxiliary parameter has a formula of its own."""

import pickle
from dataclasses import replace
from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, special, stats

from bayesselect import ProjectionPredictive, horseshoe_priors, plot_dist, plot_forest
from bayesselect.adapters.bambi.draws import read_draws
from bayesselect.adapters.bambi.terms import read_design
from bayesselect.core.sampling import quiet, quiet_fit
from bayesselect.model.problem import pack
from bayesselect.projection.solvers.candidates import Neighbourhood
from bayesselect.projection.solvers.folds import Folds, cluster
from bayesselect.projection.solvers.geometry import Geometry
from bayesselect.projection.solvers.glm import NewtonSolver

pytestmark = pytest.mark.filterwarnings("ignore:.*Pareto k")

PARAMETER = {"gaussian": "sigma", "gamma": "alpha", "zero_inflated_poisson": "psi"}
FAMILIES = list(PARAMETER)


def log_density(family, y, main, further):
    """By SciPy, from the two linear predictors."""
    if family == "gaussian":
        return stats.norm.logpdf(y, main, np.exp(further))
    if family == "gamma":
        return stats.gamma.logpdf(y, np.exp(further), scale=np.exp(main - further))
    psi = special.expit(further)
    return np.log((1 - psi) * (y == 0) + psi * stats.poisson.pmf(y, np.exp(main)))


def simulated(family="gaussian", rows=300):
    """`a` and `b` act on the mean alone, `z` on the other parameter alone, and `c`, `f` and `g` on neither."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcz"))
    data = data.assign(
        f=rng.choice(list("pqr"), rows), g=rng.choice(list("stuvw"), rows), t=rng.random(rows) / 5
    )
    main = 1.2 + 0.5 * data.a - 0.35 * data.b
    if family == "gaussian":
        return data.assign(y=rng.normal(main, np.exp(0.5 * data.z - 0.5)))
    if family == "gamma":
        alpha = np.exp(1.5 + 0.7 * data.z)
        return data.assign(y=rng.gamma(alpha, np.exp(main) / alpha))
    return data.assign(y=rng.poisson(np.exp(main)) * (rng.random(rows) < special.expit(0.8 + 1.5 * data.z)))


def columns_of(terms):
    return np.column_stack([term.data for term in terms])


def laplace(model, rows=slice(None), draws=200):
    """Draws from a normal approximation to the posterior, for a model of two formulas with common terms."""
    main, further = (
        [term for term in (part.intercept_term, *part.common_terms.values()) if term]
        for part in model.conditional_parameters.values()
    )
    X = columns_of(main)[rows]
    Z = columns_of(further)[rows]
    y = np.asarray(model.response_term.data, float)[rows]
    offset = sum(np.ravel(term.data)[rows] for term in model.parameters["mu"].offset_terms.values())

    def by_row(theta):
        beta, gamma = np.split(theta, [X.shape[1]])
        return log_density(model.family.name, y, X @ beta + offset, Z @ gamma)

    start = np.zeros(X.shape[1] + Z.shape[1])
    mode = optimize.minimize(lambda theta: -by_row(theta).mean(), start, tol=1e-4).x
    scores = optimize.approx_fprime(mode, by_row)
    sample = np.random.default_rng(1).multivariate_normal(
        mode, np.linalg.inv(scores.T @ scores), (2, draws // 2)
    )
    variables = {}
    for term in main + further:
        width = columns_of([term]).shape[1]
        values, sample = np.split(sample, [width], axis=2)
        coords = {"chain": range(2), "draw": range(draws // 2), **term.coords}
        variables[term.alias or term.name] = xr.DataArray(
            values if term.coords else values[..., 0], coords, list(coords)
        )
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables)})


def model_of(family="gaussian", main="a + b + c + z", further="a + c + z", data=None, **options):
    formula = bmb.Formula(f"y ~ {main}", f"{PARAMETER[family]} ~ {further}")
    if family == "gamma":
        options["link"] = {"mu": "log", "alpha": "log"}
    return bmb.Model(formula, simulated(family) if data is None else data, family=family, **options)


@cache
def fitted(*arguments):
    model = model_of(*arguments)
    return model, laplace(model)


def selection(*arguments):
    return ProjectionPredictive.from_reference(read_draws(*fitted(*arguments)), progressbar=False)


def submodel(ppi, terms):
    ppi.project(user_terms=[terms], progressbar=False)
    return ppi[0]


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_the_density_is_bambis(family):
    model, idata = fitted(family, "a + f + offset(t)", "z + f")
    with quiet():
        expected = model.compute_log_likelihood(idata, inplace=False).log_likelihood["y"]
    expected = expected.values.reshape(200, -1)
    reference = read_draws(model, idata)
    assert_allclose(reference.log_density(reference.eta(), reference.draws.aux).T, expected)
    assert_allclose(reference.log_density_at(model.data, "y"), expected)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_full_projection_is_the_reference(family):
    ppi = selection(family)
    full = submodel(ppi, ppi.reference_model.term_names[::-1])
    assert full.elpd_diff == 0
    xr.testing.assert_allclose(full.posterior, fitted(family)[1].posterior.to_dataset())

    # Newton's method finds it too, from far away.
    geometry = Geometry(ppi.reference)
    solver = NewtonSolver(geometry, Folds(np.zeros(200, int)))
    problem = geometry.problem(np.eye(len(geometry.R)))
    start = pack(np.zeros_like(geometry.z), ppi.reference.draws.aux)
    found = solver._minimise(problem, start, geometry.targets(ppi.reference), 1e-7)
    assert_allclose(found.theta, geometry.z[0], atol=1e-4)


def quadrature(family, main, further):
    """Values of the response in each row, with their probabilities."""
    if family == "zero_inflated_poisson":
        values = np.arange(90.0)[:, None]
        return values, np.exp(log_density(family, values, main, further))
    nodes, weights = special.roots_hermitenorm(24)
    weights = weights[:, None] / weights.sum()
    if family == "gaussian":
        return main + np.exp(further) * nodes[:, None], weights
    return stats.gamma.isf(special.ndtr(-nodes[:, None]).clip(max=1 - 1e-15), np.exp(further)) * np.exp(
        main - further
    ), weights


@pytest.mark.parametrize("family", FAMILIES)
def test_a_smaller_projection_matches_a_general_minimiser(family):
    ppi = selection(family)
    name = PARAMETER[family]
    data = simulated(family)
    posterior = submodel(ppi, [f"{name}_c", "a", f"{name}_z"]).posterior.isel(chain=0, draw=7)
    values, masses = quadrature(family, *ppi.reference.eta()[:, 7])
    X = np.column_stack([np.ones(300), data.a])
    Z = np.column_stack([np.ones(300), data.c, data.z])

    def loss(theta):
        return -(masses * log_density(family, values, X @ theta[:2], Z @ theta[2:])).sum() / 300

    best = optimize.minimize(loss, [1, 0, 0, 0, 0], tol=1e-6).x
    names = ["Intercept", "a", f"{name}_Intercept", f"{name}_c", f"{name}_z"]
    assert set(posterior) == set(names)
    assert_allclose([posterior[variable] for variable in names], best, atol=1e-4)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("method", ["forward", "stepwise", pytest.param("l1", marks=pytest.mark.slow)])
def test_the_true_terms_are_selected(family, method):
    ppi = selection(family)
    ppi.project(method, early_stop=4, progressbar=False)
    assert set(ppi.select().term_names) == {"a", "b", f"{PARAMETER[family]}_z"}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_screening_chooses_what_fitting_every_candidate_would(family):
    geometry = Geometry(selection(family, "a + b + c + z + f", "a + b + c + z + f").reference)
    weights = np.random.default_rng(0).dirichlet(np.full(200, 0.1), 30)
    solver = NewtonSolver(geometry, Folds(cluster(geometry.z[0], 5, 0), np.log(weights + 1e-99)))
    every = np.arange(solver.folds.count)
    fit = solver.fit(geometry.span([]))
    for _ in range(9):
        candidates = Neighbourhood(geometry).single_terms(fit.span)
        spans = [geometry.span([term], fit.span) for term in candidates.terms]
        plain = np.argmin([solver._exact_losses(span, fit, every).low for span in spans], axis=0)
        assert_array_equal(solver.gains(fit, candidates, every).argmax(axis=1), plain)
        fit = solver.fit(spans[plain[0]], fit)
    assert solver.diagnostics() == []


@pytest.mark.parametrize(("method", "unit"), [("forward", 1e-6), ("l1", 1e6)])
def test_the_response_s_units_do_not_matter(method, unit):
    model, idata = fitted("gaussian")
    posterior = idata.posterior.to_dataset()
    posterior = posterior.assign({name: posterior[name] * unit for name in ["Intercept", *"abcz"]})
    posterior = posterior.assign(sigma_Intercept=posterior.sigma_Intercept + np.log(unit))
    rescaled = read_draws(
        model_of(data=model.data.assign(y=model.data.y * unit)),
        xr.DataTree.from_dict({"posterior": posterior}),
    )
    both = [selection("gaussian"), ProjectionPredictive.from_reference(rescaled, progressbar=False)]
    for ppi in both:
        ppi.project(method, validate_search=False, progressbar=False)
    assert both[0][-1].term_names == both[1][-1].term_names
    assert_allclose(*([sub.elpd_diff for sub in ppi] for ppi in both), atol=1e-3)


def test_an_interaction_waits_for_the_parents_in_its_own_formula():
    ppi = selection("gaussian", "a + b + c + z", "c*z")
    ppi.project(keep=["sigma_z:c", "sigma_Intercept"], early_stop=3, validate_search=False, progressbar=False)
    assert ppi[0].term_names == ["sigma_c", "sigma_z", "sigma_c:z"]
    ppi.project("lookahead", early_stop=3, validate_search=False, progressbar=False)
    assert set(ppi[3].term_names) == {"a", "b", "sigma_z"}


def test_a_pickled_submodel_predicts_as_bambi_would_from_its_own_columns():
    chosen = submodel(
        selection("gaussian", "a + b + f + offset(t)", "c + z + f"), ["sigma_f", "a", "sigma_z"]
    )
    small = model_of(main="a + offset(t)", further="z + f")
    new = small.data[["a", "f", "t", "z"]].iloc[:20].assign(z=np.linspace(-2, 2, 20))
    with quiet():
        expected = small.predict(
            xr.DataTree.from_dict({"posterior": chosen.posterior}), data=new, inplace=False
        )
    restored = pickle.loads(pickle.dumps(chosen))
    xr.testing.assert_identical(restored.posterior, chosen.posterior)
    assert_allclose(restored.predict(new), expected.posterior["mu"])
    errors = (restored.predict(new, "response") - expected.posterior["mu"]) / expected.posterior["sigma"]
    assert stats.kstest(errors.values.ravel(), "norm").pvalue > 0.001


def test_aliases_name_the_terms_the_draws_and_the_plots():
    model = model_of()
    model.set_alias({"mu": {"a": "dose"}, "sigma": {"sigma": "noise", "z": "spread", "Intercept": "base"}})
    ppi = ProjectionPredictive.from_reference(read_draws(model, laplace(model)), progressbar=False)
    chosen = submodel(ppi, ["spread", "dose", "sigma_c", "base"])
    assert chosen.term_names == ["sigma_z", "a", "sigma_c"]
    assert set(chosen.posterior) == {"Intercept", "base", "spread", "dose", "sigma_c"}
    for plot in plot_dist, plot_forest:
        assert {"spread", "dose", "sigma_a"} <= set(plot(ppi, include_reference=True, backend="none").data)


def test_formulas_without_an_intercept():
    ppi = selection("gaussian", "0 + f + a", "0 + f + z")
    data = simulated()
    assert set(submodel(ppi, ["sigma_f", "a"]).posterior) == {"a", "sigma_f"}

    # With a mean of 0 and a deviation for each level, each variance is the level's expected square.
    mean, log_sigma = ppi.reference.eta()[:, 0]
    squares = pd.Series(mean**2 + np.exp(2 * log_sigma))
    by_level = submodel(ppi, ["sigma_f"]).posterior["sigma_f"][0, 0]
    assert_allclose(np.exp(2 * by_level), squares.groupby(data.f).mean(), rtol=1e-5)
    assert_allclose(
        np.exp(2 * submodel(ppi, []).posterior["sigma_Intercept"][0, 0]), squares.mean(), rtol=1e-5
    )


def test_a_formula_of_only_an_intercept_is_the_ordinary_model():
    model, idata = fitted("gaussian", "a + b + c", "1")
    posterior = idata.posterior.to_dataset()
    posterior = posterior.assign(sigma=np.exp(posterior.sigma_Intercept)).drop_vars("sigma_Intercept")
    plain = read_draws(
        bmb.Model("y ~ a + b + c", model.data), xr.DataTree.from_dict({"posterior": posterior})
    )
    expected = submodel(ProjectionPredictive.from_reference(plain, progressbar=False), ["b"])
    found = submodel(selection("gaussian", "a + b + c", "1"), ["b"])
    assert_allclose(np.exp(found.posterior["sigma_Intercept"]), expected.posterior["sigma"], rtol=1e-6)
    assert_allclose(found.elpd, expected.elpd, atol=1e-4)


def test_group_effects_stay_in_the_main_formula():
    posterior = fitted("gaussian")[1].posterior.to_dataset()
    effects = np.random.default_rng(0).normal([0.8, -0.8, 0, 0.4, -0.4], 0.02, (2, 100, 5))
    posterior = posterior.assign(
        {"1|g": (("chain", "draw", "g__factor_dim"), effects), "1|g_sigma": 0 * posterior.a + 0.6}
    ).assign_coords(g__factor_dim=list("stuvw"))
    data = simulated()
    data["y"] += data.g.map(dict(zip("stuvw", effects.mean(axis=(0, 1)))))
    reference = read_draws(
        model_of(main="a + b + c + z + (1|g)", data=data), xr.DataTree.from_dict({"posterior": posterior})
    )
    ppi = ProjectionPredictive.from_reference(reference, progressbar=False)
    for method in "l1", "forward":
        ppi.project(method, early_stop=4, validate_search=False, progressbar=False)
        assert set(ppi[4].term_names) == {"a", "b", "1|g", "sigma_z"}
    assert_allclose(ppi[4].posterior["1|g"].mean(["chain", "draw"]), effects.mean(axis=(0, 1)), atol=0.05)

    model = ppi[4].as_reference()
    known = model.eta_at(data.head())
    unseen = model.eta_at(data.head().assign(g="new"))
    assert_array_equal(unseen[1], known[1])
    assert (unseen[0].std(axis=0) > 0.5).all()


def test_steps_do_not_jump_across_the_minimum_while_the_mean_lacks_a_term():
    ppi = selection("gaussian")
    submodel(ppi, ["b", "sigma_a", "sigma_z"])
    assert "newton_limit" not in [found.code for found in ppi.diagnostics()]


def test_a_truncated_response_with_a_modelled_deviation():
    data = simulated().query("y > 0")
    model = bmb.Model(
        bmb.Formula("truncated(y, 0) ~ a + b + c + z", "sigma ~ a + c + z"), data, auto_scale=False
    )
    reference = read_draws(model, fitted("gaussian")[1])
    mean, log_sigma = reference.eta()
    law = stats.truncnorm(-mean / np.exp(log_sigma), np.inf, mean, np.exp(log_sigma))
    assert_allclose(reference.log_density_at(data, "y"), law.logpdf(data.y))
    assert_allclose(
        reference.mean_at(data)[0, 0], stats.truncnorm(*(np.ravel(v)[0] for v in law.args)).mean()
    )
    ppi = ProjectionPredictive.from_reference(reference, progressbar=False)
    ppi.project(early_stop=3, validate_search=False, progressbar=False)
    assert set(ppi[3].term_names) == {"a", "b", "sigma_z"}


def test_k_fold_scores_are_those_of_the_refits():
    model, idata = fitted("gaussian", "a + b + offset(t)", "z + c")
    refits = {}

    def refit(train, draws, seed):
        refits[tuple(train)] = read_draws(model, laplace(model, train))
        return refits[tuple(train)]

    reference = replace(read_draws(model, idata), refit=refit)
    ppi = ProjectionPredictive.from_reference(reference, progressbar=False)
    ppi.project(cv=2, progressbar=False)
    assert set(ppi.select().term_names) == {"a", "b", "sigma_z"}
    assert_allclose(ppi[-1].elpd_diff, 0, atol=1e-8)
    for train, refitted in refits.items():
        test = np.setdiff1d(np.arange(300), train)
        density = np.exp(log_density("gaussian", model.data.y.values, *refitted.eta())).mean(axis=0)
        assert_allclose(ppi.reference_model.elpd_i[test], np.log(density[test]))


@pytest.mark.parametrize(
    ("further", "options", "message"),
    [
        ("(1|g)", {}, "group effect '1.g' in the formula for 'sigma'"),
        ("z + offset(t)", {}, "offset .* in the formula for 'sigma'"),
        ("z", {"link": {"mu": "identity", "sigma": bmb.Link("identity")}}, "link 'identity' for 'sigma'"),
    ],
)
def test_what_a_further_formula_cannot_have_is_refused_by_name(further, options, message):
    with pytest.raises(NotImplementedError, match=message):
        read_design(model_of(further=further, **options))


def test_formulas_must_drop_the_same_rows():
    data = simulated()
    data.loc[3, "a"] = np.nan
    data.loc[5, "z"] = np.nan
    with pytest.raises(ValueError, match="'sigma' drop different rows for missing values: 3, 5"):
        read_design(model_of(main="a", further="z", data=data, dropna=True))
    assert (
        len(read_design(model_of(main="a + z", further="z + a + c", data=data, dropna=True)).response) == 298
    )


@pytest.mark.slow
def test_a_sampled_model_with_two_parameters_beside_the_mean():
    data = simulated().assign(z=lambda rows: rows.z + 3)  # Bambi samples the intercept of centred columns
    formula = bmb.Formula("y ~ a + b + z", "sigma ~ a + z")
    model = bmb.Model(
        formula, data, family="t", priors=horseshoe_priors(bmb.Model(formula, data, family="t"), 2)
    )
    ppi = ProjectionPredictive(
        model, quiet_fit(model, chains=2, draws=300, tune=300, target_accept=0.95, random_seed=0)
    )
    ppi.project(num_samples=100, progressbar=False)
    chosen = ppi.select()
    assert set(chosen.term_names) == {"a", "b", "sigma_z"}
    assert set(chosen.posterior) == {"Intercept", "a", "b", "sigma_Intercept", "sigma_z", "nu"}
    assert_allclose(chosen.posterior["sigma_z"].mean(), 0.5, atol=0.1)
