"""Putting a prediction and its reference on one grid, without losing a voxel of either."""

from __future__ import annotations

import numpy as np

from fastseg.analysis.evaluation.sides import Side
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Grid, corners
from fastseg.geometry.regrid import on_grid, share_inside


def read_beside(source: Side, other: Side | Grid, *, one_frame: bool = False) -> list[Segmentation]:
    """Labels on their own grid. An RTSTRUCT or a bare array has none, and takes that of the `other` labels."""
    try:
        return source.read(None, one_frame=one_frame)
    except InputError as error:
        try:
            grid = other if isinstance(other, Grid) else other.read(None)[0].grid
        except InputError:
            raise error from None
        return source.read(grid, one_frame=one_frame)


def on_one_grid(
    predicted: Segmentation, reference: Segmentation, *, cropped: bool
) -> tuple[Segmentation, Segmentation]:
    """Both on the reference's voxels. Its grid grows where its file was cropped, so that false positives count."""
    own, grid = predicted.grid, reference.grid
    covered = sorted(own.shape) != sorted(grid.shape) and share_inside(grid, own) > 0.9
    if not grid.matches(own) and (covered or (cropped and _near(own, grid))):
        ends = _ends(own, grid)
        low, high = np.minimum(ends.min(axis=0), 0), np.maximum(ends.max(axis=0) + 1, grid.shape)
        grid = grid.crop(tuple(map(slice, low.tolist(), high.tolist())))
    return on_grid(predicted, grid), on_grid(reference, grid)


def _ends(own: Grid, grid: Grid) -> np.ndarray:
    return np.rint(grid.to_voxels(own.to_patient(corners(np.zeros(3), np.array(own.shape) - 1)))).astype(int)


def _near(own: Grid, grid: Grid) -> bool:
    """Whether the two overlap: masks of another patient or frame should fail, not score badly."""
    ends = _ends(own, grid)
    return bool(((ends.max(axis=0) >= 0) & (ends.min(axis=0) < grid.shape)).all())
