"""Large problems: memory, width and refusal."""

import sys
import tracemalloc

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from helpers import approximate_fit, tree

from bayesselect import ProjectionPredictive

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:The path stops")


def table(rows, terms):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(rows, terms))).add_prefix("x")
    return "y ~ " + " + ".join(data), data.assign(y=3 * data.x0 - 2 * data.x1 + rng.normal(size=rows))


@pytest.mark.slow
def test_fifty_thousand_rows_stay_small():
    fitted = approximate_fit(*table(50_000, 50), draws=4000)
    tracemalloc.start()
    ppi = ProjectionPredictive(*fitted)
    ppi.project()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ppi.select().term_names == ["x0", "x1"] and peak < 1e9


@pytest.mark.slow
@pytest.mark.parametrize("method", ["forward", "l1"])
def test_a_thousand_terms(method):
    formula, data = table(100, 1000)
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)  # formulae's parser recurses once or twice a term
    try:
        model = bmb.Model(formula, data)
    finally:
        sys.setrecursionlimit(limit)
    rng = np.random.default_rng(1)
    coefs = rng.normal(0, 0.01, (400, 1001))
    coefs[:, 1:3] += rng.normal([3, -2], 0.1, (400, 2))
    ppi = ProjectionPredictive(model, tree(model, coefs, sigma=np.ones(400)))
    ppi.project(method)
    assert ppi.select().term_names == ["x0", "x1"] and ppi[-1].size == 99


def test_too_much_work_is_refused():
    formula, data = table(6000, 250)
    model = bmb.Model(formula, data.assign(y=(data.y > 0) * 1), family="bernoulli")
    ppi = ProjectionPredictive(model, tree(model, np.random.default_rng(0).normal(0, 0.001, (400, 251))))
    with pytest.raises(ValueError, match="past the limit.*early_stop"):
        ppi.project(validate_search="loo")
