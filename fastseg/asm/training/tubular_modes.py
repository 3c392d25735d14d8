"""Training the three shape models: plain (section 2.1), tubular and extended (section 4.1)."""

from __future__ import annotations

import numpy as np

from fastseg.asm.contours import centres
from fastseg.asm.settings import Settings
from fastseg.asm.shape_model import ShapeModel
from fastseg.geometry.pca import pca, principal_axes
from fastseg.geometry.procrustes import align_shapes

Modes = tuple[np.ndarray, np.ndarray]
"""Orthonormal rows, and the standard deviation along each."""


def combine(first: Modes, second: Modes, variance: float) -> Modes:
    """Equation 6: the principal components of two sets of weighted modes."""
    rows = np.concatenate([modes * deviations[:, None] for modes, deviations in (first, second)])
    return principal_axes(rows, variance) if len(rows) else first


def smooth_modes(count: int, scale: float, most: int, *, cyclic: bool) -> Modes:
    """Equations 7 to 9: the leading eigenvectors of the smoothness matrix."""
    distances = np.abs(np.arange(count) - np.arange(count)[:, None])
    if cyclic:
        distances = np.minimum(distances, count - distances)
    values, vectors = np.linalg.eigh(np.exp(-((distances / (2 * scale)) ** 2)))
    return vectors.T[::-1][:most], np.sqrt(np.maximum(values[::-1][:most], 0))


def synthetic_modes(slices: int, variance: float, settings: Settings) -> Modes:
    """Smooth deformations in x and in y, with this variance in all."""
    scale = settings.synthetic_scale
    along = smooth_modes(slices, scale * slices / settings.slices, settings.synthetic_z_modes, cyclic=False)
    around = smooth_modes(settings.points, scale, settings.synthetic_xy_modes, cyclic=True)
    deviations = np.repeat(np.kron(along[1], around[1]), 2)
    return np.kron(np.kron(along[0], around[0]), np.eye(2)), deviations * np.sqrt(variance / np.sum(deviations**2))


def train_shapes(shapes: np.ndarray, settings: Settings) -> tuple[ShapeModel, ShapeModel]:
    """From landmarks (cases, slices, points, 2), the model for the coarse levels and the one for the finest."""
    aligned = align_shapes(shapes.reshape(len(shapes), -1, 2)).reshape(shapes.shape)

    def modes_of(parts: np.ndarray) -> Modes:
        return pca(parts.reshape(len(parts), -1), settings.variance)[1:]

    def model(modes: Modes) -> ShapeModel:
        return ShapeModel(aligned.mean(axis=0), modes[0].reshape(-1, *shapes.shape[1:]).astype(np.float32), modes[1])

    if settings.shape_model == "plain":
        return (model(modes_of(aligned)),) * 2
    axes = np.broadcast_to(centres(aligned), aligned.shape)
    tubular = combine(modes_of(aligned - axes), modes_of(axes), settings.variance)
    if settings.shape_model == "tubular":
        return (model(tubular),) * 2
    synthetic = synthetic_modes(shapes.shape[1], settings.synthetic_weight * np.sum(tubular[1] ** 2), settings)
    extended = model(combine(tubular, synthetic, settings.variance))
    return extended if settings.synthetic_everywhere else model(tubular), extended
