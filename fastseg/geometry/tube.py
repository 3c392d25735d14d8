"""Diameters along a tube, in its slices and perpendicular to its centre line."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid
from fastseg.geometry.centre_line import arc_length, centre_line
from fastseg.geometry.sections import Sections, Solid, circle, tube_axis

RAYS = 64
_COSINES = (circle(RAYS) @ circle(2 * RAYS)[:RAYS].T).astype(np.float32)  # between rays and caliper directions


@dataclass(frozen=True, eq=False)
class Diameters:
    """The largest width (mm) of the section at each point of the centre line, and where it peaks."""

    profile_mm: np.ndarray
    largest_mm: float
    along_mm: float
    position: np.ndarray  # RAS mm, on the centre line
    slice_index: int  # along the tube's array axis


@dataclass(frozen=True, eq=False)
class Tube:
    axis: int  # the array axis across the slices
    centre_line: np.ndarray  # (n, 3) in RAS mm, from the superior, anterior or right end
    along_mm: np.ndarray  # (n,) from the first point
    length_mm: float
    perpendicular: Diameters
    in_slice: Diameters
    is_tubular: bool  # whether the sections are roughly round, and hold most of the mask


def measure_tube(segment: Segment, grid: Grid, axis: int | None = None) -> Tube:
    """Measure a mask that is not empty. Holes count as part of it, so a wall may be drawn as a ring."""
    if axis not in (None, 0, 1, 2):
        raise InputError(f"the axis must be 0, 1 or 2, not {axis}")
    axis = tube_axis(segment, grid) if axis is None else axis
    solid = Solid.of(segment, grid, axis)
    points, tangents = centre_line(solid)
    course = points[-1] - points[0]
    if course[np.abs(course).argmax()] > 0:
        points, tangents = points[::-1].copy(), -tangents[::-1]
    along = arc_length(points)
    to_faces = solid.reach(points[[0, -1]], np.stack([-tangents[:1], tangents[-1:]]))

    def diameters(profile: np.ndarray) -> Diameters:
        peak = int(profile.argmax())
        index = int(np.rint(grid.to_voxels(points[peak])[axis]))
        return Diameters(profile, float(profile[peak]), float(along[peak]), points[peak], index)

    across = solid.cut(points, tangents, RAYS)
    widths = _widths(across, along, tangents, solid)
    on_slices = solid.grid.to_voxels(points)
    on_slices[:, 0] = np.rint(on_slices[:, 0])
    normals = np.broadcast_to(solid.slice_normal, points.shape)
    in_slice = _widths(solid.cut(solid.grid.to_patient(on_slices), normals, RAYS), along, normals, solid)

    length, areas = float(along[-1] + to_faces.sum()), across.areas()
    coverage = areas.mean() * length / (solid.areas.sum() * grid.voxel_ml * 1000)
    roundness = areas.sum() / (np.pi / 4 * widths @ widths + 1e-12)
    tubular = bool(coverage > 0.75 and roundness > 0.6)
    return Tube(axis, points, along, length, diameters(widths), diameters(in_slice), tubular)


def _widths(sections: Sections, along: np.ndarray, normals: np.ndarray, solid: Solid) -> np.ndarray:
    """The largest caliper width of each outline, once the voxel staircase is smoothed away."""
    radii = np.linalg.norm(sections.outlines, axis=2)
    # The staircase is as coarse as the voxels look in the plane, and a step is longer on a flatter outline.
    seen = np.sqrt(np.maximum(solid.grid.spacing**2 - (normals @ solid.grid.affine[:3, :3]) ** 2, 0)).max(axis=1)
    angle = np.minimum(np.sqrt(seen / (radii.mean(axis=1) + 1e-9)), 0.3)[:, None]
    around = np.exp(-((np.arange(RAYS // 2 + 1) * angle) ** 2) / 2)
    spread = np.minimum(3 * seen, solid.radius / 2)[:, None]
    window = np.exp(-(((along - along[:, None]) / spread) ** 2) / 2)

    # A ray that leaves through an end of the tube says nothing of its width.
    slices = solid.grid.to_voxels(sections.origins[:, None] + sections.outlines @ sections.planes)[..., 0]
    clear = np.minimum(along, along[-1] - along) >= 1.5 * seen
    trust = 1e-3 + (clear[:, None] & (radii > 0) & (slices > 0.75) & (slices < len(solid.mask) - 1.75))

    def blur(values: np.ndarray) -> np.ndarray:
        return np.fft.irfft(np.fft.rfft(window @ values) * around)

    # Adding back the blurred residual undoes the flattening of bulges.
    smooth = blur(radii * trust) / blur(trust)
    for _ in range(2):
        smooth += blur((radii - smooth) * trust) / window.sum(axis=1, keepdims=True)
    # What exceeds the staircase is shape, and is kept.
    rough = _calipers(radii)
    nearest_clear = np.abs(along - along[:, None] + np.where(clear, 0, 1e6)).argmin(axis=1)
    ceiling = np.maximum(rough, rough[nearest_clear])
    return np.clip(_calipers(smooth), np.maximum(rough - seen, 0), ceiling)


def _calipers(radii: np.ndarray) -> np.ndarray:
    shadows = radii.T.astype(np.float32)[..., None] * _COSINES[:, None]
    return np.ptp(shadows, axis=0).max(axis=1).astype(np.float64)
