"""Reporting the progress of long calls, cancelling them, and a stopwatch for stages."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sized
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple, TypeVar

from fastseg.core.arguments import check_type
from fastseg.core.threads import current_budget, parallel_map

Item = TypeVar("Item")
Output = TypeVar("Output")

ITEMS_A_THREAD = 4  # between two reports of a parallel map: fewer would leave threads waiting for each other


class Progress(NamedTuple):
    """How far one stage of a long call has come.

    Attributes
    ----------
    stage : str
        What is being done, in a few words.
    done, total : int
        The items finished, and the number of all; `total` is None if it is not known.
    """

    stage: str
    done: int
    total: int | None


Reporter = bool | Callable[[Progress], object]
"""True for bars on standard error, or a function. It runs on the caller's thread, and cancels the call by raising."""

_reporter: ContextVar[Reporter] = ContextVar("fastseg_progress", default=False)


@contextmanager
def showing(reporter: Reporter) -> Iterator[None]:
    """Send the progress of the block to `reporter`."""
    if not callable(reporter):
        check_type(reporter, bool | None, "progress", "True, False or a function")
    token = _reporter.set(reporter)
    try:
        yield
    finally:
        _reporter.reset(token)


def track(items: Iterable[Item], stage: str, total: int | None = None) -> Iterable[Item]:
    """Iterate, and report each item."""
    reporter = _reporter.get()
    if callable(reporter):
        return _reported(items, stage, len(items) if total is None and isinstance(items, Sized) else total, reporter)
    if not reporter:
        return items
    from tqdm import tqdm

    return tqdm(items, desc=stage, total=total, leave=False)


def _reported(
    items: Iterable[Item], stage: str, total: int | None, report: Callable[[Progress], object]
) -> Iterator[Item]:
    report(Progress(stage, 0, total))
    for done, item in enumerate(items, 1):
        yield item
        report(Progress(stage, done, total))


def tracked_map(function: Callable[[Item], Output], items: Iterable[Item], stage: str) -> list[Output]:
    """`parallel_map`, with reports between batches of items."""
    work, size = list(items), ITEMS_A_THREAD * current_budget()
    batches = (parallel_map(function, work[at : at + size]) for at in range(0, len(work), size))
    return list(track((output for batch in batches for output in batch), stage, len(work)))


class Stopwatch:
    """Adds up seconds by stage."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        """Charge the time since the last lap to `stage`."""
        now = time.perf_counter()
        self.seconds[stage] = self.seconds.get(stage, 0.0) + now - self._last
        self._last = now
