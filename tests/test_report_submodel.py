"""`report.submodel` and `report.projection`, in the uses that the guide gives them."""

import pickle
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from bayesselect import PermutationImportance, ProjectionSelector, SubModel, load, plot_compare, select
from bayesselect.core.diagnostics import muted
from test_support.saved_reports import KINDS, outcome_table

DRAWS = ["chain", "draw"]
QUICK = ["number", "count", "binary"]
EVERY_KIND = [kind if kind in QUICK else pytest.param(kind, marks=pytest.mark.slow) for kind in KINDS]


def plain_table():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"dose": rng.normal(50, 10, 200), "noise": rng.normal(size=200)})
    data["ward"] = rng.choice(["east", "north", "west"], 200)
    return data.assign(y=0.2 * data.dose + 1.5 * (data.ward == "west") + rng.normal(size=200))


@cache
def report_on(kind):
    data, roles = (plain_table(), {}) if kind == "plain" else outcome_table(kind)
    return select(data, "y", **roles, n_jobs=1, progressbar=False), data


def test_the_posterior_is_in_the_datas_units():
    report, data = report_on("plain")
    submodel = report.submodel
    assert isinstance(submodel, SubModel) and submodel.set_names == report.selected == ["dose", "ward"]
    assert_allclose(submodel.posterior["dose"].mean(), report.effects().iloc[0, 0], rtol=0.01)
    assert_allclose(submodel.posterior["ward"].mean(DRAWS), [0, 1.5], atol=0.35)
    assert_allclose(submodel.idata.observed_data["y"], data.y)
    assert submodel.idata.posterior_predictive["y"].shape[-1] == len(data)


def test_the_submodel_needs_only_its_columns():
    report, data = report_on("plain")
    new = data[report.selected][:50]
    assert_allclose(report.submodel.predict(new).mean(DRAWS), report.predict(new))
    ends = report.submodel.predict(new, kind="response").quantile([0.05, 0.95], DRAWS).T
    assert_allclose(ends.mean(axis=0), report.predict_interval(new).mean(axis=0), atol=0.1)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_the_submodel_agrees_with_predict(kind):
    report, data = report_on(kind)
    new = data.drop(columns=["y", "site"], errors="ignore")
    if kind == "survival":
        risks = 1 - report.submodel.survival(1.0, new).mean(DRAWS)[:, 0]
        assert_allclose(risks, report.predict(new, time=1.0), atol=0.04)
        return
    means = report.submodel.predict(new).mean(DRAWS)
    if report.family == "lognormal":  # As in Bambi, its parameter is the mean of the logarithm
        means = np.exp(means + report.submodel.idata.posterior.sigma.mean() ** 2 / 2)
    expected = report.predict(new) / (new.years if kind == "count" else 1)
    # The mean of the draws' predictions is a little flatter than the prediction of their mean.
    assert np.abs(means.to_numpy() - np.asarray(expected)).mean() < 0.03 * np.std(expected)


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_permutation_importance_of_the_submodel(kind):
    report, data = report_on(kind)
    assert "noise" not in report.selected
    measure = partial(PermutationImportance, data, [*report.selected, "noise"], "y", n_repeats=2, n_jobs=1)
    if kind in ("count", "survival"):
        with pytest.raises(ValueError, match="exposure" if kind == "count" else "censored"):
            measure(report.submodel, "log_score")
        return
    with muted():
        assert measure(report.submodel, "log_score").to_frame().index[-1] == "noise"


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_pickles_predict_alike(kind):
    report, data = report_on(kind)
    expected = report.submodel.predict(data)
    assert pickle.loads(pickle.dumps(report.submodel)).predict(data).equals(expected)
    assert pickle.loads(pickle.dumps(report)).submodel.predict(data).equals(expected)


def test_the_fitted_rows_keep_their_exposure():
    report, data = report_on("count")
    assert_allclose(report.submodel.idata.posterior_predictive["y"].mean(), data.y.mean(), rtol=0.05)


def test_the_projection_is_a_search_of_the_same_reference():
    report, data = report_on("plain")
    projection = pickle.loads(pickle.dumps(report)).projection
    assert projection.select().set_names == report.selected
    assert_allclose(projection[2].predict(data).mean(DRAWS), report.predict(data), atol=0.1)
    assert len(projection.compare()) >= 3 and plot_compare(projection.compare()) is not None
    assert pickle.loads(pickle.dumps(projection))[1].predict(data).equals(projection[1].predict(data))
    projection.project(method="l1", progressbar=False)
    assert projection[1].term_names == ["dose"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS)
def test_the_projection_of_every_kind(kind):
    report, _ = report_on(kind)
    assert set(report.projection[3].set_names) == {"x", "z", "g"}


def test_a_loaded_report_says_why_it_has_neither(tmp_path):
    loaded = load(report_on("plain")[0].save(tmp_path / "report.nc"))
    for name in "submodel", "projection":
        with pytest.raises(AttributeError, match=f"no {name}.*training rows"):
            getattr(loaded, name)


def test_the_selectors_submodel_is_the_reports():
    report, data = report_on("plain")
    selector = ProjectionSelector().fit(data.drop(columns="y"), data.y)
    assert_allclose(selector.submodel_.predict(data).mean(DRAWS), report.predict(data))
