"""The scikit-learn estimators."""

import pickle
import subprocess
import sys
import warnings

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from helpers import simulated
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesselect import (
    DiagnosticWarning,
    ProjectionClassifier,
    ProjectionRegressor,
    ProjectionSelector,
    select,
)

OTHER_LIBRARIES = pytest.mark.parametrize("convert", [pl.from_pandas, pa.table], ids=["polars", "arrow"])


@OTHER_LIBRARIES
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_other_tables_give_the_pandas_selector(convert, output):
    data = simulated()
    X = data.drop(columns="y")
    selector = ProjectionSelector().set_output(transform=output).fit(convert(X), convert(data)["y"])
    assert list(selector.get_feature_names_out()) == ["x1", "x2", "g"]
    result = selector.transform(convert(X.iloc[:, ::-1]))
    expected = X[["x1", "x2", "g"]]
    if output == "polars":
        assert result.equals(pl.from_pandas(expected))
        assert selector.transform(X).equals(result)
    elif output == "pandas":
        assert_frame_equal(result, expected)
    else:
        assert (result == expected.to_numpy()).all()


def test_selector_in_a_pipeline():
    X = simulated()
    y = X.pop("y")
    selector = ProjectionSelector(keep=["x5"]).set_output(transform="pandas")
    assert list(selector.fit(X, y).transform(X.iloc[:1, ::-1])) == ["x1", "x2", "x5", "g"]
    dummies = make_column_transformer((OneHotEncoder(), make_column_selector("g")), remainder="passthrough")
    assert cross_val_score(make_pipeline(selector, dummies, LinearRegression()), X, y, cv=3).min() > 0.75
    assert (
        ProjectionSelector(min_features=2).fit(X, np.random.default_rng(5).normal(size=120)).support_.sum()
        == 2
    )


def raw_table(rows=200, seed=0):
    """Labels, gaps and an ID, with a number that they predict."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"dose": rng.normal(size=rows), "noise": rng.normal(size=rows)})
    X["ward"] = rng.choice(["east", "west"], rows)
    X["patient"] = [f"P{row}" for row in range(rows)]
    y = X.dose**2 + 2 * (X.ward == "west") + rng.normal(0, 0.5, rows)
    X.loc[::20, "dose"] = np.nan
    X.loc[1::20, "ward"] = None
    return X, y, rng


def test_raw_labels_and_gaps_in_a_pipeline():
    X, y, _ = raw_table()
    selector = ProjectionSelector().set_output(transform="pandas")
    pipeline = make_pipeline(selector, ProjectionRegressor()).fit(X, y)
    assert set(pipeline[-1].selected_) == {"dose", "ward"}
    assert pipeline.score(*raw_table(seed=1)[:2]) > 0.7


def test_a_grid_search_and_its_pickle():
    X, y, _ = raw_table()
    labels = np.where(y > 2, "high", "low")
    search = GridSearchCV(ProjectionClassifier(), {"linear": [True, False]}, scoring="neg_log_loss", cv=2)
    search.fit(X, labels)
    assert search.best_params_ == {"linear": False}
    assert_array_equal(pickle.loads(pickle.dumps(search)).predict_proba(X), search.predict_proba(X))


@pytest.mark.parametrize("estimator", [ProjectionRegressor, ProjectionClassifier])
def test_whole_weights_are_repeated_rows_in_any_order(estimator):
    X, y, rng = raw_table()
    y, method = (y, "predict") if estimator is ProjectionRegressor else (y > 2, "predict_proba")
    X["tags"] = [["a", "b"]] * len(X)
    counts = rng.poisson(1, len(X))
    rows = rng.permutation(np.arange(len(X)).repeat(counts))
    weighted = estimator().fit(X, y, counts)
    repeated = estimator().fit(X.iloc[rows], y.iloc[rows])
    assert_array_equal(getattr(weighted, method)(X), getattr(repeated, method)(X))
    assert "patient" not in repeated.selected_


def test_the_report_of_a_bootstrap_keeps_every_row():
    X, y, rng = raw_table(100)
    rows = rng.integers(100, size=100)
    assert ProjectionRegressor(n_jobs=1).fit(X.iloc[rows], y.iloc[rows]).report_.rows == 100


def test_other_weights_are_relative():
    X, y, rng = raw_table()
    weights = rng.uniform(0.5, 2, len(X))
    small, large = (ProjectionRegressor().fit(X, y, scale * weights).predict(X) for scale in (1e-3, 1e3))
    assert_allclose(small, large, atol=1e-3)


def test_large_counts_are_not_spelled_out():
    X, y, _ = raw_table(60)
    assert "dose" in ProjectionRegressor("gaussian", linear=True).fit(X, y, np.full(60, 10**6)).selected_


def test_the_selectors_weights_are_relative():
    X, y, _ = raw_table()
    selected = ProjectionSelector().fit(X, y, np.full(len(X), 50)).selected_
    assert selected == ProjectionSelector().fit(X, y).selected_


@pytest.mark.parametrize("estimator", [ProjectionSelector, ProjectionRegressor, ProjectionClassifier])
def test_a_leak_is_named(estimator):
    X, y, _ = raw_table()
    y = (y > 2).astype(int) if estimator is ProjectionClassifier else y
    with warnings.catch_warnings(action="error"):
        estimator().fit(X, y)
    with pytest.warns(DiagnosticWarning, match="'bill'.*leak"):
        estimator().fit(X.assign(bill=3 * y), y)


def test_groups_and_weights_are_routed():
    X, y, rng = raw_table()
    site = np.arange(len(X)) // 10
    y += rng.normal(0, 2, 20)[site]
    given = {"groups": site, "sample_weight": rng.uniform(0.5, 2, len(X))}
    with sklearn.config_context(enable_metadata_routing=True):
        model = ProjectionRegressor().set_fit_request(groups=True, sample_weight=True)
        model.set_score_request(sample_weight=False)
        folds = cross_validate(
            model, X, y, cv=GroupKFold(2), params=given, return_estimator=True, return_indices=True
        )
    rows = folds["indices"]["train"][0]
    direct = ProjectionRegressor().fit(
        X.iloc[rows], y.iloc[rows], **{name: each[rows] for name, each in given.items()}
    )
    assert_array_equal(folds["estimator"][0].predict(X), direct.predict(X))
    known = direct.predict(X.iloc[rows], groups=site[rows])
    assert np.std(y.iloc[rows] - known) < np.std(y.iloc[rows] - direct.predict(X.iloc[rows])) / 2


def test_the_report_is_made_on_first_use_and_after_each_fit():
    X, y, _ = raw_table(100)
    model = ProjectionRegressor("gaussian", weight_type="precision", n_jobs=1)
    with pytest.raises(NotFittedError):
        model.report_  # noqa: B018
    copy = pickle.loads(pickle.dumps(model.fit(X, y)))
    assert "report_" not in vars(copy)
    expected = select(X.assign(y=y), "y", family="gaussian", n_jobs=1, progressbar=False)
    assert_frame_equal(copy.report_.performance(), expected.performance())
    assert_array_equal(copy.report_.predict(X), model.predict(X))
    assert "report_" not in vars(copy.fit(X, -y))


def test_select_does_not_import_scikit_learn():
    code = "import sys, bayesselect; bayesselect.select; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def by_design(estimator):
    reason = "Relative weights are not repeated rows"
    return (
        {"check_sample_weight_equivalence_on_dense_data": reason}
        if estimator.weight_type == "precision"
        else {}
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [
        ProjectionSelector("gaussian"),
        ProjectionSelector("gaussian", weight_type="frequency"),
        ProjectionRegressor("gaussian"),
        ProjectionClassifier(),
    ],
    expected_failed_checks=by_design,
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ProjectionSelector(), ProjectionRegressor()], expected_failed_checks=by_design)
def test_estimator_checks_with_the_family_left_open(estimator, check):
    check(estimator)
