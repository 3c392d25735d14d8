"""The one way to run tasks: in local worker processes, on Dask, or on any `concurrent.futures` executor."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

from fastseg.batch.workers import DIED, Workers
from fastseg.core.errors import InputError
from fastseg.core.extras import require
from fastseg.core.threads import available_cores, budget

Item = TypeVar("Item")
Output = TypeVar("Output")

CLUSTER_WINDOW = 1024  # tasks handed to an executor at once: enough for a large cluster, and memory stays flat
TAPER = 32  # a bundle is at most this part of what is left, so that all workers end together
CONNECT_SECONDS = 10
CANCELLED = "the cluster or executor closed before this was done"


@dataclass(frozen=True)
class Lost:
    """Stands for the output of a task whose worker died."""

    reason: str


def run_tasks(
    function: Callable[[Item], Output],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Any = None,
    upcoming: Callable[[Item], None] | None = None,
    bundle: int = 1,
) -> Generator[tuple[int, Output | Lost], None, None]:
    """Yield (index, output) as tasks end. What `function` raises is raised here.

    Without an `executor`, `jobs` worker processes share `threads` threads, both by default the cores that this
    process may use; `upcoming` is told of an item shortly before its turn; and a lone item runs in this process.
    An `executor` is a Dask scheduler's address, a Dask client or an `Executor`; each task there uses `threads`
    threads, by default one, and takes up to `bundle` items, to spread a scheduler's overhead over quick ones.
    """
    for name, count in (("jobs", jobs), ("threads", threads)):
        if count is not None and count < 1:
            raise InputError(f"the number of {name} must be at least 1, not {count}")
    if runs_here(len(items), executor):
        yield from enumerate(_call(function, items, threads))
    elif executor is None:
        total = threads or max(available_cores(), jobs or 1)
        count = min(jobs or total, total, len(items))
        with closing(Workers(count)) as workers:

            def submit(one: list[Item]) -> Future[list[Output]]:
                if upcoming:
                    upcoming(*one)
                return _submit(workers, function, total // count, one)

            yield from _gather(submit, items, 2 * count, 1)
    else:
        with _connected(executor) as remote:
            yield from _gather(partial(_submit, remote, function, threads or 1), items, CLUSTER_WINDOW, bundle)


def runs_here(count: int, executor: Any) -> bool:
    """Whether this many tasks run in the calling process."""
    return count == 0 or (count == 1 and executor is None)


def _call(function: Callable[[Item], Output], items: Sequence[Item], threads: int | None) -> list[Output]:
    with budget(threads):
        return [function(item) for item in items]


@contextmanager
def _connected(executor: Any) -> Iterator[Executor]:
    with ExitStack() as stack:
        if isinstance(executor, str):
            client = require("distributed", "dask").Client
            try:
                executor = stack.enter_context(client(executor, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {executor}") from error
        if hasattr(executor, "get_executor"):
            executor = executor.get_executor(pure=False)
        if not hasattr(executor, "submit"):
            raise InputError("an executor must be a Dask address, a Dask client or a concurrent.futures.Executor")
        yield executor


def _gather(
    submit: Callable[[list[Item]], Future[list[Output]]], items: Sequence[Item], window: int, bundle: int
) -> Iterator[tuple[int, Output | Lost]]:
    waiting = deque(range(len(items)))
    suspects: list[int] = []
    running: dict[Future[list[Output]], list[int]] = {}
    ended: SimpleQueue[Future[list[Output]]] = SimpleQueue()
    last_try = False
    try:
        while waiting or running:
            while waiting and len(running) < window:
                indices = [waiting.popleft() for _ in range(min(bundle, len(waiting) // TAPER) or 1)]
                future = submit([items[index] for index in indices])
                running[future] = indices
                future.add_done_callback(ended.put)
            future = ended.get()
            indices = running.pop(future)
            error = CancelledError(CANCELLED) if future.cancelled() else future.exception()
            killed = type(error).__name__ == "KilledWorker"
            if killed and not last_try:
                suspects += indices
            elif killed or isinstance(error, BrokenExecutor | CancelledError):
                yield from ((index, Lost(DIED if killed else str(error))) for index in indices)
            else:
                yield from zip(indices, future.result(), strict=True)
            # Dask blames all that a dead worker held, so each item gets one more try on its own.
            if suspects and not waiting and not running:
                waiting, suspects, window, bundle, last_try = deque(suspects), [], 1, 1, True
    finally:
        for future in running:
            future.cancel()


def _submit(executor: Executor | Workers, function: Callable[..., Any], threads: int, items: list[Any]) -> Future[Any]:
    try:
        return executor.submit(_call, function, items, threads)
    except Exception as error:  # a broken pool or a closed client takes no more tasks
        refused: Future[Any] = Future()
        refused.set_exception(BrokenExecutor(f"the executor took no more work: {error}"))
        return refused
