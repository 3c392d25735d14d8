"""Migrations of an AAM's `/model` tree."""

from fastseg.store.tree import Tree


def from_format_1(model: Tree) -> None:
    """Turn the tree into that of format 2, in place."""
