"""The one way to run tasks: in local worker processes, on Dask, or on any `concurrent.futures` executor."""

from __future__ import annotations

import math
import time
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from fastseg.batch.workers import DIED, Workers
from fastseg.core.arguments import check_whole, refuse_type
from fastseg.core.errors import InputError
from fastseg.core.extras import require
from fastseg.core.threads import available_cores, budget

if TYPE_CHECKING:
    from distributed import Client

Item = TypeVar("Item")
Output = TypeVar("Output")
Remote: TypeAlias = "str | Client | Executor"

CONNECT_SECONDS = 10
RECOUNT_SECONDS = 5  # a cluster may grow or shrink
ASSUMED_WORKERS = 512  # for an executor that does not tell
CANCELLED = "the cluster or executor closed before this was done"


@dataclass(frozen=True)
class Lost:
    """Stands for the output of a task whose worker died."""

    reason: str


@dataclass
class Pace:
    """How many items go into a task, and how many tasks are out at once.

    A task costs Dask's client and scheduler milliseconds whatever it holds, so many workers need long tasks. Few
    workers get short ones, which report sooner and lose less. Towards the end tasks shrink, so that all end together.
    """

    TASK_SECONDS = 0.5  # of a task, at the least
    SECONDS_A_WORKER = 0.02  # of a task, so that about 50 end each second
    SHORTEST_A_WORKER = 0.005  # while they shrink: about what a task costs, so below this workers would wait anyway
    FEWEST_OUT = 32  # so that an adaptive cluster sees work to grow for

    most: int
    count_workers: Callable[[], int]
    workers: int = 1
    item_seconds: float = 0.1  # a guess, until tasks have ended
    _counted: float = -math.inf

    def window(self) -> int:
        if time.monotonic() - self._counted > RECOUNT_SECONDS:
            self.workers, self._counted = max(1, self.count_workers()), time.monotonic()
        return max(2 * self.workers, self.FEWEST_OUT if self.most > 1 else 0)

    def bundle(self, left: int, total: int) -> int:
        usual = max(self.TASK_SECONDS, self.SECONDS_A_WORKER * self.workers) / self.item_seconds
        fewest = min(self.SHORTEST_A_WORKER * self.workers / self.item_seconds, math.ceil(total / self.workers))
        return int(max(1, min(self.most, left, usual, max(fewest, left / (2 * self.workers)))))

    def learn(self, items: int, seconds: float) -> None:
        """A mean of logarithms, which a worker's slow first task hardly moves."""
        self.item_seconds *= (max(seconds / items, 1e-6) / self.item_seconds) ** 0.2


def run_tasks(
    function: Callable[[Item], Output],
    items: Sequence[Item],
    *,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Remote | None = None,
    upcoming: Callable[[Item], None] | None = None,
    bundle: int = 1,
) -> Generator[tuple[int, Output | Lost], None, None]:
    """Yield (index, output) as tasks end. What `function` raises is raised here.

    Without an `executor`, `jobs` worker processes share `threads` threads, both by default the cores that this
    process may use; `upcoming` is told of an item shortly before its turn; and a lone item runs in this process.
    An `executor` is a Dask scheduler's address, a Dask client or an `Executor`; each task there uses `threads`
    threads, by default one, and on Dask takes up to `bundle` items, to spread the scheduler's overhead over them.
    """
    check_whole(jobs, "jobs")
    check_whole(threads, "threads")
    if runs_here(len(items), executor):
        for index, item in enumerate(items):
            yield index, _call(function, [item], threads)[0][0]
    elif executor is None:
        total = threads or max(available_cores(), jobs or 1)
        count = min(jobs or total, total, len(items))
        with closing(Workers(count)) as workers:

            def submit(one: list[Item]) -> Future[Any]:
                if upcoming:
                    upcoming(*one)
                return _submit(workers, function, total // count, one)

            yield from _gather(submit, items, Pace(1, lambda: count))
    else:
        with _connected(executor, bundle) as (remote, pace):
            yield from _gather(partial(_submit, remote, function, threads or 1), items, pace)


def runs_here(count: int, executor: Remote | None) -> bool:
    """Whether this many tasks run in the calling process."""
    return count == 0 or (count == 1 and executor is None)


def _call(function: Callable[[Item], Output], items: Sequence[Item], threads: int | None) -> tuple[list[Output], float]:
    began = time.perf_counter()
    with budget(threads):
        return [function(item) for item in items], time.perf_counter() - began


@contextmanager
def _connected(executor: Any, bundle: int) -> Iterator[tuple[Executor, Pace]]:
    with ExitStack() as stack:
        if isinstance(executor, str):
            client = require("distributed", "dask").Client
            try:
                executor = stack.enter_context(client(executor, timeout=CONNECT_SECONDS, set_as_default=False))
            except (OSError, ValueError) as error:
                raise InputError(f"no Dask scheduler answers at {executor}") from error
        if hasattr(executor, "get_executor"):
            yield executor.get_executor(pure=False), Pace(bundle, partial(_threads_of, executor))
        elif hasattr(executor, "submit"):
            yield executor, Pace(1, lambda: ASSUMED_WORKERS)
        else:
            refuse_type(executor, "executor", "a Dask address, a Dask client or a concurrent.futures.Executor")


def _threads_of(client: Client) -> int:
    with suppress(Exception):  # a scheduler that has gone shows in the tasks
        return sum(client.nthreads().values()) if client.status == "running" else 0
    return 0


def _gather(
    submit: Callable[[list[Item]], Future[Any]], items: Sequence[Item], pace: Pace
) -> Iterator[tuple[int, Output | Lost]]:
    waiting = deque(range(len(items)))
    suspects: list[int] = []
    running: dict[Future[Any], list[int]] = {}
    ended: SimpleQueue[Future[Any]] = SimpleQueue()
    last_try = False
    try:
        while waiting or running:
            while waiting and len(running) < (1 if last_try else pace.window()):
                indices = [waiting.popleft() for _ in range(1 if last_try else pace.bundle(len(waiting), len(items)))]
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
                outputs, seconds = future.result()
                pace.learn(len(indices), seconds)
                yield from zip(indices, outputs, strict=True)
            # Dask blames all that a dead worker held, so each item gets one more try on its own.
            if suspects and not waiting and not running:
                waiting, suspects, last_try = deque(suspects), [], True
    finally:
        for future in running:
            future.cancel()


def _submit(executor: Executor | Workers, function: Callable[..., Any], threads: int, items: list[Any]) -> Future[Any]:
    try:
        return executor.submit(partial(_call, function, items, threads))  # as arguments, Dask would search each item
    except Exception as error:  # a broken pool or a closed client takes no more tasks
        refused: Future[Any] = Future()
        refused.set_exception(BrokenExecutor(f"the executor took no more work: {error}"))
        return refused
