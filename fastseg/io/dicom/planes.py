"""Turning masks drawn on planes, as RTSTRUCT and SEG hold them, into masks on a grid, and back."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Grid
from fastseg.geometry.regrid import union
from fastseg.io.dicom.series import DicomSource

Drawing = tuple[int, Segment]
"""A plane's number, and its mask as if the plane were the grid's slice 0."""

SAME_PLANE_MM = 0.15  # planning systems round contours, so those of one slice differ slightly
_FLAT_VOXELS = 0.25
_TIE = 2e-3  # a slice midway between two planes goes to the lower one
_MOST_PLANES_OF_A_START = 3


def flat_axis(grid: Grid, outlines: list[np.ndarray]) -> int | None:
    """The array axis along which no outline, given as (n, 3) RAS points, has any extent."""
    extents = np.max([np.ptp(grid.to_voxels(outline), axis=0) for outline in outlines], axis=0)
    return int(extents.argmin()) if extents.min() < _FLAT_VOXELS else None


def distinct_depths(depths: list[float], tolerance: float) -> np.ndarray:
    ordered = np.sort(depths)
    return ordered[np.diff(ordered, prepend=-np.inf) > tolerance]


class Slices:
    """Which drawn plane each of a grid's slices along `axis` takes its mask from.

    A plane reaches halfway to the next slice of the image that it was drawn on. `originals` are those slices' depths;
    if they are unknown, they are taken to be `step` apart, by default the usual step between the planes.
    """

    def __init__(
        self, grid: Grid, axis: int, drawn: list[float], originals: np.ndarray | None = None, step: float | None = None
    ) -> None:
        self.planes = planes = distinct_depths(drawn, min(SAME_PLANE_MM / grid.spacing[axis], _FLAT_VOXELS))
        slices = np.arange(grid.shape[axis])
        if originals is not None and axis == 2:
            blank, taken = originals, 0.5
            step = float(np.median(np.diff(originals))) if len(originals) > 1 else 1.0
        else:
            if step is None:
                step = float(np.median(np.diff(planes))) if len(planes) > _MOST_PLANES_OF_A_START else 1.0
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


def _moved(mask: Segment, axis: int, index: int) -> Segment:
    return Segment(mask.structure, (*mask.box[:axis], slice(index, index + 1), *mask.box[axis + 1 :]), mask.inside)


def original_slices(segment: Segment, source: DicomSource) -> Iterator[tuple[int, np.ndarray]]:
    """The number of each original slice that the segment touches, and its mask there, cropped to the segment's box."""
    for number, index in enumerate(np.rint(source.depths).astype(int) - segment.box[2].start):
        if 0 <= index < segment.inside.shape[2] and segment.inside[..., index].any():
            yield number, segment.inside[..., index]
