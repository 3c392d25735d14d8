"""Telling a vessel's outer wall, lumen and thrombus from the structures of a label file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fastseg.analysis.measurement.lumen import grow_lumen, has_contrast, thrombus_and_contrast
from fastseg.analysis.measurement.matching import find_structure, require_structure
from fastseg.core.errors import InputError
from fastseg.core.modality import looks_like_ct
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.regrid import union
from fastseg.geometry.sections import tube_axis
from fastseg.geometry.surfaces import border_voxels
from fastseg.geometry.tube import Tube, find_tube
from fastseg.io.names import is_unnamed, match_key

_VESSEL = re.compile("aort|aneurysm|arter|vessel|^aaa|^sac$")
_HEART = re.compile("cardi|heart|ventri|atri|^[lr]v|^myo|^epi")


@dataclass(frozen=True, eq=False)
class Vessel:
    parts: tuple[Segment, ...]  # the labelled structures of the wall, which may or may not leave the lumen out
    lumen: Segment | None
    note: str = ""
    tube: Tube | None = None  # of the wall, if it had to be measured to find the vessel

    @cached_property
    def wall(self) -> Segment:
        """Everything inside the outer wall."""
        return union(self.parts[0].structure, [*self.parts, *([self.lumen] if self.lumen else [])])


def find_vessel(
    masks: Segmentation,
    image: Volume | None = None,
    wall: Sequence[str] | str | None = None,
    lumen: str | None = None,
    axis: int | None = None,
) -> Vessel | None:
    """The vessel that `wall` and `lumen` name, or that the labels show; None if they show none."""
    by_structure = {segment.structure: segment for segment in masks.segments}
    present = [segment for segment in masks.segments if segment.voxels]

    def named(name: str) -> Segment:
        return by_structure[require_structure(list(by_structure), name)]

    parts = [named(name) for name in ([wall] if isinstance(wall, str) else wall or ())]
    lumens = (
        [named(lumen)] if lumen else [one for one in present if "lumen" in match_key(one.name) and one not in parts]
    )
    if any(one in parts for one in lumens):
        raise InputError(f"{lumen} cannot be both the wall and the lumen")
    if len(lumens) == 1:
        others = [one for one in present if one is not lumens[0]]
        parts = parts or [one for one in others if len(others) == 1 or is_thrombus(one) or _holds(one, lumens[0])]
        if lumen and not parts:
            raise InputError(f"no structure holds {lumen}: name the outer wall with --wall")
        return Vessel(tuple(parts), lumens[0]) if parts else None
    if not parts and len(present) == 2 and all(is_unnamed(segment.structure) for segment in present):
        return _nested(present, masks.grid, axis)
    if not parts and (len(present) != 1 or image is None or is_thrombus(present[0])):
        return None
    whole = Vessel(tuple(parts or present), None)
    if image is not None and looks_like_ct(image):
        tube = None if parts else find_tube(whole.wall, masks.grid, axis, short=True)
        if (parts or tube or is_named_as_vessel(present[0])) and (grown := grow_lumen(image, whole.wall)):
            return Vessel(whole.parts, grown, "the lumen was grown from the contrast inside the wall", tube)
    return whole if parts else None


def with_vessel(labels: Segmentation, vessel: Vessel, image: Volume | None) -> tuple[Segmentation, Structure]:
    """The labels with the wall made whole and with what it holds added, notes on that, and which is the wall."""
    spare = max(segment.structure.value for segment in labels.segments) + 1
    wall = replace(vessel.wall, structure=_wall_structure(vessel, spare))
    segments = {segment.structure: segment for segment in [*labels.segments, wall]}
    added: dict[str, np.ndarray] = {}
    note = "there is no thrombus volume: it needs a labelled lumen, or the CT with contrast"
    if vessel.lumen:
        labelled = any(vessel.lumen is segment for segment in labels.segments)
        added, note = ({}, "") if any(map(is_thrombus, labels.segments)) else _filling(vessel, vessel.lumen, image)
        added = added if labelled else {"lumen": vessel.lumen.within(wall.box)} | added
    for value, (name, mask) in enumerate(added.items(), spare + 1):
        if not find_structure(segments, name):
            structure = Structure(name, value)
            segments[structure] = Segment.from_mask(structure, mask, [part.start for part in wall.box])
    notes = (*labels.notes, *filter(None, [vessel.note, note]))
    return replace(labels, segments=tuple(segments.values()), notes=notes), wall.structure


def _filling(vessel: Vessel, lumen: Segment, image: Volume | None) -> tuple[dict[str, np.ndarray], str]:
    """What lies between the lumen and the wall, by name and over the wall's box; and a note."""
    rest = vessel.wall.inside & ~lumen.within(vessel.wall.box)
    if any(_HEART.search(match_key(part.name)) and not is_named_as_vessel(part) for part in vessel.parts):
        return {"outside lumen": rest}, ""
    if image is None and not is_unnamed(lumen.structure):
        return {"thrombus": rest}, "without the CT, all between the lumen and the wall is taken as thrombus"
    if image is None or not looks_like_ct(image):
        return {"outside lumen": rest}, "only a CT can show whether what lies outside the lumen is thrombus"
    if not has_contrast(image, lumen):
        return {"outside lumen": rest}, "the lumen has no contrast, so thrombus cannot be told from blood"
    thrombus, enhancing = thrombus_and_contrast(image, vessel.wall, lumen)
    if enhancing.any():
        note = "there is contrast outside the lumen, as in a false lumen or an endoleak; it is not counted as thrombus"
        return {"thrombus": thrombus, "enhancing": enhancing}, note
    return {"thrombus": thrombus}, ""


def _wall_structure(vessel: Vessel, spare_value: int) -> Structure:
    """What to call everything inside the wall: by its label's name, unless that means something less."""
    first = vessel.parts[0]
    lumen_apart = vessel.wall.voxels > first.voxels
    if len(vessel.parts) > 1 or (lumen_apart and (is_unnamed(first.structure) or is_thrombus(first))):
        return Structure("outer wall", spare_value)
    return first.structure


def is_named_as_vessel(segment: Segment) -> bool:
    return bool(_VESSEL.search(match_key(segment.name)))


def is_thrombus(segment: Segment) -> bool:
    return "thromb" in match_key(segment.name)


def _holds(outer: Segment, inner: Segment) -> bool:
    """Whether most of the inner's border is covered by the outer, which may be whole or a ring."""
    return _covered_share(inner, union(outer.structure, [outer, inner]), (0, 1, 2)) > 0.5


def _covered_share(inner: Segment, whole: Segment, axes: Sequence[int]) -> float:
    sides = [part.stop + 1 for part in whole.box]
    own, outside = (np.ravel_multi_index(tuple(border_voxels(one, axes)), sides) for one in (inner, whole))
    return 1 - float(np.isin(own, outside).mean()) if own.size else 0.0


def _nested(pair: Sequence[Segment], grid: Grid, slices: int | None) -> Vessel | None:
    """Two unnamed labels are a vessel if together they are a tube, and one runs along inside the other."""
    whole = union(pair[0].structure, pair)
    axis = tube_axis(whole, grid)
    shares = [_covered_share(one, whole, [other for other in range(3) if other != axis]) for one in pair]
    outer, inner = pair if shares[1] > shares[0] else pair[::-1]
    runs_along = inner.inside.shape[axis] > 0.8 * whole.inside.shape[axis]
    if max(shares) > 0.5 and runs_along and (tube := find_tube(whole, grid, slices, short=True)):
        return Vessel((outer,), inner, f"{inner.name} runs inside {outer.name}, and was taken as its lumen", tube)
    return None
