"""Migrations of an ASM's `/model` tree."""

from fastseg.store.migrations import network
from fastseg.store.tree import Tree


def from_format_1(model: Tree) -> None:
    """Turn the tree into that of format 2, in place."""
    for boundary in model["boundaries"]:
        if "learned" in boundary:
            network.from_format_1(boundary["learned"]["network"])
