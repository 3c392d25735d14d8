"""Local worker processes.

Unlike with a `ProcessPoolExecutor`, a death costs only the task in hand, workers end when their parent is killed,
and the caller's script is not run again in them, so it needs no `__main__` guard.
"""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from concurrent.futures import BrokenExecutor, Future, ThreadPoolExecutor
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

from fastseg.core import compiling, lean_imports

DIED = "the worker died on this case"

_PROGRAM = "import sys; sys.path[:] = sys.argv[2:]; from fastseg.batch.workers import serve; serve(sys.argv[1])"


class _Worker:
    """One process at a time, started when first needed and again after a death."""

    def __init__(self, announces: bool) -> None:
        self._announces = announces
        self._process: Any = None
        self._lock = threading.Lock()
        self._stopped = False

    def call(self, task: tuple[Any, ...]) -> Any:
        message = pickle.dumps(task, pickle.HIGHEST_PROTOCOL)
        process = self._running()
        try:
            pickle.dump(message, process.stdin)
            process.stdin.flush()
            succeeded, value = pickle.load(process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            process.kill()
            code = process.wait()
            cause = f"exit status {code}" if code >= 0 else signal.strsignal(-code)
            raise BrokenExecutor(f"{DIED} ({cause})") from None
        if not succeeded:
            raise value
        return value

    def _running(self) -> Any:
        with self._lock:
            if not self._stopped and (self._process is None or self._process.poll() is not None):
                self.release()
                self._process = subprocess.Popen(
                    [sys.executable, "-c", _PROGRAM, "announce" if self._announces else "quiet", *map(str, sys.path)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},
                    process_group=0 if os.name == "posix" else None,  # Ctrl-C is for the parent to handle
                )
            return self._process

    def stop(self) -> None:
        with self._lock:
            self._stopped = True
            if self._process:
                self._process.kill()

    def release(self) -> None:
        if self._process:
            with suppress(BrokenPipeError), self._process:
                pass


class Workers:
    """Runs picklable calls in `count` processes."""

    def __init__(self, count: int) -> None:
        self._workers = [_Worker(announces=not index and compiling.wanted.is_set()) for index in range(count)]
        self._idle: SimpleQueue[_Worker] = SimpleQueue()
        for worker in self._workers:
            self._idle.put(worker)
        self._threads = ThreadPoolExecutor(count, thread_name_prefix="fastseg-worker")

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future[Any]:
        return self._threads.submit(self._call, (function, *arguments))

    def _call(self, task: tuple[Any, ...]) -> Any:
        worker = self._idle.get()
        try:
            return worker.call(task)
        finally:
            self._idle.put(worker)

    def close(self) -> None:
        """End the workers at once, busy or not."""
        for worker in self._workers:
            worker.stop()
        self._threads.shutdown(cancel_futures=True)
        for worker in self._workers:
            worker.release()


def serve(compile_notice: str) -> None:
    """A worker's life: tasks come on standard input, and their outcomes leave on standard output."""
    answers = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not land among the answers
    messages: SimpleQueue[bytes] = SimpleQueue()

    def listen() -> None:
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                messages.put(pickle.load(sys.stdin.buffer))
        os._exit(0)  # the parent has gone

    threading.Thread(target=listen, daemon=True).start()
    lean_imports.install()
    if compile_notice == "announce":
        compiling.wanted.set()
    while True:
        try:
            function, *arguments = pickle.loads(messages.get())
            answer = pickle.dumps((True, function(*arguments)), pickle.HIGHEST_PROTOCOL)
        except Exception as error:
            error.add_note(f"In a worker:\n{traceback.format_exc()}")
            answer = pickle.dumps((False, error))
        try:
            answers.write(answer)
            answers.flush()
        except BrokenPipeError:
            os._exit(0)
