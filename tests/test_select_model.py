"""The model behind `select`, on the kinds of table that are hard for it. Most of these need no folds."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from bayesselect.averaging.predictions import concordance
from bayesselect.selection.appraise.effects import estimate_effects
from bayesselect.selection.appraise.inclusion import weigh_variables
from bayesselect.selection.fit.fit import Options, fit
from bayesselect.selection.fit.prior import PRIOR, SCALES
from test_support.studies import noise_table, study_of

SEEDS = pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])


def fitted(data, y, linear=False, size=None, seed=0, **roles):
    return fit(study_of(data, y, **roles), Options(linear, size, seed=seed))


def predict(found, new):
    return found.predictor.mean(found.predictor.read(new))


def probabilities(found, seed=0):
    average = found.model.average
    return pd.Series(special.expit(weigh_variables(average, seed).log_odds), list(average.catalogue.names))


def test_one_answer_whatever_the_seed_the_order_of_columns_or_the_units():
    data, rng = noise_table(0, 260, 12)
    data = np.exp(data.cumsum(axis=1) / 4).assign(league=rng.choice(["A", "N"], 260))
    y = rng.gamma(4, 100 * data.x2**0.8 * (1 + (data.x7 > 1)))
    first = fitted(data, y)
    others = [
        (fitted(data, y, seed=7), 1),
        (fitted(data.iloc[:, ::-1], y), 1),
        (fitted(data, y / 1234), 1234),
    ]
    for found, unit in others:
        assert found.selected == first.selected and found.predictor.family.name == first.predictor.family.name
        assert_allclose(unit * predict(found, data), predict(first, data), rtol=1e-3)


@SEEDS
def test_means_are_means_when_the_errors_have_one_long_tail(seed):
    data, rng = noise_table(seed, 4000, 4)
    data["eligible"] = rng.integers(2, size=4000)
    y = rng.normal(0, 4, 4000) + rng.lognormal(1.5, 1.3, 4000) * (1 + data.eligible) + 3 * data.x0
    found = fitted(data, y)
    assert predict(found, data).mean() == pytest.approx(y.mean(), rel=0.01)
    effect = estimate_effects(found).table(0.99).loc["eligible"]
    assert effect.lower < np.exp(1.5 + 1.3**2 / 2) < effect.upper


def test_a_score_in_whole_numbers_has_differences():
    data, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
    assert all(scale.startswith("difference") for scale in estimate_effects(fitted(data, y)).scales)


@SEEDS
def test_a_few_extreme_rows_carry_no_interaction(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.lognormal(0, 2, (3000, 6)) * (rng.random((3000, 6)) < 0.15)).add_prefix("x")
    y = data.x0 + data.x1 / 2 + rng.normal(size=3000) * (1 + np.sqrt(data.x0))
    new = data[1500:][(data[1500:] <= 2 * data[:1500].max()).all(axis=1)]  # Further out, lines stop by design
    plain = LinearRegression().fit(data[:1500], y[:1500]).score(new, y[new.index])
    assert r2_score(y[new.index], predict(fitted(data[:1500], y[:1500]), new)) > plain - 0.1


@SEEDS
@pytest.mark.parametrize("declared", [False, True])
def test_a_trending_series_is_predicted_as_well_as_by_regression(declared, seed):
    data, rng = noise_table(seed, 400, 5)
    data = data.cumsum().add(rng.normal(size=400).cumsum() * 2, axis=0)
    y = data.x0 / 2 + 2 * rng.normal(size=400).cumsum()
    is_new = rng.random(400) < 0.25
    plain = LinearRegression().fit(data[~is_new], y[~is_new]).score(data[is_new], y[is_new])
    data["day"] = pd.date_range("2020-01-01", periods=400)
    found = fitted(data[~is_new], y[~is_new], order="day" if declared else None)
    assert r2_score(y[is_new], predict(found, data[is_new])) > plain


def test_two_identical_columns_among_two_thousand():
    data, rng = noise_table(0, 150, 2000)
    data["x1500"] = data.x3
    probability = probabilities(fitted(data, data.x3 + rng.normal(size=150)))
    assert probability["x3"] == pytest.approx(probability["x1500"], abs=0.05)
    assert probability["x3"] + probability["x1500"] > 0.98


@SEEDS
def test_genes_in_four_classes(seed):
    data, _ = noise_table(seed, 263, 2000)
    y = np.arange(263) % 4
    for code in range(4):
        data.iloc[y == code, 15 * code : 15 * code + 15] += 2
    found = fitted(data[:63], pd.Categorical(y[:63]))
    assert np.mean(predict(found, data[63:]).argmax(axis=1) == y[63:]) >= 0.9
    assert np.mean(found.path.mean(found.path.read(data[63:])).argmax(axis=1) == y[63:]) > 0.98


@SEEDS
def test_wide_survival(seed):
    data, rng = noise_table(seed, 1200, 3000)
    eta = 0.6 * data.iloc[:, :5].sum(axis=1).to_numpy()
    times = rng.exponential(np.exp(-eta))
    found = fitted(data[:200].assign(died=True), times[:200], event="died")
    score, best = (
        concordance(times[200:], np.ones(1000), risk, np.ones(1000))
        for risk in (predict(found, data[200:]), eta[200:])
    )
    assert score > best - 0.05


@SEEDS
def test_three_wide_factors_of_noise(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({name: rng.choice([*"abcdefghijklmnopqrstuvwxyz"], 400) for name in "fgh"})
    assert fitted(data, rng.normal(size=400)).selected == []


@SEEDS
@pytest.mark.parametrize("zones", [200, 600])
def test_two_factors_of_many_zones(zones, seed):
    rng = np.random.default_rng(seed)
    rows = 25 * zones
    codes = rng.integers(zones, size=(2, rows))
    data = pd.DataFrame({"pickup": codes[0], "dropoff": codes[1]}).map("zone {}".format)
    y = rng.normal(size=zones)[codes[0]] + rng.normal(size=zones)[codes[1]] + rng.normal(size=rows)
    half = rows * 3 // 5
    ridge = make_pipeline(OneHotEncoder(), Ridge(1.0)).fit(data[:half], y[:half])  # With the true variances
    ours = r2_score(y[half:], predict(fitted(data[:half], y[:half]), data[half:]))
    assert ours > ridge.score(data[half:], y[half:]) - 0.02


def test_known_subjects_predict_with_their_own_effects():
    rng = np.random.default_rng(0)
    subject, day = np.divmod(np.arange(180), 10)
    data = pd.DataFrame({"subject": subject, "day": day})
    truth = 250 + rng.normal(0, 40, 18)[subject] + (10 + rng.normal(0, 6, 18))[subject] * day
    found = fitted(data, truth + rng.normal(0, 20, 180), groups=("subject",))
    assert np.std(predict(found, data) - truth) < 11
    assert_allclose(predict(found, data.assign(subject=99)), predict(found, data[["day"]]))


@pytest.mark.parametrize("seed", range(5))
def test_independent_random_walks_select_nothing(seed):
    data, rng = noise_table(seed, 300, 10)
    y = 100 + rng.normal(size=300).cumsum()
    assert fitted(data.cumsum().set_axis(pd.date_range("2020-01-01", periods=300)), y).selected == []


@SEEDS
def test_two_rush_hours(seed):
    data, rng = noise_table(seed, 3000, 2)
    data["hour"] = rng.integers(24, size=3000)
    truth = 4 * data.hour.isin([8, 17, 18]) + data.x0
    assert np.std(predict(fitted(data, truth + rng.normal(size=3000)), data) - truth) < 0.15


@SEEDS
def test_a_season_in_the_date_index_is_no_credit_to_its_proxy(seed):
    data, rng = noise_table(seed, 144, 3)
    data.index = pd.date_range("2010-01-01", periods=144, freq="MS")
    season = np.sin(2 * np.pi * data.index.month.to_numpy() / 12)
    data["x2"] = season + data.x2 / 2
    found = fitted(data, 3 * season + data.x0 + rng.normal(size=144))
    assert set(found.selected) == {"x0", "date"}
    assert any("season" in str(label) for label in estimate_effects(found).labels)


@pytest.mark.slow
def test_twenty_classes():
    data, rng = noise_table(0, 4000, 10)
    y = (data.to_numpy()[:, :4] @ rng.normal(0, 1.5, (4, 20)) + rng.gumbel(size=(4000, 20))).argmax(axis=1)
    found = fitted(data[:2000], pd.Categorical(y[:2000]))
    peer = LogisticRegression(max_iter=500).fit(data[:2000], y[:2000])
    ours, theirs = (
        np.log(p[np.arange(2000), y[2000:]]).mean()
        for p in (predict(found, data[2000:]), peer.predict_proba(data[2000:]))
    )
    assert set(found.selected) == {"x0", "x1", "x2", "x3"} and ours > theirs - 0.02


def log_evidence(log_likelihood, mean_and_precision, scales, rng):
    """Of one model at each (typical scale, draw of its lines' scales), by importance sampling around its mode."""
    mode, precision = mean_and_precision
    proposal = stats.multivariate_t(mode, 1.5 * np.linalg.inv(precision), df=4, seed=rng)
    draws = proposal.rvs(20_000).reshape(20_000, -1)
    log_weights = log_likelihood(draws) - proposal.logpdf(draws)
    by_scale = stats.norm.pdf(draws[:, 1 : 1 + scales, None], scale=SCALES)
    return special.logsumexp(
        log_weights[:, None] + np.log(by_scale @ PRIOR.slab.T + 1e-300).sum(axis=1), axis=0
    )


def brute_force(found, X, log_likelihood, unit, extra=0):
    """Each column's probability under `PRIOR`. `log_likelihood` takes linear predictors and `extra` parameters."""
    rng = np.random.default_rng(0)
    X = unit * (X - X.mean(axis=0)) / X.std(axis=0)
    models = np.array(list(itertools.product([False, True], repeat=X.shape[1])))
    rates, log_prior = PRIOR.acting(X.shape[1], len(X), found.model.average.information)
    posterior = []
    for model in models:
        columns = np.column_stack([np.ones(len(X)), X[:, model]])
        size = columns.shape[1]

        def of_draws(draws, columns=columns, size=size):
            return log_likelihood(draws[:, :size] @ columns.T, draws[:, size:])

        def loss(point, of_draws=of_draws, size=size):
            return point[1:size] @ point[1:size] / 2 - of_draws(point[None])[0]

        mode = optimize.minimize(loss, np.zeros(size + extra)).x
        precision = optimize.approx_fprime(
            mode, lambda point, loss=loss: optimize.approx_fprime(point, loss, 1e-5), 1e-4
        )
        precision = np.atleast_2d(precision)
        by_typical = log_evidence(of_draws, (mode, (precision + precision.T) / 2), size - 1, rng)
        of_size = model.sum() * np.log(rates) + (~model).sum() * np.log1p(-rates)
        posterior.append(special.logsumexp(log_prior + of_size[:, None] + by_typical))
    return special.softmax(posterior) @ models


def correlated(seed, rows):
    data, rng = noise_table(seed, rows, 5)
    return data.assign(x1=0.7 * data.x0 + 0.7 * data.x1), rng


def binary_probabilities(seed, rows, strength):
    data, rng = correlated(seed, rows)
    y = (strength * (data.x0 - 0.7 * data.x2) + rng.logistic(size=rows) > 0).to_numpy()
    found = fitted(data, y, linear=True)
    signs = 2 * y - 1
    exact = brute_force(
        found, data.to_numpy(), lambda eta, _: special.log_expit(eta * signs).sum(axis=1), np.pi / 3**0.5
    )
    return probabilities(found).to_numpy(), exact


@SEEDS
def test_binary_probabilities_are_those_of_brute_force(seed):
    assert_allclose(*binary_probabilities(seed, 150, 0.7), atol=0.03)


@SEEDS
def test_strong_effects_in_forty_binary_rows(seed):
    """The classes are nearly separated. Doubtful variables then come out up to 0.1 too low, but never too high."""
    ours, exact = binary_probabilities(seed, 40, 3.0)
    assert_allclose(ours[exact > 0.9], exact[exact > 0.9], atol=0.03)
    assert exact.max() > 0.9 and (ours < exact + 0.03).all() and (ours > exact - 0.1).all()


@SEEDS
def test_count_probabilities_are_those_of_brute_force(seed):
    data, rng = correlated(seed, 80)
    y = rng.poisson(np.exp(0.3 + 0.3 * data.x0 - 0.2 * data.x2))
    found = fitted(data, y, linear=True, family="poisson")
    exact = brute_force(
        found, data.to_numpy(), lambda eta, _: (y * eta - np.exp(eta.clip(max=50))).sum(axis=1), 1.0
    )
    assert_allclose(probabilities(found), exact, atol=0.03)


@SEEDS
def test_grouped_probabilities_are_those_of_brute_force(seed):
    """Two columns belong to the group and three are centred within it, so that no group mean is a term."""
    data, rng = correlated(seed, 240)
    group = np.arange(240) // 4
    data[["x0", "x1"]] = data[["x0", "x1"]].to_numpy()[group]
    data[["x2", "x3", "x4"]] -= data[["x2", "x3", "x4"]].groupby(group).transform("mean")
    y = (0.4 * data.x0 - 0.2 * data.x2 + rng.normal(0, 0.8, 60)[group] + rng.normal(size=240)).to_numpy()

    def log_likelihood(eta, log_variances):
        residuals = (y - eta).reshape(len(eta), 60, 4)
        within, between = np.exp(log_variances.clip(-20, 20)).T
        means = residuals.mean(axis=2)
        squares = (residuals**2).sum(axis=(1, 2)) - 4 * (means**2).sum(axis=1)
        of_means = within / 4 + between
        return (
            np.log(between)
            - 180 * np.log(within)
            - squares / within
            - 60 * np.log(of_means)
            - (means**2).sum(axis=1) / of_means
        ) / 2

    found = fitted(data.assign(group=group), y, linear=True, family="gaussian", groups=("group",))
    exact = brute_force(found, data.to_numpy(), log_likelihood, y.std(), extra=2)
    assert_allclose(probabilities(found)[list(data)], exact, atol=0.03)
