"""Time millipede's chains on data.csv. It runs in millipede's own environment, for outcomes.py."""

import json
import sys
import time

import pandas as pd
from millipede import BernoulliLikelihoodVariableSelector


def chain(steps: int, prior_precision: float, seed: int) -> dict:
    """The seconds before and after the end of the burn-in, and the inclusion probabilities."""
    data = pd.read_csv("data.csv")
    features = data.columns.drop("y")
    burn_in = steps // 5
    start = time.time()
    selector = BernoulliLikelihoodVariableSelector(data, "y", tau=prior_precision)
    selector.run(T=steps, T_burnin=burn_in, verbosity=None, seed=seed)
    burnt_in = selector.ts[burn_in]
    return {
        "burn_in": burnt_in - start,
        "sampling": selector.ts[-1] - burnt_in,
        "inclusion": selector.pip[features].tolist(),
    }


if __name__ == "__main__":
    steps, prior_precision, chains = sys.argv[1:]
    runs = [chain(int(steps), float(prior_precision), seed) for seed in range(int(chains))]
    print(json.dumps({name: [run[name] for run in runs] for name in runs[0]}))
