"""The voxels that lie close to a field's zero level."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def near_zero(field: np.ndarray, gains: np.ndarray, largest: np.float32, reach: np.float32) -> np.ndarray:
    """Rows of three indices and a gradient, for each value under `largest` whose slope leads to zero within `reach`.

    The gradient is the difference between the two neighbours along each axis, times that axis's gain.
    """
    width, height, depth = field.shape
    rows, count = np.empty((field.size, 6), np.float32), 0  # only the pages that are written take memory
    for i in range(width):
        for j in range(height):
            for k in range(depth):
                value = field[i, j, k]
                if not -largest < value < largest:
                    continue
                x = gains[0] * (field[min(i + 1, width - 1), j, k] - field[max(i - 1, 0), j, k])
                y = gains[1] * (field[i, min(j + 1, height - 1), k] - field[i, max(j - 1, 0), k])
                z = gains[2] * (field[i, j, min(k + 1, depth - 1)] - field[i, j, max(k - 1, 0)])
                rows[count, 0], rows[count, 1], rows[count, 2] = i, j, k
                rows[count, 3], rows[count, 4], rows[count, 5] = x, y, z
                count += value * value < reach * reach * (x * x + y * y + z * z)
    return rows[:count]
