"""Turning masks drawn on planes, as RTSTRUCT and SEG hold them, into masks on a grid, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Grid
from fastseg.geometry.regrid import union
from fastseg.io.dicom.series import DicomSource

Drawing = tuple[int, Segment]
"""A plane's number, and its mask as if the plane were the grid's slice 0."""

SAME_PLANE_MM = 0.15  # planning systems round contours, so those of one slice differ slightly
_FLAT_VOXELS = 0.25
_TIE = 2e-3  # a slice midway between two planes goes to the lower one
_FEW_PLANES = 3  # as a start has; so few do not show the step between slices
_THICKEST_SLICE_MM = 10.0  # a longer gap between few planes means that slices were skipped


@dataclass(frozen=True)
class DrawnOn:
    """What is known of the slices that labels were drawn on.

    `source` is given if they are the grid's own. `find` looks for their series beside the labels, `count` is how many
    the labels list (0 if none), and `is_start` says that few planes are single slices of the grid.
    """

    source: DicomSource | None = None
    find: Callable[[], DicomSource | None] = lambda: None
    count: int = 0
    is_start: bool = False

    def step_mm(self, gaps_mm: np.ndarray, thickness_mm: float = 0.0) -> float | None:
        """The step between the slices, from the gaps between drawn planes and their stated thickness, if any."""
        near = np.sort(gaps_mm[gaps_mm <= _THICKEST_SLICE_MM + SAME_PLANE_MM])
        if len(near) < _FEW_PLANES:
            with suppress(InputError):
                if (series := self.find()) and len(series.depths) > 1:
                    return series_step(series) * series.grid.voxel_ml * 1000 / series.grid.spacing[:2].prod()
        # Slices overlap or leave gaps, so a thickness is only a hint that a lone gap spans slices left empty.
        if thickness_mm and (not len(near) or (len(near) == 1 and near[0] > 2 * thickness_mm + SAME_PLANE_MM)):
            return thickness_mm
        if len(near):
            return float(near[(len(near) - 1) // 2])
        return float(np.median(gaps_mm)) if len(gaps_mm) >= _FEW_PLANES else None


def series_step(source: DicomSource) -> float:
    """The usual step between a series' slices, in slices of its grid."""
    return float(np.median(np.diff(source.depths))) if len(source.depths) > 1 else 1.0


def flat_axis(grid: Grid, outlines: list[np.ndarray]) -> int | None:
    """The array axis along which no outline, given as (n, 3) RAS points, has any extent."""
    extents = np.max([np.ptp(grid.to_voxels(outline), axis=0) for outline in outlines], axis=0)
    return int(extents.argmin()) if extents.min() < _FLAT_VOXELS else None


def distinct_depths(depths: list[float], tolerance: float) -> np.ndarray:
    ordered = np.sort(depths)
    return ordered[np.diff(ordered, prepend=-np.inf) > tolerance]


class Slices:
    """Which drawn plane each of a grid's slices along `axis` takes its mask from.

    A plane reaches halfway to the next slice of the image that it was drawn on. Where those are not the grid's own,
    they are taken to be `step_mm` apart, or as far as `drawn_on` and the planes' `thickness_mm` suggest.
    """

    def __init__(
        self,
        grid: Grid,
        axis: int,
        drawn: list[float],
        drawn_on: DrawnOn,
        *,
        step_mm: float = 0.0,
        thickness_mm: float = 0.0,
    ) -> None:
        self.planes = planes = distinct_depths(drawn, min(SAME_PLANE_MM / grid.spacing[axis], _FLAT_VOXELS))
        slices = np.arange(grid.shape[axis])
        if drawn_on.source is not None and axis == 2 and _lie_on(planes, drawn_on.source.depths):
            blank, taken, step = drawn_on.source.depths, 0.5, series_step(drawn_on.source)
        else:
            step = _step(grid, axis, planes, drawn_on, step_mm, thickness_mm)
            blank, taken = np.concatenate([planes - step, planes + step]), step / 2
        blank = blank[np.abs(blank[:, None] - _TIE - planes).min(axis=1) > taken]
        self.nearest = np.abs(slices[:, None] - _TIE - np.concatenate([planes, blank])).argmin(axis=1)
        self.axis, self.reach = axis, max(step, 1.0) / 2 + _TIE

    def plane_at(self, depth: float) -> int:
        return int(np.abs(self.planes - depth).argmin())

    def stacked(self, structure: Structure, drawings: list[Drawing]) -> Segment:
        """Repeat each drawing on its slices. A structure's ends do not grow into a gap."""
        depths = [self.planes[plane] for plane, mask in drawings if mask.inside.size]
        low, high = min(depths, default=0) - self.reach, max(depths, default=0) + self.reach
        members = [
            _moved(mask, self.axis, int(index))
            for plane, mask in drawings
            for index in np.flatnonzero(self.nearest == plane)
            if low <= index <= high
        ]
        return union(structure, members)


def _lie_on(planes: np.ndarray, slices: np.ndarray) -> bool:
    """Whether most planes that are within the slices' range coincide with one."""
    within = planes[(planes > slices[0] - 1) & (planes < slices[-1] + 1)]
    return not len(within) or bool(np.median(np.abs(within[:, None] - slices).min(axis=1)) < _FLAT_VOXELS)


def _step(grid: Grid, axis: int, planes: np.ndarray, drawn_on: DrawnOn, step_mm: float, thickness_mm: float) -> float:
    """Between the slices that were drawn on, in slices of the grid."""
    size, slice_mm = grid.shape[axis], 1 / np.linalg.norm(np.linalg.inv(grid.affine)[axis, :3])
    converted = drawn_on.count == size and _lie_on(planes, np.arange(size))  # the same slices in another format
    if converted or (drawn_on.is_start and len(planes) <= _FEW_PLANES):
        return 1.0
    if found := step_mm or drawn_on.step_mm(np.diff(planes) * slice_mm, thickness_mm):
        return float(found / slice_mm)
    # All that is left is to suppose that the listed slices span the grid.
    spanning = size / drawn_on.count if drawn_on.count > len(planes) else 1.0
    return spanning if 1 < spanning <= _THICKEST_SLICE_MM / slice_mm else 1.0


def _moved(mask: Segment, axis: int, index: int) -> Segment:
    return Segment(mask.structure, (*mask.box[:axis], slice(index, index + 1), *mask.box[axis + 1 :]), mask.inside)


def original_slices(segment: Segment, source: DicomSource) -> Iterator[tuple[int, np.ndarray]]:
    """The number of each original slice that the segment touches, and its mask there, cropped to the segment's box."""
    for number, index in enumerate(np.rint(source.depths).astype(int) - segment.box[2].start):
        if 0 <= index < segment.inside.shape[2] and segment.inside[..., index].any():
            yield number, segment.inside[..., index]
