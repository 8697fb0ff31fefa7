"""What every family must satisfy, checked against its own log density and finite differences."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import integrate

STEP = 1e-5
ONE = np.ones(1)


def check_family(family, eta, aux, y):
    """Check `family` at one row's predictors `eta` and auxiliary parameters `aux`.

    `y` holds every value that the response can take, or an even grid over them.
    """
    truth = np.concatenate([eta, aux]).reshape(-1, 1, 1)
    check_expected(family, truth, len(eta), y)
    check_observed(family, truth, len(eta), len(y) if family.has_classes else None)
    check_support(family, truth, len(eta), y)
    if not family.has_classes:
        check_cdf(family, truth, y)


def steps(point):
    return STEP * np.eye(len(point))[:, :, None, None]


def away_from(point):
    return point * 1.1 + 0.02


def check_expected(family, truth, predictors, y):
    "The loss changes as the expected log density does, and the derivatives are the loss's."

    def log_density(point):
        return family.log_density(y, point[:predictors], point[predictors:], ONE)

    target = family.target(truth[:predictors], truth[predictors:], ONE)
    mass = np.exp(log_density(truth))

    def expand(point):
        return family.expand(point[:predictors], point[predictors:], target)

    def by_summing(point):
        return -(mass * log_density(point)).sum() / mass.sum()

    point = away_from(truth)
    assert_allclose(expand(point).loss - expand(truth).loss, by_summing(point) - by_summing(truth), rtol=1e-4)
    exact_at = point if family.exact_curvature else truth
    for j, step in enumerate(steps(truth)):
        slope = (expand(point + step).loss - expand(point - step).loss) / (2 * STEP)
        assert_allclose(expand(point).score[j], slope, atol=1e-6)
        for i in range(j + 1):
            change = (expand(exact_at + step).score[i] - expand(exact_at - step).score[i]) / (2 * STEP)
            assert_allclose(expand(exact_at).curvature.get((i, j), 0), change, atol=1e-5)


def simulate(family, truth, predictors, trials):
    eta = np.repeat(truth[:predictors], len(trials), axis=2)
    return family.sample(np.random.default_rng(0), eta, truth[predictors:], trials)[0].astype(float)


def check_observed(family, truth, predictors, classes):
    "With observed data as the target, the loss and the score are those of the weighted log-likelihood."
    weights = np.random.default_rng(1).uniform(0.5, 2, 12)
    trials = np.arange(12.0) if family.takes_trials else np.ones(12)
    counts = weights * trials
    y = simulate(family, truth, predictors, trials)
    target = family.observed(y, trials, counts, classes)

    def split(point):
        return np.repeat(point[:predictors], len(y), axis=2), point[predictors:]

    def expand(point):
        return family.expand(*split(point), target)

    def misfit(point):
        return -family.log_density(y, *split(point), trials) @ weights

    point = away_from(truth)
    change = (expand(point).loss - expand(truth).loss) @ counts
    assert_allclose(change, misfit(point) - misfit(truth), rtol=1e-4)
    for score, step in zip(expand(point).score, steps(truth), strict=True):
        slope = (misfit(point + step) - misfit(point - step)) / (2 * STEP)
        assert_allclose(score @ counts, slope, rtol=1e-4)


def check_support(family, truth, predictors, y):
    "The support holds what the family generates, and only values that have a density."
    assert family.support.contains(y).all()
    assert family.support.contains(simulate(family, truth, predictors, np.ones(200))).all()
    assert not family.support.contains(np.array([np.nan, np.inf, -np.inf])).any()
    probes = np.array([-2.0, -1.0, -0.5, 0.0, 0.5, 1.0])
    inside = probes[family.support.contains(probes)]
    assert np.isfinite(family.log_density(inside, truth[:predictors], truth[predictors:], ONE)).all()
    if (y % 1 == 0).all():
        assert not family.support.contains(y + 0.5).any()


def check_derivatives(family, target, log_likelihood, weights, eta, aux, pairs=None, omits_score=False):
    """An observed target's loss and derivatives are those of `log_likelihood(eta, aux)`, by row.

    Predictors move along a random column, so that an error in any one row shows. The curvature is
    checked in `pairs`, or in all; with `omits_score`, an auxiliary parameter's leaves out its score.
    """
    predictors = len(eta)
    column = np.random.default_rng(2).normal(size=len(weights))
    columns = [column] * predictors + [np.ones(len(weights))] * len(aux)

    def moved(step):
        return eta + step[:predictors] * column, aux + step[predictors:]

    def misfit(step):
        return -log_likelihood(*moved(step)) @ weights

    def gradient(step):
        scores = family.expand(*moved(step), target).score
        return np.array([score * along @ weights for score, along in zip(scores, columns, strict=True)])

    still = np.zeros((len(columns), 1, 1))
    local = family.expand(eta, aux, target)
    change = (family.expand(*moved(still + 0.1), target).loss - local.loss) @ weights
    assert_allclose(change, misfit(still + 0.1) - misfit(still), rtol=1e-8, atol=1e-7)
    for j, step in enumerate(steps(still)):
        assert_allclose(gradient(still)[j], (misfit(step) - misfit(-step)) / (2 * STEP), rtol=1e-5, atol=1e-5)
        bends = (gradient(step) - gradient(-step)) / (2 * STEP)
        if omits_score and j >= predictors:
            bends[j] -= gradient(still)[j]
        for i in (i for i in range(j + 1) if pairs is None or (i, j) in pairs):
            stated = local.curvature.get((i, j), 0) * columns[i] * columns[j] @ weights
            assert_allclose(stated, bends[i], rtol=1e-5, atol=1e-5)
    assert all((local.curvature[a, a] >= 0).all() for a in range(predictors))


def check_censored(family, y, event):
    "A censored row has its survival as its likelihood, and the loss follows the likelihood."
    rng = np.random.default_rng(3)
    weights = rng.uniform(0.5, 2, len(y))
    eta = rng.normal(0, 0.5, (1, 2, len(y)))
    aux = rng.normal(0, 0.5, (len(family.guess(y, weights, 0 * y).aux), 2, 1))

    def log_likelihood(eta, aux):
        return family.censored_log_density(y, event, eta, aux)

    assert_allclose(
        np.exp(log_likelihood(eta, aux))[:, event == 0], family.survival(y, eta, aux)[:, event == 0]
    )
    check_derivatives(family, family.censored(y, event, weights), log_likelihood, weights, eta, aux)


def check_rows(family, eta, aux, **options):
    "`check_derivatives` for two fits of 200 simulated rows, whose parameters lie about `eta` and `aux`."
    rng = np.random.default_rng(4)
    ones = np.ones(200)
    eta = np.reshape(eta, (-1, 1, 1)) + rng.normal(0, 0.1, (len(eta), 2, len(ones)))
    aux = np.reshape(aux, (-1, 1, 1)) + rng.normal(0, 0.05, (len(aux), 2, 1))
    y = family.sample(rng, eta, aux, ones)[0].astype(float)
    weights = rng.uniform(0.5, 2, len(y))

    def log_likelihood(eta, aux):
        return family.log_density(y, eta, aux, ones)

    target = tuple(family.observed(y, ones, weights))
    check_derivatives(family, target, log_likelihood, weights, eta, aux, **options)


def check_cdf(family, truth, y):
    "The distribution function adds up the density."
    eta, aux = truth[:1], truth[1:]
    density = np.exp(family.log_density(y, eta, aux, ONE))[0]
    cdf = family.cdf(y, eta, aux)[0]
    if family.support.discrete:
        assert_allclose(cdf, density.cumsum(), atol=1e-9)
    else:
        assert_allclose(cdf - cdf[0], integrate.cumulative_simpson(density, x=y, initial=0), atol=1e-5)
    assert (family.cdf(np.array([family.support.lower - 1]), eta, aux) == 0).all()
