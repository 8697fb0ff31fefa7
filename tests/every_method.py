"""Call each method once. This runs at the lowest bounds of the dependencies, and with numba turned off."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
import threadpoolctl
import xarray as xr
from helpers import approximate_fit, simulated
from numpy.testing import assert_allclose

import bayesselect as bs

FEATURES = ["x1", "x2", "x3", "g"]
REAL = [True, True, False, True]
QUICK = {"random_state": 0, "n_jobs": 1, "progressbar": False}
DATA = simulated()


def threads():
    assert any(pool["user_api"] == "blas" for pool in threadpoolctl.threadpool_info())


def averaging():
    X = DATA[FEATURES]
    for method in "enumerate", "sample":
        bma = bs.BayesianModelAveraging(method=method, precision=0.1, **QUICK).fit(X, DATA.y)
        assert list(bma.feature_posteriors_ > 0.5) == REAL
        assert np.isfinite(bma.predict_interval(X[:2])).all()
    classifier = bs.BayesianModelAveragingClassifier(precision=0.1, **QUICK).fit(X, DATA.y > 0)
    assert classifier.score(X, DATA.y > 0) > 0.8


def standardised(values):
    return bs.StandardScaler(n_dim=values.ndim).fit(values).transform(values)


def exhaustive():
    X = standardised(DATA[FEATURES[:3]])
    y = standardised(DATA.y)
    grid = bs.inverse(np.logspace(-1, 0.5, 40))
    regression = bs.ExhaustiveLinearRegression(grid, grid)
    regression.fit(X, y, verbose=False)
    assert list(np.greater(regression.feature_posteriors_, 0.5)) == REAL[:3]


def projection():
    ppi = bs.ProjectionPredictive(*approximate_fit("y ~ x1 + x2 + x3 + g", DATA))
    for method in "l1", "forward":
        ppi.project(method=method, progressbar=False)
        assert sorted(ppi.select().term_names) == ["g", "x1", "x2"]
    bs.plot_compare(ppi.compare())


def comparison():
    fits = {formula: approximate_fit(formula, DATA) for formula in ("y ~ x1", "y ~ x1 + x2 + g")}
    table = bs.compare_models(fits, random_seed=0, progressbar=False)
    assert table.index[0] == "y ~ x1 + x2 + g" and table.posterior_prob.iloc[0] > 0.99


def joined_parameters():
    """Two observations of 0, each with a standard normal mean, have the evidence 1 / 4π."""
    with pm.Model() as model:
        means = pm.math.concatenate([pm.Normal(name, shape=1) for name in "ab"])
        pm.Normal("y", means, observed=np.zeros(2))
    draws = np.random.default_rng(0).normal(0, 0.5**0.5, (2, 2, 500, 1))
    posterior = xr.Dataset({name: (("chain", "draw", "entry"), each) for name, each in zip("ab", draws)})
    evidence = bs.marginal_likelihood(model, xr.DataTree.from_dict({"posterior": posterior}), random_seed=0)
    assert_allclose(evidence.log_ml, -np.log(4 * np.pi), atol=0.02)


def importance():
    model = bs.BayesianModelAveraging(**QUICK).fit(DATA[FEATURES], DATA.y)
    found = bs.PermutationImportance(DATA, FEATURES, "y", model, "r2", n_repeats=2, n_jobs=1)
    assert found.to_frame().index[0] == "x1"


def selection():
    table = DATA.assign(
        x2=DATA.x2.mask(DATA.index % 10 == 0), day=pd.date_range("2020-01-01", periods=len(DATA))
    )
    report = bs.select(table, "y", n_jobs=1, progressbar=False)
    assert {"x1", "x2", "g"} <= set(report.selected)
    with tempfile.TemporaryDirectory() as folder:
        report.to_html(Path(folder, "report.html"))
        report.save(Path(folder, "report.npz"))
        assert_allclose(bs.load(Path(folder, "report.npz")).predict(table), report.predict(table), atol=0.05)


if __name__ == "__main__":
    for check in (
        threads,
        averaging,
        exhaustive,
        projection,
        comparison,
        joined_parameters,
        importance,
        selection,
    ):
        check()
        print(f"{check.__name__}: passed", flush=True)
