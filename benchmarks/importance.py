"""Permutation importance beside scikit-learn's. Name the parts to run, or none for all."""

import tracemalloc

import numpy as np
import pandas as pd
from common import main, report, timed
from sklearn.base import BaseEstimator
from sklearn.datasets import load_breast_cancer
from sklearn.ensemble import RandomForestClassifier
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bayesselect import PermutationImportance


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


if __name__ == "__main__":
    main({"small": small, "large": large})
