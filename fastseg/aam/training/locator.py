"""Section 3: registrations, parts and appearance models: once for all structures together, and once for each."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import Appearance
from fastseg.aam.detectors import overview_plane
from fastseg.aam.local_model import LocalModel
from fastseg.aam.locating import Locator
from fastseg.aam.settings import Settings
from fastseg.aam.training.appearance import Textures, build_appearance, sample_textures
from fastseg.aam.training.mean_shapes import anchors_of, local_planes, mean_shape
from fastseg.aam.training.part_selection import select_parts
from fastseg.aam.training.poses import first_alignment
from fastseg.aam.training.registration import Registration, register
from fastseg.aam.training.template import Atlas, train_template
from fastseg.aam.training.training_set import Subject, TrainingSet
from fastseg.core.progress import track
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume, transform
from fastseg.geometry.procrustes import fit_similarity

# These were chosen on head CT and hippocampus MR.
GLOBAL_LEVELS = ((1.2, 1.3, 2500), (0.0, 0.8, 6000))  # blur and sample step in voxels, and the most samples
LOCAL_LEVELS = ((1.3, 1.3, 2500), (0.0, 0.9, 6000))
GLOBAL_REGISTRATION_STEP = 0.6  # of an overview voxel
MEAN_SHAPE_STEP = 0.8  # of a voxel: a finer reference loses less on the way there and back


class Correspondence(NamedTuple):
    """One registration, and the textures of the subjects that took part in it."""

    subjects: np.ndarray
    registration: Registration
    textures: list[Textures]

    def appearance(self, used: np.ndarray, modes: int) -> Appearance:
        """The model of those subjects for which `used` is true, or of all if that leaves too few."""
        rows = np.flatnonzero(used[self.subjects])
        return build_appearance(
            self.registration, self.textures, rows if len(rows) > 1 else np.arange(len(self.subjects)), modes
        )


def _local(data: TrainingSet, index: int, whole: Registration, settings: Settings) -> tuple[LocalModel, Correspondence]:
    having = np.array([i for i, subject in enumerate(data.subjects) if subject.masks[index] is not None])
    subjects = [data.subjects[i] for i in having]
    spacing, margin = data.sizes.local_spacings[index], float(data.sizes.local_margins[index])
    step = float(np.cbrt(spacing.prod()))
    affines = np.array([whole.mesh.affine_part(nodes) for nodes in whole.nodes[having]])
    centres = np.array([points.mean(axis=0) for s in subjects if (points := s.points[index]) is not None])
    usual = np.mean([transform(np.linalg.inv(a), c) for a, c in zip(affines, centres, strict=True)], axis=0)
    starts = affines.copy()
    starts[:, :3, 3] = centres - affines[:, :3, :3] @ usual
    registration = register(
        subjects,
        [index],
        list(starts),
        margin=margin,
        spacing=spacing,
        normalisation=data.normalisations[0],
        stiffness=settings.stiffness,
    )
    volume_ml, distance = mean_shape(subjects, index, registration, registration.mesh.grid_at(MEAN_SHAPE_STEP * step))
    planes = local_planes(subjects, registration, data.normalisations[0], spacing)
    near = Volume(distance.array + margin, distance.affine)
    textures = [sample_textures(planes, registration, near, b * step, s * step, most) for b, s, most in LOCAL_LEVELS]
    correspondence = Correspondence(having, registration, textures)
    appearance = correspondence.appearance(np.ones(len(data.subjects), bool), settings.modes)
    return LocalModel(appearance, anchors_of(affines, registration), spacing, distance.array, volume_ml), correspondence


def register_all(data: TrainingSet, settings: Settings) -> Registration:
    """The registration of all structures together."""
    return register(
        data.subjects,
        range(len(data.sizes.local_margins)),
        first_alignment(data),
        margin=data.sizes.global_margin,
        spacing=np.full(3, GLOBAL_REGISTRATION_STEP * data.sizes.overview),
        normalisation=data.normalisations[0],
        stiffness=settings.stiffness,
    )


def train_locator(data: TrainingSet, settings: Settings) -> tuple[Locator, list[Locator]]:
    """The locator; and for each subject, one whose models have seen neither it nor its mirror image."""
    subjects, sizes = data.subjects, data.sizes
    structures = range(len(sizes.local_margins))
    registration = register_all(data, settings)
    planes = parallel_map(
        lambda subject: overview_plane(subject.overviews[0], data.normalisations[0], sizes.overview), subjects
    )
    textures = [
        sample_textures(planes, registration, None, blur * sizes.overview, step * sizes.overview, most)
        for blur, step, most in GLOBAL_LEVELS
    ]
    whole = Correspondence(np.arange(len(subjects)), registration, textures)
    atlas, correspondences = None, [whole]
    if settings.uses_template(len(structures)):
        atlas, models = train_template(data, registration, settings)
    else:
        pairs = [_local(data, index, registration, settings) for index in track(structures, "Registering")]
        models, correspondences = [model for model, _ in pairs], [whole, *(own for _, own in pairs)]
    parts = select_parts(planes, registration, sizes.overview, settings)
    appearance = whole.appearance(np.ones(len(subjects), bool), settings.modes)
    poses = np.array([fit_similarity(registration.mesh.nodes, nodes).matrix for nodes in registration.nodes])
    template = atlas.template if atlas else None
    locator = Locator(data.normalisations, sizes.overview, poses, parts, None, appearance, tuple(models), template)
    return locator, _held_out_locators(locator, correspondences, atlas, subjects, settings)


def _held_out_locators(
    locator: Locator,
    correspondences: list[Correspondence],
    atlas: Atlas | None,
    subjects: list[Subject],
    settings: Settings,
) -> list[Locator]:
    def without(held_out: np.ndarray) -> Locator:
        whole, *appearances = parallel_map(lambda c: c.appearance(~held_out, settings.modes), correspondences)
        if atlas:
            models = atlas.without(held_out, subjects, locator.locals)
        else:
            models = [replace(local, appearance=a) for local, a in zip(locator.locals, appearances, strict=True)]
        return replace(locator, whole=whole, locals=tuple(models))

    cases = max(subject.case for subject in subjects) + 1
    # Neighbours by name often come from one patient, so folds are runs of cases.
    folds = np.array([subject.case * settings.folds // cases for subject in subjects])
    locators = {fold: without(folds == fold) for fold in set(folds)}
    return [locators[fold] for fold in folds]
