"""From polygons to a 2D mask and back, exactly: a voxel is inside if its centre is."""

from __future__ import annotations

import numpy as np

_MARGIN = 0.1  # of a voxel, kept between a contour and any centre, so that every reader fills it alike
_ROUNDS = 30
_FEWEST_TO_SMOOTH = 12  # smoothing would only shrink the outline of a few voxels


def fill(polygons: list[np.ndarray], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Even-odd fill of (n, 2) polygons in voxel coordinates: the mask over their box, and the box's first index."""
    starts = np.concatenate(polygons)
    ends = np.concatenate([np.roll(polygon, -1, axis=0) for polygon in polygons])
    low, high = (np.clip(np.ceil(end), 0, shape).astype(int) for end in (starts.min(axis=0), starts.max(axis=0)))
    # Each edge crosses the rows in a half-open range, so a vertex on a row counts once and a keyhole cancels itself.
    first, last = np.clip(np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0)), low[1], high[1]).astype(int)
    counts = last - first
    edge = np.repeat(np.arange(len(starts)), counts)
    row = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    start, run = starts[edge], (ends - starts)[edge]
    crossing = np.round(start[:, 0] + (row - start[:, 1]) * run[:, 0] / run[:, 1], 9)
    toggles = np.zeros(high - low + (1, 0), bool)
    np.logical_xor.at(toggles, (np.clip(np.ceil(crossing), low[0], high[0]).astype(int) - low[0], row - low[1]), True)
    return np.logical_xor.accumulate(toggles, axis=0)[:-1], low


def trace(mask: np.ndarray) -> list[np.ndarray]:
    """Smooth (n, 2) polygons, holes included, whose even-odd fill is the mask."""
    from skimage.measure import find_contours

    return [_smoothed(contour[:-1] - 1) for contour in find_contours(np.pad(mask, 1), 0.5)]


def _smoothed(polygon: np.ndarray) -> np.ndarray:
    """Each vertex lies between a centre inside and one outside. Sliding it there cannot change the fill."""
    if len(polygon) < _FEWEST_TO_SMOOTH:
        return polygon
    slack = np.where(polygon % 1, 0.5 - _MARGIN, 0)
    low, high = polygon - slack, polygon + slack
    index = np.arange(len(polygon))
    before, after = index - 1, (index + 1) % len(polygon)
    for _ in range(_ROUNDS):
        # Evening out the curvature, rather than removing it, does not shrink the outline.
        edges = polygon[after] - polygon
        ahead = np.hypot(edges[:, :1], edges[:, 1:])
        behind = ahead[before]
        curvature = (edges / ahead - edges[before] / behind) / (ahead + behind)
        excess = curvature - (curvature[before] + curvature[after]) / 2
        polygon = np.minimum(np.maximum(polygon + 0.4 * ahead * behind * excess, low), high)
    return polygon
