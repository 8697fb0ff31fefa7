"""Inputs and surroundings that every entry point meets. Those of one method stand with its own tests."""

import io
import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import simulated
from joblib import parallel_config

import bayesselect as bs
from bayesselect.core.parallel import spread

TESTS = Path(__file__).parent
ENTRY_POINTS = {
    "select": lambda data: bs.select(data, "y").selected,
    "selector": lambda data: list(bs.ProjectionSelector().fit(data.drop(columns="y"), data.y).get_support()),
    "averaging": lambda data: list(
        bs.BayesianModelAveraging().fit(data.drop(columns="y"), data.y).feature_posteriors_.round(8)
    ),
}


def refusal(call):
    with pytest.raises(ValueError) as error:
        call()
    return str(error.value)


@pytest.mark.parametrize("entry", ENTRY_POINTS.values(), ids=ENTRY_POINTS)
@pytest.mark.parametrize("name", ["index", "StoreID"])
def test_a_column_with_few_values_is_not_refused_for_its_name(entry, name):
    data = simulated().assign(grade=np.arange(120) % 5)
    assert entry(data.rename(columns={"grade": name})) == entry(data)


@pytest.mark.parametrize("name", ["index", "StoreID"])
def test_a_column_that_numbers_the_rows_is_an_id(name):
    data = simulated().assign(**{name: range(120)})
    assert "looks like an ID" in refusal(lambda: ENTRY_POINTS["averaging"](data))
    assert f"Set aside, as an ID or free text: {name!r}." in bs.select(data, "y").changes[0]


@pytest.mark.parametrize("separator", [";", "\t", "|"])
@pytest.mark.parametrize("decimal", [".", ","])
def test_a_wrong_separator_is_named(separator, decimal):
    text = simulated().to_csv(sep=separator, decimal=decimal, index=False)
    message = refusal(lambda: bs.select(pd.read_csv(io.StringIO(text)), "y"))
    assert "wrong separator" in message and f"sep={separator!r}" in message


def test_a_wrong_separator_is_named_when_no_column_is_asked_for():
    data = pd.read_csv(io.StringIO(simulated().to_csv(sep=";", index=False)))
    assert "sep=';'" in refusal(lambda: bs.BayesianModelAveraging().fit(data, simulated().y))


@pytest.mark.parametrize("padded", [" {}", "{} ", "{}\u00a0", "\ufeff{}"])
def test_the_advice_on_stray_spaces_works(padded):
    data = simulated().rename(columns=padded.format)
    message = refusal(lambda: bs.select(data, "y"))
    assert "stray spaces" in message
    mended = eval(re.search(r"data\.rename\(.*\)", message)[0], {"data": data})
    pd.testing.assert_frame_equal(mended, simulated())


@pytest.mark.parametrize(
    "spell",
    [
        "${:,.0f}".format,
        "{:,.2f} €".format,
        lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")),
        lambda value: f"{value:_.1f}".replace("_", " ").replace(".", ","),
        "{:.0f} kg".format,
    ],
)
def test_numbers_as_text_are_read_by_the_selector_and_refused_with_advice_by_averaging(spell):
    data = simulated()
    price = (2022 + 1500 * data.x1).round()
    read = ENTRY_POINTS["selector"]
    assert read(data.assign(x1=price.map(spell))) == read(data.assign(x1=price))
    message = refusal(lambda: ENTRY_POINTS["averaging"](data.assign(x1=price.map(spell))))
    assert "'x1' holds numbers as text" in message
    code = re.search(r"pandas\.to_numeric\(.*?\)\)", message)[0]
    np.testing.assert_array_equal(eval(code, {"pandas": pd, "column": price.map(spell)}), price)


def test_closures_spread_on_the_multiprocessing_back_end():
    shift = 3
    with parallel_config(backend="multiprocessing", n_jobs=2):
        assert list(spread(lambda value: value + shift, range(4))) == [3, 4, 5, 6]


@pytest.mark.slow
def test_an_install_with_nowhere_to_write_works(tmp_path):
    # Permissions do not bind root, so a file stands wherever a folder would have to be made.
    package = tmp_path / "bayesselect"
    shutil.copytree(Path(bs.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    for module in package.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    home = tmp_path / "home"
    home.touch()
    code = """
import numpy as np, pandas as pd, bayesselect as bs
data = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 4)), columns=list("abcy"))
data["y"] += 2 * data.b
report = bs.select(data, "y")
report.projection.project(method="l1")
sampled = bs.BayesianModelAveraging(method="sample").fit(data[["a", "b"]], data.y)
print(bs.__file__, report.selected, report.projection[1].term_names, sampled.feature_posteriors_.round())
"""
    env = {"HOME": str(home), "PYTHONPATH": str(tmp_path), "PATH": os.environ["PATH"]}
    output = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, env=env, text=True)
    assert output.strip() == f"{package / '__init__.py'} ['b'] ['b'] [0. 1.]"
    assert not list(tmp_path.rglob("*.nbi"))


PRESS_CTRL_C_IN_SAMPLING = """
import signal, bambi, helpers, pymc, bayesselect as bs
signal.signal(signal.SIGINT, signal.default_int_handler)
step, steps = pymc.NUTS.step, iter(range(10**9))

def step_and_press(self, point):
    if next(steps) == 1300:  # Past the tuning of the first chain
        signal.raise_signal(signal.SIGINT)
    return step(self, point)

pymc.NUTS.step = step_and_press
bs.quiet_fit(bambi.Model("y ~ x1", helpers.simulated()))
print("went on")
"""

PRESS_CTRL_C_IN_SELECT = """
import signal, helpers, bayesselect as bs
from bayesselect.selection.fit import reference
signal.signal(signal.SIGINT, signal.default_int_handler)
fit = reference.advance

def press_and_fit(*arguments, **options):
    signal.raise_signal(signal.SIGINT)
    return fit(*arguments, **options)

reference.advance = press_and_fit
bs.select(helpers.simulated().assign(y=lambda d: d.y > 0), "y")
print("went on")
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    "code", [PRESS_CTRL_C_IN_SAMPLING, PRESS_CTRL_C_IN_SELECT], ids=["quiet_fit", "select"]
)
def test_ctrl_c_while_sampling_gives_no_result(code):
    result = subprocess.run([sys.executable, "-c", code], cwd=TESTS, capture_output=True, text=True)
    assert result.returncode == -signal.SIGINT, result.stderr
    assert result.stderr.strip().endswith("KeyboardInterrupt") and "went on" not in result.stdout
