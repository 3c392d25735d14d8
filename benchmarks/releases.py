"""This checkout beside an earlier one, in turns, each with a model that it trained itself.

python -m benchmarks.releases OLD_CHECKOUT OLD.h5 NEW.h5 SCAN...
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.harness import CHECKOUT, seconds
from fastseg.core.threads import available_cores

TURNS = 5
TIMER = """
import statistics, sys, time, fastseg
threads, model, scans = int(sys.argv[1]), fastseg.load(sys.argv[2]), [*map(fastseg.read_image, sys.argv[3:])]
model.segment(scans[0], threads=threads).labels
times = []
while sum(times) < 1:
    for scan in scans:
        began = time.perf_counter()
        model.segment(scan, threads=threads).labels
        times.append(time.perf_counter() - began)
print(statistics.median(times))
"""


def _start(checkout, *arguments):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.Popen(command, cwd=checkout, env=environment, stdout=subprocess.PIPE, text=True)


def _in_memory(threads, processes, checkout, model, scans):
    """The seconds for a scan, while so many processes work at once."""
    running = [_start(checkout, "-c", TIMER, threads, model, *scans) for _ in range(processes)]
    return 1 / sum(1 / float(process.communicate()[0]) for process in running)


def _whole_process(checkout, model, scans):
    def command():
        with tempfile.TemporaryDirectory() as folder:
            process = _start(checkout, "-m", "fastseg", "segment", model, scans[0], "-o", Path(folder, "mask.nii.gz"))
            if not process.communicate()[0]:
                raise RuntimeError(f"fastseg segment failed in {checkout}")

    return seconds(command, 1, warm=False)


def compare(old_checkout, old_model, new_model, *scans):
    """Each ratio is the median of pairs that ran one after the other, since a shared machine's speed drifts."""
    ways = {
        "all_threads": partial(_in_memory, available_cores(), 1),
        "one_thread": partial(_in_memory, 1, 1),
        "batch": partial(_in_memory, 1, available_cores()),
        "process": _whole_process,
    }
    turns = [
        [(way(old_checkout, old_model, scans), way(CHECKOUT, new_model, scans)) for way in ways.values()]
        for _ in range(TURNS)
    ]
    return {
        name: {
            "old_seconds": statistics.median(old for old, _ in pairs),
            "new_seconds": statistics.median(new for _, new in pairs),
            "times_faster": statistics.median(old / new for old, new in pairs),
        }
        for name, *pairs in zip(ways, *turns, strict=True)
    }


if __name__ == "__main__":
    print(json.dumps(compare(*(Path(argument).resolve() for argument in sys.argv[1:])), indent=1))
