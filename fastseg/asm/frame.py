"""The two ways to see a scan as a stack of sections across its tube: in its own slices, or along a curve.

Either way a section has a whole number, and contours in it are (x, y), anticlockwise.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.contours import interpolate, outline_of, subdivide
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Box, Grid, Volume
from fastseg.geometry.curves import arc_length
from fastseg.geometry.polygons import fill_stack
from fastseg.geometry.resampling import sample
from fastseg.geometry.sweep import Sweep, enclosed

ANTERIOR, SUPERIOR = np.eye(3)[1:]
UNNAMED = Structure("", 1)
BETWEEN = 8  # a curved frame numbers so many sections for each that was searched, for corrections to lie in

Pictures = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Float32 planes (sections, y, x), the (x, y) of their first pixel, and the steps (2, 2) to the next column and row."""


def slice_normal(grid: Grid, axis: int) -> np.ndarray:
    """The unit normal of the slices across an array axis, positive along its main patient axis."""
    normal = np.linalg.inv(grid.affine[:3, :3])[axis]
    return normal / np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])


@dataclass(frozen=True, eq=False)
class SliceFrame:
    """In `view` the tube runs along the last axis. In its slices, x and y are millimetres and y points forwards."""

    view: Volume
    pixel: np.ndarray  # (2, 2): rows are the steps in (x, y) along the first two axes of the view
    grid: Grid  # of the scan as it came

    @classmethod
    def along(cls, image: Volume, axis: int, direction: np.ndarray, *, reverse: bool = False) -> SliceFrame:
        """Slices across `axis`, numbered along the patient `direction` unless they lie nearly parallel to it."""
        normal = slice_normal(image.grid, axis)
        if (normal @ direction < -0.3) != reverse:
            normal = -normal
        forwards = ANTERIOR if abs(normal @ ANTERIOR) < 0.9 else SUPERIOR
        y = forwards - normal * (normal @ forwards)
        plane = np.column_stack([np.cross(y, normal), y]) / np.linalg.norm(y)
        step = image.affine[:3, axis]
        view = image.aligned_to(np.column_stack([plane, step * np.sign(step @ normal)]))
        return cls(view, view.affine[:3, :2].T @ plane, image.grid)

    def heights(self, slices: np.ndarray) -> np.ndarray:
        """How far along the tube each slice lies from the first."""
        return (slices - slices[0]) * self.view.spacing[2]

    def voxel_widths(self, slices: np.ndarray) -> np.ndarray:
        """About how wide a voxel is in each slice."""
        return np.full(len(slices), self.view.spacing[:2].max())

    def pictures(self, slices: np.ndarray, contours: np.ndarray, margin: float) -> Pictures:
        """The slices, as far as `margin` beyond all `contours`."""
        window = self.window(contours, margin)
        region = self.view.array[window].T
        planes = np.empty((len(slices), *region.shape[1:]), np.float32)
        for plane, index in zip(planes, slices, strict=True):
            plane[:] = region[index]
        return planes, np.array([window[0].start, window[1].start]) @ self.pixel, self.pixel

    def solid(self, contours: np.ndarray, slices: np.ndarray) -> Segment:
        """The mask within `contours`, on the scan's grid and on every slice from the first to the last."""
        contours = subdivide(interpolate(contours, slices, np.arange(slices[0], slices[-1] + 1)))
        return self.filled(contours, int(slices[0]))

    def filled(self, outlines: np.ndarray, first: int) -> Segment:
        """The mask within `outlines` on the slices from `first` on, exactly as they are."""
        box = (*self.window(outlines), slice(first, first + len(outlines)))
        box, mask = _place(Volume(self.fill(outlines, box), self.view.grid.crop(box).affine), self.grid)
        return Segment.from_mask(UNNAMED, mask, [part.start for part in box])

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        return points @ np.linalg.inv(self.pixel)

    def to_patient(self, contours: np.ndarray, slices: np.ndarray) -> np.ndarray:
        heights = np.broadcast_to(slices[:, None, None], (*contours.shape[:2], 1))
        return self.view.grid.to_patient(np.concatenate([self.to_pixels(contours), heights], axis=2))

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Patient points (n, 3) as (x, y) in their nearest slices, and those slices."""
        voxels = self.view.grid.to_voxels(points)
        return voxels[:, :2] @ self.pixel, np.rint(voxels[:, 2]).astype(np.int64)

    def outline(self, plane: np.ndarray, box: Box) -> np.ndarray:
        """The outline in millimetres of a mask that fills one slice of `box`."""
        return (outline_of(plane) + np.array([box[0].start, box[1].start])) @ self.pixel

    def window(self, points: np.ndarray, margin_mm: float = 0.0) -> Box:
        """The two ranges of pixels that cover `points` (..., 2) and a margin: inside the scan, and never empty."""
        pixels, margin = self.to_pixels(points.reshape(-1, 2)), margin_mm / self.view.spacing[:2]
        size = np.array(self.view.shape[:2])
        low = np.clip(np.floor(pixels.min(axis=0) - margin + 1e-3), 0, size - 1).astype(int)
        high = np.clip(np.floor(pixels.max(axis=0) + margin + 1e-3) + 2, low + 1, size).astype(int)
        return slice(int(low[0]), int(high[0])), slice(int(low[1]), int(high[1]))

    def fill(self, contours: np.ndarray, window: Box) -> np.ndarray:
        """Masks of the contours over a window, indexed [x, y, slice]."""
        across, down = window[:2]
        # Traced outlines can pass exactly through pixel centres; the nudge keeps rounding from deciding.
        pixels = self.to_pixels(contours) - [across.start + 1e-4, down.start + 2e-4]
        return fill_stack(pixels, (across.stop - across.start, down.stop - down.start))

    def take(self, part: Volume) -> tuple[Box, np.ndarray]:
        """A crop of the scan's grid as a box of the view."""
        return _place(part, self.view.grid)


@dataclass(frozen=True, eq=False)
class CurvedFrame:
    """Sections across a centre line, each scaled so that the tube has about the model's typical radius in it."""

    image: Volume  # from `for_sampling`
    sweep: Sweep  # every section that has a number
    radius: float  # of the tube in each of them
    step: float  # the width of a pixel
    grid: Grid  # of the scan as it came

    @classmethod
    def across(cls, image: Volume, sweep: Sweep, radius: float, step: float, grid: Grid) -> CurvedFrame:
        """From planes whose unit is the tube's own radius. Plane k becomes section k × `BETWEEN`."""
        dense = sweep.at(np.arange(BETWEEN * (len(sweep) - 1) + 1) / BETWEEN)
        return cls(image, Sweep(dense.origins, dense.axes / radius), radius, step, grid)

    def heights(self, slices: np.ndarray) -> np.ndarray:
        steps = np.diff(arc_length(self.sweep.origins)) / self.sweep.scales[1:] + 1e-9
        along = np.append(0, steps.cumsum())[slices]
        return along - along[0]

    def voxel_widths(self, slices: np.ndarray) -> np.ndarray:
        return np.median(self.grid.spacing) / self.sweep.scales[slices]

    def pictures(self, slices: np.ndarray, contours: np.ndarray, margin: float) -> Pictures:
        # The contours are near the boundary already, so a part of the margin that a search from afar needs will do.
        size = 2 * int(np.ceil((np.abs(contours).max() + margin / 3) / self.step))
        planes = self.sweep[slices].sample(self.image, size, self.step)
        return planes, np.full(2, -(size - 1) / 2 * self.step), self.step * np.eye(2)

    def to_patient(self, contours: np.ndarray, slices: np.ndarray) -> np.ndarray:
        return self.sweep[slices].to_patient(contours)

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Patient points (n, 3) as (x, y) in their nearest sections, and those; -1 for a point beyond an end."""
        places = self.sweep.to_planes(points)
        millimetres = np.abs(places) * self.sweep.scales[:, None, None]
        gaps = np.hypot(millimetres[..., 0], millimetres[..., 1]) + 10 * millimetres[..., 2]
        nearest = gaps.argmin(axis=0), np.arange(len(points))
        beyond = millimetres[nearest][:, 2] > max(self.grid.spacing.max() / 2, 1) + 0.05 * gaps[nearest]
        return places[nearest][:, :2], np.where(beyond, -1, nearest[0])

    def _past_ends(self, sweep: Sweep) -> Sweep:
        """The planes with a copy of each end half a voxel further out, so that an end's own voxels lie within."""
        longer = sweep[[0, *range(len(sweep)), -1]]
        normals = longer.normals[[0, -1]] * [[-1], [1]]
        longer.origins[[0, -1]] += (
            0.499 * normals / np.linalg.norm(normals @ np.linalg.inv(self.grid.affine[:3, :3]).T, axis=1)[:, None]
        )
        return longer

    def solid(self, contours: np.ndarray, slices: np.ndarray) -> Segment:
        rings = self._past_ends(self.sweep[slices]).to_patient(subdivide(contours)[[0, *range(len(slices)), -1]])
        box = self.grid.box_around(rings)
        return Segment.from_mask(UNNAMED, enclosed(rings, self.grid.crop(box)), [part.start for part in box])

    def painted(self, maps: np.ndarray, pixel: float, box: Box) -> Segment:
        """Where centred `maps` (n, y, x), one for each `BETWEEN` sections, are positive within a box of the grid."""
        grid, middle = self.grid.crop(box), (maps.shape[1] - 1) / 2
        maps, across = maps[[0, *range(len(maps)), -1]], np.arange(maps.shape[1]) - middle
        reach = pixel * (np.where(maps > 0, np.hypot(across, across[:, None]), 0).max(axis=(1, 2)) + 1.5)
        voxels, places = self._past_ends(self.sweep[::BETWEEN]).voxels(grid, reach)
        places *= np.array([1, 1 / pixel, 1 / pixel], np.float32)
        places += np.array([0, middle, middle], np.float32)
        mask = np.zeros(grid.shape, bool)
        mask.ravel()[voxels[sample(maps, places, -1) > 0]] = True
        return Segment.from_mask(UNNAMED, mask, [part.start for part in box])


Frame = SliceFrame | CurvedFrame


def _place(part: Volume, grid: Grid) -> tuple[Box, np.ndarray]:
    turned = part.aligned_to(grid.affine[:3, :3])
    corner = np.rint(grid.to_voxels(turned.affine[:3, 3])).astype(int).tolist()
    return tuple(slice(at, at + size) for at, size in zip(corner, turned.shape, strict=True)), turned.array
