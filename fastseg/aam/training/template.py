"""Training the template, and reading each structure's mean shape and modes off its one registration."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import Appearance
from fastseg.aam.local_model import LocalModel
from fastseg.aam.matching import Stage
from fastseg.aam.mesh import Mesh, grid_points
from fastseg.aam.settings import Settings
from fastseg.aam.template import MeanImage, Template, window_nodes
from fastseg.aam.training.mean_shapes import anchors_of, local_planes, mean_shape
from fastseg.aam.training.registration import Registration, enclosing_mesh, mean_where_known, register
from fastseg.aam.training.training_set import Subject, TrainingSet, spacing_within
from fastseg.core.progress import tracked_map
from fastseg.core.threads import parallel_map
from fastseg.geometry.pca import pca
from fastseg.geometry.procrustes import fit_similarity
from fastseg.geometry.resampling import blurred

# The looseness, frames and cells were chosen on mouse brain MR.
STAGES = (Stage(2, 1.0, 2, 6), Stage(1, 0.7, 2, 2), Stage(1, 0.0, 1, 3))
MARGIN_VOXELS = 6  # round each structure, in its mesh
FRAMES = 6.0  # the template's voxels, as a multiple of the setting `frame_voxels`
LOOSENESS = 0.12  # of the setting `stiffness`: no shape model has to learn these warps
CELL_STEPS = 3.5  # the side of its cells, in those voxels
MODES = 4  # of each structure; only shape statistics use them


class Atlas(NamedTuple):
    """The registration behind a template, from which its mean shapes can be made again without some subjects."""

    template: Template
    nodes: np.ndarray  # (subjects, nodes, 3)

    def without(self, held_out: np.ndarray, subjects: list[Subject], models: Sequence[LocalModel]) -> list[LocalModel]:
        def remade(index: int) -> LocalModel:
            local = models[index]
            kept = [i for i, subject in enumerate(subjects) if subject.masks[index] is not None and not held_out[i]]
            if not kept:
                return local
            window = window_nodes(self.template.mesh, self.template.corners[index], local.mesh.cells)
            own = Registration(local.mesh, self.nodes[kept][:, window])
            return replace(local, distance=mean_shape([subjects[i] for i in kept], index, own, local.grid)[1].array)

        return parallel_map(remade, range(len(models)))


def _structure(
    data: TrainingSet, index: int, together: Registration, anchors: np.ndarray, margin: float, spacing: np.ndarray
) -> tuple[LocalModel, np.ndarray]:
    """A structure's model on a block of the template's cells, and that block's corner."""
    having = [i for i, subject in enumerate(data.subjects) if subject.masks[index] is not None]
    subjects, whole = [data.subjects[i] for i in having], together.mesh
    affines = [whole.affine_part(together.nodes[i]) for i in having]
    around = enclosing_mesh(subjects, [index], affines, margin, np.inf)
    corner = np.clip(np.floor((around.low - whole.low) / whole.cell_mm), 0, whole.cells - 1).astype(np.int32)
    end = np.clip(np.ceil((around.high - whole.low) / whole.cell_mm), corner + 1, whole.cells).astype(np.int32)
    mesh = Mesh(whole.low + corner * whole.cell_mm, whole.low + end * whole.cell_mm, end - corner)
    window = window_nodes(whole, corner, mesh.cells)
    nodes = together.nodes[having][:, window]
    step = float(np.cbrt(np.prod(data.sizes.local_spacings[index])))
    volume_ml, distance = mean_shape(subjects, index, Registration(mesh, nodes), mesh.grid_at(step))
    shapes = np.array([fit_similarity(mesh.nodes, shape).inverse().apply(shape) for shape in nodes])
    mean, modes, deviations = pca(shapes.reshape(len(shapes), -1), 0.99, MODES)
    modes = (modes * deviations[:, None]).T.reshape(len(mesh.nodes), 3, -1)
    appearance = Appearance(mesh, mean.reshape(-1, 3).astype(np.float32), np.ascontiguousarray(modes, np.float32), ())
    return LocalModel(appearance, anchors[window], spacing, distance.array, volume_ml), corner


def train_template(data: TrainingSet, whole: Registration, settings: Settings) -> tuple[Atlas, list[LocalModel]]:
    subjects, sizes, structures = data.subjects, data.sizes, range(len(data.sizes.local_margins))
    margin = MARGIN_VOXELS * float(np.cbrt(sizes.finest.prod()))
    spacing = spacing_within(sizes.finest, sizes.extents[-1] + 2 * margin, round(FRAMES * settings.frame_voxels))
    affines, normalisation = np.array([whole.mesh.affine_part(nodes) for nodes in whole.nodes]), data.normalisations[0]
    stiffness = LOOSENESS * settings.stiffness
    together = register(
        subjects,
        structures,
        list(affines),
        margin=margin,
        spacing=spacing,
        normalisation=normalisation,
        stiffness=stiffness,
        cell_steps=CELL_STEPS,
    )
    mesh, planes = together.mesh, local_planes(subjects, together, normalisation, spacing)

    def mean_image(stage: Stage) -> MeanImage:
        samples, blur = (
            mesh.embed(grid_points(mesh.grid_at(spacing * stage.stride))),
            stage.blur * np.cbrt(spacing.prod()),
        )
        warped = [
            samples.sample(blurred(plane, blur), nodes) for plane, nodes in zip(planes, together.nodes, strict=True)
        ]
        return MeanImage(stage, mean_where_known(np.array(warped)))

    anchors = anchors_of(affines, together)
    models, blocks = zip(
        *tracked_map(lambda k: _structure(data, k, together, anchors, margin, spacing), structures, "Averaging shapes"),
        strict=True,
    )
    images = tuple(map(mean_image, STAGES))
    return Atlas(Template(mesh, anchors, spacing, stiffness, images, np.array(blocks)), together.nodes), list(models)
