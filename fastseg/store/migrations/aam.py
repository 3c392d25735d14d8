"""Migrations of an AAM's `/model` tree."""

from fastseg.store.migrations import network
from fastseg.store.tree import Tree


def from_format_1(model: Tree) -> None:
    """Turn the tree into that of format 2, in place."""
    for corrector in model["correctors"]:
        network.from_format_1(corrector["network"])
