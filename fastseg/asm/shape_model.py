"""The point distribution model (section 2.1), and fitting it to weighted landmarks (equations 4 and 10)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.contours import interpolate, interpolation
from fastseg.core.checks import require, require_array
from fastseg.geometry.procrustes import fit_similarity

MOST_MODES = 3000


@dataclass(frozen=True, eq=False)
class ShapeModel:
    """Equation 1, for x and y only, in millimetres."""

    mean: np.ndarray  # (slices, points, 2)
    modes: np.ndarray  # (modes, slices, points, 2)
    deviations: np.ndarray  # (modes,)

    def at(self, positions: np.ndarray) -> ShapeModel:
        """The model on other slices, at `positions` from 0 to 1 along the tube."""
        own = np.linspace(0, 1, len(self.mean))
        modes = interpolation(own, positions).astype(np.float32) @ self.modes.reshape(-1, len(own), self.mean[0].size)
        mean = interpolate(self.mean, own, positions)
        return ShapeModel(mean, modes.reshape(-1, *mean.shape), self.deviations)

    def fit(
        self, targets: np.ndarray, weights: np.ndarray, limit: float, noise: float, least_weight: float = 0.0
    ) -> np.ndarray:
        """The plausible shape nearest to `targets`, whose landmarks count by their `weights` (slices, points).

        Weights run from 0 to 1. `noise` is the error in millimetres of a landmark of weight 1: it draws modes that the
        weights leave undetermined towards the mean.
        """
        mean, points = self.mean.reshape(-1, 2), targets.reshape(-1, 2)
        modes = self.modes.reshape(-1, mean.size)
        squares = np.maximum(weights.ravel(), least_weight) ** 2
        weighted = modes * np.repeat(squares, 2).astype(np.float32)
        inverse = np.linalg.inv(weighted @ modes.T + np.diag((noise / self.deviations) ** 2))
        shape, bound = mean, limit * self.deviations
        for _ in range(2):
            aligned = fit_similarity(shape, points, squares).inverse().apply(points)
            parameters = np.clip(inverse @ (weighted @ (aligned - mean).astype(np.float32).ravel()), -bound, bound)
            shape = mean + (parameters.astype(np.float32) @ modes).reshape(-1, 2)
        return fit_similarity(shape, points, squares).apply(shape).reshape(targets.shape)

    def check(self) -> None:
        require_array(self.mean, (None, None, 2), np.float64, "mean shape")
        require_array(self.deviations, (None,), np.float64, "shape deviations")
        require_array(self.modes, (len(self.deviations), *self.mean.shape), np.float32, "shape modes")
        require(len(self.mean) >= 2 and self.mean.std(axis=1).all() and np.abs(self.mean).max() < 1e4, "mean shape")
        require(len(self.deviations) <= MOST_MODES and (self.deviations > 0).all(), "shape deviations")
