"""The scikit-learn estimators."""

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from helpers import simulated
from pandas.testing import assert_frame_equal
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

from bayesselect import ProjectionClassifier, ProjectionRegressor, ProjectionSelector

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


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks(
    [ProjectionSelector("gaussian"), ProjectionRegressor("gaussian"), ProjectionClassifier()]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_with_checks([ProjectionSelector(), ProjectionRegressor()])
def test_estimator_checks_with_the_family_left_open(estimator, check):
    check(estimator)
