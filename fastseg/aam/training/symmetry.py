"""Section 3: reflecting the training set, where the data show that this is sound."""

from __future__ import annotations

import numpy as np

from fastseg.aam.mesh import grid_points
from fastseg.aam.scan import locally_normalised
from fastseg.aam.training.registration import align_centroids, enclosing_mesh
from fastseg.aam.training.training_set import TrainingSet
from fastseg.core.volume import Grid, Volume, transform
from fastseg.geometry.resampling import sample, smooth

LEAST_SYMMETRY = 0.85


def _likeness(first: np.ndarray, second: np.ndarray) -> float:
    """The summed product of images (cases, ...) over all pairs of different cases."""
    return float(np.vdot(first.sum(axis=0), second.sum(axis=0)) - np.vdot(first, second))


def mirror_partners(data: TrainingSet) -> list[int] | None:
    """For each structure, the one that it becomes in a mirror; None if the set is not symmetric.

    It is symmetric if one case's mirror image resembles the other cases nearly as well as the case itself does: in
    grey level, and in every structure.
    """
    subjects, spacing = data.subjects, data.sizes.overview
    structures = range(len(subjects[0].masks))
    affines = align_centroids(subjects)
    mesh = enclosing_mesh(subjects, structures, affines, 2 * spacing, spacing)
    shape = mesh.grid_at(spacing / 2).shape
    grid: Grid = mesh.grid(shape)
    half_width = max(-mesh.low[0], mesh.high[0])
    grid.affine[0] = 2 * half_width / (shape[0] - 1), 0, 0, -half_width
    points = grid_points(grid)

    def warped(volumes: list[Volume | None]) -> np.ndarray:
        images = np.zeros((len(volumes), *shape), np.float32)
        for image, volume, affine in zip(images, volumes, affines, strict=True):
            if volume is not None:
                values = sample(volume.array, volume.grid.to_voxels(transform(affine, points)), 0)
                image[:] = smooth(values.reshape(shape), np.full(3, 1.5))
        return images

    grey = warped([locally_normalised(subject.overview, data.tone, 3 * spacing) for subject in subjects])
    if _likeness(grey, grey[:, ::-1]) < LEAST_SYMMETRY * _likeness(grey, grey):
        return None
    labels = [warped([subject.masks[k] for subject in subjects]) for k in structures]
    own = np.sqrt([max(_likeness(label, label), 1e-9) for label in labels])
    scores = np.array([[_likeness(a, b[:, ::-1]) for b in labels] for a in labels]) / np.outer(own, own)
    partners = scores.argmax(axis=1)
    symmetric = scores.max(axis=1).min() >= LEAST_SYMMETRY and (partners[partners] == structures).all()
    return partners.tolist() if symmetric else None
