"""Saved reports."""

import json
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


@pytest.mark.parametrize("kind", KINDS)
def test_a_loaded_report_is_the_saved_one_and_holds_no_row(kind, tmp_path):
    data, roles = outcome_table(kind, rows=337, seed=1)
    report = select(data, "y", progressbar=False, **roles)
    loaded = load(report.save(tmp_path / "report.nc"))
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
    assert (np.isin(data.z, numbers) | in_text).sum() <= 3  # Its range, and its median
    assert '"ties": {"tuple": [{' not in stored.attrs["contents"]
    assert load(loaded.save(tmp_path / "again.nc")).table.equals(report.table)


@pytest.mark.slow
def test_a_new_process_predicts_the_same(report, tmp_path):
    report.save(tmp_path / "report.nc")
    new, _ = outcome_table("binary", seed=2)
    new.to_pickle(tmp_path / "new.pickle")
    code = "import bayesselect, numpy, pandas\n"
    code += "numpy.save('predicted', bayesselect.load('report.nc').predict(pandas.read_pickle('new.pickle')))"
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
    stored.assign_attrs(bayesselect_format=2).to_netcdf(tmp_path / "newer.nc", engine="scipy")
    with pytest.raises(ValueError, match=r"format 2.*Upgrade bayesselect"):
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
