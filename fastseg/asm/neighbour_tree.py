"""The search tree behind the kNN posterior."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastseg.core.checks import require, require_array
from fastseg.core.threads import parallel_ranges
from fastseg.kernels.neighbours import FAR, LEAF, count_votes
from fastseg.kernels.simd import LANES

GROUP = LANES * LEAF
LARGEST = 1e9  # of a coordinate


def _in_blocks(rows: np.ndarray, padding: float) -> np.ndarray:
    """Flatten `rows` (n, width) to blocks of (width, LANES), aligned with the processor's cache lines."""
    padded = np.pad(rows, ((0, -len(rows) % LANES), (0, 0)), constant_values=padding)
    space = np.empty(padded.size + LANES, np.float32)
    flat = space[-space.ctypes.data // 4 % LANES :][: padded.size]
    flat[:] = padded.reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1).ravel()
    return flat


def _boxes(points: np.ndarray, size: int, count: int) -> np.ndarray:
    """`count` tight boxes, round each run of `size` points."""
    starts = np.arange(0, len(points), size)
    boxes = np.full((count, points.shape[1], 2), FAR, np.float32)
    boxes[: len(starts), :, 0] = np.minimum.reduceat(points, starts)
    boxes[: len(starts), :, 1] = np.maximum.reduceat(points, starts)
    return _in_blocks(boxes.reshape(count, -1), FAR)


@dataclass(frozen=True, eq=False)
class NeighbourTree:
    """Examples on their principal axes, in an order that keeps near ones together."""

    axes: np.ndarray  # (dimensions, dimensions), orthonormal
    points: np.ndarray  # (examples, dimensions)
    true: np.ndarray  # (examples,)

    @cached_property
    def _packed(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        groups = -(-len(self.points) // GROUP)
        rows = np.full((groups * GROUP, len(self.axes) + 1), FAR, np.float32)
        rows[: len(self.points)] = np.column_stack([self.points, np.where(self.true, -1, 1)])
        rows[len(self.points) :, -1] = 1
        return _boxes(self.points, GROUP, groups), _boxes(self.points, LEAF, groups * LANES), _in_blocks(rows, FAR)

    def votes(self, queries: np.ndarray, k: int) -> np.ndarray:
        """The number of true examples among the `k` nearest to each of `queries` (n, dimensions)."""
        rotated = np.nan_to_num(queries.astype(np.float32) @ self.axes).clip(-LARGEST, LARGEST)
        packed, k = self._packed, min(k, len(self.points))
        return np.concatenate(parallel_ranges(lambda a, b: count_votes(*packed, rotated[a:b], k), len(rotated), 512))

    def check(self) -> None:
        require_array(self.points, (None, None), np.float32, "kNN examples")
        require_array(self.axes, self.points.shape[1:] * 2, np.float32, "kNN axes")
        require_array(self.true, self.points.shape[:1], np.bool_, "kNN classes")
        require(self.points.size and np.abs(self.points).max() <= LARGEST, "the range of the kNN examples")


def build_tree(examples: np.ndarray, true: np.ndarray) -> NeighbourTree:
    """Halve the examples across their widest axis, between whole groups and then whole leaves."""
    axes = np.linalg.eigh(np.atleast_2d(np.cov(examples.T)))[1].astype(np.float32)
    points = (examples.astype(np.float32) @ axes).clip(-LARGEST, LARGEST)
    order, waiting = np.arange(len(points)), [(0, len(points))]
    while waiting:
        start, stop = waiting.pop()
        if stop - start > LEAF:
            unit = GROUP if stop - start > GROUP else LEAF
            half = -(-(stop - start) // unit) // 2 * unit
            part = points[order[start:stop]]
            order[start:stop] = order[start:stop][np.argpartition(part[:, part.var(axis=0).argmax()], half)]
            waiting += [(start, start + half), (start + half, stop)]
    return NeighbourTree(axes, points[order], true[order])
