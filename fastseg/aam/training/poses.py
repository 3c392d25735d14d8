"""The first alignment of the training cases, from the moments of their labels, however they are turned."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from fastseg.aam.training.training_set import Subject, TrainingSet
from fastseg.network.design import THICK

TRIAL_TURNS = 3000  # about 15° apart
UPRIGHT_PULL = 0.03  # of the labels' variance, for a right angle: it settles what symmetry leaves open
SLIGHT_DEGREES = 20  # the registration finds a smaller turn by itself


def _moments(subject: Subject) -> np.ndarray:
    """For each structure (5, 3): its centroid, its skew, and the root of its covariance; NaN if not labelled."""
    moments = np.full((len(subject.points), 5, 3), np.nan)
    for row, points in zip(moments, subject.points, strict=True):
        if points is not None:
            centred = points - points.mean(axis=0)
            values, vectors = np.linalg.eigh(centred.T @ centred / len(points))
            skew = (centred**2).sum(axis=1) @ centred / (len(points) * values.sum() + 1e-9)
            row[:] = points.mean(axis=0), skew, *(vectors * np.sqrt(np.abs(values)) @ vectors.T)
    return moments


def _trial_turns(voxel: np.ndarray) -> Rotation:
    """Thick slices are only ever turned within their plane."""
    if voxel.max() >= THICK * np.median(voxel):
        return Rotation.from_rotvec(np.outer(np.arange(0, 360, 5), np.eye(3)[voxel.argmax()]), degrees=True)
    quaternions = np.random.default_rng(0).normal(size=(TRIAL_TURNS, 4))
    return Rotation.from_quat(np.vstack([[0, 0, 0, 1], quaternions]))


def _likeness(reference: np.ndarray, moments: np.ndarray, turns: np.ndarray) -> np.ndarray:
    """For each turn of the reference, the cosine between its moments and a case's."""
    both = np.isfinite(reference[:, 0, 0] + moments[:, 0, 0])
    if not both.any():
        return np.zeros(len(turns))
    mine, theirs = reference[both], moments[both]
    for own in (mine, theirs):
        own[:, 0] -= own[:, 0].mean(axis=0)
    vectors = np.einsum("kvi,kvj->ij", theirs[:, :2], mine[:, :2])
    spreads = np.einsum("kia,kjb->ijab", theirs[:, 2:], mine[:, 2:]).reshape(9, 9)
    flat = turns.reshape(-1, 9)
    products = flat @ vectors.ravel() + (flat @ spreads * flat).sum(axis=1)
    return products / (np.linalg.norm(mine) * np.linalg.norm(theirs) + 1e-9)


def first_alignment(data: TrainingSet) -> list[np.ndarray]:
    """For each subject, the rigid 4 × 4 from a reference in the commonest pose, whose centroids average zero."""
    moments, turns = np.array([_moments(subject) for subject in data.subjects]), _trial_turns(data.sizes.voxel)
    matrices, angles = turns.as_matrix(), turns.magnitude()
    some = moments[:: len(moments) // 40 + 1]
    typical = max(some, key=lambda one: sum(_likeness(one, other, matrices[:1])[0] for other in some))
    best = np.array(
        [(2 * _likeness(typical, one, matrices) + UPRIGHT_PULL * np.cos(angles)).argmax() for one in moments]
    )
    poses = matrices[np.where(np.degrees(angles[best]) > SLIGHT_DEGREES, best, 0)]
    centres = moments[:, :, 0] @ poses
    layout = np.zeros(centres.shape[1:])
    for _ in range(10):  # one round would do if every case had every structure
        shifts = np.nanmean(centres - layout, axis=1)
        layout = np.nanmean(centres - shifts[:, None], axis=0)
        layout -= layout.mean(axis=0)
    return [
        np.vstack([np.column_stack([pose, pose @ shift]), [0, 0, 0, 1]])
        for pose, shift in zip(poses, shifts, strict=True)
    ]
