"""The one way to run tasks: in local worker processes, on Dask, or on any `concurrent.futures` executor."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from queue import SimpleQueue
from typing import Any, TypeVar

from fastseg.batch.workers import Workers
from fastseg.errors import InputError
from fastseg.extras import require
from fastseg.threads import available_cores, budget

Item = TypeVar("Item")
Output = TypeVar("Output")

CLUSTER_WINDOW = 2048  # tasks handed to an executor at once: enough for a large cluster, and memory stays flat
CONNECT_SECONDS = 10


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
) -> Generator[tuple[int, Output | Lost], None, None]:
    """Yield (index, output) as tasks end. What `function` raises is raised here.

    Without an `executor`, `jobs` worker processes share `threads` threads, both by default the cores that this
    process may use; `upcoming` is told of an item shortly before its turn; and a lone item runs in this process.
    An `executor` is a Dask scheduler's address, a Dask client or an `Executor`; each task there uses `threads`
    threads, by default one.
    """
    for name, count in (("jobs", jobs), ("threads", threads)):
        if count is not None and count < 1:
            raise InputError(f"the number of {name} must be at least 1, not {count}")
    if runs_here(len(items), executor):
        yield from enumerate(_call(function, item, threads) for item in items)
    elif executor is None:
        threads = threads or max(available_cores(), jobs or 1)
        jobs = min(jobs or threads, threads, len(items))
        with closing(Workers(jobs)) as workers:
            yield from _gather(workers, function, items, threads // jobs, 2 * jobs, upcoming)
    else:
        with _connected(executor) as remote:
            yield from _gather(remote, function, items, threads or 1, CLUSTER_WINDOW, None)


def runs_here(count: int, executor: Any) -> bool:
    """Whether this many tasks run in the calling process."""
    return count == 0 or (count == 1 and executor is None)


def _call(function: Callable[[Item], Output], item: Item, threads: int | None) -> Output:
    with budget(threads):
        return function(item)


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
    executor: Executor | Workers,
    function: Callable[[Item], Output],
    items: Sequence[Item],
    threads: int,
    window: int,
    upcoming: Callable[[Item], None] | None,
) -> Iterator[tuple[int, Output | Lost]]:
    waiting = deque(range(len(items)))
    suspects: list[int] = []
    running: dict[Future[Output], int] = {}
    ended: SimpleQueue[Future[Output]] = SimpleQueue()
    try:
        while waiting or running:
            while waiting and len(running) < window:
                index = waiting.popleft()
                if upcoming:
                    upcoming(items[index])
                future = _submit(executor, function, items[index], threads)
                running[future] = index
                future.add_done_callback(ended.put)
            future = ended.get()
            index = running.pop(future)
            error = CancelledError("the task was cancelled") if future.cancelled() else future.exception()
            # Dask blames every task that a dead worker held, so each gets one more try on its own.
            killed = type(error).__name__ == "KilledWorker"
            if killed and window > 1:
                suspects.append(index)
            elif killed or isinstance(error, BrokenExecutor | CancelledError):
                yield index, Lost("the worker died on this case" if killed else str(error))
            else:
                yield index, future.result()
            if suspects and not waiting and not running:
                waiting, suspects, window = deque(suspects), [], 1
    finally:
        for future in running:
            future.cancel()


def _submit(executor: Executor | Workers, *arguments: Any) -> Future[Any]:
    try:
        return executor.submit(_call, *arguments)
    except Exception as error:  # a broken pool or a closed client takes no more tasks
        refused: Future[Any] = Future()
        refused.set_exception(BrokenExecutor(f"the executor took no more work: {error}"))
        return refused
