"""Putting a prediction and its reference on one grid, without losing a voxel of either."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from fastseg.analysis.measurement.inputs import is_path, load_labels
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Grid, corners
from fastseg.geometry.regrid import on_grid, share_inside
from fastseg.io.labels import is_label_map


def read_beside(source: Any, other: Any, names: Mapping[int, str]) -> Segmentation:
    """Labels on their own grid. An RTSTRUCT or a bare array has none, and takes that of the `other` labels."""
    try:
        return load_labels(source, None, names)
    except InputError as error:
        try:
            grid = load_labels(other).grid
        except InputError:
            raise error from None
        return load_labels(source, grid, names)


def on_one_grid(predicted: Segmentation, reference: Segmentation, *sources: Any) -> tuple[Segmentation, Segmentation]:
    """Both on the reference's voxels. Its grid grows where its file was cropped, so that false positives count."""
    own, grid = predicted.grid, reference.grid
    cropped = any(is_path(source) and not is_label_map(Path(source)) for source in sources)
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
