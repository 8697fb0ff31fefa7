"""`select` in the study designs that people bring, against the simulated truth or a classical estimate."""

import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

from bayesselect import select
from bayesselect.core.checks import as_names
from bayesselect.selection.appraise.calibration import cumulative_incidence
from bayesselect.selection.appraise.effects import estimate_effects
from bayesselect.selection.fit.fit import Options, fit
from bayesselect.selection.read.outcome import Outcome
from test_support import designs
from test_support.designs import DESIGNS
from test_support.studies import noise_table, study_of

pytestmark = pytest.mark.filterwarnings("ignore::bayesselect.DiagnosticWarning")


def simulated(design, seed=0, scale=1):
    return design(np.random.default_rng(seed), scale)


def analyse(data, **options):
    return select(data, "y", progressbar=False, n_jobs=1, **options)


def fitted(data, groups=None, **roles):
    return fit(study_of(data, data.y, groups=tuple(as_names(groups)) or None, **roles), Options())


def failed(report):
    return " ".join(report.checks.found[report.checks.verdict == "failed"])


def remedy(message):
    """The arguments that a message says to pass."""
    return eval(f"dict({re.search(r'[Pp]ass (\w+=[^ ]+?)[.,]?( |$)', message)[1]})")


@pytest.mark.parametrize("name", DESIGNS)
def test_each_design_has_a_whole_report_with_its_effect(name):
    data, options, label, truth = simulated(DESIGNS[name], seed=1)
    report = analyse(data, **options)
    effect = report.effects(0.995).loc[label]
    assert effect.lower < truth < effect.upper
    assert report.reliable, failed(report)
    assert np.isfinite(report.predict(data)).all()


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in DESIGNS if name != "confounded_wide"])
def test_intervals_cover(name):
    covered = 0
    for seed in range(40):
        data, options, label, truth = simulated(DESIGNS[name], seed)
        effects = estimate_effects(fitted(data, **options)).table(0.9)
        covered += label in effects.index and effects.lower[label] <= truth <= effects.upper[label]
    assert covered >= 31  # A true 90% falls below this once in 200 times


def test_the_report_says_what_a_kept_effect_is_adjusted_for():
    data, options, *_ = simulated(designs.confounded)
    report = analyse(data, **options)
    assert set(report.adjusted_for["dose"]) >= {"x0", "x1", "x2", "x3", "x4"} and "cause" in repr(report)


def test_groups_that_hardly_overlap_fail_a_check():
    data, rng = noise_table(0, 3000, 4)
    data["treated"] = rng.random(3000) < special.expit(-7 + 4 * data.x0)
    report = analyse(data.assign(y=data.x0 + rng.normal(size=3000)), keep=["treated"])
    assert not report.reliable and "hardly overlap" in failed(report)


def test_both_periods_effects_and_the_right_risks():
    data, options, *_ = simulated(designs.changing_effect, scale=3)
    report = analyse(data, **options)
    assert_allclose(report.effects().estimate[["surgery: until 1", "surgery: after 1"]], [3, 0.2], rtol=0.2)
    risks = report.predict(pd.DataFrame({"surgery": [0, 1], "x0": 0.0}), time=[1, 5])
    assert_allclose(risks, -np.expm1(-0.22 * np.array([[1, 5], [3, 3 + 4 * 0.2]])), atol=0.04)

    straight = analyse(data, **options, linear=True)
    assert not straight.reliable and analyse(data, **options, **remedy(failed(straight))).reliable


@pytest.mark.parametrize(
    ("design", "forgotten"),
    [
        (designs.delayed_entry, "entry"),
        (designs.matched_pairs, "groups"),
        (designs.counted_rows, "weight_type"),
    ],
)
def test_a_design_that_was_not_declared_is_named_with_a_remedy_that_runs(design, forgotten):
    data, options, *_ = simulated(design)
    wanted = {forgotten: options.pop(forgotten)}
    report = analyse(data, **options)
    assert not report.reliable
    assert remedy(next(text for text in report.checks.found if forgotten + "=" in text)) == wanted
    assert analyse(data, **options, **wanted).reliable


@pytest.mark.parametrize("codes", [{0: 0, 1: 1, 2: 2}, {0: 1, 1: 2, 2: 1}])
def test_the_advice_on_a_status_runs(codes):
    data, *_ = simulated(designs.competing_risks)
    data["status"] = data.status.map(codes)
    with pytest.raises(ValueError, match="cause=") as error:
        analyse(data, event="status")
    assert (
        analyse(data, event="status", cause=int(re.search(r"cause=(\d)", str(error.value))[1])).family
        == "cox"
    )


def test_risks_are_cumulative_incidences():
    data, options, *_ = simulated(designs.competing_risks, scale=3)
    times = np.array([0.1, 0.5, 1.0])
    seen = Outcome("y", data.y.to_numpy(), event=data.status.to_numpy(), weights=np.ones(len(data)))
    risks = analyse(data, **options).predict(data, time=times)
    assert_allclose(risks.mean(axis=0), cumulative_incidence(seen, times)[0], atol=0.012)


def test_coarse_times_bring_no_false_interaction():
    data, options, *_ = simulated(designs.yearly_times, scale=3)
    assert [block.kind for block in fitted(data, **options).model.likely_blocks()] == ["line"]


def test_matched_pairs_give_the_conditional_logit():
    data, options, *_ = simulated(designs.matched_pairs)
    differences = data.x0[data.y].to_numpy() - data.x0[~data.y].to_numpy()
    exact = optimize.minimize_scalar(lambda slope: -special.log_expit(slope * differences).sum()).x
    effects = estimate_effects(fitted(data, **options, keep=["x0"], features=("x0",))).table(0.9)
    assert effects.estimate["x0"] == pytest.approx(np.exp(exact), rel=0.005)


@pytest.mark.parametrize("seed", range(3))
def test_slopes_that_vary_around_zero_are_no_discovery(seed):
    data, *_ = simulated(designs.varying_slopes, seed)
    assert analyse(data, groups="subject").discoveries() == ["x1"]


def test_a_variable_that_drives_only_the_zeros():
    data, *_ = simulated(designs.claims_with_zeros)
    report = analyse(data)
    assert report.table.probability["x1"] > 0.99 and report.effects().lower["x1"] > 1
    assert report.predict(data).min() > 0 and report.predict_interval(data).min() == 0


def test_shares_with_zeros_stay_between_0_and_1():
    data, rng = noise_table(0, 500, 3)
    report = analyse(data.assign(y=rng.binomial(10, special.expit(2 * data.x0 - 1)) / 10))
    values = np.column_stack([report.predict(3 * data), report.predict_interval(3 * data)])
    assert report.selected == ["x0"] and values.min() >= 0 and values.max() <= 1
