"""Checking the points that a user gives, for a start or a correction."""

from __future__ import annotations

import numpy as np

from fastseg.core.arguments import refuse_type
from fastseg.core.errors import InputError
from fastseg.core.volume import Grid


def checked_points(points: object, grid: Grid, name: str) -> np.ndarray:
    """Points as a new float64 array (n, 3) in RAS mm, all finite and inside the scan. There may be none."""
    wanted = "finite points of shape (n, 3), in RAS millimetres"
    try:
        given = np.asarray(points)
    except ValueError as error:
        raise InputError(f"{name} must be {wanted}; these rows differ in length") from error
    if given.dtype.kind not in "iuf":
        refuse_type(points, name, wanted)
    if not given.size:
        return np.zeros((0, 3))
    array = np.array(given, dtype=np.float64, ndmin=2, order="C")
    if array.shape[1:] != (3,):
        raise InputError(f"{name} must be {wanted}; these have shape {given.shape}")
    if not np.isfinite(array).all():
        raise InputError(f"{name} must be {wanted}; these hold NaN or infinity")
    voxels = grid.to_voxels(array)
    if (outside := ((voxels <= -0.5) | (voxels >= np.array(grid.shape) - 0.5)).any(axis=1)).any():
        raise InputError(f"{name} has a point outside the scan: RAS {array[outside][0].round(1).tolist()} mm")
    return array
