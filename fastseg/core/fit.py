"""What either method returns for one scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Box

Status = Literal["ok", "check", "failed"]


def _no_points() -> np.ndarray:
    return np.zeros((0, 3))


@dataclass(frozen=True, eq=False)
class Points:
    """A user's corrections, each (n, 3) in RAS mm: on a structure's boundary, inside it, and outside it."""

    boundary: np.ndarray = field(default_factory=_no_points)
    inside: np.ndarray = field(default_factory=_no_points)
    outside: np.ndarray = field(default_factory=_no_points)

    @property
    def every(self) -> np.ndarray:
        return np.vstack([self.boundary, self.inside, self.outside])

    def joined(self, later: Points) -> Points:
        return Points(*map(np.vstack, zip(vars(self).values(), vars(later).values(), strict=True)))


@dataclass(frozen=True, eq=False)
class Fit:
    """Masks on the scan's grid, and how far to trust them. Mappings are keyed by structure name."""

    masks: Segmentation  # one segment for each structure of the model; empty if absent
    status: Status
    reason: str  # empty when the status is "ok"
    quality: Mapping[str, float]  # the expected Dice; absent structures have none
    probabilities: Mapping[str, tuple[Box, np.ndarray]]  # float32 over a box of the grid, zero elsewhere
    absent: tuple[str, ...] = ()  # wholly outside the scan
    partial: tuple[str, ...] = ()  # cut by the edge of the scan
    contours: Mapping[str, np.ndarray] = field(default_factory=dict)  # tubes: (slices, points, 3) in RAS mm
    seconds: Mapping[str, float] = field(default_factory=dict)  # by stage
    state: object = None  # the method's own record of the fit, from which a correction starts
