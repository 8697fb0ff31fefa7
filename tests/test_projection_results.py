"""Projections as values: what they hold, how they pickle, and what they leave alone."""

import gc
import pickle
import subprocess
import sys

import bambi as bmb
import joblib
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from helpers import approximate_fit, simulated
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from threadpoolctl import threadpool_info, threadpool_limits

from bayesselect import DiagnosticWarning, ProjectionPredictive, Severity, horseshoe_priors, quiet_fit
from bayesselect.model.reference import HasReference
from bayesselect.projection.solvers.folds import Folds
from bayesselect.projection.solvers.geometry import Geometry
from bayesselect.projection.validation.scoring import LooScorer
from test_support.toys import toy_reference

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:In the refit")


def round_trip(value):
    return pickle.loads(pickle.dumps(value))


def from_least_squares(data, convert=lambda table: table):
    """A projection whose reference can be refitted without sampling."""
    X = np.column_stack([np.ones(len(data)), data.x1, data.x2, data.x3, data.g == "b", data.g == "c"])
    y = data.y.to_numpy()

    def fit(train):
        covariance = np.linalg.inv(X[train].T @ X[train])
        mean = covariance @ X[train].T @ y[train]
        return np.random.default_rng(0).multivariate_normal(mean, covariance, 200) @ X.T, {"sigma": 1.0}

    draws = fit(np.arange(len(data)))
    return ProjectionPredictive.from_draws(
        "y ~ x1 + x2 + x3 + g", convert(data), "gaussian", *draws, refit=fit
    )


@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_a_path_keeps_only_each_submodels_own_draws(family):
    def machinery():
        gc.collect()
        return sum(type(item) in (Geometry, Folds, LooScorer) for item in gc.get_objects())

    before = machinery()
    ppi = ProjectionPredictive.from_reference(toy_reference(family, rows=2000, effects=[0.3] * 20, draws=50))
    unprojected = len(pickle.dumps(ppi))
    ppi.project(validate_search=False)
    assert machinery() == before
    assert [step.draws.coefs.shape for step in ppi.path.steps] == [(1, 50, size + 1) for size in range(21)]
    ppi[-1].predict()
    own_draws = sum(step.draws.coefs.nbytes for step in ppi.path.steps)
    assert len(pickle.dumps(ppi)) - unprojected < 1.5 * own_draws


def test_a_submodel_is_a_reference_in_its_own_right():
    data = simulated()
    ppi = from_least_squares(data)
    ppi.project()
    submodel = ppi[2]
    model = submodel.as_reference()
    assert isinstance(submodel, HasReference) and model.design.names == submodel.term_names
    assert_allclose(model.mean_at(data[submodel.term_names]), submodel.predict()[0])
    assert len(submodel.as_reference(draws=10).draws) == 10


@pytest.mark.slow
def test_a_pickled_submodel_is_small_and_predicts_in_a_new_process():
    data = simulated(100)
    data[[f"z{j}" for j in range(30)]] = np.random.default_rng(2).normal(size=(100, 30))
    ppi = ProjectionPredictive(
        *approximate_fit("y ~ " + " + ".join(data.columns.drop("y")), data, draws=4000)
    )
    ppi.project(early_stop=3)
    submodel = ppi[3]
    assert set(submodel.idata.children) >= {"posterior"}  # What has been computed from it must not come along
    assert len(pickle.dumps(submodel)) < 2 * submodel.posterior.nbytes

    new = simulated(5, seed=1)
    script = "import pickle, sys; s, new = pickle.load(sys.stdin.buffer); pickle.dump(s.predict(new), sys.stdout.buffer)"
    done = subprocess.run(
        [sys.executable, "-c", script], input=pickle.dumps((submodel, new)), capture_output=True, check=True
    )
    xr.testing.assert_identical(pickle.loads(done.stdout), submodel.predict(new))


@pytest.mark.slow
def test_a_bambi_projection_round_trips():
    def squash(x):
        return np.tanh(x)

    unrelated = (row for row in range(3))  # noqa: F841  (In the formula's scope, and no pickler takes it)
    data = simulated(80).assign(site=np.arange(80) % 8)
    model = bmb.Model("y ~ squash(x1) + bs(x2, df=4) + g + (1|site)", data)
    ppi = ProjectionPredictive(model, quiet_fit(model, chains=2, draws=200, tune=300))
    new = data[:6].assign(site=[0, 1, 2, 99, 99, 100])
    for options in {}, {"cv": 2}:
        before = round_trip(ppi)
        ppi.project(**options)
        before.project(**options)
        for other in before, round_trip(ppi):
            assert repr(other) == repr(ppi)
            assert_frame_equal(other.compare(), ppi.compare())
            xr.testing.assert_allclose(other[-1].predict(new), ppi[-1].predict(new))
            assert other.reference_model.bambi_model.formula.main == model.formula.main
        xr.testing.assert_identical(round_trip(ppi[-1]).predict(new), ppi[-1].predict(new))
        xr.testing.assert_identical(round_trip(ppi[-1]).idata, ppi[-1].idata)
    assert ppi.reference_model.bambi_model is model


def test_horseshoe_priors_pickle():
    priors = horseshoe_priors(bmb.Model("y ~ x1 + x2 + g", simulated()))
    model = bmb.Model("y ~ x1 + x2 + g", simulated(), priors=round_trip(priors))
    model.build()
    assert "horseshoe_global" in model.backend.model.named_vars


def test_a_local_refit_function_round_trips():
    ppi = from_least_squares(simulated())
    restored = round_trip(ppi)
    for each in ppi, restored:
        each.project(cv=3, user_terms=[["x1"]])
    assert_frame_equal(restored.compare(), ppi.compare())


@pytest.mark.parametrize(
    ("limit", "family", "method", "code"),
    [
        ("model.newton.MAX_ITERATIONS", "bernoulli", "forward", "newton_limit"),
        ("projection.search.lasso.MAX_NEWTON_STEPS", "bernoulli", "l1", "lasso_limit"),
        ("projection.search.lasso.MAX_SWEEPS", "gaussian", "l1", "lasso_limit"),
    ],
)
def test_an_iteration_limit_is_a_diagnostic(monkeypatch, limit, family, method, code):
    ppi = ProjectionPredictive.from_reference(toy_reference(family))
    ppi.project(method)
    assert all(found.severity == Severity.INFO for found in ppi.path.diagnostics)
    monkeypatch.setattr(f"bayesselect.{limit}", 1)
    with pytest.warns(DiagnosticWarning, match="iteration") as caught:
        ppi.project(method)
    assert [found.code for found in ppi.path.diagnostics if found.severity > Severity.INFO] == [code]
    assert caught[0].filename == __file__ and "iteration" in repr(ppi)


@pytest.mark.parametrize(
    ("family", "rows", "threads"), [("bernoulli", 80, 1), ("gaussian", 80, 1), ("gaussian", 20_000, 2)]
)
def test_blas_threads_are_limited_inside_and_restored(monkeypatch, family, rows, threads):
    def in_force():
        return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}

    def watched(self, *arguments):
        seen.update(in_force())
        return difference(self, *arguments)

    seen = set()
    difference = LooScorer.difference
    monkeypatch.setattr(LooScorer, "difference", watched)
    ppi = ProjectionPredictive.from_reference(toy_reference(family, rows, draws=50))
    with threadpool_limits(2, "blas"):
        ppi.project(early_stop=1, validate_search=False)
        assert seen == {threads} and in_force() == {2}


@pytest.mark.parametrize("convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"])
def test_other_tables_give_the_pandas_result(convert):
    data = simulated().assign(site=[f"s{row % 7}" for row in range(120)])
    expected = from_least_squares(data)
    expected.project(cv=3, groups="site")
    ppi = from_least_squares(data, convert)
    for groups in "site", convert(data)["site"]:
        ppi.project(cv=3, groups=groups)
        assert_frame_equal(ppi.compare(), expected.compare())
    new = simulated(5, seed=1)[["g", "x3", "x2", "x1"]]
    assert_array_equal(ppi[-1].predict(convert(new)), expected[-1].predict(new))


@pytest.mark.filterwarnings("ignore:.*fork")
def test_k_fold_on_the_multiprocessing_back_end():
    ppi = from_least_squares(simulated())
    ppi.project(cv=3)
    expected = ppi.compare()
    with joblib.parallel_config(backend="multiprocessing"):
        ppi.project(cv=3, n_jobs=2)
    assert_frame_equal(ppi.compare(), expected)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_bambi_refit_on_the_multiprocessing_back_end():
    ppi = ProjectionPredictive(*approximate_fit("y ~ x1 + x2", simulated(60)))
    with joblib.parallel_config(backend="multiprocessing"):
        ppi.project(cv=2, n_jobs=2)
    assert ppi.select().term_names == ["x1", "x2"] and ppi.path.refits == 2
