"""From polygons to a 2D mask and back, exactly: a voxel is inside if its centre is."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from itertools import groupby

import numpy as np

from fastseg.core.volume import Box, shared_box

_MARGIN = 0.1  # of a voxel, kept between a contour and any centre, so that every reader fills it alike
_ROUNDS = 30  # of smoothing; enough to take the staircase off a disc of radius 20
_FEWEST_TO_SMOOTH = 12  # smoothing would only shrink the outline of a few voxels
_BATCH_POINTS = 8192  # smoothed together: few calls, and still within the cache
_CHANNEL_OFFSET = _MARGIN / 2  # a keyhole's channel runs beside a row of centres, never through it
# Whether one contour is a hole in another is judged on a lattice over it. Judgements, not tuned on data.
_LATTICE = 48
_NESTED = 0.98  # of its area; rounding lets a hole that touches the outline poke through it
_SMALLER = 0.999  # a contour of the same area is a copy, not a hole


def fill(polygons: list[np.ndarray], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Even-odd fill of (n, 2) polygons in voxel coordinates: the mask over their box, and the box's first index."""
    low, high = _box(polygons, shape)
    return _even_odd(polygons, low, high), low


def fill_nested(polygons: list[np.ndarray], shape: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Like `fill`, but only a polygon that lies within another is a hole in it. Others that overlap are joined."""
    if len(polygons) == 1:
        return fill(polygons, shape)
    (low, high), ordered = _box(polygons, shape), sorted(polygons, key=lambda polygon: -abs(_signed_area(polygon)))
    holders = _holders(ordered)
    whole = np.zeros(high - low, bool)
    holes: dict[int, list[tuple[np.ndarray, np.ndarray]]] = defaultdict(list)
    for index in reversed(range(len(ordered))):
        mask, corner = fill([ordered[index]], shape)
        for hole, at in holes[index]:
            here, there = shared_box(_slices(corner, mask), _slices(at, hole))
            mask[here] &= ~hole[there]
        for holder in holders[index]:
            holes[holder].append((mask, corner))
        if not holders[index]:
            whole[_slices(corner - low, mask)] |= mask
    return whole, low


def fill_stack(contours: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The pixels that each of `contours` (slices, n, 2) winds round anticlockwise, as (*shape, slices).

    A loop where a fitted contour crosses itself runs clockwise, and so stays outside.
    """
    starts, ends = contours.reshape(-1, 2), np.roll(contours, -1, axis=1).reshape(-1, 2)
    planes = np.repeat(np.arange(len(contours)), contours.shape[1])
    return _winding_numbers(starts, ends, planes, (*shape, len(contours))) > 0


def _winding_numbers(starts: np.ndarray, ends: np.ndarray, planes: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """How often the edges (n, 2) on each plane go round each voxel centre, modulo 256."""
    # Each edge crosses the rows in a half-open range, so a vertex on a row counts once and a keyhole cancels itself.
    first, last = np.clip(np.ceil(np.sort([starts[:, 1], ends[:, 1]], axis=0)), 0, shape[1]).astype(int)
    counts = last - first
    edge = np.repeat(np.arange(len(starts)), counts)
    row = first[edge] + np.arange(len(edge)) - (np.cumsum(counts) - counts)[edge]
    start, run = starts[edge], (ends - starts)[edge]
    crossing = np.round(start[:, 0] + (row - start[:, 1]) * run[:, 0] / run[:, 1], 9)
    at = (planes[edge] * shape[1] + row) * shape[0] + np.clip(np.ceil(crossing), 0, shape[0]).astype(int)
    order = np.argsort(at)
    # Each row's crossings add up to nothing, so one running sum serves all rows, and the runs between are constant.
    turns = np.cumsum(np.append(0, np.where(run[order, 1] < 0, 1, -1)), dtype=np.int8)
    bounds = np.concatenate([[0], at[order], [math.prod(shape)]])
    return np.repeat(turns, bounds[1:] - bounds[:-1]).reshape(shape, order="F")


def _even_odd(polygons: list[np.ndarray], low: np.ndarray, high: np.ndarray) -> np.ndarray:
    starts, ends = np.concatenate(polygons) - low, np.concatenate(list(map(_following, polygons))) - low
    return (_winding_numbers(starts, ends, np.zeros(len(starts), int), (*high - low, 1))[..., 0] & 1).view(bool)


def _following(polygon: np.ndarray) -> np.ndarray:
    return np.concatenate([polygon[1:], polygon[:1]])


def _box(polygons: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    points = np.concatenate(polygons)
    return np.clip(np.ceil([points.min(axis=0), points.max(axis=0)]), 0, shape).astype(int)


def _slices(corner: np.ndarray, mask: np.ndarray) -> Box:
    return tuple(map(slice, corner.tolist(), (corner + mask.shape).tolist()))


def _signed_area(polygon: np.ndarray) -> float:
    following = _following(polygon)
    return float(polygon[:, 0] @ following[:, 1] - polygon[:, 1] @ following[:, 0]) / 2


def _holders(polygons: list[np.ndarray]) -> list[list[int]]:
    """For each polygon, from largest to smallest, those that it lies directly within."""
    areas = np.abs(list(map(_signed_area, polygons)))
    lows, highs = (np.array([end(polygon, axis=0) for polygon in polygons]) for end in (np.min, np.max))
    within: list[list[int]] = []
    for polygon, area, low, high in zip(polygons, areas, lows, highs, strict=True):
        slack = (high - low) / 10
        larger = (_SMALLER * areas > area) & (lows <= low + slack).all(axis=1) & (highs >= high - slack).all(axis=1)
        within.append([index for index in np.flatnonzero(larger).tolist() if _is_within(polygon, polygons[index])])
    return [[index for index in own if not any(index in within[other] for other in own)] for own in within]


def _is_within(inner: np.ndarray, outer: np.ndarray) -> bool:
    low, step = inner.min(axis=0), np.maximum(np.ptp(inner, axis=0), 1e-6) / _LATTICE
    box = np.zeros(2, int), np.full(2, _LATTICE)
    mine, theirs = (_even_odd([(polygon - low) / step - 0.5], *box) for polygon in (inner, outer))
    return bool(np.count_nonzero(mine & theirs) >= _NESTED * np.count_nonzero(mine))


def trace(masks: Sequence[np.ndarray]) -> list[list[np.ndarray]]:
    """For each 2D mask, smooth (n, 2) polygons, holes included, whose even-odd fill is the mask."""
    from skimage.measure import find_contours

    traced = [[contour[:-1] - 1 for contour in find_contours(np.pad(mask, 1), 0.5)] for mask in masks]
    long = [polygon for polygons in traced for polygon in polygons if len(polygon) >= _FEWEST_TO_SMOOTH]
    batches = np.cumsum([len(polygon) for polygon in long]) // _BATCH_POINTS
    for _, batch in groupby(zip(batches, long, strict=True), key=lambda pair: pair[0]):
        _smooth([polygon for _, polygon in batch])
    return traced


def with_keyholes(polygons: list[np.ndarray]) -> list[np.ndarray]:
    """One mask's polygons from `trace`, with each hole joined to its outline by a channel of no width."""
    areas = list(map(_signed_area, polygons))
    outward = max(areas, key=abs, default=0.0)
    joined = dict(enumerate(polygons))
    for index in (index for index, area in enumerate(areas) if area * outward < 0):
        # From the hole's first crossing of a row, the way back along the row is inside the mask up to another polygon.
        hole = joined.pop(index)
        row = np.ceil(polygons[index][:, 1].min()) + _CHANNEL_OFFSET
        start, own_edge = min(_crossings(hole, row))
        earlier = ((at, edge, key) for key, one in joined.items() for at, edge in _crossings(one, row) if at < start)
        end, edge, key = max(earlier)
        mouth, foot = [[end, row]], [[start, row]]
        around = np.roll(hole, -own_edge - 1, axis=0)
        joined[key] = np.concatenate(
            [joined[key][: edge + 1], mouth, foot, around, foot, mouth, joined[key][edge + 1 :]]
        )
    return list(joined.values())


def _crossings(polygon: np.ndarray, row: float) -> list[tuple[float, int]]:
    """Where the polygon crosses a row, and with which edge."""
    following = _following(polygon)
    edges = np.flatnonzero((polygon[:, 1] > row) != (following[:, 1] > row))
    start, run = polygon[edges], following[edges] - polygon[edges]
    return list(zip((start[:, 0] + (row - start[:, 1]) * run[:, 0] / run[:, 1]).tolist(), edges.tolist(), strict=True))


def _smooth(polygons: list[np.ndarray]) -> None:
    """In place. Each vertex lies between a centre inside and one outside; sliding it there keeps the fill."""
    ends = np.cumsum([len(polygon) for polygon in polygons])
    starts, traced = np.append(0, ends[:-1]), np.concatenate(polygons)
    before, after = np.arange(-1, ends[-1] - 1), np.arange(1, ends[-1] + 1)
    before[starts], after[ends - 1] = ends - 1, starts
    slack = np.where(traced.T % 1, 0.5 - _MARGIN, 0).astype(np.float32, order="C")
    steps, shifts = (traced[after] - traced).T.astype(np.float32, order="C"), np.zeros_like(slack)
    for _ in range(_ROUNDS):
        # Evening out the curvature, rather than removing it, does not shrink the outline.
        edges = steps + shifts.take(after, axis=1) - shifts
        ahead = np.sqrt(edges[0] ** 2 + edges[1] ** 2)
        behind, tangents = ahead[before], edges / ahead
        curvature = (tangents - tangents.take(before, axis=1)) / (ahead + behind)
        excess = curvature - (curvature.take(before, axis=1) + curvature.take(after, axis=1)) / 2
        shifts = np.minimum(np.maximum(shifts + 0.4 * ahead * behind * excess, -slack), slack)
    for polygon, start in zip(polygons, starts, strict=True):
        polygon += shifts.T[start : start + len(polygon)]
