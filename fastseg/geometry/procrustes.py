"""Similarity alignment of point sets, in two or three dimensions."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np


class Similarity(NamedTuple):
    """A rotation times a scale, then a shift."""

    matrix: np.ndarray
    shift: np.ndarray

    def apply(self, points: np.ndarray) -> np.ndarray:
        return points @ self.matrix.T + self.shift

    def inverse(self) -> Similarity:
        matrix = np.linalg.inv(self.matrix)
        return Similarity(matrix, -matrix @ self.shift)


def fit_similarity(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> Similarity:
    """The similarity, without reflection, that takes `source` (n, d) closest to `target` in weighted least squares."""
    shares = np.full(len(source), 1 / len(source)) if weights is None else weights / weights.sum()
    source_centre, target_centre = shares @ source, shares @ target
    centred = source - source_centre
    weighted = centred * shares[:, None]
    left, strengths, right = np.linalg.svd((target - target_centre).T @ weighted)
    if np.linalg.det(left @ right) < 0:
        left[:, -1] *= -1
        strengths[-1] *= -1
    matrix = left @ right * (strengths.sum() / np.vdot(centred, weighted))
    return Similarity(matrix, target_centre - matrix @ source_centre)


def align_shapes(shapes: np.ndarray, rounds: int = 5) -> np.ndarray:
    """Generalised Procrustes analysis of (shapes, n, d), projected into the tangent space of the mean.

    The results are centred, and keep the average size and orientation of the input, so their unit stays the same.
    """
    centred = shapes - shapes.mean(axis=1, keepdims=True)
    size = np.linalg.norm(centred, axis=(1, 2)).mean()
    aligned = centred
    for _ in range(rounds):
        mean = aligned.mean(axis=0)
        mean *= size / np.linalg.norm(mean)
        aligned = np.stack([fit_similarity(shape, mean).apply(shape) for shape in centred])
        aligned *= (size**2 / np.einsum("snd,nd->s", aligned, mean))[:, None, None]
    return aligned
