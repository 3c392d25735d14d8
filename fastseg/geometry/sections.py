"""A tube's mask made solid, and the outlines that planes cut from it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid
from fastseg.geometry.surfaces import slice_axis
from fastseg.kernels.sections import cast_rays, fill_slices

ELONGATED = 1.5  # the ratio of a shape's two largest spreads, from which its direction is taken as known


def tube_axis(segment: Segment, grid: Grid) -> int:
    """The array axis across a tube's slices: the scan's own, unless the tube clearly runs along another."""
    own = slice_axis(grid)
    strides = np.maximum(np.array(segment.inside.shape) // 16, 1)
    indices = np.argwhere(segment.inside[tuple(slice(None, None, stride) for stride in strides)]) * strides
    if len(indices) < 4:
        return own
    variances, directions = np.linalg.eigh(np.cov((indices * grid.spacing).T))
    if variances[2] > ELONGATED**2 * variances[1]:
        cosines = np.abs(directions[:, 2])
        sliced = np.ptp(grid.spacing) > 0.01 * grid.spacing.max() or segment.inside.shape[own] == grid.shape[own]
        cosines[own] *= 2.0 if sliced else 1.1  # up to a tilt of 63°, or of 48° where the slices are a guess
        return int(cosines.argmax())
    # A stubby tube shows its direction by its two flat ends.
    layers = [np.moveaxis(segment.inside, axis, 0) for axis in range(3)]
    bluntness = np.array([np.sqrt(layer[0].mean() * layer[-1].mean()) for layer in layers])
    return int(bluntness.argmax()) if bluntness.max() > max(2 * bluntness[own], 0.06) else own


@dataclass(frozen=True, eq=False)
class Solid:
    """A mask with its holes filled and a margin of zeros, turned so that slices lie along the first axis."""

    mask: np.ndarray
    grid: Grid
    areas: np.ndarray  # voxels in each slice
    centroids: np.ndarray  # (slices, 3) in RAS mm; arbitrary for an empty slice
    radius: float  # mm, of a circle as large as the typical slice

    @classmethod
    def of(cls, segment: Segment, grid: Grid, axis: int) -> Solid:
        box = tuple(slice(part.start - 1, part.stop + 1) for part in segment.box)
        order = [axis, *(other for other in (2, 1, 0) if other != axis)]
        mask = np.ascontiguousarray(segment.within(box).transpose(order)).view(np.uint8)
        turned = Grid(mask.shape, grid.crop(box).affine[:, [*order, 3]])
        moments = np.empty((len(mask), 3))
        fill_slices(mask, moments)
        areas = moments[:, 0]
        centroids = np.column_stack([np.arange(len(mask)), moments[:, 1:] / np.maximum(areas, 1)[:, None]])
        radius = np.sqrt(np.average(areas, weights=areas) * turned.spacing[1:].prod() / np.pi)
        return cls(mask, turned, areas, turned.to_patient(centroids), float(radius))

    @property
    def slice_normal(self) -> np.ndarray:
        return unit(np.cross(self.grid.affine[:3, 1], self.grid.affine[:3, 2]))

    def holds(self, points: np.ndarray) -> np.ndarray:
        return self.reach(points, np.broadcast_to(self.slice_normal, (len(points), 1, 3)))[:, 0] > 0

    def reach(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Millimetres from `origins` (n, 3) to the border along unit `directions` (n, rays, 3); zero from outside."""
        stride = self.radius / 5
        steps = directions @ (stride * np.linalg.inv(self.grid.affine[:3, :3]).T)
        lengths = np.empty(steps.shape[:2])
        cast_rays(self.mask, self.grid.to_voxels(origins), np.ascontiguousarray(steps), lengths)
        return lengths * stride

    def cut(self, origins: np.ndarray, normals: np.ndarray, rays: int) -> Sections:
        """The outlines in the planes through `origins` (n, 3) with unit `normals` (n, 3)."""
        # Each plane's first axis is the last one's, projected, so that a ray has the same neighbours all along.
        first = np.empty_like(origins)
        carried = min(self.grid.affine[:3, :3].T / self.grid.spacing[:, None], key=lambda axis: abs(axis @ normals[0]))
        for index, normal in enumerate(normals):
            carried = carried - (carried @ normal) * normal + 1e-12
            first[index] = carried = carried / np.sqrt(carried @ carried)
        planes = np.stack([first, np.cross(normals, first)], axis=1)
        fan = circle(rays)
        return Sections(origins, planes, self.reach(origins, fan @ planes)[..., None] * fan)


@dataclass(frozen=True, eq=False)
class Sections:
    origins: np.ndarray  # (n, 3)
    planes: np.ndarray  # (n, 2, 3): two unit vectors in each plane
    outlines: np.ndarray  # (n, rays, 2) in mm along those vectors

    def _wedges(self) -> tuple[np.ndarray, np.ndarray]:
        here, following = self.outlines, np.roll(self.outlines, -1, axis=1)
        return (here[..., 0] * following[..., 1] - here[..., 1] * following[..., 0]) / 2, (here + following) / 3

    def areas(self) -> np.ndarray:
        return self._wedges()[0].sum(axis=1)

    def centroids(self) -> np.ndarray:
        areas, centres = self._wedges()
        shares = areas / (areas.sum(axis=1, keepdims=True) + 1e-12)
        return self.origins + (shares[:, None] @ centres @ self.planes)[:, 0]


def circle(count: int) -> np.ndarray:
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.cos(angles), np.sin(angles)])


def unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-300)
