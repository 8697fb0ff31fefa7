"""Small tables for the chapters of `select`."""

import numpy as np
import pandas as pd

from bayesselect.selection.read.roles import Roles
from bayesselect.selection.read.study import read


def noise_table(seed=0, rows=300, columns=6):
    """Standard normal columns named x0, x1 and so on, and the generator that drew them."""
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


def study_of(data, y, **roles):
    """The study of a table with the outcome `y`."""
    return read(data.assign(y=y), Roles("y", **roles))
