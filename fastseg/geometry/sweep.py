"""A series of planes along a curve: sampling a scan on them, and carrying what is found there back to its voxels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.volume import Grid, Volume
from fastseg.geometry.curves import interpolated, unit
from fastseg.kernels.sweep import fill_rings, sample_planes, voxels_between

SAMPLED_TYPES = tuple(map(np.dtype, (np.int16, np.uint8, np.float32)))
ALIASING_VOXELS = 2.0  # a pixel wider than so many voxels is the mean of four samples
NUDGE = np.array([1.234e-7, 2.345e-7, 3.456e-7])  # in mm; keeps rounding from deciding on which side a voxel lies


def for_sampling(image: Volume) -> Volume:
    """The same scan with its axes in memory order, in a type that the kernels take. It is copied only if it must be."""
    image = image.aligned_to(image.affine[:3, :3] * np.where(np.array(image.array.strides) < 0, -1, 1))
    order = np.argsort(image.array.strides, kind="stable")[::-1]
    dtype = image.array.dtype if image.array.dtype in SAMPLED_TYPES else np.float32
    return Volume(np.ascontiguousarray(image.array.transpose(order), dtype), image.affine[:, [*order, 3]])


@dataclass(frozen=True, eq=False)
class Sweep:
    """Planes in order along a curve, each with its own coordinates (x, y).

    Attributes
    ----------
    origins : (n, 3) array
        The RAS point of (0, 0) in each plane.
    axes : (n, 2, 3) array
        The steps in mm for one unit of x and of y: at right angles, equally long, and with x × y along the curve.
    """

    origins: np.ndarray
    axes: np.ndarray

    def __len__(self) -> int:
        return len(self.origins)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Sweep:
        return Sweep(self.origins[rows], self.axes[rows])

    @property
    def scales(self) -> np.ndarray:
        """The millimetres (n,) in one unit of each plane."""
        return np.linalg.norm(self.axes[:, 0], axis=1)

    @property
    def normals(self) -> np.ndarray:
        return unit(np.cross(self.axes[:, 0], self.axes[:, 1]))

    def at(self, positions: np.ndarray) -> Sweep:
        """The planes at fractional indices."""
        known = np.arange(len(self))
        axes = interpolated(positions, known, self.axes.reshape(-1, 6)).reshape(-1, 2, 3)
        return Sweep(interpolated(positions, known, self.origins), axes)

    def to_patient(self, points: np.ndarray) -> np.ndarray:
        """Points (n, m, 2) in each plane as RAS points (n, m, 3)."""
        return self.origins[:, None] + points @ self.axes

    def to_planes(self, points: np.ndarray) -> np.ndarray:
        """RAS points (n, m, 3), or (m, 3) for all planes, as x, y and height above each plane, in its units."""
        return (points - self.origins[:, None]) @ np.linalg.inv(self._bases())

    def crossings(self, line: np.ndarray) -> np.ndarray:
        """The (x, y) in each plane where a line of close RAS points (m, 3) crosses it, nearest to its origin."""
        places = self.to_planes(line)
        nearest = (np.hypot(places[..., 0], places[..., 1]) + 4 * np.abs(places[..., 2])).argmin(axis=1)
        return places[np.arange(len(self)), nearest, :2]

    def _bases(self) -> np.ndarray:
        return np.concatenate([self.axes, (self.normals * self.scales[:, None])[:, None]], axis=1)

    def sample(self, image: Volume, size: int, pixel: float) -> np.ndarray:
        """Pictures (n, size, size), indexed [y, x] and centred on the origins, of an image from `for_sampling`."""
        steps = pixel * self.axes @ np.linalg.inv(image.affine[:3, :3]).T
        corners = image.grid.to_voxels(self.origins) - (size - 1) / 2 * steps.sum(axis=1)
        taps = np.where(np.abs(steps).max(axis=(1, 2)) > ALIASING_VOXELS, 4, 1)
        out = np.empty((len(self), size, size), np.float32)
        sample_planes(image.array, corners.astype(np.float32), steps.astype(np.float32, order="C"), taps, out)
        return out

    def voxels(self, grid: Grid, reach: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The voxels between the first plane and the last, within `reach` (n,) units of the origins.

        Returns their flat indices in C order, and for each its (fractional plane, y, x).
        """
        inverse, centres = np.linalg.inv(grid.affine[:3, :3]).T, grid.to_voxels(self.origins + NUDGE)
        extents = np.linalg.norm(self.axes @ inverse, axis=1) * reach[:, None]
        low, high = centres - extents, centres + extents
        boxes = np.stack([np.minimum(low[:-1], low[1:]), np.maximum(high[:-1], high[1:]) + 2], axis=1)
        matrices = np.linalg.inv(self._bases() @ inverse).transpose(0, 2, 1)
        to_planes = np.ascontiguousarray(np.concatenate([matrices, -matrices @ centres[..., None]], axis=2))
        return voxels_between(to_planes, np.clip(boxes, 0, grid.shape).astype(np.int64), reach, np.array(grid.shape))


def enclosed(rings: np.ndarray, grid: Grid) -> np.ndarray:
    """The mask on `grid` of the solid through `rings` (n, points, 3) in RAS mm, each anticlockwise about the way on."""
    voxels = grid.to_voxels(rings + NUDGE)
    first, last = (np.broadcast_to(voxels[end].mean(axis=0), voxels[:1].shape) for end in (0, -1))
    turns = np.zeros(grid.shape, np.int8)
    fill_rings(np.concatenate([first, voxels, last]), turns)
    return turns < 0 if np.linalg.det(grid.affine) > 0 else turns > 0
