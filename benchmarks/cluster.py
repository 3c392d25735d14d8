"""A real Dask scheduler and workers, on loopback only."""

from __future__ import annotations

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextmanager
def dask_cluster(scratch: Path, workers: int = 2) -> Iterator[tuple[str, list[subprocess.Popen]]]:
    """Yield the scheduler's address and the one-thread workers' processes."""
    from distributed import Client

    with ExitStack() as stack:

        def start(*arguments: object) -> subprocess.Popen:
            command = [sys.executable, "-m", "dask", *map(str, arguments), *_LOOPBACK]
            process = stack.enter_context(subprocess.Popen(command, stderr=subprocess.DEVNULL))
            stack.callback(process.kill)
            return process

        contact = scratch / "scheduler.json"
        contact.unlink(missing_ok=True)
        scheduler = start("scheduler", "--port", 0, "--scheduler-file", contact)
        options = ["--scheduler-file", contact, "--nthreads", 1, "--no-nanny", "--local-directory", scratch]
        processes = [start("worker", *options) for _ in range(workers)]
        while not (contact.exists() and contact.read_text().endswith("}")):
            if scheduler.poll() is not None:
                raise RuntimeError("the Dask scheduler did not start")
            time.sleep(0.05)
        address = json.loads(contact.read_text())["address"]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        yield address, processes
