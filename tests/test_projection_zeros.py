"""Zero-inflated, hurdle and beta-binomial families, against PyMC, plain sums and a general minimiser."""

from functools import cache

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from helpers import tree
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from bayesselect import BayesianModelAveraging, ProjectionPredictive, quiet_fit
from bayesselect.adapters.tables.targets import target_response
from bayesselect.families.intervals import predictive_quantile
from bayesselect.model.newton import minimise
from bayesselect.model.problem import Problem, Targets
from test_support.zero_references import (
    TRUE_AUX,
    TRUE_EFFECTS,
    family_named,
    laplace_draws,
    maximum_likelihood,
    simulate,
    true_aux,
)

NAMES = list(TRUE_AUX)
WITHOUT_TRIALS = [name for name in NAMES if not family_named(name).takes_trials]
STEP = 1e-5
LOG_SPACING = 0.1


def scipy_log_mass(name, y, eta, aux, trials):
    """The log density, written with SciPy's distributions alone."""
    shape = np.exp(aux[0])
    p = special.expit(eta)
    if name == "beta_binomial":
        return stats.betabinom.logpmf(y, trials, p * shape, (1 - p) * shape)
    law, arguments = {
        "poisson": (stats.poisson, [np.exp(eta)]),
        "negativebinomial": (stats.nbinom, [shape, shape / (shape + np.exp(eta))]),
        "binomial": (stats.binom, [trials, p]),
        "gamma": (stats.gamma, [shape, 0, np.exp(eta) / shape]),
        "lognormal": (stats.lognorm, [shape, 0, np.exp(eta)]),
    }[name.split("_")[-1]]
    psi = special.expit(aux[-1])
    if not hasattr(law, "pmf"):
        return np.where(y == 0, np.log1p(-psi), np.log(psi) + law.logpdf(y, *arguments))
    zero = law.pmf(0, *arguments)
    scale = psi / (1 - zero) if name.startswith("hurdle") else psi
    return np.where(y == 0, np.log1p(-scale * (1 - zero)), np.log(scale) + law.logpmf(y, *arguments))


def plain_loss(name, eta, aux, trials, most=150):
    """Each row's cross-entropy from one draw's predictions, as a function of another model's parameters."""
    if family_named(name).support.discrete:
        y = np.arange(most + 1.0)[:, None]
        widths = 1
    else:
        y = np.append(0, np.exp(np.arange(-14, 9, LOG_SPACING)))[:, None]
        widths = np.where(y == 0, 1, LOG_SPACING * y)
    masses = widths * np.exp(scipy_log_mass(name, y, eta, aux, trials))
    assert_allclose(masses.sum(axis=0), 1, rtol=1e-7)
    return lambda eta, aux: (
        -(masses * np.where(masses > 0, scipy_log_mass(name, y, eta, aux, trials), 0)).sum(axis=0)
    )


def some_rows(name, by_row, rows=6):
    """One draw's parameters, and trials that include 0 and 1."""
    rng = np.random.default_rng(0)
    eta = rng.normal(0.3, 0.6, (1, 1, rows))
    widths = [rows if key in by_row else 1 for key in TRUE_AUX[name]]
    aux = [value + rng.normal(0, 0.3, (1, width)) for value, width in zip(true_aux(name), widths)]
    trials = np.resize([20.0, 1, 0, 2, 45, 12], rows) if family_named(name).takes_trials else np.ones(rows)
    return eta, aux, trials


@cache
def fitted(name):
    formula, data = simulate(name, rows=250, terms=5)
    model = bmb.Model(formula, data, family=name)
    coefs, aux = laplace_draws(name, data, draws=60)
    return model, tree(model, coefs, **aux), data


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_density_is_that_of_the_built_bambi_model(name):
    formula, data = simulate(name, rows=40, terms=3)
    model = bmb.Model(formula, data, family=name, center_predictors=False)
    model.build()
    built = model.backend.model
    (response,) = built.observed_RVs
    values = {"Intercept": 0.4, **TRUE_EFFECTS, **TRUE_AUX[name]}
    log_density = pm.logp(response, data.y.to_numpy())
    theirs = log_density.eval({built[key]: value for key, value in values.items()}, mode="FAST_COMPILE")
    eta = 0.4 + data[list(TRUE_EFFECTS)].to_numpy() @ list(TRUE_EFFECTS.values())
    y, trials = data[["y", "n"]].to_numpy(float).T
    assert_allclose(family_named(name).log_density(y, eta[None, None], true_aux(name), trials)[0], theirs)


@pytest.mark.parametrize("by_row", [(), ("psi",), ("alpha", "sigma", "kappa"), ("psi", "alpha", "sigma")])
@pytest.mark.parametrize("name", NAMES)
def test_loss_and_derivatives_are_those_of_the_plain_sum(name, by_row):
    family = family_named(name)
    eta, aux, trials = some_rows(name, by_row)
    truth = [eta[0], *aux]
    target = family.target(eta, aux, trials)
    plain = plain_loss(name, eta[0], aux, trials)

    def expand(point):
        return family.expand(point[0][None], point[1:], target)

    def moved(point, j, step):
        return [values + step * (i == j) for i, values in enumerate(point)]

    def total(values, j):
        "By row for a parameter that varies by row."
        return values.sum() if truth[j].shape[1] == 1 else np.ravel(values)

    away = [values * 0.8 + 0.3 for values in truth]
    change = (expand(away).loss - expand(truth).loss) @ trials
    assert_allclose(change, (plain(away[0], away[1:]) - plain(eta[0], aux)).sum(), rtol=1e-5)
    for j in range(len(truth)):
        high, low = (moved(away, j, step) for step in (STEP, -STEP))
        slope = (plain(high[0], high[1:]) - plain(low[0], low[1:])) / (2 * STEP)
        assert_allclose(total(expand(away).score[j] * trials, j), total(slope, j), atol=2e-5)
        high, low = (expand(moved(truth, j, step)) for step in (STEP, -STEP))
        for i in range(j + 1):
            bend = (high.score[i] - low.score[i]) / (2 * STEP) * trials
            stated = expand(truth).curvature.get((i, j), 0) * trials
            assert_allclose(total(stated, i), total(bend, i), atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_observed_loss_is_the_weighted_likelihood_and_its_curvature_is_positive(name):
    family = family_named(name)
    eta, aux, trials = some_rows(name, (), rows=60)
    rng = np.random.default_rng(1)
    y = family.sample(rng, eta, aux, trials)[0].astype(float)
    weights = rng.uniform(0.5, 2, len(y))
    etas = eta + rng.normal(0, 1.5, (1, 30, 1))
    auxes = np.array(aux) + rng.normal(0, 1.5, (len(aux), 30, 1))
    local = family.expand(etas, auxes, family.observed(y, trials, weights * trials))
    constant = local.loss @ (weights * trials) + family.log_density(y, etas, auxes, trials) @ weights
    assert np.ptp(constant) < 1e-6

    matrices = np.zeros((30, len(y), 1 + len(aux), 1 + len(aux)))
    for (i, j), values in local.curvature.items():
        matrices[..., i, j] = matrices[..., j, i] = values
    assert np.linalg.eigvalsh(matrices).min() > -1e-9


@pytest.mark.parametrize(
    "name, trials, intercept, most",
    [
        *[(name, 20, 0.3, 150) for name in NAMES],
        ("beta_binomial", 3000, -1, 3000),
        ("zero_inflated_binomial", 3000, -6, 150),
        ("hurdle_negativebinomial", 1, 5, 4000),
    ],
)
def test_a_smaller_projection_is_a_general_minimisers(name, trials, intercept, most):
    family = family_named(name)
    X = np.column_stack([np.ones(8), np.random.default_rng(2).normal(size=(8, 2))])
    counts = np.full(8, float(trials if family.takes_trials else 1))
    eta = X @ [intercept, 0.5, -0.3]
    aux = true_aux(name)
    plain = plain_loss(name, eta, aux, counts, most)
    start = np.append([intercept, 0.5], aux)
    best = optimize.minimize(
        lambda theta: plain(X[:, :2] @ theta[:2], theta[2:]).sum(), start, jac="3-point", tol=1e-6
    )

    problem = Problem(family, X[:, :2], counts, np.zeros(8), aux_count=len(aux))
    ours = minimise(problem, start[None], Targets(family.target(eta[None, None], aux, counts)), 1e-8)
    assert ours.converged.all()
    assert_allclose(ours.theta[0], best.x, atol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_newton_finds_the_reference_when_it_has_every_term(name):
    family = family_named(name)
    X = np.column_stack([np.ones(50), np.random.default_rng(3).normal(size=50)])
    counts = np.full(50, 20.0 if family.takes_trials else 1.0)
    aux = true_aux(name)
    target = family.target((X @ [0.4, 0.7])[None, None], aux, counts)
    problem = Problem(family, X, counts, np.zeros(50), aux_count=len(aux))
    fit = minimise(problem, np.zeros((1, 2 + len(aux))), Targets(target), 1e-6)
    assert_allclose(fit.theta[0], np.append([0.4, 0.7], aux), atol=2e-5)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Pareto")
@pytest.mark.parametrize("name", NAMES)
def test_a_bambi_model_is_read_selected_and_predicts(name):
    model, idata, data = fitted(name)
    ppi = ProjectionPredictive(model, idata)
    ppi.project(progressbar=False, early_stop=5, validate_search=False)
    assert set(ppi[3].term_names) == set(TRUE_EFFECTS)
    for key in "x0", *TRUE_AUX[name]:
        assert_allclose(ppi[5].idata.posterior[key], idata.posterior[key], rtol=1e-6)

    new = data.drop(columns="y")
    assert ppi[3].predict(new).name == model.family.likelihood.parent
    simulated = ppi[3].predict(new, kind="response")
    assert_allclose(simulated.mean(), data.y.mean(), rtol=0.1)
    assert_allclose((simulated == 0).mean(), (data.y == 0).mean(), atol=0.04)

    smaller = ppi[2].idata.posterior.isel(chain=0, draw=0)
    draw = idata.posterior.isel(chain=0, draw=0)

    def parameters(draw):
        eta = draw["Intercept"].item() + sum(draw[x].item() * data[x].to_numpy() for x in data if x in draw)
        return eta, [
            special.logit(draw[k].item()) if k == "psi" else np.log(draw[k].item()) for k in TRUE_AUX[name]
        ]

    plain = plain_loss(name, *parameters(draw), data.n.to_numpy(), most=600)
    eta, aux = parameters(smaller)
    slope = (plain(eta + STEP, aux) - plain(eta - STEP, aux)).mean() / (2 * STEP)
    assert abs(slope) < 1e-4


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*Pareto")
def test_a_real_fit_selects_the_true_terms():
    formula, data = simulate("zero_inflated_poisson", rows=300, terms=5)
    model = bmb.Model(formula, data, family="zero_inflated_poisson")
    ppi = ProjectionPredictive(model, quiet_fit(model, draws=300, tune=300, chains=2, cores=1, random_seed=0))
    ppi.project(progressbar=False)
    assert set(ppi.select().term_names) == set(TRUE_EFFECTS)


@pytest.mark.parametrize("name", NAMES)
def test_samples_mean_and_cdf_follow_the_density(name):
    family = family_named(name)
    eta, aux, trials = some_rows(name, TRUE_AUX[name])
    y = family.sample(np.random.default_rng(4), np.repeat(eta, 20_000, axis=1), aux, trials)
    assert (np.abs(y.mean(axis=0) - family.expected(eta, aux) * trials) <= 4 * stats.sem(y)).all()
    options = {"trials": trials} if family.takes_trials else {}
    for limit in -1, 0, 0.5, 1, 3, 10:
        cdf = family.cdf(np.full(6, float(limit)), eta, aux, **options)[0]
        assert_allclose(cdf, (y <= limit).mean(axis=0), atol=0.012)


@pytest.mark.parametrize("prob", [0.05, 0.4, 0.99])
@pytest.mark.parametrize("name", WITHOUT_TRIALS)
def test_quantiles_are_the_least_values_that_reach_the_probability(name, prob):
    family = family_named(name)
    eta = np.linspace(-3, 9, 13) + np.random.default_rng(5).normal(0, 0.3, (1, 20, 1))
    aux = np.repeat(true_aux(name), 20, axis=1)
    quantile = predictive_quantile(family, eta, aux, prob)
    just_below = quantile * (1 - 1e-5) - 1e-12
    assert (family.cdf(quantile, eta, aux).mean(axis=0) >= prob - 1e-7).all()
    assert (family.cdf(just_below, eta, aux).mean(axis=0) < prob).all()


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_observed_fits_converge_with_or_without_extra_zeros_or_dispersion(name, plain):
    family = family_named(name)
    _, data = simulate(name, rows=300, terms=3)
    if plain:
        source = "binomial" if family.takes_trials else "poisson"
        data = simulate(source, rows=300, terms=3)[1] if family.support.discrete else data[data.y > 0]
    problem, _, fit = maximum_likelihood(name, data)
    y, trials = data[["y", "n"]].to_numpy(float).T

    def misfit(theta):
        return -family.log_density(
            y, (problem.X @ theta[:4])[None, None], theta[4:, None, None], trials
        ).sum()

    assert fit.converged.all()
    theta = fit.theta[0]
    box = optimize.Bounds(theta - 3, theta + 3)  # Where the best shape is infinite, SciPy would overflow
    assert misfit(theta) < optimize.minimize(misfit, theta, bounds=box).fun + 1e-3


@pytest.mark.parametrize("y", [[0] * 50, [0] * 49 + [1], [1] * 50, [0, 10**9] * 25])
@pytest.mark.parametrize("name", WITHOUT_TRIALS)
def test_hard_data_have_a_finite_guess_and_loss(name, y):
    family = family_named(name)
    y = np.array(y, float)
    ones = np.ones(50)
    guess = family.guess(y, ones, 0 * ones)
    eta = guess.intercepts[:, None, None] * ones
    local = family.expand(eta, guess.aux[:, None, None], family.observed(y, ones, ones))
    assert all(
        np.isfinite(part).all() for part in (*guess, local.loss, *local.score, *local.curvature.values())
    )


@pytest.mark.parametrize("name", ["beta_binomial", "zero_inflated_binomial"])
def test_weighted_trials_are_refused(name):
    with pytest.raises(NotImplementedError, match=f"{name}.*no weights"):
        family_named(name).target(np.zeros((1, 1, 2)), true_aux(name), np.array([2.5, 3.0]))


@pytest.mark.parametrize("name", NAMES)
def test_a_column_can_be_the_response_unless_it_needs_trials(name):
    column = pd.Series([0, 1, 4], name="y")
    if name in WITHOUT_TRIALS:
        assert_allclose(target_response(column, family_named(name)).y, column)
        with pytest.raises(ValueError, match=f"{name} family needs"):
            target_response(column - 1, family_named(name))
    else:
        with pytest.raises(ValueError, match="Unknown family"):
            BayesianModelAveraging(family=name).fit(np.eye(3), column)


@pytest.mark.slow
@pytest.mark.parametrize("name", WITHOUT_TRIALS)
def test_model_averaging_finds_the_true_terms(name):
    _, data = simulate(name, rows=400, terms=5)
    X = data.filter(like="x")
    average = BayesianModelAveraging(family=name, random_state=0, progressbar=False, n_jobs=1).fit(X, data.y)
    assert_allclose(average.coef_, [*TRUE_EFFECTS.values(), 0, 0], atol=0.15)
    assert_allclose(average.predict(X).mean(), data.y.mean(), rtol=0.1)
    low, high = average.predict_interval(X).T
    assert ((low <= data.y) & (data.y <= high)).mean() > 0.88
