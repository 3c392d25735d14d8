"""The shape of a 3D U-Net for a data set, by the rules of nnU-Net's full-resolution configuration.

Two things are simpler here, and the first favours the peer. The network has five levels at most, which gives about 17
million weights, where nnU-Net may add a sixth or a seventh. A count of voxels stands in for its estimate of GPU memory.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

WIDTHS = (32, 64, 128, 256, 320)
PATCH_VOXELS = 128**3
SMALLEST_SIDE = 4  # of a feature map
ANISOTROPY = 3


class Plan(NamedTuple):
    spacing: np.ndarray  # mm, to which every scan is resampled
    patch: np.ndarray  # voxels
    strides: list[tuple[int, ...]]  # on entering each level
    kernels: list[tuple[int, ...]]


def _target_spacing(spacings, shapes):
    """The median, but the tenth percentile along an axis of few, thick slices."""
    spacing, shape = np.median(spacings, axis=0), np.median(shapes, axis=0)
    axis = spacing.argmax()
    in_plane = np.delete(spacing, axis).max()
    if spacing[axis] > ANISOTROPY * in_plane and ANISOTROPY * shape[axis] < np.delete(shape, axis).min():
        spacing[axis] = max(np.percentile(spacings[:, axis], 10), in_plane)
    return spacing


def _levels(spacing, patch):
    """An axis is pooled, and filtered, only once its voxels are less than twice as long as the shortest."""
    strides, kernels = [np.ones(3, int)], [np.where(spacing < 2 * spacing.min(), 3, 1)]
    while len(strides) < len(WIDTHS) and (long := patch >= 2 * SMALLEST_SIDE).any():
        strides.append(1 + (long & (spacing < 2 * spacing[long].min())))
        spacing, patch = spacing * strides[-1], np.ceil(patch / strides[-1])
        kernels.append(np.where(spacing < 2 * spacing.min(), 3, kernels[-1]))
    return [[tuple(row.tolist()) for row in rows] for rows in (strides, kernels)]


def plan_for(spacings, shapes):
    """From the voxel sizes (cases, 3) and array shapes (cases, 3) of the training scans."""
    spacings, shapes = np.array(spacings, float), np.array(shapes)
    spacing = _target_spacing(spacings, shapes)
    usual = np.median(shapes * spacings / spacing, axis=0)
    patch = np.minimum(np.rint(256 * np.cbrt(spacing.prod()) / spacing), np.rint(usual))
    while True:
        strides, kernels = _levels(spacing, patch)
        unit = np.prod(strides, axis=0)
        patch = (np.ceil(patch / unit) * unit).astype(int)
        if patch.prod() <= PATCH_VOXELS:
            return Plan(spacing, patch, strides, kernels)
        axis = (patch / usual).argmax()
        patch[axis] -= unit[axis]


def windows(shape, patch):
    """Evenly spread boxes that cover `shape`, and overlap by half a patch or more."""
    counts = np.ceil(2 * (shape - patch) / patch).astype(int) + 1
    starts = [np.rint(np.linspace(0, last, n)).astype(int) for last, n in zip(shape - patch, counts, strict=True)]
    return [tuple(map(slice, corner, corner + patch)) for corner in product(*starts)]
