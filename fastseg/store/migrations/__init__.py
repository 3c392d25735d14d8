"""Bringing the plain tree of an older file up to the current format, one format at a time.

A migration changes a tree in place. It imports no method's code and spells out each number that it adds, so that later
work on the methods cannot change what an old file means. It leaves `/model/structures` alone, which is read without
it. The tree is not yet checked: whatever a migration raises is reported as a malformed model, and it must not allocate
by a size that the tree merely claims.
"""

from __future__ import annotations

from collections.abc import Callable

from fastseg.store.migrations import aam, asm, provenance
from fastseg.store.seal import FORMAT_VERSION
from fastseg.store.tree import Tree

PROVENANCE = "provenance"

STEPS: dict[int, dict[str, Callable[[Tree], None]]] = {
    1: {PROVENANCE: provenance.from_format_1, "aam": aam.from_format_1, "asm": asm.from_format_1},
}
"""For each earlier format, what turns `/provenance` and each method's `/model` into those of the next."""


def migrate(tree: Tree, part: str, version: int) -> Tree:
    """Update in place, and return, the tree of a `part` (`PROVENANCE`, or a method's name) of format `version`."""
    for older in range(version, FORMAT_VERSION):
        STEPS[older][part](tree)
    return tree
