"""What a report states is so: its performance, its effects, its warnings and its discretion."""

import os
import stat
import warnings
from decimal import Decimal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import drawn_text
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from sklearn.metrics import r2_score, roc_auc_score

from bayesselect import DiagnosticWarning, load, select


def noise(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


def opening(report):
    """The alert, if there is one, the title and the answer."""
    return " ".join(repr(report).splitlines()[: 6 - report.reliable])


def shared_text(report, folder):
    """All that a reader of the printed report, the page or the file can see."""
    page = report.to_html(folder / "page.html").read_text(encoding="utf-8")
    stored = xr.load_dataset(report.save(folder / "report.nc"))
    words = [part.partition('"')[2] for part in page.split("base64,")[1:]]
    return " ".join([repr(report), page.partition("base64,")[0], *words, stored.attrs["contents"]])


@pytest.mark.slow
def test_the_stated_r2_is_the_held_out_one_for_skewed_prices():
    gaps = []
    for seed in range(4):
        data, rng = noise(10_400, 12, seed)
        data["zone"] = rng.integers(25, size=len(data))
        log_price = 0.3 * data.x0 + 0.2 * np.abs(data.x1) + rng.normal(0, 0.2, 25)[data.zone]
        data = data.assign(zone="z" + data.zone.astype(str), y=rng.lognormal(log_price, 0.25))
        report = select(data[:400], "y")
        gaps.append(report.performance().selected["r2"] - r2_score(data.y[400:], report.predict(data[400:])))
    assert abs(np.mean(gaps)) < 0.04


@pytest.mark.slow
def test_the_stated_auc_is_the_held_out_one_for_curves_and_pairs():
    data, rng = noise(11_500, 15)
    data["y"] = 2 * np.cos(2 * data.x0) + 1.5 * data.x1 * data.x2 + data.x3 + rng.logistic(size=len(data)) > 0
    report = select(data[:1500], "y")
    truth = roc_auc_score(data.y[1500:], report.predict(data[1500:]))
    assert report.performance().selected["auc"] == pytest.approx(truth, abs=0.02)


def test_the_stated_r2_does_not_depend_on_the_seed():
    data, rng = noise(500, 4)
    town = rng.integers(60, size=500)
    data["tax"] = rng.normal(size=60)[town]
    data["y"] = data.x0 + data.tax + rng.normal(0, 0.5, 60)[town] + rng.normal(0, 0.6, 500)
    stated = [select(data, "y", random_seed=seed).performance().selected["r2"] for seed in (456, 1, 2)]
    assert np.ptp(stated) < 0.04


def test_three_events_give_the_base_rate_and_are_unreliable():
    data, _ = noise(300, 10)
    with pytest.warns(DiagnosticWarning, match="too few events"):
        report = select(data.assign(y=data.index % 100 == 0), "y")
    assert not report.reliable and repr(report).startswith("Unreliable") and report.selected == []
    assert_allclose(report.predict(data), 0.01, rtol=0.1)
    assert report.performance().selected["auc"] == pytest.approx(0.5)


def test_a_city_carries_its_regions_effect():
    rng = np.random.default_rng(0)
    city = rng.integers(12, size=1200)
    data = pd.DataFrame(
        {"city": [f"c{each:02}" for each in city], "region": [f"r{each // 4}" for each in city]}
    )
    data["y"] = 2.0 * (city // 4) + rng.normal(0, 0.7, 12)[city] + rng.normal(size=1200)
    report = select(data, "y")
    assert "city" in report.selected
    last, first = (report.predict(data.assign(city=name)).mean() for name in ("c11", "c00"))
    assert report.effects().estimate["city[c11]"] == pytest.approx(last - first, abs=1e-6)


def test_a_full_set_of_dummies_gives_the_factors_contrasts():
    rng = np.random.default_rng(0)
    arm = rng.choice(["a", "b", "c"], 1500)
    truth = {"a": 0.0, "b": -1.0, "c": 1.0}
    data = pd.get_dummies(arm, dtype=float).assign(y=pd.Series(arm).map(truth) + rng.normal(size=1500))
    for size in None, "all":
        report = select(data, "y", size=size)
        effects = report.effects(0.99)
        assert len(effects) == 2 and (effects.upper - effects.lower < 0.5).all()
        for label, effect in effects.iterrows():
            left_out = [name for name in truth if name not in report.selected]
            baseline = label[-2] if "against" in label else left_out[0]
            assert effect.lower < truth[label[0]] - truth[baseline] < effect.upper


def test_a_level_is_compared_only_where_it_occurs():
    rng = np.random.default_rng(0)
    arm = rng.choice(["a", "b"], 6000)
    dose = np.where(arm == "b", rng.uniform(0, 2, 6000), rng.uniform(-4, 2, 6000))
    log_odds = 0.3 * dose + (arm == "b") * (1.5 * dose - 0.7)
    data = pd.DataFrame({"arm": arm, "dose": dose, "y": rng.random(6000) < expit(log_odds)})
    effect = select(data, "y").effects(0.99).loc["arm[b]"]
    assert effect.lower < np.exp(0.8) < effect.upper and effect.lower > 1.3


@pytest.mark.parametrize("seed", range(4))
def test_no_direction_contradicts_the_table(seed):
    data, rng = noise(500, 4, seed)
    data["skewed"] = rng.lognormal(size=500)
    bent = np.minimum(data.skewed, 1) - 0.15 * data.skewed + np.abs(data.x1 + 0.5)
    report = select(data.assign(y=bent + data.x0 * data.x2 - 0.2 * data.x3 + rng.normal(0, 0.5, 500)), "y")
    effects = report.effects()
    for profile in report.appraisal.profiles:
        if profile.trend in ("rises", "falls"):
            sign = 1 if profile.trend == "rises" else -1
            assert (sign * effects.loc[profile.variable, ["lower", "upper"]] > 0).all()
    assert "falls with" in opening(report)


def test_a_gap_has_an_effect_of_its_own():
    data, rng = noise(1000, 2)
    is_gap = rng.random(1000) < 0.2
    data = data.assign(lab=data.pop("x1").mask(is_gap), y=data.x0 + 3 * is_gap + rng.normal(size=1000))
    report = select(data, "y")
    assert report.effects().estimate["lab[missing]"] == pytest.approx(3, abs=0.2)
    assert "is higher where lab is missing" in opening(report)


def test_a_date_that_only_leavers_have_is_a_leak():
    data, rng = noise(600, 3)
    left = data.x0 + rng.logistic(size=600) > 1
    closed = pd.Series(pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(365, size=600), unit="D"))
    with pytest.warns(DiagnosticWarning, match="'closed'.*leak") as caught:
        report = select(data.assign(closed=closed.where(left), left=left), "left")
    assert len(caught) == (report.checks.verdict == "failed").sum()
    assert not report.reliable and "closed" in repr(report).splitlines()[0]


def test_a_weekend_premium_is_a_cycle_and_no_trend():
    rng = np.random.default_rng(0)
    booked = pd.Series(pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(730, size=1500), unit="D"))
    price = 100 + 20 * (booked.dt.day_of_week >= 5) + rng.normal(0, 10, 1500)
    report = select(pd.DataFrame({"booked": booked, "price": price}), "price")
    assert "price varies with the weekday of booked." in opening(report)
    effects = report.effects()
    assert effects.estimate["booked[weekday: Saturday]"] == pytest.approx(20, abs=2)
    assert "booked" not in effects.index or effects.lower["booked"] <= 0 <= effects.upper["booked"]
    figure = report.plot_effects()
    assert {"booked: weekday", "Saturday"} <= set(drawn_text(figure))
    plt.close(figure)


def test_a_choice_that_the_folds_do_not_repeat_is_in_the_answer():
    doubted = 0
    for seed in range(8):
        data, rng = noise(60, 30, seed)
        with warnings.catch_warnings(action="ignore", category=DiagnosticWarning):
            report = select(data.assign(y=0.35 * data.iloc[:, :8].sum(axis=1) + rng.normal(size=60)), "y")
        table = report.table
        if (table.selected & (table.folds < 0.5)).any():
            doubted += 1
            assert "another sample" in opening(report) and "nothing amiss" not in opening(report)
    assert doubted


def test_a_model_worse_than_a_constant_is_unreliable():
    data, rng = noise(40, 30)
    with pytest.warns(DiagnosticWarning):
        report = select(data.assign(y=rng.normal(size=40)), "y", size=10)
    assert report.performance().selected["r2"] < 0
    assert not report.reliable and "no better than a constant" in opening(report)


def test_no_label_or_value_of_a_row_is_shared(tmp_path):
    data, rng = noise(300, 2)
    data["y"] = data.x0 + data.x1 + rng.normal(size=300)
    data.index = [f"MRN{number:05}" for number in range(300)]
    data.loc["MRN00007", "x0"] = 48213.0
    data.loc["MRN00009", "y"] = 73519.0
    report = select(data, "y")
    assert "MRN00007" in " ".join(report.changes) and "MRN00009" in " ".join(report.changes)
    text = shared_text(report, tmp_path)
    assert "MRN" not in text and "48213.0" not in text and "73519.0" not in text and "1 value(s)" in text
    numbers = np.concatenate([each.to_numpy() for each in xr.load_dataset(tmp_path / "report.nc").values()])
    assert not np.isin(data.to_numpy(), numbers).any()


def test_levels_that_may_be_people_are_not_named(tmp_path):
    data, rng = noise(300, 2)
    person = np.arange(300) // 5
    data["person"] = [f"Name {number}" for number in person]
    report = select(data.assign(y=data.x0 + rng.normal(0, 2, 60)[person] + rng.normal(size=300)), "y")
    assert "known values of person" in opening(report) and "groups='person'" in opening(report)
    figure = report.plot_effects()
    page = report.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "Name " not in " ".join([repr(report), page, *drawn_text(figure)])
    plt.close(figure)


@pytest.mark.parametrize("method", ["save", "to_html"])
def test_a_file_keeps_its_mode_its_link_and_after_a_failure_its_contents(method, tmp_path, monkeypatch):
    data, rng = noise(100, 2)
    write = getattr(select(data.assign(y=data.x0 + rng.normal(size=100)), "y"), method)
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_bytes(b"before")
    real.chmod(0o600)
    link.symlink_to(real)
    write(link)
    written = real.read_bytes()
    assert link.is_symlink() and stat.S_IMODE(real.stat().st_mode) == 0o600 and written != b"before"

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write(link)
    assert real.read_bytes() == written and set(tmp_path.iterdir()) == {real, link}


def test_classes_of_0_and_1_are_printed_plainly(tmp_path):
    data, rng = noise(300, 2)
    report = select(data.assign(y=1 * (data.x0 + rng.logistic(size=300) > 0)), "y")
    assert "the chance that y is 1 rises" in repr(report) and "np." not in shared_text(report, tmp_path)


def test_weighted_survival_gives_no_warning():
    data, rng = noise(300, 2)
    data = data.assign(
        y=rng.exponential(np.exp(-data.x0)), died=rng.random(300) < 0.8, w=rng.gamma(1, 1, 300)
    )
    with warnings.catch_warnings(action="error"):
        report = select(data, "y", event="died", weights="w")
        assert (
            np.isfinite(report.performance().to_numpy()).all() and "precision weights in w" in report.methods
        )


@pytest.mark.parametrize(
    "labels",
    [
        pd.period_range("2020Q1", periods=3, freq="Q"),
        [Decimal("0.5"), Decimal("1.50"), Decimal("2")],
        pd.interval_range(0, 3),
        pd.date_range("2020-01-01", periods=3).date,
        pd.date_range("2020-01-01", periods=3, tz="Europe/Oslo"),
        pd.to_timedelta([1, 2, 3], unit="h"),
    ],
    ids=["periods", "decimals", "intervals", "dates", "times", "durations"],
)
def test_any_label_is_saved(labels, tmp_path):
    rng = np.random.default_rng(0)
    codes = rng.integers(3, size=150)
    data = pd.DataFrame({"g": pd.Categorical.from_codes(codes, labels), "y": codes + rng.normal(size=150)})
    report = select(data, "y")
    loaded = load(report.save(tmp_path / "report.nc"))
    assert report.selected == ["g"] and repr(loaded) == repr(report)
    assert (loaded.predict(data) == report.predict(data)).all()


def some_zeros(values, eta, rng):
    return values * (rng.random(len(eta)) < expit(1 + eta))


OUTCOMES = {
    "gaussian": lambda eta, rng: eta + rng.normal(size=len(eta)),
    "t": lambda eta, rng: eta + rng.standard_t(4, len(eta)),
    "lognormal": lambda eta, rng: rng.lognormal(eta / 2, 0.5),
    "gamma": lambda eta, rng: rng.gamma(4, np.exp(eta / 2)),
    "exponential": lambda eta, rng: rng.exponential(np.exp(eta)),
    "weibull": lambda eta, rng: np.exp(eta / 2) * rng.weibull(2, len(eta)),
    "beta": lambda eta, rng: rng.beta(10 * expit(eta / 2), 10 * expit(-eta / 2)),
    "poisson": lambda eta, rng: rng.poisson(np.exp(1 + eta / 2)),
    "negativebinomial": lambda eta, rng: rng.poisson(rng.gamma(4, np.exp(eta / 2))),
    "bernoulli": lambda eta, rng: rng.binomial(1, expit(1.5 * eta)),
    "binomial": lambda eta, rng: rng.binomial(8, expit(eta)),
    "beta_binomial": lambda eta, rng: rng.binomial(8, rng.beta(10 * expit(eta), 10 * expit(-eta))),
    "cumulative": lambda eta, rng: np.digitize(1.5 * eta + rng.logistic(size=len(eta)), [-1, 1]),
    "categorical": lambda eta, rng: np.array(list("pqr"))[
        (np.outer(eta, [0, 1, -1]) + rng.gumbel(size=(len(eta), 3))).argmax(axis=1)
    ],
    "cox": lambda eta, rng: rng.exponential(np.exp(-eta)),
    "zero_inflated_poisson": lambda eta, rng: some_zeros(rng.poisson(np.exp(1 + eta / 2)), eta, rng),
    "zero_inflated_negativebinomial": lambda eta, rng: some_zeros(
        rng.poisson(rng.gamma(4, np.exp(eta / 2))), eta, rng
    ),
    "zero_inflated_binomial": lambda eta, rng: some_zeros(rng.binomial(8, expit(eta)), 0 * eta, rng),
    "hurdle_poisson": lambda eta, rng: some_zeros(1 + rng.poisson(np.exp(1 + eta / 2)), eta, rng),
    "hurdle_negativebinomial": lambda eta, rng: some_zeros(
        1 + rng.poisson(rng.gamma(4, np.exp(eta / 2))), eta, rng
    ),
    "hurdle_gamma": lambda eta, rng: some_zeros(rng.gamma(4, np.exp(eta / 2)), eta, rng),
    "hurdle_lognormal": lambda eta, rng: some_zeros(rng.lognormal(eta / 2, 0.5), eta, rng),
}
WEEKDAYS = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"]


def generated(family, seed, rows=600):
    """A table with a curve, a pair, a flag, gaps and a weekly cycle, whose strengths vary with the seed."""
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.uniform(-2, 2, (rows, 3)), columns=["x", "z", "lab"])
    data["g"] = rng.choice(["a", "b", "c"], rows)
    data["flag"] = rng.integers(2, size=rows)
    data["day"] = pd.Timestamp("2022-01-03 12:00") + pd.to_timedelta(rng.integers(700, size=rows), unit="D")
    is_gap = rng.random(rows) < 0.15
    parts = [data.x * (data.g == "b"), data.g == "c", np.abs(data.z), data.flag, data.lab / 2, is_gap]
    eta = rng.uniform(0.5, 1, 7) @ np.array([*parts, data.day.dt.day_of_week >= 5], float)
    data = data.assign(lab=data.lab.mask(is_gap), y=OUTCOMES[family](eta - eta.mean(), rng))
    has_trials = family.endswith("binomial") and "negative" not in family
    return (data.assign(n=8), {"trials": "n"}) if has_trials else (data, {})


def on_the_link(report, scale, series, rows):
    """Predictions on the scale of an effect, or of its logarithm if it is a ratio."""
    if report.family == "categorical":
        logs = np.log(report.predict_proba(rows))
        return logs[:, report.classes.index(series.split()[0])] - logs[:, 0]
    if report.family == "cumulative":
        return -logit(report.predict_proba(rows)[:, 0])
    predicted = report.predict(rows) / rows.get("n", 1)
    if scale in ("difference", "hazard ratio"):
        return np.asarray(predicted)
    return np.asarray(logit(predicted) if scale == "odds ratio" else np.log(predicted))


def by_hand(report, data, label, scale):
    """One row of the effects, from predictions for changed tables."""
    label, series = label.rsplit(": ", 1) if report.family == "categorical" else (label, "")
    name, _, level = label.removesuffix("]").partition("[")
    rows = data.dropna(subset=name)

    def at(values):
        return on_the_link(report, scale, series, rows.assign(**{name: values}))

    if level == "missing":
        return np.mean(at(np.nan) - at(rows[name]))
    if level.startswith("weekday"):  # The days before and after, mixed so that a trend cancels
        monday = rows.day - pd.to_timedelta(rows.day.dt.day_of_week, unit="D")
        days = WEEKDAYS.index(level.removeprefix("weekday: "))
        after, before = (at(monday + pd.Timedelta(days=shift)) for shift in (days, days - 7))
        return np.mean((1 - days / 7) * after + days / 7 * before - at(monday))
    if name in ("g", "flag"):
        return np.mean(at(level) - at("a") if level else at(1) - at(0))
    fitted = report.record.predictor.equation.layout.variables[name]  # For its rounded range
    own = (rows.day - pd.Timestamp(0)) / pd.Timedelta(days=1) if name == "day" else rows[name]
    step = own.std(ddof=0) / 4
    lower, upper = ((own + shift).clip(fitted.low, fitted.high) for shift in (-step, step))
    if name == "day":  # By whole weeks, less the season, which is all that still changes 400 years later

        def trend(days):
            weeks, share = np.divmod((days - own).to_numpy() / 7, 1)
            dates = rows.day.to_numpy().astype("M8[s]") + (7 * weeks).astype("m8[D]")
            week, centuries = np.timedelta64(7, "D"), np.timedelta64(146_097, "D")
            before, after = (at(each) - at(each + centuries) for each in (dates, dates + week))
            return (1 - share) * before + share * after

        return np.mean((trend(upper) - trend(lower)) / (upper - lower))
    return np.mean((at(upper) - at(lower)) / (upper - lower))


@pytest.mark.filterwarnings("ignore::bayesselect.DiagnosticWarning")
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (1, 2))])
@pytest.mark.parametrize("family", OUTCOMES)
def test_each_effect_is_a_contrast_of_predictions(family, seed):
    data, roles = generated(family, seed)
    report = select(data, "y", family=family, progressbar=False, **roles)
    effects = report.effects()
    assert len(effects) >= 5
    for label, estimate, lower, upper, scale in effects.itertuples():
        scale = scale.partition(",")[0]
        if scale != "difference":
            estimate, lower, upper = np.log([estimate, lower, upper])
        tolerance = 0.02 * (upper - lower)
        assert by_hand(report, data, label, scale) == pytest.approx(estimate, abs=tolerance), label


@pytest.mark.filterwarnings("ignore::bayesselect.DiagnosticWarning")
@pytest.mark.parametrize("family", OUTCOMES)
def test_every_family_is_saved_whole(family, tmp_path):
    data, roles = generated(family, 0, rows=200)
    report = select(data, "y", family=family, progressbar=False, **roles)
    loaded = load(report.save(tmp_path / "report.nc"))
    assert repr(loaded) == repr(report) and (loaded.predict(data) == report.predict(data)).all()
    assert (loaded.predict_interval(data[:20]) == report.predict_interval(data[:20])).all()
    assert loaded.scorecard().equals(report.scorecard()) and loaded.explain(data).equals(report.explain(data))


def test_the_curve_fills_gaps_only_from_the_variables_of_each_size():
    rng = np.random.default_rng(0)
    x, noise, errors = rng.normal(size=(3, 600))
    data = pd.DataFrame({"x": np.where(rng.random(600) < 0.4, np.nan, x), "proxy": x + noise / 3})
    report = select(data.assign(y=2 * x + errors), "y", keep=["x"], size=1)
    stated = report.performance().selected["r2"]
    assert report.record.appraisal.curve[1] == pytest.approx(stated, abs=0.03)
