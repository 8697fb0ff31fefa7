"""Conditional importance and clusters, under hard kinds of dependence and with gaps."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.ensemble import HistGradientBoostingRegressor

from bayesselect import PermutationImportance
from test_support.dependent_features import fitted_case, p_values, rejections

pytestmark = pytest.mark.filterwarnings("ignore::bayesselect.core.diagnostics.DiagnosticWarning")


def importance(data, model, **options):
    features = [name for name in data.columns if name != "y"]
    options = {"conditional": True, **options}
    return PermutationImportance(data, features, "y", model, "neg_mean_squared_error", **options)


@pytest.mark.slow
def test_the_linear_case_holds_its_level():
    null, real = rejections("linear", 100)
    assert null <= 0.08 and real > 0.9
    assert rejections("linear", 20, conditional=False)[0] > 0.2


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["step", "sine", "product", "spread", "factor", "gaps"])
def test_a_null_function_of_real_features_is_seldom_significant(shape):
    null, real = rejections(shape, 30)
    assert null <= 0.1 and real > 0.9


@pytest.mark.parametrize("shape", ["step", "sine"])
def test_only_plain_permutation_credits_a_stand_in(shape):
    model, data = fitted_case(shape, seed=0)
    null, real = p_values(model, data)
    assert real < 0.05 < null
    assert p_values(model, data, conditional=False)[0] < 0.05


@pytest.mark.parametrize("mean", [lambda X: X[:, 0], lambda X: np.sin(5 * X[:, 0]), lambda X: X.sum(1) / 4])
def test_importance_is_twice_the_conditional_variance(mean):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 15))
    own = 0.3 * rng.normal(size=3000)
    data = pd.DataFrame(X).add_prefix("z").assign(x=mean(X) + own, y=mean(X) + own)
    found = importance(data, lambda table: table.x).to_frame()
    assert_allclose(found.importance["x"], 2 * own.var(), rtol=0.05)


def test_what_a_factor_of_many_levels_determines_has_no_importance():
    rng = np.random.default_rng(0)
    county = rng.integers(60, size=600)
    data = pd.DataFrame({"county": pd.Categorical(county), "soil": rng.normal(size=60)[county]})
    data["y"] = data.soil + rng.normal(size=600)
    assert importance(data, lambda table: table.soil).to_frame().importance["soil"] == 0


def with_gaps(seed, rows=400):
    """`echo` repeats `number`, and only the gaps of `flag` matter."""
    rng = np.random.default_rng(seed)
    number, noise, flag, blur = rng.normal(size=(4, rows))
    label = rng.choice(["p", "q", "r"], rows)
    data = pd.DataFrame({"number": number, "echo": number + 0.3 * blur, "label": label, "flag": flag})
    data = data.mask(rng.random(data.shape) < 0.15).astype({"label": "category"})
    return data.assign(y=data.number.fillna(0) + (data.label == "p") + 2 * data.flag.isna() + 0.3 * noise)


@pytest.mark.parametrize("seed", range(3))
def test_gaps_in_numbers_and_labels(seed):
    train = with_gaps(seed + 100)
    model = HistGradientBoostingRegressor(max_iter=15, learning_rate=0.3).fit(
        train.drop(columns="y"), train.y
    )
    data = with_gaps(seed)
    before = data.copy()
    found = importance(data, model).to_frame()
    assert (found.p_value[["number", "label", "flag"]] < 0.001).all()
    assert abs(found.importance["echo"]) < 0.1 * found.importance["number"]
    assert_frame_equal(importance(data, model, n_jobs=2).to_frame(), found, check_exact=True)
    for conditional in False, True:
        clustered = importance(data, model, feature_clusters="auto", conditional=conditional)
        assert clustered.feature_clusters == {"number + echo": ["number", "echo"]}
        assert clustered.to_frame().p_value["number + echo"] < 0.001
    assert_frame_equal(data, before)


def test_every_kind_of_gap_gives_the_same_result():
    def model(table):
        return np.nan_to_num(table["number"].to_numpy()) + [label == "p" for label in table["label"]]

    data = with_gaps(0, rows=150)
    expected = importance(data, model).to_frame()
    for other in data.astype({"label": object, "echo": "Float64"}), pl.from_pandas(data):
        assert_frame_equal(importance(other, model).to_frame(), expected)


@pytest.mark.parametrize("rows", [3, 8, 40])
def test_few_rows_and_degenerate_columns(rows):
    rng = np.random.default_rng(rows)
    data = pd.DataFrame(rng.normal(size=(rows, 12))).add_prefix("x")
    data = data.assign(twin=data.x1, constant=1, empty=np.nan, once=data.x2.where(data.index == 0), y=data.x0)
    found = importance(data, lambda table: table.x0).to_frame()
    assert np.isfinite(found.importance).all() and (found.importance.drop("x0") == 0).all()
    for columns in ["x0", "y"], ["x0", "constant", "y"]:
        assert importance(data[columns], lambda table: table.x0).to_frame().importance["x0"] > 0


@pytest.mark.slow
def test_a_wave_is_found_among_correlated_columns_of_many_rows():
    rng = np.random.default_rng(0)
    a, blur, own, noise = rng.normal(size=(4, 30_000))
    data = pd.DataFrame({"near": a + 0.1 * blur, "a": a, "x": np.sin(5 * a) + 0.1 * own})
    found = importance(data.assign(y=np.sin(5 * a) + 0.3 * noise), lambda table: table.x).to_frame()
    assert found.p_value["x"] > 0.01
