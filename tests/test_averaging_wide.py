"""Credible sets, and wide tables that are screened to a working set."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special
from sklearn.exceptions import NotFittedError

from bayesselect import BayesianModelAveraging, BayesianModelAveragingClassifier
from bayesselect.averaging.linked import working_set
from test_support.genotypes import linked_genotypes, with_effects

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
QUICK = {"random_state": 0, "n_jobs": 1, "progressbar": False, "precision": 0.02}
REAL = [10, 1010]


def outcome(family, eta, rng):
    """An estimator of this family, and an outcome for it."""
    latent = eta + rng.logistic(size=len(eta))
    classes = {"bernoulli": [0], "categorical": [-1, 1], "cumulative": [-1, 1]}
    if family in classes:
        return BayesianModelAveragingClassifier(family=family, **QUICK), np.digitize(latent, classes[family])
    counts = rng.poisson(np.exp(1 + eta / 3))
    y = {"gaussian": latent, "poisson": counts, "hurdle_poisson": counts}.get(family, np.exp(latent / 3))
    return BayesianModelAveraging(family=family, **QUICK), y


def wide(family="gaussian"):
    rng = np.random.default_rng(0)
    X = linked_genotypes(500, 2100, rng)
    eta = (X[:, REAL] - X[:, REAL].mean(axis=0)) / X[:, REAL].std(axis=0) @ [1.2, -1.2]
    return X, *outcome(family, eta, rng)


def codes(fitted):
    return [note.code for note in fitted.notes_]


def finds(fitted, names):
    sets = fitted.credible_sets(0.99)
    return len(sets) == len(names) and all(len(set(names) & set(each)) == 1 for each in sets)


@pytest.mark.parametrize("method", ["enumerate", "sample"])
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_twins_share_a_set(family, method):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(300, 5)), columns=["a", "b", "kept", "noise", "more"])
    X = X.assign(twin=X.a + 0.01 * rng.normal(size=300), level=rng.choice(list("pqr"), 300))
    estimator, y = outcome(family, (X.a + X.b + X.kept + 2 * (X.level == "q")).to_numpy(), rng)
    fitted = estimator.set_params(method=method, keep=["kept"]).fit(X, y)
    assert sorted(map(sorted, fitted.credible_sets())) == [["a", "twin"], ["b"], ["level"]]
    assert {len(each) for each in fitted.credible_sets(0.3)} == {1}
    assert pickle.loads(pickle.dumps(fitted)).credible_sets() == fitted.credible_sets()


def test_no_sets_and_bad_calls():
    X, y = np.hsplit(np.random.default_rng(0).normal(size=(200, 5)), [4])
    with pytest.raises(NotFittedError):
        BayesianModelAveraging().credible_sets()
    for keep in (), range(4):
        fitted = BayesianModelAveraging(keep=keep).fit(X, y.ravel())
        assert fitted.credible_sets() == []
    with pytest.raises(ValueError, match="prob"):
        fitted.credible_sets(95)


OTHER_FAMILIES = ["categorical", "cumulative", "poisson", "hurdle_poisson", "gamma", "lognormal", "cox"]


@pytest.mark.parametrize(
    "family",
    ["gaussian", "bernoulli", *(pytest.param(each, marks=pytest.mark.slow) for each in OTHER_FAMILIES)],
)
def test_every_family_is_screened(family):
    X, estimator, y = wide(family)
    fitted = estimator.fit(X, y)
    assert "screened" in codes(fitted) and finds(fitted, ["x10", "x1010"])
    assert np.isfinite(fitted.summary()).all(axis=None)
    assert fitted.top_coefficients(2).shape == (2, fitted.coef_.size)
    assert len(fitted.top_models(1).features[0]) >= 2
    assert fitted.predict(X[:3]).shape == (3,)


@pytest.mark.slow
def test_screening_agrees_with_sampling_all_the_columns():
    X, estimator, y = wide()
    screened = estimator.set_params(precision=0.01).fit(X, y).summary()
    whole = estimator.set_params(method="sample").fit(X, y).summary()
    assert "screened" not in codes(estimator)
    assert_allclose(screened.probability, whole.probability, atol=0.04)
    outside = screened.sd == 0
    assert np.median(np.abs(screened.log_bf - whole.log_bf)[outside]) < 1


def test_types_scales_and_rows_of_no_weight_change_nothing():
    X, estimator, y = wide()
    expected = estimator.fit(X, y).feature_posteriors_
    for same in X.astype(np.float32), 1e9 + X, 1e-30 * X:
        assert_allclose(estimator.fit(same, y).feature_posteriors_, expected, atol=0.06)
    estimator.fit(np.vstack([X[:50], X]), np.append(-y[:50], y), np.arange(550) >= 50)
    assert_array_equal(estimator.feature_posteriors_ > 0.9, expected > 0.9)


def test_factors_kept_constant_and_missing_columns():
    X, estimator, y = wide()
    level = np.arange(500) % 3
    X = pd.DataFrame(X).add_prefix("x").assign(x5=1, x7=X[:, 7] > 0)
    X.insert(0, "level", pd.Categorical(level))
    fitted = estimator.set_params(keep=["x2000"]).fit(X, y + 3 * level)
    summary = fitted.summary()
    assert finds(fitted, ["level", "x10", "x1010"]) and "columns_left_out" in codes(fitted)
    assert summary.probability[["x5", "x2000"]].tolist() == [0, 1]
    assert_allclose(summary["mean"][["level[1]", "level[2]"]], [3, 6], atol=0.6)
    with pytest.raises(ValueError, match="'x99'"):
        estimator.fit(X.assign(x99=X.x99.where(level > 0)), y)


@pytest.mark.slow
def test_the_check_finds_what_the_first_screen_missed(monkeypatch):
    X, estimator, y = wide()
    first_columns = special.logit(0.5 * (np.arange(2100) < 100))
    monkeypatch.setattr(working_set.WideScreen, "first_log_odds", lambda self: first_columns)
    assert finds(estimator.fit(X, y), ["x10", "x1010"])
    monkeypatch.setattr(working_set, "_MOST_AVERAGES", 1)
    assert "screening_incomplete" in codes(estimator.fit(X, y))


@pytest.mark.slow
def test_a_hundred_thousand_columns_are_not_copied():
    rng = np.random.default_rng(0)
    X = linked_genotypes(1000, 100_000, rng)
    y, real = with_effects(X, False, rng)
    tracemalloc.start()
    sets = BayesianModelAveraging(**QUICK).fit(X, y).credible_sets()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3 * X.nbytes
    assert sets and all({f"x{j}" for j in real} & set(each) for each in sets)
