"""What every benchmark is given, and how it times things."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Context:
    """Each benchmark module has `run(context) -> dict`, a nested dict of figures that JSON can hold."""

    scratch: Path  # kept between benchmarks and runs, so that models are trained once
    data: Path | None = None  # the folder of real data sets; None in quick mode, which uses small phantoms
    peer: str | None = None  # the multi-atlas command, called with DATASET IMAGES OUT

    @property
    def quick(self) -> bool:
        return self.data is None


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
