"""Section 2.1: warping a mesh freely, without folds, so that a scan matches a mean image."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd

import numpy as np

from fastseg.aam.mesh import Embedding, Mesh, grid_points
from fastseg.core.checks import require
from fastseg.core.threads import parallel_ranges
from fastseg.core.volume import transform
from fastseg.kernels.simd import LANES
from fastseg.kernels.warp_gradient import match_gradient, relax

MOST_CHUNKS = 8  # of the samples; each has sums for all nodes
FEWEST_SAMPLES = 40_000


@dataclass(frozen=True)
class Stage:
    """One resolution of a registration."""

    cell_factor: int  # times the finest cells; 0 for an affine warp
    blur: float  # in sample steps
    stride: int  # between samples
    iterations: int
    sweeps: int = 6  # of the membrane's relaxation in each iteration

    def mesh(self, finest: Mesh) -> Mesh:
        return replace(finest, cells=np.maximum(finest.cells // (self.cell_factor or 2), 1))

    def check(self) -> None:
        counts = self.cell_factor + 1, self.stride, self.iterations, self.sweeps
        require(all(0 < count < 100 for count in counts) and 0 <= self.blur < 100, "a stage of a registration")


class Matcher:
    """Moves one scan's nodes so that its planes match a mean, at one stage."""

    def __init__(self, mesh: Mesh, stage: Stage, spacing: np.ndarray, stiffness: float) -> None:
        self.mesh, self.stage = mesh, stage
        self.grid = mesh.grid_at(spacing * stage.stride)
        self.samples: Embedding = mesh.embed(grid_points(self.grid))
        index = np.indices(tuple(mesh.cells + 1)).reshape(3, -1).T
        present = np.hstack([index > 0, index < mesh.cells])
        self.links = np.arange(len(index))[:, None] + present * np.append(-mesh.strides, mesh.strides)
        per_cell = np.prod(self.grid.shape) / mesh.cells.prod()
        self.stiffness = present * np.tile(stiffness * per_cell / mesh.cell_mm**2, 2)

    def improve(self, planes: np.ndarray, affine: np.ndarray, target: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        to_voxels = np.linalg.inv(affine)
        for _ in range(self.stage.iterations):
            sums, linear = self._sums(planes, target, transform(to_voxels, nodes)), to_voxels[:3, :3]
            gradient = sums[:, :3] @ linear
            curvature = (sums[:, 3:12] @ np.kron(linear, linear)).reshape(-1, 3, 3)
            if self.stage.cell_factor:
                bent = nodes - transform(self.mesh.affine_part(nodes), self.mesh.nodes)
                step = relax(gradient, curvature, bent, self.links, self.stiffness, self.stage.sweeps)
            else:
                step = self._affine_step(gradient, curvature, nodes)
            nodes = self.mesh.move(nodes, step)
        return nodes

    def _sums(self, planes: np.ndarray, target: np.ndarray, voxels: np.ndarray) -> np.ndarray:
        def chunk(start: int, stop: int) -> np.ndarray:
            samples, sums = self.samples.part(slice(start, stop)), np.zeros((len(voxels), LANES), np.float32)
            match_gradient(planes, samples.warp(voxels), *samples, np.ascontiguousarray(target[:, start:stop]), sums)
            return sums

        count = target.shape[1]
        return reduce(iadd, parallel_ranges(chunk, count, max(-(-count // MOST_CHUNKS), FEWEST_SAMPLES)))

    def _affine_step(self, gradient: np.ndarray, curvature: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The Gauss-Newton step among affine warps, held back from shearing and stretching."""
        centred = self.mesh.nodes - self.mesh.nodes.mean(axis=0)
        basis = np.column_stack([centred, np.ones(len(nodes))])
        outer = (basis[:, :, None] * basis[:, None]).reshape(-1, 16)
        hessian = (outer.T @ curvature.reshape(-1, 9)).reshape(4, 4, 3, 3).transpose(0, 2, 1, 3).reshape(12, 12)
        pull = 0.5 * np.prod(self.grid.shape)
        linear = self.mesh.affine_part(nodes)[:3, :3]
        left, _, right = np.linalg.svd(linear)
        slope = basis.T @ gradient
        slope[:3] += pull * (linear - left @ right).T
        hessian += np.diag([pull] * 9 + [1e-3 * np.trace(hessian[9:, 9:]) + 1e-9] * 3)
        return -basis @ np.linalg.solve(hessian, slope.ravel()).reshape(4, 3)
