"""One list of structures for a data set whose files name and number them each in their own way."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure
from fastseg.io.datasets.dataset_json import Description
from fastseg.io.names import listed, match_key, structures_named

Parts = dict[Structure, frozenset[str]]
"""For each structure, the match keys of the segments in files that make it up."""


def value_keys(values: Iterable[int]) -> frozenset[str]:
    """The match keys of a label map's unnamed values."""
    return frozenset(match_key(f"label_{value}") for value in values)


def all_structures(cases: Sequence[Sequence[Structure]], description: Description) -> Parts:
    """Those that `dataset.json` names, or else all that the cases hold."""
    if description.regions:
        return {one: value_keys(values) | {match_key(one.name)} for one, values in description.regions.items()}
    found: dict[str, list[Structure]] = defaultdict(list)
    for structure in (structure for case in cases for structure in case):
        found[match_key(structure.name)].append(structure)
    if set(found) == value_keys([1, 255]) and all(len(case) <= 1 for case in cases):
        return {Structure("label_1", 1): frozenset(found)}  # tools save a binary mask either way
    keys = sorted(found)
    agreed = all(len({structure.value for structure in found[key]}) == 1 for key in keys)
    values = [found[key][0].value for key in keys] if agreed else []
    structures = structures_named([found[key][0].name for key in keys], values)
    pairs = sorted(zip(structures, keys, strict=True), key=lambda pair: pair[0].value)
    return {structure: frozenset([key]) for structure, key in pairs}


def chosen_structures(parts: Parts, labels: Sequence[object]) -> Parts:
    """The structures that the user asked for, by name or by value, in the data set's order."""
    lookup = {str(one.value): one for one in parts} | {match_key(one.name): one for one in parts}
    if unknown := [label for label in labels if match_key(str(label)) not in lookup]:
        known = listed((structure.name for structure in parts), 40)
        raise InputError(f"no structure is called {listed(unknown)}; the data set has {known}")
    chosen = {lookup[match_key(str(label))] for label in labels}
    return {structure: keys for structure, keys in parts.items() if structure in chosen}
