"""A tube's mask made solid, and the outlines that planes cut from it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid, Volume, corners
from fastseg.geometry.curves import frames, unit
from fastseg.geometry.surfaces import slice_axis
from fastseg.kernels.sections import cast_rays, fill_holes, inscribe_discs, open_outlines, sample_mask

ELONGATED = 1.5  # the ratio of a shape's two largest spreads from which it has a direction; not tuned


def spreads(segment: Segment, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """A mask's principal variances (3,) in mm², smallest first, and their directions in the array's axes as columns."""
    strides = np.maximum(np.array(segment.inside.shape) // 32, 1)
    points = (
        np.argwhere(segment.inside[tuple(slice(None, None, stride) for stride in strides)]) * strides * grid.spacing
    )
    scatter = np.cov(points.T, bias=True) if len(points) > 1 else 0
    return np.linalg.eigh(scatter + np.diag(grid.spacing**2 / 12))


def tube_axis(segment: Segment, grid: Grid) -> int:
    """The array axis across a tube's slices: the scan's own, unless the tube clearly runs along another."""
    own = slice_axis(grid)
    variances, directions = spreads(segment, grid)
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
    volume_mm3: float

    @classmethod
    def of(cls, segment: Segment, grid: Grid, axis: int) -> Solid:
        box = tuple(slice(part.start - 1, part.stop + 1) for part in segment.box)
        order = [axis, *(other for other in (2, 1, 0) if other != axis)]
        mask = np.ascontiguousarray(segment.within(box).transpose(order)).view(np.uint8)
        fill_holes(mask)
        turned = Grid(mask.shape, grid.crop(box).affine[:, [*order, 3]])
        return cls(mask, turned, np.count_nonzero(mask) * grid.voxel_ml * 1000)

    @property
    def slice_normal(self) -> np.ndarray:
        return unit(np.cross(self.grid.affine[:3, 1], self.grid.affine[:3, 2]))

    def in_cubes(self, step: float) -> Volume:
        """The mask in cubic voxels of `step` mm, with a margin of zeros."""
        axes = np.linalg.qr(self.grid.affine[:3, 2::-1])[0][:, ::-1]
        extent = self.grid.to_patient(corners(np.zeros(3), np.subtract(self.mask.shape, 1))) @ axes
        shape = np.ceil(np.ptp(extent, axis=0) / step).astype(int) // 2 * 2 + 3
        affine = np.eye(4)
        affine[:3] = np.column_stack([axes * step, axes @ (extent.mean(axis=0) - step * (shape - 1) / 2)])
        sampled = np.empty(shape, np.uint8)
        sample_mask(self.mask, np.linalg.inv(self.grid.affine) @ affine, sampled)
        return Volume(sampled.view(bool), affine)

    def holds(self, points: np.ndarray) -> np.ndarray:
        return self.reach(points, np.broadcast_to(self.slice_normal, (len(points), 1, 3)))[:, 0] > 0

    def reach(self, origins: np.ndarray, directions: np.ndarray) -> np.ndarray:
        """Millimetres from `origins` (n, 3) to the border along unit `directions` (n, rays, 3); zero from outside."""
        stride = 1.5 * self.grid.spacing.min()
        steps = directions @ (stride * np.linalg.inv(self.grid.affine[:3, :3]).T)
        lengths = np.empty(steps.shape[:2])
        cast_rays(self.mask, self.grid.to_voxels(origins), np.ascontiguousarray(steps), lengths)
        return lengths * stride

    def cut(self, origins: np.ndarray, normals: np.ndarray, rays: int) -> Sections:
        """The outlines in the planes through `origins` (n, 3) with unit `normals` (n, 3)."""
        planes = frames(normals)
        # The staircase is as coarse as the voxels look in the plane.
        seen = np.sqrt(np.maximum(self.grid.spacing**2 - (normals @ self.grid.affine[:3, :3]) ** 2, 0)).max(axis=1)
        return Sections(origins, planes, self.reach(origins, circle(rays) @ planes), seen)


@dataclass(frozen=True, eq=False)
class Sections:
    """Outlines in a row of planes, each as the lengths of evenly spread rays from an origin. Lengths are in mm."""

    origins: np.ndarray  # (n, 3)
    planes: np.ndarray  # (n, 2, 3): two unit vectors in each plane
    radii: np.ndarray  # (n, rays)
    voxel_mm: np.ndarray  # (n,): how large the voxels look in each plane

    @property
    def fan(self) -> np.ndarray:
        return circle(self.radii.shape[1])

    def walls(self) -> np.ndarray:
        """Where the rays end, (n, rays, 3) in RAS."""
        return self.origins[:, None] + self.radii[..., None] * (self.fan @ self.planes)

    def areas(self) -> np.ndarray:
        return np.pi * (self.radii**2).mean(axis=1)

    def centroids(self) -> np.ndarray:
        offsets = 2 / 3 * self.radii**3 @ self.fan / ((self.radii**2).sum(axis=1, keepdims=True) + 1e-12)
        return self.origins + (offsets[:, None] @ self.planes)[:, 0]

    def widths(self) -> np.ndarray:
        """The largest caliper width of each outline."""
        rays = self.radii.shape[1]
        cosines = (self.fan @ circle(2 * rays)[:rays].T).astype(np.float32)
        shadows = self.radii.T.astype(np.float32)[..., None] * cosines[:, None]
        return np.ptp(shadows, axis=0).max(axis=1).astype(np.float64)

    def inscribed(self) -> np.ndarray:
        """The radius of the largest disc round each origin that fits in its outline."""
        discs = np.empty(len(self.radii))
        inscribe_discs(self.radii[..., None] * self.fan, circle(16), discs)
        return discs

    def opened(self, discs: np.ndarray) -> Sections:
        """Without the spikes and lobes that discs of these radii (n,) cannot enter. The staircase stays."""
        opened = np.empty_like(self.radii)
        open_outlines(self.radii, self.fan, np.minimum(discs, self.radii.min(axis=1)), opened)
        return replace(self, radii=np.where(self.radii - opened > self.voxel_mm[:, None], opened, self.radii))


def circle(count: int) -> np.ndarray:
    """Unit vectors (count, 2), evenly spread."""
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.cos(angles), np.sin(angles)])
