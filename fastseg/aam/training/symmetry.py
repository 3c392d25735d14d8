"""Section 3: reflecting the training set, where the data show that this is sound."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from fastseg.aam.mesh import grid_points
from fastseg.aam.scan import locally_normalised
from fastseg.aam.training.poses import first_alignment
from fastseg.aam.training.registration import enclosing_mesh
from fastseg.aam.training.training_set import Subject, TrainingSet
from fastseg.core.segmentation import Structure
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Grid, Volume, transform
from fastseg.geometry.resampling import sample, smooth

LEAST_SYMMETRY = 0.85  # chosen on head CT and hippocampus MR
LEAST_OF_ONE = 0.6  # among many structures, some thin ones fall short by chance: the mean must still reach the above


def mirror_partners(data: TrainingSet) -> list[int] | None:
    """For each structure, the one that it becomes in a mirror; None if the set is not symmetric.

    It is symmetric if one case's mirror image resembles the other cases nearly as well as the case itself does: in
    grey level, and in every structure.
    """
    subjects, spacing = data.subjects, data.sizes.overview
    structures = range(len(subjects[0].masks))
    affines = first_alignment(data)
    mesh = enclosing_mesh(subjects, structures, affines, 2 * spacing, np.inf)
    shape = mesh.grid_at(spacing / 2).shape
    grid: Grid = mesh.grid(shape)
    half_width = max(-mesh.low[0], mesh.high[0])
    grid.affine[0] = 2 * half_width / (shape[0] - 1), 0, 0, -half_width
    points = grid_points(grid)

    def likenesses(volumes: Callable[[Subject], Sequence[Volume | None]]) -> tuple[np.ndarray, np.ndarray]:
        """Summed over all pairs of different cases: each image's product with its like, and with each mirror image."""

        def products(images: np.ndarray) -> np.ndarray:
            flat = images.reshape(len(images), -1)
            return np.column_stack([(flat * flat).sum(axis=1), flat @ images[:, ::-1].reshape(flat.shape).T])

        total, same_case = np.float32(0), np.float32(0)
        for subject, affine in zip(subjects, affines, strict=True):
            images = np.array(parallel_map(partial(_warped, transform(affine, points), shape), volumes(subject)))
            total, same_case = total + images, same_case + products(images)
        scores = products(np.asarray(total)) - same_case
        return np.maximum(scores[:, 0], 1e-9), scores[:, 1:]

    own, mirrored = likenesses(lambda one: [locally_normalised(one.overviews[0], data.normalisations[0], 3 * spacing)])
    if mirrored[0, 0] < LEAST_SYMMETRY * own[0]:
        return None
    own, mirrored = likenesses(lambda subject: subject.masks)
    scores = mirrored / np.sqrt(np.outer(own, own))
    partners, best = scores.argmax(axis=1), scores.max(axis=1)
    enough = best.mean() >= LEAST_SYMMETRY and best.min() >= (LEAST_SYMMETRY if len(best) < 10 else LEAST_OF_ONE)
    return partners.tolist() if enough and (partners[partners] == structures).all() else None


def _warped(points: np.ndarray, shape: tuple[int, ...], volume: Volume | None) -> np.ndarray:
    if volume is None:
        return np.zeros(shape, np.float32)
    return smooth(sample(volume.array, volume.grid.to_voxels(points), 0).reshape(shape), np.full(3, 1.5))


def with_mirror_images(data: TrainingSet, structures: Sequence[Structure]) -> tuple[TrainingSet, str]:
    """The training set, doubled if it is symmetric, and a note that says which."""
    partners = mirror_partners(data)
    if partners is None:
        return data, "not mirrored: the training set is not symmetric"
    swaps = "".join(f"; {structures[a].name} swaps with {structures[b].name}" for a, b in enumerate(partners) if a < b)
    doubled = [*data.subjects, *(subject.mirrored(partners) for subject in data.subjects)]
    overlapping = data.overlapping | data.overlapping[np.ix_(partners, partners)]
    return data._replace(subjects=doubled, overlapping=overlapping), f"mirrored: the training set is symmetric{swaps}"
