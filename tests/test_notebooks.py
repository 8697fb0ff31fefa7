"""Every notebook runs, assertions included. Tutorials sample several models, so they count as slow."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
NOTEBOOKS = [
    path for path in sorted((ROOT / "nbs").rglob("*.ipynb")) if ".ipynb_checkpoints" not in path.parts
]


@pytest.mark.parametrize(
    "path",
    [
        pytest.param(
            path, id=str(path.relative_to(ROOT)), marks=[pytest.mark.slow] * ("tutorials" in path.parts)
        )
        for path in NOTEBOOKS
    ],
)
def test_notebook(path):
    command = [Path(sys.executable).with_name("nbdev-test"), path, "--n-workers", "0"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
