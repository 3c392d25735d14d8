"""Timing several segmenters alike: latency beside latency, and throughput beside throughput, on the same cores.

A contestant is a picklable function that takes a number of threads and returns a function from a scan in memory to
its label map. Each runs in fresh processes, so that no library's thread pool or memory outlives its turn.
"""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from typing import NamedTuple

import numpy as np

LEAST_SECONDS = 2.0  # a fast contestant goes through the scans again until it has run so long


class Run(NamedTuple):
    seconds: list[float]  # of each call
    labels: list[np.ndarray]  # of each scan


def _run(contestant, scans, cores, least_seconds, together=None):
    os.sched_setaffinity(0, cores)
    try:
        segment = contestant(len(cores))
        segment(scans[0])
    finally:  # a worker that fails must not leave the others waiting
        if together:
            together.wait()
    run = Run([], [])
    while not run.seconds or sum(run.seconds) < least_seconds:
        run.labels.clear()
        for scan in scans:
            began = time.perf_counter()
            run.labels.append(segment(scan))
            run.seconds.append(time.perf_counter() - began)
    return run


def race(contestant, scans, cores=None, least_seconds=LEAST_SECONDS):
    """Time a warm contestant in both ways, on the first so many `cores` (default: all).

    Returns its figures and the label map of each scan. `latency_seconds` is the median time of one scan that has all
    the cores. `scans_per_second` is the rate of one single-threaded worker on each core, all working at once.
    """
    cores, spawning = sorted(os.sched_getaffinity(0))[:cores], multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawning) as pool:
        alone = pool.submit(_run, contestant, scans, cores, least_seconds).result()
    with spawning.Manager() as manager, ProcessPoolExecutor(len(cores), spawning) as pool:
        together = manager.Barrier(len(cores))
        workers = [pool.submit(_run, contestant, scans, [core], least_seconds, together) for core in cores]
        rate = sum(1 / statistics.mean(worker.result().seconds) for worker in workers)
    figures = {"cores": len(cores), "latency_seconds": statistics.median(alone.seconds), "scans_per_second": rate}
    return figures, alone.labels


def speed_ups(ours, theirs):
    """How many times faster `ours` is, from two sets of figures that `race` gave."""
    if ours["cores"] != theirs["cores"]:
        raise ValueError("the two were timed on different cores")
    return {
        "latency": theirs["latency_seconds"] / ours["latency_seconds"],
        "throughput": ours["scans_per_second"] / theirs["scans_per_second"],
    }
