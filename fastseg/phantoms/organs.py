"""A synthetic body with any number of lumpy organs on a lattice, for trying sizes and poses that the head lacks."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from fastseg.core.segmentation import Case, Segment, Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import lattice_points

PITCH_MM = 16.0  # between the organs' centres
RADIUS_MM = 6.0


def organs(seed: int, count: int = 2, *, turn_degrees: float = 0.0, spacing: float = 2.0) -> Case:
    """One subject, on no fixed grey scale. Its organs fill the first places of a lattice, and differ in brightness.

    Parameters
    ----------
    seed : int
        Fixes the anatomy and the noise.
    count : int
        The number of organs, named `organ_1` and so on.
    turn_degrees : float
        The subject's turn about the axis from feet to head.
    spacing : float
        The voxel's side in millimetres.
    """
    rng, side = np.random.default_rng([seed, 1998]), max(int(np.ceil(np.cbrt(count))), 2)
    size = int((side + 2.5) * PITCH_MM / spacing)
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = -(size - 1) / 2 * spacing
    grid = Grid((size,) * 3, affine)
    turn = Rotation.from_rotvec(np.add(rng.normal(0, 3, 3), [0, 0, turn_degrees]), degrees=True).as_matrix()
    points = (lattice_points(affine, grid.shape) + rng.normal(0, 2, 3)) @ turn
    points += np.sin(points @ rng.normal(0, 0.1, (3, 4)) + rng.uniform(0, 7, 4)) @ rng.normal(0, 0.6, (4, 3))
    points = points.astype(np.float32).reshape(*grid.shape, 3)
    image = 100.0 * ((points**4).sum(axis=3) < ((side / 2 + 0.8) * PITCH_MM) ** 4)
    segments = []
    for index in range(count):
        centre = (np.array(np.unravel_index(index, (side,) * 3, order="F")) - (side - 1) / 2) * PITCH_MM
        radii = RADIUS_MM * np.exp(rng.normal(0, 0.06, 3)) * (1 - 0.2 * (index % 2))
        inside = (((points - centre) / radii) ** 2).sum(axis=3) < 1
        image[inside] = 160 + 45 * (index % 5)
        segments.append(Segment.from_mask(Structure(f"organ_{index + 1}", index + 1), inside))
    image = np.abs(image + rng.normal(0, 8, grid.shape)).astype(np.float32)
    return Case(f"organs_{seed:03d}", Volume(image, affine), Segmentation(grid, tuple(segments)))
