"""Evidence, Bayes factors and density ratios against exact values."""

import pickle
import subprocess
import sys

import arviz as az
import bambi as bmb
import joblib
import numpy as np
import pymc as pm
import pytest
from helpers import simulated
from numpy.testing import assert_allclose
from scipy import integrate, stats

from bayesselect import bayes_factor, marginal_likelihood, savage_dickey
from bayesselect.adapters.pymc.density import Density
from bayesselect.adapters.pymc.models import build
from bayesselect.comparison.evidence.bridge import bridge
from bayesselect.comparison.fits import FittedModel
from bayesselect.core.diagnostics import DiagnosticWarning, Severity
from bayesselect.core.sampling import quiet_fit, repeatable
from bayesselect.core.settings import one_blas_thread
from test_support import known_evidence as known

QUIET = {"cores": 1, "progressbar": False, "random_seed": 0, "compute_convergence_checks": False}


def sample(model, **options):
    if isinstance(model, bmb.Model):
        return quiet_fit(model, draws=1000, target_accept=0.9)
    with repeatable():
        return pm.sample(model=model, **QUIET | {"chains": 4, "nuts_sampler": "pymc"} | options)


@pytest.mark.parametrize("method", ["bridge", pytest.param("smc", marks=pytest.mark.slow)])
def test_seven_in_4320(method):
    models = {"Jeffreys": known.rare_events()[0], "centred": known.rare_events(10, 10)[0]}
    factor = bayes_factor(
        *(marginal_likelihood(m, method=method, random_seed=1, name=n) for n, m in models.items())
    )
    assert abs(factor.log10_bf - 18.047) < (0.01 if method == "bridge" else 3 * factor.se / np.log(10))
    assert factor.reliable and factor.interpretation == "The evidence for Jeffreys is decisive"


@pytest.mark.parametrize(
    "case",
    [
        known.grouped_bambi,
        pytest.param(known.conjugate, marks=pytest.mark.slow),
        pytest.param(known.simplex_and_bounds, marks=pytest.mark.slow),
        pytest.param(known.uncentred_bambi, marks=pytest.mark.slow),
        pytest.param(known.ordered_cuts, marks=pytest.mark.slow),
    ],
)
def test_known_evidence(case):
    model, exact = case()
    idata = sample(model, draws=2000)
    before = idata.copy(deep=True)
    evidence = marginal_likelihood(case()[0], idata, random_seed=0)
    assert evidence.reliable and evidence.se < 0.03
    assert_allclose(evidence.log_ml, exact, atol=3.5 * evidence.se)
    assert idata.identical(before)


@pytest.mark.slow
def test_unusual_priors_integrate_to_one():
    model, exact = known.unusual_priors()
    names, rng = [rv.name for rv in model.free_RVs], np.random.default_rng(0)
    draws = dict(zip(names, pm.draw(model.free_RVs, 8000, random_seed=0)))
    draws["mu"] = rng.normal(0.25, 0.5**0.5, 8000)
    draws["positive"] = stats.truncnorm.rvs(-1, np.inf, 1, size=8000, random_state=rng)
    idata = az.from_dict({"posterior": {name: values[None] for name, values in draws.items()}})
    evidence = marginal_likelihood(model, idata, random_seed=0)
    assert_allclose(evidence.log_ml, exact, atol=3.5 * evidence.se)


@pytest.mark.slow
def test_the_bias_of_pymcs_default_smc_is_in_its_error():
    model, exact = known.rare_events(10, 10)
    evidence = marginal_likelihood(model, pm.sample_smc(model=model, chains=8, **QUIET), method="smc")
    assert_allclose(evidence.log_ml, exact, atol=3 * evidence.se)


@pytest.fixture(scope="module")
def regression():
    model, exact = known.conjugate()
    return model, sample(model), exact


@pytest.mark.slow
@pytest.mark.parametrize("sampler", ["nutpie", "smc"])
def test_draws_of_other_samplers(regression, sampler):
    model, idata, exact = regression
    other = (
        pm.sample_smc(1000, model=model, chains=3, **QUIET)
        if sampler == "smc"
        else sample(model, nuts_sampler=sampler)
    )
    evidence = marginal_likelihood(model, other, random_seed=0)
    assert_allclose(evidence.log_ml, exact, atol=0.05)
    refit = bayes_factor(evidence, marginal_likelihood(model, idata, random_seed=1))
    assert abs(refit.log_bf) < 3 * refit.se
    assert evidence == marginal_likelihood(model, other, random_seed=0)


@pytest.mark.slow
def test_reading_smc_results():
    model, exact = known.uncentred_bambi()
    model.build()
    for chains in 1, 4:
        idata = pm.sample_smc(1000, model=model.backend.model, chains=chains, **QUIET)
        if chains == 1:
            with pytest.warns(UserWarning, match="one SMC chain"):
                assert not marginal_likelihood(model, idata, method="smc").reliable
        else:
            evidence = marginal_likelihood(model, idata, method="smc")
            assert_allclose(evidence.log_ml, exact, atol=3 * evidence.se)
            assert_allclose(marginal_likelihood(model, idata, random_seed=0).log_ml, exact, atol=0.03)


@pytest.mark.slow
def test_smc_normalises_an_ordered_prior():
    model, exact = known.ordered_cuts()
    evidence = marginal_likelihood(model, method="smc", random_seed=0)
    assert_allclose(evidence.log_ml, exact, atol=3 * evidence.se)


@pytest.mark.slow
def test_smc_from_an_initval_is_refused():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", initval=1.0), observed=1.0)
    with pytest.raises(ValueError, match="'mu', which has an initval"):
        marginal_likelihood(model, pm.sample_smc(200, model=model, chains=2, **QUIET), method="smc")


def coverage(case, repeats=50):
    """The share of independent fits within two stated errors, and the stated error over the real one."""
    model, exact = case()
    idata = sample(model, chains=8, draws=repeats * 125, tune=400, nuts_sampler="nutpie")
    density = Density(build(model))
    runs = FittedModel(density, idata).points.reshape(repeats, 2, 500, -1)  # Long chains, cut up
    rng = np.random.default_rng(0)
    with one_blas_thread():
        estimates = [bridge(density, points, density(points), rng) for points in runs]
    errors, stated = np.array([(each.value - exact, each.se) for each in estimates]).T
    return (np.abs(errors) < 2 * stated).mean(), stated.mean() / np.sqrt((errors**2).mean())


@pytest.mark.slow
@pytest.mark.parametrize("case", [known.rare_events, known.conjugate, known.simplex_and_bounds])
def test_error_bars_are_honest(case):
    covered, ratio = coverage(case, 200)
    assert covered >= 0.85 and ratio <= 2


def test_too_few_draws_are_marked(regression):
    model, idata, _ = regression
    with pytest.warns(DiagnosticWarning, match="60 draws are too few") as caught:
        few = marginal_likelihood(model, idata.isel(draw=slice(15)))
    assert caught.pop(DiagnosticWarning).filename == __file__
    assert (few.doubts[0].code, few.doubts[0].severity) == ("few_draws", Severity.UNRELIABLE)
    factor = bayes_factor(marginal_likelihood(model, idata), few)
    assert not factor.reliable and "unreliable" in factor.interpretation
    for result in few, factor:
        stored = pickle.dumps(result)
        assert len(stored) < 3000 and b"pytensor" not in stored
        restored = pickle.loads(stored)
        assert repr(restored) == repr(result) and restored.doubts[0].code == "few_draws"


def test_divergences_and_chains_apart_are_marked():
    model, idata, _ = known.normal_mean([0.5], 1)
    mu = idata["posterior"]["mu"].to_numpy()
    diverging = np.broadcast_to(np.arange(mu.shape[1]) < 20, mu.shape)
    for code, groups in {
        "divergences": {"posterior": {"mu": mu}, "sample_stats": {"diverging": diverging}},
        "r_hat": {"posterior": {"mu": mu + np.array([[0], [1]])}},
    }.items():
        with pytest.warns(DiagnosticWarning, match="UNRELIABLE"):
            evidence = marginal_likelihood(model, az.from_dict(groups), random_seed=0)
        assert not evidence.reliable and code in [each.code for each in evidence.doubts]


def test_a_cut_prior_is_normalised_under_the_multiprocessing_back_end():
    with pm.Model() as model:
        pm.Normal("y", pm.Normal("mu", transform=pm.distributions.transforms.log, initval=1), observed=0.0)
    mu = stats.halfnorm.rvs(scale=0.5**0.5, size=(2, 1000), random_state=0)
    with joblib.parallel_config(backend="multiprocessing", n_jobs=2):
        evidence = marginal_likelihood(model, az.from_dict({"posterior": {"mu": mu}}), random_seed=0)
    assert_allclose(evidence.log_ml, stats.norm.logpdf(0, 0, 2**0.5), atol=3.5 * evidence.se)


INTERRUPTED = """
import os, signal, sys, threading, time
import pymc as pm
from bayesselect import marginal_likelihood

method, inside = sys.argv[1:3]
if inside == "_iter_sample":
    sys.modules["nutpie"] = None  # As if it were not installed, so that PyMC's own NUTS runs

def press_ctrl_c():
    while True:
        frame = sys._current_frames()[threading.main_thread().ident]
        while frame:
            if frame.f_code.co_name == inside and any(
                part in frame.f_code.co_filename for part in ("pymc", "nutpie")
            ):
                return os.kill(os.getpid(), signal.SIGINT)
            frame = frame.f_back
        time.sleep(0.001)

with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu", shape=100), observed=[1.0] * 100)
signal.signal(signal.SIGINT, signal.default_int_handler)
threading.Thread(target=press_ctrl_c, daemon=True).start()
try:
    print(marginal_likelihood(model, method=method, random_seed=0, progressbar=False))
except KeyboardInterrupt:
    print("interrupted")
"""


@pytest.mark.parametrize(
    ("method", "inside"),
    [
        ("bridge", "_iter_sample"),
        pytest.param("bridge", "wait", marks=pytest.mark.slow),
        pytest.param("smc", "mutate", marks=pytest.mark.slow),
    ],
)
def test_ctrl_c_while_sampling_gives_no_result(method, inside):
    run = subprocess.run([sys.executable, "-c", INTERRUPTED, method, inside], capture_output=True, text=True)
    assert run.stdout.strip() == "interrupted", run.stdout + run.stderr


@pytest.mark.slow
def test_variational_draws_are_marked():
    model, exact = known.conjugate()
    idata = pm.fit(20_000, model=model, progressbar=False, random_seed=0).sample(4000, random_seed=0)
    with pytest.warns(UserWarning, match="do not follow this model's posterior"):
        evidence = marginal_likelihood(model, idata, random_seed=0)
    assert not evidence.reliable and abs(evidence.log_ml - exact) > 3 * evidence.se
    with pytest.warns(UserWarning, match="do not follow this model's posterior"):
        assert not savage_dickey(model, idata, "tau", 1.0).reliable


@pytest.mark.slow
def test_a_censored_likelihood_is_no_point_mass_in_the_prior():
    with pm.Model() as model:
        pm.Censored("y", pm.Normal.dist(pm.Normal("mu")), lower=1, upper=None, observed=1.0)
    evidence = marginal_likelihood(model, sample(model), random_seed=0)
    assert_allclose(evidence.log_ml, stats.norm.logcdf(1, 0, np.sqrt(2)), atol=0.01)


def test_draws_and_data_must_match(regression):
    model, idata, _ = regression
    with pytest.raises(ValueError, match="do not belong together.*priors or data differ"):
        marginal_likelihood(known.conjugate(precision=1)[0], idata)
    with pytest.raises(ValueError, match="do not belong together"):
        marginal_likelihood(known.rare_events()[0], idata)
    other = known.normal_mean([0.5], 1)
    with pytest.raises(ValueError, match="different observations"):
        bayes_factor(marginal_likelihood(model, idata), marginal_likelihood(other.model, other.idata))
    with pytest.raises(ValueError, match="Unknown method 'harmonic'"):
        marginal_likelihood(model, idata, method="harmonic")


@pytest.mark.parametrize(
    ("prior", "message"),
    [
        (lambda: pm.Flat("a"), "'a' are flat"),
        (lambda: pm.GaussianRandomWalk("a", init_dist=pm.Flat.dist(), steps=2)[0], "'a' are flat"),
        (lambda: pm.Censored("a", pm.Normal.dist(), lower=0, upper=None), "'a' have point masses"),
        (lambda: pm.HurdleGamma("a", 0.5, 2, 1), "'a' have point masses"),
        (
            lambda: pm.CAR("a", np.zeros(2), 1 - np.eye(2), 0.5, 1)[0],
            "'a': PyMC's CAR density lacks a constant",
        ),
        (
            lambda: pm.Simulator(
                "a", lambda rng, m, size: rng.normal(m, 1, size), pm.Normal("m"), observed=[1.0]
            )[0],
            "Simulator",
        ),
        (lambda: pm.Bernoulli("a", 0.5), "'a' are discrete"),
        (lambda: pm.Potential("pull", -(pm.Normal("a") ** 2)), "'pull'.*assume_normalised"),
        (lambda: pm.CustomDist("a", logp=lambda value: -(value**2)), "'a'.*assume_normalised"),
        (
            lambda: pm.Normal("a", shape=3, transform=pm.distributions.transforms.simplex)[0],
            "'a' leaves too little",
        ),
    ],
)
def test_priors_without_a_known_mass_are_refused(prior, message):
    with pm.Model() as model:
        pm.Normal("y", prior(), observed=0.0)
    with pytest.raises(ValueError, match=message):
        marginal_likelihood(model)


def test_bambis_flat_priors_are_refused():
    with pytest.raises(ValueError, match="'x1' are flat"):
        marginal_likelihood(bmb.Model("y ~ x1", simulated(), auto_scale=False))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:log10 Bayes factor")
@pytest.mark.parametrize(("columns", "distance"), [(2, 0), (2, 6), (2, 10), (25, 3), (25, 10)])
def test_savage_dickey_in_a_regression(columns, distance):
    rng = np.random.default_rng(distance)
    X = rng.normal(size=(100, columns)) + rng.normal(size=(100, 1))
    y = X[:, 0] * distance * np.sqrt(np.linalg.inv(X.T @ X)[0, 0]) + rng.normal(size=100)
    with pm.Model() as model:
        mean = pm.Cauchy("a", 0, 1) * X[:, 0] + X[:, 1:] @ pm.Flat("rest", shape=columns - 1)
        pm.Normal("y", mean, pm.math.exp(pm.Flat("log_sigma")), observed=y)
    factor = savage_dickey(model, sample(model, nuts_sampler="nutpie"), "a")
    beta, squares, *_ = np.linalg.lstsq(X, y)
    likelihood = stats.t(
        100 - columns, beta[0], np.sqrt(squares[0] / (100 - columns) * np.linalg.inv(X.T @ X)[0, 0])
    )
    exact = np.log(
        integrate.quad(lambda a: stats.cauchy.pdf(a) * likelihood.pdf(a), *likelihood.interval(1 - 1e-9))[0]
    )
    # That far out in so many dimensions, the mark will do.
    assert factor.reliable or (columns, distance) == (25, 10)
    assert abs(factor.log_bf - exact + likelihood.logpdf(0)) < 3.5 * factor.se or not factor.reliable


def test_savage_dickey_on_bounded_joint_nested_and_derived_parameters():
    y = np.array([0.8, -0.3])
    with pm.Model() as model:
        pm.Binomial("k", 20, pm.Beta("p", 2, 3), observed=17)
        pair = pm.Normal("pair", shape=2)
        pm.Normal("y", pair, observed=y)
        pm.Deterministic("gap", pair[0] - pair[1])
        pm.Normal("z", pm.Normal("inner", pm.Normal("outer")), observed=2.0)
    idata, log = sample(model), stats.norm.logpdf
    for name, value, exact in [
        ("p", 0.2, stats.beta.logpdf(0.2, 2, 3) - stats.beta.logpdf(0.2, 19, 6)),
        ("pair", 0, (log(y, 0, 2**0.5) - log(y)).sum()),
        ("inner", 0, log(2, 0, 3**0.5) - log(2)),
        ("gap", 0, log(0, 0, 2**0.5) - log(0, 0.55)),
    ]:
        factor = savage_dickey(model, idata, name, value)
        assert factor.reliable
        assert_allclose(factor.log_bf, exact, atol=3.5 * factor.se)
    with pytest.warns(UserWarning, match="UNRELIABLE"):
        assert not savage_dickey(model, idata, "gap", 7).reliable
    with pytest.raises(ValueError, match="strictly inside"):
        savage_dickey(model, idata, "p", 0)
    with pytest.raises(ValueError, match="'q' is not in the model"):
        savage_dickey(model, idata, "q")
