"""Group effects with many levels: the sparse route gives what dense columns give."""

import pickle
import tracemalloc
from dataclasses import replace

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from bayesselect import ProjectionPredictive
from bayesselect.projection.groups.sparse_projection import SparseProjector
from bayesselect.projection.search.searches import Search
from bayesselect.projection.settings import Settings
from bayesselect.projection.solvers.geometry import Geometry
from test_support.grouped import densified, grouped_reference, grouped_table, laplace_draws

# With few rows to a group, leaving one out moves its group's effect too far for importance sampling.
pytestmark = pytest.mark.filterwarnings("ignore:.*Pareto")
slow = pytest.mark.slow
# The folds fit condensed columns, which hold crossed terms and logistic fits only nearly.
VALIDATED_GAP = {"gaussian": 0.25, "bernoulli": 0.4}


def projected(reference, **options):
    ppi = ProjectionPredictive.from_reference(reference, progressbar=False)
    ppi.project(progressbar=False, **options)
    return ppi


def assert_same_draws(found, expected, atol=1e-6):
    assert_allclose(found.coefs, expected.coefs, atol=atol)
    assert_allclose(found.aux, expected.aux, atol=atol)
    assert found.scales.keys() == expected.scales.keys()
    for term, scale in expected.scales.items():
        assert_allclose(found.scales[term], scale, atol=atol)


def assert_same_path(reference, within, **options):
    found = projected(reference, **options)
    expected = projected(densified(reference), **options)
    assert reference.design.is_sparse
    assert [sub.term_names for sub in found] == [sub.term_names for sub in expected]
    assert_allclose([sub.elpd for sub in found], [sub.elpd for sub in expected], rtol=0, atol=within)
    for ours, theirs in zip(found.path.steps, expected.path.steps):
        assert_same_draws(ours.draws, theirs.draws, atol=1e-5)
    return found, expected


def bambi_fit(formula, data):
    """A Gaussian model with made-up draws."""
    model = bmb.Model(formula, data, extra_namespace={"np": np})
    rng = np.random.default_rng(0)
    draws = (2, 20)
    posterior = {"sigma": xr.DataArray(rng.uniform(0.9, 1.1, draws), dims=["chain", "draw"])}
    for name, term in model.parameters["mu"].terms.items():
        dims = sorted(term.coords, key=lambda dim: dim.endswith("__factor_dim"))
        coords = {dim: list(term.coords[dim]) for dim in dims}
        shape = [len(levels) for levels in coords.values()]
        sample = rng.normal(0, 0.5, shape) + rng.normal(0, 0.02, (*draws, *shape))
        posterior[name] = xr.DataArray(sample, coords, ["chain", "draw", *dims])
        if "|" in name:
            scale = rng.uniform(0.3, 0.8, shape[:-1]) * rng.uniform(0.9, 1.1, (*draws, *shape[:-1]))
            posterior[f"{name}_sigma"] = xr.DataArray(scale, dims=["chain", "draw", *dims[:-1]])
    positions = {"chain": np.arange(draws[0]), "draw": np.arange(draws[1])}
    return model, xr.DataTree.from_dict({"posterior": xr.Dataset(posterior).assign_coords(positions)})


def bambi_mean(model, idata, data):
    return model.predict(idata, data=data, inplace=False)["posterior"]["mu"]


@pytest.mark.parametrize(
    "effects, family",
    [
        (["1|g", "1|region"], "gaussian"),
        pytest.param(["1|g", "x1|g", "1|h"], "gaussian", marks=slow),
        pytest.param(["1|g", "1|h"], "bernoulli", marks=slow),
    ],
)
@pytest.mark.parametrize("validation", [False, pytest.param(True, marks=slow)])
def test_the_path_is_that_of_dense_columns(effects, family, validation):
    reference = grouped_reference(effects, family, levels=205, rows=700, draws=30)
    within = VALIDATED_GAP[family] if validation else 1e-4
    found, expected = assert_same_path(reference, within, validate_search=validation, num_clusters=5)
    if validation:
        assert_allclose(found.stability(), expected.stability(), atol=0.02)


@slow
@pytest.mark.parametrize(
    "method, validation", [("forward", "loo"), ("lookahead", True), ("l1", True), ("stepwise", True)]
)
def test_other_methods_and_validations(method, validation):
    reference = grouped_reference(["1|g", "1|region"], levels=205, rows=500, draws=50)
    assert_same_path(reference, VALIDATED_GAP["gaussian"], method=method, validate_search=validation)


@slow
def test_kfold_and_given_terms():
    reference = grouped_reference(levels=205, rows=500, draws=40)

    def refit(train, draws, seed, dense=False):
        refitted = replace(
            reference, draws=laplace_draws(reference, draws, np.random.default_rng(seed), train)
        )
        return densified(refitted) if dense else refitted

    for options in {}, {"user_terms": [["1|g", "x1"], ["x3"]]}:
        found = projected(replace(reference, refit=refit), cv=3, **options)
        dense = replace(densified(reference), refit=lambda *arguments: refit(*arguments, dense=True))
        expected = projected(dense, cv=3, **options)
        pd.testing.assert_frame_equal(found.compare(), expected.compare(), atol=1e-5)


@slow
@pytest.mark.parametrize(
    "formula, family, link, aux",
    [
        ("count ~ x1 + x3 + (1|g)", "negativebinomial", None, {"alpha": 3.0}),
        ("positive ~ x1 + x3 + (1|g)", "gamma", "inverse", {"alpha": 5.0}),
        ("positive ~ x1 + x3 + (1|g)", "t", None, {"sigma": 0.5, "nu": 5.0}),
        ("label ~ x1 + x3 + (1|g)", "categorical", None, {}),
        ("label ~ x1 + x3 + (1|g)", "cumulative", None, {"threshold": [1.5, 2.5]}),
        ("positive ~ 0 + x1 + x3 + I(2 * x3) + offset(x1) + (1|g)", "gaussian", None, {"sigma": 0.5}),
    ],
)
def test_other_families_project_as_on_dense_columns(formula, family, link, aux):
    rng = np.random.default_rng(0)
    data = grouped_table(205, 600)
    data["count"] = rng.poisson(5, 600)
    data["positive"] = rng.gamma(5, 0.1, 600)
    data["label"] = pd.Categorical(rng.choice(list("abc"), 600), ordered=family == "cumulative")

    def predictor():
        effects = rng.normal(0, 0.2, 205) + rng.normal(0, 0.03, (25, 205))
        return 2 + 0.2 * data["x1"].to_numpy() - 0.1 * data["x3"].to_numpy() + effects[:, data["g"]]

    eta = np.stack([predictor() for _ in range(3)], axis=2) if family == "categorical" else predictor()
    reference = ProjectionPredictive.from_draws(formula, data, family, eta, aux, link=link).reference
    grouped = len(reference.design.terms) - 1
    projector = SparseProjector(reference)
    search = Search(Geometry(densified(reference)), Settings(tolerance=1e-4))
    for terms in [grouped, *range(1, grouped)], [0]:
        expected = search.geometry.draws(search.fit(terms))
        assert_same_draws(projector.draws(projector.fit(terms), terms), expected, atol=1e-5)
    assert not projector.diagnostics()
    assert projected(reference)[-1].elpd_diff == pytest.approx(0, abs=1e-3)


def test_a_bambi_model_with_slopes_by_level():
    data = grouped_table(110, 500).assign(y=lambda table: table["x1"], f=list("abcde") * 100)
    data["f"] = data["f"].replace({"d": "a", "e": "b"})
    model, idata = bambi_fit("y ~ x1 + x3 + (0 + f|g)", data)
    ppi = ProjectionPredictive(model, idata)
    ppi.project(user_terms=[["x1", "x3", "f|g"], ["f|g", "x1"]], require_lower_terms=False, progressbar=False)
    full, smaller = sorted(ppi, key=lambda submodel: -submodel.size)
    assert ppi.reference.design.is_sparse
    new = data[::50].assign(x1=2.0)
    assert_allclose(full.predict(new), bambi_mean(model, idata, new), atol=1e-10)

    dense = projected(densified(ppi.reference), user_terms=[["f|g", "x1"]], require_lower_terms=False)[0]
    xr.testing.assert_allclose(smaller.posterior, dense.posterior, atol=1e-8)
    assert smaller.elpd == pytest.approx(dense.elpd, abs=1e-6)

    unseen = new.assign(g=[-1] * 5 + [3] * 5)
    restored = pickle.loads(pickle.dumps(smaller))
    assert_allclose(restored.predict(unseen), dense.predict(unseen), atol=1e-8)
    assert_allclose(restored.predict(), smaller.predict(data), atol=1e-10)


def test_a_computed_grouping_knows_its_groups_in_new_rows():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(
        {"age": rng.uniform(20, 70, 200), "x": rng.normal(size=200), "y": rng.normal(size=200)}
    )
    model, idata = bambi_fit("y ~ x + (1|np.floor(age*0.1))", data)
    ppi = ProjectionPredictive(model, idata)
    ppi.project(progressbar=False, validate_search=False)
    new = pd.DataFrame({"age": [21.5, 38.0, 69.9], "x": [0.0, 1.0, -1.0]})
    full = pickle.loads(pickle.dumps(ppi[-1]))
    assert_allclose(full.predict(new), bambi_mean(model, idata, new), atol=1e-10)

    older = full.predict(pd.DataFrame({"age": [81.0, 88.0, 95.0], "x": 0.0})).to_numpy()
    assert_allclose(older[..., 0], older[..., 1])
    assert not np.allclose(older[..., 0], older[..., 2])


@slow
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_2900_levels_on_8000_rows(family):
    reference = grouped_reference(["1|g"], family, levels=2900, rows=8000, draws=100)
    tracemalloc.start()
    ppi = projected(reference)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 8000 * 2900 * 8  # One dense copy of the columns
    assert set(ppi[4].term_names) == {"x1", "x3", "x4", "1|g"}
    assert ppi[-1].elpd_diff == 0


@slow
@pytest.mark.parametrize(
    "effects, family, levels",
    [(["1|g"], "gaussian", 2000), (["1|g", "1|h"], "gaussian", 1000), (["1|g"], "bernoulli", 1000)],
)
def test_more_levels_than_draws_make_no_false_dips(effects, family, levels):
    reference = grouped_reference(effects, family, levels, rows=4 * levels, draws=400)
    validated = projected(reference)
    elpd = np.array([sub.elpd_diff for sub in validated])
    dse = np.array([sub.elpd_dse for sub in validated])
    plain = np.array([sub.elpd_diff for sub in projected(reference, validate_search=False)])
    dips = np.maximum.accumulate(elpd) - elpd
    assert dips.max() < 2
    assert (np.abs(elpd - plain) <= 2 * dse).all()
