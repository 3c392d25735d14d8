"""From a volume of label values to named structures."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.geometry.regrid import union
from fastseg.io.legend import Legend
from fastseg.io.names import distinct, is_unnamed, match_key
from fastseg.io.one_hot import from_one_hot

MAX_STRUCTURES = 1000


def split(volume: Volume, legend: Legend, names: Mapping[int, str]) -> list[Segmentation]:
    """One Segmentation for each time frame, all with the same structures. The file's `legend` wins over `names`."""
    one_hot = from_one_hot(volume, legend.names or names) if volume.others else None
    frames = [one_hot] if one_hot is not None else [_by_value(frame) for frame in volume.channels]
    values = sorted({*legend.names, *(one.structure.value for frame in frames for one in frame.segments)} - {0})
    called = distinct(legend.names.get(value, f"label_{value}") for value in values)
    result = []
    for frame in frames:
        found = {one.structure.value: one for one in frame.segments}
        segments = [
            replace(found[one.value], structure=one) if one.value in found else union(one, [])
            for one in map(Structure, called, values)
        ]
        result.append(named(replace(frame, segments=tuple(segments), origin=legend.origin), names, by_value=True))
    return result


def named(labels: Segmentation, names: Mapping[int, str], *, by_value: bool = False) -> Segmentation:
    """Give structures the name and value of their match in `names`; the others move out of the way.

    With `by_value`, a structure that has no name takes that of its value, unless another structure has it.
    """
    known = {match_key(name): Structure(name, int(value)) for value, name in names.items() if value}
    claimed = {known[key].value for key in map(match_key, labels) if key in known}
    spare = max([0, *map(int, names), *(segment.structure.value for segment in labels.segments)])
    segments = []
    for segment in labels.segments:
        structure = known.get(match_key(segment.name), segment.structure)
        if match_key(segment.name) not in known and structure.value in names:
            if by_value and is_unnamed(structure) and structure.value not in claimed:
                structure = Structure(names[structure.value], structure.value)
            else:
                spare += 1
                structure = Structure(segment.name, spare)
        segments.append(replace(segment, structure=structure))
    return replace(labels, segments=tuple(segments))


def _by_value(volume: Volume) -> Segmentation:
    array = volume.array
    highest = float(np.fmax.reduce(array, axis=None)) if array.itemsize > 1 and array.size else 0
    if highest >= 2**31 or (highest > MAX_STRUCTURES and len(np.unique(array[array > 0].round())) > MAX_STRUCTURES):
        raise InputError(f"this is an image, not a label map: it has over {MAX_STRUCTURES} values, or enormous ones")
    return Segmentation.from_labels(volume)
