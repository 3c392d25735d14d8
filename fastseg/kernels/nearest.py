"""Exact distances from points to the nearest of another set, through a tree of boxes over points in Z order."""

from __future__ import annotations

import numpy as np

from fastseg.kernels.jit import inline, kernel

LEAF = 32
_CELLS = 2**21 - 1  # three indices of 21 bits fill one key


@inline
def _spread_bits(index: int) -> int:
    """Put two zero bits after each of the lowest 21."""
    index = (index | index << 32) & 0x1F00000000FFFF
    index = (index | index << 16) & 0x1F0000FF0000FF
    index = (index | index << 8) & 0x100F00F00F00F00F
    index = (index | index << 4) & 0x10C30C30C30C30C3
    return (index | index << 2) & 0x1249249249249249


@kernel
def _z_order_keys(points: np.ndarray, low: float, scale: float, keys: np.ndarray) -> None:
    for point in range(points.shape[1]):
        key = 0
        for axis in range(3):
            key |= _spread_bits(int((points[axis, point] - low) * scale)) << axis
        keys[point] = key


@inline
def _squared_gap(boxes: np.ndarray, node: int, x: float, y: float, z: float) -> float:
    dx = max(boxes[node, 0] - x, x - boxes[node, 3], 0.0)
    dy = max(boxes[node, 1] - y, y - boxes[node, 4], 0.0)
    dz = max(boxes[node, 2] - z, z - boxes[node, 5], 0.0)
    return dx * dx + dy * dy + dz * dz


@inline
def _squared_to_leaf(leaves: np.ndarray, leaf: int, x: float, y: float, z: float) -> float:
    # Non-negative floats are ordered as their bits are, and a minimum of integers is vectorised.
    best = np.float64(np.inf).view(np.int64)
    for slot in range(leaves.shape[2]):
        squared = (leaves[0, leaf, slot] - x) ** 2 + (leaves[1, leaf, slot] - y) ** 2 + (leaves[2, leaf, slot] - z) ** 2
        best = min(best, np.float64(squared).view(np.int64))
    return float(np.int64(best).view(np.float64))


@kernel
def _search(leaves: np.ndarray, boxes: np.ndarray, queries: np.ndarray, squared: np.ndarray) -> None:
    """Start in the leaf that served the last query, and climb, entering only the siblings that could be nearer."""
    first_leaf = len(boxes) // 2
    winner = first_leaf
    for query in range(queries.shape[1]):
        x, y, z = queries[0, query], queries[1, query], queries[2, query]
        branch = winner
        best = _squared_to_leaf(leaves, winner - first_leaf, x, y, z)
        while branch > 1 and best > 0:
            root = node = branch ^ 1
            while True:
                if _squared_gap(boxes, node, x, y, z) < best:
                    if node < first_leaf:
                        node *= 2
                        continue
                    found = _squared_to_leaf(leaves, node - first_leaf, x, y, z)
                    if found < best:
                        best, winner = found, node
                while node != root and node & 1:
                    node >>= 1
                if node == root:
                    break
                node += 1
            branch >>= 1
        squared[query] = best


class PointTree:
    """At least one point, (3, n), arranged for nearest-point searches. `order` is the arrangement."""

    def __init__(self, points: np.ndarray) -> None:
        points = np.ascontiguousarray(points, np.float64)
        count = points.shape[1]
        keys = np.empty(count, np.int64)
        _z_order_keys(points, points.min(), _CELLS / (np.ptp(points) + 1), keys)
        self.order = np.argsort(keys)
        self._leaves = points.take(np.pad(self.order, (0, -count % LEAF), "edge"), axis=1).reshape(3, -1, LEAF)
        self._points = np.ascontiguousarray(self._leaves.reshape(3, -1)[:, :count])

        # A binary heap: node n has the children 2n and 2n + 1. Unused leaves have boxes that nothing is near.
        used = self._leaves.shape[1]
        level = 1 << (used - 1).bit_length()
        self._boxes = boxes = np.tile(np.repeat([np.inf, -np.inf], 3), (2 * level, 1))
        boxes[level : level + used] = np.concatenate([self._leaves.min(axis=2), self._leaves.max(axis=2)]).T
        while level > 1:
            left, right, parents = boxes[level : 2 * level : 2], boxes[level + 1 : 2 * level : 2], level // 2
            boxes[parents:level, :3] = np.minimum(left[:, :3], right[:, :3])
            boxes[parents:level, 3:] = np.maximum(left[:, 3:], right[:, 3:])
            level = parents

    def distances_to(self, other: PointTree) -> np.ndarray:
        """From each of these points, in the order in which they were given, to the nearest of the other's."""
        squared = np.empty(len(self.order))
        _search(other._leaves, other._boxes, self._points, squared)
        distances = np.empty_like(squared)
        distances[self.order] = np.sqrt(squared)
        return distances
