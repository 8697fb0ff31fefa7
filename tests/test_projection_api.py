"""The calls of kulprit's manual, and what bayesselect adds to them."""

import arviz as az
import bambi as bmb
import numpy as np
import pytest
from helpers import approximate_fit, simulated
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal

from bayesselect import ProjectionPredictive
from bayesselect.core.sampling import quiet_fit

FORMULA = "y ~ x1 + x2 + x3 + x4 + x5 + g"


@pytest.fixture(scope="module")
def fitted():
    return approximate_fit(FORMULA, simulated(), draws=2000)


@pytest.fixture
def ppi(fitted):
    return ProjectionPredictive(*fitted)


@pytest.mark.parametrize("method", ["forward", "l1"])
def test_search_finds_the_true_terms(ppi, method):
    ppi.project(method=method)
    assert [sub.size for sub in ppi] == list(range(7))
    assert ppi.select().term_names == ppi.select("se").term_names == ["x1", "x2", "g"]
    assert_allclose(ppi.stability().sum(axis=1), ppi.stability().index)


@pytest.mark.parametrize(("early_stop", "count"), [(0, 1), (2, 3), (99, 7), ("mean", 4), ("se", 4)])
def test_early_stop_cuts_the_same_path(ppi, early_stop, count):
    ppi.project()
    whole = [sub.elpd for sub in ppi]
    ppi.project(early_stop=early_stop)
    assert [sub.elpd for sub in ppi] == whole[:count]


def test_compare(ppi):
    ppi.project(num_clusters=None, tolerance=0.1)
    elpd, mlpd, gmpd = (ppi.compare(stats) for stats in ["elpd", "mlpd", "gmpd"])
    assert list(elpd.index) == ["reference", *ppi[-1].term_names[::-1], "Intercept"]
    assert list(gmpd.columns) == ["gmpd", "se", "gmpd_diff", "dse"]
    assert_allclose(elpd.elpd - elpd.elpd.iloc[0], elpd.elpd_diff, atol=1e-10)
    assert_allclose(mlpd, elpd / 120)
    assert_allclose(gmpd.gmpd_diff, gmpd.gmpd / gmpd.gmpd.iloc[0])
    assert_allclose(gmpd.se, gmpd.gmpd * mlpd.se)
    assert_frame_equal(ppi.compare(min_model_size=2, round_to=1), elpd.iloc[:-2].round(1))


def test_user_terms_and_keep(ppi):
    ppi.project(user_terms=[["x1", "x2"], ["x1"], ["x3", "g"]], keep="x5")
    assert [sub.term_names for sub in ppi] == [["x5", "x1", "x2"], ["x5", "x1"], ["x5", "x3", "g"]]
    for method in "forward", "l1":
        ppi.project(method, keep=["x4", "x5"])
        assert [sub.size for sub in ppi] == [2, 3, 4, 5, 6]
        assert ppi.select().term_names == ["x4", "x5", "x1", "x2", "g"]
        assert (ppi.stability()[["x4", "x5"]] == 1).all(axis=None)


def test_same_seed_same_result_with_any_workers():
    data = simulated().assign(y=lambda d: (d.x1 + d.y % 3 > 1.5).astype(int))
    data[[f"z{j}" for j in range(14)]] = np.random.default_rng(0).normal(size=(120, 14))
    fitted = approximate_fit("y ~ " + " + ".join(data.columns.drop("y")), data, "bernoulli", ridge=4)
    tables, rng = [], np.random.RandomState(3)
    for n_jobs in None, 2:
        ppi = ProjectionPredictive(*fitted, rng=rng)
        ppi.project(n_jobs=n_jobs)
        tables.append(ppi.compare())
    assert_frame_equal(*tables, check_exact=True)
    assert rng.rand() == np.random.RandomState(3).rand()


def test_sampled_rows_estimate_full_validation(monkeypatch):
    data = simulated(2500)
    data[[f"z{j}" for j in range(25)]] = np.random.default_rng(5).normal(size=(2500, 25))
    ppi = ProjectionPredictive(*approximate_fit("y ~ " + " + ".join(data.columns.drop("y")), data))
    ppi.project(early_stop=12, validate_search="loo")
    sampled = ppi.compare()
    assert "1000 sampled" in repr(ppi)
    monkeypatch.setattr("bayesselect.projection.validation.by_rows.MAX_FOLDS", 2500)
    ppi.project(early_stop=12, validate_search="loo")
    assert (abs(sampled.elpd - ppi.compare().elpd) <= sampled.dse).all()


def test_real_bambi_fit_works_end_to_end():
    data = simulated()
    model = bmb.Model(FORMULA, data)
    idata = quiet_fit(model, chains=2)
    idata.posterior["ratio"] = idata.posterior["x1"] / idata.posterior["x2"]
    ppi = ProjectionPredictive(model, idata)
    ppi.project(num_samples=1000)
    model.compute_log_likelihood(idata)
    loo = az.loo(idata, reff=1)
    assert_allclose([ppi.reference_model.elpd, ppi.reference_model.elpd_se], [loo.elpd, loo.se])
    new = simulated(7, seed=1)
    assert_allclose(ppi[-1].predict(new), model.predict(idata, data=new, inplace=False).posterior["mu"])

    sub = ppi.select()
    assert list(az.summary(sub.idata).index) == ["Intercept", "x1", "x2", "g[b]", "g[c]", "sigma"]
    assert_array_equal(sub.idata.observed_data["y"], data.y)
    noise = sub.idata.posterior_predictive["y"] - sub.predict()
    assert_allclose(noise.std(), sub.idata.posterior["sigma"].mean(), rtol=0.02)

    # The same formula and response, but other predictors: only the sampler's density tells.
    with pytest.raises(ValueError, match="do not belong together"):
        ProjectionPredictive(bmb.Model(FORMULA, data.assign(x1=data.x1 * 2)), idata)
    with pytest.raises(ValueError, match="the posterior has"):
        ProjectionPredictive(bmb.Model("y ~ x1 + x2 + x3 + x4 + g", data.drop(columns="x5")), idata)


def test_summary(ppi):
    assert "Call project()" in repr(ppi)
    ppi.project()
    for text in repr(ppi), ppi._repr_html_():
        assert "x1, x2, g." in text and "Pareto k" in text and "50 searches" in text
    ppi.project(validate_search=False)
    assert "not validated" in repr(ppi)
    with pytest.raises(ValueError, match="validate_search=True"):
        ppi.stability()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"method": "lasso"}, "method 'lasso'"),
        ({"early_stop": "soon"}, "early_stop"),
        ({"early_stop": 1, "keep": ["x1", "x2"]}, "early_stop must be a whole number of at least 2"),
        ({"num_samples": 0}, "num_samples"),
        ({"num_clusters": 1.5}, "num_clusters"),
        ({"tolerance": -1}, "tolerance"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"keep": ["x11"]}, "keep names 'x11'.*Did you mean 'x1'"),
        ({"user_terms": ["x1", "x2"]}, "list of lists"),
    ],
)
def test_bad_arguments_change_nothing(ppi, arguments, message):
    ppi.project(early_stop=2)
    before = ppi.compare()
    with pytest.raises(ValueError, match=message):
        ppi.project(**arguments)
    assert_frame_equal(ppi.compare(), before)
