"""Credible sets on linked genotypes, beside susieR. Name the parts to run, or none for all.

Times are of the processor, with one worker. susieR has no binary likelihood, and takes 0 and 1 as numbers.
The timed parts, "wide" and "widest", use the default precision. The 40 outcomes of "sets" use 0.02.
"""

import sys
import tempfile
import time
import tracemalloc
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np
import pandas as pd
from common import HERE, main, report, run_r

from bayesselect import BayesianModelAveraging, BayesianModelAveragingClassifier

sys.path.append(str(HERE.parent))
from test_support.genotypes import linked_genotypes, with_effects

ROWS = 1000
type Sets = list[list[int]]


def ours(X: np.ndarray, y: np.ndarray, binary: bool, precision: float) -> tuple[float, Sets]:
    estimator = BayesianModelAveragingClassifier if binary else BayesianModelAveraging
    start = time.process_time()
    sets = (
        estimator(random_state=0, n_jobs=1, progressbar=False, precision=precision).fit(X, y).credible_sets()
    )
    return time.process_time() - start, [[int(str(name)[1:]) for name in each] for each in sets]


def susie(X: np.ndarray, outcomes: tuple[np.ndarray, ...]) -> dict:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "genotypes"
        path.write_bytes(X.tobytes("F"))
        return run_r("susie.R", {"outcomes": pd.DataFrame(np.transpose(outcomes))}, path, X.shape[1])


def quality(found: list[Sets], truths: tuple[np.ndarray, ...]) -> dict:
    pairs = [(each, real) for sets, real in zip(found, truths) for each in sets]
    covers = [np.isin(each, real).any() for each, real in pairs]
    effects = sum(np.isin(real, list(chain(*sets))).sum() for sets, real in zip(found, truths))
    size = np.mean([len(each) for each, _ in pairs])
    return {"sets": len(pairs), "coverage": np.mean(covers), "effects": effects, "mean_size": size}


def compare(columns: int, count: int, precision: float, binary: bool) -> None:
    rng = np.random.default_rng(0)
    X = linked_genotypes(ROWS, columns, rng)
    outcomes, truths = zip(*(with_effects(X, binary, rng) for _ in range(count)))
    tracemalloc.start()
    ours(X, outcomes[0], binary, precision)  # This also loads the kernels
    megabytes = tracemalloc.get_traced_memory()[1] // 2**20
    tracemalloc.stop()
    seconds, found = zip(*(ours(X, y, binary, precision) for y in outcomes))
    peer = susie(X, outcomes)
    label = f"{ROWS:,} x {columns:,}, {'binary' if binary else 'gaussian'}, {count} outcomes"
    ratio = np.mean(peer["seconds"]) / np.mean(seconds)
    report(f"{label}, susieR", seconds=np.mean(peer["seconds"]), **quality(peer["sets"], truths))
    report(
        f"{label}, ours",
        seconds=np.mean(seconds),
        **quality(list(found), truths),
        ratio=ratio,
        megabytes=megabytes,
    )


if __name__ == "__main__":
    sizes = {"sets": (2_500, 40, 0.02), "wide": (10_000, 8, 0.005), "widest": (100_000, 1, 0.005)}
    main(
        {
            f"{size}_{outcome}": partial(compare, *settings, outcome == "binary")
            for size, settings in sizes.items()
            for outcome in ("gaussian", "binary")
        }
    )
