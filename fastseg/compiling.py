"""Telling the user why a first run is slow."""

from __future__ import annotations

import sys
import threading
from typing import Any

NOTICE = "fastseg: compiling for this machine; later runs start at once"

_announced = threading.Event()


def announce() -> None:
    """From now on, print one line if Numba compiles. For the command line only: the library prints nothing."""
    from numba.core import event

    class Notice(event.Listener):
        unsaid = threading.Lock()

        def on_start(self, _: Any) -> None:
            if self.unsaid.acquire(blocking=False):
                print(NOTICE, file=sys.stderr, flush=True)

        def on_end(self, _: Any) -> None:
            return

    if not is_announced():
        _announced.set()
        event.register("numba:compile", Notice())


def is_announced() -> bool:
    return _announced.is_set()
