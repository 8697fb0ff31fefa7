"""`read` on the tables that people bring, and on the same table written in other ways."""

import io
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from bayesselect.adapters.tables.frames import as_frame
from bayesselect.core.diagnostics import Severity
from bayesselect.selection.read.outcome import read_outcome
from bayesselect.selection.read.roles import Roles
from bayesselect.selection.read.study import read
from bayesselect.selection.read.variables import BLANK, GAP, Factor, Number

ROWS = 400
SEEDS = pytest.mark.parametrize("seed", range(3))


def simulated(seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "y": rng.normal(size=ROWS).round(4),
            "x": rng.normal(size=ROWS).round(4),
            "age": rng.integers(18, 90, ROWS),
            "fee": rng.lognormal(7, 1, ROWS).round(2),
            "city": rng.choice(["Oslo", "Bergen", "Tromsø"], ROWS),
            "seen": pd.Timestamp("2020") + pd.to_timedelta(rng.integers(700, size=ROWS), "D"),
        }
    )
    return table, rng


def study_of(table, **roles):
    return read(table, Roles("y", **roles))


def with_column(values, **roles):
    return study_of(simulated()[0].assign(new=values), **roles)


def some(rng, share):
    return rng.random(ROWS) < share


def assert_same_values(study, clean):
    assert_array_equal(study.rows, clean.rows)
    assert_allclose(study.outcome.y, clean.outcome.y)
    assert len(study.variables) == len(clean.variables)
    for name, other in zip(study.variables, clean.variables):
        assert_allclose(study.values[name].numbers, clean.values[other].numbers)
        assert_array_equal(study.values[name].codes, clean.values[other].codes)


def test_words_among_numbers():
    study = with_column(["4", "6", "8", "rotary", "?", ".", " ", "4"] * 50)
    assert study.variables["new"] == Number("new", 4, 8, ("rotary",))
    assert study.values["new"].codes[:7].tolist() == [0, 0, 0, 2, 1, 1, 1]
    assert study.columns.loc["new"].tolist() == ["candidate", "number", 150, "rotary"]


def test_tickets_are_labels():
    numbers = np.random.default_rng(1).integers(10_000, 10_500, ROWS)
    tickets = [f"PC {number}" if number % 4 == 0 else str(number) for number in numbers]
    assert len(with_column(tickets).variables["new"].levels) == len(set(tickets))


@pytest.mark.parametrize("gap", ["?", ".", " ", ""])
def test_a_gap_is_no_third_class(gap):
    study = study_of(simulated()[0].assign(y=["yes", "no", "Yes ", "yes", gap] * 80))
    assert study.outcome.classes == ("no", "yes") and len(study) == 320
    assert study.notes[0].severity == Severity.WARNING


SPELLINGS = {
    "dollars": lambda value: f"${value:,.0f}",
    "per cent": lambda value: f"{value}%",
    "brackets": lambda value: f"({-value})" if value < 0 else f"{value}",
    "comma": lambda value: f"{value}".replace(".", ","),
    "euros": lambda value: f"{value:,.2f} €".translate(str.maketrans(".,", ",.")),
    "spaces": lambda value: f"{value:,.1f}".replace(",", "\u00a0").replace("-", "−"),
    "unit": lambda value: f"{value} kg",
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_numbers_as_text(spell):
    numbers = np.random.default_rng(1).normal(1000, 1500, ROWS).round()
    study = with_column([spell(number) for number in numbers])
    assert_allclose(study.values["new"].numbers, numbers)
    assert_allclose(study.variables["new"].read(pd.Series([spell(1200.0)])).numbers, [1200])
    assert_allclose(study.variables["new"].read(pd.Series([1200.5])).numbers, [1200.5])


def test_times_of_day():
    times = pd.date_range("2020-01-01 13:08", periods=ROWS, freq="min")
    for column in times.strftime("%H:%M"), times.strftime("%I:%M %p"), times.time:
        assert_allclose(with_column(column).values["new"].numbers, times.hour + times.minute / 60)


@pytest.mark.parametrize("layout", ["%d/%m/%Y", "%m/%d/%Y", "%d-%b-%y", "%d.%m.%Y", "%Y-%m-%d", "%b %Y"])
def test_dates_as_text(layout):
    table, rng = simulated()
    table["seen"] = table.seen.mask(some(rng, 0.1))
    if "%d" not in layout:
        table["seen"] = table.seen.dt.to_period("M")
    study = study_of(table.assign(seen=table.seen.dt.strftime(layout).fillna(" ")))
    assert_same_values(study, study_of(table))
    assert_allclose(study.variables["seen"].read(table.seen).numbers, study.values["seen"].numbers)


def test_a_date_that_means_never():
    table, rng = simulated()
    study = study_of(table.assign(seen=table.seen.astype(str).mask(some(rng, 0.3), "9999-12-31")))
    assert study.columns.special_values["seen"] == "9999-12-31" and study.variables["seen"].high < 20_000


def test_two_readings_are_refused_together():
    table = simulated()[0].assign(a=["1,234", "5,678"] * 200, b=["03/04/2020", "05/06/2020"] * 200)
    with pytest.raises(
        ValueError, match=r"(?s)'a'.*thousands or decimals.*'b'.*day first or the month first"
    ):
        study_of(table)


def test_a_fold_is_spelled_as_the_whole_table():
    table = simulated()[0].assign(new=["1,234.5", *["1,234", "5,678", "2,500"] * 133], flag=[1] + [0] * 399)
    roles = Roles("y", keep=("flag",))
    fold = read(table[1:], roles, whole=read(table, roles))
    assert fold.values["new"].numbers[0] == 1234 and fold.kept == () and fold.idle == ("flag",)


def test_a_fold_has_the_classes_of_the_whole_table():
    table = simulated()[0].assign(y=["a", "a", *["b", "c"] * 199])
    fold = read(table[2:], Roles("y"), whole=study_of(table))
    assert fold.outcome.classes == ("a", "b", "c") and fold.outcome.y[:2].tolist() == [1, 2]


def test_spellings_of_a_label():
    assert with_column(["Male", "male", "Male ", "Male", "Female"] * 80).variables["new"].levels == (
        "Female",
        "Male",
    )
    assert with_column(["Aa", "aa"] * 200).variables["new"].levels == ("Aa", "aa")
    towns = [f"Town {row % 50}" if row < 300 else f"TOWN  {row % 50}" for row in range(ROWS)]
    assert len(with_column(towns).variables["new"].levels) == 50
    declared = pd.Categorical(["male", "Male", "?", "3"] * 100, ["male", "unused", "Male", "?", "3"])
    assert with_column(declared).variables["new"] == Factor("new", ("male", "Male", "?", "3"), True)


@SEEDS
def test_real_nines_lose_nothing(seed):
    table, rng = simulated(seed)
    table["y"] = rng.choice([199, 299, 499, 999], ROWS)
    table["price"] = rng.choice([19, 29, 49, 99], ROWS)
    table["year"] = rng.integers(90, 100, ROWS)
    study = study_of(table)
    assert len(study) == ROWS and not study.columns.gaps.any() and not study.variables["year"].specials


@SEEDS
@pytest.mark.parametrize(("codes", "share"), [([-1], 0.1), ([998, 999], 0.1), ([9998], 0.02), ([-999], 0.5)])
def test_codes_among_ages(codes, share, seed):
    table, rng = simulated(seed)
    is_coded = some(rng, share)
    study = study_of(table.assign(age=table.age.mask(is_coded, rng.choice(codes, ROWS))))
    assert study.variables["age"].specials == tuple(codes)
    assert_allclose(study.values["age"].numbers, table.age.mask(is_coded))
    assert any(f"age ({codes[0]}" in note for note in study.notes)


@pytest.mark.parametrize("share", [0.01, 0.3])
def test_nine_on_a_scale_of_five(share):
    rng = np.random.default_rng(1)
    assert with_column(np.where(some(rng, share), 9, rng.integers(1, 6, ROWS))).variables["new"].specials == (
        9,
    )


def test_a_code_in_the_target():
    table, rng = simulated()
    is_coded = some(rng, 0.1)
    assert_array_equal(study_of(table.assign(y=table.y.mask(is_coded, -999))).rows, np.flatnonzero(~is_coded))


@pytest.mark.parametrize("column", ["y", "x"])
def test_a_lone_wild_value_is_named_only_to_the_analyst(column):
    table = simulated()[0].rename(index="P{}".format)
    table.loc["P17", column] = -8765
    study = study_of(table)
    shared = repr([study.variables, study.columns.to_dict(), [note.sentence for note in study.notes]])
    assert "P17" not in shared and "8765" not in shared
    assert "rows ('P17'), with -8765" in study.notes[0].remedy and study.notes[0].severity == Severity.INFO
    assert len(study) == ROWS - 1 if column == "y" else study.values["x"].codes[17] == GAP
    assert not {study.variables["fee"].low, study.variables["fee"].high} & set(table.fee)


def test_a_row_of_totals():
    table = simulated()[0][["y", "x", "fee"]][:30] + 10
    table.loc["Total"] = table.sum()
    assert "'Total'" in study_of(table).notes[0]


@SEEDS
def test_long_tails_are_kept(seed):
    rng = np.random.default_rng(seed)
    words = np.floor(rng.lognormal(0, 2.5, (2500, 10))) * (rng.random((2500, 10)) < 0.1)
    study = study_of(pd.DataFrame(words).assign(y=rng.lognormal(0, 2, 2500)))
    assert len(study) == 2500 and not study.columns.gaps.any()


def test_equal_rows_that_are_no_copies():
    rng = np.random.default_rng(0)
    orders = pd.DataFrame(
        {"price": rng.choice(rng.uniform(1, 50, 16), 3000), "count": rng.integers(1, 6, 3000)}
    )
    orders["y"] = orders.price * orders["count"]
    people = pd.DataFrame({"age": rng.integers(20, 60, 3000), "school": rng.integers(8, 18, 3000)})
    people["y"] = np.minimum(rng.lognormal(10, 0.5, 3000), 20_000)
    for table in orders, orders.assign(order=range(3000)), people:
        assert len(study_of(table)) == 3000


def test_copies_leave_unless_something_tells_them_apart():
    table = simulated()[0]
    joined = pd.concat([table] * 3, ignore_index=True)
    assert_same_values(study_of(joined), study_of(table))
    assert "800 rows that are copies" in study_of(joined).notes[0]
    assert len(study_of(joined.assign(id=range(1200)), features=("x",))) == 1200
    assert len(study_of(joined.rename_axis("case"))) == 1200
    assert len(study_of(joined, groups=())) == 1200


@SEEDS
@pytest.mark.parametrize("share", [1, 0.8, 0.3])
def test_a_column_that_numbers_the_rows(share, seed):
    table = simulated(seed)[0].sort_values("y").assign(score=range(1001, 1001 + ROWS), year=range(1620, 2020))
    table = table.sample(frac=share, random_state=seed)
    study = study_of(table)
    assert study.columns.role["score"] == "set aside" and "year" in study.variables
    assert "score" in study_of(table, keep=("score",)).variables
    assert list(study_of(table, features=("score",), order="score").variables) == ["score"]


def test_columns_that_look_like_groups_stay():
    table, rng = simulated()
    table = table.assign(
        hour=np.arange(ROWS) % 24, cluster=np.arange(ROWS) // 20, store_id=np.arange(ROWS) % 40
    )
    table["plan"] = [f"Plan {number}" for number in rng.integers(20, size=ROWS)]
    table["surname"] = [f"Name{number}" for number in rng.integers(300, size=ROWS)]
    study = study_of(table)
    assert list(study.variables) == list(table.columns[1:]) and study.groups == () and study.time is None
    assert isinstance(study.variables["hour"], Number) and isinstance(study.variables["plan"], Factor)


def test_a_date_with_few_values_has_levels():
    waves = pd.Series(pd.to_datetime(["2020-01-01 12:00", "2021-06-01 12:00"] * 200, utc=True))
    study = with_column(waves)
    assert study.values["new"].codes[:2].tolist() == [0, 1]
    assert study.variables["new"].read(waves[:2].dt.tz_convert("Asia/Tokyo")).codes.tolist() == [0, 1]


@pytest.mark.parametrize("tick", ["x", 1.0, True])
def test_a_tick_box(tick):
    box = with_column(pd.Series([tick, None, None, None] * 100)).variables["new"]
    assert box.levels == (BLANK, tick) and box.read(pd.Series([None, tick])).codes.tolist() == [0, 1]


def test_rare_flags_dictionaries_lists_and_records():
    table = simulated()[0].assign(flag=np.arange(ROWS) < 3)
    coded = pa.array(np.arange(ROWS) % 3).dictionary_encode()
    nested = pl.from_pandas(table).with_columns(tags=pl.concat_list("x", "age"), home=pl.struct("x", "city"))
    arrow = nested.to_arrow().append_column("ward", coded)
    for frame in as_frame(arrow), arrow.to_pandas(types_mapper=pd.ArrowDtype):
        assert study_of(frame).variables["ward"] == Factor("ward", (0, 1, 2), True)
    for frame in as_frame(nested), as_frame(arrow), arrow.to_pandas(types_mapper=pd.ArrowDtype):
        study = study_of(frame)
        assert study.values["flag"].numbers.sum() == 3 and study.variables["seen"].is_date
        assert study.columns.role[["tags", "home"]].tolist() == ["set aside"] * 2


def test_classes():
    table = simulated()[0]
    coded = table.assign(y=np.arange(ROWS) % 3 + 1)
    assert study_of(coded).outcome.classes is None
    assert repr(study_of(coded, family="categorical").outcome.classes) == "(1, 2, 3)"
    assert repr(study_of(table.assign(y=table.y > 0)).outcome.classes) == "(False, True)"
    assert study_of(table.assign(y=1 * (table.y > 0)), exposure="fee").outcome.classes is None
    graded = study_of(table.assign(y=pd.qcut(table.y, 3, ["low", "mid", "high"]))).outcome
    assert graded.classes == ("low", "mid", "high") and graded.is_ordered
    assert study_of(table.assign(y=pd.qcut(table.y, 2, ["low", "high"]))).outcome.classes == ("high", "low")


def test_survival_groups_and_time():
    table = simulated()[0].assign(y=lambda d: d.fee + 1, status=np.arange(ROWS) % 3, start=0.5)
    table = table.assign(city=table.city.mask(table.index < 2)).set_index("seen")
    study = study_of(table, event="status", cause=2, entry="start", groups=("city",))
    assert study.outcome.event[:3].tolist() == [0, 2, 1] and study.outcome.take([1]).entry.tolist() == [0.5]
    assert study.values["city"].codes[:2].tolist() == [3, 4] and len(study.groups[0].levels) == 5
    assert study.time.name == "seen" and list(study.variables) == ["x", "age", "fee"]
    assert study_of(table, family="cox").outcome.event.all()
    new, rows = read_outcome(table[:1], study.roles, None)
    assert new.event.tolist() == [0] and rows.tolist() == [0]
    assert pickle.loads(pickle.dumps(study)).variables == study.variables


def survival(table, status):
    return table.assign(y=table.fee, e=status)


@pytest.mark.parametrize(
    ("change", "roles", "message"),
    [
        (lambda d: d.drop(columns="y"), {}, "missing the columns 'y'"),
        (lambda d: d[:0], {}, "no rows"),
        (lambda d: d[:3], {}, "at least 4 rows"),
        (lambda d: d, {"features": ("x", "y")}, "among the features"),
        (lambda d: d, {"keep": ("x9",)}, "keep names 'x9'"),
        (lambda d: d, {"family": "normal"}, "Unknown family 'normal'"),
        (lambda d: d, {"family": "gamma"}, "needs positive values"),
        (lambda d: d, {"family": "binomial"}, "trials="),
        (lambda d: d, {"weight_type": "auto"}, "Unknown weight_type"),
        (lambda d: d, {"groups": ("city",), "order": "city"}, "two roles"),
        (lambda d: d, {"order": "city"}, "numbers or dates"),
        (lambda d: d, {"exposure": "fee"}, "needs counts"),
        (lambda d: d.assign(y=1), {}, "constant"),
        (lambda d: d.assign(y=np.nan), {}, "has no values"),
        (lambda d: d.assign(y=d.seen), {}, "holds dates"),
        (lambda d: d.assign(y=d.city), {"family": "gaussian"}, 'family="categorical"'),
        (lambda d: d.assign(y=d.city), {"family": "cumulative"}, "ordered=True"),
        (lambda d: d.assign(y=d.city), {"family": "bernoulli"}, "at most 2"),
        (lambda d: d.assign(y=d.y.astype(str).mask(d.y < 0, "<0")), {}, "'<0' among its numbers"),
        (lambda d: d.assign(y=(d.index % 2).where(d.index != 5, 99)), {}, "0 or 1, but for 99 in rows 5"),
        (lambda d: d.assign(w=-1.0), {"weights": "w"}, "must not be negative"),
        (lambda d: d.assign(x=np.inf), {}, "'x' has infinity"),
        (lambda d: d.assign(id=[f"P{row}" for row in d.index]), {"keep": ("id",)}, "'id', which is an ID"),
        (lambda d: d.rename(columns={"x": 1, "age": "1"}), {}, "1, '1' have names that read alike"),
        (lambda d: d.assign(g="a"), {"groups": ("g",)}, "all one"),
        (lambda d: survival(d, d.index % 2 + 1), {"event": "e"}, "cause=2"),
        (lambda d: survival(d, d.index % 3), {"event": "e"}, "cause=2"),
        (lambda d: survival(d, d.index % 3), {"event": "e", "cause": 5}, "none of them"),
        (lambda d: survival(d, 0), {"event": "e"}, "no events"),
        (lambda d: survival(d, 1), {"event": "e", "entry": "fee"}, "must come before"),
        (lambda d: d.assign(y=d.fee.where(d.x > 0), e=d.x > 0), {"event": "e"}, "no time for censored"),
        (lambda d: d.assign(y=d.age, n=50), {"trials": "n"}, "fewer than the successes"),
        (lambda d: d.assign(y=1 / d.age), {"trials": "age"}, "not their share"),
        (lambda d: pd.DataFrame(np.zeros((2_000_001, 1), np.int8)).assign(y=0), {}, "limit of 2,000,000"),
    ],
)
def test_bad_input_is_named(change, roles, message):
    with pytest.raises(ValueError, match=message):
        study_of(change(simulated()[0]), **roles)


def untidy(seed):
    table, rng = simulated(seed)
    table["age"] = table.age.mask(some(rng, 0.1), 999)
    table["x"] = table.x.mask(some(rng, 0.1)).mask(table.index == 3, 500)
    table["y"] = table.y.mask(some(rng, 0.01))
    return table, rng


@SEEDS
def test_respelling_renaming_and_an_id_change_nothing(seed):
    table, rng = untidy(seed)
    careless = table.city.mask(some(rng, 0.2), table.city.str.upper() + " ")
    other = table.assign(city=careless, score=rng.permutation(ROWS), note=[f"n{row}" for row in range(ROWS)])
    other = other.rename(columns={"age": "subject_id", "x": "year", "city": "cluster"})
    assert_same_values(study_of(other), study_of(table))


@SEEDS
@pytest.mark.parametrize("scale", [1e-9, 2.54, 1e12])
def test_units_change_nothing(scale, seed):
    table, _ = untidy(seed)
    names = ["x", "age", "fee"]
    clean = study_of(table)
    study = study_of(table.assign(**(scale * table[names])))
    for name in names:
        before = clean.variables[name]
        after = study.variables[name]
        assert_allclose([after.low, after.high], [scale * before.low, scale * before.high])
        assert_array_equal(study.values[name].codes, clean.values[name].codes)


@SEEDS
@pytest.mark.parametrize(
    "convention",
    [
        {},
        {"sep": ";", "decimal": ",", "date_format": "%d.%m.%Y"},
        {"na_rep": "?", "date_format": "%m/%d/%y"},
        {"sep": "\t", "na_rep": ".", "date_format": "%d-%b-%Y"},
    ],
)
def test_a_file_in_any_convention(convention, seed):
    table, _ = untidy(seed)
    saved = pd.read_csv(io.StringIO(table.to_csv(**convention)), sep=convention.get("sep", ","))
    before = saved.copy()
    assert_same_values(study_of(saved), study_of(table))
    assert saved.equals(before)


def test_reading_imports_no_heavy_library():
    code = "import sys, bayesselect.selection.read.study; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"numba", "sklearn", "matplotlib"} & set(modules.split())
