"""What a registration gives a local model: its mean shape, its place in the global reference, and its grey planes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from fastseg.aam.local_model import MARGIN_STEPS, local_plane
from fastseg.aam.mesh import grid_points
from fastseg.aam.scan import Normalisation
from fastseg.aam.training.registration import Registration
from fastseg.aam.training.training_set import Subject
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Grid, Volume, transform
from fastseg.geometry.resampling import smooth


def mean_shape(subjects: Sequence[Subject], index: int, registration: Registration, grid: Grid) -> tuple[float, Volume]:
    """A structure's mean volume in mL, and the signed distance to the level set of its mean label that has it."""
    step = float(np.cbrt(grid.spacing.prod()))
    embedding = registration.mesh.embed(grid_points(grid))
    masks = [mask for subject in subjects if (mask := subject.masks[index]) is not None]
    total = sum(embedding.sample(mask, nodes, 0) for mask, nodes in zip(masks, registration.nodes, strict=True))
    probability = np.reshape(total, grid.shape) / np.float32(len(masks))
    voxels = max(float(probability.sum()), 1.0)
    inside = probability >= np.sort(probability, axis=None)[-round(voxels)]
    depth, height = (ndimage.distance_transform_edt(part, grid.spacing) for part in (inside, ~inside))
    distance = np.where(inside, depth - step / 2, step / 2 - height)
    smoothed = smooth(distance, np.full(3, 0.5))
    distance = np.where((smoothed > 0) == inside, smoothed, distance / 4).astype(np.float32)
    return voxels * grid.voxel_ml, Volume(distance, grid.affine)


def anchors_of(affines: np.ndarray, registration: Registration) -> np.ndarray:
    """Where a registration's nodes lie in the global reference, from which `affines` lead to each scan."""
    return np.mean([transform(np.linalg.inv(a), n) for a, n in zip(affines, registration.nodes, strict=True)], axis=0)


def local_planes(
    subjects: Sequence[Subject], registration: Registration, normalisation: Normalisation, spacing: np.ndarray
) -> list[Volume]:
    found = parallel_map(
        lambda i: local_plane(subjects[i].scans[0], normalisation, registration.nodes[i], spacing, MARGIN_STEPS),
        range(len(subjects)),
    )
    return [plane or Volume(np.zeros((1, 1, 1), np.float32), np.eye(4)) for plane in found]
