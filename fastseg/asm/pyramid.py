"""The region round a tube at several resolutions, and profiles sampled from it (section 2.2)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.contours import centres
from fastseg.asm.frame import Frame
from fastseg.core.modality import AIR_HU
from fastseg.core.threads import parallel_ranges
from fastseg.kernels.profiles import sample_lines, smooth_and_thin

MARGIN_RADII = 2.2  # how far the region reaches beyond the contours
MR_WINDOW_RADII = 1.6


@dataclass(frozen=True, eq=False)
class Level:
    planes: np.ndarray  # (slices, y, x)
    origin: np.ndarray  # of the first pixel, in millimetres
    per_mm: np.ndarray  # (2, 2): from millimetres to pixels
    step: float  # between samples, in millimetres

    def sample(self, slices: np.ndarray, points: np.ndarray, directions: np.ndarray, length: int) -> np.ndarray:
        """Profiles (slices, n, length) centred at `points` (slices, n, 2), along unit `directions`."""
        pixels, steps = (points - self.origin) @ self.per_mm, directions @ (self.step * self.per_mm)
        return sample_lines(self.planes, np.ascontiguousarray(slices), pixels, steps, length)


def resolutions(planes: np.ndarray, origin: np.ndarray, pixel: np.ndarray, steps: np.ndarray) -> list[Level]:
    """Each level is blurred within its slices to a Gaussian width of half its step; a voxel has half its own."""
    levels, blur = [], np.linalg.norm(pixel, axis=1) / 2
    for step in steps.tolist():
        size = np.linalg.norm(pixel, axis=1)
        widths = np.sqrt(np.maximum((step / 2) ** 2 - blur**2, 1e-6)) / size
        if widths.max() > 0.3:
            reach = int(np.ceil(2.2 * widths.max()))
            taps = np.exp(-((np.arange(-reach, reach + 1) / widths[:, None]) ** 2) / 2)
            strides = np.maximum(step / size + 0.3, 1).astype(int)
            planes = smooth_and_thin(planes, (taps / taps.sum(axis=1, keepdims=True)).astype(np.float32), *strides)
            pixel, blur = pixel * strides[:, None], np.maximum(blur, step / 2)
        levels.append(Level(planes, origin, np.linalg.inv(pixel), step))
    return levels


def _filled(planes: np.ndarray) -> np.ndarray:
    """Missing voxels take the value of the nearest one that is not."""
    missing = ~np.isfinite(planes)
    if missing.all() or not missing.any():
        return np.zeros_like(planes) if missing.all() else planes
    from scipy.ndimage import distance_transform_edt

    return planes[tuple(distance_transform_edt(missing, (4, 1, 1), return_distances=False, return_indices=True))]


def _normalise(planes: np.ndarray, level: Level, middles: np.ndarray, radius: float) -> None:
    """Put each slice's 5th and 95th percentiles near the tube at 0 and 1: MR has no fixed scale, even within a scan."""
    lattice = np.linspace(-1, 1, 21) * MR_WINDOW_RADII * radius
    rows = middles + np.column_stack([np.zeros_like(lattice), lattice])
    along = np.broadcast_to([(lattice[1] - lattice[0]) / level.step, 0], rows.shape)
    values = np.sort(level.sample(np.arange(len(planes)), rows, along, len(lattice)).reshape(len(planes), -1))
    low, high = values[:, round(0.05 * values.shape[1])], values[:, round(0.95 * values.shape[1])]
    planes -= low[:, None, None]
    planes /= np.where(high > low, high - low, np.inf)[:, None, None]
    np.clip(planes, -5, 5, out=planes)


def build_pyramid(
    frame: Frame, slices: np.ndarray, contours: np.ndarray, steps: np.ndarray, radius: float, modality: str
) -> list[Level]:
    """Levels, finest first, of `slices` round their `contours`. CT stays in Hounsfield units."""
    window = frame.window(contours, MARGIN_RADII * radius)
    region = frame.view.array[window].T
    origin = np.array([window[0].start, window[1].start]) @ frame.pixel

    def some_slices(first: int, last: int) -> list[Level]:
        planes = np.empty((last - first, *region.shape[1:]), np.float32)
        for plane, index in zip(planes, slices[first:last], strict=True):
            plane[:] = region[index]
        if region.dtype.kind == "f":
            planes = _filled(planes)
        if modality == "ct":
            np.clip(planes, AIR_HU, 1e5, out=planes)
        else:
            whole = Level(planes, origin, np.linalg.inv(frame.pixel), 1.0)
            _normalise(planes, whole, centres(contours[first:last]), radius)
        return resolutions(planes, origin, frame.pixel, steps)

    return [
        Level(np.concatenate([part.planes for part in parts]), origin, parts[0].per_mm, parts[0].step)
        for parts in zip(*parallel_ranges(some_slices, len(slices), 12), strict=True)
    ]
