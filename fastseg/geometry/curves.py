"""Curves in space as (n, 3) points in mm: their length, smoothing, and frames across them."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike


def unit(vectors: np.ndarray) -> np.ndarray:
    """Vectors (..., d) scaled to length one; zero stays zero."""
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-300)


def arc_length(points: np.ndarray) -> np.ndarray:
    """The distance (n,) along a curve from its first point to each."""
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def interpolated(wanted: ArrayLike, known: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`numpy.interp` for each column of `values` (n, d)."""
    return np.column_stack([np.interp(np.asarray(wanted), known, column) for column in values.T])


def resampled(points: np.ndarray, count: int) -> np.ndarray:
    """`count` points evenly spaced along a curve, from its first point to its last."""
    along = arc_length(points)
    return interpolated(np.linspace(0, along[-1], count), along, points)


def smoothed(
    points: np.ndarray, width: float | np.ndarray, wanted: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Smooth a curve by fitting parabolas in a Gaussian window. Unlike a running mean, this does not cut corners.

    Parameters
    ----------
    points : (n, 3) array
        The rough curve, at any spacing.
    width : float or (n,) array
        The window's standard deviation in mm, everywhere or at each point.
    wanted : (m,) array
        Where to sample, in mm along the rough curve (see `arc_length`). Beyond its ends, the curve is continued.
    weights : (n,) array, optional
        How far each point is trusted; positive.

    Returns
    -------
    points, tangents : (m, 3) arrays
        The smooth curve, and its unit tangents.
    """
    along = arc_length(points)
    widths = np.broadcast_to(width, along.shape)
    known = np.linspace(0, along[-1], int(np.clip(4 * along[-1] / widths.min(), 5, 2000)))
    samples = interpolated(known, along, points)
    local = np.interp(wanted, along, widths)
    # Near an end the window stays within the curve, so that its parabola rests on enough points.
    inset = np.minimum(local, along[-1] / 2)
    anchors = np.clip(wanted, inset, along[-1] - inset)
    offsets = (known - anchors[:, None]) / local[:, None]
    window = np.exp(-np.minimum(offsets**2 / 2, 60)) * (1 if weights is None else np.interp(known, along, weights))
    powers = np.stack([window, window * offsets, window * offsets**2], axis=1)
    normal = powers @ np.stack([np.ones_like(offsets), offsets, offsets**2], axis=2)
    normal += np.diag([0, 1e-12, 0.01]) * normal[:, :1, :1]  # too short a curve stays straight
    level, slope, bend = np.linalg.solve(normal, powers @ samples).transpose(1, 0, 2)
    at = ((wanted - anchors) / local)[:, None]
    return level + slope * at + bend * at**2, unit(slope + 2 * bend * at)


def frames(tangents: np.ndarray, first: ArrayLike | None = None) -> np.ndarray:
    """Rotation-minimising frames: two axes across a curve that never twist about it.

    Parameters
    ----------
    tangents : (n, 3) array
        Unit tangents.
    first : (3,) array, optional
        The direction that the first axis starts nearest to. The default is the RAS axis most across the curve.

    Returns
    -------
    (n, 2, 3) array
        Unit vectors u and v at each point, with u × v along the tangent.
    """
    carried = np.eye(3)[np.abs(tangents[0]).argmin()] if first is None else np.asarray(first, float)
    carried = unit(carried - (carried @ tangents[0]) * tangents[0])
    # Mirroring in the plane between two tangents turns one frame into the next by the least rotation.
    across = [carried]
    for halfway in unit(tangents[:-1] + tangents[1:]):
        across.append(across[-1] - 2 * (across[-1] @ halfway) * halfway)
    return np.stack([across, np.cross(tangents, across)], axis=1)
