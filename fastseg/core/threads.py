"""One thread budget and one pool. Kernels are serial and release the GIL; this module spreads them over cores."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

from fastseg.core.arguments import check_whole

Item = TypeVar("Item")
Output = TypeVar("Output")

SLAB_VALUES = 2**17  # stay in the cache, and outlast the waking of a thread

_budget: ContextVar[int | None] = ContextVar("fastseg_threads", default=None)


def available_cores() -> int:
    """The cores that this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def current_budget() -> int:
    return _budget.get() or available_cores()


class _Shared:
    """What the threads of one process share. A forked child starts afresh, because threads do not survive a fork."""

    def __init__(self) -> None:
        self.pool = ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="fastseg")
        self.lock = threading.Lock()
        self.callers = 0
        self.controller: ThreadpoolController | None = None
        self.blas_limit: Any = None


_shared = _Shared()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _Shared.__init__(_shared))


@contextmanager
def budget(threads: int | None = None) -> Iterator[None]:
    """Use at most `threads` threads inside the block; None keeps the enclosing budget.

    BLAS runs on one thread until the last caller leaves: its own threads would multiply ours, and would make sums
    depend on their number.
    """
    check_whole(threads, "threads")
    token = _budget.set(threads or _budget.get())
    with _shared.lock:
        if not _shared.callers:
            _shared.controller = _shared.controller or ThreadpoolController()
            _shared.blas_limit = _shared.controller.limit(limits=1, user_api="blas")
        _shared.callers += 1
    try:
        yield
    finally:
        _budget.reset(token)
        with _shared.lock:
            _shared.callers -= 1
            if not _shared.callers:
                _shared.blas_limit.restore_original_limits()


def parallel_map(function: Callable[[Item], Output], items: Iterable[Item]) -> list[Output]:
    """Map within the budget, keeping the order. The caller works too, and maps nested inside run serially."""
    work = list(items)
    helpers = min(current_budget(), len(work)) - 1
    if helpers < 1:
        return [function(item) for item in work]
    results: list[Any] = [None] * len(work)
    waiting = iter(range(len(work)))

    def drain() -> None:
        token = _budget.set(1)
        try:
            for index in waiting:
                results[index] = function(work[index])
        finally:
            _budget.reset(token)
            for _ in waiting:  # after an error, leave the others nothing to start
                pass

    futures = [_shared.pool.submit(drain) for _ in range(helpers)]
    try:
        drain()
    finally:
        for future in futures:
            if not future.cancel():
                future.result()
    return results


def parallel_ranges(function: Callable[[int, int], Output], count: int, size: int) -> list[Output]:
    """Call `function(start, stop)` over chunks of a fixed size, so that results do not depend on the thread count."""
    return parallel_map(lambda start: function(start, min(start + size, count)), range(0, count, size))


def parallel_slabs(function: Callable[[slice], Output], rows: int, values: int) -> list[Output]:
    """Call `function` on slabs that cover the first axis of an array, which has so many rows and values."""
    size = -(-rows // max(round(values / SLAB_VALUES), 1))
    return parallel_ranges(lambda start, stop: function(slice(start, stop)), rows, max(size, 1))
