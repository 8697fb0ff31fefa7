"""The one-call analysis."""

import logging
import pickle
import subprocess
import sys
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import drawn_text, simulated
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy.special import expit
from sklearn.linear_model import PoissonRegressor
from threadpoolctl import threadpool_info

from bayesselect import ProjectionSelector, select
from bayesselect.core.diagnostics import Diagnostic, DiagnosticWarning, Severity

GRADES = ["low", "mid", "high"]
OTHER_LIBRARIES = pytest.mark.parametrize("convert", [pl.from_pandas, pa.table], ids=["polars", "arrow"])


def test_a_continuous_target():
    data = simulated(200).assign(twin=lambda d: d.x1 + 0.4 * d.x5, one=1.0)
    report = select(data, "y")
    assert report.selected == ["x1", "x2", "g"]
    assert list(report.table) == [
        "selected",
        "rank",
        "folds",
        "probability",
        "log10_bf",
        "importance",
        "se",
        "p_value",
    ]
    assert (report.table.loc[report.selected, ["folds", "probability"]] > 0.5).all(axis=None)
    assert report.table.importance["one"] == 0 and "'one'" in repr(report)
    assert any("x1" in note and "stand in" in note and "twin" in note for note in report.findings)
    new = simulated(500, seed=1)
    assert (
        (report.submodel.predict(new[report.selected]).mean(["chain", "draw"]) - new.y.values) ** 2
    ).mean() < 1.15


def test_noise_selects_nothing_but_what_is_kept(tmp_path):
    data = simulated().assign(y=np.random.default_rng(5).normal(size=120))
    report = select(data, "y")
    assert report.selected == [] and "No variable" in report.to_html(tmp_path / "page.html").read_text()
    assert select(data, "y", features=["x3", "x4", "g"], keep="x4").selected == ["x4"]


def test_types_index_units_and_names(tmp_path):
    clean, name = simulated().assign(x3=lambda d: (d.x3 > 0) * 1.0), r"$\cost/à_<b>$"
    data = clean.assign(x1=1e8 + 1e6 * clean.x1, x2=1e-6 * clean.x2).set_axis(np.arange(120) % 5)
    data = data.astype({"x1": "Float64", "x2": "double[pyarrow]", "x3": "boolean", "g": "category"}).rename(
        columns={"x1": name}
    )
    before, report = data.copy(), select(data, "y")
    assert report.selected == [name, "x2", "g"]
    columns = ["folds", "probability", "log10_bf"]
    assert_allclose(report.table[columns][:3], select(clean, "y").table[columns][:3], atol=1e-5)
    assert_frame_equal(data, before)
    assert_frame_equal(report.table, select(data, "y").table)
    assert name in drawn_text(report.plot()) and len(report.submodel.idata.posterior) == 5
    for text in report.to_html(tmp_path / "page.html").read_text(encoding="utf-8"), report._repr_html_():
        assert "&lt;b&gt;" in text and "<b>" not in text and "http" not in text.split("base64")[0]


def test_importance_does_not_depend_on_a_variables_place_in_a_wide_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1000, 45))).add_prefix("x")
    data["y"] = data.x0 + data.x25 + data.x44 + rng.normal(size=1000)
    table = select(data, "y", progressbar=False).table
    real = table.loc[["x0", "x25", "x44"]]
    assert (abs(real.importance - 1) < 3 * real.se).all()  # In unit noise, an effect of 1 is worth 1 a row
    assert table.importance.drop(real.index).abs().max() < 0.01


def test_a_column_that_numbers_the_sorted_rows_is_set_aside_unless_it_is_named():
    data = simulated().sort_values("y").assign(case=range(1, 121))
    assert select(data, "y").columns.role["case"] == "set aside"
    assert select(data, "y", features=["x1", "case"]).selected[0] == "case"


def test_names_that_the_posterior_also_uses_lose_no_variable():
    data = simulated().rename(columns={"x1": "sigma", "x2": "sigma_", "x3": "g_dim"})
    posterior = select(data, "y", keep="g_dim").submodel.idata.posterior
    assert set(posterior.data_vars) == {"Intercept", "sigma", "sigma_", "sigma__", "g_dim", "g"}


def test_the_target_is_a_name():
    data = simulated()
    with pytest.raises(TypeError, match=r"by its name.*not by a Series"):
        select(data, data.y)


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda d: d.drop(columns="y"), {}, "missing the columns 'y'"),
        (lambda d: d, {"features": ["x1", "y"]}, "among the features"),
        (lambda d: d, {"keep": ["x9"]}, "keep names 'x9'"),
        (lambda d: d, {"family": "normal"}, "Unknown family 'normal'"),
        (lambda d: d, {"family": "gamma"}, "needs positive values"),
        (lambda d: d.assign(y=1), {}, "constant"),
        (lambda d: d.assign(y=d.g), {"family": "gaussian"}, 'family="categorical"'),
        (lambda d: d.assign(y=d.g), {"family": "cumulative"}, "ordered=True"),
        (lambda d: d.assign(y=np.nan), {}, "has no values"),
        (lambda d: d.assign(e=d.index % 2 + 1, y=d.y.abs()), {"event": "e"}, "cause=2"),
        (lambda d: d.assign(w=-1.0), {"weights": "w"}, "must not be negative"),
        (lambda d: d, {"groups": "g", "order": "g"}, "two roles"),
        (lambda d: d, {"order": "g"}, "numbers or dates"),
        (lambda d: d.assign(t=1.0), {"exposure": "t"}, "needs counts"),
        (lambda d: d.assign(x2=np.inf), {}, "'x2' has infinity"),
        (lambda d: d.assign(id=[f"P{i}" for i in d.index]), {"keep": "id"}, "'id', which is an ID"),
        (lambda d: d.rename(columns={"x1": 1, "x2": "1"}), {}, "1, '1' have names that read alike"),
        (lambda d: d[:0], {}, "no rows"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        select(change(simulated()), "y", **options)


OUTCOMES = {
    "bernoulli": lambda eta, rng: pd.qcut(1.5 * eta + rng.logistic(size=len(eta)), 2, ["no", "yes"]),
    "categorical": lambda eta, rng: pd.qcut(1.5 * eta + rng.logistic(size=len(eta)), 3, GRADES),
    "cumulative": lambda eta, rng: pd.qcut(1.5 * eta + rng.logistic(size=len(eta)), 3, GRADES),
    "poisson": lambda eta, rng: rng.poisson(np.exp(1 + 0.6 * eta)),
    "negativebinomial": lambda eta, rng: rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.6 * eta))),
    "gamma": lambda eta, rng: rng.gamma(2, 500 * np.exp(0.6 * eta)),
    "lognormal": lambda eta, rng: rng.lognormal(5 + 0.6 * eta, 0.7),
    "beta": lambda eta, rng: rng.beta(10 * expit(0.6 * eta - 0.5), 10 * expit(0.5 - 0.6 * eta)),
    "t": lambda eta, rng: 3 + eta + rng.standard_t(3, len(eta)),
}


def outcome_table(family, seed=0):
    """The target rises with x1, falls with x2, and depends on nothing else."""
    data = simulated(250, seed).assign(one=1.0)
    return data.assign(y=OUTCOMES[family](data.x1 - data.x2, np.random.default_rng(100 + seed)))


def codes(report):
    return {note.code for note in report.diagnostics if note.severity >= Severity.WARNING}


@pytest.mark.parametrize(
    ("family", "seed"),
    [
        pytest.param(family, seed, marks=[] if (family, seed) == ("bernoulli", 0) else pytest.mark.slow)
        for family in OUTCOMES
        for seed in range(2)
    ],
)
def test_every_family_finds_the_true_variables(family, seed):
    data = outcome_table(family, seed)
    report = select(data, "y", family=family, random_seed=seed, progressbar=False)
    # In these two samples x4 gains more than its price.
    by_chance = {"x4"} if (family, seed) in [("categorical", 0), ("negativebinomial", 1)] else set()
    assert set(report.selected) == {"x1", "x2", *by_chance}
    assert "sampling_error" not in codes(report) and "'one'" in repr(report)
    assert report.table.probability[:2].min() > 0.99 and report.table.log10_bf[:2].min() > 2
    predicted = report.submodel.predict(pd.DataFrame({"x1": [-2, 2], "x2": 0, "x4": 0})).mean(
        ["chain", "draw"]
    )
    predicted = predicted.sel(y_dim="high") if "y_dim" in predicted.dims else predicted
    predicted = np.exp(predicted) if family == "lognormal" else predicted  # Its parameter is the log's mean
    assert predicted[1] > 3 * predicted[0]
    assert_survives_pickling(report, data)


@pytest.mark.parametrize(
    ("family", "labels"),
    [
        (None, pd.CategoricalDtype(["yes", "no"])),
        pytest.param(
            "categorical", pd.CategoricalDtype(["mid", "unused", "low", "high"]), marks=pytest.mark.slow
        ),
        pytest.param("categorical", str, marks=pytest.mark.slow),
        pytest.param("cumulative", pd.CategoricalDtype(GRADES, ordered=True), marks=pytest.mark.slow),
    ],
)
def test_the_report_and_the_projection_mean_the_same_classes(family, labels):
    data = outcome_table(family or "bernoulli")
    data["y"] = data.y.astype(str).astype(labels)
    report = select(data, "y", family=family, progressbar=False)
    expected = pd.DataFrame(report.predict_proba(data), columns=report.classes)
    predicted = report.projection[-1].predict(data).mean(["chain", "draw"]).to_pandas()
    assert_allclose(predicted, expected[predicted.columns if family else "yes"], atol=0.03)


def test_two_fractions_are_two_classes():
    data = outcome_table("bernoulli").assign(y=lambda d: np.where(d.y == "yes", 1.5, 0.5))
    report = select(data, "y", progressbar=False)
    assert set(report.selected) == {"x1", "x2"} and list(report.classes) == [0.5, 1.5]


def test_two_values_can_be_taken_as_numbers():
    data = outcome_table("bernoulli").assign(y=lambda d: (d.y == "yes") * 1)
    with warnings.catch_warnings(action="error"):
        report = select(data, "y", family="gaussian")
    assert set(report.selected) == {
        "x1",
        "x2",
    } and "gaussian family was used, with the identity link" in repr(report)
    assert "Classifier" not in repr(report)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_counts_near_a_hundred_thousand(seed):
    data = simulated(200, seed)
    data["y"] = np.random.default_rng(100 + seed).poisson(1e5 * np.exp(0.2 * data.x1 - 0.003 * data.x2))
    report = select(data, "y", family="poisson", progressbar=False)
    assert report.selected == ["x1", "x2"] and not codes(report)
    peer = PoissonRegressor(alpha=0, solver="newton-cholesky").fit(data[["x1", "x2"]], data.y)
    means = [report.submodel.idata.posterior[name].mean() for name in report.selected]
    assert_allclose(means, peer.coef_, atol=5e-5)  # A quarter of a standard error


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("family", "classes"), [("bernoulli", 2), ("categorical", 3), ("cumulative", 3)])
def test_separated_classes(family, classes, seed):
    data = simulated(150, seed).assign(y=lambda d: pd.qcut(d.x1 - d.x2, classes, labels=False))
    report = select(data, "y", family=family, progressbar=False)
    assert set(report.selected) == {"x1", "x2"}
    assert np.isfinite(report.table.drop(columns="selected").to_numpy(float)).all()


@pytest.mark.slow
def test_no_family_loads_pymc():
    code = """
import sys, numpy as np, pandas as pd, bayesselect as bs
data = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=list("aby"))
bs.select(data.assign(y=data.a + data.y > 0), "y")
bs.ProjectionSelector("poisson").fit(data[["a", "b"]], np.exp(data.a).round())
print({"bambi", "pymc", "pytensor"} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_copy_of_a_binary_target_is_the_only_warning():
    data = simulated().assign(y=lambda d: d.y > 0, outcome=lambda d: d.y.map({True: "good", False: "bad"}))
    with pytest.warns(DiagnosticWarning, match=r"'outcome' predicts y almost exactly") as caught:
        assert select(data, "y", progressbar=False).selected == ["outcome"]
    assert len(caught) == 1


def fit_selector(data, target):
    return ProjectionSelector().fit(data.drop(columns=target), data[target])


@pytest.mark.parametrize("call", [select, fit_selector])
def test_both_entry_points_warn_of_a_copy_and_of_nothing_milder(call):
    data = simulated().assign(one=1.0)
    with warnings.catch_warnings(action="error"):
        call(data.assign(y=data.y.mask(data.index == 7, 60)), "y")
    with pytest.warns(DiagnosticWarning) as caught:
        call(data.assign(copy=3 * data.y), "y")
    assert [warning.message.diagnostic.code for warning in caught] == ["exact_fit"]
    assert caught[0].filename == __file__


def test_findings_and_diagnostics_have_codes():
    data = simulated().assign(y=lambda d: d.y.mask(d.index == 7, 11), one=1.0)
    report = select(data, "y", family="gaussian", linear=True)
    assert all(isinstance(note, Diagnostic) for note in report.findings + report.diagnostics)
    assert "family" in [note.code for note in report.diagnostics]
    assert len(set(report.diagnostics)) == len(report.diagnostics)


def test_a_variable_kept_by_position_is_not_questioned():
    data = simulated()
    by_name = select(data, "y", keep=["x4"])
    assert select(data, "y", keep=[list(data).index("x4")]).findings == by_name.findings


def assert_survives_pickling(report, data):
    copy = pickle.loads(pickle.dumps(report))
    assert repr(copy) == repr(report)
    assert [note.code for note in copy.diagnostics] == [note.code for note in report.diagnostics]
    assert copy.submodel.predict(data).equals(report.submodel.predict(data))


def test_a_report_pickles():
    data = simulated()
    assert_survives_pickling(select(data, "y"), data)


@OTHER_LIBRARIES
def test_other_tables_give_the_pandas_report(convert):
    data = simulated()
    expected = select(data, "y")
    report = select(convert(data), "y")
    assert_frame_equal(report.table, expected.table)
    assert repr(report) == repr(expected)
    new = simulated(10, seed=1)[expected.selected[::-1]]
    assert_allclose(report.submodel.predict(convert(new)), expected.submodel.predict(new))


def global_state():
    levels = [logging.getLogger(name).level for name in ("", "pymc", "bambi")]
    return list(warnings.filters), levels, [pool["num_threads"] for pool in threadpool_info()]


@pytest.mark.parametrize("binary", [False, pytest.param(True, marks=pytest.mark.slow)])
def test_four_threads_change_no_setting_and_no_answer(binary):
    tables = [simulated(seed=seed) for seed in range(4)]
    if binary:
        tables[:2] = [data.assign(y=data.y > 0) for data in tables[:2]]

    def analyse(data):
        return select(data, "y", progressbar=False)

    alone = [analyse(data) for data in tables]
    before = global_state()
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(analyse, tables))
    assert global_state() == before
    for report, expected in zip(together, alone):
        assert_frame_equal(report.table, expected.table)


def long_table(rows):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, 4)), columns=list("abcd"))
    return data.assign(y=data.a - 0.1 * data.c + rng.normal(size=rows))


@pytest.mark.slow
def test_half_a_million_and_one_rows():
    report = select(long_table(500_001), "y", progressbar=False)
    assert report.selected == ["a", "c"]
    assert all(note.severity == Severity.INFO for note in report.diagnostics)
    assert_allclose(report.submodel.idata.posterior["c"].mean(), -0.1, atol=0.005)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda: long_table(2_000_001), "limit of 2,000,000.*random sample"),
        (lambda: long_table(2_000_001).assign(y=lambda d: d.y > 0), "limit of 2,000,000.*random sample"),
        (lambda: pd.DataFrame(np.zeros((100_000, 1100), np.int8)).assign(y=0.0), "fewer features"),
    ],
)
def test_a_table_past_a_limit_is_refused_before_any_fit(table, message, monkeypatch):
    monkeypatch.setattr("bayesselect.report.analysis.fit", None)
    with pytest.raises(ValueError, match=message):
        select(table(), "y")
