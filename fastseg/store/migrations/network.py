"""Migrations of a network's tree, which either method may hold."""

from fastseg.store.tree import Tree


def from_format_1(network: Tree) -> None:
    """Format 1 pooled along all three axes at every level."""
    network["pooling"] = [2] * (len(network["layers"]) // 3 - 1)
