"""A report's effects, performance, discoveries, words and plots."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import drawn_text
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from sklearn.metrics import brier_score_loss, r2_score, roc_auc_score

from bayesselect import DiagnosticWarning, select
from test_support.saved_reports import KINDS, outcome_table

SCALES = {
    "difference": lambda eta, rng: eta + rng.normal(size=len(eta)),
    "odds ratio": lambda eta, rng: rng.binomial(1, expit(eta)),
    "rate ratio": lambda eta, rng: rng.poisson(np.exp(eta)),
    "ratio of means": lambda eta, rng: rng.gamma(2, np.exp(eta)),
    "hazard ratio": lambda eta, rng: rng.exponential(np.exp(-eta)),
}


def patients(scale, rows, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"glucose": rng.normal(100, 20, rows), "noise": rng.normal(size=rows)})
    data["arm"] = rng.choice(["a", "b", "c"], rows)
    data["male"] = rng.random(rows) < 0.5
    eta = 0.04 * (data.glucose - 100) + data.arm.map({"a": 0, "b": 0.8, "c": -0.5}) - 0.7 * data.male
    return data.assign(y=SCALES[scale](eta.to_numpy(float), rng))


@pytest.mark.parametrize("scale", SCALES)
def test_effects_are_in_the_fields_measure_and_the_datas_units(scale):
    report = select(
        patients(scale, 3000), "y", family="cox" if scale == "hazard ratio" else None, progressbar=False
    )
    effects = report.effects(0.99).loc[["glucose", "arm[b]", "arm[c]", "male"]]
    truth = np.array([0.04, 0.8, -0.5, -0.7])
    truth = truth if scale == "difference" else np.exp(truth)
    assert (effects.scale == scale).all() and ((effects.lower < truth) & (truth < effects.upper)).all()
    narrow = report.effects(0.5).loc[effects.index]
    assert (
        (effects.lower < narrow.lower) & (narrow.lower < narrow.estimate) & (narrow.upper < effects.upper)
    ).all()
    assert "rises with glucose" in repr(report) and "is lower where male is 1" in repr(report)
    assert set(report.discoveries()) == {"glucose", "arm", "male"}


def test_a_kept_variable_is_not_shrunk_and_is_no_discovery_for_being_kept():
    rng = np.random.default_rng(3)
    data = pd.DataFrame(rng.normal(size=(100, 8))).add_prefix("x")
    data["y"] = data.x0 + 0.1 * data.x1 + rng.normal(size=100)
    report = select(data, "y", keep=["x1"])
    least_squares = np.linalg.lstsq(np.column_stack([data.x1, data.x0, np.ones(100)]), data.y)[0][0]
    assert report.effects().estimate["x1"] == pytest.approx(least_squares, abs=0.02)
    assert report.discoveries() == ["x0"]


def test_twins_are_one_finding_with_one_effect():
    rng = np.random.default_rng(0)
    level = rng.normal(size=300)
    data = pd.DataFrame(level[:, None] + rng.normal(0, 0.02, (300, 4))).add_prefix("x")
    y = 0.5 * level + rng.normal(size=300)
    report = select(data.assign(y=y), "y")
    ((_, effect),) = report.effects().iterrows()
    line = stats.linregress(level, y)
    assert abs(effect.estimate - line.slope) < line.stderr
    assert (effect.upper - effect.lower) / 2 == pytest.approx(1.645 * line.stderr, rel=0.05)
    assert "stand-ins" in effect.scale and len(report.discoveries()) == 1
    assert "at least one has an effect is 1.00" in repr(report)


def test_performance_is_that_on_new_rows():
    new = patients("odds ratio", 20_000, seed=1)
    report = select(patients("odds ratio", 3000), "y", progressbar=False)
    stated = report.performance()
    predicted = report.predict(new)
    truth = [roc_auc_score(new.y, predicted), brier_score_loss(new.y, predicted), 1]
    assert list(stated.index) == ["auc", "brier", "calibration_slope"] and list(stated) == [
        "selected",
        "se",
        "reference",
    ]
    assert (abs(stated.selected - truth) < 2.5 * stated.se).all()


@pytest.mark.slow
def test_performance_allows_for_the_search_among_many_columns():
    gaps = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        data = pd.DataFrame(rng.normal(size=(3150, 80)))
        data["y"] = data.loc[:, :7].sum(axis=1) * 0.25 + rng.normal(size=3150)
        report = select(data[:150], "y", progressbar=False)
        truth = r2_score(data.y[150:], report.predict(data[150:]))
        fitted = r2_score(data.y[:150], report.predict(data[:150]))
        gaps.append([report.performance().selected["r2"] - truth, fitted - truth])
    stated, in_sample = np.mean(gaps, axis=0)
    assert abs(stated) < 0.04 and in_sample > 0.1


def test_noise_has_a_whole_report(tmp_path):
    data = patients("odds ratio", 200).assign(y=np.random.default_rng(1).integers(2, size=200))
    report = select(data, "y")
    assert report.selected == [] and report.effects().empty and report.discoveries() == []
    assert_allclose(report.performance().selected["auc"], 0.5, atol=1e-9)
    assert_allclose(report.predict(data[[]]), data.y.mean(), atol=0.02)
    assert "No variable helps" in report.to_html(tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_misfit_is_a_finding_and_is_in_the_answer():
    rng = np.random.default_rng(0)
    x = rng.normal(size=1000)
    report = select(
        pd.DataFrame({"x": x, "y": x**2 + x + rng.normal(size=1000)}), "y", linear=True, family="gaussian"
    )
    assert report.findings[0].code == "misfit" and report.findings[0].sentence in "".join(
        repr(report).splitlines()[:5]
    )


def test_running_the_projection_again_leaves_the_report():
    report = select(patients("difference", 200), "y")
    terms = report.submodel.term_names
    report.projection.project(early_stop=1, validate_search=False)
    assert report.submodel.term_names == terms and report.performance().selected["r2"] > 0.3


@pytest.mark.parametrize("call", [lambda report: report.effects(90), lambda report: report.discoveries(0)])
def test_a_share_must_be_between_0_and_1(call):
    with pytest.raises(ValueError, match="between 0 and 1"):
        call(select(patients("difference", 50), "y"))


@pytest.mark.parametrize(
    "kind", [KINDS[0], *(pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS[1:])]
)
def test_names_stay_text_in_every_plot(kind, tmp_path):
    data, roles = outcome_table(kind)
    data = data.assign(g=data.g.map({"a": "_$a$", "b": "<b>$^$"})).rename(
        columns={"x": "$x<i>$", "y": "$y_$"}
    )
    report = select(data, "$y_$", keep="g", progressbar=False, **roles)
    figures = report.plot(), report.plot_effects(), report.plot_fit()
    evidence, effects, _ = (drawn_text(figure) for figure in figures)
    assert "$x<i>$" in evidence and {"$x<i>$", "_$a$", "<b>$^$"} <= set(effects)
    for figure in figures:
        plt.close(figure)
    page = report.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "<i>" not in page and "<b>" not in page and "&lt;i&gt;" in page


def test_each_predicting_call_warns_once_of_unfamiliar_rows():
    data = patients("odds ratio", 1000)
    report = select(data, "y")
    new = data.assign(arm="z", glucose=data.glucose * 50)
    calls = [
        report.predict,
        report.predict_interval,
        report.predict_proba,
        report.explain,
        report.performance,
    ]
    for call in calls:
        with pytest.warns(DiagnosticWarning, match="unknown") as caught:
            call(new)
        assert len(caught) == 1
    assert report.classes == (0, 1) and (report.predict_proba(data)[:, 1] == report.predict(data)).all()


def test_outside_rows_are_measured_and_drawn():
    report = select(patients("odds ratio", 1000), "y")
    new = patients("odds ratio", 500, seed=1)
    measured = report.performance(new)
    assert list(measured) == ["selected", "se"]
    assert measured.selected["auc"] == pytest.approx(roc_auc_score(new.y, report.predict(new)))
    figure = report.plot_fit(new)
    assert [ax.get_title() for ax in figure.axes] == ["Calibration", "Decision curve"]
    plt.close(figure)
    with pytest.raises(ValueError, match="time is for survival"):
        report.performance(new, time=1)


def test_the_answer_says_what_was_lost_adjusted_and_tested():
    data = patients("difference", 500)
    data["dose"] = data.glucose / 20 + np.random.default_rng(1).normal(size=500)
    report = select(data.assign(y=data.y.mask(data.index < 50)), "y", keep="dose")
    opening = " ".join(repr(report).splitlines()[:5])
    assert "Left out 50 of 500 rows" in opening and "450 rows of 500" in report.methods
    assert "dose is adjusted for glucose" in opening and "shows no cause" in opening
    assert "glucose" in report.adjusted_for["dose"]
    assert report.reliable and all(assumption in opening for assumption in report.checks.assumption)
