"""Keeping one connected piece in each of a stack of pictures."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def pieces_at(pictures: np.ndarray, seeds: np.ndarray, least: float) -> np.ndarray:
    """In each picture (n, y, x), the pixels over `least` that connect to its seed (y, x), and those next to them.

    The other pixels are zero. Seeds must lie in the pictures.
    """
    count, height, width = pictures.shape
    out, seen = np.zeros((count, height, width), np.float32), np.zeros((height, width), np.bool_)
    waiting = np.empty((height * width, 2), np.int64)
    for index in range(count):
        seen[:] = False
        waiting[0, 0], waiting[0, 1], size = seeds[index, 0], seeds[index, 1], 1
        seen[seeds[index, 0], seeds[index, 1]] = True
        while size:
            size -= 1
            y, x = waiting[size, 0], waiting[size, 1]
            out[index, y, x] = pictures[index, y, x]
            if pictures[index, y, x] > least:
                for row, column in ((y - 1, x), (y + 1, x), (y, x - 1), (y, x + 1)):
                    if 0 <= row < height and 0 <= column < width and not seen[row, column]:
                        seen[row, column] = True
                        waiting[size, 0], waiting[size, 1] = row, column
                        size += 1
    return out
