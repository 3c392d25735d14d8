"""The region round a tube at several resolutions, and profiles sampled from it (section 2.2)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from fastseg.asm.contours import centres
from fastseg.asm.grey_values import filled, normalise
from fastseg.core.modality import AIR_HU
from fastseg.core.threads import parallel_ranges
from fastseg.kernels.profiles import sample_lines, smooth_and_thin

if TYPE_CHECKING:
    from fastseg.asm.frame import Frame
    from fastseg.asm.schema import AsmModel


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


def _near_tube(level: Level, middles: np.ndarray, reach: float) -> np.ndarray:
    """Each plane's values on a lattice round its middle."""
    lattice = np.linspace(-reach, reach, 21)
    rows = middles + np.column_stack([np.zeros_like(lattice), lattice])
    along = np.broadcast_to([(lattice[1] - lattice[0]) / level.step, 0], rows.shape)
    return level.sample(np.arange(len(middles)), rows, along, len(lattice)).reshape(len(middles), -1)


def build_pyramid(model: AsmModel, frame: Frame, slices: np.ndarray, contours: np.ndarray) -> list[Level]:
    """Levels, finest first, of `slices` round their `contours`. CT stays in Hounsfield units."""
    tuning = model.tuning

    def some_slices(first: int, last: int) -> list[Level]:
        planes, origin, pixel = frame.pictures(slices[first:last], contours, tuning.margin_radii * model.radius)
        planes = filled(planes)
        if model.modality == "ct":
            np.clip(planes, AIR_HU, 1e5, out=planes)
        else:
            whole = Level(planes, origin, np.linalg.inv(pixel), 1.0)
            normalise(
                planes, _near_tube(whole, centres(contours[first:last]), tuning.window_radii * model.radius), tuning
            )
        return resolutions(planes, origin, pixel, model.steps)

    return [
        replace(parts[0], planes=np.concatenate([part.planes for part in parts]))
        for parts in zip(*parallel_ranges(some_slices, len(slices), 12), strict=True)
    ]
