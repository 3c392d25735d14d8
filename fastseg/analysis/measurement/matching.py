"""Which structure of one label file is which of another."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure
from fastseg.io.names import listed, match_key

_BINARY_VALUES = (1, 255)


def is_unnamed(structure: Structure) -> bool:
    return structure.name == f"label_{structure.value}"


def find_structure(structures: Iterable[Structure], wanted: str | int) -> Structure | None:
    """By name, whatever its case and punctuation, or else by value."""
    structures = list(structures)
    named = [one for one in structures if match_key(one.name) == match_key(str(wanted))]
    valued = [one for one in structures if str(wanted) in (str(one.value), f"label_{one.value}")]
    return next(iter(named + valued), None)


def require_structure(structures: Sequence[Structure], wanted: str | int) -> Structure:
    found = find_structure(structures, wanted)
    if found is None:
        raise InputError(f"no structure is called {wanted}; the labels hold {listed(one.name for one in structures)}")
    return found


def partners(
    own: Sequence[Structure], others: Sequence[Structure], *, by_value: bool = True
) -> dict[Structure, Structure]:
    """For each of `own` that has one, its partner: by name where both have names, and otherwise by value.

    `by_value` must be false if either side's values are only a running number.
    """
    by_name = {match_key(other.name): other for other in others}
    pairs = {one: by_name[match_key(one.name)] for one in own if match_key(one.name) in by_name}
    free = {other.value: other for other in others if by_value and other not in pairs.values()}
    for one in own:
        other = free.get(one.value)
        if one not in pairs and other and (is_unnamed(one) or is_unnamed(other)):
            pairs[one] = other
    if not pairs and len(own) == len(others) == 1:
        # A binary mask says nothing of what it is, so it goes with any lone structure but another label value.
        unnamed = [one for one in (own[0], others[0]) if is_unnamed(one)]
        if unnamed and all(one.value in _BINARY_VALUES for one in unnamed):
            return {own[0]: others[0]}
    return pairs
