"""The rough route between clicks: the cheapest way that keeps deep inside whatever looks like the clicked lumen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.asm.grey_values import filled
from fastseg.core.checks import check_settings
from fastseg.core.volume import Volume
from fastseg.geometry.curves import arc_length, resampled
from fastseg.geometry.routes import cheapest_routes
from fastseg.kernels.coarse import corner_means

NEIGHBOURHOOD = np.indices((3, 3, 3)).reshape(3, -1).T - 1
RANGES = {
    **dict.fromkeys(
        ("step", "margin", "shallowest", "tolerance", "noise_tolerance", "edge", "brighter", "dearest"), (0.01, 100)
    ),
    "deepest": (1, 8),
    "background_hu": (-1000, 1000),
    "most_voxels": (1000, 10**7),
}


@dataclass(frozen=True)
class RouteRules:
    """The numbers that decide a route. They were tuned on synthetic vessels, and checked on three real aortas."""

    step: float = 0.135  # of the coarse grid, in typical radii
    margin: float = 10.0  # how far beyond the clicks a route may go, in typical radii
    deepest: int = 3  # in steps: any greater depth is as good
    shallowest: float = 0.1  # in steps: the depth that an edge counts as
    tolerance: float = 0.22  # grey values this near the clicks' are lumen, as a share of its contrast to the background
    noise_tolerance: float = 3.5  # or in standard deviations of the noise, if that is more
    edge: float = 0.7  # a step in grey value of so many tolerances is an edge
    brighter: float = 1.5  # brighter values get this much more tolerance
    dearest: float = 4.0  # a voxel costs as many edges as it is tolerances unlike the lumen, up to this
    background_hu: float = -100.0  # in CT, contrast is taken against fat

    most_voxels: int = 1_500_000  # a longer route gets a coarser grid

    def __post_init__(self) -> None:
        check_settings(self, {}, RANGES)


def _coarse(image: Volume, points: np.ndarray, step: float, margin: float, most: int) -> Volume:
    """The scan round `points`, in cubic voxels about `step` mm wide."""
    box = image.grid.box_around(points, margin)
    extents = np.array([part.stop - part.start for part in box]) * image.spacing
    strides = max(step, (extents.prod() / most) ** (1 / 3)) / image.spacing
    pairs, affine = [], np.diag([*strides, 1.0])
    for axis, (part, stride) in enumerate(zip(box, strides, strict=True)):
        count = max(round((part.stop - part.start) / stride), 1)
        centres = (part.start + part.stop - 1) / 2 + stride * (np.arange(count) - (count - 1) / 2)
        picks = np.rint(centres[:, None] + np.array([-1, 1]) * max(stride / 4, 0.26))
        pairs.append(np.clip(picks, part.start, part.stop - 1).astype(np.int64))
        affine[axis, 3] = centres[0]
    # Of equally cheap routes, the same must win for any order of the scan's axes.
    coarse = Volume(corner_means(image.array, *pairs), image.affine @ affine).aligned_to(np.eye(3))
    return Volume(filled(np.ascontiguousarray(coarse.array)), coarse.affine)


def _seed(coarse: Volume, candidates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of RAS `candidates`, the voxel that lies most surely in something bright, and the grey values round it."""
    last = np.array(coarse.shape) - 1
    voxels = np.clip(np.rint(coarse.grid.to_voxels(candidates)).astype(int), 0, last)
    around = coarse.array[tuple(np.clip(voxels[:, None] + NEIGHBOURHOOD, 0, last).T)].T
    best = np.sort(around, axis=1)[:, len(NEIGHBOURHOOD) // 4].argmax()
    return voxels[best], around[best]


def _depths(inside: np.ndarray, deepest: int) -> np.ndarray:
    """The squared distance in voxels to the nearest voxel that is not `inside`, up to `deepest` squared."""
    squares = inside * np.uint8(deepest**2)
    for axis in range(3):
        before = np.moveaxis(squares.copy(), axis, 0)
        after = np.moveaxis(squares, axis, 0)
        for shift in range(1, deepest):
            further = before + np.uint8(shift**2)
            np.minimum(after[shift:], further[:-shift], out=after[shift:])
            np.minimum(after[:-shift], further[shift:], out=after[:-shift])
    return squares


class Terrain:
    """What a step costs anywhere near some marks, each of which is given as the points (n, 3) that it covers."""

    def __init__(self, image: Volume, marks: Sequence[np.ndarray], radius: float, modality: str, rules: RouteRules):
        coarse = _coarse(image, np.vstack(marks), rules.step * radius, rules.margin * radius, rules.most_voxels)
        self.grid, self.step, values = coarse.grid, float(coarse.spacing[0]), coarse.array
        near = np.vstack([np.zeros(3), self.step * NEIGHBOURHOOD])
        self.seeds, around = zip(
            *(_seed(coarse, mark + near if len(mark) == 1 else mark) for mark in marks), strict=True
        )
        levels = np.median(around, axis=1)
        if modality == "ct":
            contrast = levels.mean() - rules.background_hu
        else:
            contrast = np.abs(
                np.percentile(values[self.grid.box_around(np.vstack(marks), 2 * radius)], [10, 90]) - levels.mean()
            ).max()
        noise = 1.48 * np.median(np.abs(around - levels[:, None]))
        tolerance = np.float32(max(rules.tolerance * abs(contrast), rules.noise_tolerance * noise, 1e-20))
        excess = np.maximum(levels.min() - values, (values - levels.max()) / rules.brighter) / tolerance
        self._alike, inside = excess < 1, excess < 1
        for axis in range(3):
            rows, flags = np.moveaxis(values, axis, 0), np.moveaxis(inside, axis, 0)
            rise = rows[1:] - rows[:-1]
            flags[:-1] &= rise < rules.edge * tolerance  # the darker side of an edge is wall
            flags[1:] &= rise > -rules.edge * tolerance
        by_depth = (rules.shallowest + np.sqrt(np.arange(256, dtype=np.float32))) ** -2
        self.costs = by_depth.astype(np.float32)[_depths(inside, rules.deepest)] * np.clip(excess, 1, rules.dearest)

    def in_lumen(self, way: np.ndarray, reach: float) -> np.ndarray:
        """The points of a way, less those where it leaves the lumen for no more than `reach` mm on either side."""
        alike, along = self._alike[tuple(np.rint(self.grid.to_voxels(way)).astype(int).T)], arc_length(way)
        return way[alike | ~(np.abs(along[:, None] - along[alike]) < reach).any(axis=1)]

    def avoid(self, points: np.ndarray, reach: float) -> None:
        """Make routes keep `reach` mm away from RAS `points`, if they can."""
        for point in points:
            self.costs[self.grid.box_around(point, reach)] += self.costs.max()

    def favour(self, lines: Sequence[np.ndarray]) -> None:
        """Make RAS lines (n, 3) by far the cheapest ways."""
        points = np.vstack([resampled(line, int(2 * arc_length(line)[-1] / self.step) + 2) for line in lines])
        voxels = np.rint(self.grid.to_voxels(points)).astype(int)
        self.costs[tuple(voxels[((voxels >= 0) & (voxels < self.grid.shape)).all(axis=1)].T)] = self.costs.min() / 10

    def routes_from_first(self) -> list[np.ndarray]:
        """Join the marks into a tree, each in turn to the tree so far, and give the RAS way (n, 3) to each."""
        seeds = np.array(self.seeds)
        ways, waiting = {0: seeds[:1]}, list(range(1, len(seeds)))
        while waiting:
            tree = np.vstack(list(ways.values()))
            nearest = waiting[np.linalg.norm(seeds[waiting, None] - tree, axis=2).min(axis=1).argmin()]
            routes = cheapest_routes(self.costs, self.step, tree, seeds[nearest])
            joining = waiting.pop(routes.totals[tuple(seeds[waiting].T)].argmin())
            spur = routes.to(seeds[joining])
            way, at = next((way, at) for way in ways.values() for at in np.flatnonzero((way == spur[0]).all(axis=1)))
            ways[joining] = np.vstack([way[:at], spur])
        return [self.grid.to_patient(ways[index]) for index in range(len(seeds))]
