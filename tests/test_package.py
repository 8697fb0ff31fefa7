"""The package's public face."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import bayesselect


def test_every_public_name_loads():
    assert all(getattr(bayesselect, name).__name__ == name for name in bayesselect.__all__)


def test_import_is_light():
    code = "import sys; from bayesselect import BayesianModelAveraging, ExhaustiveLinearRegression\n"
    code += "assert not {'pymc', 'bambi'} & set(sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_the_sampling_helpers_stay_where_the_tutorials_import_them():
    from bayesselect.core.sampling import quiet, quiet_fit

    assert callable(quiet) and quiet_fit is bayesselect.quiet_fit


@pytest.mark.slow
def test_a_seed_gives_the_same_draws_with_a_cold_or_warm_compile_cache(tmp_path):
    code = (
        "import bambi, helpers; from bayesselect.core.sampling import quiet_fit;"
        "model = bambi.Model('y ~ x1 + x2 + x3', helpers.simulated());"
        "print(quiet_fit(model, chains=1).posterior['x1'].values.tolist())"
    )
    env = os.environ | {"PYTENSOR_FLAGS": f"base_compiledir={tmp_path}"}
    cold, warm = (
        subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parent, env=env)
        for _ in range(2)
    )
    assert cold == warm and len(cold) > 5000
