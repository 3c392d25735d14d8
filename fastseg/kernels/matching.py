"""Closest points between two small surfaces, by position and normal at once."""

from __future__ import annotations

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def mutual_nearest(first: np.ndarray, second: np.ndarray, forward: np.ndarray, backward: np.ndarray) -> None:
    """For each row of `first` (n, 6) the nearest column of `second` (6, m), and the reverse. Both are float32.

    In six dimensions a tree prunes little, while one pass over all pairs runs on vector instructions and gives both.
    """
    count = second.shape[1]
    squares, least = np.empty(count, np.float32), np.full(count, np.inf, np.float32)
    bits = squares.view(np.int32)  # positive floats sort as their bits do, and a minimum of integers is vectorised
    for row in range(len(first)):
        x, y, z, u, v, w = first[row, 0], first[row, 1], first[row, 2], first[row, 3], first[row, 4], first[row, 5]
        for at in range(count):
            dx, dy, dz = second[0, at] - x, second[1, at] - y, second[2, at] - z
            du, dv, dw = second[3, at] - u, second[4, at] - v, second[5, at] - w
            squares[at] = dx * dx + dy * dy + dz * dz + du * du + dv * dv + dw * dw
        for at in range(count):
            backward[at] = row if squares[at] < least[at] else backward[at]
            least[at] = min(least[at], squares[at])
        best = np.int64(1) << 62
        for at in range(count):
            best = min(best, np.int64(bits[at]) << 31 | at)
        forward[row] = best & (2**31 - 1)
