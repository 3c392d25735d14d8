"""Migrations of the `/provenance` tree, which all methods share."""

from fastseg.store.tree import Tree


def from_format_1(provenance: Tree) -> None:
    """Turn the tree into that of format 2, in place."""
    provenance.update(description="", channels=1, earlier="")
