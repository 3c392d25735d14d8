"""Telling a vessel's outer wall, lumen and thrombus from the structures of a label file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.analysis.measurement.lumen import grow_lumen
from fastseg.analysis.measurement.matching import is_unnamed, require_structure
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.regrid import union
from fastseg.geometry.sections import tube_axis
from fastseg.geometry.surfaces import border_voxels
from fastseg.geometry.tube import measure_tube
from fastseg.io.names import match_key


@dataclass(frozen=True, eq=False)
class Vessel:
    parts: tuple[Segment, ...]  # the labelled structures of the wall, which may or may not leave the lumen out
    lumen: Segment | None
    note: str = ""

    @property
    def wall(self) -> Segment:
        """Everything inside the outer wall."""
        return union(self.parts[0].structure, [*self.parts, *([self.lumen] if self.lumen else [])])


def find_vessel(
    masks: Segmentation,
    image: Volume | None = None,
    wall: Sequence[str] | str | None = None,
    lumen: str | None = None,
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
        return _nested(present, masks.grid)
    if not parts and (len(present) != 1 or image is None or is_thrombus(present[0])):
        return None
    whole = Vessel(tuple(parts or present), None)
    grown = None if image is None else grow_lumen(image, whole.wall)
    if grown and (parts or measure_tube(whole.wall, masks.grid).is_tubular):
        return Vessel(whole.parts, grown, "the lumen was grown from the contrast inside the wall")
    return whole if parts else None


def wall_structure(vessel: Vessel, spare_value: int) -> Structure:
    """What to call everything inside the wall: by its label's name, unless that means something less."""
    first = vessel.parts[0]
    lumen_apart = vessel.wall.voxels > first.voxels
    if len(vessel.parts) > 1 or (lumen_apart and (is_unnamed(first.structure) or is_thrombus(first))):
        return Structure("outer wall", spare_value)
    return first.structure


def is_thrombus(segment: Segment) -> bool:
    return "thromb" in match_key(segment.name)


def _holds(outer: Segment, inner: Segment) -> bool:
    """Whether most of the inner's border is covered by the outer, which may be whole or a ring."""
    return _covered_share(inner, union(outer.structure, [outer, inner]), (0, 1, 2)) > 0.5


def _covered_share(inner: Segment, whole: Segment, axes: Sequence[int]) -> float:
    sides = [part.stop + 1 for part in whole.box]
    own, outside = (np.ravel_multi_index(tuple(border_voxels(one, axes)), sides) for one in (inner, whole))
    return 1 - float(np.isin(own, outside).mean()) if own.size else 0.0


def _nested(pair: Sequence[Segment], grid: Grid) -> Vessel | None:
    """Two unnamed labels are a vessel if together they are a tube, and one runs along inside the other."""
    whole = union(pair[0].structure, pair)
    axis = tube_axis(whole, grid)
    shares = [_covered_share(one, whole, [other for other in range(3) if other != axis]) for one in pair]
    outer, inner = pair if shares[1] > shares[0] else pair[::-1]
    runs_along = inner.inside.shape[axis] > 0.8 * whole.inside.shape[axis]
    if max(shares) > 0.5 and runs_along and measure_tube(whole, grid, axis).is_tubular:
        return Vessel((outer,), inner, f"{inner.name} runs inside {outer.name}, and was taken as its lumen")
    return None
