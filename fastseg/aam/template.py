"""One mean image of all structures, warped freely onto the scan: with many structures it stands in for their AAMs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastseg.aam.local_model import MARGIN_STEPS, LocalFit, LocalModel, local_plane
from fastseg.aam.matching import Matcher, Stage
from fastseg.aam.mesh import Embedding, Mesh
from fastseg.aam.scan import Normalisation, WorkingScan
from fastseg.core.checks import require, require_array, require_indices
from fastseg.core.storage import HalfArray
from fastseg.geometry.resampling import blurred

COMPARED_SAMPLES = 50_000  # about so many give the correlation


@dataclass(frozen=True, eq=False)
class MeanImage:
    """The mean grey plane at one stage."""

    stage: Stage
    values: HalfArray  # at the stage's samples

    def check(self) -> None:
        require_array(self.values, (None,), np.float32, "a template's image")


def window_nodes(mesh: Mesh, corner: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """The indices of the nodes of a block of a mesh's cells."""
    return (mesh.strides @ (np.indices(tuple(cells + 1)).reshape(3, -1) + corner[:, None])).astype(np.intp)


@dataclass(frozen=True, eq=False)
class Template:
    mesh: Mesh
    anchors: np.ndarray  # (nodes, 3): where the mesh's nodes lie in the global reference
    spacing: np.ndarray  # of the voxels at which the scan is read
    stiffness: float
    images: tuple[MeanImage, ...]  # coarse to fine; the last is on the mesh itself
    corners: np.ndarray  # (structures, 3): each structure's mesh is the block of this one's cells that starts here
    margin_steps: float = MARGIN_STEPS

    @cached_property
    def _matchers(self) -> list[tuple[Matcher, Embedding, Embedding]]:
        """Each stage's matcher, and how its nodes and the mesh's are tied to each other."""
        matchers = [Matcher(one.stage.mesh(self.mesh), one.stage, self.spacing, self.stiffness) for one in self.images]
        return [(one, self.mesh.embed(one.mesh.nodes), one.mesh.embed(self.mesh.nodes)) for one in matchers]

    def fit(
        self,
        scan: WorkingScan,
        normalisation: Normalisation,
        whole: Mesh,
        global_nodes: np.ndarray,
        models: Sequence[LocalModel],
    ) -> list[LocalFit]:
        """Each structure's fit, starting from the global one."""
        nodes = start = whole.carry(global_nodes, self.anchors)
        plane, correlation = local_plane(scan, normalisation, nodes, self.spacing, self.margin_steps), 0.0
        if plane is not None:
            for (matcher, down, up), mean in zip(self._matchers, self.images, strict=True):
                image, before = blurred(plane, mean.stage.blur * float(np.cbrt(self.spacing.prod()))), down.warp(nodes)
                after = matcher.improve(image.array[None], image.affine, mean.values[None], before.astype(np.float64))
                nodes = self.mesh.move(nodes, up.warp(after - before))
            some = slice(None, None, len(mean.values) // COMPARED_SAMPLES | 1)
            texture, usual = matcher.samples.part(some).sample(image, after, 0), mean.values[some]
            correlation = float(texture @ usual / (np.linalg.norm(texture) * np.linalg.norm(usual) + 1e-6))
        drifts = np.linalg.norm(nodes - start, axis=1) / whole.cell_mm.mean()
        windows = (
            window_nodes(self.mesh, at, local.mesh.cells) for at, local in zip(self.corners, models, strict=True)
        )
        return [LocalFit(nodes[window], correlation, float(drifts[window].mean()), None) for window in windows]

    def check(self) -> None:
        require_array(self.anchors, (int(np.prod(self.mesh.cells + 1)), 3), np.float64, "a template's anchors")
        require_array(self.spacing, (3,), np.float64, "a template's spacing")
        require((self.spacing > 1e-4).all() and 0 < self.stiffness < 1e4 and self.margin_steps > 0, "a template")
        require_indices(self.corners, (None, 3), int(self.mesh.cells.max()), "a template's blocks")
        sizes = [np.prod(self.mesh.grid_at(self.spacing * one.stage.stride).shape, dtype=float) for one in self.images]
        require(0 < len(sizes) < 9 and sizes == [len(one.values) for one in self.images], "a template's images")
