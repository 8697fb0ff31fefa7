"""What permutation importance hands to a model, and how it reads what comes back."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics as sk
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from bayesselect import PermutationImportance


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 2)), columns=["a", "b"])
    data["kind"] = pd.Series(rng.choice(np.array(["u", "v", None]), 200), dtype=object)
    return data.assign(y=5.0 * data.kind.isna() + 0.3 * rng.normal(size=200))


def test_none_stays_none(data):
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LinearRegression()).fit(
        data[["kind"]], data.y
    )
    found = PermutationImportance(data, ["kind"], "y", model, "r2")
    assert_allclose(found.baseline["r2"], model.score(data[["kind"]], data.y))


@pytest.mark.parametrize("conditional", [False, True])
@pytest.mark.parametrize(
    "dtype", [object, "Int64", "UInt8", "boolean", "int16", "int64[pyarrow]", "category"]
)
def test_types_survive(data, dtype, conditional):
    data = data.assign(b=(data.b > 0).astype(int).astype(dtype))
    features = ["a", "b", "kind"]
    seen = []

    def predict(table):
        seen.append(table.dtypes)
        return [5.0 * (kind is None) for kind in table.kind]

    found = PermutationImportance(data, features, "y", predict, "r2", 2, conditional=conditional)
    assert found.baseline["r2"] > 0.95
    assert all(dtypes.equals(data[features].dtypes) for dtypes in seen)


@pytest.mark.parametrize("labels", [(0, 1), (1, 2), ("no", "yes")])
def test_two_logits_are_scored_by_their_difference(data, labels):
    second = np.random.default_rng(1).random(200) < special.expit(2 * data.a)
    data = data.assign(y=np.where(second, labels[1], labels[0]))

    def logits(table):
        return np.column_stack([3 * table.b - table.a, 3 * table.b + table.a])

    found = PermutationImportance(data, ["a", "b"], "y", logits, ["roc_auc", "neg_log_loss", "accuracy"])
    assert_allclose(found.baseline["roc_auc"], sk.roc_auc_score(second, data.a))
    assert_allclose(found.baseline["neg_log_loss"], -sk.log_loss(second, special.expit(2 * data.a)))
    assert_allclose(found.baseline["accuracy"], np.mean(second == (data.a > 0)))
    assert all(abs(found.to_frame(name).importance["b"]) < 1e-12 for name in found.baseline)
