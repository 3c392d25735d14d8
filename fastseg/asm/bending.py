"""Bending contours smoothly, so that they agree with a user's points."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastseg.asm.contours import distances_outside, equidistant, normals, radii
from fastseg.asm.tuning import Tuning

ROUNDS = 6
SETTLED = 0.002  # in radii


class Demands(NamedTuple):
    """Points in the sections of one branch."""

    places: np.ndarray  # (n, 2)
    rows: np.ndarray  # their sections among the contours
    sides: np.ndarray  # 1 for a point that must be inside, -1 outside, 0 on the boundary
    margins: np.ndarray  # by how much, so that the point's own voxel is too

    def moves(self, contours: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How far outwards the boundary must move for each point, and the nearest place on it, with its normal."""
        gaps, anchors, outwards = distances_outside(contours[self.rows], self.places)
        wanted = self.sides * np.maximum(self.sides * gaps + self.margins, 0)
        return np.where(self.sides == 0, gaps, wanted), anchors, outwards

    def worst(self, contours: np.ndarray) -> float:
        """The largest of those moves, in the tube's mean radius."""
        return float(np.abs(self.moves(contours)[0]).max() / (radii(contours).mean() + 1e-6))


def bend(contours: np.ndarray, heights: np.ndarray, demands: Demands, tuning: Tuning) -> tuple[np.ndarray, np.ndarray]:
    """Contours that meet the demands, and each landmark's share (slices, points) in the pull, negative if inwards.

    No landmark moves further in a round than the points near it ask, so points that contradict each other cancel.
    """
    shares, size = np.zeros(contours.shape[:2]), radii(contours).mean() + 1e-6
    for _ in range(ROUNDS):
        moves, anchors, outwards = demands.moves(contours)
        if np.abs(moves).max() < SETTLED * size:
            break
        active = (demands.sides == 0) | (moves != 0)
        moves, anchors, outwards, rows = moves[active], anchors[active], outwards[active], demands.rows[active]
        reach = tuning.pull_radii * size + tuning.pull_growth * np.minimum(np.abs(moves), size)
        squares = np.sum((contours[:, :, None] - anchors) ** 2, axis=3)
        squares += (tuning.pull_fade * (heights[:, None, None] - heights[rows])) ** 2
        # The far side of the tube faces the other way, and is left alone.
        pulls = np.exp(-squares / (2 * reach**2)) * np.clip(0.5 + normals(contours) @ outwards.T, 0, 1)
        # The nearest points have most say, and many together pull no further than one.
        say = pulls**2 / (1.001 - pulls)
        field = say / (say.sum(axis=2, keepdims=True) + 1e-30) * pulls.max(axis=2, keepdims=True)
        contours = contours + field @ (moves[:, None] * outwards)
        signed = field @ np.tanh(moves / (0.05 * size))
        shares = np.where(np.abs(signed) > np.abs(shares), signed, shares)
        stretched = np.abs(field @ moves).max(axis=1) > 0.25 * size
        contours[stretched] = equidistant(contours[stretched], contours.shape[1])
    return contours, shares
