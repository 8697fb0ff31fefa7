"""Simulated studies with one known effect each. `scale` multiplies the number of rows."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit


class Simulated(NamedTuple):
    data: pd.DataFrame  # With the outcome y
    options: dict  # For select
    effect: str  # A row of effects()
    truth: float


def covariates(rng, rows, columns=5):
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")


def censor(data, times, ends):
    return data.assign(y=np.minimum(times, ends), died=times < ends)


def confounders(rng, rows, columns):
    """Five covariates drive the dose strongly and the outcome weakly. The dose has no effect."""
    data = covariates(rng, rows, columns)
    drivers = data.iloc[:, :5].sum(axis=1)
    return data.assign(dose=drivers + rng.normal(size=rows)), (0.15 * drivers + data.x5).to_numpy()


def confounded(rng, scale=1):
    data, eta = confounders(rng, 300 * scale, 20)
    return Simulated(data.assign(y=eta + rng.normal(size=len(eta))), {"keep": ["dose"]}, "dose", 0.0)


def confounded_binary(rng, scale=1):
    data, eta = confounders(rng, 600 * scale, 20)
    return Simulated(data.assign(y=eta + rng.logistic(size=len(eta)) > 0), {"keep": ["dose"]}, "dose", 1.0)


def confounded_survival(rng, scale=1):
    data, eta = confounders(rng, 400 * scale, 20)
    data = censor(data, rng.exponential(np.exp(-eta)), rng.exponential(3, len(eta)))
    return Simulated(data, {"keep": ["dose"], "event": "died"}, "dose", 1.0)


def confounded_wide(rng, scale=1):
    data, eta = confounders(rng, 120 * scale, 150)
    return Simulated(data.assign(y=eta + rng.normal(size=len(eta))), {"keep": ["dose"]}, "dose", 0.0)


def changing_effect(rng, scale=1):
    """Surgery has a hazard ratio of 3 in the first year, and of 0.2 later."""
    data = covariates(rng, 1000 * scale, 3).assign(surgery=rng.integers(2, size=1000 * scale))
    rate = 0.22 * np.exp(0.4 * data.x0)
    first, later = (rng.exponential(1 / (rate * ratio**data.surgery)) for ratio in (3, 0.2))
    data = censor(data, np.where(first < 1, first, 1 + later), rng.uniform(3, 8, len(data)))
    return Simulated(data, {"event": "died"}, "surgery: until 1", 3.0)


def delayed_entry(rng, scale=1):
    """Rows are seen only if they survive until their entry, which comes later for a high x1."""
    data = covariates(rng, 900 * scale)
    data["start"] = rng.uniform(0, 0.5, len(data)) + 0.5 * (data.x1 > 0)
    data = censor(
        data,
        rng.weibull(1.5, len(data)) * np.exp(-0.5 * data.x0 / 1.5) * 1.5,
        data.start + rng.exponential(3, len(data)),
    )
    return Simulated(data[data.y > data.start], {"event": "died", "entry": "start"}, "x0", np.exp(0.5))


def start_stop(rng, scale=1):
    """A useless treatment begins at a random time, for those who are still alive."""
    data = covariates(rng, 400 * scale, 3).assign(patient=np.arange(400 * scale))
    data = censor(
        data, rng.weibull(0.7, len(data)) * np.exp(-0.5 * data.x0 / 0.7), rng.uniform(1, 4, len(data))
    )
    begins = rng.exponential(0.7, len(data))
    before = data.assign(
        start=0.0, treated=0, y=np.minimum(data.y, begins), died=data.died & (data.y <= begins)
    )
    after = data.assign(start=begins, treated=1)[data.y > begins]
    options = {"event": "died", "entry": "start", "groups": "patient", "keep": ["treated"]}
    return Simulated(pd.concat([before, after], ignore_index=True), options, "treated", 1.0)


def competing_risks(rng, scale=1):
    data = covariates(rng, 600 * scale)
    times = rng.exponential(np.exp([-0.6 * data.x0, -0.5 - 0.7 * data.x1, 0.7 + 0 * data.x0]))
    data = data.assign(y=times.min(axis=0), status=np.array([1, 2, 0])[times.argmin(axis=0)])
    return Simulated(data, {"event": "status", "cause": 1}, "x0", np.exp(0.6))


def yearly_times(rng, scale=1):
    data = covariates(rng, 800 * scale)
    data = censor(data, np.ceil(rng.exponential(2 * np.exp(-data.x0))), 4.5)
    return Simulated(data.assign(y=np.floor(data.y)), {"event": "died"}, "x0", np.e)


def matched_pairs(rng, scale=1):
    pair = np.arange(600 * scale) // 2
    data = covariates(rng, len(pair)).assign(pair=pair)
    data["x0"] += rng.normal(0, 2, len(pair))[pair]
    first_is_case = rng.random(len(pair) // 2) < expit(
        0.87 * (data.x0[::2].to_numpy() - data.x0[1::2].to_numpy())
    )
    return Simulated(
        data.assign(y=first_is_case[pair] == (data.index % 2 == 0)), {"groups": "pair"}, "x0", np.exp(0.87)
    )


def varying_slopes(rng, scale=1):
    """Slopes vary among 20 subjects around 0."""
    subject = np.arange(300 * scale) // 15
    data = covariates(rng, len(subject)).assign(subject=subject)
    level, slope = rng.normal(size=(2, len(subject)))[:, subject]
    y = level + slope * data.x0 + data.x1 + rng.normal(size=len(data))
    return Simulated(data.assign(y=y), {"groups": "subject", "keep": ["x0"]}, "x0", 0.0)


def crossed_groups(rng, scale=1):
    """Raters judge items, and x0 belongs to the item."""
    rater, item = np.divmod(np.arange(600 * scale), 30)
    data = covariates(rng, len(rater)).assign(rater=rater, item=item + 30 * (rater // 20))
    data["x0"] = rng.normal(size=len(data))[data.item]
    y = (
        0.5 * data.x0
        + data.x1
        + rng.normal(0, 0.7, len(data))[rater]
        + rng.normal(0, 0.7, len(data))[data.item]
    )
    return Simulated(
        data.assign(y=y + rng.normal(size=len(data))),
        {"groups": ["rater", "item"], "keep": ["x0"]},
        "x0",
        0.5,
    )


def nested_groups(rng, scale=1):
    """Pupils are in classes in schools, and x0 belongs to the class."""
    room = np.arange(720 * scale) // 8
    data = covariates(rng, len(room)).assign(room=room, school=room // 3)
    data["x0"] = rng.normal(size=len(data))[room]
    y = (
        0.5 * data.x0
        + data.x1
        + rng.normal(0, 0.7, len(data))[room]
        + rng.normal(0, 0.7, len(data))[data.school]
    )
    return Simulated(
        data.assign(y=y + rng.normal(size=len(data))),
        {"groups": ["school", "room"], "keep": ["x0"]},
        "x0",
        0.5,
    )


def successes_of_trials(rng, scale=1):
    herd = np.arange(160 * scale) // 4
    data = covariates(rng, len(herd)).assign(herd=herd, size=rng.integers(5, 30, len(herd)))
    y = rng.binomial(data["size"], expit(-1 + 0.5 * data.x0 + rng.normal(0, 0.6, len(herd))[herd]))
    return Simulated(data.assign(y=y), {"trials": "size", "groups": "herd"}, "x0", np.exp(0.5))


def amounts_with_exposure(rng, scale=1):
    data = covariates(rng, 400 * scale).assign(years=rng.uniform(0.2, 5, 400 * scale))
    return Simulated(
        data.assign(y=data.years * rng.gamma(2, np.exp(0.4 * data.x0))),
        {"exposure": "years"},
        "x0",
        np.exp(0.4),
    )


def counted_rows(rng, scale=1):
    """A few dozen rows count 20,000 people."""
    people = pd.DataFrame(rng.integers(2, size=(20_000 * scale, 5))).add_prefix("x")
    people["y"] = 0.5 * people.x0 - 0.3 * people.x1 + rng.logistic(size=len(people)) > 0.5
    data = people.value_counts(sort=False).rename("people").reset_index()
    return Simulated(data, {"weights": "people", "weight_type": "frequency"}, "x0", np.exp(0.5))


def claims_with_zeros(rng, scale=1):
    """Seven in ten are zero. x0 drives the amounts, and x1 only the zeros."""
    data = covariates(rng, 1000 * scale)
    has_claim = rng.random(len(data)) < expit(-1 + data.x1)
    return Simulated(
        data.assign(y=has_claim * rng.gamma(2, 500 * np.exp(0.5 * data.x0))), {}, "x0", np.exp(0.5)
    )


DESIGNS = {
    design.__name__: design
    for design in (
        confounded,
        confounded_binary,
        confounded_survival,
        confounded_wide,
        changing_effect,
        delayed_entry,
        start_stop,
        competing_risks,
        yearly_times,
        matched_pairs,
        varying_slopes,
        crossed_groups,
        nested_groups,
        successes_of_trials,
        amounts_with_exposure,
        counted_rows,
        claims_with_zeros,
    )
}
