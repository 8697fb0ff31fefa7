"""What every entry point promises: any table, any back end, pickling, diagnostics and Ctrl-C."""

import pickle
import signal
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import simulated
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import stats

from bayesselect import (
    BayesianModelAveraging,
    ExhaustiveLinearRegression,
    LinearRegression,
    StandardScaler,
    inverse,
)
from bayesselect.core.diagnostics import DiagnosticWarning, Severity
from bayesselect.model.reference import HasReference

POINTS = inverse(np.logspace(-1.5, 1, 20))
any_library = pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas], ids=["polars", "arrow"]
)


def standardised(rows, features):
    rng = np.random.default_rng(0)
    X = stats.zscore(rng.normal(size=(rows, features)))
    y = X[:, 0] - 0.5 * X[:, 1] + rng.normal(size=rows)
    return X, y - y.mean()


@any_library
def test_other_tables_give_the_pandas_average(convert):
    data = simulated()
    X = data.drop(columns="y")
    expected = BayesianModelAveraging(keep=["x2"], random_state=0).fit(X, data.y)
    found = BayesianModelAveraging(keep=["x2"], random_state=0).fit(convert(X), convert(data)["y"])
    assert found.features_ == tuple(found.feature_names_in_) == tuple(X)
    assert_frame_equal(found.summary(), expected.summary())
    reordered = convert(data.iloc[:5, ::-1])
    assert_array_equal(found.predict(reordered), expected.predict(X[:5]))
    assert_array_equal(found.predict_interval(reordered), expected.predict_interval(X[:5]))
    with pytest.raises(ValueError, match="missing the columns 'x1'"):
        found.predict(convert(X.drop(columns="x1")))


@any_library
def test_other_tables_give_the_pandas_result_on_a_grid(convert):
    data = simulated(40).drop(columns="g")
    raw = data.drop(columns="y")
    X = StandardScaler(2).fit(raw).transform(raw)
    y = data.y - data.y.mean()
    assert_frame_equal(StandardScaler(2).fit(convert(raw)).transform(convert(raw.iloc[:, ::-1])), X)
    column = convert(data)["y"]
    centred = StandardScaler(1, scaling=False).fit(column).transform(column)
    assert_allclose(centred, y)

    reordered = convert(X.iloc[:, ::-1])
    search = ExhaustiveLinearRegression(POINTS, POINTS).fit(convert(X), centred)
    assert search.features_ == tuple(search.feature_names_in_) == tuple(X)
    expected = ExhaustiveLinearRegression(POINTS, POINTS).fit(X, y)
    assert_allclose(search.predict(reordered, "full"), expected.predict(X, "full"))
    single = LinearRegression(1, 1).fit(convert(X), centred)
    assert_allclose(single.predict(reordered), LinearRegression(1, 1).fit(X, y).predict(X))


@pytest.mark.parametrize("estimator", [BayesianModelAveraging(), ExhaustiveLinearRegression(POINTS, POINTS)])
def test_features_that_are_not_text(estimator):
    X, y = standardised(40, 3)
    estimator.fit(pd.DataFrame(X, columns=list("abc")), y)
    estimator.fit(pd.DataFrame(X, columns=[7, 3, 5]), y)
    assert estimator.features_ == (7, 3, 5)
    assert estimator.n_features_in_ == 3
    assert not hasattr(estimator, "feature_names_in_")
    assert estimator.fit(X, y).features_ == ("x0", "x1", "x2")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("estimator", "features"),
    [
        (BayesianModelAveraging(), 24),
        (BayesianModelAveraging(random_state=0, precision=0.05), 300),
        (ExhaustiveLinearRegression(POINTS, POINTS), 15),
    ],
    ids=["enumerate", "sample", "grid"],
)
def test_the_multiprocessing_back_end(estimator, features):
    """Each problem is large enough to be spread over workers."""
    X, y = standardised(features + 40, features)
    expected = estimator.set_params(n_jobs=1).fit(X, y).coef_
    with joblib.parallel_config(backend="multiprocessing"):
        assert_array_equal(estimator.set_params(n_jobs=2).fit(X, y).coef_, expected)


@pytest.mark.parametrize("method", ["enumerate", "sample"])
def test_pickling_keeps_the_models_and_the_notes(method):
    data = simulated().assign(one=1.0)
    with pytest.warns(DiagnosticWarning):
        bma = BayesianModelAveraging(method=method).fit(data.drop(columns="y"), data.y)
    copy = pickle.loads(pickle.dumps(bma))
    assert_frame_equal(copy.top_models(), bma.top_models())
    assert_array_equal(copy.predict_interval(data[:3]), bma.predict_interval(data[:3]))
    assert [note.code for note in copy.notes_] == ["columns_left_out"]


def test_the_reference_holds_the_draws_and_no_rows():
    data = simulated()
    bma = BayesianModelAveraging(random_state=0).fit(data.drop(columns="y"), data.y)
    assert isinstance(bma, HasReference)
    reference = bma.as_reference(50)
    posterior = bma.to_datatree(50).posterior
    assert_array_equal(reference.draws.coefs[..., 1:], posterior["coef"])
    assert_array_equal(reference.inclusion, bma.feature_posteriors_)
    assert len(reference.design.X) == 0
    sigma = posterior["sigma"].to_numpy().T
    assert_allclose(
        reference.log_density_at(data, "y"), stats.norm.logpdf(data.y, reference.mean_at(data), sigma)
    )


def test_a_copy_of_the_target_is_unreliable():
    data = simulated().assign(copy=lambda d: 2 * d.y, one=1.0)
    with pytest.warns(DiagnosticWarning) as caught:
        bma = BayesianModelAveraging().fit(data.drop(columns="y"), data.y)
    severities = {note.code: note.severity for note in bma.notes_}
    assert severities == {"columns_left_out": Severity.WARNING, "exact_fit": Severity.UNRELIABLE}
    assert [str(warning.message) for warning in caught] == bma.notes_
    assert {warning.filename for warning in caught} == {__file__}


INTERRUPTED = """
import signal, sys, numpy as np, bayesselect as bs
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits an ignored SIGINT
X = np.random.default_rng(0).normal(size=(200, 401))
X = (X - X.mean(0)) / X.std(0)
y = X[:, 0] + X[:, 400]
grid = bs.inverse(np.logspace(-1, 1, 20))
for n_jobs in 1, 2:
    for estimator, features, options in [
        (bs.BayesianModelAveraging(method="enumerate"), 36, {}),
        (bs.BayesianModelAveraging(method="sample"), 400, {"precision": 1e-9}),
        (bs.ExhaustiveLinearRegression(grid, grid), 29, {}),
    ]:
        estimator.fit(X[:, :3], y).set_params(n_jobs=n_jobs, **options)
        before = dict(vars(estimator))
        print("Started", file=sys.stderr, flush=True)
        try:
            estimator.fit(X[:, :features], y)
        except KeyboardInterrupt:
            after = vars(estimator)
            print(after.keys() == before.keys() and all(after[key] is before[key] for key in before), flush=True)
"""


def read_until(stream, word):
    """Consume the stream up to and including `word`."""
    seen = b""
    while not seen.endswith(word):
        byte = stream.read(1)
        assert byte, seen.decode(errors="replace")
        seen += byte


@pytest.mark.slow
def test_ctrl_c_stops_the_work_and_keeps_the_last_fit():
    """Each of these fits would take minutes. We interrupt it once its progress bar shows."""
    command = [sys.executable, "-c", INTERRUPTED]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            for bar in [b"Models", b"Sampling", b"Models"] * 2:
                read_until(child.stderr, b"Started")
                read_until(child.stderr, bar)
                child.send_signal(signal.SIGINT)
                assert child.stdout.readline() == b"True\n"
            assert child.wait(timeout=60) == 0
        finally:
            child.kill()
