"""What the search gives an appearance model, and what it gets back."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastseg.asm.pyramid import Level


class Probe(NamedTuple):
    """Landmarks on some slices of a pyramid, with the lines along which to look."""

    pyramid: list[Level]
    level: int
    slices: np.ndarray
    points: np.ndarray  # (slices, n, 2)
    normals: np.ndarray
    positions: np.ndarray  # (slices,): from 0 to 1 along the tube
    drawn: np.ndarray  # (slices,): whether the user drew the contour

    @property
    def step(self) -> float:
        return self.pyramid[self.level].step

    def lines(self, length: int) -> np.ndarray:
        """Samples (slices, n, length), from inside to outside."""
        return self.pyramid[self.level].sample(self.slices, self.points, self.normals, length)

    def profiles(self, length: int, reach: int) -> np.ndarray:
        """The profile (slices, n, 2 * reach + 1, length) at each position: they overlap, so one line holds them all."""
        return np.lib.stride_tricks.sliding_window_view(self.lines(length + 2 * reach), length, axis=2)


class Response(NamedTuple):
    """Arrays (slices, n, positions); positions are one step apart, with the landmark in the middle."""

    costs: np.ndarray  # lowest at the boundary
    certainty: np.ndarray  # from 0 to 1: the weight of a landmark that moves there
    offsets: np.ndarray | None = None  # in steps, from each position to the boundary nearby, if it is known so finely
