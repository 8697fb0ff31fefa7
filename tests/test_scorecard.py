"""A reader with only the scorecard and its steps gets what `predict` gives, and `explain` adds up to it."""

import re
from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal
from scipy import special

from bayesselect import load, select
from bayesselect.core.diagnostics import muted
from bayesselect.families.registry import ALL_FAMILIES
from bayesselect.selection.fit.fit import Options, fit
from bayesselect.selection.predictor.points import explain, scorecard, scorecard_steps
from test_support.saved_reports import FOLDER
from test_support.studies import study_of

ROWS = 600
NUMBER = r"-?[\d.]+(?:e[-+]\d+)?"

# The reader


def reading_of(rows, title):
    """Each row's label and value, in the terms of a table with this title."""
    name, _, unit = title.removesuffix(")").partition(" (")
    column = rows[name]
    if unit:
        times = pd.to_datetime(column, format="ISO8601")
        days = (times - pd.Timestamp("1970")) / pd.Timedelta(days=1)
        return {
            "days since 1970": days,
            "day of the year": days % 365.2425,
            "day of the week": days % 7,
            "hour": days % 1 * 24,
            "weekday": times.dt.day_name(),
        }[unit]
    return column


def label_of(cell, labels):
    if pd.isna(cell):
        return "(blank)" if "(blank)" in labels else "(missing)"
    spelled = cell if isinstance(cell, str) else f"{cell:.12g}"
    if spelled not in labels and re.fullmatch("-?999+", spelled):
        return "(missing)"
    return next(label for label in (cell, spelled, "", "(other)") if label in labels)


def weights_of(keys, cells, guesses):
    """The weight that each cell gives to each of the (label, value) keys, by linear interpolation."""
    labels = keys.iloc[:, 0].to_numpy()
    values = keys.iloc[:, 1].to_numpy()
    own = np.array([label_of(cell, set(labels)) for cell in cells], object)
    weights = np.zeros((len(cells), len(keys)))
    for label in set(own):
        run = np.flatnonzero(labels == label)
        rows = own == label
        if len(run) == 1:
            weights[rows, run[0]] = 1
            continue
        at = cells[rows].astype(float) if label == "" else guesses[""][rows]
        weights[np.ix_(rows, run)] = np.transpose(
            [np.interp(at, values[run], one) for one in np.eye(len(run))]
        )
    if "" not in guesses:
        for label, share in guesses.items():
            weights[:, labels == label] += np.where(cells.isna(), share, 0)[:, None]
    return weights


def evaluate(formula, names):
    for number, name in enumerate(sorted(names, key=len, reverse=True)):
        formula = re.sub(rf"(?<![\w.]){re.escape(name)}(?!\w)", f"_{number}", formula)
    scope = {f"_{number}": names[name] for number, name in enumerate(sorted(names, key=len, reverse=True))}
    return eval(formula.replace("×", "*").replace("^", "**"), {"exp": np.exp, "Φ": special.ndtr}, scope)


def guesses_of(steps, card, rows):
    """For each variable, the guessed number under "", or each label's share. NaN where a guide is unknown."""
    names = {}
    keys = card[1:][["variable", "label"]]
    if "partner" in card:
        partners = card.loc[card.partner != "", ["partner", "partner_label"]]
        keys = pd.concat([keys, partners.set_axis(keys.columns, axis=1)])
    for title, own in keys.groupby("variable"):
        cells = reading_of(rows, title)
        labels = pd.Series([label_of(cell, set(own.label)) for cell in cells], rows.index)
        if title.endswith("1970)") or title in rows:
            name = title.partition(" (")[0]
            names[name] = pd.to_numeric(cells.where(labels == "")).to_numpy(float)
            is_known = ~labels.isin(["(missing)", "(other)"])
            names |= {f"[{name} is {each}]": np.where(is_known, labels == each, np.nan) for each in own.label}
    guesses = {}
    for name, rules, use in re.findall(r"If (\w+) is missing.*?, guess (.*?)\. Keep (.*)", text_of(steps)):
        ends = re.search(rf"from ({NUMBER}) to ({NUMBER}),", use).groups()
        own = guesses[name] = {}
        for column, formula in (rule.split(" = ") for rule in rules.split("; ")):
            label = column.removeprefix(f"[{name} is ").removesuffix("]") if column != name else ""
            own[label] = evaluate(formula, names).clip(*map(float, ends))
        if first := re.search(r"give (.*) the rest", use):
            own[first[1]] = 1 - sum(own.values())
    return guesses


def sums_of(card, steps, rows):
    """The totals of the points, as (rows, linear predictors)."""
    guesses = guesses_of(steps, card, rows)
    total = np.tile(card.filter(regex="^points").iloc[0], (len(rows), 1))
    for _, table in card[1:].groupby("table"):
        sides = []
        for title, prefix in ("variable", ""), ("partner", "partner_"):
            if title in table and (name := table[title].iloc[0]):
                keys = table[[f"{prefix}label", f"{prefix}value"]].drop_duplicates()
                sides.append(weights_of(keys, reading_of(rows, name), guesses.get(name.split(" (")[0], {})))
        first, second = (*sides, np.ones((len(rows), 1)))[:2]
        points = table.filter(regex="^points").to_numpy().reshape(first.shape[1], second.shape[1], -1)
        total += np.einsum("ra,rb,abk->rk", first, second, points, optimize=True)
    return total


def text_of(steps):
    return "\n".join(step for step in steps if isinstance(step, str))


def named_sums(steps, sums):
    text = text_of(steps)
    named = dict(zip(re.search(r"to get (.*)\.", text)[1].split(", "), sums.T))
    if cap := re.search(rf"If (\S+) is above ({NUMBER}),", text):
        named[cap[1]] = np.minimum(named[cap[1]], float(cap[2]))
    return named


def prediction_of(steps, sums, rows):
    """The mean or the probabilities, by the steps' own words."""
    text = text_of(steps)
    named = named_sums(steps, sums)
    if exposure := re.search(r"logarithm of (\w+) to (\S+)\.", text):
        named[exposure[2]] = named[exposure[2]] + np.log(rows[exposure[1]].to_numpy())
    if "Take 0 for" in text:
        return special.softmax(np.column_stack([np.zeros(len(rows)), *named.values()]), axis=1)
    if formula := re.search(r"or a lower one is (.*), with", text):
        (cuts,) = (step.cut.to_numpy() for step in steps if not isinstance(step, str))
        return np.diff(evaluate(formula[1], {"cut": cuts, "S": sums}), prepend=0, append=1)
    mean = evaluate(re.search(r"The (?:mean|probability of \S+) is (.*)\.", text)[1], named)
    mean = mean.clip(min=0) if "below 0, take 0" in text else mean
    mean = mean.clip(0, 1) if "Keep it from 0 to 1" in text else mean
    trials = re.search(r"multiply it by (\w+)", text)
    return mean * rows[trials[1]].to_numpy() if trials else mean


def risk_of(steps, sums, time):
    text = text_of(steps)
    named = named_sums(steps, sums)
    (table,) = (step for step in steps if not isinstance(step, str))
    times = np.append(table.time[table.time < time], time)
    hazards = {name: np.interp(times, table.time, table[name]) for name in table.columns[1:]}
    if not (by_steps := re.search(r"over the steps of (.*)\.", text)):
        at_the_end = {name: each[-1] for name, each in hazards.items()}
        return evaluate(re.search(r"The risk is (.*)\.", text)[1], named | at_the_end)
    products = {name: np.outer(each, np.exp(named["S" + name[1:]])) for name, each in hazards.items()}
    event, rival = (
        sum(products[name] for name in products if cause in name) for cause in ("event", "competing")
    )
    rises = {"a": np.diff(event, axis=0), "b": np.diff(rival, axis=0), "T": (event + rival)[:-1]}
    return evaluate(by_steps[1], rises).sum(axis=0)


# The tables


def untidy(seed, rows=ROWS):
    """A curve, a pair, labels, gaps and a code, with the signal that they give."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"x": rng.normal(size=rows), "age": rng.integers(20, 80, rows)})
    data["lab"] = 0.7 * data.x + 0.7 * rng.normal(size=rows)
    data["ward"] = np.array(["east", "north", "west"])[
        np.digitize(data.x + rng.normal(size=rows), [-0.5, 0.5])
    ]
    signal = data.x * (data.ward == "west") + 0.7 * data.lab + ((data.age - 50) / 20) ** 2 - 0.8
    row = np.arange(rows)
    data["lab"] = data.lab.mask(row % 12 == 0)
    data["ward"] = data.ward.mask(row % 12 == 1)
    data["age"] = data.age.mask(row % 12 == 2, 999).mask(row % 36 == 3)
    return data.assign(n=rng.integers(5, 15, rows)), signal.to_numpy(), rng


def outcome_in(family, signal, n, rng):
    mean = np.exp(signal / 2)
    share = special.expit(signal)
    latent = 2 * signal + rng.logistic(size=len(n))
    if family.startswith(("hurdle", "zero_inflated")):
        rest = family.removeprefix("hurdle_").removeprefix("zero_inflated_")
        return outcome_in(rest, signal, n, rng) * (rng.random(len(n)) < special.expit(1 + signal))
    return {
        "gaussian": signal + rng.normal(0, 0.5, len(n)),
        "t": signal + rng.standard_t(3, len(n)) / 2,
        "beta": rng.beta(1 + 8 * share, 9 - 8 * share),
        "poisson": rng.poisson(3 * mean),
        "negativebinomial": rng.poisson(rng.gamma(5, mean)),
        "binomial": rng.binomial(n, share),
        "beta_binomial": rng.binomial(n, rng.beta(8 * share, 8 - 8 * share)),
        "bernoulli": np.where(latent > 0, "yes", "no"),
        "categorical": np.array(["c", "a", "b"])[np.digitize(latent, [-1, 1])],
        "cumulative": np.digitize(latent, [-1, 1, 2]),
    }.get(family, rng.gamma(5, mean / 5))


def survival_case(changes, competes):
    data, signal, rng = untidy(0, 900)
    times = rng.exponential(np.exp(-signal))
    if changes:
        times = np.where(times < 0.5, times, 0.5 + rng.exponential(np.exp(data.lab.fillna(0))))
    others = rng.exponential(3 * np.exp(data.x)) if competes else np.inf
    y = np.minimum(np.minimum(times, others), 3)
    status = np.select([y == times, y == others], [1, 2], 0)
    return data.drop(columns="n").assign(status=status), y, {"event": "status", "cause": 1}


def dated_case():
    data, signal, rng = untidy(0, 1200)
    seen = pd.Series(pd.Timestamp("2020") + pd.to_timedelta(rng.integers(3 * 365 * 24, size=1200), "h"))
    cycles = np.sin(seen.dt.day_of_year / 58) + (seen.dt.day_of_week > 4) + np.cos(seen.dt.hour / 3.82)
    y = signal + cycles + 0.5 * (seen.dt.year - 2020) + rng.normal(0, 0.5, 1200)
    return data.assign(seen=seen.mask(data.index % 36 == 4)), y, {"family": "gaussian"}


def case_of(name):
    if name == "dates":
        return dated_case()
    if name.startswith("cox"):
        return survival_case("periods" in name, "competing" in name)
    data, signal, rng = untidy(0)
    if name == "groups":
        site = np.arange(ROWS) // 20
        data["x"] += rng.normal(size=30)[site]
        y = signal + rng.normal(size=30)[site] + rng.normal(0, 0.5, ROWS)
        return data.assign(site=site), y, {"groups": ("site",), "family": "gaussian"}
    family, _, role = name.partition(" with ")
    y = outcome_in(family, signal + (2 * np.log(data.n / 9) if role else 0), data.n, rng)
    role = "trials" if ALL_FAMILIES[family].takes_trials else role
    return data, y, {"family": family} | ({role: "n"} if role else {})


@cache
def predictor_of(name):
    data, y, roles = case_of(name)
    return fit(study_of(data, y, **roles), Options(draws=50)).predictor, data


def assert_reads_as_predicted(predictor, rows):
    """The card gives the linear predictor, its steps give the prediction, and the parts add up."""
    card = scorecard(predictor)
    steps = scorecard_steps(predictor)
    new = predictor.read(rows)
    eta = predictor.eta(new).T - predictor.centre
    eta[:, 0] -= new.log_exposure
    sums = sums_of(card, steps, rows)
    is_guessed = ~np.isnan(sums).any(axis=1)
    assert is_guessed.mean() > 0.6
    errors = np.column_stack([*named_sums(steps, sums).values()]) - eta
    assert (np.abs(errors[is_guessed]).max(axis=0) <= 0.01 * eta.std(axis=0) + 1e-9).all()

    parts = explain(predictor, rows)
    if predictor.family.takes_censoring:
        assert_allclose(parts.sum(axis=1), predictor.mean(new), atol=1e-8)
        for time in predictor.follow_up * np.array([0.05, 0.4, 1]):
            assert_allclose(risk_of(steps, eta, time), predictor.risk(new, time), atol=1e-8)
        return
    assert_allclose(totals_of(parts), predictor.eta(new).T, atol=1e-8)
    plugged_in = replace(predictor, averages_draws=False)
    expected = plugged_in.probabilities(new) if predictor.family.has_classes else plugged_in.mean(new)
    assert_allclose(prediction_of(steps, eta, rows), expected, rtol=1e-4, atol=1e-8)


def totals_of(parts):
    if parts.columns.nlevels == 1:
        return parts.sum(axis=1).to_frame()
    return parts.T.groupby(level=0, sort=False).sum().T


QUICK = ["gaussian", "bernoulli", "categorical", "cumulative", "hurdle_lognormal", "binomial", "dates"]
QUICK += ["poisson with exposure", "cox with periods and competing causes"]
OTHERS = ["cox with periods", "cox with competing causes", "hurdle_gamma with exposure"]
SLOW = [pytest.param(name, marks=pytest.mark.slow) for name in [*ALL_FAMILIES, *OTHERS] if name not in QUICK]


@pytest.mark.parametrize("name", [*QUICK, *SLOW])
def test_a_prediction_by_hand(name):
    predictor, data = predictor_of(name)
    assert_reads_as_predicted(predictor, data)
    if name.startswith("cox"):
        assert (predictor.family.cut is not None) == ("periods" in name)
        assert (predictor.family.rival is not None) == ("competing" in name)


def test_the_tables_have_every_kind_of_term():
    card = scorecard(predictor_of("dates")[0])
    assert {"seen (days since 1970)", "seen (day of the year)", "seen (weekday)", "seen (hour)"} <= {
        *card.variable
    }
    assert {"999", "(missing)", "(other)", "west", "Monday"} <= {*card.label}
    assert (card.partner != "").any() and card.query("variable == 'age' and label == ''").shape[0] > 4


def test_a_gap_with_nothing_to_guess_from_has_one_row():
    predictor, _ = predictor_of("gaussian")
    ages = scorecard(predictor).query("variable == 'age' and partner == ''")
    assert ages.label[ages.label != ""].tolist() == ["(missing)", "999"]
    assert "If age" not in text_of(scorecard_steps(predictor))


def test_far_rows_meet_the_cap():
    predictor, data = predictor_of("poisson with exposure")
    far = data.dropna().assign(x=lambda rows: 4 * rows.x, lab=lambda rows: 4 * rows.lab)
    assert_reads_as_predicted(predictor, far)
    cut = explain(predictor, far)["(cap)"]
    assert cut.min() < 0 and cut.max() == 0
    assert "(cap)" not in explain(predictor, far[cut == 0])


def test_known_groups_have_a_part_and_no_points():
    predictor, data = predictor_of("groups")
    rows = data.assign(site=data.site.where(data.index % 2 == 0, -1))
    parts = explain(predictor, rows)
    assert_allclose(parts.sum(axis=1), predictor.mean(predictor.read(rows)), atol=1e-8)
    assert parts.site[::2].std() > 0.5 and not parts.site[1::2].any()
    assert "site" not in {*scorecard(predictor).variable}
    assert_reads_as_predicted(predictor, data.drop(columns="site"))


def test_a_model_with_no_variables():
    data, signal, _ = untidy(0, 100)
    predictor = fit(study_of(data, signal), Options(size=0)).predictor
    assert scorecard(predictor).variable.tolist() == ["baseline"]
    assert_reads_as_predicted(predictor, data)


LOADED = ["categorical", "hurdle_lognormal", "dates", "groups", "cox with periods and competing causes"]


@pytest.mark.parametrize(
    "name", ["poisson with exposure", *(pytest.param(each, marks=pytest.mark.slow) for each in LOADED)]
)
def test_a_loaded_report(name, tmp_path):
    data, y, roles = case_of(name)
    with muted():
        report = select(data.assign(y=y), "y", **roles, n_jobs=1, progressbar=False)
        loaded = load(report.save(tmp_path / "report.nc", keep_groups=True))
        assert_frame_equal(loaded.scorecard(), report.scorecard())
        assert_frame_equal(loaded.explain(data), report.explain(data))
    assert_reads_as_predicted(loaded.record.predictor, data.drop(columns="site", errors="ignore"))


FORMAT_1 = [path.stem for path in sorted(FOLDER.glob("format1_*.nc")) if "pairs" not in path.stem]


@pytest.mark.parametrize("name", [*FORMAT_1, pytest.param("format1_pairs", marks=pytest.mark.slow)])
def test_a_report_of_format_1(name):
    report = load(FOLDER / f"{name}.nc")
    rows = pd.read_csv(FOLDER / "format1_rows.csv", parse_dates=["seen"]).assign(years=2.0)
    predictor = report.record.predictor
    assert_allclose(
        totals_of(explain(predictor, rows)), predictor.eta(predictor.read(rows)).T - predictor.centre
    )
    assert_reads_as_predicted(predictor, rows[rows.x != 500])  # The card stops a range past the data
    card = report.scorecard()
    assert card.value.abs().max() < 1e5
    assert len(card) < (20_000 if name == "format1_pairs" else 150)  # That one has a curved surface
