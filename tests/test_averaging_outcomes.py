"""Model averaging for counts, classes and survival times, as its users meet it."""

import itertools
import json
import pickle
from functools import cache, partial

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import CASES, drawn_text
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import optimize, special, stats
from sklearn.metrics import log_loss

import bayesselect as bs

CLASSES = ["bernoulli", "categorical", "cumulative"]
NUMBERS = ["gaussian", "t", "poisson", "negativebinomial", "gamma", "lognormal", "beta", "cox"]
GRADES = ["poor", "fair", "good"]
any_family = pytest.mark.parametrize("family", [*NUMBERS, *CLASSES])
BIC = {"prior": "bic", "model_prior": "uniform"}


def estimator(family, **options):
    kind = bs.BayesianModelAveragingClassifier if family in CLASSES else bs.BayesianModelAveraging
    return kind(family=family, **{"random_state": 0, "n_jobs": 1, **options})


def outcome(family, rows=150, features=3, seed=0):
    """Only x0 matters, with a coefficient of 1 on the scale of the link."""
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    eta = X.x0.to_numpy()
    grade = np.digitize(eta + rng.logistic(size=rows), [-1, 1])
    y = {
        "gaussian": eta + rng.normal(size=rows),
        "t": eta + rng.standard_t(4, rows),
        "poisson": rng.poisson(np.exp(1 + eta)),
        "negativebinomial": rng.poisson(rng.gamma(3, np.exp(1 + eta) / 3)),
        "gamma": rng.gamma(3, np.exp(eta) / 3),
        "lognormal": rng.lognormal(eta, 0.7),
        "beta": rng.beta(20 * special.expit(eta), 20 * special.expit(-eta)),
        "cox": rng.exponential(np.exp(-eta)),
        "bernoulli": np.where(eta + rng.logistic(size=rows) > 0, "yes", "no"),
        "categorical": (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(rows, 3))).argmax(axis=1),
        "cumulative": pd.Categorical.from_codes(grade, GRADES, ordered=True),
    }
    return X, pd.Series(y[family])


@cache
def fitted(family):
    return estimator(family).fit(*outcome(family))


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "negativebinomial", "cumulative", "cox"])
def test_bic_agrees_with_r(family):
    data = pd.read_csv(CASES / "outcomes" / family / "data.csv")
    expected = json.loads((CASES / "outcomes" / family / "expected.json").read_text())
    extras = {name: data[name] for name in ("exposure", "event") if name in data}
    y = data["time" if family == "cox" else "y"]
    bma = estimator(family, **BIC).fit(data.filter(regex="^x"), y, **extras)
    tolerance = 0.1 if family == "cox" else 0.005
    assert_allclose(bma.feature_posteriors_, expected["inclusion"], atol=tolerance)
    assert_allclose(bma.coef_, expected["mean"], atol=tolerance)
    assert_allclose(bma.top_models(1).probability, expected["best_model_probability"], atol=tolerance)


@any_family
def test_every_family_gives_every_result(family):
    X, _ = outcome(family)
    bma = fitted(family)
    assert bma.prior_ == ("zellner-siow" if family == "gaussian" else "normal")
    assert not bma.notes_
    assert all("x0" in features for features in bma.top_models(4).features)
    assert bma.feature_posteriors_[0] > 0.99
    assert_allclose(bma.coef_[..., 0], [1, -1] if family == "categorical" else 1, atol=0.5)
    assert ("mcse" in bma.summary()) == bma.feature_posteriors_se_.any()
    assert bma.top_coefficients(2).columns.equals(bma.summary().index)
    posterior = bma.to_datatree(4000).posterior
    assert_allclose(posterior["coef"].mean(["chain", "draw"]), bma.coef_, atol=0.02)
    copy = pickle.loads(pickle.dumps(bma))
    for method in {"predict", "predict_interval", "predict_proba"} & set(dir(bma)):
        together = getattr(bma, method)(X[:3])
        alone = getattr(copy, method)(X[2:3])
        if together.dtype.kind == "f":
            assert_allclose(alone, together[2:], rtol=1e-7)
        else:
            assert_array_equal(alone, together[2:])


@pytest.mark.slow
@pytest.mark.parametrize("family", NUMBERS)
def test_intervals_cover_new_rows(family):
    bma = estimator(family).fit(*outcome(family, 1000))
    X, y = outcome(family, 400, seed=1)
    low, high = bma.predict_interval(X, 0.8).T
    # A count's interval holds at least its probability with its ends, and at most that without them.
    assert ((low <= y) & (y <= high)).mean() > 0.74
    assert ((low < y) & (y < high)).mean() < 0.86


def test_a_prediction_averages_the_draws():
    bma = fitted("poisson")
    far = pd.DataFrame({"x0": [12.0], "x1": 0.0, "x2": 0.0})
    posterior = bma.to_datatree(4000).posterior
    rate = np.exp(posterior["intercept"] + 12 * posterior["coef"].sel(column="x0")).mean()
    assert_allclose(bma.predict(far), rate)
    assert rate > 1.03 * np.exp(bma.intercept_ + 12 * bma.coef_[0])
    assert_allclose(bma.predict(far, exposure=[7]), 7 * rate)


@pytest.mark.parametrize("prior", ["hyper-g", "bic", "normal"])
def test_lognormal_is_gaussian_on_the_log(prior):
    X, y = outcome("lognormal")
    found = estimator("lognormal", prior=prior).fit(X, y)
    expected = estimator("gaussian", prior=prior).fit(X, np.log(y))
    assert_frame_equal(found.summary(), expected.summary())
    # The two intervals come from different numbers of draws.
    assert_allclose(np.log(found.predict_interval(X[:2])), expected.predict_interval(X[:2]), atol=0.01)
    assert_allclose(found.predict(X[:5]), np.exp(expected.predict(X[:5]) + 0.7**2 / 2), rtol=0.08)


def test_survival_with_censoring():
    X, lifetime = outcome("cox", 1000)
    limit = np.random.default_rng(1).exponential(2, 1000)
    y = np.minimum(lifetime, limit)
    event = (lifetime < limit).astype("boolean")
    bma = estimator("cox").fit(X, y, event=event)
    times = np.array([0, 0.5, 1])
    assert_allclose(
        bma.predict_survival(X[:20], times), np.exp(-np.outer(np.exp(X.x0[:20]), times)), atol=0.07
    )
    assert_allclose(bma.to_datatree().posterior["baseline"].median(), 1, atol=0.15)
    assert_allclose(bma.predict(X), X @ bma.coef_)
    pairs = event.to_numpy(bool)[:, None] & np.less.outer(y.to_numpy(), y.to_numpy())
    assert_allclose(
        bma.score(X, y, event=event), np.greater.outer(bma.predict(X), bma.predict(X))[pairs].mean()
    )
    with pytest.raises(ValueError, match="score needs it too"):
        bma.score(X, y)
    everyone = estimator("cox").fit(*outcome("cox"), event=np.ones(150, int))
    assert_frame_equal(everyone.summary(), fitted("cox").summary())


def test_classes_keep_their_order():
    X, y = outcome("cumulative")
    ordered = (
        estimator("cumulative").set_params(family=None).fit(X, pl.Series(list(y), dtype=pl.Enum(GRADES)))
    )
    assert (ordered.family_, list(ordered.ordered_classes_)) == ("cumulative", GRADES)
    assert list(ordered.classes_) == sorted(GRADES)
    below = special.expit(ordered.thresholds_ - (X.to_numpy() @ ordered.coef_)[:, None])
    assert_allclose(ordered.predict_proba(X)[:, [2, 0, 1]].cumsum(axis=1)[:, :2], below, atol=0.015)
    text = estimator("categorical").set_params(family=None).fit(X, y.astype(str))
    assert (text.family_, list(text.classes_)) == ("categorical", sorted(GRADES))
    assert list(text.summary().index.unique("class")) == ["good", "poor"]
    assert not hasattr(text, "thresholds_")
    assert np.abs(text.predict_proba(X) - ordered.predict_proba(X)).mean() < 0.04
    low, high = np.moveaxis(text.predict_interval(X), -1, 0)
    assert ((low < text.predict_proba(X)) & (text.predict_proba(X) < high)).all()


@pytest.mark.parametrize("family", ["categorical", "cumulative"])
def test_two_classes_are_bernoulli_in_any_family(family):
    X, y = outcome("bernoulli")
    bma = estimator(family).fit(X, y == "yes")
    assert_allclose(bma.predict_proba(X), fitted("bernoulli").predict_proba(X), atol=0.01)


@pytest.mark.parametrize("family", CLASSES)
def test_permutation_importance_of_a_classifier(family):
    X, y = outcome(family, seed=1)
    bma = fitted(family)
    metrics = ["neg_log_loss", "log_score", "accuracy"]
    found = bs.PermutationImportance(X.assign(y=y), list(X), "y", bma, metrics, n_repeats=2, n_jobs=1)
    tables = [found.to_frame(metric) for metric in metrics]
    assert [table.iloc[0].name for table in tables] == ["x0"] * 3
    assert_allclose(tables[0].importance.iloc[0], tables[1].importance.iloc[0])
    density = bma.as_reference(4000).log_density_at(X.assign(y=y), "y")
    assert_allclose(
        -np.log(np.exp(density).mean(axis=0)).mean(), log_loss(np.asarray(y), bma.predict_proba(X))
    )


def test_the_diagram_names_the_classes():
    figure, _ = bs.weight_diagram(fitted("categorical"))
    assert "2: x0" in drawn_text(figure)
    plt.close(figure)


@any_family
def test_a_constant_and_a_copy_of_the_target(family):
    X, y = outcome(family, 40, 2)
    copy = y if family in CLASSES else 3 * y + 1
    with pytest.warns(bs.DiagnosticWarning):
        bma = estimator(family, precision=0.05).fit(X.assign(copy=copy, one=1.0), y)
    notes = {note.code: note for note in bma.notes_}
    assert "'one'" in notes["columns_left_out"]
    assert "'copy" in notes["exact_fit"] and notes["exact_fit"].severity == bs.Severity.UNRELIABLE
    assert bma.feature_posteriors_[2] > 0.99


def test_two_values_point_to_the_classifier():
    X, y = outcome("bernoulli")
    with pytest.warns(bs.DiagnosticWarning, match="Use BayesianModelAveragingClassifier"):
        estimator("gaussian").fit(X, y == "yes")


ONES = np.ones(150)
ALTERNATE = np.arange(150) % 2


@pytest.mark.parametrize(
    ("family", "arguments", "message"),
    [
        ("poisson", {"y": ALTERNATE + 0.5}, "poisson family needs counts"),
        ("gamma", {"y": ALTERNATE}, "needs positive values"),
        ("beta", {"y": ALTERNATE}, "between 0 and 1"),
        ("cox", {"y": ALTERNATE - 1}, "times of 0 or more"),
        ("poisson", {"y": ONES}, "y is constant"),
        ("poisson", {"y": ALTERNATE, "sample_weight": ALTERNATE}, "y is constant"),
        ("gaussian", {"y": ["a", "b"] * 75}, "use BayesianModelAveragingClassifier"),
        ("poisson", {"exposure": ALTERNATE}, "exposure must be positive.*rows 0, 2"),
        ("poisson", {"exposure": [1, 2]}, "exposure has 2 values"),
        ("beta", {"exposure": ONES}, "beta family takes none"),
        ("gamma", {"event": ONES}, "gamma family takes none"),
        ("cox", {"event": ALTERNATE + 1}, "event holds 1, 2"),
        ("cox", {"event": ["dead", "alive"] * 75}, "event holds 'dead', 'alive'"),
        ("cox", {"event": pd.Series([True, None] * 75, dtype="boolean")}, "event has missing values"),
        ("cox", {"event": 0 * ONES}, "no events"),
        ("bernoulli", {"y": ONES}, "only one class"),
        ("bernoulli", {"y": ALTERNATE, "sample_weight": ALTERNATE}, "only one class"),
        ("bernoulli", {"y": [0, 1, 2] * 50}, "at most 2"),
        ("bernoulli", {"y": [0, 1]}, "y has 2 values"),
        ("bernoulli", {"y": ["a", None] * 75}, "y has missing values"),
        ("bernoulli", {"y": pd.Series(["a", 1] * 75)}, "y mixes text"),
        ("categorical", {"y": np.linspace(0, 1, 150)}, "y is continuous"),
        ("cumulative", {"y": GRADES * 50}, "labels with no order"),
    ],
)
def test_bad_outcomes_are_named(family, arguments, message):
    X, y = outcome(family)
    bma = estimator(family)
    with pytest.raises(ValueError, match=message):
        bma.fit(X, **{"y": y, **arguments})
    assert not hasattr(bma, "coef_")


@pytest.mark.parametrize(
    ("bma", "message"),
    [
        (bs.BayesianModelAveraging("hyper-g", family="poisson"), "'hyper-g' is a g-prior"),
        (bs.BayesianModelAveraging(family="bernoulli"), "Use BayesianModelAveragingClassifier"),
        (bs.BayesianModelAveraging(family=None), "Unknown family None"),
        (bs.BayesianModelAveragingClassifier(family="poisson"), "Use BayesianModelAveraging"),
    ],
)
def test_bad_options_are_named(bma, message):
    with pytest.raises(ValueError, match=message):
        bma.fit(*outcome("poisson"))


@pytest.mark.slow
@any_family
def test_survey_weights_do_not_make_noise_real(family):
    X, y = outcome(family, 300, 6)
    weights = np.random.default_rng(1).integers(500, 3001, 300)
    bma = estimator(family).fit(X, y, weights)
    assert bma.feature_posteriors_[0] > 0.99
    assert bma.feature_posteriors_[1:].mean() < 0.25
    assert_allclose(estimator(family).fit(X, y, weights / 1024).summary(), bma.summary())


@pytest.mark.slow
@any_family
def test_frequency_weights_are_repeated_rows(family):
    X, y = outcome(family, 60)
    counts = np.random.default_rng(1).integers(0, 4, 60)
    rows = X.index.repeat(counts)
    found = estimator(family, weight_type="frequency").fit(X, y, counts)
    expected = estimator(family).fit(X.loc[rows], y.loc[rows])
    assert_allclose(found.feature_posteriors_, expected.feature_posteriors_, atol=0.005)
    assert_allclose(found.coef_, expected.coef_, atol=0.005)


@pytest.mark.slow
def test_the_seed_decides_and_not_the_workers():
    X, y = outcome("bernoulli", 3000, 20)
    one, two = (estimator("bernoulli", n_jobs=n_jobs).fit(X, y) for n_jobs in (1, 2))
    assert_frame_equal(one.summary(), two.summary(), check_exact=True)
    assert_array_equal(one.predict_proba(X[:5]), two.predict_proba(X[:5]))


def bic_average(blocks, maximise, rows):
    """Inclusion probabilities from a plain fit of every model. `maximise` gives a log-likelihood and a size."""
    models = np.array(list(itertools.product([0, 1], repeat=len(blocks))))
    fits = [
        maximise(np.column_stack([np.ones(rows), *itertools.compress(blocks, holds)])) for holds in models
    ]
    return special.softmax([value - size / 2 * np.log(rows) for value, size in fits]) @ models


@pytest.mark.parametrize(("level", "spread"), [(100_000, 1), (2, 100), (100_000, 100)])
def test_large_counts_and_uneven_exposure(level, spread):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 3))
    exposure = spread ** rng.uniform(-0.5, 0.5, 100)
    y = rng.poisson(level * exposure * np.exp(0.5 * X[:, 0] + 0.15 * X[:, 1] / np.sqrt(level)))

    def maximise(design):
        mean = y + 0.5
        for _ in range(30):  # Iteratively reweighted least squares
            working = np.log(mean / exposure) + y / mean - 1
            coefs = np.linalg.solve(design.T * mean @ design, design.T * mean @ working)
            mean = exposure * np.exp(design @ coefs)
        return stats.poisson.logpmf(y, mean).sum(), design.shape[1]

    bma = estimator("poisson", **BIC).fit(X, y, exposure=exposure)
    assert_allclose(bma.feature_posteriors_, bic_average(list(X.T), maximise, 100), atol=0.005)
    default = estimator("poisson").fit(X, y, exposure=exposure)
    assert_allclose(default.coef_[0], 0.5, atol=4 * default.coef_std_[0])
    assert_allclose(default.predict(X, exposure=exposure).sum(), y.sum(), rtol=0.005 / np.sqrt(level))
    assert default.score(X, y, exposure=exposure) > 0.8


@pytest.mark.filterwarnings("ignore::bayesselect.DiagnosticWarning")
@pytest.mark.parametrize("rare", ["class", "level"])
def test_a_class_or_a_level_seen_once(rare):
    X, y = outcome("bernoulli", 80, 2)
    codes = (y == "yes").to_numpy(int, copy=True)
    site = np.resize(["a", "b"], 80)
    if rare == "class":
        codes[0] = 2
    else:
        site[0] = "c"
    others = codes.max()

    def maximise(design):
        def loss(coefs):
            eta = np.column_stack([np.zeros(80), design @ coefs.reshape(-1, others)])
            log_p = special.log_softmax(eta, axis=1)
            slope = design.T @ (np.exp(log_p) - np.eye(others + 1)[codes])[:, 1:]
            return -log_p[np.arange(80), codes].sum(), slope.ravel()

        size = design.shape[1] * others
        return -optimize.minimize(loss, np.zeros(size), jac=True).fun, size

    table = X.assign(site=site)
    expected = bic_average([X.x0, X.x1, pd.get_dummies(site, drop_first=True, dtype=float)], maximise, 80)
    family = "categorical" if rare == "class" else "bernoulli"
    assert_allclose(estimator(family, **BIC).fit(table, codes).feature_posteriors_, expected, atol=0.005)
    default = estimator(family).fit(table, codes)
    assert np.isfinite(default.summary()).all(axis=None)
    assert_allclose(default.predict_proba(table).mean(axis=0), np.bincount(codes) / 80, atol=0.015)


@pytest.mark.filterwarnings("ignore::bayesselect.DiagnosticWarning")
def test_separation_is_finite_and_right():
    X, _ = outcome("bernoulli", 60)
    bma = estimator("bernoulli").fit(X, X.x0 > 0)
    assert np.isfinite(bma.summary()).all(axis=None)
    assert bma.feature_posteriors_[0] > 0.999 and bma.feature_posteriors_[1:].max() < 0.5
    clear = X[X.x0.abs() > 0.5]
    assert_allclose(bma.predict_proba(clear)[:, 1], clear.x0 > 0, atol=0.05)
    # The best fit is perfect with or without the other columns, so each costs only its penalty.
    bic = estimator("bernoulli", **BIC).fit(X, X.x0 > 0)
    assert_allclose(bic.feature_posteriors_, [1, *[1 / (1 + np.sqrt(60))] * 2], atol=0.005)


def test_permutation_importance_does_not_score_rates_against_counts_or_hazards_against_times():
    X, counts = outcome("poisson")
    exposure = np.linspace(1, 5, len(X))
    rates = estimator("poisson").fit(X, counts, exposure=exposure)
    with pytest.raises(ValueError, match="model.predict, exposure=1"):
        bs.PermutationImportance(X.assign(y=counts), list(X), "y", rates, "r2")
    predict = partial(rates.predict, exposure=1)
    found = bs.PermutationImportance(X.assign(y=counts / exposure), list(X), "y", predict, "r2")
    assert found.to_frame().index[0] == "x0"
    with pytest.raises(ValueError, match="censored times"):
        bs.PermutationImportance(X.assign(y=counts), list(X), "y", fitted("cox"), "r2")
