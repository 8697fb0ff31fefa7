"""Delayed entry, rows from start to stop and coarse times, in averaging and projection."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import bayesselect as bs
from test_support.designs import yearly_times

pytestmark = pytest.mark.filterwarnings("ignore:.*Pareto:UserWarning")

FEATURES = ["x0", "x1", "x2", "x3"]
FORMULA = "time ~ x0 + x1 + x2 + x3"
any_case = pytest.mark.parametrize("name", ["cox_entry", "cox_start_stop"])


def case(name):
    folder = Path(__file__).parent / "cases" / "outcomes" / name
    return pd.read_csv(folder / "data.csv"), json.loads((folder / "expected.json").read_text())


def average(data, features=FEATURES):
    bma = bs.BayesianModelAveraging("bic", keep=features, family="cox", random_state=0, n_jobs=1)
    return bma.fit(data[features], data.time, event=data.event, entry=data.entry)


def log_hazards(data, expected):
    coefs = np.random.default_rng(0).normal(expected["coef"], expected["se"], (200, 4))
    return coefs @ data[FEATURES].to_numpy().T


@any_case
def test_averaging_agrees_with_coxph(name):
    data, expected = case(name)
    bma = average(data)
    assert (np.abs(bma.coef_ - expected["coef"]) < 0.3 * np.array(expected["se"])).all()
    assert_allclose(bma.coef_std_, expected["se"], rtol=0.08)
    score = average(data, ["x0"]).score(data[["x0"]], data.time, event=data.event, entry=data.entry)
    assert_allclose(score, expected["concordance_of_x0"])
    with pytest.raises(ValueError, match="fitted with entry"):
        bma.score(data[FEATURES], data.time, event=data.event)


def test_yearly_times_do_not_shrink_the_hazard_ratio():
    data = yearly_times(np.random.default_rng(0), scale=5).data
    bma = bs.BayesianModelAveraging(family="cox", random_state=0, n_jobs=1)
    bma.fit(data[["x0", "x1"]], data.y, event=data.died)
    assert_allclose(bma.coef_, [1, 0], atol=0.05)
    assert_allclose(bma.predict_survival(0 * data[["x0", "x1"]][:1], [1, 4]), np.exp([[-0.5, -2]]), atol=0.02)


@any_case
def test_a_projection_from_draws_agrees_with_coxph(name):
    data, expected = case(name)
    draws = log_hazards(data, expected)
    ppi = bs.ProjectionPredictive.from_draws(FORMULA, data, "cox", draws + 50, event="event", entry="entry")
    ppi.project(progressbar=False)
    assert ppi[1].term_names == ["x0"]
    assert_allclose(ppi[4].elpd, ppi.reference_model.elpd, atol=0.5)
    full = pickle.loads(pickle.dumps(ppi[4]))
    assert_allclose(full.posterior["x0"].mean(), expected["coef"][0], atol=0.02)
    curves = full.survival([0.5, 1], data[:5]).mean(["chain", "draw"])
    assert_allclose(curves, average(data).predict_survival(data[FEATURES][:5], [0.5, 1]), atol=0.03)


def test_cutting_rows_in_two_changes_no_projection():
    data, expected = case("cox_entry")
    middle = (data.entry + data.time) / 2
    halves = pd.concat([data.assign(time=middle, event=0), data.assign(entry=middle)], ignore_index=True)
    slopes = []
    for table in data.drop_duplicates("time"), halves[~np.tile(data.time.duplicated(), 2)]:
        draws = log_hazards(table, expected)
        ppi = bs.ProjectionPredictive.from_draws(FORMULA, table, "cox", draws, event="event", entry="entry")
        ppi.project(user_terms=[["x0"]], progressbar=False)
        slopes.append(ppi[0].posterior["x0"])
    assert_allclose(*slopes, atol=1e-3)


def test_a_censored_formula_is_refitted_in_folds():
    data, expected = case("cox_entry")
    draws = log_hazards(data, expected)
    ppi = bs.ProjectionPredictive.from_draws(
        "censored(time, status) ~ x0 + x1",
        data.assign(status=np.where(data.event, "none", "right")),
        "cox",
        draws,
        entry=data.entry,
        refit=lambda train: (draws, None),
    )
    ppi.project(cv=3, n_jobs=1, progressbar=False)
    assert ppi[1].elpd > ppi[0].elpd + 10


def test_bad_entries_are_named():
    data, expected = case("cox_entry")
    with pytest.raises(ValueError, match="entry must come before.*rows 0, 1"):
        average(data.assign(entry=data.time))
    with pytest.raises(ValueError, match="entry has missing values"):
        average(data.assign(entry=np.nan))
    with pytest.raises(ValueError, match="gamma family takes none"):
        bs.BayesianModelAveraging(family="gamma").fit(data[FEATURES], data.time, entry=data.entry)
    for formula, family, options, message in [
        (FORMULA, "weibull", {"entry": "entry"}, 'for family="cox"'),
        (FORMULA, "cox", {"entry": "start"}, "start"),
        (FORMULA, "cox", {"link": "identity"}, "link"),
        (FORMULA, "cox", {"aux": {"baseline": 1}}, "baseline"),
        ("time ~ 0 + x0", "cox", {}, "needs an intercept"),
        ("truncated(time, entry) ~ x0", "cox", {}, "entry="),
    ]:
        with pytest.raises(ValueError, match=message):
            bs.ProjectionPredictive.from_draws(formula, data, family, log_hazards(data, expected), **options)
