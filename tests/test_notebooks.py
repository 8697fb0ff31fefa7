"""Every notebook runs, assertions included. The pages for readers fit whole models, so they count as slow."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import pytest
from nbdev.test import test_nb as run_notebook

ROOT = Path(__file__).parent.parent
NOTEBOOKS = sorted(path for path in (ROOT / "nbs").rglob("*.ipynb") if ".ipynb_checkpoints" not in path.parts)
FOR_READERS = ("tutorials", "essays", "reference")

# Each notebook gets a process of its own, forked from one that has loaded the slow libraries.
PROCESSES = multiprocessing.get_context("forkserver")
PROCESSES.set_forkserver_preload(["nbdev.test", "nbdev.showdoc", "bambi", "arviz", "sklearn.ensemble"])


def case(path):
    marks = [pytest.mark.slow] if path.parent.name in FOR_READERS else []
    return pytest.param(path, id=str(path.relative_to(ROOT)), marks=marks)


@pytest.mark.parametrize("path", [case(path) for path in NOTEBOOKS])
def test_notebook(path):
    with ProcessPoolExecutor(1, PROCESSES) as process:
        passed, *_ = process.submit(run_notebook, path).result()
    assert passed, f"Run nbdev-test {path.relative_to(ROOT)} to see the cell that failed."
