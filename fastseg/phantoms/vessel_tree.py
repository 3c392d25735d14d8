"""Synthetic masks of an aorta with its iliac and side branches, with sacs anywhere, whose true diameters are known."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.volume import Grid, Volume
from fastseg.geometry.curves import unit

STEP_MM = 1.0


@dataclass(frozen=True, eq=False)
class Artery:
    """A union of balls: `points` (n, 3) in RAS mm, and `radii` (n,)."""

    points: np.ndarray
    radii: np.ndarray


def random_arteries(seed: int) -> list[Artery]:
    """A winding aorta, two iliacs and up to three side branches, with up to three sacs on the first three."""
    rng = np.random.default_rng(seed)

    def artery(start: np.ndarray, heading: np.ndarray, length: float, radius: float, winding: float) -> Artery:
        along = np.arange(0, length, STEP_MM)[:, None]
        waves = rng.normal(0, winding, 3) * np.sin(2 * np.pi * along / rng.uniform(90, 220, 3))
        points = start + np.cumsum(STEP_MM * unit(heading + waves), axis=0)
        return Artery(points, radius * np.linspace(1, rng.uniform(0.85, 1), len(points)))

    def heading(tilt: float, turn: float) -> np.ndarray:
        tilt, turn = np.radians([tilt, turn])
        return np.array([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), -np.cos(tilt)])

    radius, turn = rng.uniform(9, 13), rng.uniform(0, 360)
    aorta = artery(np.zeros(3), heading(rng.uniform(0, 20), rng.uniform(0, 360)), rng.uniform(90, 170), radius, 0.3)
    arteries = [aorta]
    for side in (0, 180):
        course = heading(rng.uniform(15, 50), turn + side + rng.uniform(-25, 25))
        arteries.append(artery(aorta.points[-1], course, rng.uniform(50, 110), radius * rng.uniform(0.45, 0.75), 0.2))
    for _ in range(rng.integers(4)):
        course, start = heading(rng.uniform(40, 100), rng.uniform(0, 360)), rng.choice(aorta.points[20:-20])
        arteries.append(artery(start, course, rng.uniform(40, 70), rng.uniform(2, 4), 0.2))
    for index in rng.choice(3, rng.integers(4), replace=False):
        radii, peak = arteries[index].radii, rng.uniform(*((15, 38) if index == 0 else (10, 22)))
        at, spread = rng.integers(len(radii)), peak * rng.uniform(0.6, 1.3) / STEP_MM
        radii += max(peak - radii[at], 0) * np.exp(-(((np.arange(len(radii)) - at) / spread) ** 2) / 2)
    return arteries


def draw_arteries(arteries: list[Artery], spacing: tuple[float, float, float], *, cut: bool) -> Volume:
    """The mask. With `cut`, the scan ends within the aorta and within the longer iliac."""
    low = np.min([(one.points - one.radii[:, None]).min(axis=0) for one in arteries], axis=0) - 3
    high = np.max([(one.points + one.radii[:, None]).max(axis=0) for one in arteries], axis=0) + 3
    if cut:
        low[2], high[2] = min(one.points[-1, 2] for one in arteries), arteries[0].points[0, 2] + spacing[2]
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = low
    mask = np.zeros(np.ceil((high - low) / spacing).astype(int), bool)
    grid = Grid(mask.shape, affine)
    for one in arteries:
        for point, radius in zip(one.points, one.radii, strict=True):
            box = grid.box_around(point, radius)
            x, y, z = (
                (indices * step + start).astype(np.float32) ** 2
                for indices, step, start in zip(np.ogrid[box], spacing, low - point, strict=True)
            )
            mask[box] |= x + y <= np.float32(radius**2) - z
    return Volume(mask, affine)


def vessel_tree(seed: int) -> tuple[Volume, float]:
    """A random tree in random voxels, with round or cut ends, and its largest diameter in mm."""
    arteries, rng = random_arteries(seed), np.random.default_rng([seed, 1])
    pixel, thickness, cut = rng.uniform(0.6, 1.0), rng.choice([0.8, 1, 1.5, 2, 3]), bool(rng.integers(2))
    mask = draw_arteries(arteries, (pixel, pixel, thickness), cut=cut)
    return mask, 2 * max(float(one.radii.max()) for one in arteries)
