"""The record of a fit: for each unbranched stretch of the tube, its sections and the contours found in them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastseg.asm.contours import interpolate, normals
from fastseg.asm.following.course import Mark
from fastseg.asm.frame import UNNAMED, CurvedFrame, SliceFrame
from fastseg.asm.regulariser import Found
from fastseg.asm.start import Start
from fastseg.core.fit import Points
from fastseg.core.segmentation import Segment
from fastseg.core.volume import Box, shared_box
from fastseg.geometry.regrid import union


def _within(box: Box, mask: np.ndarray) -> Segment:
    return Segment.from_mask(UNNAMED, mask, [part.start for part in box])


def joined(segments: Sequence[Segment]) -> Segment:
    return segments[0] if len(segments) == 1 else union(UNNAMED, segments)


def _with_drawings(solid: Segment, drawings: Sequence[Segment], whole_slices: bool) -> Segment:
    """A mask in which each drawing replaces its slice, or the part of it nearby."""
    box = joined([solid, *drawings]).box
    mask = solid.within(box)
    for drawing in drawings:
        sizes = [max(drawing.inside.shape) // 4 + 1 if size > 1 else 0 for size in drawing.inside.shape]
        margins = np.multiply(sizes, max(mask.shape) if whole_slices else 1)
        near = tuple(slice(part.start - by, part.stop + by) for part, by in zip(drawing.box, margins, strict=True))
        mask[shared_box(box, near)[0]] = False
    for drawing in drawings:
        here, there = shared_box(box, drawing.box)
        mask[here] |= drawing.inside[there]
    return _within(box, mask)


class Channels(NamedTuple):
    """A lumen as the follower saw it, which may be more than one contour in a section."""

    logits: np.ndarray  # (searched sections, y, x)
    pixel: float
    contours: np.ndarray  # round the main channel, before any correction; one for each of the branch's slices


@dataclass(frozen=True, eq=False)
class Branch:
    """`found` and `evidence` have one item for each boundary."""

    start: Start
    slices: np.ndarray  # the sections that were searched
    found: tuple[Found, ...]
    evidence: tuple[np.ndarray, ...]
    channels: Channels | None = None

    def on_slices(self, slices: np.ndarray) -> Branch:
        """The same boundaries in other sections."""
        found = tuple(Found(*(interpolate(values, self.slices, slices) for values in part)) for part in self.found)
        channels = self.channels and self.channels._replace(
            contours=interpolate(self.channels.contours, self.slices, slices)
        )
        return replace(self, slices=slices, found=found, channels=channels)

    def rings(self, boundary: int) -> np.ndarray:
        """Contours (sections, points, 3) in RAS mm. In the scan's own slices, none is left out."""
        slices = self.start.span if isinstance(self.start.frame, SliceFrame) else self.slices
        return self.start.frame.to_patient(interpolate(self.found[boundary].contours, self.slices, slices), slices)

    @cached_property
    def wall(self) -> Segment:
        return self._solid(0, 0.0)

    def mask(self, boundary: int, shifts: np.ndarray | None = None) -> Segment:
        """A boundary filled, after moving its landmarks outwards by `shifts` (sections, points, 1)."""
        if not boundary:
            return self.wall if shifts is None else self._solid(0, shifts)
        box = self.wall.box
        return _within(box, self._solid(boundary, 0.0 if shifts is None else shifts).within(box) & self.wall.inside)

    def _solid(self, boundary: int, shifts: np.ndarray | float) -> Segment:
        frame, contours = self.start.frame, self.found[boundary].contours
        contours = contours + shifts * normals(contours)
        if boundary and self.channels and isinstance(frame, CurvedFrame):
            return self._moved_channels(frame, self.channels, contours)
        solid = frame.solid(contours, self.slices)
        if boundary or not self.start.drawn:
            return solid
        return _with_drawings(solid, list(self.start.drawn.values()), isinstance(frame, SliceFrame))

    def _moved_channels(self, frame: CurvedFrame, channels: Channels, contours: np.ndarray) -> Segment:
        """The lumen's maps, with what the main channel's contour has gained since, and less what it has lost."""
        box = self.wall.box
        seen = frame.painted(channels.logits, channels.pixel, box)
        outwards = normals(channels.contours)
        moves = np.sum((contours - channels.contours) * outwards, axis=2, keepdims=True)
        if np.abs(moves).max() < 1e-6:
            return seen
        # The old contour only roughly follows the maps, so it is set back a little to leave no slivers.
        before = (
            channels.contours
            - np.clip(
                moves - np.clip(moves, -0.3 * channels.pixel, 0.3 * channels.pixel), -channels.pixel, channels.pixel
            )
            * outwards
        )
        old, new = (frame.solid(rings, self.slices).within(box) for rings in (before, contours))
        return _within(box, np.where(old != new, new, seen.within(box)))


@dataclass(frozen=True, eq=False)
class State:
    """All that a correction starts from."""

    branches: tuple[Branch, ...]  # the trunk first
    marks: tuple[Mark, ...] = ()  # the clicks of the start and, if the model follows the tube's course, its drawings
    corrections: tuple[Points, ...] = (Points(), Points())  # those given so far, for each boundary

    def mask(self, boundary: int) -> Segment:
        return joined([branch.mask(boundary) for branch in self.branches])
