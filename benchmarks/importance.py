"""Permutation importance beside scikit-learn's. Name the parts to run, or none for all."""

import statistics
import tracemalloc

import numpy as np
import pandas as pd
from common import main, report, timed
from sklearn.base import BaseEstimator, is_regressor
from sklearn.datasets import load_breast_cancer, load_diabetes, load_wine
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer, get_scorer_names
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesselect import PermutationImportance
from bayesselect.importance.metrics.known import VALUES, look_up


def beside(
    label: str, model: BaseEstimator, data: pd.DataFrame, metric: str, repeats: int, n_jobs: int, runs: int
) -> None:
    X = data.drop(columns="target")
    y = data.target

    def ours() -> pd.DataFrame:
        return PermutationImportance(
            data, list(X), "target", model, metric, repeats, n_jobs=n_jobs, progressbar=False
        ).to_frame()

    theirs = timed(
        lambda: permutation_importance(model, X, y, scoring=metric, n_repeats=repeats, n_jobs=n_jobs), runs
    )[0]
    seconds = timed(ours, runs)[0]
    tracemalloc.start()
    ours()
    megabytes = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    report(
        f"{label}, {metric}, {n_jobs} worker(s)",
        sklearn=theirs,
        ours=seconds,
        ratio=theirs / seconds,
        megabytes=megabytes,
    )


def small() -> None:
    data = load_breast_cancer(as_frame=True).frame
    for label, model in {
        "forest": RandomForestClassifier(random_state=0),
        "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
    }.items():
        model.fit(data.drop(columns="target"), data.target)
        for n_jobs in 1, 2:
            beside(label, model, data, "accuracy", 10, n_jobs, 11)


def large() -> None:
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(200_000, 20))).add_prefix("x")
    X = data.copy()
    data["target"] = (data.x0 + data.x1 + data.x2 * data.x3 > 0) * 1
    logistic = make_pipeline(StandardScaler(), LogisticRegression()).fit(X, data.target)
    for metric, n_jobs in ("accuracy", 1), ("accuracy", 2), ("roc_auc", 1), ("f1", 1):
        beside("200,000 rows, logistic", logistic, data, metric, 5, n_jobs, 1)
    forest = RandomForestClassifier(10, max_depth=8, random_state=0).fit(X[:5000], data.target[:5000])
    beside("200,000 rows, forest", forest, data, "accuracy", 5, 1, 1)


def applies(name: str, model: BaseEstimator, X: pd.DataFrame, y: pd.Series) -> bool:
    """Whether a scorer is for this kind of model, and scikit-learn can score the target with it."""
    scorer = get_scorer(name)
    if (look_up(scorer._score_func).takes == VALUES) != is_regressor(model):
        return False
    try:
        scorer(model, X, y)
    except ValueError:
        return False
    return True


def scorer_ratio(label: str, name: str, model: BaseEstimator, data: pd.DataFrame, repeats: int) -> float:
    X = data.drop(columns="target")

    def ours() -> pd.DataFrame:
        return PermutationImportance(
            data, list(X), "target", model, name, repeats, progressbar=False
        ).to_frame()

    theirs = timed(lambda: permutation_importance(model, X, data.target, scoring=name, n_repeats=repeats))[0]
    seconds = timed(ours, 3)[0]
    report(f"{label}, {name}", sklearn=theirs, ours=seconds, ratio=theirs / seconds)
    return theirs / seconds


def scorers(trees: int = 10, repeats: int = 5) -> None:
    """Every built-in scorer that applies, with a forest fitted to half of the rows and scored on all."""
    ratios = {}
    for label, load, forest in [
        ("breast cancer", load_breast_cancer, RandomForestClassifier),
        ("wine", load_wine, RandomForestClassifier),
        ("diabetes", load_diabetes, RandomForestRegressor),
    ]:
        data = load(as_frame=True).frame
        X = data.drop(columns="target")
        model = forest(trees, random_state=0).fit(X[::2], data.target[::2])
        for name in get_scorer_names():
            if applies(name, model, X, data.target):
                ratios[f"{label}, {name}"] = scorer_ratio(label, name, model, data, repeats)
    worst = min(ratios, key=ratios.get)
    report(
        f"{len(ratios)} cases, {trees} trees, {repeats} repeats",
        worst=ratios[worst],
        worst_case=worst,
        median=statistics.median(ratios.values()),
    )


if __name__ == "__main__":
    main({"small": small, "large": large, "scorers": scorers})
