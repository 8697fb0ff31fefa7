"""Block validation, the stepwise search, and searches that move in sets of terms."""

from dataclasses import replace
from itertools import combinations

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold

from bayesselect import ProjectionPredictive, quiet_fit
from bayesselect.adapters.tables.encoder import TableEncoder, table_reference, table_response
from bayesselect.families.registry import FAMILIES
from bayesselect.model.draws import Draws
from bayesselect.projection.options import read_splits
from bayesselect.projection.path import project
from bayesselect.projection.settings import METHODS, Settings
from test_support.toys import toy_reference

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")


def exact(table, y, draws=1000, seed=0, ridge=1e-8):
    """A linear regression with exact posterior draws."""
    rng = np.random.default_rng(seed)
    encoder = TableEncoder.learn(table)
    columns = encoder.encode(table)
    X = np.column_stack([np.ones(len(y)), columns])
    covariance = np.linalg.inv(X.T @ X + ridge * np.eye(X.shape[1]))
    mean = covariance @ X.T @ y
    squares = ((y - X @ mean) ** 2).sum()
    sigma = np.sqrt(squares / rng.chisquare(len(y) - X.shape[1], (draws, 1)))
    coefs = mean + sigma * rng.multivariate_normal(0 * mean, covariance, draws, method="eigh")
    response = table_response(y, table.index, "y")
    posterior = Draws(coefs[None], np.log(sigma)[None])
    reference = table_reference(encoder, columns, response, FAMILIES["gaussian"]("identity"), posterior)
    return ProjectionPredictive.from_reference(reference, seed, progressbar=False)


def correlated(seed, rows=200):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 7)) + rng.normal(size=(rows, 1))).add_prefix("x")
    return table, table.to_numpy() @ [0.4, 0.4, 0.35, -0.2, 0.1, 0, 0] + rng.normal(size=rows)


def test_blocks_have_no_false_dips_where_single_rows_do():
    table, y = load_diabetes(return_X_y=True, as_frame=True)
    fitted = LinearRegression().fit(table, y).predict(table)
    dips = {True: [], "loo": []}
    for seed in range(6):
        ppi = exact(table, fitted + np.random.default_rng(seed).normal(0, 54, len(y)))
        for scheme, found in dips.items():
            ppi.project(validate_search=scheme)
            curve = pd.Series([submodel.elpd for submodel in ppi])
            found.append((curve.cummax() - curve).max())
    assert max(dips[True]) < 5 < max(dips["loo"])


@pytest.mark.parametrize("seed", range(2))
def test_stability_is_that_of_real_refits(seed):
    table, y = correlated(seed)
    ppi = exact(table, y, draws=2000)
    ppi.project()
    stated = ppi.stability()
    real = 0 * stated
    rng = np.random.default_rng(seed)
    for _ in range(40):
        rows = rng.permutation(200)[:160]
        chosen = []
        for size in stated.index:
            left = [name for name in table if name not in chosen]
            designs = [np.column_stack([np.ones(160), table[[*chosen, name]].iloc[rows]]) for name in left]
            chosen.append(left[np.argmin([np.linalg.lstsq(X, y[rows])[1] for X in designs])])
            real.loc[size, chosen] += 1 / 40
    in_doubt = ((real > 0.05) & (real < 0.95)).to_numpy()
    assert np.abs(stated - real).to_numpy()[in_doubt].mean() < 0.15


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
def test_every_search_is_validated_by_blocks(family, method):
    reference = toy_reference(family, rows=300, effects=[0.9, 0, -0.7, 0, 0, 0], draws=500)
    ppi = ProjectionPredictive.from_reference(reference)
    ppi.project(method, validate_search=False, num_samples=100)
    plain = ppi.compare()
    ppi.project(method, num_samples=100)
    table = ppi.compare()
    assert ppi.select().term_names == ["x1", "x3"] and list(table.index) == list(plain.index)
    assert_allclose(ppi.stability().sum(axis=1), range(1, 7))
    assert table.elpd_diff.iloc[1] == 0 and table.elpd.iloc[2:5].sum() < plain.elpd.iloc[2:5].sum()
    ppi.project(method, num_samples=100, n_jobs=2)
    assert_frame_equal(ppi.compare(), table)


@pytest.mark.parametrize("validate", [True, "loo"])
def test_stepwise_finds_two_terms_that_help_only_together(validate):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(300, 100 if validate is True else 20))).add_prefix("x")
    table["x1"] = 0.99 * table.x0 + 0.141 * table.x1
    ppi = exact(table, (7 * (table.x0 - table.x1) + rng.normal(size=300)).to_numpy())
    ppi.project("stepwise", early_stop=4, validate_search=validate)
    assert set(ppi.select().term_names) == {"x0", "x1"}
    assert ppi.stability().loc[2, ["x0", "x1"]].min() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_stepwise_takes_a_number_before_the_factor_that_it_is_constant_in(seed):
    rng = np.random.default_rng(seed)
    county = np.append(np.arange(85), rng.integers(85, size=834))
    uranium = rng.normal(0, 0.36, 85)
    table = pd.DataFrame({"county": pd.Categorical(county), "floor": rng.random(919) < 0.17})
    table["uranium"] = uranium[county]
    y = 0.72 * table.uranium - 0.65 * table.floor + rng.normal(0, 0.12, 85)[county] + rng.normal(0, 0.75, 919)
    ppi = exact(table, y.to_numpy(), ridge=0.1)
    ppi.project("forward", early_stop=2)
    assert "county" in ppi[2].term_names
    ppi.project("stepwise", early_stop=2)
    assert set(ppi[2].term_names) == {"floor", "uranium"}


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
@pytest.mark.parametrize("seed", range(3))
def test_stepwise_is_as_good_as_trying_every_set(family, seed):
    reference = toy_reference(family, rows=200, effects=[0.6, -0.6, 0.6, -0.6, 0.6, 0], draws=100, seed=seed)
    proxy = reference.design.X.copy()
    proxy[:, 6] = proxy[:, 1:6] @ [0.6, -0.6, 0.6, -0.6, 0.6] + 0.8 * proxy[:, 6]
    coefs = reference.draws.coefs * [1, 1, 1, 1, 1, 1, 0]
    reference = replace(
        reference, design=replace(reference.design, X=proxy), draws=replace(reference.draws, coefs=coefs)
    )

    def divergence(submodel):
        target = reference.family.target(reference.eta(), reference.draws.aux, np.ones(200))
        model = submodel.as_reference()
        return reference.family.expand(model.eta(), model.draws.aux, target).loss.sum(axis=1).mean()

    ppi = ProjectionPredictive.from_reference(reference)
    ppi.project("stepwise", validate_search=False)
    found = list(ppi)
    assert found[1].term_names == ["x6"] and "x6" not in found[5].term_names  # A proxy comes and goes
    for size in 2, 4:
        ppi.project(user_terms=[list(names) for names in combinations(reference.design.names, size)])
        assert divergence(found[size]) < min(map(divergence, ppi)) + 0.5


def interacting():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(200, 3)), columns=list("abc"))
    data["y"] = data.a**2 + data.a * data.b + 0.1 * data.b + rng.normal(size=200)
    X = np.column_stack([np.ones(200), data.a, data.a**2, data.b, data.c, data.a * data.b])
    coefs = rng.multivariate_normal(np.linalg.lstsq(X, data.y)[0], np.linalg.inv(X.T @ X), 200)
    formula = "y ~ a + I(a ** 2) + b + c + a:b"
    return ProjectionPredictive.from_draws(formula, data, "gaussian", coefs @ X.T, {"sigma": np.ones(200)})


@pytest.mark.parametrize("method", ["forward", "stepwise"])
def test_a_search_in_sets_counts_variables(method):
    ppi = interacting()
    ppi.project(method, sets={"a": ["a", "I(a ** 2)", "a:b"], "b": ["b", "a:b"]}, early_stop=2)
    assert [submodel.term_names for submodel in ppi] == [
        [],
        ["a", "I(a ** 2)"],
        ["a", "I(a ** 2)", "b", "a:b"],
    ]
    assert list(ppi.compare().index) == ["reference", "b", "a", "Intercept"]
    assert ppi.stability().loc[2].to_dict() == {"a": 1, "b": 1, "c": 0}
    assert ppi.select().size == 2


@pytest.mark.parametrize("method", ["stepwise", "lookahead", "forward"])
def test_folds_keep_parents_first_and_hold_what_is_kept(method):
    ppi = interacting()
    ppi.project(method, keep=["c"])
    shares = ppi.stability()
    assert (shares.c == 1).all() and (shares["a:b"] <= shares[["a", "b"]].min(axis=1)).all()
    assert all(shares.loc[sub.size, sub.term_names].min() > 0.5 for sub in ppi)


def test_blocks_can_hold_whole_groups():
    rng = np.random.default_rng(0)
    site = np.arange(200) // 20
    table = pd.DataFrame({"steady": rng.normal(size=200), "local": rng.normal(size=200)})
    y = (0.4 * table.steady + 5 * table.local * (site == 0) + rng.normal(size=200)).to_numpy()
    ppi = exact(table, y, draws=2000)
    ppi.project(groups=site)
    assert ppi.stability().loc[1, "local"] == pytest.approx(0.8) and "whole groups" in repr(ppi)
    with pytest.raises(ValueError, match="groups needs"):
        ppi.project(groups=site, validate_search="loo")

    grouped = replace(ppi.reference, groups=site)
    own = ProjectionPredictive.from_reference(grouped, grouped.seed)
    own.project()
    for path in own.path, project(grouped, Settings(seed=grouped.seed)):
        assert [step.score for step in path.steps] == [step.score for step in ppi.path.steps]


def test_k_fold_holds_out_the_references_own_groups():
    site = np.arange(80) // 8
    splits = read_splits(5, None, replace(toy_reference(), groups=site), pd.DataFrame())
    assert not any(set(site[train]) & set(site[test]) for train, test in splits)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(2))
def test_a_group_effect_is_not_selected_for_new_groups(seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": np.arange(240) // 8, "x": rng.normal(size=240), "z": rng.normal(size=240)})
    data["y"] = 0.6 * data.x + rng.normal(size=30)[data.g] + rng.normal(size=240)
    model = bmb.Model("y ~ x + z + (1|g)", data)
    ppi = ProjectionPredictive(model, quiet_fit(model))
    for method in "forward", "stepwise":
        ppi.project(method, cv=GroupKFold(3))
        assert ppi.select().term_names == ["x"]
