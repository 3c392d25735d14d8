"""This checkout beside an earlier one, in turns, each with a model that it trained itself.

python -m benchmarks.releases OLD_CHECKOUT OLD.h5 NEW.h5 SCAN...
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import CHECKOUT, seconds
from fastseg.core.threads import available_cores

TURNS = 3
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
print(statistics.median(times), statistics.mean(times))
"""


def _start(checkout, *arguments):
    command, environment = [sys.executable, *map(str, arguments)], os.environ | {"PYTHONPATH": str(checkout)}
    return subprocess.Popen(command, cwd=checkout, env=environment, stdout=subprocess.PIPE, text=True)


def _turn(checkout, model, scans):
    def timed(threads, processes=1):
        running = [_start(checkout, "-c", TIMER, threads, model, *scans) for _ in range(processes)]
        return [[*map(float, process.communicate()[0].split())] for process in running]

    def command():
        with tempfile.TemporaryDirectory() as folder:
            process = _start(checkout, "-m", "fastseg", "segment", model, scans[0], "-o", Path(folder, "mask.nii.gz"))
            if not process.communicate()[0]:
                raise RuntimeError(f"fastseg segment failed in {checkout}")

    return {
        "seconds": timed(available_cores())[0][0],
        "one_thread_seconds": timed(1)[0][0],
        "batch_seconds": 1 / sum(1 / mean for _, mean in timed(1, available_cores())),
        "process_seconds": seconds(command, 1, warm=False),
    }


def compare(old_checkout, old_model, new_model, *scans):
    turns = [(_turn(old_checkout, old_model, scans), _turn(CHECKOUT, new_model, scans)) for _ in range(TURNS)]
    old, new = (
        {key: statistics.median(row[key] for row in rows) for key in rows[0]} for rows in zip(*turns, strict=True)
    )
    return {"old": old, "new": new, "times_faster": {key: old[key] / new[key] for key in old}}


if __name__ == "__main__":
    print(json.dumps(compare(*(Path(argument).resolve() for argument in sys.argv[1:])), indent=1))
