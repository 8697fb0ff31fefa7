"""Simulated reference models with extra zeros or overdispersed trials, for tests and benchmarks."""

import numpy as np
import pandas as pd
from scipy import special

from bayesselect import ProjectionPredictive
from bayesselect.families.registry import FAMILIES
from bayesselect.model.newton import minimise
from bayesselect.model.problem import Problem, Targets

# The true auxiliary parameters, on their own scales
TRUE_AUX = {
    "zero_inflated_poisson": {"psi": 0.7},
    "zero_inflated_negativebinomial": {"alpha": 3.0, "psi": 0.7},
    "zero_inflated_binomial": {"psi": 0.7},
    "hurdle_poisson": {"psi": 0.7},
    "hurdle_negativebinomial": {"alpha": 3.0, "psi": 0.7},
    "hurdle_gamma": {"alpha": 3.0, "psi": 0.7},
    "hurdle_lognormal": {"sigma": 0.6, "psi": 0.7},
    "beta_binomial": {"kappa": 8.0},
}
TRUE_EFFECTS = {"x0": 0.6, "x1": -0.45, "x2": 0.3}


def family_named(name):
    return FAMILIES[name](FAMILIES[name].safe_link)


def true_aux(name):
    """As (parameters, 1, 1), unconstrained. A family that is not listed, such as Bernoulli, has none."""
    values = [special.logit(v) if key == "psi" else np.log(v) for key, v in TRUE_AUX.get(name, {}).items()]
    return np.reshape(values, (-1, 1, 1))


def simulate(name, rows=500, terms=15, trials=20, intercept=None, seed=0):
    """A formula and its data. The numbers of trials, in `n`, vary about `trials`."""
    rng = np.random.default_rng(seed)
    family = family_named(name)
    data = pd.DataFrame(rng.normal(size=(rows, terms))).add_prefix("x")
    formula = f"{'p(y, n)' if family.takes_trials else 'y'} ~ {' + '.join(data)}"
    if intercept is None:
        intercept = -0.5 if family.link_name == "logit" else 1.2
    eta = intercept + sum(effect * data[column].to_numpy() for column, effect in TRUE_EFFECTS.items())
    data["n"] = (
        rng.integers(trials - trials // 5, trials + trials // 5 + 1, rows) if family.takes_trials else 1
    )
    data["y"] = family.sample(rng, eta[None, None], true_aux(name), data.n.to_numpy(float))[0]
    return formula, data


def maximum_likelihood(name, data):
    """The problem of fitting `y` on an intercept and every x, its target, and Newton's solution."""
    family = family_named(name)
    X = np.column_stack([np.ones(len(data)), data.filter(like="x")])
    y = data.y.to_numpy(float)
    trials = data.n.to_numpy(float)
    offset = np.zeros(len(y))
    guess = family.guess(y / np.maximum(trials, 1), trials, offset)
    problem = Problem(family, X, trials, offset, aux_count=len(guess.aux))
    targets = Targets(family.observed(y, trials, trials))
    start = np.concatenate([guess.intercepts, np.zeros(X.shape[1] - 1), guess.aux])
    return problem, targets, minimise(problem, start[None], targets, 1e-6)


def laplace_draws(name, data, draws=400, seed=1):
    """Coefficients as (draws, columns), and each auxiliary parameter's draws, from a normal approximation."""
    problem, targets, fit = maximum_likelihood(name, data)
    covariance = np.linalg.inv(problem.hessian(problem.expand(fit.theta, targets))[0])
    theta = np.random.default_rng(seed).multivariate_normal(fit.theta[0], covariance, draws)
    coefs, aux = problem.unpack(theta)
    values = problem.family.constrain(aux, coefs[0, :, :1])
    return coefs[0], {key: value[:, 0] for key, value in zip(problem.family.aux_names, values, strict=True)}


def simulated_selection(name, draws=400, **options):
    """A `ProjectionPredictive`, not yet projected, for data from `simulate(name, **options)`."""
    formula, data = simulate(name, **options)
    coefs, aux = laplace_draws(name, data, draws)
    eta = coefs[:, :1] + coefs[:, 1:] @ data.filter(like="x").to_numpy().T
    return ProjectionPredictive.from_draws(formula, data, name, eta, aux)
