"""BayesianModelAveraging against BAS, brute force and simulation."""

import itertools
import json
import subprocess
import sys

import arviz as az
import numpy as np
import pandas as pd
import pytest
from helpers import CASES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesselect import BayesianModelAveraging, BayesianModelAveragingClassifier

FITS = json.loads((CASES / "averaging/g_priors/expected.json").read_text())["fits"]


def correlated(rows, features, seed=0, effects=(1, -0.7, 0.5, 0.3)):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, features)) + 1.2 * rng.normal(size=(rows, 1))
    return X, X[:, : len(effects)] @ effects + 1.5 * rng.normal(size=rows)


@pytest.mark.parametrize(
    "fit", FITS, ids=lambda fit: f"{fit['prior']}-{fit['model_prior']}-{len(fit['keep'])}"
)
def test_answers_of_bas(fit):
    X = pd.read_csv(CASES / "averaging/g_priors/data.csv")
    y = X.pop("y")
    bma = BayesianModelAveraging(fit["prior"], model_prior=fit["model_prior"], keep=fit["keep"]).fit(X, y)
    assert_allclose(bma.feature_posteriors_, fit["inclusion"], atol=1e-5, rtol=0)
    assert_allclose(bma.coef_, fit["mean"], rtol=1e-5)
    assert_allclose(bma.top_models(1).probability, fit["best_model_probability"], atol=1e-5, rtol=0)


@pytest.mark.parametrize("seed", range(8))
def test_walk_against_brute_force(seed):
    """Random factors, weights, kept terms and model priors, with every model fitted on its own."""
    rng, rows = np.random.default_rng(seed), 50
    X, y = correlated(rows, 10, seed)
    X = pd.DataFrame(X * 10.0 ** rng.integers(-3, 4, 10)).add_prefix("v")
    for name in rng.choice(X.columns, seed % 4, replace=False):
        X[name] = pd.qcut(X[name], rng.integers(3, 5), labels=False).astype("category")
    weights, keep, g, chance = 10 ** rng.uniform(-1, 1, rows), list(X.columns[7 : 7 + seed % 3]), 20.0, 0.3
    bma = BayesianModelAveraging("g", g, chance, keep).fit(X, y, weights)

    columns = [pd.get_dummies(X[[name]], drop_first=True).to_numpy(float) for name in X]
    owner = np.repeat(np.arange(10), [block.shape[1] for block in columns])
    data = np.column_stack([y, *columns])
    data = (data - np.average(data, axis=0, weights=weights)) * np.sqrt(weights)[:, None]
    models = np.array([m for m in itertools.product([0, 1], repeat=10) if all(m[7 : 7 + len(keep)])])
    logs, means, squares = [], *np.zeros((2, len(models), len(owner)))
    for m, holds in enumerate(models):
        used, total, shrink = holds[owner] == 1, data[:, 0] @ data[:, 0], g / (1 + g)
        inverse = np.linalg.pinv(data[:, 1:][:, used])
        beta = inverse @ data[:, 0]
        u = ((data[:, 0] - data[:, 1:][:, used] @ beta) ** 2).sum() / total
        evidence = (rows - 1 - used.sum()) / 2 * np.log1p(g) - (rows - 1) / 2 * np.log1p(g * u)
        logs.append(evidence + holds.sum() * special.logit(chance))
        variance = shrink * total * (1 - shrink * (1 - u)) / (rows - 3) * (inverse**2).sum(axis=1)
        means[m, used], squares[m, used] = shrink * beta, (shrink * beta) ** 2 + variance
    probability, free = special.softmax(logs), ~X.columns.isin(keep)
    assert_allclose(bma.feature_posteriors_, probability @ models, atol=1e-6)
    assert_allclose(bma.coef_, probability @ means, rtol=1e-4)
    assert_allclose(bma.coef_std_**2, probability @ squares - (probability @ means) ** 2, rtol=1e-5)
    assert_allclose(bma.top_models(20).probability, np.sort(probability)[::-1][:20], atol=1e-6)
    odds = np.log(probability @ models[:, free]) - np.log(probability @ (1 - models[:, free]))
    assert_allclose(bma.log_inclusion_bf_[free], odds - special.logit(chance), atol=1e-5)
    assert_allclose(np.average(bma.predict(X), weights=weights), np.average(y, weights=weights))


@pytest.mark.parametrize("prior", ["zellner-siow", "g", "hyper-g", "bic"])
def test_sampler_agrees_with_enumeration(prior):
    X, y = correlated(80, 20)
    exact = BayesianModelAveraging(prior).fit(X, y)
    sampled = BayesianModelAveraging(prior, method="sample", random_state=1).fit(X, y)
    assert exact.method_ == "enumerate" and sampled.feature_posteriors_se_.max() <= 0.005
    error = np.abs(sampled.feature_posteriors_ - exact.feature_posteriors_)
    assert (error <= 4 * sampled.feature_posteriors_se_).all()
    assert (error <= 2 * sampled.feature_posteriors_se_).mean() >= 0.8
    assert_allclose([sampled.coef_, sampled.coef_std_], [exact.coef_, exact.coef_std_], atol=0.01)


@pytest.mark.slow
def test_more_features_than_rows():
    rng = np.random.default_rng(0)
    X, planted = rng.normal(size=(200, 5000)), [3, 700, 1500, 2600, 4999]
    bma = BayesianModelAveraging(random_state=0)
    with pytest.warns(UserWarning, match="200 distinct rows"):
        bma.fit(X, X[:, planted] @ [1, -1, 0.8, -0.7, 0.6] + rng.normal(size=200))
    assert bma.method_ == "sample" and np.flatnonzero(bma.feature_posteriors_ > 0.5).tolist() == planted
    assert np.isfinite(bma.log_inclusion_bf_).all() and len(bma.top_models(1).features[0]) == 5


@pytest.mark.parametrize(("method", "features"), [("enumerate", 24), ("sample", 300)])
def test_any_number_of_workers(method, features):
    X, y = correlated(400, features)
    fits = [BayesianModelAveraging(method=method, random_state=0, n_jobs=jobs).fit(X, y) for jobs in (1, 2)]
    assert_array_equal(fits[0].summary(), fits[1].summary())
    assert_array_equal(fits[0].predict_interval(X[:3]), fits[1].predict_interval(X[:3]))


def test_intervals_cover_data_simulated_from_the_model():
    rng, covered = np.random.default_rng(0), []
    for seed in range(150):
        X = rng.normal(size=(55, 6)) + rng.normal(size=(55, 1))
        used = np.flatnonzero(rng.random(6) < rng.random())
        root = np.linalg.qr(X[:15, used] - X[:15, used].mean(axis=0), mode="r")
        y = X[:, used] @ np.linalg.solve(root, rng.normal(size=len(used))) * np.sqrt(15 / rng.chisquare(1))
        y += rng.normal(size=55)
        low, high = BayesianModelAveraging(random_state=seed).fit(X[:15], y[:15]).predict_interval(X[15:]).T
        covered.append(((low < y[15:]) & (y[15:] < high)).mean())
    assert abs(np.mean(covered) - 0.9) < 0.02


def test_draws_work_in_arviz():
    bma = BayesianModelAveraging(random_state=0).fit(*correlated(60, 5))
    summary = az.summary(bma.to_datatree(4000), var_names="included", kind="stats", round_to=5)
    assert_allclose(summary["mean"], bma.feature_posteriors_, atol=0.03)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([BayesianModelAveraging(weight_type="frequency")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [BayesianModelAveraging(), BayesianModelAveragingClassifier()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "Weights are relative"
    },
)
def test_estimator_checks_with_relative_weights(estimator, check):
    check(estimator)


@pytest.mark.slow
def test_a_billion_models_fit_in_memory():
    code = """
import re, numpy as np, bayesselect as bs
X = np.random.default_rng(0).normal(size=(200, 37))
X = (X - X.mean(0)) / X.std(0)
grid = bs.inverse(np.logspace(-1, 1, 20))
bs.ExhaustiveLinearRegression(grid, grid).fit(X[:, :20], X[:, 0] + X[:, 36], verbose=False)
bs.BayesianModelAveraging("g", method="enumerate", progressbar=False).fit(X[:, :30], X[:, 0] + X[:, 36])
print(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1], flush=True)
"""
    assert int(subprocess.check_output([sys.executable, "-c", code])) < 500_000
