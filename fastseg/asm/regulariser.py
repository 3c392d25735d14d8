"""Choosing the landmarks' positions together, by dynamic programming round each contour (section 4.2)."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastseg.asm.appearance import Response
from fastseg.kernels.cyclic_path import cheapest_cycles


class Found(NamedTuple):
    contours: np.ndarray  # (slices, points, 2)
    certainty: np.ndarray  # (slices, points)


def regularise(costs: np.ndarray, smoothness: float, largest_jump: int) -> np.ndarray:
    """Each landmark's position (slices, n, 1) on the cheapest smooth closed path; of equal ones, the least moved."""
    moves = np.abs(np.arange(costs.shape[2]) - costs.shape[2] // 2)
    penalties = (smoothness * np.arange(largest_jump + 1) ** 2).astype(np.float32)
    return cheapest_cycles((costs + 1e-4 * moves).astype(np.float32, order="C"), penalties)[..., None]


def best_moves(response: Response, smoothness: float, largest_jump: int) -> tuple[np.ndarray, np.ndarray]:
    """Each landmark's move outwards (slices, n, 1) in steps, and the certainty (slices, n) of where it arrives."""
    path = regularise(response.costs, smoothness, largest_jump)
    moves = path - response.costs.shape[2] // 2
    if response.offsets is not None:
        moves = moves + np.take_along_axis(response.offsets, path, 2)
    return moves, np.take_along_axis(response.certainty, path, 2)[..., 0]
