"""Turning masks drawn on planes, as RTSTRUCT and SEG hold them, into masks on a grid, and back."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from fastseg.io.dicom.series import DicomSource
from fastseg.io.regrid import union
from fastseg.segmentation import Segment, Structure
from fastseg.volume import Grid

Drawing = tuple[float, Segment]
"""A plane's index along an axis of the grid, and its mask as if that index were 0."""

SAME_DEPTH = 0.1
_FLAT_VOXELS = 0.25
_TIE = 2e-3  # a slice midway between two planes goes to the lower one
_MOST_PLANES_OF_A_START = 3


def flat_axis(grid: Grid, outlines: list[np.ndarray]) -> int | None:
    """The array axis along which no outline, given as (n, 3) RAS points, has any extent."""
    extents = np.max([np.ptp(grid.to_voxels(outline), axis=0) for outline in outlines], axis=0)
    return int(extents.argmin()) if extents.min() < _FLAT_VOXELS else None


def distinct_depths(depths: list[float]) -> np.ndarray:
    ordered = np.sort(depths)
    return ordered[np.diff(ordered, prepend=-np.inf) > SAME_DEPTH]


class Slices:
    """Which drawn plane each of a grid's slices along `axis` takes its mask from.

    A plane reaches halfway to the next slice of the image that it was drawn on. `originals` are those slices' depths;
    if they are unknown, they are taken to be `step` apart, by default the usual step between the planes.
    """

    def __init__(
        self, grid: Grid, axis: int, drawn: list[float], originals: np.ndarray | None = None, step: float | None = None
    ) -> None:
        planes, slices = distinct_depths(drawn), np.arange(grid.shape[axis])
        if originals is not None and axis == 2:
            blank, taken = originals, 0.5
            step = float(np.median(np.diff(originals))) if len(originals) > 1 else 1.0
        else:
            if step is None:
                step = float(np.median(np.diff(planes))) if len(planes) > _MOST_PLANES_OF_A_START else 1.0
            blank, taken = (np.concatenate([planes - step, planes + step]), step / 2) if step > 1 else (slices, 0.5)
        blank = blank[np.abs(blank[:, None] - _TIE - planes).min(axis=1) > taken]
        nearest = np.abs(slices[:, None] - _TIE - np.concatenate([planes, blank])).argmin(axis=1)
        self.axis, self.reach = axis, max(step, 1.0) / 2
        self.depths = np.concatenate([planes, np.full(len(blank), np.nan)])[nearest]

    def stacked(self, structure: Structure, drawings: list[Drawing]) -> Segment:
        """Repeat each drawing on its slices. A structure's ends do not grow into a gap."""
        drawings = [(depth, mask) for depth, mask in drawings if mask.inside.size]
        depths = [depth for depth, _ in drawings]
        low, high = min(depths, default=0) - self.reach, max(depths, default=0) + self.reach
        members = [
            _moved(mask, self.axis, int(index))
            for depth, mask in drawings
            for index in np.flatnonzero(np.abs(self.depths - depth) <= SAME_DEPTH)
            if low - _TIE <= index <= high + _TIE
        ]
        return union(structure, members)


def _moved(mask: Segment, axis: int, index: int) -> Segment:
    return Segment(mask.structure, (*mask.box[:axis], slice(index, index + 1), *mask.box[axis + 1 :]), mask.inside)


def original_slices(segment: Segment, source: DicomSource) -> Iterator[tuple[int, np.ndarray]]:
    """The number of each original slice that the segment touches, and its mask there, cropped to the segment's box."""
    for number, index in enumerate(np.rint(source.depths).astype(int) - segment.box[2].start):
        if 0 <= index < segment.inside.shape[2] and segment.inside[..., index].any():
            yield number, segment.inside[..., index]
