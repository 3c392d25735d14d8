"""Section 3: registrations, parts and appearance models: once for all structures together, and once for each."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fastseg.aam.appearance import Appearance
from fastseg.aam.detectors import overview_plane
from fastseg.aam.local_model import LocalModel, local_plane
from fastseg.aam.locating import Locator
from fastseg.aam.mesh import grid_points
from fastseg.aam.settings import Settings
from fastseg.aam.training.appearance import Textures, build_appearance, sample_textures
from fastseg.aam.training.part_selection import select_parts
from fastseg.aam.training.registration import Registration, align_centroids, register
from fastseg.aam.training.training_set import TrainingSet
from fastseg.core.progress import track
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume, transform
from fastseg.geometry.resampling import smooth

GLOBAL_LEVELS = ((1.2, 1.3, 2500), (0.0, 0.8, 6000))  # blur and sample step in voxels, and the most samples
LOCAL_LEVELS = ((1.3, 1.3, 2500), (0.0, 0.9, 6000))
GLOBAL_REGISTRATION_STEP = 0.6  # of an overview voxel
TEMPLATE_STEP = 0.8  # of a voxel: a finer reference loses less on the way there and back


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


def _mean_shape(masks: list[Volume], registration: Registration, step: float) -> tuple[np.ndarray, Volume]:
    """The mean label, and the signed distance to the level set of it that has the mean volume."""
    grid = registration.mesh.grid_at(step)
    embedding = registration.mesh.embed(grid_points(grid))
    total = sum(embedding.sample(mask, nodes, 0) for mask, nodes in zip(masks, registration.nodes, strict=True))
    probability = np.reshape(total, grid.shape) / np.float32(len(masks))
    inside = probability >= np.sort(probability, axis=None)[-max(round(float(probability.sum())), 1)]
    depth, height = (ndimage.distance_transform_edt(part, grid.spacing) for part in (inside, ~inside))
    distance = np.where(inside, depth - step / 2, step / 2 - height)
    smoothed = smooth(distance, np.full(3, 0.5))
    return probability, Volume(
        np.where((smoothed > 0) == inside, smoothed, distance / 4).astype(np.float32), grid.affine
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
        subjects, [index], list(starts), margin=margin, spacing=spacing, tone=data.tone, stiffness=settings.stiffness
    )
    masks = [mask for subject in subjects if (mask := subject.masks[index]) is not None]
    probability, distance = _mean_shape(masks, registration, TEMPLATE_STEP * step)
    found = parallel_map(
        lambda i: local_plane(subjects[i].scan, data.tone, registration.nodes[i], spacing), range(len(having))
    )
    planes = [plane or Volume(np.zeros((1, 1, 1), np.float32), np.eye(4)) for plane in found]
    near = Volume(distance.array + margin, distance.affine)
    textures = [sample_textures(planes, registration, near, b * step, s * step, most) for b, s, most in LOCAL_LEVELS]
    correspondence = Correspondence(having, registration, textures)
    anchors = np.mean(
        [transform(np.linalg.inv(a), n) for a, n in zip(affines, registration.nodes, strict=True)], axis=0
    )
    appearance = correspondence.appearance(np.ones(len(data.subjects), bool), settings.modes)
    return LocalModel(appearance, anchors, spacing, probability, distance.array), correspondence


def register_all(data: TrainingSet, settings: Settings) -> Registration:
    """The registration of all structures together."""
    return register(
        data.subjects,
        range(len(data.sizes.local_margins)),
        align_centroids(data.subjects),
        margin=data.sizes.global_margin,
        spacing=np.full(3, GLOBAL_REGISTRATION_STEP * data.sizes.overview),
        tone=data.tone,
        stiffness=settings.stiffness,
    )


def train_locator(data: TrainingSet, settings: Settings) -> tuple[Locator, list[Correspondence]]:
    """The locator, and the correspondences from which it can be built again on fewer subjects."""
    subjects, sizes = data.subjects, data.sizes
    structures = range(len(sizes.local_margins))
    registration = register_all(data, settings)
    planes = parallel_map(lambda subject: overview_plane(subject.overview, data.tone, sizes.overview), subjects)
    textures = [
        sample_textures(planes, registration, None, blur * sizes.overview, step * sizes.overview, most)
        for blur, step, most in GLOBAL_LEVELS
    ]
    whole = Correspondence(np.arange(len(subjects)), registration, textures)
    models, correspondences = zip(
        *(_local(data, index, registration, settings) for index in track(structures, "Registering")), strict=True
    )
    parts = select_parts(planes, registration, sizes.overview, settings.parts)
    appearance = whole.appearance(np.ones(len(subjects), bool), settings.modes)
    return Locator(data.tone, sizes.overview, parts, appearance, models), [whole, *correspondences]


def restricted(locator: Locator, correspondences: list[Correspondence], used: np.ndarray, modes: int) -> Locator:
    """The same locator, with appearance models that know only the subjects for which `used` is true."""
    whole, *appearances = parallel_map(lambda c: c.appearance(used, modes), correspondences)
    models = tuple(replace(local, appearance=a) for local, a in zip(locator.locals, appearances, strict=True))
    return replace(locator, whole=whole, locals=models)
