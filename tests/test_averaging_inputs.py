"""Inputs that users really bring."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import drawn_text, simulated
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from bayesselect import BayesianModelAveraging, feature_posterior, weight_diagram

any_prior = pytest.mark.parametrize("prior", ["zellner-siow", "g", "hyper-g", "bic"])
any_method = pytest.mark.parametrize("method", ["enumerate", "sample"])


def fit(data, weights=None, **options):
    return BayesianModelAveraging(random_state=0, **options).fit(data.drop(columns="y"), data.y, weights)


def assert_finite(bma, data):
    assert np.isfinite(bma.summary()).all(axis=None) and np.isfinite(bma.predict_interval(data)).all()


@pytest.mark.parametrize(
    "types",
    [
        {"x1": "Float64", "x2": "Int64", "x3": "boolean", "g": "string", "y": "Float64"},
        {"x1": "double[pyarrow]", "x2": "int64[pyarrow]", "x3": "bool[pyarrow]", "g": "string[pyarrow]"},
        {"x1": object, "x2": "int8", "x3": "category", "g": "category"},
    ],
)
def test_column_types_index_and_names(types):
    clean = simulated().assign(x2=lambda d: (10 * d.x2).round(), x3=lambda d: (d.x3 > 0) * 1.0)
    data = (
        clean.astype(types)
        .set_axis(np.random.default_rng(0).integers(0, 9, 120))
        .rename(columns={"x4": "à b"})
    )
    before = data.copy()
    assert_allclose(fit(data).summary(), fit(clean).summary())
    assert_frame_equal(data, before)


def test_read_only_arrays_units_and_means():
    data = simulated().drop(columns="g")
    X = data.drop(columns="y").to_numpy() * [1e-6, 1e6, 1, 1, 1] + [0, 0, 1e8, 0, 0]
    X.flags.writeable = False
    bma = BayesianModelAveraging().fit(X, data.y * 1e5 + 1e12)
    assert_allclose(bma.feature_posteriors_, fit(data).feature_posteriors_, atol=1e-6)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.assign(x2=["1,5", " 3", "n/a"] * 40), {}, "'x2' holds numbers as text.*'1,5'"),
        (lambda d: d.assign(x2=[1.5, 3, "n/a"] * 40), {}, "'x2' holds numbers as text.*'n/a'"),
        (lambda d: d.assign(id=[f"P{i}" for i in d.index]), {}, "'id' looks like an ID.*'P0'"),
        (lambda d: d.assign(store_id=d.index % 40), {}, "'store_id' looks like an ID.*0, 1, 2"),
        (
            lambda d: d.assign(x2=[f"{70 + 5 * v:.0f} kg" for v in d.x2]),
            {},
            "'x2' holds numbers as text.* kg'",
        ),
        (lambda d: pd.concat([d.assign(who=[f"P{i}" for i in d.index])] * 3), {}, "'who' has 120 labels"),
        (lambda d: d.assign(x2=d.x2.mask(d.index == 5)), {}, "'x2' has missing values .* rows 5"),
        (lambda d: d.assign(g=d.g.mask(d.index == 5)), {}, "'g' has missing values .* rows 5"),
        (lambda d: d.assign(x2=pd.Timestamp(0)), {}, "'x2' holds datetime"),
        (lambda d: d.assign(y=np.inf), {}, "y has infinity"),
        (lambda d: d.assign(y=0.1), {}, "y is constant"),
        (lambda d: d[:0], {}, "no rows"),
        (lambda d: d, {"weights": [1, 2]}, "sample_weight has 2 values"),
        (lambda d: d, {"keep": ["x9"]}, "keep names 'x9'"),
        (lambda d: d, {"prior": "flat"}, "Unknown prior 'flat'"),
        (lambda d: d, {"model_prior": 1.5}, "model_prior"),
        (lambda d: d, {"weight_type": "auto"}, "Unknown weight_type 'auto'"),
        (lambda d: d, {"g": 5}, 'only used with prior="g"'),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        fit(change(simulated()), **options)


def test_date_objects_and_masked_values_are_named():
    data = simulated().drop(columns="g")
    with pytest.raises(TypeError, match=r"'day' holds values such as datetime.date\(2020, 1, 1\)"):
        fit(data.assign(day=pd.date_range("2020", periods=120).date))
    X, y = data.drop(columns="y").to_numpy(), data.y.to_numpy()
    for pair in (np.ma.masked_greater(X, 2), y), (X, np.ma.masked_greater(y, 2)):
        with pytest.raises(ValueError, match="missing values"):
            BayesianModelAveraging().fit(*pair)


def test_sixty_features_are_not_enumerated():
    X = np.random.default_rng(0).normal(size=(100, 61))
    with pytest.raises(ValueError, match='limit of 36.*method="sample"'):
        BayesianModelAveraging(method="enumerate").fit(X[:, 1:], X[:, 0])


def test_a_large_factor_counts_in_the_choice_of_method():
    rng, group = np.random.default_rng(0), np.arange(900) % 300
    data = pd.DataFrame(rng.normal(size=(900, 28))).add_prefix("x").assign(g=pd.Categorical(group))
    data["y"] = data.x0 + 3 * rng.normal(size=300)[group] + rng.normal(size=900)
    small = fit(data[["x0", "x1", "g", "y"]], prior="bic")
    assert small.method_ == "enumerate" and small.feature_posteriors_[-1] > 0.99
    within = data[["x0", "y"]] - data[["x0", "y"]].groupby(group).transform("mean")
    large = fit(data, prior="bic", keep="g")
    assert large.method_ == "sample"
    assert_allclose([small.coef_[0], large.coef_[0]], np.polyfit(within.x0, within.y, 1)[0], atol=0.01)


def test_new_data():
    data = simulated()
    bma = fit(data)
    assert_allclose(bma.predict(data.iloc[[3], ::-1]), bma.predict(data)[[3]])
    assert bma.predict_interval(data[:1]).shape == (1, 2)
    with pytest.raises(ValueError, match="missing the columns 'x2'"):
        bma.predict(data.drop(columns="x2"))
    with pytest.raises(ValueError, match="unseen levels 'z'"):
        bma.predict(data.assign(g="z"))


@any_prior
@any_method
def test_duplicates_constants_and_an_empty_cell(prior, method):
    data = simulated().assign(twin=lambda d: d.x1, one=1.0, g=lambda d: pd.Categorical(d.g, list("azbc")))
    with (
        pytest.warns(UserWarning, match="Left out.*'one'"),
        pytest.warns(UserWarning, match="'x1', 'twin' are dup"),
    ):
        bma = fit(data, prior=prior, method=method)
    assert_finite(bma, data)
    assert_allclose(bma.summary().probability[["x1", "twin", "one"]], [0.5, 0.5, 0], atol=0.02)
    assert_allclose(bma.predict(data), fit(simulated(), prior=prior).predict(data), atol=0.06)


@any_prior
@any_method
def test_exact_fit_and_as_many_columns_as_rows(prior, method):
    data = simulated().assign(y=lambda d: 2 * d.x1 - d.x2)
    with pytest.warns(UserWarning, match="'x1', 'x2' fit y exactly"):
        bma = fit(data, prior=prior, method=method)
    assert_finite(bma, data)
    assert bma.top_models(1).features[0] == ("x1", "x2")
    low, high = bma.predict_interval(data).T
    assert ((low < data.y) & (data.y < high)).all()
    if prior != "g":  # A fixed g leaves at least 1 / (1 + g) of the variance as noise
        assert (high - low).max() < 1e-4
    few = simulated(5).drop(columns="g")
    with pytest.warns(UserWarning, match="at most 3 of the 5 columns"):
        assert_finite(fit(few, prior=prior, method=method), few)


def test_model_prior_counts_free_terms():
    # With g this small the data say nothing, and the posterior is the prior.
    models = fit(simulated().drop(columns=["x5", "g"]), prior="g", g=1e-12, keep=["x1", 1]).top_models(9)
    assert_allclose(models.sort_values("size").probability, [1 / 3, 1 / 6, 1 / 6, 1 / 3], atol=1e-7)


def test_weights():
    data, weights = simulated().drop(columns="g"), 10 ** np.random.default_rng(0).uniform(-1, 1, 120)
    bma = fit(data, weights, prior="bic", keep=range(5))
    X, root = np.c_[np.ones(120), data.drop(columns="y")], np.sqrt(weights)
    assert_allclose([bma.intercept_, *bma.coef_], np.linalg.lstsq(root[:, None] * X, root * data.y)[0])
    assert_allclose(fit(data, weights).summary(), fit(data, weights / 1000).summary())
    counts = np.ceil(weights)
    counted = fit(data, counts, weight_type="frequency")
    assert_allclose(counted.summary(), fit(data.loc[data.index.repeat(counts.astype(int))]).summary())
    assert not bma.notes_ and not counted.notes_
    assert_allclose(fit(data, counts).summary(), fit(data, counts / 7).summary())


@any_method
def test_evidence_beyond_floats(method):
    data = simulated(20_000)[["x1", "x3", "y"]]
    bma = fit(data, prior="g", method=method)
    expected = -19_999 / 2 * np.log1p(-(data.x1.corr(data.y) ** 2))
    assert expected > 1000
    assert_allclose(bma.log_inclusion_bf_[0], expected, rtol=0.002)
    assert_finite(bma, data[:5])


@pytest.mark.parametrize("plot", [feature_posterior, weight_diagram])
def test_names_are_shown_as_typed(plot):
    figure, _ = plot(fit(simulated().rename(columns={"x1": r"$\cost_<b>$"})))
    assert r"$\cost_<b>$" in drawn_text(figure)
    plt.close(figure)
