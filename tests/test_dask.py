"""Work spreads to a Dask cluster through joblib, with the serial results."""

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream
from helpers import approximate_fit, simulated
from pandas.testing import assert_frame_equal

import bayesselect as bs

pytestmark = pytest.mark.slow


def refits(n_jobs):
    ppi = bs.ProjectionPredictive(*approximate_fit("y ~ x1 + x2 + x3", simulated()))
    ppi.project(cv=2, n_jobs=n_jobs)
    return ppi.compare()


def shards(n_jobs):
    X = np.random.default_rng(0).normal(size=(100, 25))
    return bs.BayesianModelAveraging(n_jobs=n_jobs).fit(X[:, 1:], X[:, 0] + X[:, 1]).summary()


def refitted_models(n_jobs):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 8))
    y = X[:, 0] + 0.04 * X[:, 1:].sum(axis=1) + rng.logistic(size=len(X)) > 0
    return bs.BayesianModelAveragingClassifier(random_state=0, n_jobs=n_jobs).fit(X, y).summary()


def permutations(n_jobs):
    data, features = simulated(30_000), ["x1", "x2", "x3"]
    return bs.PermutationImportance(
        data, features, "y", lambda t: 2 * t.x1 - t.x2, "r2", n_jobs=n_jobs
    ).to_frame()


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "n_workers": 2, "threads_per_worker": 1}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        yield client


@pytest.mark.parametrize("work", [refits, shards, refitted_models, permutations])
def test_a_cluster_gives_the_serial_result(client, work):
    with joblib.parallel_config(backend="dask"), get_task_stream(client) as stream:
        spread = work(None)
    assert len(stream.data) >= 2
    assert_frame_equal(spread, work(1), check_exact=True)
