"""Permutation importance against closed forms, scikit-learn and simulation."""

import itertools
import pickle
import signal
import subprocess
import sys
import time
import tracemalloc

import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import approximate_fit, drawn_text, simulated, tree
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special, stats
from sklearn import metrics as sk
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import bayesselect as bs
from bayesselect import PermutationImportance
from bayesselect.core.diagnostics import DiagnosticWarning, Severity

FEATURES = ["x1", "x2", "x3"]
MSE = "neg_mean_squared_error"
VARIANTS = [{}, {"conditional": True}, {"feature_clusters": "auto"}]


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
    model = LogisticRegression().fit(data[FEATURES].to_numpy(), data.y)
    weights = 1 + np.arange(200) % 3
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


def test_the_manuals_attributes():
    found = importance(metrics=[MSE, "r2"], n_repeats=4, feature_clusters={"rest": ["x2", "x3"]})
    assert [result["feature"] for result in found.results] == ["x1", "rest"] and found.tfdf is False
    result = found.results[0]
    assert list(result) == ["feature", "results", "mean", "std", "mean_rel_diff"]
    repeats = pd.DataFrame(result["results"])
    baseline = pd.Series(found.baseline)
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
    data = simulated(200)
    features = [*FEATURES, "g"]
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
    grid = bs.inverse(np.logspace(-1, 1, 40))
    X = scaled[FEATURES].to_numpy()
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
    clean = simulated(200).assign(x2=lambda d: (10 * d.x2).round(), x3=lambda d: (d.x3 > 0) * 1.0)
    features = [*FEATURES, "g"]
    model = make_pipeline(
        make_column_transformer((OneHotEncoder(), ["g"]), remainder="passthrough"), LinearRegression()
    )
    model.fit(clean[features], clean.y)
    data = clean.astype(
        {"x1": "double[pyarrow]", "x2": "Int64", "x3": "boolean", "g": "category", "y": "Float64"}
    )
    data = data.set_axis(np.arange(200) % 7).iloc[:, ::-1]
    before = data.copy()
    expected = importance(clean, model, features=features, conditional=conditional).to_frame()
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


@pytest.mark.parametrize("options", VARIANTS)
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
    with pytest.warns(DiagnosticWarning, match="clusters") as warned:
        plain = importance(data[1::2], model, "accuracy", features)
    (diagnostic,) = plain.diagnostics
    assert (diagnostic.code, diagnostic.severity) == ("redundant_features", Severity.WARNING)
    assert warned[0].filename == __file__ and diagnostic in repr(plain)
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


def in_library(data, library):
    """The same columns in polars or Arrow, in the opposite order."""
    columns = {name: data[name].tolist() for name in data.columns[::-1]}
    return pl.DataFrame(columns) if library == "polars" else pa.table(columns)


@pytest.mark.parametrize("options", VARIANTS)
@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_a_function_gets_tables_of_the_callers_library(library, options):
    data = simulated().assign(x3=lambda d: d.x2 + 0.1 * d.x3, w=1 + np.arange(120) % 3)
    features = [*FEATURES, "g"]
    level = data.g[0]
    functions = {
        "polars": lambda t: t.select(2 * pl.col("x1") - pl.col("x2") + (pl.col("g") == level)),
        "arrow": lambda t: pc.add(
            pc.subtract(pc.multiply(t["x1"], 2), t["x2"]), pc.equal(t["g"], level).cast(pa.float64())
        ),
    }
    options = options | {"features": features, "sample_weight": "w"}
    expected = importance(data, lambda t: 2 * t.x1 - t.x2 + (t.g == level), **options)
    found = importance(in_library(data, library), functions[library], **options)
    assert_frame_equal(found.to_frame(), expected.to_frame())
    assert found.feature_clusters == expected.feature_clusters


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_estimators_match_other_libraries_columns_by_name(library):
    data = simulated()
    features = [*FEATURES, "g"]
    columns = make_column_transformer(
        (OneHotEncoder(sparse_output=False), ["g"]), (StandardScaler(), FEATURES)
    )
    pipeline = make_pipeline(columns, LinearRegression()).set_output(transform="polars")
    pipeline.fit(in_library(data[features], "polars"), data.y)
    average = bs.BayesianModelAveraging(random_state=0).fit(data[features], data.y)
    by_name = LinearRegression().fit(data[FEATURES[::-1]], data.y)
    by_position = LinearRegression().fit(data[FEATURES].to_numpy(), data.y)
    for model, names in (
        (pipeline, features),
        (average, features),
        (by_name, FEATURES),
        (by_position, FEATURES),
    ):
        found = importance(in_library(data, library), model, features=names).to_frame()
        assert_frame_equal(found, importance(data, model, features=names).to_frame())
        assert list(found.index[:2]) == ["x1", "x2"]


def test_a_lazy_table_is_computed_once():
    shuffled_anew = (
        in_library(simulated(), "polars").lazy().map_batches(lambda t: t.sample(fraction=1, shuffle=True))
    )
    found = importance(shuffled_anew, lambda table: 2 * table["x1"] - 1.2 * table["x2"])
    assert_allclose(found.baseline[MSE], importance().baseline[MSE])


def test_a_polars_function_sees_the_callers_types_and_gaps():
    data = in_library(simulated(), "polars").with_columns(
        count=pl.when(pl.col("x1") > 0).then(pl.lit(1, pl.Int8)),
        level=pl.when(pl.col("x2") > 0).then(float("nan")).otherwise(0.0),
        day=pl.date(2020, 1, 1),
        g=pl.col("g").cast(pl.Categorical),
    )
    features = ["count", "level", "day", "g"]

    def model(table):
        assert table.schema == data[features].schema
        return table["count"].fill_null(-1) - table["level"].fill_nan(1)

    found = importance(data, model, features=features)
    assert_allclose(found.baseline[MSE], -sk.mean_squared_error(data["y"], model(data[features])))
    assert list(found.to_frame().index[:2]) == ["count", "level"]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("options", [{"n_repeats": 1000}, {"conditional": True}])
def test_the_multiprocessing_back_end_gives_the_serial_result(options):
    data = simulated(200)
    metrics = [MSE, "r2"] if "n_repeats" in options else [MSE, lambda y, p: np.abs(y - p).max()]
    serial = importance(data, lambda table: 2 * table.x1 - table.x2, metrics, **options)
    with joblib.parallel_config(backend="multiprocessing"):
        spread = importance(data, lambda table: 2 * table.x1 - table.x2, metrics, n_jobs=2, **options)
    assert spread.results == serial.results
    assert_frame_equal(spread.to_frame(), serial.to_frame(), check_exact=True)


@pytest.fixture
def in_the_foreground():
    """A background job inherits an ignored SIGINT."""
    inherited = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, inherited)


@pytest.mark.usefixtures("in_the_foreground")
@pytest.mark.parametrize("disguised", [False, True])
@pytest.mark.parametrize(("interrupted_call", "n_jobs"), [(0, None), (1, None), (2, None), (2, 2)])
def test_ctrl_c_is_a_keyboard_interrupt(interrupted_call, n_jobs, disguised):
    calls = itertools.count()
    handler = signal.getsignal(signal.SIGINT)

    def model(table):
        if next(calls) == interrupted_call:
            try:
                signal.raise_signal(signal.SIGINT)
                time.sleep(0.05)  # In a worker, lets the main thread take the signal
            except BaseException:
                if disguised:  # As compiled code does
                    raise SystemError("returned a result with an exception set") from None
                raise
        return linear(table)

    with pytest.raises(KeyboardInterrupt):
        importance(model=model, conditional=True, n_jobs=n_jobs)
    assert signal.getsignal(signal.SIGINT) is handler


def test_the_result_pickles_without_its_model():
    found = importance(model=lambda table: 2 * table.x1, metrics=[MSE, lambda y, p: np.abs(y - p).max()])
    restored = pickle.loads(pickle.dumps(found))
    assert restored.results == found.results and repr(restored) == repr(found)


def test_other_libraries_models_need_no_bayesian_stack():
    script = """
import sys
sys.modules.update(dict.fromkeys(["pymc", "pytensor", "bambi", "formulae", "arviz", "numba"]))
import pandas as pd
from bayesselect import PermutationImportance
data = pd.DataFrame({"x": range(20), "y": range(20)})
print(PermutationImportance(data, ["x"], "y", lambda table: table.x, "r2"))
"""
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "baseline 1" in printed.stdout, printed.stderr


@pytest.mark.parametrize("loss", [sk.mean_squared_error, lambda y, p: np.abs(y - p).mean()])
def test_a_loss_on_probabilities_is_a_loss_whatever_the_labels(loss):
    coded = simulated().assign(y=lambda d: (d.y > 0) * 1)
    labelled = coded.assign(y=np.where(coded.y, "yes", "no"))
    tables = [
        importance(data, lambda t: special.expit(linear(t)), loss).to_frame() for data in (coded, labelled)
    ]
    assert_frame_equal(*tables)
    assert tables[1].importance["x1"] > 0.1
