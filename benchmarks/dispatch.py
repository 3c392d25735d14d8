"""What a case costs the command and Dask's scheduler, and so how many workers one command keeps busy.

The cases are trivial, but each is read, written and recorded as any other. Two workers on loopback do them, in tasks
of the sizes that 500 workers would be sent. `python -m benchmarks.dispatch COUNT` runs this alone.
"""

from __future__ import annotations

import json
import sys
import tempfile
import threading
import time
from pathlib import Path
from unittest import mock

import psutil

import fastseg
from benchmarks import stand_in
from benchmarks.cluster import dask_cluster
from benchmarks.harness import Context
from fastseg import io
from fastseg.batch import executors

WORKERS = 500
SCAN_SECONDS = 0.05  # a small scan's time in a worker; longer ones make the overhead matter less


class LargeCluster(executors.Pace):
    def __init__(self, most: int, _: object) -> None:
        super().__init__(most, lambda: WORKERS, item_seconds=SCAN_SECONDS)

    def learn(self, items: int, seconds: float) -> None:
        """Keeps to the pace of real scans."""


def trivial_scans(folder: Path, count: int) -> Path:
    (first,) = io.write_image(stand_in.scan(3), folder / "000000.nii")
    content = first.read_bytes()
    for number in range(1, count):
        (folder / f"{number:06d}.nii").write_bytes(content)
    return folder


def measure(folder: Path, count: int) -> dict:
    from distributed import Client

    scans, model, process = trivial_scans(folder / "scans", count), stand_in.StandIn(), psutil.Process()
    marks: dict[int, tuple[float, float]] = {}
    memory: list[int] = []
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.25):
            memory.append(process.memory_info().rss)

    with dask_cluster(folder) as (address, _), Client(address, set_as_default=False) as client:

        def clocks() -> tuple[float, float]:
            return time.process_time(), client.run_on_scheduler(time.process_time)

        def mark(progress: tuple[str, int, int]) -> None:
            if progress[1] in (0, count):
                marks[progress[1]] = clocks()

        client.run(stand_in.install)
        fastseg.segment_batch(model, scans / "000000.nii", folder / "warm", executor=client)
        before, idle = process.memory_info().rss, [clocks(), time.sleep(2), clocks()]
        threading.Thread(target=watch, daemon=True).start()
        began, first = time.perf_counter(), clocks()
        with mock.patch.object(executors, "Pace", LargeCluster):
            batch = fastseg.segment_batch(model, scans, folder / "out", executor=client, progress=mark)
        last, seconds = clocks(), time.perf_counter() - began
        ended.set()
    caller, scheduler = (1000 * (marks[count][side] - marks[0][side]) / count for side in (0, 1))
    whole = 1000 * (last[0] - first[0]) / count
    return {
        "cases": count,
        "ok": batch.counts["ok"],
        "seconds": seconds,
        "cpu_ms_per_case": {"caller": caller, "scheduler": scheduler, "caller_with_listing_and_summary": whole},
        # Two workers take far longer than 500 would, and all that time these two spend some CPU on nothing.
        "idle_cpu_ms_per_case": {
            name: 1000 * (idle[2][side] - idle[0][side]) / 2 * seconds / count
            for side, name in enumerate(("caller", "scheduler"))
        },
        # The caller and the scheduler each work on one core, so the slower of them caps the cases a second.
        "workers_kept_busy": round(1000 * SCAN_SECONDS / max(caller, scheduler)),
        "caller_mib": {"before": before / 2**20, "peak": max(memory, default=before) / 2**20},
    }


def run(context: Context) -> dict:
    with tempfile.TemporaryDirectory(dir=context.scratch) as folder:
        return measure(Path(folder), 2000 if context.quick else 100_000)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(measure(Path(scratch), int(sys.argv[1])), indent=1))
