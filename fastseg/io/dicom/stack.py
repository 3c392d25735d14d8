"""From parallel frames at their true positions to a regular grid."""

from __future__ import annotations

import math

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.volume import Grid
from fastseg.io.dicom.headers import DicomFrame, group, number
from fastseg.io.formats import voxels
from fastseg.io.source import lps_affine

SAME_PLANE_MM = 0.01
_ROUNDING_MM = 0.1  # some scanners keep one decimal of a position


def by_plane(frames: list[DicomFrame]) -> list[list[DicomFrame]]:
    """The frames at each position, in order along the normal."""
    normal = frames[0].normal
    planes: list[list[DicomFrame]] = []
    for frame in sorted(frames, key=lambda frame: frame.position @ normal):
        if not planes or (frame.position - planes[-1][0].position) @ normal > SAME_PLANE_MM:
            planes.append([])
        planes[-1].append(frame)
    return planes


def _stated_step(frame: DicomFrame) -> float:
    measures = group(frame.header.dataset, frame.index, "PixelMeasuresSequence")
    return abs(number(measures, "SpacingBetweenSlices", 0) or number(measures, "SliceThickness", 0)) or 1.0


def regular_grid(frames: list[DicomFrame], step_mm: float | None = None) -> tuple[Grid, np.ndarray]:
    """A grid from the first frame to the last, and each frame's index along it. `step_mm` is tried first.

    The third axis follows the positions, so gantry tilt stays as shear. Indices are whole where the frames lie on a
    lattice; otherwise the step is the smallest one between frames, so that none is lost.
    """
    first = frames[0]
    offsets = np.array([frame.position for frame in frames]) - first.position
    if len(frames) == 1:
        steps = np.vstack([first.steps, first.normal * (step_mm or _stated_step(first))])
        return Grid((*first.size, 1), lps_affine(steps, first.position)), np.zeros(1)
    along = offsets @ first.normal
    fraction, gaps = along / along[-1], np.diff(along)
    if np.abs(offsets - np.outer(fraction, offsets[-1])).max() > np.linalg.norm(first.steps, axis=1).min() / 2:
        raise InputError("the slices do not lie along one line, so they make no single 3D volume")
    finest = np.sort(gaps)[(len(gaps) - 1) // 2] / 8  # one very short step must not blow up the grid
    for unit in filter(None, [step_mm, np.median(gaps[gaps < 1.5 * gaps.min()])]):
        counts = np.rint(gaps / unit)
        depths = np.cumsum([0, *counts])
        error = np.abs(depths / max(depths[-1], 1) - fraction).max() * along[-1]
        if counts.min() >= 1 and (step_mm or unit >= finest) and error <= min(_ROUNDING_MM, unit / 4):
            break
    else:
        depths = fraction * math.ceil(along[-1] / max(gaps.min(), finest) - 1e-3)
    shape = (*first.size, round(depths[-1]) + 1)
    voxels.check_size(shape)
    return Grid(shape, lps_affine(np.vstack([first.steps, offsets[-1] / depths[-1]]), first.position)), depths


def interpolated(array: np.ndarray, depths: np.ndarray) -> np.ndarray:
    """Slices at `depths`, interpolated linearly at every whole index."""
    result = np.empty((*array.shape[:2], round(depths[-1]) + 1), array.dtype, order="F")
    for index, place in enumerate(np.interp(np.arange(result.shape[2]), depths, np.arange(len(depths)))):
        below, weight = int(place), np.float32(place % 1)
        blend = array[..., below] * (1 - weight) + array[..., below + 1] * weight if weight else array[..., below]
        result[..., index] = np.rint(blend) if weight and array.dtype.kind != "f" else blend
    return result
