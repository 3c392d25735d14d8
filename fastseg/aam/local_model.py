"""Section 2.6: one structure's own AAM, started from the global fit, and its mean shape as an image."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import Appearance
from fastseg.aam.mesh import Embedding, Mesh, grid_points
from fastseg.aam.scan import Normalisation, WorkingScan, locally_normalised
from fastseg.aam.search import search
from fastseg.core.checks import require, require_array
from fastseg.core.storage import HalfArray
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import sample

MARGIN_STEPS = 3.0


class LocalFit(NamedTuple):
    nodes: np.ndarray  # the local mesh in the patient
    correlation: float  # between the scan's texture and the model's
    drift: float  # how far the search moved from the global fit, in cells of the global mesh
    plane: Volume | None  # None if the mesh lies outside the scan


def local_plane(
    scan: WorkingScan, normalisation: Normalisation, nodes: np.ndarray, spacing: np.ndarray, margin_steps: float
) -> Volume | None:
    """The grey plane round a mesh, or None if that lies outside the scan."""
    step = float(np.cbrt(spacing.prod()))
    region = scan.around(nodes, margin_steps * step, spacing)
    return None if region is None else locally_normalised(region, normalisation, normalisation.window_steps * step)


def zero_crossings(field: Volume) -> np.ndarray:
    """Patient points (n, 3) at which a field changes sign between neighbouring voxels."""
    found = []
    for step in np.eye(3, dtype=int):
        before = field.array[tuple(slice(0, size - move) for size, move in zip(field.shape, step, strict=True))]
        after = field.array[tuple(slice(move, None) for move in step)]
        crossed = (before > 0) != (after > 0)
        found.append(np.argwhere(crossed) + np.outer(before[crossed] / (before[crossed] - after[crossed]), step))
    return field.grid.to_patient(np.vstack(found))


@dataclass(frozen=True, eq=False)
class LocalModel:
    appearance: Appearance
    anchors: np.ndarray  # (nodes, 3): where the mesh's nodes lie in the global reference
    spacing: np.ndarray  # of the voxels at which the scan is read
    distance: HalfArray  # mm to the mean shape's surface, positive inside, on a grid that spans the mesh
    volume_ml: float  # of the mean shape
    margin_steps: float = MARGIN_STEPS  # of the scan that is read round the mesh
    guide_nodes: int = 60  # about the most through which the global fit is handed on
    guide_error: float = 0.25  # that they are taken to have, in cells of the global mesh
    body_points: int = 600

    @property
    def mesh(self) -> Mesh:
        return self.appearance.mesh

    @property
    def grid(self) -> Grid:
        return self.mesh.grid(self.distance.shape)

    @cached_property
    def samples(self) -> Embedding:
        return self.mesh.embed(grid_points(self.grid))

    @cached_property
    def body(self) -> np.ndarray:
        """Reference points spread through the mean shape."""
        voxels = np.argwhere(self.distance > 0)
        return self.grid.to_patient(voxels[:: len(voxels) // self.body_points + 1])

    @cached_property
    def body_embedding(self) -> Embedding:
        return self.mesh.embed(self.body)

    @cached_property
    def global_body(self) -> np.ndarray:
        """The same points in the global reference."""
        return self.body_embedding.warp(self.anchors)

    @cached_property
    def surface(self) -> np.ndarray:
        """Reference points on the mean shape's surface."""
        return zero_crossings(Volume(self.distance, self.grid.affine))

    @cached_property
    def _guides(self) -> np.ndarray:
        """Nodes in and near the structure, through which the global fit is handed on."""
        nearest = np.argsort(-sample(self.distance, self.grid.to_voxels(self.mesh.nodes)), kind="stable")
        nearest = nearest[: max(len(nearest) // 3, 8)]
        return nearest[:: len(nearest) // self.guide_nodes + 1]

    def fit(
        self, scan: WorkingScan, normalisation: Normalisation, whole: Mesh, global_nodes: np.ndarray, iterations: int
    ) -> LocalFit:
        targets = whole.carry(global_nodes, self.anchors[self._guides])
        cell_mm = float(whole.cell_mm.mean())
        state = self.appearance.fit_nodes(self._guides, targets, self.guide_error * cell_mm)
        plane = local_plane(scan, normalisation, self.appearance.nodes(state), self.spacing, self.margin_steps)
        if plane is None:
            return LocalFit(self.appearance.unfolded_nodes(state), 0.0, 0.0, None)
        match = search(self.appearance, plane, [state], iterations)
        nodes = self.appearance.unfolded_nodes(match.state)
        drift = float(np.linalg.norm(nodes[self._guides] - targets, axis=1).mean()) / cell_mm
        return LocalFit(nodes, match.correlation, drift, plane)

    def warp_to(self, image: np.ndarray, nodes: np.ndarray, grid: Grid, outside: float) -> np.ndarray:
        """An image on the reference's grid, carried onto a grid in the patient."""
        return self.mesh.unwarp(Volume(image, self.grid.affine), nodes, grid, outside)

    @cached_property
    def _cell_highs(self) -> np.ndarray:
        """The highest distance in each cell of the mesh."""
        highs = self.distance
        for cells in self.mesh.cells.tolist():
            ends = np.linspace(0, len(highs) - 1, cells + 1)
            blocks = [highs[int(low) : math.ceil(high) + 1].max(axis=0) for low, high in pairwise(ends.tolist())]
            highs = np.stack(blocks, axis=-1)
        return highs.ravel()

    def distances_on(self, nodes: np.ndarray, grid: Grid, least: float) -> np.ndarray:
        """The distance to the fitted shape on a grid in the patient, or `least` where that is more."""
        values = self.mesh.unwarp(Volume(self.distance, self.grid.affine), nodes, grid, least, self._cell_highs > least)
        return np.maximum(values, least, out=values)

    def check(self) -> None:
        require_array(self.anchors, self.appearance.mean.shape, np.float64, "a local model's anchors")
        require_array(self.spacing, (3,), np.float64, "a local model's spacing")
        require((self.spacing > 1e-4).all(), "a local model's spacing")
        require_array(self.distance, (None,) * 3, np.float32, "a mean shape")
        require(min(self.guide_nodes, self.body_points, self.margin_steps, self.guide_error) > 0, "a local model")
        require(min(self.distance.shape) > 2 and self.distance.max() > 0 < self.volume_ml, "a mean shape")
