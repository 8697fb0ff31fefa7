"""Simulated features that say nothing about the response once the others are known."""

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingRegressor

from bayesselect import PermutationImportance

# Each gives what the response takes from `a` and `b`, and a null feature that stands in for it.
SHAPES = {
    "linear": lambda a, b, own: (a, 0.8 * a + 0.6 * own),
    "step": lambda a, b, own: (np.sign(a), np.sign(a) + 0.1 * own),
    "sine": lambda a, b, own: (np.sin(5 * a), np.sin(5 * a) + 0.1 * own),
    "exact sine": lambda a, b, own: (np.sin(5 * a), np.sin(5 * a)),
    "product": lambda a, b, own: (a * b, a * b + 0.1 * own),
    "spread": lambda a, b, own: (np.abs(a), np.abs(a) * (1 + 0.5 * own)),
    "only spread": lambda a, b, own: (a, np.exp(a) * own),
    "factor": lambda a, b, own: (np.floor(2 * a) % 3, pd.Categorical(np.floor(2 * a) % 3, [0.0, 1.0, 2.0])),
    "oblique": lambda a, b, own: (np.sign(a + b), a + b > 0),
    "quadrants": lambda a, b, own: (np.sign(a * b), np.sign(a * b) + 0.1 * own),
    "maximum": lambda a, b, own: (np.maximum(a, b), np.maximum(a, b) + 0.1 * own),
    "surface": lambda a, b, own: (np.sin(2 * a + b), np.sin(2 * a + b) + 0.1 * own),
    "gaps": lambda a, b, own: (np.sign(a - 0.5), np.where(a > 0.5, np.nan, b + own)),
}


def fitted_case(shape, seed, rows=300, columns=5):
    """A boosted model, and held-out rows in which `real` matters and `null` does not."""
    rng = np.random.default_rng(seed)
    a, b, own, real, noise = rng.normal(size=(5, 3 * rows))
    signal, null = SHAPES[shape](a, b, own)
    X = pd.DataFrame({"null": null, "real": 0.6 * b + 0.8 * real, "a": a, "b": b})
    X = X.join(pd.DataFrame(rng.normal(size=(len(X), columns - 4))).add_prefix("x"))
    y = signal + 0.4 * X.real + 0.5 * noise
    model = HistGradientBoostingRegressor(
        learning_rate=0.2, max_iter=25, max_leaf_nodes=12, max_features=0.5, random_state=0
    )
    return model.fit(X[rows:], y[rows:]), X.assign(y=y)[:rows]


def p_values(model, data, seed=0, conditional=True):
    """Those of `null` and `real`."""
    features = list(data.columns.drop("y"))
    found = PermutationImportance(
        data,
        features,
        "y",
        model,
        "neg_mean_squared_error",
        conditional=conditional,
        rng=seed,
        progressbar=False,
    )
    return found.to_frame().p_value[["null", "real"]].to_numpy()


def rejections(shape, runs, conditional=True):
    """How often `null` and `real` are significant at 5%."""
    return np.mean([p_values(*fitted_case(shape, seed), seed, conditional) < 0.05 for seed in range(runs)], 0)
