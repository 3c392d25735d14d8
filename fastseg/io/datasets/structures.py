"""One list of structures for a data set whose files name and number them each in their own way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.geometry.regrid import union
from fastseg.io.datasets.dataset_json import IGNORE, Description
from fastseg.io.names import is_unnamed, listed, match_key, structures_named

Parts = dict[Structure, frozenset[str]]
"""For each structure, the match keys of the segments in files that make it up."""


def value_keys(values: Iterable[int]) -> frozenset[str]:
    """The match keys of a label map's unnamed values."""
    return frozenset(match_key(f"label_{value}") for value in values)


def ignored_keys(description: Description) -> frozenset[str]:
    """The match keys of the segments whose voxels have no known label."""
    return value_keys(description.ignored) | {IGNORE}


def described_structures(description: Description) -> Parts:
    """Those that `dataset.json` names. A region takes in those within it, which a label map cuts out of it."""
    regions = description.regions
    return {
        structure: value_keys(values) | {match_key(one.name) for one in regions if set(regions[one]) <= set(values)}
        for structure, values in regions.items()
    }


def found_structures(cases: Sequence[Sequence[Structure]], valued: Iterable[Structure]) -> Parts:
    """All that the cases hold. `valued` are those whose values are no mere running numbers."""
    # An editor drops the names from the label maps that it saves, so other label maps may supply them.
    meanings: dict[int, set[str]] = defaultdict(set)
    for structure in valued:
        meanings[structure.value] |= set() if is_unnamed(structure) else {match_key(structure.name)}
    found: dict[str, list[Structure]] = defaultdict(list)
    for structure in sorted((structure for case in cases for structure in case), key=is_unnamed):
        named = meanings[structure.value] if is_unnamed(structure) else set()
        key = min(named) if len(named) == 1 else match_key(structure.name)
        found[key].append(structure)
    if set(found) == value_keys([1, 255]) and all(len(case) <= 1 for case in cases):
        return {Structure("label_1", 1): frozenset(found)}  # tools save a binary mask either way
    groups = [found[key] for key in sorted(found)]
    agreed = all(len({structure.value for structure in group}) == 1 for group in groups)
    structures = structures_named([group[0].name for group in groups], [group[0].value for group in groups if agreed])
    pairs = sorted(zip(structures, groups, strict=True), key=lambda pair: pair[0].value)
    return {structure: frozenset(match_key(one.name) for one in group) for structure, group in pairs}


def chosen_structures(parts: Parts, labels: Sequence[str]) -> Parts:
    """The structures that the user asked for, by name or by value, in the data set's order."""
    lookup = {str(one.value): one for one in parts} | {match_key(one.name): one for one in parts}
    lookup = {key: one for one, keys in parts.items() for key in keys & value_keys([one.value])} | lookup
    if unknown := [label for label in labels if match_key(label) not in lookup]:
        known = listed((structure.name for structure in parts), 40)
        raise InputError(f"no structure is called {listed(unknown)}; the data set has {known}")
    chosen = {lookup[match_key(label)] for label in labels}
    return {structure: keys for structure, keys in parts.items() if structure in chosen}


def regrouped(labels: Segmentation, parts: Parts, ignored: frozenset[str]) -> Segmentation:
    """A file's labels as the structures of `parts`, less those that have no voxel, and with `ignored` set apart."""
    drawn: dict[str, list[Segment]] = defaultdict(list)
    for segment in labels.segments:
        if segment.inside.size:
            drawn[match_key(segment.name)].append(segment)

    def joined(structure: Structure, keys: frozenset[str], *more: Segment) -> Segment | None:
        members = [*more, *(segment for key in keys for segment in drawn.get(key, ()))]
        if len(members) == 1:
            return replace(members[0], structure=structure)
        return union(structure, members) if members else None

    segments = filter(None, (joined(structure, keys) for structure, keys in parts.items()))
    unknown = joined(Structure(IGNORE, 0), ignored, *filter(None, [labels.ignored]))
    return replace(labels, segments=tuple(segments), ignored=unknown if unknown and unknown.inside.size else None)
