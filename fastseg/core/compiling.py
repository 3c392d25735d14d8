"""Telling the user why a first run is slow. Only the command line asks for this: the library prints nothing."""

from __future__ import annotations

import sys
import threading
from functools import cache
from typing import Any

NOTICE = "fastseg: compiling for this machine; this happens only once"

wanted = threading.Event()


def watch() -> None:
    """If it is wanted, print one line when Numba first compiles. Call this only where Numba is needed anyway."""
    if wanted.is_set():
        _listen()


@cache
def _listen() -> None:
    from numba.core import event

    class Notice(event.Listener):
        unsaid = threading.Lock()

        def on_start(self, _: Any) -> None:
            if wanted.is_set() and self.unsaid.acquire(blocking=False):
                print(NOTICE, file=sys.stderr, flush=True)

        def on_end(self, _: Any) -> None:
            return

    event.register("numba:compile", Notice())
