"""The tetrahedral mesh of control points. In the reference it is a regular lattice, each cell cut into six."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import permutations
from typing import NamedTuple

import numpy as np

from fastseg.core.checks import require, require_array, require_indices
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import lattice_points, sample
from fastseg.kernels.warp import retreat_from_folds, unwarp_voxels, warp_points

MOST_CELLS = 128
EVERY = slice(None)
THICK_ROWS = 1.5  # voxels are drawn in rows, and those across slices so much thicker are too short to pay


class Embedding(NamedTuple):
    """Points tied to the mesh: the four nodes of each one's tetrahedron, and its barycentric weights."""

    corners: np.ndarray
    weights: np.ndarray

    def part(self, which: slice) -> Embedding:
        return Embedding(np.ascontiguousarray(self.corners[which]), np.ascontiguousarray(self.weights[which]))

    def warp(self, nodes: np.ndarray) -> np.ndarray:
        """Where the points go, (n, 3), when the nodes are at `nodes`."""
        return warp_points(np.ascontiguousarray(nodes, np.float32), self.corners, self.weights)

    def sample(self, volume: Volume, nodes: np.ndarray, outside: float = np.nan) -> np.ndarray:
        """A volume warped into the reference, at the points."""
        return sample(volume.array, self.warp(volume.grid.to_voxels(nodes)), outside)


@dataclass(frozen=True, eq=False)
class Mesh:
    low: np.ndarray  # the ends of the reference box, in mm
    high: np.ndarray
    cells: np.ndarray  # along each axis
    least_volume_share: float = 0.15  # to which a tetrahedron may shrink

    def grid(self, shape: np.ndarray | tuple[int, ...]) -> Grid:
        """A grid of this shape whose outermost voxel centres lie on the box."""
        affine = np.diag([*((self.high - self.low) / (np.array(shape) - 1)), 1.0])
        affine[:3, 3] = self.low
        return Grid(tuple(int(size) for size in shape), affine)

    def grid_at(self, spacing: float | np.ndarray) -> Grid:
        return self.grid(np.maximum(np.rint((self.high - self.low) / spacing).astype(int) + 1, 4))

    @property
    def cell_mm(self) -> np.ndarray:
        return (self.high - self.low) / self.cells

    @cached_property
    def nodes(self) -> np.ndarray:
        """The reference positions, (nodes, 3)."""
        return grid_points(self.grid(self.cells + 1)).astype(np.float64)

    @cached_property
    def strides(self) -> np.ndarray:
        return np.array([(self.cells[1] + 1) * (self.cells[2] + 1), self.cells[2] + 1, 1])

    @cached_property
    def tetrahedra(self) -> np.ndarray:
        """Node indices (tetrahedra, 4), each of positive volume: the six walks along a cell's edges to its far end."""
        walks = []
        for axes in permutations(range(3)):
            walk = np.cumsum([0, *self.strides[list(axes)]])
            walks.append(walk if np.linalg.det(np.eye(3)[list(axes)]) > 0 else walk[[0, 2, 1, 3]])
        firsts = self.strides @ np.indices(tuple(self.cells)).reshape(3, -1)
        return (firsts[:, None, None] + np.array(walks)).reshape(-1, 4).astype(np.int32)

    def embed(self, points: np.ndarray) -> Embedding:
        """Tie reference points (n, 3) to the mesh. Those outside the box are tied to its nearest point."""
        scaled = np.clip((points - self.low) / self.cell_mm, 0, self.cells)
        cell = np.minimum(scaled.astype(np.int32), self.cells - 1)
        fractions = scaled - cell
        axes = np.argsort(-fractions, axis=1)
        corners = np.cumsum(np.column_stack([cell @ self.strides, self.strides[axes]]), axis=1)
        weights = -np.diff(np.take_along_axis(fractions, axes, axis=1), prepend=1, append=0)
        return Embedding(corners.astype(np.int32), weights.astype(np.float32))

    def carry(self, nodes: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Warp any reference points; beyond the box the warp goes on as its affine part."""
        beyond = points - np.clip(points, self.low, self.high)
        return self.embed(points).warp(nodes) + beyond @ self.affine_part(nodes)[:3, :3].T

    @cached_property
    def _affine_solver(self) -> np.ndarray:
        return np.linalg.pinv(np.column_stack([self.nodes, np.ones(len(self.nodes))]))

    def affine_part(self, nodes: np.ndarray) -> np.ndarray:
        """The 4 × 4 affine nearest to the warp."""
        return np.vstack([(self._affine_solver @ nodes).T, [0, 0, 0, 1]])

    def unwarp(
        self, image: Volume, nodes: np.ndarray, grid: Grid, outside: float, cells: np.ndarray | slice = EVERY
    ) -> np.ndarray:
        """An image in the reference, carried onto a grid in the patient; `outside` beyond these cells of the mesh."""
        spacing = grid.spacing
        order = [2, 0, 1] if spacing[2] > THICK_ROWS * spacing[1] else [0, 1, 2]
        out = np.full([grid.shape[axis] for axis in order], outside, np.float32)
        warped = np.nan_to_num(np.ascontiguousarray(grid.to_voxels(nodes)[:, order], np.float32))
        reference = image.grid.to_voxels(self.nodes).astype(np.float32)
        tetrahedra = self.tetrahedra.reshape(-1, 6, 4)[cells].reshape(-1, 4)
        unwarp_voxels(np.ascontiguousarray(image.array, np.float32), warped, reference, tetrahedra, out)
        return out.transpose(np.argsort(order))

    def move(self, nodes: np.ndarray, step: np.ndarray) -> np.ndarray:
        """Take as much of a step as folds no tetrahedron."""
        moved = (nodes + step).astype(np.float32)
        least = np.float32(self.least_volume_share * self.cell_mm.prod())
        retreat_from_folds(nodes.astype(np.float32), moved, self.tetrahedra, least)
        return moved.astype(np.float64)

    def check(self) -> None:
        require_array(self.low, (3,), np.float64, "a mesh's box")
        require_array(self.high, (3,), np.float64, "a mesh's box")
        require_indices(self.cells, (3,), MOST_CELLS + 1, "a mesh's cells")
        require((self.cells > 0).all(), "a mesh's cells")
        require((self.high - self.low > 1e-3).all() and np.abs([self.low, self.high]).max() < 1e5, "a mesh's box")


def grid_points(grid: Grid) -> np.ndarray:
    return lattice_points(grid.affine, grid.shape)
