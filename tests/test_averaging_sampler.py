"""The sampler under g-priors, on posteriors that trap a chain, against enumeration."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize

from bayesselect import BayesianModelAveraging
from bayesselect.averaging.enumeration import engine
from bayesselect.averaging.enumeration.columns import standardise
from bayesselect.averaging.sampling import linear

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
SEEDS = [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2, 3))]


def hidden_in_a_sum(columns, seed):
    """Columns of which the first five reveal z only together; z; and noise."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(300, columns))
    z, noise = rng.normal(size=(2, 300))
    X[:, 4] = X[:, :4].sum(axis=1) + 0.1 * z
    return X, z, noise


def smooth_spectra(rows, columns, seed):
    rng = np.random.default_rng(seed)
    distance = (np.linspace(0, 1, columns) - rng.random((12, 1))) / rng.uniform(0.02, 0.1, (12, 1))
    amounts = rng.normal(size=(rows, 12))
    X = amounts @ np.exp(-(distance**2) / 2) + 0.002 * rng.normal(size=(rows, columns))
    return X, amounts[:, 0] + 0.5 * amounts[:, 1] + 0.1 * rng.normal(size=rows)


def sample(X, y, seed, **options):
    return BayesianModelAveraging(method="sample", random_state=seed, **{"n_jobs": 1, **options}).fit(X, y)


def check_against_enumeration(X, y, seed, **options):
    exact = BayesianModelAveraging(method="enumerate", **options).fit(X, y)
    sampled = sample(X, y, seed, **options)
    gap = np.abs(sampled.feature_posteriors_ - exact.feature_posteriors_)
    assert sampled.feature_posteriors_se_.max() <= 0.005
    assert (gap <= 4 * sampled.feature_posteriors_se_ + 1e-4).all()
    assert (np.abs(sampled.coef_ - exact.coef_) <= 0.05 * exact.coef_std_).all()
    assert_allclose(sampled.top_models(3).probability, exact.top_models(3).probability, atol=0.02)
    return exact.feature_posteriors_


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("columns", [31, 200])
def test_terms_that_matter_only_together(columns, seed):
    X, z, noise = hidden_in_a_sum(columns, seed)
    assert sample(X, z + noise, seed).feature_posteriors_[:5].min() > 0.999


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("shape", [(300, 40), pytest.param((100, 1000), marks=pytest.mark.slow)])
def test_a_close_pair_whose_difference_matters(shape, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=shape)
    X[:, 1] = 0.99 * X[:, 0] + np.sqrt(1 - 0.99**2) * X[:, 1]
    y = 7 * (X[:, 1] - X[:, 0]) + 3 * X[:, 2] + 0.7 * rng.normal(size=len(X))
    assert sample(X, y, seed, precision=0.02).feature_posteriors_[:3].min() > 0.999


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("share", [pytest.param(0.05, marks=pytest.mark.slow), 0.5])
def test_a_hidden_mode_gets_its_weight_beside_the_empty_model(share, seed):
    X, z, noise = hidden_in_a_sum(18, seed)

    def excess(effect):
        bma = BayesianModelAveraging("g", model_prior=0.02).fit(X, effect * z + noise)
        return bma.feature_posteriors_[:5].min() - share

    y = optimize.brentq(excess, 0, 1, xtol=1e-3) * z + noise
    exact = check_against_enumeration(X, y, seed, prior="g", model_prior=0.02)
    assert abs(exact[:5].min() - share) < 0.03


@pytest.mark.parametrize("seed", SEEDS)
def test_rival_sets_get_their_weights(seed):
    X, z, noise = hidden_in_a_sum(18, seed)
    X[:, 9] = X[:, 5:9].sum(axis=1) + 0.1 * (z + 0.02 * np.random.default_rng(9).normal(size=300))
    exact = check_against_enumeration(X, z + noise, seed)
    assert 0.005 < exact[:5].min() < 0.995  # The data do leave both sets some weight


@pytest.mark.parametrize("seed", SEEDS)
def test_exchanges_in_a_spectrum(seed):
    check_against_enumeration(*smooth_spectra(21, 22, seed), seed)


def test_jumps_with_factors_copies_and_kept_columns():
    X, y = smooth_spectra(60, 14, seed=0)
    X = pd.DataFrame(X).add_prefix("x")
    X = X.assign(copy=X.x5, level=pd.qcut(X.x6, 4, labels=list("abcd")), sign=X.x7.gt(0).astype("category"))
    check_against_enumeration(X, y + X.x5 + X.level.cat.codes / 5, seed=0, keep=["x2"])


def test_rows_serve_in_place_of_a_large_gram_matrix(monkeypatch):
    monkeypatch.setattr(linear, "_LARGEST_GRAM", 0)
    check_against_enumeration(*smooth_spectra(15, 18, seed=0), seed=0)


@pytest.mark.slow
def test_wide_spectra_reach_the_precision_with_any_number_of_workers():
    X, y = smooth_spectra(21, 1047, seed=0)
    first, again, other = (sample(X, y, seed, n_jobs=jobs) for seed, jobs in [(0, 1), (0, 2), (1, 1)])
    assert_array_equal(first.summary(), again.summary())
    assert first.feature_posteriors_se_.max() <= 0.005
    assert_allclose(first.feature_posteriors_, other.feature_posteriors_, atol=0.02)


@pytest.mark.slow
def test_genes_with_many_rival_models_get_an_honest_error():
    rng = np.random.default_rng(0)
    pathways = rng.normal(size=(83, 20))
    X = pathways[:, rng.integers(20, size=2307)] + 0.6 * rng.normal(size=(83, 2307))
    y = pathways[:, :5].sum(axis=1) + 0.5 * rng.normal(size=83)
    first, second = (sample(X, y, seed) for seed in range(2))
    error = np.hypot(first.feature_posteriors_se_, second.feature_posteriors_se_)
    gap = np.abs(first.feature_posteriors_ - second.feature_posteriors_)
    assert (gap <= 4 * error + 0.005).all()
    assert first.feature_posteriors_se_.max() < 0.1
    assert {"sampling_budget", "chains_disagree"} & {note.code for note in first.notes_}


def test_chains_that_cannot_cross_between_modes_say_so(monkeypatch):
    for module in "pilot", "runs":
        monkeypatch.setattr(f"bayesselect.averaging.sampling.{module}.disputes", lambda run: set())
    monkeypatch.setattr("bayesselect.averaging.sampling.runs._BUDGET", 1e7)
    X, z, noise = hidden_in_a_sum(200, seed=0)
    assert "chains_disagree" in [note.code for note in sample(X, z + noise, seed=0).notes_]


@pytest.mark.parametrize(
    ("free", "kept", "method"),
    [(26, 0, "enumerate"), (27, 0, "sample"), (29, 0, "sample"), (20, 300, "enumerate")],
)
def test_auto_takes_the_quicker_method(free, kept, method):
    values = np.random.default_rng(0).normal(size=(400, 1 + free + kept))
    data = standardise(values[:, 1:], values[:, 0], np.ones(400), np.arange(free + kept), range(kept))
    assert engine.choose_method(data) == method


def test_a_posterior_at_the_size_limit_is_refused_without_naming_an_argument(monkeypatch):
    for module in "columns", "engine":
        monkeypatch.setattr(f"bayesselect.averaging.enumeration.{module}.MAX_SIZE", 4)
    X, _, noise = hidden_in_a_sum(12, seed=0)
    with pytest.raises(ValueError, match=r"limit of 4 columns a model: .* Pass fewer features"):
        sample(X, X[:, 5:].sum(axis=1) + noise, seed=0, precision=0.1)
