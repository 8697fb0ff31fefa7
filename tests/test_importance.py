"""Permutation importance against closed forms, scikit-learn and simulation."""

import itertools
import tracemalloc

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import approximate_fit, drawn_text, simulated, tree
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import bayesselect as bs
from bayesselect import PermutationImportance

FEATURES, MSE = ["x1", "x2", "x3"], "neg_mean_squared_error"


def linear(table):
    return 2 * table.x1 - 1.2 * table.x2


def importance(data=None, model=linear, metrics=MSE, features=FEATURES, **options):
    return PermutationImportance(
        simulated() if data is None else data, features, "y", model, metrics, **options
    )


def test_least_squares_closed_form():
    data = simulated(500).assign(x2=lambda d: d.x2 + d.x1)
    model = LinearRegression().fit(data[FEATURES], data.y)
    parts = data[FEATURES] * model.coef_
    for clusters, name, block in (None, "x1", ["x1"]), ({"both": ["x1", "x2"]}, "both", ["x1", "x2"]):
        found = importance(data, model, sk.mean_squared_error, n_repeats=400, feature_clusters=clusters)
        assert_allclose(
            found.to_frame().importance[name], 2 * parts[block].sum(axis=1).var(ddof=0), rtol=0.01
        )


@pytest.mark.parametrize("classes", [2, 3])
def test_agrees_with_scikit_learn(classes):
    data = simulated(200).assign(y=lambda d: pd.qcut(d.y, classes, labels=list("pqr")[:classes]).astype(str))
    model, weights = LogisticRegression().fit(data[FEATURES].to_numpy(), data.y), 1 + np.arange(200) % 3
    names = ["accuracy", "neg_log_loss", "f1_macro", "roc_auc" if classes == 2 else "roc_auc_ovr"]
    found = importance(data, model, names, n_repeats=30, sample_weight=weights)
    X = data[FEATURES].to_numpy()
    peer = permutation_importance(
        model, X, data.y, scoring=names, n_repeats=30, sample_weight=weights, random_state=0
    )
    for name in names:
        assert_allclose(found.baseline[name], sk.get_scorer(name)(model, X, data.y, sample_weight=weights))
        gap = found.to_frame(name).importance[FEATURES] - peer[name].importances_mean
        assert (gap.abs() <= 4 * peer[name].importances_std * np.sqrt(2 / 30)).all()


def false_alarms(conditional, simulations=200, rows=200):
    """How often a null feature, and the real one that it is correlated with, are significant at 5%."""
    rng, hits = np.random.default_rng(0), []
    for seed in range(simulations):
        real, own, noise = rng.normal(size=(3, 2 * rows))
        data = pd.DataFrame({"null": 0.8 * real + 0.6 * own, "real": real, "y": real + noise})
        model = HistGradientBoostingRegressor(max_iter=25, max_features=0.5, random_state=0)
        model.fit(data[["null", "real"]][:rows], data.y[:rows])
        found = importance(data[rows:], model, features=["null", "real"], conditional=conditional, rng=seed)
        hits.append(found.to_frame().p_value[["null", "real"]] < 0.05)
    return np.mean(hits, axis=0)


@pytest.mark.slow
def test_conditional_test_holds_its_level():
    null, real = false_alarms(conditional=True)
    assert null <= 0.08 and real > 0.9 and false_alarms(conditional=False, simulations=40)[0] > 0.2


def test_the_manuals_attributes():
    found = importance(metrics=[MSE, "r2"], n_repeats=4, feature_clusters={"rest": ["x2", "x3"]})
    assert [result["feature"] for result in found.results] == ["x1", "rest"] and found.tfdf is False
    result = found.results[0]
    assert list(result) == ["feature", "results", "mean", "std", "mean_rel_diff"]
    repeats, baseline = pd.DataFrame(result["results"]), pd.Series(found.baseline)
    assert repeats.shape == (4, 2) and "x1" in repr(found)
    expected = [repeats.mean(), repeats.std(ddof=0), repeats.mean() / baseline - 1]
    assert_allclose(pd.DataFrame([result["mean"], result["std"], result["mean_rel_diff"]]), expected)


def test_several_metrics_share_each_prediction():
    calls = [[], []]
    for seen, metrics in zip(calls, [MSE, [MSE, "r2", sk.max_error]]):
        importance(model=lambda table, seen=seen: seen.append(len(table)) or linear(table), metrics=metrics)
    assert calls[0] == calls[1]


def test_a_function_that_cannot_be_stacked():
    data = simulated()
    assert_frame_equal(
        importance(model=lambda t: linear(t).to_numpy() + np.zeros(120)).to_frame(),
        importance(data).to_frame(),
    )


def test_our_own_models():
    data, features = simulated(200), [*FEATURES, "g"]
    model, idata = approximate_fit("y ~ x1 + x2 + x3 + g", data)
    ppi = bs.ProjectionPredictive(model, idata)
    ppi.project()
    bma = bs.BayesianModelAveraging(random_state=0).fit(data[features], data.y)
    test = simulated(300, seed=1)
    found = [
        importance(test, each, ["log_score", MSE], features) for each in [(model, idata), ppi.select(), bma]
    ]
    mean = model.predict(idata, data=test, inplace=False).posterior["mu"]
    density = stats.norm.pdf(test.y.values, mean, idata.posterior["sigma"].values[..., None]).mean(
        axis=(0, 1)
    )
    assert_allclose(found[0].baseline["log_score"], np.log(density).mean())
    assert not found[1].to_frame().loc["x3", ["importance", "ci_low", "ci_high"]].any()
    for each, name in itertools.product(found, ["log_score", MSE]):
        table = each.to_frame(name)[:3]
        assert list(table.index) == ["x1", "x2", "g"]
        assert ((table.ci_low < table.importance) & (table.importance < table.ci_high)).all()
    scaled = data.assign(y=data.y - data.y.mean(), **{x: stats.zscore(data[x]) for x in FEATURES})
    grid, X = bs.inverse(np.logspace(-1, 1, 40)), scaled[FEATURES].to_numpy()
    for estimator in (
        bs.ExhaustiveLinearRegression(grid, grid),
        bs.LinearRegression(1, 1),
        bs.BayesianModelAveraging(),
    ):
        renamed = scaled.rename(columns=dict(zip(FEATURES, "abc")))
        assert list(
            importance(renamed, estimator.fit(X, scaled.y), features=list("abc")).to_frame().index
        ) == list("abc")


def test_bambi_labels_and_a_family_beyond_our_adapter():
    data = simulated().assign(y=lambda d: np.where(d.y > 0, "yes", "no"))
    model, idata = approximate_fit("y ~ x1 + x2 + x3", data, "bernoulli")
    found = importance(data, (model, idata), ["log_score", "accuracy", "roc_auc", "neg_log_loss"])
    no = (
        model.predict(idata, inplace=False).posterior["p"].mean(["chain", "draw"]).values
    )  # The first level is success
    expected = [((no > 0.5) == (data.y == "no")).mean(), sk.roc_auc_score(data.y == "no", no)]
    assert_allclose([found.baseline["accuracy"], found.baseline["roc_auc"]], expected)
    assert_allclose(found.baseline["log_score"], found.baseline["neg_log_loss"])
    data = simulated()
    model = type(model)("y ~ x1 + x2", data, family="laplace")
    found = importance(
        data, (model, tree(model, np.tile([0, 2, -1.2], (4, 1)), b=np.ones(4))), "log_score", n_repeats=2
    )
    assert_allclose(found.baseline["log_score"], stats.laplace.logpdf(data.y - linear(data)).mean())


@pytest.mark.parametrize("conditional", [False, True])
def test_types_index_units_and_workers(conditional):
    clean, features = (
        simulated(200).assign(x2=lambda d: (10 * d.x2).round(), x3=lambda d: (d.x3 > 0) * 1.0),
        [*FEATURES, "g"],
    )
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough"), LinearRegression()
    )
    model.fit(clean[features], clean.y)
    data = clean.astype(
        {"x1": "double[pyarrow]", "x2": "Int64", "x3": "boolean", "g": "category", "y": "Float64"}
    )
    data = data.set_axis(np.arange(200) % 7).iloc[:, ::-1]
    before, expected = (
        data.copy(),
        importance(clean, model, features=features, conditional=conditional).to_frame(),
    )
    assert_frame_equal(
        importance(data, model, features=features, conditional=conditional, n_jobs=2).to_frame(), expected
    )
    assert_frame_equal(data, before)
    found = importance(
        clean.assign(x1=1e8 + 1e6 * clean.x1),
        lambda t: model.predict(t.assign(x1=(t.x1 - 1e8) / 1e6)),
        features=features,
        conditional=conditional,
    )
    assert_frame_equal(found.to_frame(), expected, rtol=1e-4)


def test_ignored_column_and_zero_baseline():
    data = simulated().assign(y=linear)
    found = importance(
        data, lambda table: table.to_numpy() @ [[2], [-1.2], [0]], [sk.mean_squared_error, sk.max_error]
    )
    for name in found.baseline:
        assert found.baseline[name] < 1e-15 and list(found.to_frame(name).loc["x3"]) == [0, 0, 1]
    exact = importance(data)
    assert exact.results[0]["mean_rel_diff"] == exact.results[0]["mean"]
    assert not any("inf" in text or "nan" in text for text in drawn_text(exact.plot(MSE)))


@pytest.mark.parametrize("options", [{}, {"conditional": True}, {"feature_clusters": "auto"}])
def test_a_models_reliance_on_an_id_is_shown(options):
    data = simulated().assign(id=np.arange(120), y=lambda d: d.id + d.x1)
    found = PermutationImportance(data, ["x1", "id"], "y", lambda table: table.id + table.x1, "r2", **options)
    assert found.to_frame().importance["id"] > 1


def test_text_labels_need_a_positive_class_for_f1():
    data = simulated().assign(y=lambda d: np.where(d.x1 > 0, "yes", "no"))

    def model(table):
        return np.where(table.x1 > 0, "yes", "no")

    with pytest.raises(ValueError, match=r"make_scorer\(f1_score, pos_label='yes'\)"):
        importance(data, model, "f1")
    found = importance(data, model, {"f1": sk.make_scorer(sk.f1_score, pos_label="yes")})
    assert found.baseline == {"f1": 1} and found.to_frame().importance["x1"] > 0.3


def test_probabilities_from_a_function():
    data = simulated().assign(y=lambda d: np.select([d.x1 < -0.5, d.x1 < 0.5], ["a", "b"], "c"))
    found = importance(
        data,
        lambda t: special.softmax(9 * np.c_[-t.x1, 0.5 + 0 * t.x1, t.x1], axis=1),
        ["accuracy", sk.log_loss],
    )
    assert found.baseline["accuracy"] == 1 and found.to_frame("log_loss").importance["x1"] > 1


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (None, {"features": ["x1", "y"]}, "target 'y' is among the features"),
        (None, {"features": ["x1", "x9"]}, "missing the columns 'x9'"),
        (None, {"feature_clusters": {"a": ["x1"], "b": ["x1", "x2"]}}, "'x1' is in two clusters"),
        (None, {"feature_clusters": "all"}, "Unknown feature_clusters"),
        (None, {"metrics": "mse"}, "Unknown metric 'mse'"),
        (None, {"metrics": "log_score"}, "needs a Bayesian model"),
        (None, {"metrics": sk.cohen_kappa_score}, "'cohen_kappa_score' cannot score the model"),
        (None, {"n_repeats": 0}, "n_repeats"),
        (None, {"n_repeats": 10**7}, "past the limit"),
        (None, {"sample_weight": [1, 2]}, "sample_weight has 2 values"),
        (lambda d: d.assign(x1=d.x1.mask(d.index == 4)), {}, "'x1' has missing values .* rows 4"),
        (lambda d: d.assign(x2=["1,5", " 3", "n/a"] * 40), {}, "'x2' holds numbers as text.*'1,5'"),
        (lambda d: d.assign(x3=[f"P{i}" for i in d.index]), {"conditional": True}, "'x3' looks like an ID"),
        (lambda d: d.assign(y=np.inf), {}, "'y' has infinity"),
        (lambda d: d.assign(y=1), {}, "'y' is constant"),
        (lambda d: d[:0], {}, "no rows"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        importance(change(simulated()) if change else None, **options)


def test_redundant_columns_point_to_clusters():
    data = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "y"})
    features = list(data.columns[:-1])
    model = RandomForestClassifier(30, random_state=0).fit(data[features][::2], data.y[::2])
    with pytest.warns(UserWarning, match="clusters"):
        plain = importance(data[1::2], model, "accuracy", features)
    clustered = importance(data[1::2], model, "accuracy", features, feature_clusters="auto")
    assert clustered.to_frame().importance.max() > 5 * plain.to_frame().importance.max()
    assert any(
        {"mean radius", "mean area"} <= set(members) for members in clustered.feature_clusters.values()
    )


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("limits", [{}, {"xmin": -12, "xmax": -1}, {"xmin": -5}])
def test_labels_stay_clear_and_as_typed(side, limits):
    name = r"$\cost_<b>$ and a rather long name"
    found = importance(simulated().rename(columns={"x3": name}), features=["x1", "x2", name])
    figure = found.plot(
        MSE, **limits, ascending=False, annotations_alignment=side, show_std=True, rainbow=True
    )
    assert name in drawn_text(figure) and name in drawn_text(found.plot_dendrogram())
    figure.draw_without_rendering()
    ax = figure.axes[0]
    markers = ax.transData.transform(ax.containers[1].lines[0].get_xydata())
    for label, tick in zip(ax.texts, ax.get_yticklabels()):
        box = label.get_window_extent()
        assert box.x0 > tick.get_window_extent().x1 > 0 and box.x1 < figure.bbox.x1
        assert not any(box.padded(3).contains(*marker) and ax.bbox.contains(*marker) for marker in markers)
    plt.close("all")


def test_memory_at_200_000_rows():
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200_000, 30))).add_prefix("x")
    data["y"] = linear(data) + data.x0
    tracemalloc.start()
    importance(data, features=list(data.columns[:-1]), n_repeats=3)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2 * data.memory_usage().sum() + 50e6
