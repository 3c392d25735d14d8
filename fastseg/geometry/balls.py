"""A tube as a union of balls along its centre line."""

from __future__ import annotations

import numpy as np

from fastseg.kernels.sections import nearest_balls


def nearest_ball(points: np.ndarray, centres: np.ndarray, radii: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which ball's surface is nearest to each point, and how far outside it the point lies.

    Parameters
    ----------
    points : (n, 3) or (groups, n, 3) array
        Grouping points that lie close together saves time.
    centres, radii : (m, 3) and (m,) arrays

    Returns
    -------
    nearest, gaps : arrays of the points' shape, less its last axis
        A gap is negative inside the ball, and infinite if there are no balls.
    """
    groups = np.ascontiguousarray(points if points.ndim == 3 else points[:, None], np.float64)
    nearest, gaps = np.empty(groups.shape[:2], np.int64), np.empty(groups.shape[:2])
    nearest_balls(groups, np.ascontiguousarray(np.column_stack([centres, radii]), np.float64), nearest, gaps)
    return nearest.reshape(points.shape[:-1]), gaps.reshape(points.shape[:-1])
