"""Separable resampling and smoothing of small volumes, as three matrix products, and sampling at points."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from fastseg.core.threads import parallel_ranges, parallel_slabs
from fastseg.core.volume import Volume, corners, memory_order
from fastseg.kernels.rows import combine_rows
from fastseg.kernels.warp import sample_points

BLOCK_ROWS = 24  # of a matrix are applied at once, to just the stretch of an axis that they read
FEWEST_PRODUCTS = 8e6  # a smaller job is done whole
SLABS_AT_ONCE = 8  # in a large scan, since neighbouring slabs read some planes twice
FEW_TAPS, LONG_ROWS = 8, 48  # with no more and no shorter, adding up rows is quicker than BLAS


def _read_by(rows: np.ndarray) -> slice:
    used = np.flatnonzero(rows.any(axis=0))
    return slice(used[0], used[-1] + 1)


def _along_middle(matrix: np.ndarray, array: np.ndarray) -> np.ndarray:
    """From (a, old, b) to (a, new, b)."""
    out = np.empty((len(array), len(matrix), array.shape[2]), np.float32)

    def multiply(rows: slice, read: slice) -> None:
        if array.shape[2] == 1:
            np.matmul(array[:, read, 0], matrix[rows, read].T, out=out[:, rows, 0])
        else:
            np.matmul(matrix[rows, read], array[:, read], out=out[:, rows])

    def block(start: int, stop: int) -> None:
        multiply(slice(start, stop), _read_by(matrix[start:stop]))

    if array.shape[2] >= LONG_ROWS and np.count_nonzero(matrix[len(matrix) // 2]) <= FEW_TAPS:
        weights = np.ascontiguousarray(matrix, np.float32)
        parallel_slabs(lambda rows: combine_rows(weights, array, rows.start, rows.stop, out), len(matrix), out.size)
    elif array.size * len(matrix) < FEWEST_PRODUCTS:
        multiply(slice(None), slice(None))
    else:
        parallel_ranges(block, len(matrix), -(-len(matrix) // max(round(len(matrix) / BLOCK_ROWS), 2)))
    return out


def separable(array: np.ndarray, matrices: Sequence[np.ndarray | None]) -> np.ndarray:
    """Multiply each axis by its (new, old) matrix, or leave it for None. The result is float32 in C order."""
    order = memory_order(array)  # work in that order, and transpose the result
    out = np.ascontiguousarray(array.transpose(order), np.float32)
    steps = [(axis, matrix) for axis in range(3) if (matrix := matrices[order[axis]]) is not None]
    shrinking = [(axis, matrix) for axis, matrix in steps if len(matrix) <= matrix.shape[1]]
    growing = [(axis, matrix) for axis, matrix in steps if len(matrix) > matrix.shape[1]]
    for axis, matrix in shrinking + growing[::-1]:  # the last axis is the slowest, so it gets the smallest array
        before, (size, *after) = out.shape[:axis], out.shape[axis:]
        out = _along_middle(matrix, out.reshape(math.prod(before), size, math.prod(after)))
        out = out.reshape(*before, len(matrix), *after)
    return np.ascontiguousarray(out.transpose([order.index(axis) for axis in range(3)]))


def separable_in_slabs(
    array: np.ndarray, matrices: Sequence[np.ndarray | None], convert: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """`separable` of the converted values, without ever holding all of those: a scan may be large."""
    order = memory_order(array)
    planes, own = array.transpose(order), [matrices[axis] for axis in order]
    for axis, matrix in enumerate(own):
        if matrix is not None and planes.strides[axis] < 0:  # memory is read much more quickly forwards
            planes, own[axis] = np.flip(planes, axis), matrix[:, ::-1].copy()
    across, *within = own
    out = np.empty([size if one is None else len(one) for size, one in zip(planes.shape, own, strict=True)], np.float32)

    def fill(rows: slice) -> None:
        read = rows if across is None else _read_by(across[rows])
        out[rows] = separable(convert(planes[read]), [None if across is None else across[rows, read], *within])

    parallel_slabs(fill, len(out), array.size // SLABS_AT_ONCE)
    return np.ascontiguousarray(out.transpose(np.argsort(order)))


def resampling_matrix(size: int, first: float, step: float, count: int) -> np.ndarray | None:
    """Weights for `count` new voxels, `step` old ones wide, from position `first`: area means, or cubic if finer."""
    if (first, step, count) == (0, 1, size):
        return None
    centres = np.clip(first + step * np.arange(count), 0, size - 1)
    distance = np.abs(centres[:, None] - np.arange(size))
    if step >= 1:
        weights = np.clip((step + 1) / 2 - distance, 0, 1)
    else:
        near = (1.5 * distance - 2.5) * distance**2 + 1
        far = ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
        weights = np.where(distance < 1, near, far * (distance < 2))
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@lru_cache(maxsize=256)
def _gaussian_matrix(size: int, sigma: float) -> np.ndarray | None:
    if sigma < 0.3:
        return None
    distance = np.abs(np.subtract.outer(np.arange(size), np.arange(size))) / sigma
    weights = np.exp(-0.5 * distance**2) * (distance < 4)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def smooth(array: np.ndarray, sigmas: np.ndarray) -> np.ndarray:
    """A Gaussian mean with `sigmas` in voxels, over the voxels that exist."""
    matrices = [_gaussian_matrix(size, round(float(s), 2)) for size, s in zip(array.shape, sigmas, strict=True)]
    return separable(array, matrices)


def blurred(volume: Volume, sigma_mm: float) -> Volume:
    return Volume(smooth(volume.array, sigma_mm / volume.spacing), volume.affine)


def fill_lattice(affine: np.ndarray, out: np.ndarray, first: int = 0) -> None:
    """Write into `out` (3, X, Y, Z) where an affine takes each index; those of X count from `first`."""
    x, y, z = np.ix_(*(np.arange(size, dtype=np.float32) for size in out.shape[1:]))
    for plane, (i, j, k, shift) in zip(out, affine[:3].astype(np.float32), strict=True):
        np.add(i * (x + first) + shift, j * y + k * z, out=plane)


def lattice_points(affine: np.ndarray, shape: Sequence[int]) -> np.ndarray:
    """Where an affine takes every index of an array of this shape, (n, 3) float32 in C order."""
    points = np.empty((*shape, 3), np.float32)
    fill_lattice(affine, np.moveaxis(points, 3, 0))
    return points.reshape(-1, 3)


def sample(array: np.ndarray, voxels: ArrayLike, outside: float = np.nan) -> np.ndarray:
    """Trilinear values at voxel positions (..., 3)."""
    points = np.ascontiguousarray(voxels, np.float32)
    if not array.size:
        return np.full(points.shape[:-1], outside, np.float32)
    values = sample_points(np.ascontiguousarray(array, np.float32), points.reshape(-1, 3), np.float32(outside))
    return values.reshape(points.shape[:-1])


def sample_grid(volume: Volume, affine: np.ndarray, shape: Sequence[int], outside: float = np.nan) -> np.ndarray:
    """A volume's values on another grid."""
    return sample(volume.array, lattice_points(np.linalg.inv(volume.affine) @ affine, shape), outside).reshape(shape)


def shares_on(mask: Volume, other: Volume) -> np.ndarray:
    """About what share of each voxel of `other` a mask fills; both have their axes in the same order."""
    coarseness = np.sqrt(np.maximum((other.spacing / mask.spacing) ** 2 - 1, 0) / 12)
    return sample_grid(Volume(smooth(mask.array, coarseness), mask.affine), other.affine, other.shape, 0)


def add_shares(mask: Volume, total: Volume) -> None:
    """Add to each voxel of `total` about the share of it that a mask fills."""
    part = total.crop(total.grid.box_around(mask.grid.to_patient(corners(np.zeros(3), np.array(mask.shape) - 1))))
    if part.array.size:
        part.array[...] += shares_on(mask.aligned_to(total.affine[:3, :3]), part)
