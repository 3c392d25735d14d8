"""Tasks for workers, in a module that is quick to import."""

import os
import signal
import time

import psutil

from fastseg import InputError
from fastseg.core.threads import current_budget


def act(item):
    if item == "die":
        os.kill(os.getpid(), signal.SIGKILL)
    if item == "raise":
        raise InputError("refused")
    if item == "print":
        print("noise", flush=True)
    if item == "sleep":
        time.sleep(600)
    return {"pid": os.getpid(), "budget": current_budget()}.get(item, item)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
