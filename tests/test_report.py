"""The one-call analysis and the scikit-learn selector."""

import logging
import pickle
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
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks
from threadpoolctl import threadpool_info

from bayesselect import ProjectionSelector, select
from bayesselect.core.diagnostics import Diagnostic, DiagnosticWarning, Severity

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
    assert report.selected == [] and "no variable" in report.to_html(tmp_path / "page.html").read_text()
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


def test_diagnostics_advise_no_argument_that_select_lacks():
    report = select(simulated().assign(y=lambda d: d.y.mask(d.index == 7, 60)), "y")
    assert "rows (7)" in repr(report) and "project(" not in repr(report)
    assert "project(cv=10)" in repr(report.projection)


def test_a_selected_row_number_is_pointed_out():
    data = simulated().sort_values("y").assign(case=range(1, 121))
    assert "how they were sorted: case." in repr(select(data, "y"))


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
        (lambda d: d.assign(y=d.g), {}, 'family="categorical"'),
        (lambda d: d.assign(y=d.g), {"family": "cumulative"}, "ordered=True"),
        (lambda d: d.assign(y=d.y.round(1).astype(str)), {}, "numbers as text"),
        (lambda d: d.assign(y=d.y.mask(d.index == 3)), {}, "missing values .* rows 3"),
        (lambda d: d.assign(x2=np.inf), {}, "'x2' has infinity"),
        (lambda d: d.assign(id=[f"P{i}" for i in d.index]), {}, "'id' looks like an ID"),
        (
            lambda d: d.sort_values("y").assign(**{"Unnamed: 0": range(120)}),
            {},
            "'Unnamed: 0' looks like an ID",
        ),
        (lambda d: d.rename(columns={"x1": 1, "x2": "1"}), {}, "1, '1' have names that read alike"),
        (lambda d: d[:0], {}, "no rows"),
        (
            lambda d: d.assign(g=["north", "North ", "south"] * 40),
            {},
            "'g' has the labels 'North ' and 'north'",
        ),
        (lambda d: d.assign(y=["yes", "Yes", "no"] * 40), {}, "differ only in spacing, case"),
        (lambda d: d.assign(y=["p", "p ", "q"] * 40), {"family": "categorical"}, "differ only in spacing"),
    ],
)
def test_bad_input_is_named(change, options, message):
    with pytest.raises(ValueError, match=message):
        select(change(simulated()), "y", **options)


@pytest.mark.parametrize(
    "family",
    [
        None,
        *(pytest.param(f, marks=pytest.mark.slow) for f in ["negativebinomial", "cumulative", "categorical"]),
    ],
)
def test_other_families_use_a_horseshoe(family):
    data = simulated(250).assign(one=1.0)
    eta, rng = data.x1 - data.x2, np.random.default_rng(1)
    if family == "negativebinomial":
        data["y"] = rng.negative_binomial(3, 3 / (3 + np.exp(1 + 0.6 * eta)))
    else:
        data["y"] = pd.qcut(
            1.5 * eta + rng.logistic(size=250),
            *((3, ["low", "mid", "high"]) if family else (2, ["no", "yes"])),
        )
    report = select(data, "y", family=family, progressbar=False)
    assert set(report.selected) == {"x1", "x2"} and "probability" not in report.table
    assert "converged" in repr(report) and report.submodel.idata.posterior["x1"].size
    predicted = report.submodel.predict(pd.DataFrame({"x1": [-2, 2], "x2": 0})).mean(["chain", "draw"])
    predicted = predicted.sel(y_dim="high") if "y_dim" in predicted.dims else predicted
    assert predicted[1] > 3 * predicted[0]
    report.plot()
    assert_survives_pickling(report, data)


@pytest.mark.slow
def test_a_copy_of_a_binary_target_is_the_only_message(caplog):
    data = simulated().assign(y=lambda d: d.y > 0, outcome=lambda d: d.y.map({True: "good", False: "bad"}))
    caplog.set_level("INFO", "bambi")
    with pytest.warns(UserWarning, match=r"'outcome\[good\]' fit y exactly"):
        assert select(data, "y", progressbar=False).selected == ["outcome"]
    assert "Modeling" not in caplog.text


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


@pytest.mark.slow
@pytest.mark.parametrize("call", [select, fit_selector])
def test_both_entry_points_warn_of_chains_that_did_not_converge(call, monkeypatch):
    monkeypatch.setattr("bayesselect.report.horseshoe._ATTEMPTS", [{"tune": 3, "draws": 25}])
    with pytest.warns(DiagnosticWarning, match="UNRELIABLE.*horseshoe") as caught:
        call(simulated().assign(y=lambda d: d.y > 0), "y")
    ours = [warning.message.diagnostic for warning in caught if warning.category is DiagnosticWarning]
    assert {diagnostic.code for diagnostic in ours} <= {"r_hat", "divergences"}


def test_findings_and_diagnostics_have_codes():
    data = simulated().assign(y=lambda d: d.y.mask(d.index == 7, 60), one=1.0)
    report = select(data, "y")
    assert all(isinstance(note, Diagnostic) for note in report.findings + report.diagnostics)
    assert "pareto_k" in [note.code for note in report.diagnostics if note.severity >= Severity.WARNING]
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


@OTHER_LIBRARIES
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_other_tables_give_the_pandas_selector(convert, output):
    data = simulated()
    X = data.drop(columns="y")
    selector = ProjectionSelector().set_output(transform=output).fit(convert(X), convert(data)["y"])
    assert list(selector.get_feature_names_out()) == ["x1", "x2", "g"]
    result = selector.transform(convert(X.iloc[:, ::-1]))
    expected = X[["x1", "x2", "g"]]
    if output == "polars":
        assert result.equals(pl.from_pandas(expected))
        assert selector.transform(X).equals(result)
    elif output == "pandas":
        assert_frame_equal(result, expected)
    else:
        assert (result == expected.to_numpy()).all()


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
    return data.assign(y=data.a - 0.02 * data.c + rng.normal(size=rows))


@pytest.mark.slow
def test_half_a_million_and_one_rows():
    report = select(long_table(500_001), "y", progressbar=False)
    assert report.selected == ["a", "c"]
    assert all(note.severity == Severity.INFO for note in report.diagnostics)
    assert_allclose(report.submodel.idata.posterior["c"].mean(), -0.02, atol=0.005)


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (lambda: long_table(2_000_001), "limit of 2,000,000.*random sample"),
        (lambda: long_table(500_001).assign(y=lambda d: d.y > 0), "limit of 500,000.*random sample"),
        (lambda: long_table(100_000).assign(site=lambda d: pd.Categorical(d.index // 5)), "fewer features"),
        (
            lambda: long_table(100_000).assign(
                site=lambda d: pd.Categorical(d.index // 20), y=lambda d: d.y > 0
            ),
            "operations.*fewer features",
        ),
    ],
)
def test_a_table_past_a_limit_is_refused_before_any_fit(table, message, monkeypatch):
    monkeypatch.delattr("bayesselect.report.reference.BayesianModelAveraging")
    monkeypatch.delattr("bayesselect.report.reference.fit_horseshoe")
    with pytest.raises(ValueError, match=message):
        select(table(), "y")


def test_selector_in_a_pipeline():
    X = simulated()
    y = X.pop("y")
    selector = ProjectionSelector(keep=["x5"]).set_output(transform="pandas")
    assert list(selector.fit(X, y).transform(X.iloc[:1, ::-1])) == ["x1", "x2", "x5", "g"]
    dummies = make_column_transformer((OneHotEncoder(), make_column_selector("g")), remainder="passthrough")
    assert cross_val_score(make_pipeline(selector, dummies, LinearRegression()), X, y, cv=3).min() > 0.75
    assert (
        ProjectionSelector(min_features=2).fit(X, np.random.default_rng(5).normal(size=120)).support_.sum()
        == 2
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ProjectionSelector("gaussian")])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ProjectionSelector()])
def test_estimator_checks_with_mcmc(estimator, check):
    check(estimator)
