"""The stretch of a tube that two scans both cover, found by aligning their centre lines.

The weights were set by reasoning, and checked on the synthetic trees of the tests.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid
from fastseg.geometry.balls import nearest_ball
from fastseg.geometry.curves import arc_length, interpolated
from fastseg.geometry.procrustes import Similarity
from fastseg.geometry.tube import Tube

STEP_MM = 1.0
ROUTES = 3  # of each tree are tried, since either iliac may be the longer one
LEAST_SHARE = 0.3  # of the shorter route, that must overlap the other
UPRIGHT_MM = 4.0  # the size of a cross of points that keeps a straight tube from spinning
LINE_MM, GROWTH_MM, TURN = 1.5, 10.0, 0.5  # what is usual between two visits; the last in radians
BLOCK_MM = 3.0


@dataclass(frozen=True, eq=False)
class Stretch:
    """The part of `tube` that `other` covers too, once moved by `to_other`."""

    tube: Tube
    other: Tube
    to_other: Similarity

    def holds(self, points: np.ndarray, near: np.ndarray | None = None) -> np.ndarray:
        """Which RAS points (n, 3) lie in the stretch. `near` (n,) may number groups of close points, to save time."""
        centres, radii = _balls(self.tube)
        others, other_radii = _balls(self.other)
        match, gaps = nearest_ball(self.to_other.apply(centres), others, 0 * other_radii)
        firsts, groups = np.unique(np.arange(len(points)) if near is None else near, True, True)[1:]
        owners = nearest_ball(points[firsts], centres, radii)[0][groups]
        held = (gaps < radii + other_radii[match])[owners]
        for end, normal in self.other.ends:
            distances = np.linalg.norm(others - end, axis=1)
            at_end = (distances[match] < 2.5 * other_radii[distances.argsort()[:10]].max())[owners]
            held[at_end] &= (self.to_other.apply(points[at_end]) - end) @ normal < 0
        return held

    def of(self, segment: Segment, grid: Grid) -> Segment:
        """The voxels of a mask in the tube's scan that lie in the stretch."""
        crop, voxels = grid.crop(segment.box), np.argwhere(segment.inside)
        blocks = voxels // np.maximum(BLOCK_MM // grid.spacing, 1).astype(int)
        inside = np.zeros(segment.inside.shape, bool)
        if len(voxels):
            inside[segment.inside] = self.holds(crop.to_patient(voxels), np.ravel_multi_index(blocks.T, inside.shape))
        return Segment.from_mask(segment.structure, inside, [part.start for part in segment.box])

    def sizes(self, tube: Tube) -> tuple[float, float, float]:
        """Within it, a tube's largest perpendicular and in-slice diameters and its branches' length, in mm."""
        across = in_slice = length = 0.0
        for branch in tube.branches:
            held = self.holds(branch.centre_line)
            across = max(across, (branch.perpendicular.profile_mm * (held & branch.perpendicular.counted)).max())
            in_slice = max(in_slice, (branch.in_slice.profile_mm * (held & branch.in_slice.counted)).max())
            length += branch.length_mm * held.mean()
        return float(across), float(in_slice), float(length)


def common_stretch(first: Tube, later: Tube) -> tuple[Stretch, Stretch]:
    """What two scans of one tube have in common, in each of them. They need not share their coordinates."""
    tried = (_slide(one, other[::way]) for one, other, way in product(_routes(first), _routes(later), (1, -1)))
    motion = min(tried, key=lambda found: found[0])[1]
    return Stretch(first, later, motion), Stretch(later, first, motion.inverse())


def _balls(tube: Tube) -> tuple[np.ndarray, np.ndarray]:
    radii = np.concatenate([branch.perpendicular.profile_mm for branch in tube.branches]) / 2
    return np.vstack([branch.centre_line for branch in tube.branches]), radii


def _routes(tube: Tube) -> list[np.ndarray]:
    """The widest routes from a root to an end, as even rows of position and diameter."""
    routes = []
    for leaf in set(range(len(tube.branches))) - {branch.parent for branch in tube.branches}:
        rows = np.vstack([np.column_stack([b.centre_line, b.perpendicular.profile_mm]) for b in tube.route(leaf)])
        along = arc_length(rows[:, :3])
        routes.append(interpolated(np.arange(0, along[-1] + STEP_MM / 2, STEP_MM), along, rows))
    return sorted(routes, key=lambda rows: -(rows[:, 3] ** 2).sum())[:ROUTES]


def _slide(one: np.ndarray, other: np.ndarray) -> tuple[float, Similarity]:
    """Slide one route along another, to where their courses and diameters agree best: the cost, and the motion."""
    shorter, stride = min(len(one), len(other)), len(one) // 100 + 1
    least = int(np.ceil(LEAST_SHARE * shorter))
    shifts = np.arange(least - len(one), len(other) - least + 1)
    facing = np.arange(0, len(one), stride) + shifts[:, None]
    overlap = ((facing >= 0) & (facing < len(other)))[..., None]
    weights = overlap / np.maximum(overlap.sum(axis=1, keepdims=True), 1)
    pairs = np.stack(np.broadcast_arrays(one[::stride], other[np.clip(facing, 0, len(other) - 1)]))
    means = (pairs * weights).sum(axis=2)
    first, second = pairs - means[:, :, None]
    products = (second * weights).transpose(0, 2, 1) @ first
    spreads = (weights * (first**2 + second**2)).sum(axis=1)

    left, _, right = np.linalg.svd(products[:, :3, :3] + UPRIGHT_MM**2 * np.eye(3))
    left[..., 2] *= np.sign(np.linalg.det(left @ right))[:, None]
    turns = left @ right
    moves = means[1, :, :3] - (turns @ means[0, :, :3, None])[..., 0]
    apart = spreads[:, :3].sum(axis=1) - 2 * (turns * products[:, :3, :3]).sum(axis=(1, 2))
    alike = 2 * products[:, 3, 3] / (spreads[:, 3] + 2)  # 1 for the same bulges, 0 for none
    growth, travel = means[1, :, 3] - means[0, :, 3], np.linalg.norm(means[1, :, :3] - means[0, :, :3], axis=1)
    unlike = np.log1p(apart / LINE_MM**2) + (growth / GROWTH_MM) ** 2 + 0.02 * np.log1p(travel)
    unlike += 0.3 * (3 - np.trace(turns, axis1=1, axis2=2)) / TURN**2
    share = np.minimum(overlap.sum(axis=(1, 2)) * stride / shorter, 1)
    # A long overlap is better evidence, but must not pull the answer off the best fit nearby.
    costs = unlike - np.sqrt(share) * (1 + 4 * alike)
    nearby = np.abs(shifts - shifts[costs.argmin()]) * STEP_MM <= 8
    best = np.where(nearby, unlike - 4 * alike - 0.1 * share, np.inf).argmin()
    return float(costs.min()), Similarity(turns[best], moves[best])
