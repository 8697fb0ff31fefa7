"""Which variables and which model the data support, and how far to trust the answer.

This file is written by hand; nbdev generates the rest of the package. Names load on first use, so that
importing the package loads neither PyMC nor Bambi.
"""

__version__ = "0.1.0"

from importlib import import_module
from typing import Any

_PUBLIC = {
    "core.diagnostics": ["Diagnostic", "DiagnosticWarning", "Severity"],
    "core.sampling": ["quiet_fit"],
    "projection.selection": ["ProjectionPredictive"],
    "projection.submodel": ["SubModel"],
    "projection.horseshoe": ["horseshoe_priors"],
    "projection.plots": ["plot_compare", "plot_stability"],
    "projection.coefficient_plots": ["plot_dist", "plot_forest"],
    "averaging.bma": ["BayesianModelAveraging"],
    "averaging.classifier": ["BayesianModelAveragingClassifier"],
    "averaging.exhbma.exhaustive": ["ExhaustiveLinearRegression"],
    "averaging.exhbma.models": ["ModelInfo"],
    "averaging.exhbma.ridge": ["LinearRegression"],
    "averaging.exhbma.scaler": ["StandardScaler"],
    "averaging.exhbma.quadrature": [
        "RandomVariable",
        "gamma",
        "inverse",
        "uniform",
        "integrate_log_values_in_line",
        "integrate_log_values_in_square",
    ],
    "averaging.plots": ["feature_posterior", "sigma_posterior", "weight_diagram"],
    "comparison.evidence.marginal": ["Evidence", "marginal_likelihood"],
    "comparison.evidence.bayes_factor": ["BayesFactor", "bayes_factor"],
    "comparison.evidence.savage_dickey": ["savage_dickey"],
    "comparison.evidence.hypotheses": ["hypothesis_bayes_factor"],
    "comparison.compare": ["compare_models"],
    "comparison.plots": ["plot_evidence", "plot_loo", "plot_prior_posterior"],
    "importance.permutation": ["PermutationImportance"],
    "report.analysis": ["select"],
    "report.result": ["Report", "load"],
    "report.estimators": ["ProjectionSelector", "ProjectionRegressor", "ProjectionClassifier"],
}
_HOME = {name: module for module, names in _PUBLIC.items() for name in names}
__all__ = list(_HOME)


def __getattr__(name: str) -> Any:
    if name not in _HOME:
        raise AttributeError(f"module 'bayesselect' has no attribute {name!r}")
    return getattr(import_module(f"bayesselect.{_HOME[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
