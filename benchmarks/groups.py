"""Projection with many group levels, at ten rows a level. Name the parts to run, or none for all."""

import pickle
import sys
import tempfile
from functools import partial
from pathlib import Path

from common import HERE, fresh_process, main, report

sys.path.insert(0, str(HERE.parent))
from test_support.grouped import grouped_reference

LEVELS = (625, 1250, 2500, 5000)
PROJECT = """
import pickle, re, time
from bayesselect import ProjectionPredictive
reference = pickle.load(open({path!r}, "rb"))
ProjectionPredictive.from_reference(reference.take(slice(300)).restrict([0, 1])).project(progressbar=False)
start = time.process_time()
ppi = ProjectionPredictive.from_reference(reference, progressbar=False)
ppi.project(progressbar=False)
seconds = time.process_time() - start
peak = int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
print(seconds, peak, ",".join(ppi.select().term_names))
"""


def scaling(family: str, effects: list[str], draws: int) -> None:
    """Processor time and the whole process's peak memory, for a search with the default validation."""
    for levels in LEVELS:
        reference = grouped_reference(effects, family, levels, rows=10 * levels, draws=draws)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "reference.pickle"
            path.write_bytes(pickle.dumps(reference))
            output = fresh_process(PROJECT.format(path=str(path)), OPENBLAS_NUM_THREADS="1")
        seconds, peak, selected = output.split()
        report(
            f"{family}, {' + '.join(effects)}, {levels} levels, {draws} draws",
            seconds=float(seconds),
            peak_mb=round(float(peak)),
            selected=selected,
        )


if __name__ == "__main__":
    main(
        {
            "gaussian": partial(scaling, "gaussian", ["1|g"], 400),
            "bernoulli": partial(scaling, "bernoulli", ["1|g"], 200),
            "crossed": partial(scaling, "gaussian", ["1|g", "1|h"], 400),
        }
    )
