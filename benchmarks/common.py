"""What the benchmarks share. BAYESSELECT_DATA names the folder of real data sets."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import pandas as pd

HERE = Path(__file__).parent


def dataset(name: str) -> pd.DataFrame:
    if "BAYESSELECT_DATA" not in os.environ:
        sys.exit("Set BAYESSELECT_DATA to the folder of data sets that nbs/benchmarks.qmd lists.")
    return pd.read_csv(Path(os.environ["BAYESSELECT_DATA"]) / f"{name}.csv")


def cases_folder() -> Path:
    if "BAYESSELECT_CASES" not in os.environ:
        sys.exit("Set BAYESSELECT_CASES to the folder that holds files/ and tables/.")
    return Path(os.environ["BAYESSELECT_CASES"])


def all_terms(data: pd.DataFrame, response: str) -> str:
    return f"{response} ~ " + " + ".join(data.columns.drop(response))


def timed(work: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The median seconds of `repeats` calls, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = work()
        seconds.append(time.perf_counter() - start)
    return statistics.median(seconds), result


def run_peer(program: str, script: str, tables: dict[str, pd.DataFrame], *arguments: Any) -> dict:
    """Run a script in a folder that holds `tables` as CSV files. Its last line of output is JSON."""
    with tempfile.TemporaryDirectory() as folder:
        for name, table in tables.items():
            table.to_csv(Path(folder) / f"{name}.csv", index=False)
        command = [program, str((HERE / script).resolve()), *map(str, arguments)]
        output = subprocess.run(command, cwd=folder, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def run_r(script: str, tables: dict[str, pd.DataFrame], *arguments: Any) -> dict:
    """The same for R. BAYESSELECT_RSCRIPT names an Rscript that is not the one on the path."""
    return run_peer(os.environ.get("BAYESSELECT_RSCRIPT", "Rscript"), script, tables, *arguments)


def fresh_process(code: str, **environment: str) -> str:
    """The last line that `code` prints in a new interpreter."""
    command, env = [sys.executable, "-W", "ignore", "-c", code], os.environ | environment
    return subprocess.run(
        command, cwd=HERE, env=env, stdout=subprocess.PIPE, text=True, check=True
    ).stdout.splitlines()[-1]


def report(label: str, **figures: Any) -> None:
    shown = (
        f"{name}={value:.4g}" if isinstance(value, float) else f"{name}={value}"
        for name, value in figures.items()
    )
    print(f"{label}: {', '.join(shown)}", flush=True)


def main(parts: dict[str, Callable[[], None]]) -> None:
    """Run the parts that the command line names, or all of them."""
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or parts:
        parts[name]()
