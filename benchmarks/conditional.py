"""Conditional importance beside hidimstat's. Name the parts to run, or none for all."""

import tracemalloc
from functools import partial

import numpy as np
import pandas as pd
from common import main, report, timed
from scipy import stats
from sklearn.base import BaseEstimator
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression, RidgeCV

from test_support.dependent_features import SHAPES, fitted_case, p_values, rejections

LEVEL = 0.05
MOST_PEER_COLUMNS = 40  # It takes minutes for more
CONDITIONAL_MODELS = {
    "ridge": RidgeCV(),
    "boosted": HistGradientBoostingRegressor(learning_rate=0.2, max_leaf_nodes=8, min_samples_leaf=5),
}


def their_p_values(conditional_model: BaseEstimator, model: BaseEstimator, data: pd.DataFrame) -> np.ndarray:
    """hidimstat's, tested over the rows. Its default tests over the repeats, and leaves out the rows' error."""
    from hidimstat import CFI

    peer = CFI(
        model,
        loss=lambda y, prediction: (np.asarray(y) - prediction) ** 2,
        n_permutations=10,
        imputation_model_continuous=conditional_model,
        feature_types="continuous",
        statistical_test=lambda by_row: stats.ttest_1samp(by_row.mean(1), 0, axis=1, alternative="greater"),
        random_state=0,
    )
    peer.fit_importance(data.drop(columns="y"), data.y)
    return peer.pvalues_[:2]


def methods() -> dict:
    theirs = {
        f"hidimstat, {name}": partial(their_p_values, each) for name, each in CONDITIONAL_MODELS.items()
    }
    return {"ours": p_values, **theirs}


def peer() -> None:
    for shape in "linear", "step", "sine", "product":
        cases = [fitted_case(shape, seed) for seed in range(20)]
        for name, method in methods().items():
            seconds, found = zip(*(timed(partial(method, *case)) for case in cases))
            null, real = np.mean(np.array(found) < LEVEL, axis=0)
            report(f"{shape}, {name}", seconds=np.median(seconds), false_alarms=null, power=real)


def errors() -> None:
    for shape in SHAPES:
        null, real = rejections(shape, 50)
        report(shape, false_alarms=null, power=real)


def linear() -> None:
    for conditional in True, False:
        null, real = rejections("linear", 400, conditional)
        report(f"conditional={conditional}", false_alarms=null, power=real)


def chained(rows: int, columns: int) -> tuple[BaseEstimator, pd.DataFrame]:
    """A linear model of columns that each have a correlation of 0.6 with the one before."""
    rng = np.random.default_rng(0)
    values = rng.normal(size=(columns, rows))
    for column in range(1, columns):
        values[column] = 0.6 * values[column - 1] + 0.8 * values[column]
    X = pd.DataFrame(values.T).add_prefix("x").rename(columns={"x0": "null", "x1": "real"})
    y = X.real + rng.normal(size=rows)
    return LinearRegression().fit(X, y), X.assign(y=y)


def columns() -> None:
    for count in 10, 40, 160:
        case = chained(500, count)
        report(f"{count} columns, ours", seconds=timed(partial(p_values, *case), 3)[0])
        if count <= MOST_PEER_COLUMNS:
            seconds = timed(partial(their_p_values, CONDITIONAL_MODELS["boosted"], *case))[0]
            report(f"{count} columns, hidimstat, boosted", seconds=seconds)


def rows() -> None:
    work = partial(p_values, *chained(200_000, 20))
    tracemalloc.start()
    seconds = timed(work)[0]
    report("200,000 rows of 20", seconds=seconds, megabytes=tracemalloc.get_traced_memory()[1] / 1e6)
    tracemalloc.stop()


if __name__ == "__main__":
    main({"peer": peer, "errors": errors, "linear": linear, "columns": columns, "rows": rows})
