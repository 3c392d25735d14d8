"""Batches: 2,000 scans with bad ones among them, scaling over cores, Dask, and kills. On small synthetic heads."""

from __future__ import annotations

import os
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import fastseg
from benchmarks.cluster import dask_cluster
from benchmarks.example_models import example_model
from benchmarks.harness import Context
from fastseg import io
from fastseg.demo.examples import HEAD
from fastseg.io.authorship import digest_of

ORIGINALS = 10
SETTLED = 20  # cases after which every worker is up to speed


class Bench:
    def __init__(self, folder: Path, model_file: Path) -> None:
        self.folder, self.model = folder, model_file
        model = fastseg.load(self.model)  # masks carry the name of the model's file
        self.originals, self.expected = [], []
        for case in HEAD.cases(range(100, 100 + ORIGINALS)):
            (path,) = io.write_image(case.image, folder / f"{case.name}.nii.gz")
            self.originals.append(path.read_bytes())
            self.expected.append(digest_of(*model.segment(path).save(folder / "expected.nii.gz")))

    def scans(self, count: int, bad_every: int = 0) -> tuple[Path, set[str]]:
        """A folder of numbered scans, and the names of those that are truncated, empty or foreign."""
        folder, bad = Path(tempfile.mkdtemp(dir=self.folder)), set()
        for number in range(count):
            content = self.originals[number % ORIGINALS]
            if bad_every and number % bad_every == bad_every - 1:
                content = [content[: len(content) // 2], b"", b"not a scan"][len(bad) % 3]
                bad.add(f"{number:05d}")
            (folder / f"{number:05d}.nii.gz").write_bytes(content)
        return folder, bad

    def start(self, scans: Path, out: Path, cores: int | None = None) -> psutil.Popen:
        command = [sys.executable, "-m", "fastseg", "segment", self.model, scans, "-o", out]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        process.cpu_affinity(sorted(os.sched_getaffinity(0))[:cores])  # long before it counts its cores
        return process

    def right_masks(self, out: Path) -> int:
        """How many masks are, byte for byte, those of `Model.segment`."""
        return sum(digest_of(path) == self.expected[int(path.name[:5]) % ORIGINALS] for path in masks(out))


def masks(out: Path) -> list[Path]:
    return list(out.glob("*.nii.gz"))


def seconds_per_case(out: Path) -> float:
    """From the times at which the masks arrived, so that start-up is left out."""
    times = sorted(path.stat().st_ctime for path in masks(out))[SETTLED:]
    return (times[-1] - times[0]) / (len(times) - 1)


def large_batch(bench: Bench, count: int) -> dict:
    (scans, bad), out = bench.scans(count, bad_every=20), bench.folder / "large"
    process, began, memory = bench.start(scans, out), time.perf_counter(), []
    while process.poll() is None:
        try:
            memory.append((len(masks(out)), sum(p.memory_info().rss for p in [process, *process.children()]) / 2**20))
        except psutil.Error:
            continue
        time.sleep(count / 4000)
    seconds, rows = time.perf_counter() - began, io.tables.read_csv(out / "summary.csv")
    began = time.perf_counter()
    bench.start(scans, out).wait()
    return {
        "scans": count,
        "bad": len(bad),
        "good_done": bench.right_masks(out),
        "bad_named": sum(row["case"] in bad and row["case"] in row["reason"] for row in rows),
        "exit_status": process.returncode,
        "seconds": seconds,
        "seconds_to_run_again": time.perf_counter() - began,
        "mib_after_first_tenth": next(size for done, size in memory if done >= count // 10),
        "mib_peak": max(size for _, size in memory),
    }


def scaling(bench: Bench, count: int) -> dict:
    from distributed import Client

    (scans, _), seconds = bench.scans(count), {}
    for cores in (1, 2):
        bench.start(scans, bench.folder / f"cores{cores}", cores).wait()
        seconds[cores] = seconds_per_case(bench.folder / f"cores{cores}")
    out = bench.folder / "dask"
    with dask_cluster(bench.folder) as (address, _), Client(address, set_as_default=False) as client:
        fastseg.segment_batch(bench.model, bench.scans(SETTLED)[0], bench.folder / "warm", executor=client)
        fastseg.segment_batch(bench.model, scans, out, executor=client)
    return {
        "seconds_per_scan": {"one_core": seconds[1], "two_cores": seconds[2], "dask": seconds_per_case(out)},
        "two_cores_over_one": seconds[1] / seconds[2],
        "dask_over_local": seconds[2] / seconds_per_case(out),
        "dask_same_masks": bench.right_masks(out) == count,
    }


def kills(bench: Bench, times: int, seconds_per_scan: float) -> dict:
    """Kill one command again and again, in turn at any moment of its start and at any moment of its work."""
    count, chance = 12 * times, random.Random(0)
    (scans, _), out = bench.scans(count), bench.folder / "killed"
    killed, partial, written = 0, 0, set()
    for number in range(times):
        process, before = bench.start(scans, out), len(masks(out))
        while number % 4 and len(masks(out)) == before and process.poll() is None:
            time.sleep(0.005)
        time.sleep(chance.uniform(0, 10 * seconds_per_scan if number % 4 else 1))
        if process.poll() is None:
            process.kill()
            killed += process.wait() < 0
        partial += len(masks(out)) - bench.right_masks(out)
        written |= {(path.name, path.stat().st_mtime_ns) for path in masks(out)}
    status = bench.start(scans, out).wait()
    written |= {(path.name, path.stat().st_mtime_ns) for path in masks(out)}
    cases = [row["case"] for row in io.tables.read_csv(out / "summary.csv") if row["status"] != "failed"]
    return {
        "kills": killed,
        "exit_status": status,
        "partial_files": partial + len(list(out.iterdir())) - count - 3,
        "lost_rows": count - len(set(cases)),
        "repeated_rows": len(cases) - len(set(cases)),
        "cases_done_twice": len(written) - count,
        "same_masks": bench.right_masks(out) == count,
    }


def run(context: Context) -> dict:
    folder = Path(tempfile.mkdtemp(dir=context.scratch))
    try:
        bench = Bench(folder, example_model(context, HEAD))
        scaled = scaling(bench, 50 if context.quick else 200)
        return {
            "scaling": scaled,
            "large": large_batch(bench, 60 if context.quick else 2000),
            "kills": kills(bench, 2 if context.quick else 20, scaled["seconds_per_scan"]["two_cores"]),
        }
    finally:
        shutil.rmtree(folder)
