"""Projection beside kulprit and projpred. Name the parts to run, or none for all."""

import pickle
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import ModuleType

import bambi as bmb
import numpy as np
import pandas as pd
import xarray as xr
from common import all_terms, dataset, fresh_process, main, report, run_r, timed

import bayesselect
from bayesselect import ProjectionPredictive, quiet_fit
from bayesselect.adapters.tables.encoder import TableEncoder, table_design
from bayesselect.families.interface import Family
from bayesselect.families.registry import ALL_FAMILIES
from bayesselect.model.draws import Draws
from bayesselect.model.labels import Labels, Variable
from bayesselect.model.newton import minimise
from bayesselect.model.problem import Problem, Targets
from bayesselect.model.reference import Reference
from bayesselect.model.response import Response

COLD = """
import pickle, time, bambi
data, formula, family, idata, options = pickle.load(open({path!r}, "rb"))
model = bambi.Model(formula, data, family=family)
start = time.perf_counter()
from bayesselect import ProjectionPredictive
ppi = ProjectionPredictive(model, idata)
ppi.project(progressbar=False, **options)
ppi.compare()
print(time.perf_counter() - start)
"""
SCALE = """
import re, sys, time
sys.path.insert(0, "../tests")
from helpers import approximate_fit
from test_projection_scale import table
from bayesselect import ProjectionPredictive
fitted = approximate_fit(*table({rows}, 50), draws=4000)
memory = lambda field: int(re.search(field + r":\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
before, start = memory("VmRSS"), time.perf_counter()
ProjectionPredictive(*fitted).project(progressbar=False)
print(f"{{time.perf_counter() - start:.1f}} s, {{memory('VmHWM') - before:.0f}} MB beyond the inputs")
"""


def analyse(
    package: ModuleType, model: bmb.Model, idata: xr.DataTree, **options: object
) -> ProjectionPredictive:
    ppi = package.ProjectionPredictive(model, idata.copy())
    ppi.project(**options)
    ppi.compare()
    return ppi


def beside_kulprit(name: str, response: str, family: str, **options: object) -> None:
    import kulprit

    data = dataset(name)
    formula = all_terms(data, response)
    model = bmb.Model(formula, data, family=family)
    idata = quiet_fit(model, draws=1000, idata_kwargs={"log_likelihood": True})
    analyse(kulprit, model, idata, early_stop=1)  # Warm its compile cache
    theirs, _ = timed(lambda: analyse(kulprit, model, idata, **options))
    run = partial(analyse, bayesselect, model, idata, progressbar=False, **options)
    ours, ppi = timed(run, 5)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "inputs.pickle"
        path.write_bytes(pickle.dumps((data, formula, family, idata, options)))
        cold = float(fresh_process(COLD.format(path=str(path)), NUMBA_CACHE_DIR=folder))
    plain, _ = timed(partial(run, validate_search=False), 5)
    l1, _ = timed(partial(run, method="l1"), 3)
    report(name, kulprit=theirs, validated=ours, ratio=theirs / ours, unvalidated=plain, cold=cold, l1=l1)
    report(name, selected=ppi.select().term_names)


def beside_projpred() -> None:
    data = dataset("body_fat")
    model = bmb.Model(all_terms(data, "siri"), data)
    idata = quiet_fit(model, draws=1000)
    ours, _ = timed(lambda: analyse(bayesselect, model, idata), 5)
    report(
        "projpred on body_fat", ours=ours, **run_r("projpred.R", {"data": data}, all_terms(data, "siri"), 5)
    )


def multilevel() -> None:
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1000, 10))).add_prefix("x")
    group = np.repeat(np.arange(50), 20)
    data["y"] = data.x0 - 0.6 * data.x1 + 0.3 * data.x2 + rng.normal(size=50)[group] + rng.normal(size=1000)
    formula = all_terms(data, "y") + " + (1|g)"
    data["g"] = [f"g{i}" for i in group]
    model = bmb.Model(formula, data)
    idata = quiet_fit(model, draws=1000, inference_method="nutpie")
    ours, ppi = timed(lambda: analyse(bayesselect, model, idata), 5)
    peer = run_r("projpred.R", {"data": data}, formula, 0)
    report(
        "random intercepts", ours=ours, ratio=peer["seconds"] / ours, selected=ppi.select().term_names, **peer
    )


def scale() -> None:
    for rows in 12_500, 25_000, 50_000:
        report(f"{rows} rows", took=fresh_process(SCALE.format(rows=rows)))


def typical_values(family: Family, rows: int) -> np.ndarray:
    """Values in the family's support. Its guess for them gives the true intercepts and auxiliary parameters."""
    values = np.array(
        [0, 0, 1, 2, 3, 8] if family.support.discrete else [0, 0.15, 0.3, 0.45, 0.6, 0.85], float
    )
    if family.has_classes:
        values = np.minimum(values, 3)
    elif family.link_name == "cloglog":  # The mean must be below 1
        values = np.minimum(values, 1)
    return np.resize(values[family.support.contains(values)], rows)


def simulated_reference(family: Family, rows: int = 500, terms: int = 15) -> Reference:
    """A regression in which five terms matter, with 1,000 draws from the normal approximation to its posterior."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.uniform(-1, 1, (rows, terms)) + rng.uniform(-0.7, 0.7, (rows, 1))).add_prefix("x")
    encoder = TableEncoder.learn(data)
    design = table_design(encoder, encoder.encode(data), family.parameter)
    trials = np.full(rows, 10.0 if family.takes_trials else 1.0)
    typical = Response(typical_values(family, rows), data.index, "y", trials)
    family = family.fitted_to(typical.y)
    guess = typical.guess(family, design.offset)

    coefs = np.zeros((len(guess.intercepts), terms + 1))
    coefs[:, 0] = guess.intercepts
    effect = abs(guess.intercepts[0]) / 6 if family.bounded else 0.6 * guess.unit
    coefs[:, 1:6] = effect * np.array([1, -0.8, 0.6, -0.4, 0.3])
    y = family.sample(rng, coefs[:, None] @ design.X.T, guess.aux[:, None, None], trials)[0]
    response = replace(typical, y=y.astype(float))

    problem = Problem(family, design.X, response.counts, design.offset, len(coefs), len(guess.aux))
    observed = Targets(response.target(family))
    mode = minimise(problem, np.append(coefs, guess.aux)[None], observed, 1e-6).theta
    covariance = np.linalg.inv(problem.hessian(problem.expand(mode, observed))[0] + np.eye(mode.size))
    theta = rng.multivariate_normal(mode[0], covariance, 2000)
    valid = np.isfinite(problem.expand(theta, observed).loss)
    labels = Labels(
        family.parameter,
        Variable("Intercept"),
        tuple(map(Variable, design.names)),
        tuple(map(Variable, family.aux_names)),
    )
    return Reference(design, response, family, Draws(*problem.unpack(theta[valid][:1000])), labels)


def families() -> None:
    def seconds_for_each_predictor(family: Family) -> float:
        reference = simulated_reference(family)
        ppi = ProjectionPredictive.from_reference(reference, progressbar=False)
        seconds, _ = timed(partial(ppi.project, progressbar=False), 3)
        return seconds / len(reference.draws.coefs)

    bernoulli = seconds_for_each_predictor(ALL_FAMILIES["bernoulli"]("logit"))
    for name, kind in ALL_FAMILIES.items():
        for link in kind.links:
            seconds = seconds_for_each_predictor(kind(link))
            report(f"{name}, {link}", seconds_per_predictor=seconds, ratio=seconds / bernoulli)


PARTS = {
    "body_fat": partial(beside_kulprit, "body_fat", "siri", "gaussian"),
    "logistic": partial(beside_kulprit, "logistic_500x30", "y", "bernoulli", early_stop=10),
    "bikes": partial(beside_kulprit, "bikes", "count", "negativebinomial"),
    "projpred": beside_projpred,
    "multilevel": multilevel,
    "scale": scale,
    "families": families,
}

if __name__ == "__main__":
    main(PARTS)
