"""The comparison table and its plots."""

import pickle

import arviz as az
import bambi as bmb
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from helpers import drawn_text, simulated
from numpy.testing import assert_allclose

from bayesselect import compare_models, plot_evidence, plot_loo, plot_prior_posterior
from bayesselect.core.sampling import quiet_fit
from test_support import known_evidence as known

ODD = r"$\cost_<b>$"


@pytest.fixture(scope="module")
def fits():
    data = simulated(60).astype({"x1": "Float64"}).rename(columns={"x2": "à b"}).set_axis([3, 1, 2] * 20)
    formulas = {ODD: "y ~ x1", "true": "y ~ x1 + `à b` + g", "extra": "y ~ x1 + `à b` + g + x3"}
    models = {name: bmb.Model(formula, data) for name, formula in formulas.items()}
    return {name: (model, quiet_fit(model)) for name, model in models.items()}


@pytest.fixture(scope="module")
def table(fits):
    return compare_models(fits, random_seed=0, prior_probs={"extra": 2, "true": 1, ODD: 1})


def with_log_likelihood(model, idata):
    return model, model.compute_log_likelihood(idata, inplace=False)


def test_table_agrees_with_arviz(fits, table):
    assert all("log_likelihood" not in idata.children for _, idata in fits.values())
    expected = az.compare({name: with_log_likelihood(*fit)[1] for name, fit in fits.items()}, round_to="none")
    assert list(table.index) == list(expected.index)
    columns = ["elpd", "se", "elpd_diff", "dse", "p_worse"]
    assert_allclose(table[columns], expected[columns].astype(float), atol=0.05)
    assert_allclose(table.stacking_weight, expected.weight, atol=0.02)
    odds = table.posterior_prob["extra"] / table.posterior_prob["true"]
    assert_allclose(odds, 2 * np.exp(table.log_ml["extra"] - table.log_ml["true"]))
    assert table.note.iloc[1] == "elpd gap is noise" and table.note[ODD] == "" and table.reliable.all()


def never_sampled(model):
    """Other observations are refused before any draw is read, so the model needs no fit."""
    return model, az.from_dict({"posterior": {"x1": np.zeros((1, 10))}})


@pytest.mark.parametrize("response", ["weighted(y, w)", "censored(y, status)"])
def test_weights_and_censoring_are_part_of_the_data(fits, response):
    model = bmb.Model(f"{response} ~ x1", simulated(60).assign(w=[1, 2] * 30, status=["none", "right"] * 30))
    with pytest.raises(ValueError, match="weights or censoring differ"):
        compare_models({"plain": fits[ODD], "other": never_sampled(model)})


def test_the_unreliable_mark_reaches_table_and_plot(fits):
    model, idata = fits["true"]
    with pytest.warns(UserWarning, match="'short'.*unreliable"):
        table = compare_models({"long": (model, idata), "short": (model, idata.isel(draw=slice(25)))})
    assert table.reliable.to_dict() == {"long": True, "short": False} and "unreliable" in table.note["short"]
    assert "(unreliable)" in drawn_text(plot_evidence(table))


def test_a_wrong_stored_log_likelihood_is_replaced(fits, table):
    model, idata = with_log_likelihood(*fits["true"])
    idata["log_likelihood"]["y"][..., 0] -= 5
    with pytest.warns(UserWarning, match="recomputed"):
        assert_allclose(compare_models({"true": (model, idata)}, evidence=False).elpd, table.elpd["true"])


@pytest.mark.parametrize("value", [np.nan, -np.inf])
def test_a_broken_row_is_named(fits, value):
    model, idata = with_log_likelihood(*fits["true"])
    idata["log_likelihood"]["y"][0, 3, 17] = value
    with pytest.raises(ValueError, match="'broken' is NaN or infinite in rows 17"):
        compare_models({"broken": (model, idata), "extra": fits["extra"]})


@pytest.mark.parametrize("change", [lambda d: d[:50], lambda d: d[::-1], lambda d: d.assign(y=d.y + 1)])
def test_different_observations(fits, change):
    other = bmb.Model("y ~ x1", change(simulated(60)))
    with pytest.raises(ValueError, match="different observations"):
        compare_models({"true": fits["true"], "other": never_sampled(other)})


def test_a_row_near_minus_a_thousand_and_flat_priors():
    y, fits = np.append(np.random.default_rng(0).normal(size=200), 45), {}
    for name, sigma in {"right": 1.0, "too narrow": 0.7}.items():
        with pm.Model() as model:
            pm.Normal("y", pm.Flat("mu"), sigma, observed=y)
        mu = np.random.default_rng(0).normal(y.mean(), sigma / np.sqrt(len(y)), (2, 1000))
        fits[name] = model, az.from_dict({"posterior": {"mu": mu}})
    table = compare_models(fits, evidence=False)
    assert "log_ml" not in table and table.elpd.max() < -1000
    assert_allclose(table.stacking_weight[["right", "too narrow"]], [1, 0], atol=0.05)
    with pytest.raises(ValueError, match="In 'right'.*'mu' are flat.*evidence=False"):
        compare_models(fits)


def test_names_are_shown_as_typed(fits, table):
    for figure in plot_evidence(table), plot_loo(table), plot_prior_posterior(fits, "x1"):
        assert ODD in drawn_text(figure)
    plt.close("all")


def test_evidence_and_loo_against_closed_forms():
    y = np.random.default_rng(0).normal(0.5, 1, 30)
    cases = {width: known.normal_mean(y, width) for width in (0.1, 3)}
    table = compare_models({width: (case.model, case.idata) for width, case in cases.items()}, random_seed=0)
    for width, case in cases.items():
        without = [known.normal_mean(np.delete(y, row), width).log_evidence for row in range(len(y))]
        assert_allclose(table.elpd[width], np.sum(case.log_evidence - np.array(without)), atol=0.1)
        assert_allclose(table.log_ml[width], case.log_evidence, atol=0.005)
    assert pickle.loads(pickle.dumps(table)).equals(table)
