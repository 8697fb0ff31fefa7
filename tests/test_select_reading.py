"""What `select` makes of untidy tables, and of the same table written in other ways."""

import io
from functools import cache

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose

from bayesselect import DiagnosticWarning, select
from bayesselect.selection.fit.fit import Options, fit
from test_support.studies import noise_table, study_of


def slow(*values):
    return [pytest.param(value, marks=pytest.mark.slow) for value in values]


SEEDS = pytest.mark.parametrize("seed", [0, *slow(1, 2, 3)])


def fitted(data, y, **roles):
    return fit(study_of(data, y, **roles), Options(draws=100))


def reported(data, y, **roles):
    return select(data.assign(y=y), "y", **roles, n_jobs=1, progressbar=False)


def predicted(found, new):
    return found.predictor.mean(found.predictor.read(new))


def explained(found, new, truth):
    return 1 - np.mean((predicted(found, new) - truth) ** 2) / np.var(truth)


def test_words_among_numbers_and_classes():
    data, rng = noise_table(columns=2)
    cylinders = rng.choice([4, 6, 8, 0], 300, p=[0.4, 0.3, 0.2, 0.1])
    truth = np.where(cylinders == 0, 10, cylinders) + data.x0
    data["cylinders"] = np.where(cylinders == 0, "rotary", cylinders.astype(str))
    data["x0"] = data.x0.astype(str).mask(data.index % 50 == 0, "?")
    y = truth + rng.normal(size=300)
    assert explained(fitted(data, y), data, truth) > 0.97
    classes = pd.Series(np.where(y > 6, "yes", "no")).mask(data.index % 30 == 0, ".")
    assert fitted(data, classes).predictor.classes == ("no", "yes")


def test_numbers_and_dates_as_text_predict():
    data, rng = noise_table(columns=1)
    fee, share, minute, day = rng.integers([100, 0, 0, 0], [5000, 100, 1440, 700], (300, 4)).T
    truth = fee / 1500 + share / 30 + minute / 400 + day / 200
    data["fee"] = [f"${each:,}" for each in fee]
    data["share"] = [f"{each}%" for each in share]
    data["clock"] = [f"{each // 60}:{each % 60:02}" for each in minute]
    data["seen"] = (pd.Timestamp("2020") + pd.to_timedelta(day, "D")).strftime("%d/%m/%Y")
    found = fitted(data, truth + rng.normal(size=300))
    assert set(found.selected) == {"fee", "share", "clock", "seen"} and explained(found, data, truth) > 0.97
    assert_allclose(predicted(found, data[:1]), predicted(found, data)[:1])


def test_prices_that_end_in_nines_lose_nothing():
    data, rng = noise_table(columns=2)
    y = np.array([199, 299, 499, 999])[np.digitize(data.x0 + rng.normal(0, 0.3, 300), [-0.7, 0, 0.7])]
    found = fitted(data, y)
    assert len(found.study) == 300 and found.selected == ["x0"]
    assert_allclose(predicted(found, data).mean(), y.mean(), rtol=0.02)


CODES = {"-1": ([-1], 0.1), "998 and 999": ([998, 999], 0.1), "9998": ([9998], 0.05), "half": ([-999], 0.5)}


@pytest.mark.parametrize("case", ["998 and 999", *slow("-1", "9998", "half")])
def test_codes_among_ages_leave_the_slope(case):
    codes, share = CODES[case]
    data, rng = noise_table(rows=600, columns=1)
    age = rng.integers(18, 90, 600)
    y = 0.05 * age + rng.normal(0, 0.5, 600)
    report = reported(data.assign(age=np.where(rng.random(600) < share, rng.choice(codes, 600), age)), y)
    assert_allclose(report.effects().loc["age"].iloc[0], 0.05, atol=0.004)
    assert report.columns.special_values["age"] == ", ".join(map(str, codes))


def test_nine_on_a_scale_of_five():
    data, rng = noise_table(rows=600, columns=1)
    score = rng.integers(1, 6, 600)
    found = fitted(
        data.assign(score=np.where(rng.random(600) < 0.1, 9, score)), score + rng.normal(0, 0.5, 600)
    )
    assert_allclose(predicted(found, pd.DataFrame({"score": [1, 5, 9]})), [1, 5, 3], atol=0.3)


def test_orders_with_their_own_ids_are_all_kept():
    rng = np.random.default_rng(0)
    orders = pd.DataFrame({"order": range(3000), "quantity": rng.integers(1, 6, 3000)})
    orders["price"] = rng.choice(rng.uniform(1, 50, 16), 3000)
    found = fitted(orders, orders.quantity * orders.price, family="gaussian")
    assert len(found.study) == 3000 and set(found.selected) == {"quantity", "price"}


def test_a_number_given_after_sorting_is_selected_only_if_named():
    data, rng = noise_table(columns=2)
    y = data.x0 + rng.normal(size=300)
    data["pid"] = y.rank().astype(int)
    assert fitted(data, y).selected == ["x0"]
    assert fitted(data, y, features=("x0", "pid")).selected[0] == "pid"


@pytest.mark.parametrize("name", ["hour", "cluster", *slow("age", "plan")])
def test_what_looks_like_groups_can_predict(name):
    data, rng = noise_table(rows=600, columns=2)
    codes = rng.integers(24, size=600)
    is_number = name in ("hour", "age")
    truth = np.sin(codes / 3) if is_number else rng.normal(size=24)[codes]
    data[name] = codes if is_number else [f"Plan {code}" for code in codes]
    found = fitted(data, truth + rng.normal(0, 0.5, 600))
    assert found.selected == [name] and explained(found, data, truth) > 0.95


def test_a_date_with_three_values_has_an_effect_for_each():
    data, rng = noise_table(columns=1)
    data["wave"] = pd.to_datetime(["2019-05-01", "2020-05-01", "2021-05-01"] * 100)
    found = fitted(data, np.tile([0, 2, 1], 100) + rng.normal(0, 0.5, 300))
    assert_allclose(predicted(found, data[:3]), [0, 2, 1], atol=0.2)
    elsewhere = data.assign(wave=data.wave.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    assert_allclose(predicted(found, elsewhere), predicted(found, data))


def test_rare_flags_dictionaries_and_lists():
    data, rng = noise_table(rows=2000, columns=1)
    data["flag"] = (data.index < 3).astype(int)
    code = rng.integers(3, size=2000)
    y = 10 * data.flag + (code == 1) + rng.normal(size=2000)
    table = pl.from_pandas(data.assign(y=y)).with_columns(tags=pl.Series([[1, 2]] * 2000)).to_arrow()
    table = table.append_column("code", pa.array(code).dictionary_encode())
    report = select(table, "y", family="gaussian", linear=True, n_jobs=1, progressbar=False)
    assert set(report.selected) == {"flag", "code"}
    assert report.columns.read_as[["tags", "code"]].tolist() == ["lists or records", "labels"]


def test_censored_rows_with_no_time_are_refused():
    data, rng = noise_table(columns=1)
    data["died"] = data.x0 > 0
    with pytest.raises(ValueError, match="no time for censored"):
        reported(data, np.where(data.died, rng.exponential(size=300), np.nan), event="died")


def test_unordered_classes_coded_as_numbers():
    data, rng = noise_table(columns=2)
    y = np.array([2, 3, 1])[np.digitize(data.x0 + rng.normal(0, 0.3, 300), [-0.5, 0.5])]
    report = reported(data, y)
    assert report.family == "categorical" and "r2" not in report.performance().index
    assert report.predict(pd.DataFrame({"x0": [-2, 0, 2]})).argmax(axis=1).tolist() == [1, 2, 0]


@cache
def clinics():
    data, rng = noise_table(columns=1)
    data["city"] = rng.choice(["Oslo", "Bergen", "Tromsø"], 300)
    data["ward"] = rng.choice(["03", "12"], 300)
    data["years"] = rng.uniform(1, 3, 300)
    rate = np.exp(1 + 0.3 * data.x0 + (data.city == "Oslo") + 0.5 * (data.ward == "03"))
    return reported(data, rng.poisson(rate * data.years), exposure="years")


KNOWN = pd.DataFrame({"x0": [0.0, 0.0], "city": "Oslo", "ward": "03", "years": 20})


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "spelling", [{"city": "oslo"}, {"city": " OSLO"}, {"ward": 3}, {"ward": "3.0"}], ids=str
)
def test_a_known_level_in_another_spelling(spelling):
    assert_allclose(clinics().predict_interval(KNOWN.assign(**spelling)), clinics().predict_interval(KNOWN))


@pytest.mark.parametrize("change", [{"city": "Paris"}, {"x0": -40.0}], ids=str)
def test_unfamiliar_rows_warn_once_and_are_less_sure(change):
    with pytest.warns(DiagnosticWarning, match="2 of 2 rows") as caught:
        low, high = clinics().predict_interval(KNOWN.assign(years=2000, **change))[0]
    known = clinics().predict_interval(KNOWN.assign(years=2000))[0]
    assert len(caught) == 1 and high / low > 1.5 * known[1] / known[0]


def test_new_rows_need_their_exposure_and_single_values():
    with pytest.raises(ValueError, match="exposure 'years'"):
        clinics().predict(KNOWN.drop(columns="years"))
    with pytest.raises(ValueError, match="'city' holds lists or records"):
        clinics().predict(KNOWN.assign(city=[["Oslo"], ["Bergen"]]))


@pytest.mark.parametrize("role", ["target", "event", "exposure", "trials", "weights", "groups", "order"])
@pytest.mark.parametrize("cell", [[1, 2], {"a": 1}, np.ones(2)], ids=["list", "record", "array"])
@pytest.mark.parametrize("in_arrow", [False, True])
def test_lists_in_a_column_with_a_role(role, cell, in_arrow):
    data, rng = noise_table(rows=30, columns=1)
    data["y"] = rng.poisson(3, 30)
    data["odd"] = pd.arrays.ArrowExtensionArray(pa.array([cell] * 30)) if in_arrow else [cell] * 30
    with pytest.raises(ValueError, match="'odd' holds lists or records"):
        select(data, **{"target": "y", role: "odd"})


@cache
def survey(seed):
    data, rng = noise_table(seed, columns=3)
    data = data.round(3)
    data["age"] = rng.integers(18, 90, 300)
    data["city"] = rng.choice(["Oslo", "Bergen", "Tromsø"], 300)
    data["sex"] = rng.choice(["Female", "Male"], 300)
    data["seen"] = pd.Timestamp("2020") + pd.to_timedelta(rng.integers(600, size=300), "D")
    signal = data.x0 * (1 + (data.sex == "Male")) + ((data.age - 50) / 20) ** 2 + (data.city == "Oslo")
    data["x0"] = data.x0.mask(rng.random(300) < 0.05)
    data["age"] = data.age.mask(rng.random(300) < 0.05, 999)
    y = (signal + rng.normal(size=300)).round(3)
    return data, y, fitted(data, y)


def carelessly_typed(data):
    return data.assign(sex=data.sex.mask(data.index % 7 == 0, data.sex.str.lower() + " "))


def saved(data, **convention):
    return pd.read_csv(io.StringIO(data.to_csv(**convention)), sep=convention.get("sep", ","))


NAMES = {"age": "cluster", "x0": "year", "city": "subject_id"}
REWRITINGS = {
    "careless labels": carelessly_typed,
    "other labels": lambda data: data.replace({"Oslo": "A", "Bergen": "Z", "Female": "woman", "Male": "man"}),
    "other names": lambda data: data.rename(columns=NAMES),
    "other units": lambda data: data.assign(x0=32 + 1.8 * data.x0, x1=1e-6 * data.x1, age=12 * data.age),
    "a continental file": lambda data: saved(data, sep=";", decimal=",", date_format="%d.%m.%Y"),
    "an American file": lambda data: saved(data, na_rep="?", date_format="%m/%d/%y"),
    "IDs": lambda data: data.assign(number=1000 + data.index, key=[f"K{row}" for row in data.index]),
}


@SEEDS
@pytest.mark.parametrize("way", REWRITINGS)
def test_another_way_to_write_the_table(way, seed):
    data, y, clean = survey(seed)
    other = REWRITINGS[way](data)
    found = fitted(other, y)
    names = NAMES if way == "other names" else {}
    assert found.selected == [names.get(name, name) for name in clean.selected]
    assert_allclose(predicted(found, other), predicted(clean, data), atol=0.02 * y.std())


@SEEDS
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_a_target_in_other_units(scale, seed):
    data, y, clean = survey(seed)
    found = fitted(data, scale * y)
    assert found.selected == clean.selected
    assert_allclose(predicted(found, data) / scale, predicted(clean, data), atol=0.02 * y.std())
