"""The calls of ExhBMA's manual, and its answers."""

import json
import pickle
import re
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import CASES
from numpy.testing import assert_allclose
from scipy.special import logsumexp

import bayesselect
from bayesselect import ExhaustiveLinearRegression, StandardScaler, inverse

NOISE, COEF = inverse(np.logspace(-2.5, 0.5, 20)), inverse(np.logspace(-2, 1, 20))


def scaled(X, y):
    return StandardScaler(2).fit(X).transform(X), StandardScaler(1, scaling=False).fit(y).transform(y)


def problem(rows=40, features=4, signal=1.0, noise=0.5):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, features))
    return scaled(X, signal * X[:, 0] + noise * rng.normal(size=rows))


@pytest.mark.filterwarnings("error")
def test_the_manuals_example():
    w, rng = [1, 1, -0.8, 0.5] + [0] * 6, np.random.RandomState(0)
    X = rng.randn(50, 10)
    y = X @ w + 0.1 * rng.randn(50)
    x_scaler, y_scaler = StandardScaler(n_dim=2).fit(X), StandardScaler(n_dim=1, scaling=False).fit(y)
    reg = ExhaustiveLinearRegression(sigma_noise_points=NOISE, sigma_coef_points=COEF)
    reg.fit(x_scaler.transform(X), y_scaler.transform(y))
    printed = "1.0072 0.9766 -0.7500 0.5116 -0.0006 -0.0002 0.0012 0.0003 -0.0000 0.0007"
    assert " ".join(f"{c:.4f}" for c in reg.coef_) == printed
    rng = np.random.RandomState(10)
    X = rng.randn(1000, 10)
    error = X @ w + 0.1 * rng.randn(1000) - y_scaler.restore(reg.predict(x_scaler.transform(X), mode="full"))
    assert f"{np.sqrt((error**2).mean()):.4f}" == "0.1029"
    assert reg.select_variables() == [1] * 4 + [0] * 6


@pytest.mark.filterwarnings("ignore:The grid")
@pytest.mark.parametrize("name", ["correlated", "wide"])
def test_exhbmas_answers(name):
    expected = json.loads((CASES / "averaging" / name / "expected.json").read_text())
    data = pd.read_csv(CASES / "averaging" / name / "data.csv")
    X, y = scaled(data.drop(columns="y"), data.y)
    grids = [getattr(bayesselect, expected["prior"])(expected[key]) for key in ("sigma_noise", "sigma_coef")]
    reg = ExhaustiveLinearRegression(*grids, expected["alpha"], expected["exclude_null"]).fit(X, y)
    for key in "coef_", "feature_posteriors_", "log_likelihood_", "log_likelihood_over_sigma_":
        assert_allclose(getattr(reg, key), expected[key], atol=1e-6, rtol=0)
    for key in "indicators_", "log_priors_", "log_likelihoods_":
        assert_allclose(getattr(reg, key)[:8], expected[f"first_8_{key}"], atol=1e-6, rtol=0)
    if "predict_select_first_3" in expected:
        assert_allclose(
            reg.predict(X.iloc[:3, ::-1], "select"), expected["predict_select_first_3"], atol=1e-6
        )


def test_lists_of_models():
    reg = pickle.loads(
        pickle.dumps(ExhaustiveLinearRegression(NOISE, COEF, 0.3, True).fit(*problem(features=14)))
    )
    assert len(reg.models_) == 2**14 - 1 and reg.indicators_[-1] == [1] * 14
    for position in 0, 4094, 4095, 9000, -1:
        model = reg.models_[position]
        assert model.indicator == reg.indicators_[position] and len(model.coefficient) == sum(model.indicator)
        assert_allclose(model.log_likelihood, reg.log_likelihoods_[position], rtol=1e-10)
    assert_allclose(logsumexp(np.add(reg.log_priors_, reg.log_likelihoods_)), reg.log_likelihood_)
    assert_allclose(logsumexp(reg.log_priors_), 0, atol=1e-12)
    with pytest.raises(IndexError):
        reg.models_[2**14]


@pytest.mark.filterwarnings("ignore:The grid")
@pytest.mark.parametrize("exclude_null", [False, True])
def test_nothing_selected_predicts_the_empty_model(exclude_null):
    X, y = problem(signal=0)
    reg = ExhaustiveLinearRegression(NOISE, COEF, exclude_null=exclude_null).fit(X, y)
    assert reg.predict(X, "select", threshold=0.99).tolist() == [0] * 40


@pytest.mark.parametrize(
    ("rows", "noise", "fault"), [(1000, 0.5, "too coarse"), (40, 30, "misses"), (40, 1e-4, "misses")]
)
def test_a_poor_grid_is_told_a_better_one(rows, noise, fault):
    X, y = problem(rows, noise=noise)
    with pytest.warns(UserWarning, match=f"sigma_noise_points.*{fault}") as caught:
        ExhaustiveLinearRegression(NOISE, COEF).fit(X, y)
    low, high = map(float, re.search(r"geomspace\((.*), (.*), 20", str(caught[0].message)).groups())
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*sigma_noise_points")
        warnings.filterwarnings("ignore", ".*sigma_coef_points")
        fits = [
            ExhaustiveLinearRegression(inverse(np.geomspace(low, high, n)), COEF).fit(X, y) for n in (20, 300)
        ]
    assert_allclose(fits[0].log_likelihood_, fits[1].log_likelihood_, atol=0.01)


def test_duplicate_and_constant_columns():
    X, y = problem()
    X, y = scaled(np.column_stack([X, X[:, 0], np.full(40, 0.1)]), y)
    reg = ExhaustiveLinearRegression(NOISE, COEF).fit(X, y)
    assert_allclose(reg.feature_posteriors_[4:], [reg.feature_posteriors_[0], 0.5])


def test_bad_input():
    X, y = problem()
    reg = ExhaustiveLinearRegression(NOISE, COEF)
    for arguments, message in [
        ((2 * X, y), "not standardised"),
        ((X, y + 1), "not centred"),
        ((X, y[:-1]), "39 values"),
        ((np.where(X > 2, np.nan, X), y), "NaN"),
        (problem(100, 60), "past the limit of 29.*BayesianModelAveraging"),
    ]:
        with pytest.raises(ValueError, match=message):
            reg.fit(*arguments)
    with pytest.raises(ValueError, match="not fitted"):
        reg.predict(X, "full")
    with pytest.raises(ValueError, match="Unknown mode"):
        reg.fit(X, y).predict(X, "best")


@pytest.mark.parametrize("scaling", [True, False])
def test_the_scaler_takes_one_row_and_always_reports_the_deviation(scaling):
    X = np.random.default_rng(0).normal(5, 3, size=(20, 3))
    scaler = StandardScaler(2, scaling).fit(X)
    expected = (X[0] - X.mean(axis=0)) / (X.std(axis=0) if scaling else 1)
    assert_allclose(scaler.std, X.std(axis=0))
    assert_allclose(StandardScaler(1, scaling).fit(X[:, 0]).std, X[:, 0].std())
    assert_allclose(scaler.transform(X[0]), expected, strict=True)
    assert_allclose(scaler.restore(list(expected)), X[0], strict=True)
    table = pd.DataFrame(X, columns=list("abc"))
    row = StandardScaler(2, scaling).fit(table).transform(table.loc[0, list("cab")])
    assert_allclose(row[list("abc")], expected)
    with pytest.raises(ValueError, match="3 features"):
        scaler.transform(X[0, :2])
