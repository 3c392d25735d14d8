"""Aligned arrays whose memory is used again: paging in each layer's output afresh would take a fifth of the time."""

from __future__ import annotations

import math
import weakref
from bisect import bisect_left
from collections import deque
from contextlib import suppress

import numpy as np

from fastseg.kernels.simd import LANES

KEPT_VALUES = 100_000_000  # in all
SIZES = [size << power for power in range(14, 24) for size in (4, 5, 6, 7)]  # the allocator reuses smaller blocks

_spares: dict[int, deque[np.ndarray]] = {}  # by size; a deque's ends need no lock, which a finaliser could not take

# glibc gives memory back to the system until it has freed one block this large. Without this, each large
# temporary array of a fit would be paged in afresh.
np.empty(2**25 - 2**13, np.uint8)


def _room(size: int) -> np.ndarray:
    room = np.empty(size + LANES, np.float32)
    first = -room.ctypes.data // room.itemsize % LANES
    return room[first : first + size]


def _keep(room: np.ndarray) -> None:
    if len(room) + sum(size * len(rooms) for size, rooms in _spares.copy().items()) > KEPT_VALUES:
        _spares.clear()
    _spares.setdefault(len(room), deque()).append(room)


def _spare(size: int) -> np.ndarray:
    """Room for so many values, and for twice as many at most."""
    fitting = SIZES[bisect_left(SIZES, size) :][:4]
    for whole in fitting:
        with suppress(KeyError, IndexError):
            return _spares[whole].pop()
    return _room(fitting[0])


def aligned(*shape: int) -> np.ndarray:
    """An empty float32 array in which no vector straddles two cache lines."""
    size = math.prod(shape)
    if not SIZES[0] <= size <= SIZES[-1]:
        return _room(size).reshape(shape)
    room = _spare(size)
    lent = np.frombuffer(room.data, np.float32, size)  # every view of this keeps it alive
    weakref.finalize(lent, _keep, room).atexit = False
    return lent.reshape(shape)
