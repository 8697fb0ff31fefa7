"""The metrics of permutation importance, against scikit-learn's values on the same permutations."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import special
from sklearn import metrics as sk
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.cluster import KMeans
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.svm import SVC

from bayesselect import PermutationImportance
from bayesselect.importance.baseline import read_observed, score_baseline
from bayesselect.importance.experiment import draw_permutations, prepare_experiment
from bayesselect.importance.metrics.interface import truth_of
from bayesselect.importance.metrics.known import KNOWN, look_up
from bayesselect.importance.metrics.scorers import read_metrics
from bayesselect.importance.models.accepted import adapt
from bayesselect.importance.models.predictor import Kind
from bayesselect.importance.uncertainty import start_tally

pytestmark = pytest.mark.filterwarnings("ignore")

FEATURES = ["a", "b"]
REPEATS = 2
SEED = 3


def sample(labels=None, rows=80, seed=0):
    """Classes of uneven size with these labels, or a positive response."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 2)), columns=FEATURES)
    latent = data.a + 0.5 * data.b + rng.normal(size=rows)
    if labels is None:
        return data.assign(y=np.ceil(np.exp(latent / 2)))
    cuts = np.quantile(latent, np.linspace(0, 1, len(labels) + 1)[1:-1] ** 0.7)
    return data.assign(y=np.array(labels)[np.digitize(latent, cuts)])


def fit(model, data):
    return model.fit(data[FEATURES], data.y)


def importance(data, model, metrics, **options):
    return PermutationImportance(data, FEATURES, "y", model, metrics, REPEATS, rng=SEED, **options)


def assert_scores_as(scorer, found, name, model, data, **weights):
    """The baseline, and each permutation of the first feature, are what the scorer itself gives."""
    orders = [np.arange(len(data)), *draw_permutations(len(data), REPEATS, np.random.default_rng(SEED))]
    tables = [data[FEATURES].assign(a=data.a.to_numpy()[order]) for order in orders]
    scores = [found.baseline[name], *(repeat[name] for repeat in found.results[0]["results"])]
    expected = [scorer(model, table, data.y, **weights) for table in tables]
    assert_allclose(scores, expected, rtol=1e-9, atol=1e-12, err_msg=name)
    assert np.isfinite(found.to_frame(name)).all(axis=None), name


def is_regression(name):
    return look_up(sk.get_scorer(name)._score_func).takes == (Kind.VALUE,)


def accepted_scorers(model, data, regression, **weights):
    names = []
    for name in sk.get_scorer_names():
        try:
            if is_regression(name) == regression:
                sk.get_scorer(name)(model, data[FEATURES], data.y, **weights)
                names.append(name)
        except (ValueError, TypeError):
            continue
    return names


def check_every_scorer(labels, weighted, seed):
    data = sample(labels, seed=seed)
    neighbours = KNeighborsRegressor(4) if labels is None else KNeighborsClassifier(4)  # Many ties
    model = fit(neighbours, sample(labels, seed=seed + 100))
    weights = (
        {"sample_weight": np.random.default_rng(seed).choice([0.5, 1, 3], len(data))} if weighted else {}
    )
    names = accepted_scorers(model, data, labels is None, **weights)
    found = importance(data, model, names, **weights)
    for name in names:
        assert_scores_as(sk.get_scorer(name), found, name, model, data, **weights)
    observed = read_observed(data.y, weights.get("sample_weight"))
    experiment = prepare_experiment(adapt(model, data, FEATURES, "y"), data, data, observed, names)
    assert [name for name, baseline in experiment.baselines.items() if baseline.fast is None] == []
    return set(names)


def test_every_scorer_name_has_a_fast_form_with_scikit_learns_values():
    checked = set().union(*(check_every_scorer(labels, False, 0) for labels in [None, [1, 2], list("qpr")]))
    assert {name for name in sk.get_scorer_names() if not name.endswith("_samples")} == checked


@pytest.mark.slow
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize(
    "labels", [None, [0, 1], [2, 1], [-1, 1], [False, True], ["yes", "no"], [5, 1, 3], list("dacbe")], ids=str
)
def test_every_scorer_name_with_weights_and_any_labels(labels, weighted):
    assert len(check_every_scorer(labels, weighted, seed=1)) >= 10


@pytest.mark.parametrize(
    ("labels", "function", "options", "method"),
    [
        (None, sk.mean_pinball_loss, {"alpha": 0.2}, "predict"),
        (None, sk.d2_pinball_score, {"alpha": 0.8}, "predict"),
        (None, sk.d2_tweedie_score, {"power": 1.5}, "predict"),
        (None, sk.mean_tweedie_deviance, {"power": -1}, "predict"),
        (["n", "y"], sk.fbeta_score, {"beta": 2, "pos_label": "n"}, "predict"),
        (["n", "y"], sk.average_precision_score, {"pos_label": "n"}, "predict_proba"),
        (["n", "y"], sk.brier_score_loss, {"pos_label": "n"}, "predict_proba"),
        ([1, 2], sk.average_precision_score, {}, "predict_proba"),
        ([1, 2], sk.roc_auc_score, {"max_fpr": 0.3}, "predict_proba"),
        ([0, 1], sk.log_loss, {"normalize": False}, "predict_proba"),
        ([0, 1], sk.balanced_accuracy_score, {"adjusted": True}, "predict"),
        ([0, 1, 2], sk.precision_score, {"average": "macro", "zero_division": 1}, "predict"),
        ([0, 1, 2], sk.recall_score, {"average": "macro", "labels": [0, 2]}, "predict"),
        ([0, 1, 2], sk.cohen_kappa_score, {}, "predict"),
        ([0, 1, 2], sk.cohen_kappa_score, {"weights": "quadratic"}, "predict"),
        ([0, 1, 2], sk.zero_one_loss, {}, "predict"),
        ([0, 1, 2], sk.top_k_accuracy_score, {"k": 1}, "predict_proba"),
        ([0, 1, 2], sk.average_precision_score, {"average": "weighted"}, "predict_proba"),
    ],
)
def test_keyword_arguments_are_honoured(labels, function, options, method):
    data = sample(labels)
    model = fit(KNeighborsRegressor(4) if labels is None else KNeighborsClassifier(4), sample(labels, seed=1))
    scorer = sk.make_scorer(function, response_method=method, **options)
    weights = 1 + np.arange(len(data)) % 3
    metrics = {"scorer": scorer, "function": partial(function, **options)}
    found = importance(data, model, metrics, sample_weight=weights)
    for name in metrics:
        assert_scores_as(scorer, found, name, model, data, sample_weight=weights)
    sign = KNOWN[function.__name__].sign
    assert_allclose(found.to_frame("function").importance["a"], sign * found.to_frame().importance["a"])


@pytest.mark.parametrize(
    ("name", "classes"),
    [
        *(
            (name, 0)
            for name in ["neg_root_mean_squared_error", "explained_variance", "neg_mean_gamma_deviance"]
        ),
        *((name, 3) for name in ["roc_auc_ovr_weighted", "roc_auc_ovo_weighted", "d2_log_loss_score"]),
        ("average_precision", 3),
    ],
)
def test_influence_is_the_derivative_in_the_weights(name, classes):
    rng = np.random.default_rng(0)
    y = np.arange(20) % classes if classes else rng.gamma(2, size=20)
    predictions = rng.dirichlet(np.ones(classes), (2, 20)) if classes else rng.gamma(2, size=(2, 20))
    form = read_metrics(name)[name].fast
    truth = truth_of(y, 0.5 + rng.random(20))
    scores = form(truth, predictions)
    nudged = np.array(
        [form(truth_of(y, truth.weights + 1e-7 * row), predictions).values for row in np.eye(20)]
    )
    assert_allclose(scores.influence(), 20 * (nudged - scores.values).T / 1e-7, atol=1e-4)


class Reversed(ClassifierMixin, BaseEstimator):
    """A classifier that lists its classes backwards."""

    def fit(self, X, y):
        self.inner_ = GaussianNB().fit(X, y)
        self.classes_ = self.inner_.classes_[::-1]
        return self

    def predict(self, X):
        return self.inner_.predict(X)

    def predict_proba(self, X):
        return self.inner_.predict_proba(X)[:, ::-1]


@pytest.mark.parametrize("labels", [[1, 2], [0, 1], ["b", "a", "c"]], ids=str)
def test_the_models_order_of_classes_does_not_matter(labels):
    data = sample(labels)
    model = fit(Reversed(), data)
    names = ["neg_log_loss", "neg_brier_score", "roc_auc_ovr", "average_precision"]
    found = importance(data, model, names)
    for name in names:
        assert_allclose(found.baseline[name], sk.get_scorer(name)(model.inner_, data[FEATURES], data.y))


def test_average_precision_is_about_the_positive_class():
    data = sample([1, 2])
    model = fit(LogisticRegression(), data)
    expected = sk.average_precision_score(data.y == 1, model.predict_proba(data[FEATURES])[:, 0])
    svc = fit(SVC(kernel="linear"), data)
    for each in model, lambda table: model.predict_proba(table)[:, 1], model.decision_function:
        assert_allclose(*importance(data, each, sk.average_precision_score).baseline.values(), expected)
    assert_allclose(*importance(data, svc, sk.average_precision_score).baseline.values(), expected, atol=0.01)
    text = sample(["no", "yes"])
    with pytest.raises(ValueError, match=r"partial\(average_precision_score, pos_label='yes'\)"):
        importance(text, fit(model, text), "average_precision")


def test_a_model_without_probabilities():
    data = sample([0, 1])
    model = fit(SVC(), data)
    found = importance(data, model, sk.roc_auc_score)
    assert_scores_as(sk.get_scorer("roc_auc"), found, "roc_auc_score", model, data)
    for metric in "neg_log_loss", "neg_brier_score", sk.log_loss, lambda y, y_proba: np.mean(y - y_proba):
        for each in model, model.predict:
            with pytest.raises(ValueError, match="needs probabilities"):
                importance(data, each, metric)
    with pytest.raises(ValueError, match="needs probabilities or margins"):
        importance(data, model.predict, "roc_auc")


def test_clusters_are_scored_against_any_labels():
    data = sample(["x", "y", "z"])
    model = KMeans(4, n_init=1, random_state=0).fit(data[FEATURES])
    for name in "adjusted_mutual_info_score", "adjusted_rand_score":
        assert_scores_as(sk.get_scorer(name), importance(data, model, name), name, model, data)


def by_probability(model, data, labels):
    return -sk.log_loss(labels, model.predict_proba(data))


def by_data(model, data, labels):
    return ((model.predict(data) == labels) * data.a.abs() * (labels.index % 2)).sum()


def both(fitted, rows, truth):
    return {"first": by_probability(fitted, rows, truth), "second": fitted.score(rows, truth)}


def test_scorers_get_the_model_and_the_permuted_table():
    data = sample(["no", "yes"]).set_axis(np.arange(80) // 2)
    model = fit(GaussianNB(), data)
    of_logs = sk.make_scorer(lambda y, logs: logs[y == "yes"].mean(), response_method=["predict_log_proba"])
    scorers = {
        "probability": by_probability,
        "data": by_data,
        "own": sk.check_scoring(model),
        "logs": of_logs,
    }
    found = importance(data, model, {**scorers, "both": both, "none": None})
    scorers |= {"first": by_probability, "second": scorers["own"], "none": scorers["own"]}
    assert set(found.baseline) == set(scorers)
    for name, scorer in scorers.items():
        assert_scores_as(scorer, found, name, model, data)
    in_polars = importance(pl.DataFrame(data.to_dict("list")), model, by_probability)
    assert_allclose(in_polars.to_frame(), found.to_frame("probability"))


def test_a_scorer_that_needs_all_the_rows_still_has_an_error():
    data = sample()
    model = fit(LinearRegression(), data)

    def scorer(model, X, y):
        assert len(X) == len(data)
        return model.score(X, y)

    assert_scores_as(scorer, importance(data, model, scorer), "scorer", model, data)


def test_the_targets_labels_must_be_the_models():
    data = sample([0, 1])
    model = fit(LogisticRegression(), data)
    expected = importance(data, model, "roc_auc").results
    assert importance(data.astype({"y": bool}), model, "roc_auc").results == expected
    with pytest.raises(ValueError, match="Recode it"):
        importance(data.assign(y=data.y + 1), model, "roc_auc")


def test_a_models_own_score_with_weights():
    class Robust(LinearRegression):
        def score(self, X, y, sample_weight=None):
            return -sk.mean_absolute_error(y, self.predict(X), sample_weight=sample_weight)

    data = sample()
    weights = 1 + np.arange(80) % 3
    for model in fit(Robust(), data), fit(LinearRegression(), data):
        found = importance(data, model, None, sample_weight=weights)
        assert_scores_as(sk.check_scoring(model), found, "score", model, data, sample_weight=weights)
    with pytest.raises(ValueError, match="no score method"):
        importance(data, lambda table: table.a, None)


def test_a_total_has_the_error_of_its_mean_scaled():
    data = sample(rows=200)
    metrics = {
        "mean": lambda y, p: np.abs(y - p).mean(),
        "total": lambda y, p: np.abs(y - p).sum(),
        "scorer": lambda model, X, y: -np.abs(y - model.predict(X)).sum(),
    }
    found = importance(data, lambda table: 1 + table.a, metrics)
    for name in "total", "scorer":
        assert_allclose(found.to_frame(name).se["a"], 200 * found.to_frame("mean").se["a"])


def test_an_unknown_function_is_asked_about_only_where_it_matters():
    data = sample([0, 1])
    model = fit(LogisticRegression(), data)
    with pytest.raises(ValueError, match="y_proba.*make_scorer"):
        importance(data, model, lambda y, p: np.mean((y - p) ** 2))
    with pytest.raises(ValueError, match="greater_is_better"):
        importance(sample(), lambda table: table.a * table.b, lambda y, p: abs(np.mean(y - p)))
    settled = {
        "accuracy": lambda y, p: np.mean(y == p),
        "f1": lambda y, p: sk.f1_score(y, p),
        "neg_brier_score": lambda y, y_proba: np.mean((y - y_proba) ** 2),
    }
    found = importance(data, model, settled)
    expected = importance(data, model, list(settled))
    for name in settled:
        assert_allclose(found.to_frame(name).importance, expected.to_frame(name).importance)


def test_a_permuted_prediction_outside_the_metrics_domain_is_refused():
    data = sample().assign(b=lambda d: d.a)
    with pytest.raises(ValueError, match="undefined for some predictions"):
        importance(data, lambda table: 1 + table.a - table.b, "neg_mean_poisson_deviance")


def share_significant(name, events, signal, simulations=400, rows=500):
    """How often a useless feature and a real one, which the model both uses, are significant at 5%."""
    rng = np.random.default_rng(0)
    (metric,) = read_metrics(name).values()
    observed = read_observed(pd.Series(np.arange(rows) < events).astype(int))
    hits = []
    for _ in range(simulations):
        useless, real = rng.normal(size=(2, rows))
        real += signal * observed.values
        donors = draw_permutations(rows, 10, rng)

        def predict(useless, real):
            margin = 0.7 * useless + 1.5 * real - 3
            return (margin > 0) * 1 if metric.kind is Kind.LABEL else special.expit(margin)

        baseline = score_baseline(name, metric, observed, predict(useless, real))
        for predictions in predict(useless[donors], real), predict(useless, real[donors]):
            tally = start_tally(baseline)
            tally.add(predictions, donors)
            change = tally.change()
            hits.append(-change.mean > special.stdtrit(change.degrees_of_freedom, 0.95) * change.se)
    return np.reshape(hits, (-1, 2)).mean(axis=0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "power"),
    [
        ("roc_auc", 0.9),
        ("average_precision", 0.5),
        ("neg_log_loss", 0.7),
        ("balanced_accuracy", 0.4),
        ("f1", 0.4),
    ],
)
def test_five_events_in_500_rows(name, power):
    assert share_significant(name, events=5, signal=0).max() <= 0.07
    useless, real = share_significant(name, events=5, signal=2.5)
    assert useless <= 0.07 and real >= power
