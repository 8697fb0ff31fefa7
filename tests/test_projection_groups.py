"""Group effects, K-fold validation, other references and the lookahead search."""

import bambi as bmb
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import approximate_fit, projection_case, simulated
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from sklearn.model_selection import GroupKFold, TimeSeriesSplit

import bayesselect as bs
from bayesselect import ProjectionPredictive
from bayesselect.core.sampling import quiet_fit

pytestmark = pytest.mark.filterwarnings("ignore:Pareto k", "ignore:In the refit")


def grouped(family="gaussian", seed=0):
    """Crossed groups g and h. The response depends on x, on g, and on z, which is a property of g."""
    rng = np.random.default_rng(seed)
    g = np.repeat(np.arange(30), 10)
    data = pd.DataFrame({"g": [f"g{seed}-{i}" for i in g], "h": rng.choice(list("abcdefghijklmno"), 300)})
    data[["x", "noise"]], data["z"] = rng.normal(size=(300, 2)), rng.normal(size=30)[g]
    eta = 0.5 * data.x + 0.7 * data.z + rng.normal(0, 0.6, 30)[g]
    return data.assign(y=rng.normal(eta, 0.7) if family == "gaussian" else rng.poisson(np.exp(1 + eta)))


@pytest.fixture(scope="module", params=["gaussian", pytest.param("poisson", marks=pytest.mark.slow)])
def multilevel(request):
    model = bmb.Model("y ~ x + z + noise + (x|g) + (1|h)", grouped(request.param), family=request.param)
    return model, quiet_fit(model, chains=2, draws=1000, inference_method="nutpie"), request.param


@pytest.mark.parametrize("method", ["forward", "l1", "lookahead"])
def test_the_group_that_matters_is_selected(multilevel, method):
    ppi = ProjectionPredictive(*multilevel[:2])
    ppi.project(method)
    path = ppi[-1].term_names
    assert set(path[:3]) == {"x", "z", "1|g"} and not {"1|h", "x|g", "noise"} & set(ppi.select().term_names)
    assert all(abs(sub.elpd_diff) < 4 for sub in ppi[3:]) and abs(ppi[-2].elpd_diff) < 2


def test_known_and_new_groups(multilevel):
    model, idata, family = multilevel
    ppi = ProjectionPredictive(model, idata)
    ppi.project(
        user_terms=[["x", "(1|g)"], ["x", "z", "1|g"], ppi.reference_model.term_names], num_samples=2000
    )
    without, with_z, whole = ppi
    for name in set(idata.posterior) - {"mu"}:
        xr.testing.assert_allclose(whole.posterior[name], idata.posterior[name])
    assert_allclose(
        whole.predict(model.data[::-7]),
        model.predict(idata, data=model.data[::-7], inplace=False).posterior["mu"],
    )
    assert without.posterior["1|g_sigma"].mean() > 1.2 * with_z.posterior["1|g_sigma"].mean()
    new, link = grouped(family, seed=1), np.log if family == "poisson" else np.asarray
    errors = [((sub.predict(new).median(["chain", "draw"]) - new.y) ** 2).mean() for sub in (without, with_z)]
    assert errors[1] < 0.85 * errors[0]
    eta = (
        np.asarray(link(with_z.predict(new.assign(x=0, z=0))))
        - with_z.posterior["Intercept"].values[..., None]
    )
    assert_allclose(eta[..., 0], eta[..., 9])  # Rows of one new group share its effect
    assert_allclose((eta / with_z.posterior["1|g_sigma"].values[..., None]).std(), 1, rtol=0.02)
    ppi.project(keep=["(x|g)"], early_stop=3)
    assert set(ppi[0].term_names) == {"x", "1|g", "x|g"}


def test_group_projection_minimises_the_joint_divergence(multilevel):
    model, idata, family = multilevel
    ppi = ProjectionPredictive(model, idata)
    ppi.project(user_terms=[["x", "1|g"]], num_samples=2000)
    full, sub, data = idata.posterior, ppi[0].posterior, model.data
    residual = (
        model.predict(idata, inplace=False).posterior["mu"][0, 5].values - ppi[0].predict()[0, 5].values
    )
    noise = full["sigma"].mean().item() ** 2 if family == "gaussian" else 1
    pull = (sub["1|g"] - full["1|g"])[0, 5].to_series() / (full["1|g_sigma"] ** 2).mean().item()
    # At the minimum, the data's pull on each effect balances the prior's.
    assert_allclose(
        pd.Series(residual).groupby(np.asarray(data.g)).sum()[pull.index] / noise, pull, atol=1e-4
    )
    assert_allclose(residual @ data.x, 0, atol=1e-4)


@pytest.mark.slow
def test_whole_groups_left_out(multilevel):
    ppi = ProjectionPredictive(*multilevel[:2])
    by_rows = ppi.reference_model.elpd
    ppi.project(user_terms=[["x", "1|g"], ["x", "z", "1|g"], ["x", "z"]], cv=GroupKFold(3), groups="g")
    assert np.isfinite(ppi.compare()).all(axis=None) and ppi.reference_model.elpd < by_rows - 30
    assert ppi[1].elpd > ppi[0].elpd + 10 and abs(ppi[1].elpd_diff) < max(4, 2 * ppi[1].elpd_dse)


def test_nested_groups():
    data = grouped().assign(part=np.tile([0, 1], 150))
    model = bmb.Model("y ~ x + (1|g) + (1|g:part)", data.astype({"part": str}))
    idata = quiet_fit(model, chains=2, inference_method="nutpie")
    ppi = ProjectionPredictive(model, idata)
    ppi.project()
    assert set(ppi.select().term_names) == {"x", "1|g"} and ppi[-1].term_names[-1] == "1|g:part"
    assert_allclose(ppi[-1].predict(model.data[5:9]), ppi[-1].predict()[..., 5:9])
    with pytest.raises(ValueError, match="'part' holds 0, but the groups are like '0'"):
        ppi[-1].predict(data)


@pytest.mark.slow
def test_k_fold_agrees_with_leave_one_out_on_any_workers():
    model, idata = approximate_fit("y ~ x1 + x2 + x3 + x4 + g", simulated(150), draws=2000)
    ppi, tables = ProjectionPredictive(model, idata), []
    for options in {}, {"cv": 5}, {"cv": 5, "n_jobs": 2}:
        ppi.project(**options)
        tables.append(ppi.compare())
    loo, folds, parallel = tables
    assert_frame_equal(folds, parallel)
    assert (abs(loo.elpd_diff - folds.elpd_diff) <= 2 * np.hypot(loo.dse, folds.dse)).all()
    assert abs(loo.elpd - folds.elpd).max() < loo.se.min()
    assert ppi.stability().loc[1, "x1"] == 1 and "5 refits" in repr(ppi) and not model.built


def test_a_model_average_as_reference_in_time_order():
    data = simulated()
    X = data.drop(columns="y")

    def fit(train):
        draws = (
            bs.BayesianModelAveraging(random_state=0)
            .fit(X.iloc[train], data.y.iloc[train])
            .to_datatree()
            .posterior
        )
        columns = pd.get_dummies(X, drop_first=True).to_numpy(float)
        return draws["intercept"].values[..., None] + draws["coef"].values @ columns.T, {
            "sigma": draws["sigma"]
        }

    arguments = "y ~ " + " + ".join(X), data, "gaussian", *fit(np.arange(120))
    ppi = ProjectionPredictive.from_draws(*arguments, refit=fit)
    ppi.project(cv=TimeSeriesSplit(3))
    assert ppi.select().term_names == ["x1", "x2", "g"] and len(ppi.reference_model.elpd_i) == 90
    assert_allclose(ppi.compare("mlpd").mlpd, ppi.compare().elpd / 90)
    for options, message in [({"cv": 5}, "Pass refit="), ({"groups": "g"}, "groups needs K-fold")]:
        with pytest.raises(ValueError, match=message):
            ProjectionPredictive.from_draws(*arguments).project(**options)
    with pytest.raises(ValueError, match="Unknown cv 'kfold'"):
        ppi.project(cv="kfold")


def test_a_curved_reference():
    rng, data = np.random.default_rng(0), simulated(200)
    data["y"] = data.x1**2 + data.x2 + rng.normal(0, 0.5, 200)
    eta = (data.x1**2 + data.x2).to_numpy() + rng.normal(0, 0.03, (100, 1))
    ppi = ProjectionPredictive.from_draws("y ~ x1 + x2 + x3", data, "gaussian", eta, {"sigma": 0.5})
    ppi.project()
    lost = np.linalg.lstsq(np.c_[np.ones(200), data[["x1", "x2", "x3"]]], eta[0])[1][0] / 200
    assert_allclose(ppi[-1].posterior["sigma"], np.sqrt(0.25 + lost))
    with pytest.raises(ValueError, match="structure that the formula lacks"):
        ppi.select()
    with pytest.raises(ValueError, match=r"shape \(100, 199\)"):
        ProjectionPredictive.from_draws("y ~ x1", data, "gaussian", eta[:, 1:], {"sigma": 0.5})
    with pytest.raises(ValueError, match="needs draws of .'sigma'"):
        ProjectionPredictive.from_draws("y ~ x1", data, "gaussian", eta)


def test_an_overfitted_reference_points_to_the_horseshoe():
    data = simulated(80)
    data[[f"z{j}" for j in range(45)]] = np.random.default_rng(1).normal(size=(80, 45))
    ppi = ProjectionPredictive(*approximate_fit("y ~ " + " + ".join(data.columns.drop("y")), data))
    ppi.project(early_stop=5)
    assert "overfits. Refit it with horseshoe_priors" in repr(ppi)


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "categorical"])
def test_horseshoe_priors_build_with_one_global_scale(family):
    data = simulated().assign(
        y=lambda d: d.y if family == "gaussian" else pd.qcut(d.y, 2 + (family == "categorical")).astype(str)
    )
    model = bmb.Model("y ~ x1 + x2 + g", data, family=family)
    model = bmb.Model("y ~ x1 + x2 + g", data, family=family, priors=bs.horseshoe_priors(model, 1))
    model.build()
    pymc = model.backend.model
    assert [rv.name for rv in pymc.free_RVs if "global" in rv.name] == ["horseshoe_global"]
    assert pymc.named_vars_to_dims["g"][0] == "g_dim"


def test_lookahead_takes_the_interaction_before_noise():
    ppi = ProjectionPredictive(*projection_case("interaction")[:2])
    ppi.project("lookahead")
    assert ppi[-1].term_names[-1] == "x3" and "x3" not in ppi.select().term_names
    data = simulated(300).assign(y=lambda d: (3 * d.x1 * d.x2 + 0.6 * d.x3 + 2 * d.x5 > 0) * 1)
    ppi = ProjectionPredictive(*approximate_fit("y ~ x1*x2 + x3 + x4", data, "bernoulli"))
    ppi.project("lookahead")
    assert ppi[-1].term_names[2:] == ["x1:x2", "x3", "x4"]
