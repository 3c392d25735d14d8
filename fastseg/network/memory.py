"""Aligned arrays whose memory is used again: paging in each layer's output afresh would take a fifth of the time."""

from __future__ import annotations

import math
import weakref
from collections import deque
from contextlib import suppress

import numpy as np

from fastseg.kernels.simd import LANES

SMALLEST_KEPT = 2**16  # values; the allocator reuses smaller blocks by itself
LARGEST_KEPT = 2**25
KEPT_VALUES = 2**26  # 256 MB in all

_spares: dict[int, deque[np.ndarray]] = {}  # by size; a deque's ends need no lock, which a finaliser could not take


def _room(size: int) -> np.ndarray:
    room = np.empty(size + LANES, np.float32)
    first = -room.ctypes.data // room.itemsize % LANES
    return room[first : first + size]


def _keep(room: np.ndarray) -> None:
    if len(room) + sum(size * len(rooms) for size, rooms in _spares.copy().items()) > KEPT_VALUES:
        _spares.clear()
    _spares.setdefault(len(room), deque()).append(room)


def aligned(*shape: int) -> np.ndarray:
    """An empty float32 array in which no vector straddles two cache lines."""
    size = math.prod(shape)
    if not SMALLEST_KEPT <= size <= LARGEST_KEPT:
        return _room(size).reshape(shape)
    whole, room = 1 << (size - 1).bit_length(), None
    with suppress(KeyError, IndexError):
        room = _spares[whole].pop()
    room = _room(whole) if room is None else room
    lent = np.frombuffer(room.data, np.float32, size)  # every view of this keeps it alive
    weakref.finalize(lent, _keep, room).atexit = False
    return lent.reshape(shape)
