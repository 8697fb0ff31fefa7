"""`select` beside LassoCV and forward stepwise selection. Name the parts to run, or none for all."""

import itertools
import tempfile
import warnings

import numpy as np
import pandas as pd
from common import dataset, fresh_process, main, report
from joblib import Parallel, delayed
from scipy import special
from sklearn.linear_model import LassoCV

from bayesselect import ProjectionSelector
from bayesselect.report.reference import project_table

FEATURES, REPEATS = 40, 20
TIMED = """
import time, common
data = common.dataset("body_fat")
start = time.perf_counter()
{work}
print(time.perf_counter() - start)
"""


def stepwise(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Coefficients, intercept first, of forward selection that stops when AIC stops falling."""
    X, used, best = np.column_stack([np.ones(len(X)), X]), [0], len(y) * np.log(y.var())
    while len(used) < min(X.shape[1], len(y) - 2):
        squares = {
            j: np.linalg.lstsq(X[:, [*used, j]], y)[1].sum() for j in range(X.shape[1]) if j not in used
        }
        j = min(squares, key=squares.__getitem__)
        if (aic := len(y) * np.log(squares[j] / len(y)) + 2 * len(used)) >= best:
            break
        used, best = [*used, j], aic
    coefs = np.zeros(X.shape[1])
    coefs[used] = np.linalg.lstsq(X[:, used], y)[0]
    return coefs


def trial(rows: int, correlation: float, real: int, seed: int) -> dict[str, float]:
    """One data set, with autoregressive columns and effects of 1 down to 0.3 in unit noise."""
    warnings.simplefilter("ignore")
    rng, lags = np.random.default_rng([rows, int(10 * correlation), real, seed]), np.arange(FEATURES)
    X = rng.multivariate_normal(
        np.zeros(FEATURES), correlation ** np.abs(lags - lags[:, None]), rows + 3000, method="cholesky"
    )
    beta = np.zeros(FEATURES)
    beta[rng.choice(FEATURES, real, replace=False)] = np.linspace(1, 0.3, real) * rng.choice([-1, 1], real)
    y, table = X @ beta + rng.normal(size=len(X)), pd.DataFrame(X).add_prefix("x")
    ppi = project_table(table[:rows], pd.Series(y[:rows], name="y"), None, [], seed).projection
    sub, lasso, steps = ppi.select(), LassoCV().fit(X[:rows], y[:rows]), stepwise(X[:rows], y[:rows])
    fits = {
        "ours": (
            table.columns.isin(sub.term_names),
            sub.predict(table[rows:]).mean(["chain", "draw"]).to_numpy(),
        ),
        "lasso": (lasso.coef_ != 0, lasso.predict(X[rows:])),
        "stepwise": (steps[1:] != 0, steps[0] + X[rows:] @ steps[1:]),
    }
    result = {"rows": rows, "correlation": correlation, "real": real}
    for name, (chosen, predicted) in fits.items():
        result |= {
            f"false {name}": (chosen & (beta == 0)).sum(),
            f"missed {name}": (~chosen & (beta != 0)).sum(),
        }
        result[f"error {name}"] = ((predicted - y[rows:]) ** 2).mean()
    # The true model's own gap averages 0, and taking it off removes the luck of the sample.
    truth = -0.5 * (y - X @ beta) ** 2
    luck = truth[:rows].sum() - rows * truth[rows:].mean()
    for label in "validated", "unvalidated":
        ppi.project(early_stop=20, validate_search=label == "validated", progressbar=False)
        for where, each in {"selected": ppi.select(), "5 past": ppi[real + 5]}.items():
            density = each._predictive().log_density(table[rows:].assign(y=y[rows:]), "y")
            true = rows * (special.logsumexp(density, axis=0) - np.log(len(density))).mean()
            result[f"gap {label} {where}"] = each.elpd - true - luck
    return result


def study() -> None:
    cells = itertools.product([60, 200, 1000], [0, 0.8], [0, 3, 10], range(REPEATS))
    results = pd.DataFrame(Parallel(-1)(delayed(trial)(*cell) for cell in cells))
    table = results.groupby(["rows", "correlation", "real"]).mean()
    errors = np.sqrt((results.groupby(table.index.names).sem() ** 2).sum()) / len(table)
    print(table.round(2).to_csv(), pd.DataFrame({"mean": table.mean(), "se": errors}).round(3), sep="\n")


def noise_columns() -> None:
    data, ours, lasso, abdomen = dataset("body_fat"), [], [], 0
    for seed in range(10):
        noise = pd.DataFrame(np.random.default_rng(seed).normal(size=(len(data), 87))).add_prefix("noise")
        X = data.drop(columns="siri").join(noise)
        kept = X.columns[ProjectionSelector().fit(X, data.siri).support_]
        ours.append(kept.str.startswith("noise").sum())
        abdomen += "abdomen" in kept
        lasso.append((LassoCV().fit((X - X.mean()) / X.std(), data.siri).coef_[13:] != 0).sum())
    report(
        "87 noise columns, 10 seeds", abdomen=abdomen, noise_kept=np.mean(ours), lasso_keeps=np.mean(lasso)
    )


def speed() -> None:
    works = {
        "select": "import bayesselect; bayesselect.select(data, 'siri')",
        "bambi": "import bambi; bambi.Model(common.all_terms(data, 'siri'), data).fit(progressbar=False)",
    }
    with tempfile.TemporaryDirectory() as folder:
        caches = {"NUMBA_CACHE_DIR": folder, "PYTENSOR_FLAGS": f"base_compiledir={folder}"}
        for label in "empty compile caches", "warm":
            seconds = {
                name: float(fresh_process(TIMED.format(work=work), **caches)) for name, work in works.items()
            }
            report(
                f"body fat, imports included, {label}", **seconds, ratio=seconds["bambi"] / seconds["select"]
            )


if __name__ == "__main__":
    main({"noise_columns": noise_columns, "study": study, "speed": speed})
