"""Work off the interface's thread, one job at a time and in order."""

from __future__ import annotations

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from qtpy.QtCore import QObject, Qt, Signal

from fastseg.core.threads import budget

Value = TypeVar("Value")


class Worker(QObject):
    """Runs jobs on one thread of its own. Their callbacks, and its signals, run on the interface's."""

    started = Signal()  # after being idle
    failed = Signal(object)
    changed = Signal()
    _finished = Signal(object, object)

    def __init__(self, threads: int | None) -> None:
        super().__init__()
        self.pending = 0
        self._threads = threads
        self._pool = ThreadPoolExecutor(1, "fastseg-viewer")
        self._finished.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    def submit(self, job: Callable[[], Value], then: Callable[[Value], object]) -> None:
        """Run `job` after the earlier ones, and give what it returns to `then`."""

        def run() -> Value:
            with budget(self._threads):
                return job()

        if not self.pending:
            self.started.emit()
        self.pending += 1
        self._pool.submit(run).add_done_callback(lambda future: self._finished.emit(future, then))
        self.changed.emit()

    def _deliver(self, future: Future, then: Callable[[object], object]) -> None:
        self.pending -= 1
        try:
            then(future.result())
        except Exception as error:
            self.failed.emit(error)
        self.changed.emit()
