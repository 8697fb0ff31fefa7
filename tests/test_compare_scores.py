"""What a model scores, joint likelihoods and refits, against closed forms."""

import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from arviz_base import from_dict
from numpy.testing import assert_allclose
from scipy import special, stats
from sklearn.model_selection import KFold

from bayesselect import bayes_factor, compare_models, marginal_likelihood
from bayesselect.adapters.pymc.models import build
from bayesselect.adapters.pymc.observations import observations_of

Y = np.random.default_rng(0).lognormal(0.5, 0.8, 12)
ZEROS = np.where(np.arange(12) % 3, Y, 0)
SERIES = 0.7 ** np.abs(np.subtract.outer(range(12), range(12)))


def model_of(likelihood):
    with pm.Model() as model:
        likelihood(pm.Normal("mu"))
    return model


def posterior(y, cov=None, name="mu"):
    "Exact draws of a common mean with a standard normal prior."
    pull = np.linalg.solve(np.eye(len(y)) if cov is None else cov, np.ones(len(y)))
    variance = 1 / (1 + pull.sum())
    draws = np.random.default_rng(1).normal(variance * pull @ y, np.sqrt(variance), (2, 1500))
    return from_dict({"posterior": {name: draws}})


def normal(y):
    return model_of(lambda mu: pm.Normal("y", mu, 1, observed=y)), posterior(y)


def unsampled(likelihood):
    return model_of(likelihood), posterior(Y)


def log_evidence(y, cov=None, rows=slice(None)):
    cov = np.eye(len(y)) if cov is None else cov
    return stats.multivariate_normal.logpdf(y[rows], cov=cov[rows][:, rows] + 1)


def exact_elpd(y, cov=None, folds=None):
    rows = np.arange(len(y))
    folds = folds or [(np.delete(rows, row), [row]) for row in rows]
    return sum(
        log_evidence(y, cov, [*train, row]) - log_evidence(y, cov, train)
        for train, test in folds
        for row in test
    )


def loo(**fits):
    return compare_models(fits, evidence=False, progressbar=False)


def bambi_mean(response, data, values, **options):
    priors = {"Intercept": bmb.Prior("Normal", mu=0, sigma=1), "sigma": 1.0}
    return bmb.Model(f"{response} ~ 1", data, priors=priors, **options), posterior(values, name="Intercept")


@pytest.mark.slow
def test_a_logged_response_agrees_with_the_lognormal():
    data = pd.DataFrame({"y": Y})
    fits = {
        "logged": bambi_mean("log(y)", data, np.log(Y)),
        "plain": bambi_mean("y", data, Y),
        "lognormal": bambi_mean("y", data, np.log(Y), family="lognormal"),
    }
    for order in fits, dict(reversed(fits.items())):
        table = compare_models(order, random_seed=0)
        assert table.attrs["scale"] == "y" and "on the scale of y" in table.note["logged"]
        assert_allclose(table.elpd["logged"], table.elpd["lognormal"], atol=1e-6)
        assert_allclose(table.elpd["logged"], exact_elpd(np.log(Y)) - np.log(Y).sum(), atol=0.1)
        assert_allclose(
            table.log_ml[["logged", "lognormal"]], log_evidence(np.log(Y)) - np.log(Y).sum(), atol=0.01
        )
    factor = bayes_factor(
        *(marginal_likelihood(*fits[name], random_seed=0) for name in ("lognormal", "logged"))
    )
    assert abs(factor.log_bf) < 0.01 and "scale of y" in repr(factor)


@pytest.mark.slow
@pytest.mark.parametrize(
    "transform", [np.log1p, np.log10, np.sqrt, lambda y: (3 - y) / 4, lambda y: stats.zscore(np.log(y))]
)
def test_transformed_values_in_pymc(transform):
    slopes = (transform(np.append(Y, Y + 1e-6)) - transform(np.append(Y + 1e-6, Y)))[:12] / 1e-6
    if transform(Y).std() == pytest.approx(1):
        slopes = 1 / Y / np.log(Y).std()
    table = loo(other=normal(transform(Y)), plain=normal(Y))
    assert_allclose(table.elpd["other"], exact_elpd(transform(Y)) + np.log(np.abs(slopes)).sum(), atol=0.1)


def spike_and_slab(mu):
    pm.Mixture("y", [0.3, 0.7], [pm.DiracDelta.dist(0.0), pm.Normal.dist(mu)], observed=ZEROS)


def hand_written_hurdle(mu):
    def logp(value, mu):
        return pm.math.switch(pm.math.eq(value, 0), -1.0, pm.logp(pm.Normal.dist(mu), value) - 0.46)

    pm.CustomDist("y", mu, logp=logp, observed=ZEROS)


def hand_written_counts(mu):
    def logp(value, mu):
        return value * mu - pm.math.exp(mu) - pm.math.gammaln(value + 1)

    pm.CustomDist("y", mu, logp=logp, observed=Y.round())


def clipped(mu):
    def dist(mu, size):
        return pm.math.clip(pm.Normal.dist(mu, size=size), 0, np.inf)

    pm.CustomDist("y", mu, dist=dist, observed=ZEROS)


@pytest.mark.parametrize(
    "y, likelihood",
    [
        (1.0 * (Y > 2), lambda mu: pm.Bernoulli("y", logit_p=mu, observed=Y > 2)),
        (Y.round(), lambda mu: pm.Poisson("y", np.exp(mu), observed=Y.round())),
        (ZEROS, lambda mu: pm.HurdleLogNormal("y", 0.5, mu, 1, observed=ZEROS)),
        (ZEROS, lambda mu: pm.Censored("y", pm.Normal.dist(mu), lower=0, observed=ZEROS)),
        (ZEROS, spike_and_slab),
        (ZEROS, hand_written_hurdle),
        (Y.round(), hand_written_counts),
        (ZEROS, clipped),
    ],
)
def test_masses_against_densities(y, likelihood):
    with pytest.raises(ValueError, match="'mass' gives a probability mass.*against densities"):
        loo(density=normal(y), mass=unsampled(likelihood))


@pytest.mark.slow
@pytest.mark.parametrize(
    "response, family, expected",
    [
        ("weighted(y, w)", "hurdle_gamma", ZEROS == 0),
        ("weighted(k, w)", "poisson", True),
        ("weighted(y, w)", "gaussian", False),
        ("truncated(y, -1)", "gaussian", False),
        ("k", "zero_inflated_poisson", True),
        ("k", "hurdle_poisson", True),
        ("p(k, 20)", "binomial", True),
        ("label", "categorical", True),
        ("label", "cumulative", True),
    ],
)
def test_masses_of_bambi_families(response, family, expected):
    data = pd.DataFrame({"y": ZEROS, "k": ZEROS.astype(int), "w": Y, "x": Y, "label": list("abc") * 4})
    record = observations_of(build(bmb.Model(f"{response} ~ x", data, family=family)))
    assert (record.is_mass == expected).all()


@pytest.mark.filterwarnings("ignore:Data in y contains missing")
def test_masses_in_other_spellings():
    import pymc.dims as pmd

    def floored(mu, size):
        return pm.math.maximum(pm.Normal.dist(mu, size=size), 0)

    with pm.Model(coords={"row": range(12)}) as model:
        mu = pmd.Normal("mu")
        pmd.Censored("a", pmd.Normal.dist(mu, 1), lower=0, observed=pmd.as_xtensor(ZEROS, dims=("row",)))
        pm.CustomDist("b", mu.values, dist=floored, observed=ZEROS)
        pm.HurdleLogNormal("y", 0.5, mu.values, 1, observed=np.append(ZEROS, np.nan))
    assert (observations_of(build(model)).is_mass == np.tile(ZEROS == 0, 3)).all()


def test_a_potential_is_refused_unless_it_is_a_prior():
    def censored(mu):
        pm.Normal("y", mu, 1, observed=Y[Y < 3])
        pm.Potential("tail", (Y >= 3).sum() * pm.logcdf(pm.Normal.dist(-mu), -3))

    with pytest.raises(ValueError, match=r"pm.Censored.*prior_potentials=\['tail'\]"):
        loo(censored=unsampled(censored))
    with pm.Model() as model:
        mu = pm.Flat("mu")
        pm.Potential("prior", -(mu**2) / 2)
        pm.Normal("y", mu, 1, observed=Y)
    table = compare_models({"a": (model, posterior(Y))}, evidence=False, prior_potentials=["prior"])
    assert_allclose(table.elpd, exact_elpd(Y), atol=0.15)


@pytest.mark.parametrize("observed", [lambda: Y, lambda: pm.Minibatch(Y, batch_size=4)])
def test_scaled_likelihoods(observed):
    fit = unsampled(lambda mu: pm.Normal("y", mu, observed=observed(), total_size=24))
    for call in lambda: loo(a=fit), lambda: marginal_likelihood(*fit):
        with pytest.raises(ValueError, match="Minibatch or total_size"):
            call()


@pytest.mark.slow
def test_smc_draws_after_the_predictor_changed():
    model = model_of(lambda mu: pm.Normal("y", mu * pm.Data("x", np.ones(12)), observed=Y))
    idata = pm.sample_smc(500, model=model, chains=2, cores=1, random_seed=0, progressbar=False)
    assert_allclose(loo(a=(model, idata)).elpd, exact_elpd(Y), atol=0.4)
    pm.set_data({"x": np.linspace(0, 2, 12)}, model=model)
    for call in lambda: loo(a=(model, idata)), lambda: marginal_likelihood(model, idata, method="smc"):
        with pytest.raises(ValueError, match="'x' have changed"):
            call()


@pytest.mark.slow
@pytest.mark.parametrize(
    "matrix", [{"cov": SERIES}, {"chol": np.linalg.cholesky(SERIES)}, {"tau": np.linalg.inv(SERIES)}]
)
def test_one_multivariate_normal(matrix):
    model = model_of(lambda mu: pm.MvNormal("y", mu * np.ones(12), **matrix, observed=Y))
    idata = pm.compute_log_likelihood(posterior(Y, SERIES), model=model, progressbar=False)
    table = loo(joint=(model, idata), independent=normal(Y))
    assert_allclose(table.elpd[["joint", "independent"]], [exact_elpd(Y, SERIES), exact_elpd(Y)], atol=0.15)


@pytest.mark.slow
def test_one_multivariate_student_t():
    model = model_of(lambda mu: pm.MvStudentT("y", 4, mu=mu * np.ones(12), scale=SERIES, observed=Y))
    grid = np.linspace(-6, 6, 2001)

    def log_joint(rows):
        return (
            stats.multivariate_t.logpdf(Y[rows] - grid[:, None], shape=SERIES[rows][:, rows], df=4)
            - grid**2 / 2
        )

    rows = np.arange(12)
    exact = sum(
        special.logsumexp(log_joint(rows)) - special.logsumexp(log_joint(rows != row)) for row in rows
    )
    draws = np.random.default_rng(0).choice(grid, (2, 2000), p=special.softmax(log_joint(rows)))
    assert_allclose(loo(t=(model, from_dict({"posterior": {"mu": draws}}))).elpd, exact, atol=0.1)


@pytest.mark.slow
def test_small_vectors_are_rows_unless_they_must_match():
    cov = np.kron(np.eye(6), SERIES[:2, :2])
    model = model_of(lambda mu: pm.MvNormal("y", mu * np.ones(2), SERIES[:2, :2], observed=Y.reshape(6, 2)))
    pairs = model, posterior(Y, cov)
    by_pair = sum(
        log_evidence(Y, cov) - log_evidence(Y, cov, np.arange(12) // 2 != pair) for pair in range(6)
    )
    assert_allclose(loo(pairs=pairs).elpd, by_pair, atol=0.2)
    assert_allclose(loo(pairs=pairs, single=normal(Y)).elpd["pairs"], exact_elpd(Y, cov), atol=0.15)


@pytest.mark.parametrize(
    "likelihood",
    [
        lambda mu: pm.AR("y", [mu], init_dist=pm.Normal.dist(), observed=Y),
        lambda mu: pm.GaussianRandomWalk("y", mu, init_dist=pm.Normal.dist(), observed=Y),
        lambda mu: pm.CustomDist("y", mu, logp=lambda y, mu: -((y - mu) ** 2).sum(), observed=Y),
    ],
)
def test_other_joint_likelihoods(likelihood):
    with pytest.raises(ValueError, match="one joint density for its 12 values"):
        loo(a=unsampled(likelihood))


@pytest.mark.slow
def test_kfold_with_any_number_of_workers():
    z = np.log(Y)
    joint = model_of(lambda mu: pm.MvNormal("y", mu * np.ones(12), SERIES, observed=z)), posterior(z, SERIES)
    fits = {"joint": joint, "independent": normal(z)}
    table = compare_models(fits, evidence=False, cv=KFold(2), random_seed=0)
    folds = list(KFold(2).split(z))
    assert_allclose(
        table.elpd[list(fits)], [exact_elpd(z, SERIES, folds), exact_elpd(z, None, folds)], atol=0.25
    )
    assert list(table.refits) == [2, 2] and not table.bad_refits.any()
    assert table.equals(compare_models(fits, evidence=False, cv=KFold(2), random_seed=0, n_jobs=2))


@pytest.mark.slow
def test_leaving_a_group_out_of_a_bambi_model():
    z = np.log(Y)
    data = pd.DataFrame({"y": Y, "site": np.repeat(list("abc"), 4)})
    unit = bmb.Prior("Normal", mu=0, sigma=1)
    spread = bmb.Prior("Uniform", lower=0.699, upper=0.701)
    priors = {"Intercept": unit, "sigma": 1.0, "1|site": bmb.Prior("Normal", mu=0, sigma=spread)}
    fits = {
        "sites": (bmb.Model("log(y) ~ 1 + (1|site)", data, priors=priors), posterior(z)),
        "pooled": bambi_mean("y", data, z, family="lognormal"),
    }
    table = compare_models(fits, evidence=False, groups="site", random_seed=0)
    folds = list(KFold(3).split(z))
    cov = np.eye(12) + 0.49 * np.kron(np.eye(3), np.ones((4, 4)))
    assert_allclose(
        table.elpd[list(fits)] + z.sum(), [exact_elpd(z, cov, folds), exact_elpd(z, None, folds)], atol=0.2
    )


@pytest.mark.slow
def test_refit_mends_just_the_bad_rows():
    "A count with its own discrete parameter: moment matching cannot help."
    y = np.array([2, 3, 1, 2, 4, 2, 3, 14])
    with pm.Model() as model:
        pm.Poisson("y", pm.DiscreteUniform("rate", 1, 6), observed=y)
    rates = np.arange(1, 7)
    pointwise = stats.poisson.logpmf(y[:, None], rates)
    total = pointwise.sum(axis=0)
    exact = (special.logsumexp(total) - special.logsumexp(total - pointwise, axis=1)).sum()
    draws = np.random.default_rng(0).choice(rates, (2, 1000), p=special.softmax(total))
    fits = {"a": (model, from_dict({"posterior": {"rate": draws}}))}
    before = loo(**fits)
    after = compare_models(fits, evidence=False, refit=True, random_seed=0)
    assert after.refits["a"] == before.bad_k["a"] > 0 and after.bad_k["a"] == 0
    assert_allclose(after.elpd, exact, atol=0.4)
