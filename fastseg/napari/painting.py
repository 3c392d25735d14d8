"""Carrying a change of a label map over to masks, which may overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Box, bounding_box
from fastseg.geometry.regrid import union

NESTED_SHARE = 0.9  # of a structure's voxels; a lumen lies wholly within its wall, and neighbours share none


@dataclass(frozen=True, eq=False)
class Stroke:
    """New values for the `changed` voxels of a box of a label map. Both arrays fill the box."""

    box: Box
    changed: np.ndarray
    values: np.ndarray

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray, within: Box) -> Stroke | None:
        """What turns one label map into another, looking only `within` a box; None if they are the same there."""
        different = before[within] != after[within]
        tight = bounding_box(different)
        box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(within, tight, strict=True))
        return cls(box, different[tight].copy(), after[box].copy()) if different[tight].size else None

    def apply_to(self, labels: np.ndarray) -> None:
        labels[self.box][self.changed] = self.values[self.changed]


def label_map(masks: Segmentation) -> np.ndarray:
    """`masks.labels`, but not kept with the masks: a long history would hold a whole volume for each step."""
    return replace(masks).labels.array


def extent(boxes: Sequence[Box]) -> Box:
    """The box that holds all of these that are not empty."""
    boxes = [box for box in boxes if box[0].stop > box[0].start]
    return tuple(
        slice(min((box[axis].start for box in boxes), default=0), max((box[axis].stop for box in boxes), default=0))
        for axis in range(3)
    )


def painted(masks: Segmentation, stroke: Stroke, known: Sequence[Structure] = ()) -> Segmentation:
    """The masks after a stroke.

    A painted voxel joins the structure of its value and any that holds that one, as a wall holds its lumen, and leaves
    all others. A value that the masks lack starts a structure, named from `known` if it is there.
    """
    values = np.unique(stroke.values[stroke.changed]).tolist()
    names = {structure.value: structure.name for structure in known if structure.name not in masks}
    segments = {segment.structure.value: segment for segment in masks.segments}
    for value in values:
        if value and value not in segments:
            segments[value] = union(Structure(names.get(value, f"label_{value}"), value), [])
    changed = Segment(Structure("stroke", 0), stroke.box, stroke.changed)
    start = [part.start for part in stroke.box]

    def after(segment: Segment) -> Segment:
        members = [value for value in values if value and _holds(segment, segments[value])]
        if not members and not segment.within(stroke.box)[stroke.changed].any():
            return segment
        kept = Segment(segment.structure, segment.box, segment.inside & ~changed.within(segment.box))
        added = Segment.from_mask(segment.structure, stroke.changed & np.isin(stroke.values, members), start)
        whole = union(segment.structure, [kept, added])
        return Segment.from_mask(segment.structure, whole.inside, [part.start for part in whole.box])

    return replace(masks, segments=tuple(map(after, segments.values())))


def _holds(outer: Segment, inner: Segment) -> bool:
    if outer is inner:
        return True
    shared = int(np.count_nonzero(inner.inside & outer.within(inner.box)))
    return outer.voxels >= inner.voxels and shared > NESTED_SHARE * inner.voxels
