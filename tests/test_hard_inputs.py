"""Inputs on which the four methods could give a wrong number and no warning."""

import os
import subprocess
import sys
from pathlib import Path

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import approximate_fit, simulated
from numpy.testing import assert_allclose
from sklearn.feature_selection import SelectFromModel
from sklearn.metrics import get_scorer, roc_auc_score

import bayesselect as bs
from bayesselect.adapters.bambi.readings import has_centred_intercepts
from bayesselect.families.censoring.survival import Cox

QUICK = {"random_state": 0, "n_jobs": 1, "progressbar": False}


def far_from_zero():
    data = simulated(80)
    return data.assign(x1=data.x1 + 5)


def with_posterior(idata, **variables):
    posterior = idata["posterior"].to_dataset().assign(variables)
    return xr.DataTree.from_dict({"posterior": posterior})


def as_pathfinder(model, idata):
    """The draws as pymc-extras stores them: with a centred intercept and the mean, and with no marks."""
    posterior = idata["posterior"]
    terms = model.parameters["mu"].common_terms
    slopes = sum(posterior[name] * xr.DataArray(term.data, dims="__obs__") for name, term in terms.items())
    mean = posterior["Intercept"] + slopes
    return with_posterior(idata, Intercept=mean.mean("__obs__"), mu=mean)


def test_draws_that_name_no_library_are_centred_once():
    fits = {formula: approximate_fit(formula, far_from_zero()) for formula in ("y ~ x1 + x2", "y ~ x2")}
    unmarked = {name: (model, as_pathfinder(model, idata)) for name, (model, idata) in fits.items()}
    expected = bs.compare_models(fits, random_seed=0, progressbar=False)
    found = bs.compare_models(unmarked, random_seed=0, progressbar=False)
    assert found.index[0] == "y ~ x1 + x2"
    assert_allclose(found[["elpd", "log_ml"]], expected[["elpd", "log_ml"]])


def test_centring_is_settled_in_a_family_that_cannot_be_projected():
    data = far_from_zero()
    _, idata = approximate_fit("y ~ x1 + x2", data)
    idata = with_posterior(idata, b=idata["posterior"]["sigma"], kappa=0 * idata["posterior"]["sigma"] + 1)
    model = bmb.Model("y ~ x1 + x2", data, family="asymmetriclaplace")
    unmarked = as_pathfinder(model, idata)
    assert has_centred_intercepts(model, unmarked)
    assert not has_centred_intercepts(model, with_posterior(idata, mu=unmarked["posterior"]["mu"]))
    expected, found = (
        bs.PermutationImportance(data, ["x1", "x2"], "y", (model, draws), "r2", n_repeats=2)
        for draws in (idata, unmarked)
    )
    assert_allclose(found.to_frame().importance, expected.to_frame().importance)


def test_loo_alone_checks_that_the_draws_are_the_posterior():
    model, idata = approximate_fit("y ~ x1 + x2", simulated(80), draws=1000)
    slope = idata["posterior"]["x1"]
    narrow = with_posterior(idata, x1=slope.mean() + (slope - slope.mean()) / 5)
    with pytest.warns(bs.DiagnosticWarning, match="'narrow' is unreliable. The draws do not follow"):
        table = bs.compare_models(
            {"sound": (model, idata), "narrow": (model, narrow)}, evidence=False, random_seed=0
        )
    assert "draws unreliable" in table.note["narrow"]
    assert "unreliable" not in table.note["sound"]


def test_a_stored_log_likelihood_does_not_excuse_another_log_density():
    model, idata = approximate_fit("y ~ x1 + x2", simulated(80))
    model.compute_log_likelihood(idata)
    idata["sample_stats"] = xr.Dataset({"lp": 0 * idata["posterior"]["x1"]})
    with pytest.raises(ValueError, match="do not belong together"):
        bs.compare_models({"other priors": (model, idata)}, evidence=False)


@pytest.mark.parametrize("ordered", [True, False])
def test_scorers_read_a_categorical_target(ordered):
    data = simulated(200)
    X = data[["x1", "x2"]]
    grade = pd.qcut(data.y, 3, ["low", "mid", "high"]).cat.set_categories(["low", "mid", "high"], ordered)
    bma = bs.BayesianModelAveragingClassifier(**QUICK).fit(X, grade)
    assert list(bma.classes_) == ["high", "low", "mid"]
    assert list(bma.ordered_classes_) == ["low", "mid", "high"]
    assert get_scorer("roc_auc_ovr")(bma, X, grade) > 0.8
    assert roc_auc_score(grade == "high", bma.predict_interval(X)[:, 0, 0]) > 0.9
    assert (bma.predict(X) == grade).mean() > 0.65


def counts(shape=np.inf, level=1.0, rows=300, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 3))
    exposure = rng.uniform(1, 10, rows)
    frailty = 1 if np.isinf(shape) else rng.gamma(shape, 1 / shape, rows)
    return X, rng.poisson(level * exposure * frailty * np.exp(X[:, 0] / 2)), exposure


def test_a_fit_with_exposure_needs_one_to_predict():
    X, y, exposure = counts()
    bma = bs.BayesianModelAveraging(family="poisson", **QUICK).fit(X, y, exposure=exposure)
    for predict in bma.predict, bma.predict_interval, lambda X: get_scorer("r2")(bma, X, y):
        with pytest.raises(ValueError, match="exposure=1 for rates"):
            predict(X)
    assert_allclose(exposure * bma.predict(X, exposure=1), bma.predict(X, exposure=exposure))


def test_poisson_averaging_of_overdispersed_counts_is_unreliable():
    X, y, exposure = counts(shape=2)
    with pytest.warns(bs.DiagnosticWarning, match="negativebinomial"):
        bma = bs.BayesianModelAveraging(family="poisson", **QUICK).fit(X, y, exposure=exposure)
    assert [(note.code, note.severity) for note in bma.notes_] == [("overdispersed", bs.Severity.UNRELIABLE)]


@pytest.mark.parametrize("level", [0.02, 1, 100])
def test_poisson_counts_are_not_called_overdispersed(level):
    X, y, exposure = counts(level=level)
    assert not bs.BayesianModelAveraging(family="poisson", **QUICK).fit(X, y, exposure=exposure).notes_


def test_select_from_model_takes_a_factor_whole():
    X = simulated()
    y = X.pop("y")
    bma = bs.BayesianModelAveraging(**QUICK)
    selector = SelectFromModel(bma, importance_getter="feature_posteriors_", threshold=0.5).fit(X, y)
    assert list(selector.get_feature_names_out()) == ["x1", "x2", "g"]
    assert selector.transform(X).shape == (len(X), 3)


@pytest.mark.parametrize("heavy", [20, 20.5])
def test_a_heavily_weighted_event_is_no_tie(heavy):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 2))
    times = rng.exponential(np.exp(-X[:, 0]))
    weights = np.append(heavy, np.ones(99))
    bma = bs.BayesianModelAveraging(family="cox", **QUICK).fit(X, times, weights)
    family = bma.as_reference().family
    assert isinstance(family, Cox) and not family.ties


def test_the_guide_from_bas_maps_our_prior_to_the_exact_one():
    guide = (Path(__file__).parent.parent / "nbs" / "migration.qmd").read_text(encoding="utf-8")
    (row,) = (line for line in guide.splitlines() if 'prior="zellner-siow"' in line)
    assert "JZS" in row and "ZS-null" not in row


@pytest.mark.slow
def test_every_method_runs_without_compiling():
    script = Path(__file__).with_name("every_method.py")
    subprocess.run([sys.executable, script], env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
