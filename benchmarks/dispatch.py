"""What a case costs the command and Dask's scheduler, and so how many workers one command keeps busy.

Two workers on loopback are sent tasks of the sizes that 500 would be. For `overhead` they answer at once, so that rows
arrive as fast as from a large cluster. For `trivial_cases` they read, write and record each case as any other.
`python -m benchmarks.dispatch overhead|trivial_cases COUNT` runs one alone.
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
from fastseg.batch import executors, job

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


def answer_with(row: dict) -> None:
    """On a worker: give each case a row like this one, and touch no file."""

    def attempt(_: job.Job, case: job.NamedScan) -> dict:
        return row | {"case": case.name, "output": f"{case.name}.nii.gz", "input": str(case.scan.image)}

    job.Job.attempt = attempt


def measure(folder: Path, count: int, *, work: bool) -> dict:
    from distributed import Client

    scans, model, process = trivial_scans(folder / "scans", count), stand_in.StandIn(), psutil.Process()
    marks: dict[int, tuple[float, float]] = {}
    memory: list[int] = []
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.1):
            memory.append(process.memory_info().rss)

    with dask_cluster(folder) as (address, _), Client(address, set_as_default=False) as client:

        def clocks() -> tuple[float, float]:
            return time.process_time(), client.run_on_scheduler(time.process_time)

        def mark(progress: tuple[str, int, int]) -> None:
            if progress[1] in (0, count):
                marks[progress[1]] = clocks()

        client.run(stand_in.install)
        (row,) = fastseg.segment_batch(model, scans / "000000.nii", folder / "warm", executor=client)
        if not work:
            client.run(answer_with, row)
        before = process.memory_info().rss
        threading.Thread(target=watch, daemon=True).start()
        began, first = time.perf_counter(), clocks()
        with mock.patch.object(executors, "Pace", LargeCluster):
            batch = fastseg.segment_batch(model, scans, folder / "out", executor=client, progress=mark)
        last, seconds = clocks(), time.perf_counter() - began
        ended.set()
    figures = {
        "cases": count,
        "ok": batch.counts["ok"],
        "seconds": seconds,
        "caller_mib": {"before": before / 2**20, "peak": max(memory, default=before) / 2**20},
    }
    if work:
        return figures | {"masks": sum(1 for _ in (folder / "out").glob("*.nii.gz"))}
    caller, scheduler = (1000 * (marks[count][side] - marks[0][side]) / count for side in (0, 1))
    around = 1000 * (last[0] - first[0]) / count - caller
    return figures | {
        "cpu_ms_per_case": {"caller": caller, "scheduler": scheduler, "listing_before_and_summary_after": around},
        # The caller and the scheduler each work on one core, so the slower of them caps the cases a second.
        "workers_kept_busy": round(1000 * SCAN_SECONDS / max(caller, scheduler)),
    }


def in_scratch(name: str, count: int, scratch: Path | None = None) -> dict:
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        return measure(Path(folder), count, work={"overhead": False, "trivial_cases": True}[name])


def run(context: Context) -> dict:
    counts = (
        {"overhead": 10_000, "trivial_cases": 300} if context.quick else {"overhead": 100_000, "trivial_cases": 100_000}
    )
    return {name: in_scratch(name, count, context.scratch) for name, count in counts.items()}


if __name__ == "__main__":
    from benchmarks import dispatch  # workers can import it under this name

    print(json.dumps(dispatch.in_scratch(sys.argv[1], int(sys.argv[2])), indent=1))
