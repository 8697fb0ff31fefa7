"""A small table for each kind of outcome. Run as a script, it saves their reports in tests/cases/reports.

Files that are there already are left alone: they show that every later version opens them.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from bayesselect import select
from bayesselect.core.diagnostics import muted
from bayesselect.report.storage import FORMAT

FOLDER = Path(__file__).parent.parent / "tests" / "cases" / "reports"
KINDS = ["number", "skewed", "count", "binary", "ordered", "classes", "survival"]
NEW = pd.DataFrame(
    {"x": [-1.0, 0.5, np.nan], "z": [0.3, -2.0, 1.0], "g": ["b", None, "new"], "years": [1.0, 2.0, 0.5]}
)


def outcome_table(kind, rows=300, seed=0):
    """A table with gaps, a curve and an interaction, and the arguments that `select` needs for it."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x", "z", "noise"])
    data["g"] = rng.choice(["a", "b"], rows)
    eta = data.x * (0.5 + (data.g == "b")) + 0.6 * data.z**2 - 0.6
    data.loc[::15, "x"] = np.nan
    latent = 1.5 * eta + rng.logistic(size=rows)
    if kind == "number":
        site = np.arange(rows) // 10
        return data.assign(site=site, y=eta + rng.normal(size=rows) + rng.normal(0, 0.5, rows)[site]), {
            "groups": "site"
        }
    if kind == "skewed":
        return data.assign(y=rng.lognormal(0.7 * eta, 0.6)), {}
    if kind == "count":
        years = rng.uniform(0.5, 3, rows)
        return data.assign(years=years, y=rng.poisson(years * rng.gamma(4, np.exp(eta / 2) / 4))), {
            "exposure": "years"
        }
    if kind == "survival":
        times, ends = rng.exponential(np.exp(-eta)), rng.exponential(3, rows)
        return data.assign(y=np.minimum(times, ends).round(2), died=times < ends), {"event": "died"}
    grades = pd.qcut(latent, 3, ["low", "mid", "high"])
    outcomes = {"binary": np.where(latent > 0, "yes", "no"), "ordered": grades, "classes": grades.astype(str)}
    return data.assign(y=outcomes[kind]), {}


def answers(report, new=NEW):
    """What a report says, in JSON's types."""
    with muted():  # The rows have unknown labels on purpose
        predictions, intervals = report.predict(new), report.predict_interval(new)
    return {
        "selected": report.selected,
        "family": report.family,
        "predict": predictions.tolist(),
        "predict_interval": intervals.tolist(),
        "effects": report.effects().drop(columns="scale").to_numpy().tolist(),
        "performance": report.performance().to_numpy().tolist(),
        "probability": report.table.probability.tolist(),
    }


if __name__ == "__main__":
    for kind in KINDS:
        path = FOLDER / f"format{FORMAT}_{kind}.nc"
        if not path.exists():
            data, roles = outcome_table(kind)
            report = select(data, "y", **roles)
            report.save(path)
            path.with_suffix(".json").write_text(json.dumps(answers(report)) + "\n")
