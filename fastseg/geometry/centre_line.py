"""The centre line of a tube: a smooth curve through the centroids of the sections that are perpendicular to it."""

from __future__ import annotations

import numpy as np

from fastseg.geometry.sections import Sections, Solid, unit

SAMPLES_PER_RADIUS = 8
MOST_SAMPLES = 800
SMOOTHING_RADII = 0.5  # the standard deviation of the smoothing window
STUBBY_RADII = 3  # a shorter tube gets a stiffer line
END_RADII = 0.7  # perpendicular sections this near an end run out through it, which drags their centroids sideways
ROUNDS = 3
RAYS = 24

Line = tuple[np.ndarray, np.ndarray]


def centre_line(solid: Solid) -> Line:
    """Evenly spaced points (n, 3) in RAS mm from one end to the other, and unit tangents (n, 3).

    A first line joins the centroids of the slices; it is then moved to those of its own perpendicular sections.
    """
    used = np.flatnonzero(solid.areas > 0.02 * solid.areas.max())
    centres = solid.centroids[used]
    winding = not solid.holds(centres).all() or _sideways_mm(solid, used) > solid.radius
    if winding:
        centres = _deepest_path(solid)
    else:
        radii = np.sqrt(solid.areas[used] * solid.grid.spacing[1:].prod() / np.pi) / solid.grid.spacing[0]
        centres = centres[_cap(radii) : len(used) - _cap(radii[::-1])]
    if len(centres) < 2:
        centres = centres + np.outer([-0.25, 0.25], solid.grid.affine[:3, 0])

    lines = [_smooth_line(solid, centres, 0.0)]
    tried = [_sections(solid, lines[0])]
    # The more a tube is tilted, the further from its end slices its sections still run out through them.
    tilt = 0.0 if winding else np.linalg.norm(np.cross(lines[0][1][[0, -1]], solid.slice_normal), axis=1).min()
    while len(lines) <= ROUNDS and len(lines[-1][0]) > 2:
        lines.append(_smooth_line(solid, tried[-1].centroids(), END_RADII + 0.6 * tilt))
        tried.append(_sections(solid, lines[-1]))
    # In a sac that is about as wide as long, the line may never settle but drift, until it lies across the vessel.
    if not winding and _drift(tried[-1]) > max(0.5 * _drift(tried[0]), 0.02 * solid.radius):
        return lines[0]
    widths = np.array([_widest(sections) for sections in tried])
    narrowest = np.flatnonzero(widths <= (1.1 if winding else 1.001) * widths.min())
    return lines[narrowest[-1 if winding else 0]]


def arc_length(points: np.ndarray) -> np.ndarray:
    return np.append(0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum())


def _sideways_mm(solid: Solid, used: np.ndarray) -> float:
    """How far the centroids of full slices move at more than about 65° from the slices' normal."""
    moves = np.diff(solid.centroids[used], axis=0)
    full = solid.areas[used][1:] > 0.5 * np.median(solid.areas[used])
    return float(np.linalg.norm(moves[full & (np.abs(unit(moves) @ solid.slice_normal) < 0.4)], axis=1).sum())


def _cap(radii: np.ndarray) -> int:
    """How many of the first slices only graze an end of the tube, from their radii in slice thicknesses."""
    growth = np.diff(radii[: int(0.4 * len(radii))])
    if not growth.size or growth[0] < 0.6:
        return 0
    # A cap ends where the growth does, and is no deeper than it is wide; what goes on growing is a sac.
    past = (growth < 0.15) | (np.arange(len(growth)) > 1.5 * radii[: len(growth)])
    return int(np.append(past, True).argmax())


def _sections(solid: Solid, line: Line) -> Sections:
    return solid.cut(line[0][::2], line[1][::2], RAYS)


def _drift(sections: Sections) -> float:
    """How far the centroids lie from the line, away from its ends."""
    gaps = np.linalg.norm(sections.centroids() - sections.origins, axis=1)
    return float(gaps[len(gaps) // 6 : len(gaps) - len(gaps) // 6].mean())


def _widest(sections: Sections) -> float:
    """A smooth stand-in for the largest diameter."""
    chords = np.linalg.norm(sections.outlines[:, : RAYS // 2] - sections.outlines[:, RAYS // 2 :], axis=2)
    return float(np.mean(chords**8, axis=1).max() ** (1 / 8))


def _smooth_line(solid: Solid, centres: np.ndarray, end_radii: float) -> Line:
    """Fit a curve to rough centres, but for those near the ends, and follow it both ways until it leaves the mask."""
    along = arc_length(centres)
    length, radius = along[-1], solid.radius
    margin = min(end_radii * radius, length / 4)
    known = np.linspace(margin, length - margin, min(int(6 * length / radius) + 3, MOST_SAMPLES))
    samples = np.column_stack([np.interp(known, along, coordinate) for coordinate in centres.T])
    step = min(radius / SAMPLES_PER_RADIUS, max(solid.grid.spacing[0], radius / 20))
    step = max(step, length / MOST_SAMPLES)
    beyond = 2 * radius + solid.grid.spacing[0]
    wanted = np.arange(-beyond, length + beyond, step)
    width = SMOOTHING_RADII * radius * (1 + min(STUBBY_RADII * radius / (length + 1e-9), 3) ** 4)
    points, tangents = _local_fit(known, samples, wanted, max(width, step))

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
    inset = min(width, (known[-1] - known[0]) / 2)
    anchors = np.clip(wanted, known[0] + inset, known[-1] - inset)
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
