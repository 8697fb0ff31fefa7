"""Saved reports."""

import json
import re
import subprocess
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal

from bayesselect import load, select
from bayesselect.core.diagnostics import muted
from test_support.saved_reports import FOLDER, KINDS, NEW, answers, outcome_table


@pytest.fixture(scope="module")
def report():
    data, _ = outcome_table("binary", rows=2000)
    return select(data, "y", progressbar=False)


def test_every_kind_of_outcome_has_a_file_of_format_1():
    assert {path.stem for path in FOLDER.glob("format1_*.nc")} > {f"format1_{kind}" for kind in KINDS}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.nc")), ids=lambda path: path.stem)
def test_a_stored_file_gives_its_stored_answers(path):
    loaded = load(path)
    expected = json.loads(path.with_suffix(".json").read_text())
    rows = pd.read_csv(FOLDER / expected["rows"]) if "rows" in expected else NEW
    for name, values in answers(loaded, rows).items():
        if name in ("selected", "family"):
            assert values == expected[name]
        else:
            assert_allclose(values, expected[name], rtol=1e-6)
    assert "are selected" in repr(loaded) and set(loaded.discoveries()) >= {"x"}
    for figure in loaded.plot(), loaded.plot_effects(), loaded.plot_fit():
        assert figure.axes
        plt.close(figure)


@pytest.mark.parametrize("kind", ["gaps", "pairs", "survival"])
def test_a_migrated_report_is_saved_again_and_claims_no_refits(kind, tmp_path):
    old = load(FOLDER / f"format1_{kind}.nc")
    rows = pd.read_csv(FOLDER / "format1_rows.csv")
    again = load(old.save(tmp_path / "again.nc"))
    assert answers(again, rows) == answers(old, rows) and repr(again) == repr(old)
    with muted():
        assert np.isfinite(again.explain(rows).to_numpy()).all()
    page = again.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    assert "without refitting" in page and "nothing amiss" not in page and "whole analysis" not in page
    assert "no leak" not in set(again.checks.assumption) and "rows (" not in repr(again)


def test_a_migrated_report_gives_rates_without_an_exposure():
    old = load(FOLDER / "format1_count.nc")
    assert (old.predict(NEW[:2].drop(columns="years")) == old.predict(NEW[:2].assign(years=1.0))).all()


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_report_is_the_saved_one_and_holds_no_row(kind, tmp_path):
    data, roles = outcome_table(kind, rows=337, seed=1)
    report = select(data, "y", progressbar=False, **roles)
    loaded = load(report.save(tmp_path / "report.nc", keep_groups=True))
    assert (loaded.predict(data) == report.predict(data)).all()
    assert_frame_equal(loaded.checks, report.checks)
    assert_frame_equal(loaded.columns, report.columns)
    assert_frame_equal(loaded.scorecard(), report.scorecard())
    assert_frame_equal(loaded.performance(data), report.performance(data))
    assert (
        answers(loaded) == answers(report)
        and repr(loaded) == repr(report)
        and loaded.methods == report.methods
    )
    assert_frame_equal(loaded.table, report.table)
    assert [note.code for note in loaded.diagnostics] == [note.code for note in report.diagnostics]

    stored = xr.load_dataset(tmp_path / "report.nc")
    numbers = np.concatenate([values.to_numpy() for values in stored.values()])
    in_text = [repr(value) in stored.attrs["contents"] for value in data.z]
    assert (np.isin(data.z, numbers) | in_text).sum() == 0
    assert '"ties"' not in stored.attrs["contents"]
    assert not re.search(r'"[A-Z]\w*":', stored.attrs["contents"])  # No key is a class
    assert load(loaded.save(tmp_path / "again.nc")).table.equals(report.table)


@pytest.mark.slow
def test_a_new_process_predicts_the_same(report, tmp_path):
    report.save(tmp_path / "report.nc")
    new, _ = outcome_table("binary", seed=2)
    new.to_pickle(tmp_path / "new.pickle")
    code = "import bayesselect, numpy, pandas\n"
    code += "numpy.save('predicted', bayesselect.load('report.nc').predict(pandas.read_pickle('new.pickle')))"
    code += "\nimport sys; assert not {'matplotlib', 'xarray', 'pymc', 'bambi'} & set(sys.modules)"
    code = "import numba.core.event as e\nwith e.install_recorder('numba:compile') as r: exec(" + repr(code)
    code += ")\nassert not r.buffer"
    subprocess.run([sys.executable, "-c", code], cwd=tmp_path, check=True)
    assert (np.load(tmp_path / "predicted.npy") == report.predict(new)).all()


def test_a_file_is_small(report, tmp_path):
    assert report.save(str(tmp_path / "report.nc")).stat().st_size < 200_000


def test_any_damage_is_named(report, tmp_path):
    path = report.save(tmp_path / "report.nc")
    whole = path.read_bytes()
    flipped = [
        whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1 :]
        for at in (0, 2000, len(whole) // 2, len(whole) - 3)
    ]
    other = bytes(xr.Dataset({"a": ("b", [1.0])}).to_netcdf(engine="scipy"))
    for content in b"", b"name,age\n", whole[:50], whole[: len(whole) // 2], whole[:-8], other, *flipped:
        path.write_bytes(content)
        with pytest.raises(ValueError, match="damaged, or is not a saved report"):
            load(path)
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "absent.nc")


def test_a_newer_format_is_named(report, tmp_path):
    stored = xr.load_dataset(report.save(tmp_path / "report.nc"))
    stored.assign_attrs(bayesselect_format=3).to_netcdf(tmp_path / "newer.nc", engine="scipy")
    with pytest.raises(ValueError, match=r"format 3.*Upgrade bayesselect"):
        load(tmp_path / "newer.nc")


def test_a_failed_save_leaves_the_old_file(report, tmp_path, monkeypatch):
    path = tmp_path / "report.nc"
    path.write_bytes(b"before")

    def full_disk(descriptor):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        report.save(path)
    assert path.read_bytes() == b"before" and list(tmp_path.iterdir()) == [path]
    with pytest.raises(FileNotFoundError, match="no folder"):
        report.save(tmp_path / "absent" / "report.nc")


def test_names_and_labels_keep_their_types(tmp_path):
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    codes = rng.integers(3, size=200)
    days = pd.date_range("2020-01-01", periods=3)
    data = pd.DataFrame(
        {0: x, "größe €": pd.Categorical(days[codes]), 2.5: pd.Categorical(rng.integers(2, size=200))}
    )
    data["y"] = x + codes + 2 * data[2.5].astype(int) + rng.normal(size=200)
    report = select(data, "y")
    loaded = load(report.save(tmp_path / "report.nc"))
    assert loaded.selected == report.selected and len(loaded.selected) == 3
    assert (loaded.predict(data) == report.predict(data)).all()


def test_groups_are_in_the_file_only_when_asked(tmp_path):
    data, roles = outcome_table("number")
    data["site"] = "person" + data.site.astype(str)
    report = select(data, "y", progressbar=False, **roles)
    path = report.save(tmp_path / "report.nc")
    page = report.to_html(tmp_path / "page.html").read_text(encoding="utf-8")
    assert b"person" not in path.read_bytes() and "person" not in page + repr(report)
    loaded = load(path)
    assert "takes every group as new" in repr(loaded) and "takes every group" not in repr(report)
    assert (loaded.predict(data) == report.predict(data.drop(columns="site"))).all()
    assert (loaded.predict(data) != report.predict(data)).all()
    assert "takes every group as new" in repr(load(loaded.save(path, keep_groups=True)))


def test_periods_and_competing_events_are_saved(tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"surgery": rng.integers(2, size=2000), "age": rng.normal(size=2000)})
    early = rng.exponential(1 / np.where(data.surgery, 0.7, 0.2))
    times = np.where(early < 1, early, 1 + rng.exponential(1 / np.where(data.surgery, 0.05, 0.3)))
    other = rng.exponential(8 * np.exp(-data.age))
    ends = np.column_stack([np.full(2000, 6.0), times, other])
    data = data.assign(y=ends.min(axis=1), status=ends.argmin(axis=1))
    report = select(data, "y", event="status", cause=1, progressbar=False)
    loaded = load(report.save(tmp_path / "report.nc"))
    assert repr(loaded) == repr(report) and "higher until the time 1 and lower after" in repr(loaded)
    assert "competing events" in loaded.methods
    assert (loaded.predict(data, time=[1, 5]) == report.predict(data, time=[1, 5])).all()
    assert (loaded.predict_interval(data[:9], time=5) == report.predict_interval(data[:9], time=5)).all()
