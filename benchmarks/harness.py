"""What every benchmark is given, and how it times things."""

from __future__ import annotations

import hashlib
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import numpy as np

CHECKOUT = Path(__file__).resolve().parents[1]


@dataclass(frozen=True)
class Context:
    """Each benchmark module has `run(context) -> dict`, a nested dict of figures that JSON can hold."""

    scratch: Path  # kept between benchmarks and runs, so that models are trained once
    data: Path | None = None  # the folder of real data sets; None in quick mode, which uses small phantoms
    peer: bool = False  # whether to time the slow peers too

    @property
    def quick(self) -> bool:
        return self.data is None


def fingerprint(data: Path | None, checkout: Path = CHECKOUT) -> str:
    """A name for all that decides a trained model: the package, the benchmarks' training code, libraries and data."""
    sources = sorted([*checkout.glob("fastseg/**/*.py"), *checkout.glob("benchmarks/*_common.py")])
    scans = sorted(path for path in data.rglob("*") if path.is_file()) if data else []
    facts = [
        [(path.relative_to(checkout), path.read_bytes()) for path in sources],
        [version(name) for name in ("numba", "numpy", "scipy")],
        [data, *((path, path.stat().st_size, path.stat().st_mtime_ns) for path in scans)],
    ]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:12]


def seconds(work: Callable[[], object], repeats: int = 5, *, warm: bool = True) -> float:
    """The median wall time of `work`, after one call that is not counted if `warm`."""
    if warm:
        work()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def growth(small: Callable[[], object], large: Callable[[], object]) -> dict:
    """The ratios of time and of peak memory between two jobs."""
    peaks = []
    for work in (small, large):
        tracemalloc.start()
        work()
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    return {"time": seconds(large, 1, warm=False) / seconds(small, 3, warm=False), "memory": peaks[1] / peaks[0]}


def flag_counts(dice: np.ndarray, flagged: np.ndarray, good: float = 0.8) -> dict:
    """How many poor results, and how many good ones, had a status other than "ok"."""
    return {
        "results": len(dice),
        "from_0.2_to_0.6": int(np.sum((dice > 0.2) & (dice < 0.6))),
        "under_0.6": int(np.sum(dice < 0.6)),
        "under_0.6_flagged": int(np.sum(flagged[dice < 0.6])),
        f"over_{good}": int(np.sum(dice > good)),
        f"over_{good}_flagged": int(np.sum(flagged[dice > good])),
    }
