"""The exact vote of the k nearest neighbours, in a tree that is tested sixteen boxes or points at a time.

The tree has two levels: groups of LANES leaves, and leaves of LEAF points. Flat float32 arrays hold it:
boxes as (blocks, dimensions, low and high, LANES), and points as (blocks, dimensions + 1, LANES), whose last row is
-1 for a true example and 1 for a false one. Squared distances carry that sign, so no index or heap is kept.
"""

from typing import Any

import numpy as np

from fastseg.kernels.jit import inline, kernel
from fastseg.kernels.simd import LANES
from fastseg.kernels.vectors import (
    add_square,
    append,
    below,
    count_bits,
    larger,
    least,
    load,
    magnitude,
    multiply,
    smaller,
    spread,
    store,
    subtract,
)

LEAF = 2 * LANES
FAR = 1e17  # where padding lies: its squared distance is still finite
TINY = np.float32(1e-30)  # added to each squared distance, so that zero has a sign too
UNBOUNDED = np.float32(1e32)


@inline
def _box_distances(boxes: np.ndarray, block: int, query: np.ndarray) -> object:
    total = spread(0)
    for axis in range(len(query)):
        at, value = (block * len(query) + axis) * 2 * LANES, spread(query[axis])
        nearest = smaller(larger(value, load(boxes, at)), load(boxes, at + LANES))
        total = add_square(total, subtract(nearest, value))
    return total


@inline
def _scan_leaf(points: np.ndarray, leaf: int, query: np.ndarray, radius: float, found: np.ndarray, count: int) -> int:
    """Append the signed distances under `radius`."""
    rows = (len(query) + 1) * LANES
    at = 2 * leaf * rows
    first = second = spread(TINY)
    for axis in range(len(query)):
        value = spread(query[axis])
        first = add_square(first, subtract(load(points, at), value))
        second = add_square(second, subtract(load(points, at + rows), value))
        at += LANES
    count = append(found, count, multiply(first, load(points, at)), below(first, spread(radius)))
    return append(found, count, multiply(second, load(points, at + rows)), below(second, spread(radius)))


@inline
def _shrink(found: np.ndarray, count: int, radius: float, k: int, spare: int) -> tuple[int, Any]:
    """Bisect on the radius until it holds k to k + spare distances, and drop the others. Ties are cut at k."""
    store(found, count, spread(np.inf))
    low, high, held = np.float32(0), np.float32(radius), count
    while held > k + spare:
        middle = np.float32(0.5) * (low + high)
        if not low < middle < high:
            break
        inside = 0
        for at in range(0, count, LANES):
            inside += count_bits(below(magnitude(load(found, at)), spread(middle)))
        enough = inside >= k
        low, high, held = low if enough else middle, middle if enough else high, inside if enough else held
    if held > k + spare:
        for at in range(count):
            if held > k and low <= abs(found[at]) < high:
                found[at] = np.inf
                held -= 1
    kept = 0
    for at in range(0, count, LANES):
        values = load(found, at)
        kept = append(found, kept, values, below(magnitude(values), spread(high)))
    return kept, high


@kernel
def count_votes(groups: np.ndarray, leaves: np.ndarray, points: np.ndarray, queries: np.ndarray, k: int) -> np.ndarray:
    """How many of the `k` points nearest to each of `queries` (n, dimensions) are true examples."""
    dimensions = queries.shape[1]
    slots = len(groups) // (2 * dimensions)
    votes = np.zeros(len(queries), np.int32)
    query, lanes = np.empty(dimensions, np.float32), np.arange(LANES).astype(np.float32)
    group_distances, near_groups = np.empty(slots, np.float32), np.empty(slots, np.float32)
    leaf_distances, near_leaves = np.empty(slots * LANES, np.float32), np.empty(slots * LANES, np.float32)
    found = np.empty(3 * k + (LANES + 2) * LEAF, np.float32)
    for index in range(len(queries)):
        for axis in range(dimensions):
            query[axis] = queries[index, axis]
        closest = spread(np.inf)
        for at in range(0, slots, LANES):
            distances = _box_distances(groups, at // LANES, query)
            store(group_distances, at, distances)
            closest = smaller(closest, distances)
        nearest, home = least(closest), 0
        while group_distances[home] > nearest:
            home += 1
        group_distances[home] = np.inf

        # The nearest group gives a first radius.
        count, radius = 0, UNBOUNDED
        for leaf in range(home * LANES, (home + 1) * LANES):
            count = _scan_leaf(points, leaf, query, radius, found, count)
        if count >= k:
            farthest = spread(0)
            for at in range(0, count - LANES + 1, LANES):
                farthest = larger(farthest, magnitude(load(found, at)))
            guess = np.float32(-1.001) * least(subtract(spread(0), farthest)) if count % LANES == 0 else radius
            count, radius = _shrink(found, count, guess, k, k // 4)

        group_count = leaf_count = 0
        for at in range(0, slots, LANES):
            near = below(load(group_distances, at), spread(radius))
            group_count = append(near_groups, group_count, subtract(load(lanes, 0), spread(-at)), near)
        for at in range(group_count):
            group = int(near_groups[at])
            distances = _box_distances(leaves, group, query)
            near = below(distances, spread(radius))
            append(leaf_distances, leaf_count, distances, near)
            leaf_count = append(near_leaves, leaf_count, subtract(load(lanes, 0), spread(-group * LANES)), near)
        for at in range(leaf_count):
            if leaf_distances[at] < radius:
                count = _scan_leaf(points, int(near_leaves[at]), query, radius, found, count)
                if count > 2 * k:
                    count, radius = _shrink(found, count, radius, k, k // 4)
        count, radius = _shrink(found, count, radius, k, 0)
        for at in range(count):
            votes[index] += found[at] < 0
    return votes
