"""A matrix product for matrices with only a few entries in each row, for which BLAS would mostly multiply zeros."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def combine_rows(matrix: np.ndarray, planes: np.ndarray, start: int, stop: int, out: np.ndarray) -> None:
    """out[p] = matrix @ planes[p], for a range of the matrix's rows."""
    for new in range(start, stop):
        for p in range(len(planes)):
            for i in range(planes.shape[2]):
                out[p, new, i] = 0
        for old in range(matrix.shape[1]):
            weight = matrix[new, old]
            for p in range(len(planes) if weight else 0):
                for i in range(planes.shape[2]):
                    out[p, new, i] += weight * planes[p, old, i]
