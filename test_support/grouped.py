"""Simulated regressions with many groups, whose draws need no sampler."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import sparse

from bayesselect.model.design import Term, stack_columns
from bayesselect.model.draws import Draws
from bayesselect.model.labels import Variable
from bayesselect.model.sparse_systems import GroupColumns, Ridge
from test_support.toys import toy_reference

EFFECTS = (0.9, 0.0, -0.5, 0.2)
TAU = {"1|g": 0.7, "x1|g": 0.3, "1|h": 0.4, "1|region": 0.5}


def grouped_table(levels, rows, seed=0):
    """Columns x1 to x4, of which x3 is constant in each group `g`. `h` crosses `g`, and `region` holds it."""
    rng = np.random.default_rng(seed)
    g = np.concatenate([np.arange(levels), rng.integers(levels, size=rows - levels)])
    table = pd.DataFrame(0.8 * rng.normal(size=(rows, 4)) + 0.5 * rng.normal(size=(rows, 1)))
    table.columns = ["x1", "x2", "x3", "x4"]
    return table.assign(x3=rng.normal(size=levels)[g], g=g, h=rng.permutation(g), region=g // 10)


def laplace_draws(reference, count, rng, train=slice(None)):
    """Draws from the normal approximation to the posterior, with the scales and any sigma known.

    A draw is the mode plus a ridge fit to simulated noise, which has the posterior's covariance.
    """
    reference = reference.take(train)
    family = reference.family
    aux = reference.draws.aux[:, :1]
    rows = len(reference.response)
    common = reference.design.restrict(range(len(EFFECTS))).X
    terms = [GroupColumns.of(reference, term) for term in reference.draws.scales]
    target = reference.response.target(family)
    eta = np.zeros(rows)
    for _ in range(6):
        local = family.expand(eta[None, None], aux, target)
        weights = np.broadcast_to(local.curvature[0, 0], (1, rows))[0]
        ridge = Ridge(common, terms, weights)
        mode = ridge.fit(eta - local.score[0] / weights)
        eta = ridge.X @ mode[0]
    theta = rng.normal(size=(count, mode.shape[1]))
    for part in np.array_split(theta, max(1, count // 20)):
        part += mode - ridge.fit((ridge.X @ part.T).T + rng.normal(size=(len(part), rows)) / weights**0.5)
    units = np.concatenate([np.ones(common.shape[1]), *(term.tau for term in terms)])
    scales = {term: np.repeat(scale[:, :1], count, axis=1) for term, scale in reference.draws.scales.items()}
    return Draws((theta * units)[None], np.repeat(aux, count, axis=1), scales)


def grouped_reference(effects=("1|g",), family="gaussian", levels=250, rows=1000, draws=200, seed=0):
    """A regression on `grouped_table`: x1 to x4, and then these group `effects`."""
    rng = np.random.default_rng([seed, 1])
    table = grouped_table(levels, rows, seed)
    toy = toy_reference(family, effects=EFFECTS, draws=1)
    parts = [np.column_stack([np.ones(rows), table.iloc[:, : len(EFFECTS)]])]
    terms = list(toy.design.terms)
    truth = [np.array([0.2, *EFFECTS])]
    scales = {}
    for name in effects:
        slope, grouping = name.split("|")
        values = np.ones(rows) if slope == "1" else table[slope].to_numpy()
        parts.append(sparse.csr_array((values, (np.arange(rows), table[grouping].to_numpy()))))
        columns = sum(map(len, truth)) + np.arange(parts[-1].shape[1])
        scales[len(terms)] = np.full((1, 1, 1), TAU[name])
        terms.append(Term(name, columns, frozenset({slope, f"|{grouping}"} - {"1"}), len(terms), grouping))
        truth.append(rng.normal(0, TAU[name], len(columns)))

    design = replace(toy.design, X=stack_columns(parts), terms=tuple(terms), offset=np.zeros(rows))
    design = replace(design, encoder=NoEncoder())
    true_draw = Draws(np.concatenate(truth)[None, None], np.zeros_like(toy.draws.aux), scales)
    y = toy.family.sample(rng, design.times(true_draw.coefs), true_draw.aux, np.ones(rows))[0]
    response = replace(toy.response, y=y.astype(float), rows=table.index, trials=np.ones(rows))
    variables = [
        Variable(term.name, {f"{term.grouping}_dim": np.arange(len(term.columns))}) for term in terms
    ]
    labels = replace(
        toy.labels,
        terms=(*toy.labels.terms, *variables[len(EFFECTS) :]),
        scales={term: Variable(f"{terms[term].name}_sigma", {}) for term in scales},
    )
    reference = replace(toy, design=design, response=response, draws=true_draw, labels=labels)
    return replace(reference, draws=laplace_draws(reference, draws, rng))


class NoEncoder:
    """For a design that is never asked about new rows."""

    def restrict(self, terms):
        return self


def densified(reference):
    """The same reference on dense columns."""
    return replace(reference, design=replace(reference.design, X=reference.design.X.toarray()))
