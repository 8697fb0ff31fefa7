"""Reference models for tests, without the wait for MCMC."""

import io
import json
from pathlib import Path
from xml.etree import ElementTree

import bambi as bmb
import matplotlib
import numpy as np
import pandas as pd
import xarray as xr

CASES = Path(__file__).parent / "cases"


def tree(model, coefs, chains=1, **aux):
    """A DataTree in Bambi's layout, from draws whose columns follow the model's terms."""
    parent = model.parameters[model.family.likelihood.parent]
    terms = [term for term in (parent.intercept_term, *parent.common_terms.values()) if term]
    variables, coords, start = {}, {"chain": range(chains), "draw": range(len(coefs) // chains)}, 0
    for term in terms:
        name, levels = term.alias or term.name, next(iter(term.coords.values()), None)
        width = 1 if levels is None else len(levels)
        values = coefs[:, start : start + width].reshape(chains, -1, width)
        start += width
        if levels is None:
            variables[name] = (("chain", "draw"), values[..., 0])
        else:
            variables[name], coords[f"{name}_dim"] = (("chain", "draw", f"{name}_dim"), values), levels
    variables |= {name: (("chain", "draw"), np.reshape(values, (chains, -1))) for name, values in aux.items()}
    response = model.response_term
    y = np.asarray(response.data).reshape(len(response.data), -1)[:, 0]
    observed = xr.Dataset({response.alias or response.name: ("__obs__", y)})
    return xr.DataTree.from_dict({"posterior": xr.Dataset(variables, coords), "observed_data": observed})


def design(model):
    parent = model.parameters[model.family.likelihood.parent]
    terms = [term for term in (parent.intercept_term, *parent.common_terms.values()) if term]
    offset = sum(np.asarray(term.data, float) for term in parent.offset_terms.values())
    return np.column_stack([np.asarray(term.data, float) for term in terms]), offset


def approximate_fit(formula, data, family="gaussian", draws=400, ridge=0.01, alias=None, **options):
    """A Bambi model with draws from the normal approximation to its posterior, for a canonical link."""
    model, rng = bmb.Model(formula, data, family=family, **options), np.random.default_rng(1)
    if alias:
        model.set_alias(alias)
    X, offset = design(model)
    response = np.asarray(model.response_term.data, float).reshape(len(X), -1)
    y, trials = response[:, 0], response[:, 1] if family == "binomial" else 1
    # Standardised columns make the draws follow any change of units.
    constant = (np.ptp(X, axis=0) == 0) & (X[0] == 1)
    centre = X.mean(axis=0) * ~constant * constant[0]
    scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), 1)
    Z, beta, sigma = (X - centre) / scale, np.zeros(X.shape[1]), np.ones(draws)
    prior = np.diag(ridge * ~constant)
    for _ in range(1 if family == "gaussian" else 60):
        eta = Z @ beta + offset
        if family == "gaussian":
            mean, weight = eta, 1
        elif family == "poisson":
            mean = weight = np.exp(eta)
        else:
            mean = trials / (1 + np.exp(-eta))
            weight = mean * (1 - mean / trials)
        covariance = np.linalg.inv(Z.T * weight @ Z + prior)
        step = covariance @ (Z.T @ (y - mean) - prior @ beta)
        beta += step if family == "gaussian" else step / max(1, np.abs(step).max())
    aux = {}
    if family == "gaussian":
        square = ((y - offset - Z @ beta) ** 2).sum() + beta @ prior @ beta
        sigma = aux["sigma"] = np.sqrt(square / rng.chisquare(len(y) - 1, draws))
    noise = rng.normal(size=(draws, len(beta))) @ np.linalg.cholesky(covariance).T
    coefs = (beta + sigma[:, None] * noise) / scale
    coefs[:, 0] -= coefs @ centre
    return model, tree(model, coefs, chains=2, **aux)


def projection_case(name):
    """A model, its draws and a peer's answers from cases/projection."""
    folder = CASES / "projection" / name
    expected = json.loads((folder / "expected.json").read_text())
    data, draws = pd.read_csv(folder / "data.csv"), pd.read_csv(folder / "draws.csv")
    model = bmb.Model(expected["formula"], data, family=expected["family"], link=expected["link"])
    aux = {"sigma": draws.pop("sigma").to_numpy()} if "sigma" in draws else {}
    return model, tree(model, draws.to_numpy(), **aux), expected


def simulated(rows=120, seed=0):
    """Five numeric columns and a factor; y depends on x1, x2 and g."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 5)), columns=[f"x{j}" for j in range(1, 6)])
    data["g"] = rng.choice(["a", "b", "c"], rows)
    data["y"] = 2 * data.x1 - 1.2 * data.x2 + 1.5 * (data.g == "c") + rng.normal(size=rows)
    return data


def drawn_text(figure):
    """The strings that a matplotlib figure really shows."""
    svg = io.StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return [node.text or "" for node in ElementTree.fromstring(svg.getvalue()).findall(".//{*}text")]
