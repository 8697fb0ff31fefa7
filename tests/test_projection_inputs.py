"""Inputs that users really bring."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import approximate_fit, simulated, tree
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from bayesselect import ProjectionPredictive

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k")
FORMULA = "y ~ x1 + x2 + x3 + g"
both_methods = pytest.mark.parametrize("method", ["forward", "l1"])


def projected(formula, data, family="gaussian", method="forward", **options):
    ppi = ProjectionPredictive(*approximate_fit(formula, data, family, **options))
    ppi.project(method)
    return ppi


@pytest.mark.parametrize(
    "types",
    [
        {"x1": "Float64", "x2": "Int64", "x3": "boolean", "g": "string", "y": "Float64"},
        {"x1": "double[pyarrow]", "x2": "int64[pyarrow]", "x3": "uint8[pyarrow]"},
        {"x2": "int8", "x3": bool, "g": "category"},
    ],
)
def test_column_types_and_index(types):
    clean = simulated().assign(x2=lambda d: (10 * d.x2).round(), x3=lambda d: (d.x3 > 0) * 1.0)
    data = clean.astype(types).set_axis(np.random.default_rng(0).integers(0, 9, 120))
    before = data.copy()
    model, idata = approximate_fit(FORMULA, data)
    for variable in idata.posterior.values():
        variable.values.flags.writeable = False
    saved = idata.copy(deep=True)
    ppi, expected = ProjectionPredictive(model, idata), projected(FORMULA, clean)
    ppi.project()
    assert_frame_equal(ppi.compare(), expected.compare())
    assert_allclose(ppi[-1].predict(clean), expected[-1].predict(data))
    assert_frame_equal(data, before)
    assert idata.identical(saved) and not model.built


def test_names_with_spaces_and_accents():
    data = simulated().rename(columns={"x1": "âge en années"})
    ppi = projected("y ~ `âge en années` + x2 + g", data)
    assert ppi[1].term_names == ["âge en années"]
    assert ppi[1].predict(data[["âge en années"]][:1]).shape == (2, 200, 1)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (
            lambda d: d.x3.round(1).astype(str).str.replace(".", ","),
            r"'x3' holds numbers as text, such as '-?\d,\d'",
        ),
        (lambda d: np.where(d.x3 > 1, "n/a", d.x3.round(1).astype(str)), "'x3' holds numbers as text.*'n/a'"),
        (lambda d: [f"P{i}" for i in d.index], "'x3' looks like an ID.*'P0'"),
    ],
)
def test_text_numbers_and_ids(values, message):
    with pytest.raises(ValueError, match=message):
        projected(FORMULA, simulated().assign(x3=values))


def test_constant_response_and_broken_draws():
    model = bmb.Model("y ~ x1", simulated().assign(y=0), family="poisson")
    with pytest.raises(ValueError, match="'y' is constant"):
        ProjectionPredictive(model, tree(model, np.zeros((50, 2))))
    model, idata = approximate_fit(FORMULA, simulated())
    with pytest.raises(ValueError, match="needs at least 25"):
        ProjectionPredictive(model, idata.isel(draw=slice(10)))
    with pytest.raises(TypeError, match="bambi.Model"):
        ProjectionPredictive(idata, model)
    idata.posterior["x2"][0, 0] = np.nan
    with pytest.raises(ValueError, match="'x2' in idata hold NaN"):
        ProjectionPredictive(model, idata)


def test_new_data():
    data = simulated()
    sub = projected(FORMULA, data).select()
    assert_allclose(sub.predict(data[["g", "x2", "x1"]].iloc[[4]]), sub.predict()[..., [4]])
    assert sub.predict(data[:1], kind="response").shape == (2, 200, 1)
    for bad, message in [
        (data.drop(columns="x2"), "missing the columns 'x2'"),
        (data.assign(g="z"), "'g' has the unseen levels 'z'"),
        (data.assign(x1=data.x1.mask(data.index == 7)), r"'x1' has missing values \(NaN\) in rows 7"),
        (data.assign(x1=np.inf), "'x1' has infinity"),
        (data.assign(x1="1,5"), "'x1' holds text, such as '1,5'"),
        (data[:0], "no rows"),
    ]:
        with pytest.raises(ValueError, match=message):
            sub.predict(bad)


@both_methods
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_units_and_means(family, method):
    data = simulated(200).assign(y=lambda d: d.y if family == "gaussian" else (d.y + 3 * d.x5 > 0) * 1)
    odd = data.assign(x1=data.x1 * 1e-6, x2=data.x2 * 1e6, x3=data.x3 + 1e8)
    tables = [projected(FORMULA, frame, family, method).compare() for frame in (data, odd)]
    assert_frame_equal(*tables, atol=1e-4)


@both_methods
def test_parents_enter_before_a_stronger_interaction(method):
    data = simulated(200).assign(y=lambda d: 3 * d.x1 * d.x2 * d.x3 + d.x5)
    ppi = projected("y ~ x1*x2*x3 + x4", data, method=method)
    path = ppi[-1].term_names
    for position, name in enumerate(path):
        assert all(other in path[:position] for other in path if set(other.split(":")) < set(name.split(":")))
    assert (ppi.stability()["x1:x2:x3"] <= ppi.stability()["x2:x3"]).all()
    ppi.project(method, require_lower_terms=False)
    assert ppi[1].term_names == ["x1:x2:x3"]
    ppi.project(method, keep=["x2:x1"])
    assert ppi[0].term_names == ["x1", "x2", "x1:x2"]


def test_both_spellings_are_one_term():
    data = simulated()
    model, idata = approximate_fit("y ~ x1 + x2 + x1:x2 + x2:x1", data)
    ppi = ProjectionPredictive(model, idata)
    ppi.project()
    assert ppi[-1].term_names == ["x1", "x2", "x1:x2"]
    assert_allclose(ppi[-1].idata.posterior["x1:x2"], idata.posterior["x1:x2"] + idata.posterior["x2:x1"])


@both_methods
def test_terms_enter_whole_under_their_names(method):
    data = simulated(200).assign(y=lambda d: d.y + 2 * d.x3**2 + 2 * np.sin(2 * d.x4))
    data["g"] = pd.Categorical(data.g, ["a", "b", "c", "unused"], ordered=True)
    alias = {"g": "site", "sigma": "noise", "y": "outcome"}
    model, idata = approximate_fit("y ~ x1 + x5 + g + poly(x3, 2) + bs(x4, df=5)", data, alias=alias)
    idata["posterior"] = idata.posterior.to_dataset().rename(sigma="noise")
    ppi = ProjectionPredictive(model, idata)
    ppi.project(method)
    sub = ppi[4]
    assert set(sub.term_names) == {"x1", "g", "poly(x3, 2)", "bs(x4, df=5)"}
    assert set(sub.idata.posterior) == {"Intercept", "x1", "site", "poly(x3, 2)", "bs(x4, df=5)", "noise"}
    assert list(sub.idata.posterior["site_dim"]) == ["b", "c", "unused"]
    assert_allclose(sub.predict(data[3:5]), sub.predict()[..., 3:5])
    with pytest.raises(ValueError, match="unseen levels 'unused'"):
        sub.predict(data.assign(g="unused"))


def test_no_intercept_keeps_the_reference_columns():
    data = simulated()
    model = bmb.Model("y ~ 0 + x1 + x2", data)
    coefs = np.random.default_rng(0).normal([2, -1], 0.1, (100, 2))
    ppi = ProjectionPredictive(model, tree(model, coefs, sigma=np.ones(100)))
    ppi.project()
    assert not ppi[0].predict(data).any()
    slope = coefs[:, 0] + coefs[:, 1] * (data.x1 @ data.x2) / (data.x1 @ data.x1)
    assert_allclose(ppi[1].idata.posterior["x1"][0], slope)


@both_methods
def test_exposure(method):
    # x3 only stands in for the exposure, and would come first if the offset were lost.
    data = simulated(200).assign(t=lambda d: 10 ** (1 + np.tanh(d.x3)))
    data["y"] = np.random.default_rng(0).poisson(data.t * np.exp(0.3 * data.x1))
    ppi = projected(
        "y ~ x1 + x2 + x3 + offset(np.log(t))", data, "poisson", method, extra_namespace={"np": np}
    )
    sub = ppi.select()
    assert sub.term_names == ["x1"]
    assert_allclose(sub.predict(data.assign(t=100 * data.t)), 100 * sub.predict())
    with pytest.raises(ValueError, match="missing the columns 't'"):
        sub.predict(data[["x1"]])


def test_trials_weight_the_fit():
    rng, data = np.random.default_rng(0), simulated(40)
    data["n"] = rng.integers(1, 31, 40)
    data["s"] = rng.binomial(data.n, 1 / (1 + np.exp(-data.x1 + data.x2)))
    rows = data.loc[data.index.repeat(data.n)]
    rows["s"] = (rows.groupby(level=0).cumcount() < rows.s) * 1
    grouped = projected("p(s, n) ~ x1 + x2", data, "binomial")
    model, idata = bmb.Model("s ~ x1 + x2", rows, family="bernoulli"), grouped.reference_model.idata
    single = ProjectionPredictive(model, xr.DataTree.from_dict({"posterior": idata.posterior.to_dataset()}))
    single.project()
    xr.testing.assert_allclose(grouped[1].posterior, single[1].posterior, atol=1e-7)
    many = grouped[1].predict(pd.DataFrame({"x1": 0, "x2": 0, "n": [1, 1000]}), kind="response")
    assert many[..., 0].max() == 1 and many[..., 1].min() > 100


@pytest.mark.parametrize(("response", "sign"), [("flag", 1), ("word", -1), ("word['yes']", 1)])
def test_success_is_the_references(response, sign):
    data = simulated().assign(flag=lambda d: d.y > 0, word=lambda d: np.where(d.y > 0, "yes", "no"))
    sub = projected(f"{response} ~ x1 + x2 + x3", data, "bernoulli")[1]
    assert sign * sub.idata.posterior["x1"].mean() > 1 and sub.elpd > 120 * np.log(0.5)


@both_methods
def test_duplicate_columns(method):
    data = simulated().assign(copy=lambda d: d.x1)
    with pytest.warns(UserWarning, match="stops at size 2.*'copy'"):
        ppi = projected("y ~ x1 + x2 + copy", data, method=method)
    assert ppi[-1].term_names == ["x1", "x2"] and ppi[-1].elpd_diff == 0
    assert "stops at size 2" in repr(ppi)


@both_methods
@pytest.mark.parametrize("family", ["gaussian", "bernoulli"])
def test_more_terms_than_rows(family, method):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(20, 40))).add_prefix("x")
    formula = "y ~ " + " + ".join(data)
    data["y"] = data.x0 if family == "gaussian" else (data.x0 > 0) * 1
    with pytest.warns(UserWarning, match="stops at size 19"):
        ppi = projected(formula, data, family, method, ridge=5, draws=100)
    assert ppi[1].term_names == ["x0"] and np.isfinite(ppi.compare()).all(axis=None)
    assert ppi[-1].elpd_diff == 0


@both_methods
@pytest.mark.parametrize("link", ["logit", "probit", "cloglog"])
def test_near_separation(link, method):
    data = simulated().assign(y=lambda d: (d.x1 > 0) * 1)
    model = bmb.Model("y ~ x1 + x2 + x3", data, family="bernoulli", link=link)
    coefs = np.random.default_rng(0).normal([0, 60, 1, 0], [0.5, 10, 0.5, 0.5], (100, 4))
    ppi = ProjectionPredictive(model, tree(model, coefs))
    ppi.project(method)
    assert ppi.select().term_names == ["x1"] and np.isfinite(ppi.compare()).all(axis=None)
    assert ppi[1].idata.posterior["x1"].min() > 10


def test_dropna_fixed_sigma_and_draws_from_disk(tmp_path):
    data = simulated().assign(x3=lambda d: d.x3.mask(d.index < 5), x5=np.nan)
    options = {"dropna": True, "priors": {"sigma": 1.5}}
    _, idata = approximate_fit(FORMULA, data, **options)
    del idata.posterior["sigma"]
    idata.to_netcdf(tmp_path / "draws.nc")
    ppi = ProjectionPredictive(bmb.Model(FORMULA, data, **options), xr.open_datatree(tmp_path / "draws.nc"))
    ppi.project()
    idata.posterior["sigma"] = 0 * idata.posterior["x1"] + 1.5
    expected = ProjectionPredictive(bmb.Model(FORMULA, data[5:]), idata)
    expected.project()
    assert_frame_equal(ppi.compare(), expected.compare())


@pytest.mark.parametrize(
    ("formula", "change", "reason"),
    [
        (FORMULA + " + x4", lambda d: d, "no variable 'x4'"),
        ("y ~ x1 + x2 + g", lambda d: d, "has 'x3'"),
        (FORMULA, lambda d: d[:100], "120 observed values"),
        (FORMULA, lambda d: d[::-1], "observed values"),
        (FORMULA, lambda d: d.replace({"g": {"c": "z"}}), "levels"),
        ("x5 ~ x1 + x2 + x3 + g", lambda d: d, "response"),
    ],
)
def test_draws_of_another_model(formula, change, reason):
    _, idata = approximate_fit(FORMULA, simulated())
    with pytest.raises(ValueError, match=f"do not belong together.*{reason}"):
        ProjectionPredictive(bmb.Model(formula, change(simulated())), idata)


@pytest.mark.parametrize(
    ("formula", "family", "name"),
    [
        ("y ~ x1", "laplace", "laplace"),
        ("y ~ x1", "vonmises", "vonmises"),
        ("I(k + 1) ~ x1", "wald", "wald"),
        ("censored(k, status) ~ x1", "zero_inflated_poisson", "censored.*zero_inflated_poisson"),
        (bmb.Formula("y ~ x1", "sigma ~ offset(x2)"), "gaussian", "offset.*'sigma'"),
        ("truncated(k, ub=99) ~ x1", "hurdle_poisson", "truncated.*hurdle_poisson"),
    ],
)
def test_other_models_are_refused_by_name(formula, family, name):
    data = simulated().assign(k=lambda d: (d.y > 0) * 2, status="none")
    with pytest.raises(NotImplementedError, match=name):
        ProjectionPredictive(bmb.Model(formula, data, family=family), approximate_fit(FORMULA, data)[1])


def test_no_submodel_is_good_enough():
    ppi = projected(FORMULA, simulated())
    ppi.project(early_stop=1)
    with pytest.raises(ValueError, match="the best, of size 1, is .* below it. Raise early_stop"):
        ppi.select()


def test_one_warning_names_the_rows_with_high_k():
    data = simulated().rename(index=lambda i: f"row {i}")
    data.loc["row 17", ["x3", "y"]] = 25, 40
    with pytest.warns(UserWarning, match="Pareto k.*'row 17'") as caught:
        ppi = projected(FORMULA, data)
    assert sum("Pareto" in str(warning.message) for warning in caught) == 1
    assert "'row 17'" in repr(ppi)
