"""Dijkstra's search for the cheapest routes through a grid."""

from __future__ import annotations

import numpy as np

from fastseg.kernels.jit import inline, kernel

SETTLED, UNSEEN = -2, -1


@inline
def _rise(heap: np.ndarray, places: np.ndarray, totals: np.ndarray, at: int, voxel: int) -> None:
    """Put `voxel` into the heap at `at`, or as far above it as its total belongs."""
    while at > 0 and totals[heap[(at - 1) // 2]] > totals[voxel]:
        heap[at] = heap[(at - 1) // 2]
        places[heap[at]] = at
        at = (at - 1) // 2
    heap[at], places[voxel] = voxel, at


@kernel
def search_routes(
    costs: np.ndarray,
    offsets: np.ndarray,
    lengths: np.ndarray,
    sources: np.ndarray,
    target: int,
    totals: np.ndarray,
    parents: np.ndarray,
) -> None:
    """Fill in the total cost of reaching each voxel from `sources`, and the voxel before it, until `target` is reached.

    `costs` is a flat grid whose border is infinite. A step of one of `offsets` costs its length times the mean of the
    costs at its ends. `totals` must come in infinite, and `parents` as -1.
    """
    heap, places = np.empty(len(costs), np.int32), np.full(len(costs), UNSEEN, np.int32)
    size = 0
    for source in sources:
        if places[source] == UNSEEN:
            totals[source] = 0.0
            _rise(heap, places, totals, size, source)
            size += 1
    while size and heap[0] != target:
        voxel = heap[0]
        size -= 1
        hole = 0
        while 2 * hole + 1 < size:
            child = 2 * hole + 1
            child += child + 1 < size and totals[heap[child + 1]] < totals[heap[child]]
            heap[hole] = heap[child]
            places[heap[hole]] = hole
            hole = child
        _rise(heap, places, totals, hole, heap[size])
        places[voxel] = SETTLED
        for step in range(len(offsets)):
            other = voxel + offsets[step]
            total = totals[voxel] + lengths[step] * 0.5 * (costs[voxel] + costs[other])
            if total < totals[other] and places[other] != SETTLED:
                totals[other], parents[other] = total, voxel
                if places[other] == UNSEEN:
                    places[other] = size
                    size += 1
                _rise(heap, places, totals, places[other], other)
