"""`select` on tables as people have them. Each kind of table is tried with several seeds."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.linear_model import LinearRegression, RidgeCV
from sklearn.metrics import log_loss, r2_score
from sklearn.pipeline import make_pipeline

from bayesselect import DiagnosticWarning, ProjectionSelector, load
from bayesselect import select as loud_select

SEEDS = pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
THREE = {"x0", "x1", "x2"}


def select(data, target="y", **options):
    return loud_select(data, target, progressbar=False, n_jobs=1, **options)


def noise(seed, rows=300, columns=12):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


def three_effects(seed, rows=300):
    data, rng = noise(seed, rows)
    return data.assign(y=data.x0 - data.x1 + data.x2 + rng.normal(size=rows)), rng


def likely(report, least=0.95):
    return set(report.table.index[report.table.probability > least])


def said(report):
    return " ".join(report.changes)


@SEEDS
@pytest.mark.parametrize("column", ["y", "x0", "x7"])
def test_one_stray_cell(column, seed):
    data, _ = three_effects(seed)
    data.loc[17, column] = -999
    report = select(data)
    assert likely(report) == THREE <= set(report.selected) and report.family == "gaussian"
    assert "rows (17)" in said(report) and "-999" in said(report)
    assert np.abs(report.predict(data)).max() < 10


@SEEDS
def test_cauchy_noise(seed):
    data, rng = noise(seed)
    report = select(data.assign(y=data.x0 - data.x1 + data.x2 + rng.standard_cauchy(300)))
    assert likely(report) == THREE and report.family == "t"


@SEEDS
def test_a_row_of_totals(seed):
    data = three_effects(seed)[0] + 10
    data.loc["Total"] = data.sum()
    report = select(data)
    assert likely(report) == THREE and "'Total'" in said(report) and report.rows == 300


def test_a_third_value_in_a_binary_target():
    data, _ = three_effects(0)
    data["y"] = (data.y > 0).astype(int).mask(data.index == 5, 99)
    with pytest.raises(ValueError, match="0 or 1, but for 99 in rows 5"):
        select(data)


def classes_with_no_order(data, rng):
    scores = np.column_stack([2 * data.x0, 2 * data.x1, 0 * data.x0])
    return (scores + rng.gumbel(size=scores.shape)).argmax(axis=1)


OUTCOMES = {
    "categorical": classes_with_no_order,
    "cumulative": lambda d, rng: np.digitize(2 * d.x0 - 2 * d.x1 + rng.logistic(size=len(d)), [-0.7, 0.7]),
    "poisson": lambda d, rng: rng.poisson(np.exp(0.7 + 0.5 * d.x0 - 0.5 * d.x1)),
    "negativebinomial": lambda d, rng: rng.negative_binomial(
        1, 1 / (1 + np.exp(1 + 0.5 * d.x0 - 0.5 * d.x1))
    ),
    "zero_inflated_poisson": lambda d, rng: (
        rng.poisson(np.exp(2 + 0.3 * d.x0 - 0.3 * d.x1)) * (rng.random(len(d)) < 0.6)
    ),
    "lognormal": lambda d, rng: rng.lognormal(d.x0 - d.x1, 1),
    "gamma": lambda d, rng: rng.gamma(1, np.exp(0.6 * d.x0 - 0.6 * d.x1)),
    "beta": lambda d, rng: rng.beta(4 * expit(d.x0 - d.x1) + 0.2, 4 * expit(d.x1 - d.x0) + 0.2),
}


@SEEDS
@pytest.mark.parametrize("family", OUTCOMES)
def test_the_family_that_predicts_best(family, seed):
    data, rng = noise(seed, 500, 5)
    data["y"] = OUTCOMES[family](data, rng)
    report = select(data)
    assert report.family == family and likely(report) == {"x0", "x1"}
    assert f"The {family} family" in repr(report)
    predicted = report.predict(data[report.selected])
    if family == "categorical":  # The numbers are codes, and have no mean
        assert_allclose(predicted.mean(axis=0), data.y.value_counts(normalize=True).sort_index(), atol=0.02)
        return
    assert predicted.shape == (500,) and predicted.mean() == pytest.approx(data.y.mean(), rel=0.25)
    lower, upper = report.predict_interval(data).T
    assert ((lower <= data.y) & (data.y <= upper)).mean() > 0.85


@SEEDS
def test_curves_and_products(seed):
    data, rng = noise(seed)
    errors = rng.normal(size=300)
    parabola = select(data.assign(y=2 * data.x0**2 + errors))
    assert parabola.selected == ["x0"]
    assert_allclose(parabola.predict(pd.DataFrame({"x0": [-2, 0, 2]})), [8, 0, 8], atol=0.7)
    assert np.abs(parabola.predict(pd.DataFrame({"x0": [-1e6, 1e6]}))).max() < 3 * 2 * (data.x0**2).max()
    product = data.assign(y=data.x1 * data.x2 + errors)
    assert set(select(product).selected) == {"x1", "x2"}
    assert not any(":" in name for name in select(product, linear=True).submodel.term_names)


def sites(seed):
    data, rng = noise(seed, 20)
    data = data.loc[np.repeat(range(20), 15)]
    return data.assign(y=rng.normal(size=20)[data.index] + rng.normal(size=300)).reset_index(
        names="site"
    ), rng


@SEEDS
@pytest.mark.parametrize("shown", ["named", "as a column", "not at all"])
@pytest.mark.parametrize("binary", [False, True])
def test_columns_that_are_constant_in_a_site(shown, binary, seed):
    data, _ = sites(seed)
    data = data.assign(y=data.y > 0) if binary else data
    options = {"groups": "site"} if shown == "named" else {}
    report = select(
        data.drop(columns="site") if shown == "not at all" else data.sample(frac=1, random_state=0), **options
    )
    assert likely(report) <= {"site"} and "20 groups" in repr(report)
    assert "site" not in report.selected or (shown == "as a column" and "groups='site'" in repr(report))


@SEEDS
@pytest.mark.parametrize("name", ["Subject", "Pig"])
def test_an_integer_id_has_level_effects(name, seed):
    rng = np.random.default_rng(seed)
    subject = np.repeat(range(18), 10)
    data = pd.DataFrame(
        {name: 308 + np.sort(rng.choice(70, 18, replace=False))[subject], "day": np.tile(range(10), 18)}
    )
    data["y"] = 10 * data.day + rng.normal(0, 37, 18)[subject] + rng.normal(0, 30, 180)
    data["noise"] = rng.normal(size=18)[subject]
    report = select(data)
    assert set(report.selected) == likely(report) == {"day", name} and f"groups={name!r}" in repr(report)
    lower, upper = report.predict_interval(data.drop(columns=name)).T
    assert np.mean(upper - lower) == pytest.approx(3.29 * np.hypot(37, 30), rel=0.3)


@SEEDS
def test_random_walks(seed):
    data, rng = noise(seed)
    walks = data.assign(y=rng.normal(size=300)).cumsum()
    dated = select(walks.set_axis(pd.date_range("2020-01-01", periods=300)).sample(frac=1, random_state=0))
    assert not likely(dated, 0.9) and dated.reliable and "serially correlated" in repr(dated)
    real = select(walks.assign(y=walks.y + walks.x3, t=range(300)), order="t")
    assert likely(real) == {"x3"}
    with pytest.warns(DiagnosticWarning, match="order="):
        undated = select(walks, linear=True)
    assert not undated.reliable and repr(undated).lower().startswith("unreliable")


@SEEDS
def test_copies_of_rows(seed):
    data, rng = noise(seed, 100)
    data["y"] = rng.normal(size=100)
    report = select(pd.concat([data] * 10))
    assert report.table.equals(select(data).table) and "900 rows that are copies" in said(report)


@SEEDS
@pytest.mark.parametrize("by", ["y", "g", ["g", "y"]])
def test_a_sorted_table(by, seed):
    data, rng = three_effects(seed)
    data["g"] = rng.choice(list("abcd"), 300)
    data["y"] += data.g == "b"
    report = select(data.sort_values(by))
    shuffled = select(data)
    assert report.reliable and set(report.selected) == set(shuffled.selected)
    assert_allclose(report.predict(data), shuffled.predict(data), atol=0.1)


@SEEDS
def test_a_table_that_is_sorted_in_part(seed):
    data, rng = three_effects(seed, 900)
    roughly = np.argsort(data.y.to_numpy() + rng.normal(0, 0.1, 900))
    assert select(data.iloc[roughly]).reliable
    counts = data.assign(y=rng.poisson(np.exp(data.x0 / 2 - 1)))
    assert select(counts.iloc[np.lexsort((counts.x0, counts.y == 0))]).reliable


@SEEDS
def test_gaps_ids_text_and_dates(seed):
    data, rng = three_effects(seed)
    data["g"] = rng.choice(["a", "b", "c"], 300)
    data["seen"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.permutation(300), "D")
    data["y"] += 1.5 * (data.g == "b") + (data.seen - data.seen.min()).dt.days / 100
    data = data.assign(
        x0=data.x0.mask(rng.random(300) < 0.2), g=data.g.mask(rng.random(300) < 0.2), none=np.nan
    )
    data = data.assign(
        id=range(300), note=[f"note {row}" for row in rng.permutation(300)], y=data.y.mask(data.index < 9)
    )
    before = data.copy()
    report = select(data)
    assert likely(report) == {*THREE, "g", "seen"} and report.rows == 291 and data.equals(before)
    assert all(words in said(report) for words in ["9 of 300 rows", "'none'", "'id', 'note'", "x0 (", "g ("])
    predicted = report.predict(data)
    assert r2_score(data.y[9:], predicted[9:]) > 0.65
    as_text = data.assign(seen=data.seen.dt.strftime("%Y-%m-%d"))
    assert_allclose(select(as_text).predict(as_text), predicted)


def test_numbers_held_as_text_are_read():
    data, _ = three_effects(0)
    assert_allclose(
        select(data.astype({"x0": str, "x5": str})).predict(data), select(data).predict(data), atol=1e-6
    )


@SEEDS
def test_rare_and_new_levels(seed):
    data, rng = three_effects(seed)
    data["g"] = rng.choice(["a", "b"], 300)
    data["odd"] = np.where(data.index == 0, "once", "usual")
    data["y"] += 2 * (data.g == "b") + 6 * (data.index == 0)
    report = select(data)
    assert "odd" not in report.selected and report.table.probability["odd"] < 0.5
    new = pd.DataFrame({"g": ["a", "b", "new", None]}).assign(**dict.fromkeys(data.columns.drop("g"), 0.0))
    assert_allclose(report.predict(new), [0, 2, 1, 1], atol=0.35)


@SEEDS
def test_many_weak_effects(seed):
    data, rng = noise(seed, 3100, 60)
    y = data.to_numpy() @ rng.normal(0, 0.3, 60) + rng.normal(size=3100)
    ridge = RidgeCV(np.logspace(-1, 3, 20)).fit(data[:100], y[:100]).score(data[100:], y[100:])
    assert r2_score(y[100:], select(data[:100].assign(y=y[:100])).predict(data[100:])) > ridge - 0.1


@SEEDS
def test_a_spectrum_is_named_once(seed):
    rng = np.random.default_rng(seed)
    waves = np.cos(np.outer(np.arange(4), np.linspace(0, np.pi, 100)))
    parts = rng.normal(size=(200, 4)) * [1, 0.15, 0.1, 0.05]
    data = pd.DataFrame(parts @ waves + rng.normal(0, 0.01, (200, 100))).add_prefix("w")
    report = select(data.assign(y=parts[:, 0] + 8 * parts[:, 1] + rng.normal(0, 0.5, 200)))
    assert [note.code for note in report.findings if note.code != "close_choice"] == ["stand_in"]


@pytest.mark.slow
@pytest.mark.parametrize("effect", [1, 3])
def test_a_gap_does_not_make_a_neighbour_look_real(effect):
    fooled = []
    for seed in range(30):
        data, rng = noise(seed, 300, 8)
        data["x1"] = 0.7 * data.x0 + 0.51**0.5 * data.x1
        data["y"] = effect * data.x0 + data.x2 + rng.normal(size=300)
        fooled.append("x1" in likely(select(data.assign(x0=data.x0.mask(rng.random(300) < 0.3))), 0.5))
    assert np.mean(fooled) <= 0.1


@SEEDS
def test_survival_exposure_and_weights(seed):
    data, rng = noise(seed, 500, 5)
    eta = 0.7 * data.x0 - 0.7 * data.x1
    times = rng.exponential(np.exp(-eta))
    ends = rng.exponential(1.5, 500)
    survival = select(data.assign(y=np.minimum(times, ends), died=times < ends), event="died")
    assert survival.family == "cox" and likely(survival) == {"x0", "x1"}
    assert_allclose(survival.predict(data), eta - eta.mean(), atol=0.6)

    years = np.exp(1 + data.x2)
    counts = select(data.assign(y=rng.poisson(years * np.exp(eta)), years=years), exposure="years")
    assert counts.family == "poisson" and likely(counts) == {"x0", "x1"}
    assert_allclose(counts.predict(data.assign(years=years)), years * counts.predict(data.assign(years=1)))

    weights = np.where(data.index < 250, 1000, 1)
    y = np.where(data.index < 250, data.x0, 3 * data.x1) + rng.normal(size=500) / np.sqrt(weights / 1000)
    assert likely(select(data.assign(y=y, w=weights), weights="w")) == {"x0"}


@pytest.mark.slow
def test_a_long_table_keeps_only_what_matters():
    data, rng = noise(0, 100_000, 20)
    effects = np.array([1, -0.5, 0.3, 0.1, *[0.015] * 16])
    report = select(data.assign(y=data.to_numpy() @ effects + rng.normal(size=100_000)))
    assert report.selected == ["x0", "x1", "x2", "x3"] and len(likely(report)) > 10


def test_the_selector_takes_groups_and_weights_by_routing():
    data, rng = sites(0)
    data["own"] = rng.normal(size=300)
    X = data.drop(columns=["site", "y"]) + rng.normal(0, 1e-3, (300, 13))
    y = data.y + data.own
    weights = rng.uniform(0.5, 2, 300)
    with sklearn.config_context(enable_metadata_routing=True), warnings.catch_warnings(action="error"):
        selector = ProjectionSelector().set_fit_request(groups=True, sample_weight=True)
        pipeline = make_pipeline(selector, LinearRegression().set_fit_request(sample_weight=False))
        pipeline.fit(X, y, groups=data.site, sample_weight=weights)
    report = select(X.assign(y=y, site=data.site, w=weights), groups="site", weights="w")
    assert set(selector.get_feature_names_out()) == set(report.selected) and likely(report) == {"own"}


def test_classes_in_time_have_serial_errors():
    data, rng = sites(0)
    data["y"] = rng.choice(list("abc"), 20)[data.site]
    data["y"] = data.y.mask(rng.random(300) < 0.2, rng.choice(list("abc"), 300))
    data[["x0", "x1"]] += rng.normal(0, 0.1, (300, 2))
    report = select(data[["x0", "x1", "y"]].assign(time=range(300)), order="time", linear=True)
    assert report.discoveries() == [] and "serially correlated" in repr(report)
    assert report.predict(data).shape == (300, 3)


@SEEDS
def test_rare_long_tailed_counts_of_words(seed):
    rng = np.random.default_rng(seed)
    words = np.floor(rng.lognormal(0, 2.5, (2500, 10))) * (rng.random((2500, 10)) < 0.1)
    data = pd.DataFrame(words).add_prefix("x")
    chance = expit(-1 - 2 * np.log1p(words[:, :5]).sum(axis=1) + np.log1p(words[:, 5]))
    data["y"] = rng.random(2500) < chance
    predicted = select(data[:1500]).predict(data[1500:])
    assert log_loss(data.y[1500:], predicted) < 1.1 * log_loss(data.y[1500:], chance[1500:])


@SEEDS
def test_large_whole_numbers_in_few_rows_are_no_poisson(seed):
    data, rng = noise(seed, 36, 15)
    report = select(data.assign(y=rng.lognormal(7 + 0.4 * data.x0, 0.25).round()))
    assert "poisson" not in report.family and report.selected[0] == "x0"


@SEEDS
def test_hours_that_are_zero_without_an_income(seed):
    data, rng = noise(seed, 800, 4)
    hours = np.maximum(1000 * (data.x0 + rng.normal(size=800)), 0).round()
    data["others"] = rng.lognormal(10, 0.5, 800)
    data["family"] = data.others + hours * rng.lognormal(1.3, 0.6, 800)
    predicted = select(data.assign(y=hours)[:500]).predict(data[500:])
    assert predicted.max() < 2 * hours.max() and r2_score(hours[500:], predicted) > 0.4


def test_a_log_mean_stops_at_the_largest_outcome():
    data, rng = noise(0, 200, 3)
    y = rng.lognormal(data.sum(axis=1), 0.3)
    report = select(data.assign(y=y), family="gamma")
    assert report.predict(data.max().to_frame().T) <= 1.1 * y.max()


def test_names_that_look_like_shapes():
    data, rng = noise(0, 300, 4)
    y = 2 * data.x0 * data.x1 + data.x0**2 + data.x2 + data.x3 + rng.normal(size=300)
    named = data.rename(columns={"x2": "x0:x1", "x3": "s(x0)"})
    report = select(named.assign(y=y), keep=["x0:x1"])
    assert set(report.selected) == set(named) and list(report.effects().index).count("s(x0)") == 1
    assert_allclose(report.predict(named), select(data.assign(y=y), keep=["x2"]).predict(data))


def test_rare_levels_that_first_meet_in_a_new_row():
    data, rng = noise(0, 1000, 2)
    data["f"] = np.where(data.index < 6, "z", rng.choice(["a", "b"], 1000))
    data["g"] = np.where(data.index >= 994, "z", rng.choice(["a", "b"], 1000))
    data["y"] = data.x0 + 3 * (data.f == "b") * (data.g == "b") + rng.normal(size=1000)
    report = select(data)
    assert "f:g" in report.submodel.term_names
    lower, upper = report.predict_interval(data[:1].assign(f="z", g="z"))[0]
    assert data.y.min() < lower < upper < data.y.max()


@pytest.mark.parametrize("tick", ["x", 1.0, True])
def test_a_tick_box_is_a_variable(tick, tmp_path):
    data, rng = noise(0, 300, 3)
    is_ticked = rng.random(300) < 0.3
    data["smoker"] = pd.Series([tick if each else None for each in is_ticked])
    report = select(data.assign(y=2 * is_ticked + rng.normal(size=300)))
    assert report.selected == ["smoker"] and "Blanks are a level" in said(report)
    assert report.effects().estimate.tolist() == pytest.approx([2], abs=0.3)
    new = pd.DataFrame({"smoker": [None, tick]})
    assert_allclose(load(report.save(tmp_path / "report.nc")).predict(new), [0, 2], atol=0.3)
