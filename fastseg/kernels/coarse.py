"""A quick, coarse copy of part of a scan."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def corner_means(image: np.ndarray, first: np.ndarray, second: np.ndarray, third: np.ndarray) -> np.ndarray:
    """For pairs of indices (n, 2) along each axis, the mean of the eight voxels that each three pairs pick."""
    out = np.zeros((len(first), len(second), len(third)), np.float32)
    for i in range(len(first)):
        for j in range(len(second)):
            for corner in range(4):
                row = image[first[i, corner // 2], second[j, corner % 2]]
                for k in range(len(third)):
                    pair = np.float32(row[np.uint64(third[k, 0])]) + np.float32(row[np.uint64(third[k, 1])])
                    out[i, j, k] += np.float32(0.125) * pair
    return out
