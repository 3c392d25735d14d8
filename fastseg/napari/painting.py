"""Carrying a change of a label map over to masks, which may overlap."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Box
from fastseg.geometry.regrid import union

NESTED_SHARE = 0.9  # of a structure's voxels; a lumen lies wholly within its wall, and neighbours share none
_STROKE = Structure("stroke", 0)


@dataclass(frozen=True, eq=False)
class Stroke:
    """New values for the `changed` voxels of a box of a label map. Both arrays fill the box."""

    box: Box
    changed: np.ndarray
    values: np.ndarray

    @classmethod
    def between(cls, before: np.ndarray, after: np.ndarray, start: Sequence[int] = (0, 0, 0)) -> Stroke | None:
        """What turns one label map into another; None if they are equal. Both begin at the voxel `start`."""
        changed = Segment.from_mask(_STROKE, before != after)
        if not changed.inside.size:
            return None
        return cls(_moved(changed.box, start), changed.inside, after[changed.box].copy())

    def apply_to(self, labels: np.ndarray) -> None:
        labels[self.box][self.changed] = self.values[self.changed]


def label_map(masks: Segmentation, box: Box) -> np.ndarray:
    """`masks.labels` over a box that holds all the masks. The whole grid's would take longer than a correction."""
    back = [-at for at in start_of(box)]
    moved = tuple(replace(one, box=_moved(one.box, back)) for one in masks.segments if one.inside.size)
    return Segmentation(masks.grid.crop(box), moved).labels.array


def start_of(box: Box) -> list[int]:
    return [part.start for part in box]


def _moved(box: Box, by: Sequence[int]) -> Box:
    return tuple(slice(part.start + at, part.stop + at) for part, at in zip(box, by, strict=True))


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
    changed = Segment(_STROKE, stroke.box, stroke.changed)
    start = start_of(stroke.box)

    def after(segment: Segment) -> Segment:
        members = [value for value in values if value and _holds(segment, segments[value])]
        if not members and not segment.within(stroke.box)[stroke.changed].any():
            return segment
        kept = Segment(segment.structure, segment.box, segment.inside & ~changed.within(segment.box))
        added = Segment.from_mask(segment.structure, stroke.changed & np.isin(stroke.values, members), start)
        whole = union(segment.structure, [kept, added])
        return Segment.from_mask(segment.structure, whole.inside, start_of(whole.box))

    return replace(masks, segments=tuple(map(after, segments.values())))


def _holds(outer: Segment, inner: Segment) -> bool:
    if outer is inner:
        return True
    shared = int(np.count_nonzero(inner.inside & outer.within(inner.box)))
    return outer.voxels >= inner.voxels and shared > NESTED_SHARE * inner.voxels
