"""The model of `select` alone, for benchmarks that need no report."""

from typing import Any

import numpy as np
import pandas as pd

from bayesselect.core.checks import as_names
from bayesselect.selection.fit.fit import Fit, Options, fit
from bayesselect.selection.read.roles import Roles
from bayesselect.selection.read.study import read


def fitted(data: pd.DataFrame, target: str, groups: str | list | None = None, **roles: Any) -> Fit:
    """The model of `select`, without the folds of its report."""
    names = None if groups is None else tuple(as_names(groups))
    return fit(read(data, Roles(target, groups=names, **roles)), Options())


def predicted(found: Fit, new: pd.DataFrame, everything: bool = False) -> np.ndarray:
    """By the selected variables, or by all of them."""
    predictor = fit(found.study, Options(size="all")).predictor if everything else found.predictor
    return predictor.mean(predictor.read(new))
