"""Model averaging for two-part outcomes, and exposures for amounts."""

import pickle
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import bayesselect as bs
from bayesselect.families.distributional import Distributional
from bayesselect.families.registry import FAMILIES

TWO_PARTS = [
    *(f"{kind}_{base}" for kind in ("zero_inflated", "hurdle") for base in ("poisson", "negativebinomial")),
    "hurdle_gamma",
    "hurdle_lognormal",
]


def estimator(family, **options):
    return bs.BayesianModelAveraging(family=family, random_state=0, n_jobs=1, progressbar=False, **options)


def two_parts(name, rows=1000, on_zeros=1.0, features=4):
    """x0 drives the plain part, and x1 only the zeros. Returns the true means too."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, features))).add_prefix("x")
    exposure = rng.uniform(0.5, 3, rows)
    family = Distributional(FAMILIES[name](FAMILIES[name].safe_link), ("psi",))
    eta = np.array([1 + 0.5 * X.x0 + np.log(exposure), -0.5 + on_zeros * X.x1])[:, None]
    aux = np.log([{"alpha": 3, "sigma": 0.4}[parameter] for parameter in family.aux_names])[:, None, None]
    return X, family.sample(rng, eta, aux, np.ones(rows))[0], exposure, family.expected(eta, aux)[0]


@pytest.mark.parametrize("name", TWO_PARTS)
def test_a_feature_that_drives_only_the_zeros_is_found(name):
    X, y, exposure, means = two_parts(name)
    bma = pickle.loads(pickle.dumps(estimator(name).fit(X, y, exposure=exposure)))
    assert (bma.family_, bma.notes_) == (name, [])
    assert bma.feature_posteriors_[:2].min() > 0.99
    assert bma.feature_posteriors_[2:].max() < 0.3
    assert_allclose([bma.intercept_, *bma.coef_], [1, 0.5, 0, 0, 0], atol=0.12)
    assert_allclose([bma.psi_intercept_, *bma.psi_coef_], [-0.5, 0, 1, 0, 0], atol=0.25)
    assert np.abs(np.log(bma.predict(X, exposure=exposure) / means)).mean() < 0.12
    assert (bma.predict(5 * X[:50], exposure=1) > 0).all()
    low, high = bma.predict_interval(X[:100], exposure=exposure[:100]).T
    assert low.min() == 0
    assert ((low <= y[:100]) & (y[:100] <= high)).mean() > 0.88

    assert_allclose(bma.summary().psi_mean, bma.psi_coef_)
    assert bma.top_coefficients(1).columns.equals(X.columns)
    posterior = bma.to_datatree(2000).posterior.to_dataset().mean(["chain", "draw"])
    for drawn in "coef", "intercept", "psi_coef", "psi_intercept":
        assert_allclose(posterior[drawn], getattr(bma, f"{drawn}_"), atol=0.02)
    assert_allclose(
        bma.as_reference(2000).mean_at(X[:5]).mean(axis=0), bma.predict(X[:5], exposure=1), rtol=0.02
    )
    assert not hasattr(bma.set_params(family="gaussian").fit(X, y), "psi_coef_")


def test_bic_agrees_with_a_fit_of_every_model():
    X, y, exposure, _ = two_parts("zero_inflated_poisson", rows=300, on_zeros=0.45, features=3)

    def log_evidence(holds):
        columns = np.column_stack([np.ones(len(y)), X.to_numpy()[:, holds]])

        def misfit(theta):
            log_rate, logit = theta.reshape(2, -1) @ columns.T
            psi = special.expit(logit)
            return -np.log(
                psi * stats.poisson.pmf(y, exposure * np.exp(log_rate)) + (1 - psi) * (y == 0)
            ).sum()

        start = np.zeros(2 * columns.shape[1])
        start[0] = 1
        return -optimize.minimize(misfit, start, method="Powell", tol=1e-9).fun - holds.sum() * np.log(len(y))

    models = np.array(list(product([False, True], repeat=3)))
    with np.errstate(all="ignore"):
        expected = special.softmax([log_evidence(holds) for holds in models]) @ models
    bma = estimator("zero_inflated_poisson", prior="bic", model_prior="uniform").fit(X, y, exposure=exposure)
    assert_allclose(bma.feature_posteriors_, expected, atol=0.005)


@pytest.mark.parametrize(
    "name", ["zero_inflated_poisson", "zero_inflated_negativebinomial", "hurdle_poisson"]
)
@pytest.mark.filterwarnings("ignore:Laplace")
def test_counts_without_extra_zeros_invent_no_effect(name):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(300, 4))
    means = np.exp(3 * name.startswith("hurdle") + 0.5 * X[:, 0])
    bma = estimator(name).fit(X, rng.poisson(means))
    assert bma.feature_posteriors_[0] > 0.99
    assert bma.feature_posteriors_[1:].max() < 0.5
    assert np.abs(np.log(bma.predict(X) / means)).mean() < 0.1
    assert {note.code for note in bma.notes_} <= {"laplace_poor", "laplace_corrected"}  # psi is barely known


@pytest.mark.parametrize(("name", "prior"), [("gamma", "auto"), ("lognormal", "auto"), ("lognormal", "g")])
def test_an_amount_with_an_exposure_is_a_rate(name, prior):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    rates = rng.gamma(3, np.exp(0.4 * X[:, 0]))
    exposure = np.exp(X[:, 1])
    amounts = estimator(name, prior=prior).fit(X, rates * exposure, exposure=exposure)
    per_unit = estimator(name, prior=prior).fit(X, rates)
    assert_allclose(amounts.feature_posteriors_, per_unit.feature_posteriors_, atol=0.01)
    assert_allclose(amounts.predict(X, exposure=exposure), per_unit.predict(X) * exposure, rtol=0.02)
