"""The centre line of a tube: a smooth curve through the centroids of the sections that are perpendicular to it."""

from __future__ import annotations

import numpy as np

from fastseg.maths.sections import Solid, unit

SAMPLES_PER_RADIUS = 8
SMOOTHING_RADII = 0.6  # the standard deviation of the smoothing window
ROUNDS = 3


def centre_line(solid: Solid) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced points (n, 3) in RAS mm from one end to the other, and unit tangents (n, 3)."""
    used = solid.areas > 0.02 * solid.areas.max()
    centres = solid.centroids[used]
    inside = solid.holds(centres)
    slopes = np.abs(unit(np.diff(centres, axis=0)) @ solid.slice_normal)
    full = solid.areas[used][1:] > 0.5 * np.median(solid.areas[used])
    if not inside.all() or (slopes[full] < 0.4).any():
        centres = _deepest_path(solid)
    if len(centres) < 2:
        centres = centres + np.outer([-0.25, 0.25], solid.grid.affine[:3, 0])
    points, tangents = _smooth_line(solid, centres)
    for _ in range(ROUNDS):
        if len(points) < 3:
            break
        points, tangents = _smooth_line(solid, solid.cut(points[::2], tangents[::2], 24).centroids())
    return points, tangents


def arc_length(points: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def _smooth_line(solid: Solid, centres: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Fit a curve to rough centres, and follow it both ways until it leaves the mask."""
    along = arc_length(centres)
    length, radius = along[-1], solid.radius
    # Sections near an end run out through the end face, which drags their centroids sideways.
    margin = min(0.7 * radius, length / 4)
    known = np.linspace(margin, length - margin, int(4 * length / radius) + 3)
    samples = np.column_stack([np.interp(known, along, coordinate) for coordinate in centres.T])
    step = min(radius / SAMPLES_PER_RADIUS, max(solid.grid.spacing[0], radius / 20))
    wanted = np.arange(-radius - solid.grid.spacing[0], length + radius + solid.grid.spacing[0], step)
    points, tangents = _local_fit(known, samples, wanted, SMOOTHING_RADII * radius)

    held = solid.holds(points)
    kept = held & (wanted >= margin - step) & (wanted <= length - margin + step)
    if not kept.any():
        kept[len(kept) // 2] = True
    first, last = np.flatnonzero(kept)[[0, -1]]
    outside = np.flatnonzero(~held)
    run = slice(outside[outside < first].max(initial=-1) + 1, outside[outside > last].min(initial=len(held)))
    return points[run], tangents[run]


def _local_fit(known: np.ndarray, samples: np.ndarray, wanted: np.ndarray, width: float) -> tuple[np.ndarray, ...]:
    """Points and unit tangents from parabolas fitted in a Gaussian window, which do not cut corners as means do."""
    anchors = np.clip(wanted, known[0] + width, max(known[0] + width, known[-1] - width))
    offsets = (known - anchors[:, None]) / width
    weights = np.exp(-(offsets**2) / 2)
    powers = np.stack([weights, weights * offsets, weights * offsets**2], axis=1)
    normal = powers @ np.stack([np.ones_like(offsets), offsets, offsets**2], axis=2)
    normal += np.diag([0, 1e-12, 0.01]) * normal[:, :1, :1]  # too short a line stays straight
    level, slope, bend = np.linalg.solve(normal, powers @ samples).transpose(1, 0, 2)
    at = ((wanted - anchors) / width)[:, None]
    return level + slope * at + bend * at**2, unit(slope + 2 * bend * at)


def _deepest_path(solid: Solid) -> np.ndarray:
    """Rough centres for a tube that forks, or turns into its slices: the deepest path between its furthest ends."""
    from scipy import ndimage
    from skimage.graph import MCP_Geometric

    thickness = 2 * solid.areas.sum() / max(np.count_nonzero(np.diff(solid.mask, axis=2)), 1) * solid.grid.spacing[2]
    strides = np.maximum(thickness / 8 // solid.grid.spacing, 1).astype(int)
    spacing = tuple(strides * solid.grid.spacing)
    coarse = np.pad(solid.mask[tuple(slice(None, None, stride) for stride in strides)], 1)
    pieces = ndimage.label(coarse, np.ones((3, 3, 3)))[0]
    inside = pieces == 1 + np.bincount(pieces[pieces > 0], minlength=2)[1:].argmax()
    depth = ndimage.distance_transform_edt(inside, spacing)

    def furthest(start: tuple) -> tuple:
        reached = MCP_Geometric(np.where(inside, 1.0, -1.0), sampling=spacing).find_costs([start])[0]
        return np.unravel_index(np.where(inside, reached, -1).argmax(), inside.shape)

    one_end = furthest(np.unravel_index(depth.argmax(), depth.shape))
    other_end = furthest(one_end)
    search = MCP_Geometric(np.where(inside, (depth + 1e-6) ** -2, -1.0), sampling=spacing)
    search.find_costs([one_end], [other_end])
    path = np.array(search.traceback(other_end))
    points = solid.grid.to_patient((path - 1) * strides)
    # The furthest points lie on the rims, so the path starts and ends by crossing to the middle.
    along = arc_length(points)
    margin = min(thickness, along[-1] / 4)
    return points[(along >= along[along <= margin].max()) & (along <= along[along >= along[-1] - margin].min())]
