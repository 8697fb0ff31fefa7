"""`select` on groups whose means tell another story than the rows within them."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, r2_score

from bayesselect import load, select

SEEDS = pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
FEATURES = ["x", "dose", "trait", "null", "null_trait"]


def panel(rng, groups=120, size=6):
    """Within a group `x` raises `eta` by 1 and `dose` by 0.1. The groups' levels of `x` lower it by 3."""
    group = np.arange(groups * size) // size
    level, trait, null_trait, luck = rng.normal(size=(4, groups))[:, group]
    x, dose, null, noise = rng.normal(size=(4, len(group)))
    x = level + x / 2
    data = pd.DataFrame(dict(zip(FEATURES, [x, dose, trait, null, null_trait])))
    return data.assign(group=group), x - 3 * level + dose / 10 + trait + luck / 2 + noise / 4


def analyse(data, y, **options):
    return select(data.assign(y=y), "y", groups="group", progressbar=False, n_jobs=1, **options)


@SEEDS
def test_new_groups_are_predicted_as_well_as_by_pooled_least_squares(seed):
    rng = np.random.default_rng(seed)
    data, y = panel(rng)
    new, truth = panel(rng, 2000)
    report = analyse(data, y)
    pooled = LinearRegression().fit(data[FEATURES], y).score(new[FEATURES], truth)
    score = r2_score(truth, report.predict(new[FEATURES]))
    assert score > pooled - 0.03
    stated = report.performance().loc["r2"]
    assert abs(stated.selected - score) < 2.5 * stated.se
    lower, upper = report.predict_interval(new[FEATURES]).T
    assert 0.85 < np.mean((lower < truth) & (truth < upper)) < 0.95


@SEEDS
def test_effects_within_groups_are_still_measured_and_found(seed, tmp_path):
    data, y = panel(np.random.default_rng(seed))
    report = analyse(data, y, keep=["dose"])
    effects = report.effects()
    assert_allclose(effects.estimate[["x", "dose"]], [1, 0.1], atol=0.1)
    assert (effects.upper - effects.lower)["dose"] < 0.05
    assert effects.scale["x"] == "difference, within groups"
    assert effects.scale["trait"] == "difference, across groups"
    assert set(report.discoveries()) == {"x", "dose", "trait"}
    assert "differently between groups" in str(report)
    report.save(tmp_path / "report.nc", keep_groups=True)
    assert str(load(tmp_path / "report.nc")) == str(report)


@SEEDS
def test_a_binary_outcome(seed):
    rng = np.random.default_rng(seed)
    data, eta = panel(rng, 200, 20)
    new, new_eta = panel(rng, 1000)
    y, truth = (rng.random(len(values)) < expit(2 * values) for values in (eta, new_eta))
    pooled = LogisticRegression().fit(data[FEATURES], y).predict_proba(new[FEATURES])
    assert log_loss(truth, analyse(data, y).predict(new[FEATURES])) < 1.03 * log_loss(truth, pooled)


@SEEDS
@pytest.mark.parametrize("kind", ["number", "two classes", "three classes"])
def test_an_outcome_that_belongs_to_the_group(kind, seed):
    rng = np.random.default_rng(seed)
    data, _ = panel(rng)
    y = data.x.groupby(data.group).transform("mean") + rng.normal(0, 0.5, 120)[data.group]
    if kind != "number":
        labels = ["b", "a"] if kind == "two classes" else ["b", "c", "a"]
        y = pd.qcut(y, len(labels), labels).astype(str)
    report = analyse(data, y)
    assert report.reliable and report.selected[0] == "x"
    assert report.discoveries() == ["x"]


@SEEDS
def test_classes_that_go_with_the_group_do_not_make_its_traits_look_real(seed):
    rng = np.random.default_rng(seed)
    group = np.arange(450) // 15
    data = pd.DataFrame(rng.normal(size=(30, 8))[group]).add_prefix("trait").assign(group=group)
    y = np.where(rng.random(450) < 0.7, rng.choice(list("abc"), 30)[group], rng.choice(list("abc"), 450))
    report = analyse(data, y)
    assert report.reliable and report.discoveries() == []


@SEEDS
@pytest.mark.parametrize("family", ["t", "gamma", "negativebinomial"])
def test_groups_that_differ_far_more_than_their_rows(family, seed):
    """With little noise every family has the estimate and the interval of least squares within groups."""
    rng = np.random.default_rng(seed)
    data, _ = panel(rng)
    eta = 20 + data.dose / 10 + rng.normal(0, 3, 120)[data.group] + rng.normal(0, 0.05, len(data))
    y = eta if family == "t" else np.exp(eta - 8).round()
    effect = analyse(data, y, family=family, keep=["dose"]).effects().loc["dose"].iloc[:3].astype(float)
    estimate, lower, upper = effect if family == "t" else np.log(effect)

    dose, outcome = (values - values.groupby(data.group).transform("mean") for values in (data.dose, eta))
    error = 0.05 / np.sqrt(dose @ dose)
    assert abs(estimate - dose @ outcome / (dose @ dose)) < error
    assert_allclose(upper - lower, 2 * 1.645 * error, rtol=0.25)


@SEEDS
@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("family", [None, "t", "gamma"])
@pytest.mark.parametrize("changing", [0.01, 0.3])
def test_an_outcome_that_seldom_changes_in_a_group(changing, family, seed):
    rng = np.random.default_rng(seed)
    data, _ = panel(rng, 40, 15)
    changes = (rng.random(len(data)) < changing) * rng.normal(size=len(data))
    y = np.exp((data.trait + rng.normal(0, 0.5, 40)[data.group] + changes) / 3)
    report = analyse(data, y, family=family)
    assert report.selected[0] == "trait" and r2_score(y, report.predict(data)) > 0.4


def test_a_curve_of_each_groups_own_is_not_put_down_to_a_trait():
    rng = np.random.default_rng(0)
    group = np.arange(1200) // 40
    age, slope, wave = rng.normal(size=(3, 30))[:, group]
    time = rng.uniform(-1, 1, 1200)
    y = slope * time + wave * np.cos(4 * time) / 2 + rng.normal(0, 0.05, 1200)
    report = analyse(pd.DataFrame({"group": group, "age": age, "time": time}), y)
    assert "age" not in report.discoveries()
