"""A scan seen along its tube, whatever the order and direction of its array axes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.contours import outline_of
from fastseg.core.volume import Box, Grid, Volume
from fastseg.kernels.contours import fill_contours

ANTERIOR, SUPERIOR = np.eye(3)[1:]


def slice_normal(grid: Grid, axis: int) -> np.ndarray:
    """The unit normal of the slices across an array axis, positive along its main patient axis."""
    normal = np.linalg.inv(grid.affine[:3, :3])[axis]
    return normal / np.linalg.norm(normal) * np.sign(normal[np.abs(normal).argmax()])


@dataclass(frozen=True, eq=False)
class Frame:
    """In `view` the tube runs along the last axis. In its slices, x and y are millimetres and y points forwards."""

    view: Volume
    pixel: np.ndarray  # (2, 2): rows are the steps in (x, y) along the first two axes of the view
    grid: Grid  # of the scan as it came

    @classmethod
    def along(cls, image: Volume, axis: int, direction: np.ndarray, *, reverse: bool = False) -> Frame:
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
        return fill_contours(np.ascontiguousarray(pixels), down.stop - down.start, across.stop - across.start).T

    def take(self, part: Volume) -> tuple[Box, np.ndarray]:
        """A crop of the scan's grid as a box of the view."""
        return _place(part, self.view.grid)

    def restore(self, box: Box, values: np.ndarray) -> tuple[Box, np.ndarray]:
        """Values over a box of the view as a box of the scan's grid."""
        return _place(Volume(values, self.view.grid.crop(box).affine), self.grid)


def _place(part: Volume, grid: Grid) -> tuple[Box, np.ndarray]:
    turned = part.aligned_to(grid.affine[:3, :3])
    corner = np.rint(grid.to_voxels(turned.affine[:3, 3])).astype(int).tolist()
    return tuple(slice(at, at + size) for at, size in zip(corner, turned.shape, strict=True)), turned.array
