"""Putting sampled grey values on the scale that a model was trained on."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.tuning import Tuning
from fastseg.core.checks import require


@dataclass(frozen=True)
class GreyScale:
    """Stretches the grey values that are usual at the boundary, and compresses the others."""

    centre: float
    spread: float

    def linear(self, values: np.ndarray) -> np.ndarray:
        return (values - np.float32(self.centre)) / np.float32(self.spread)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return np.arcsinh(self.linear(values))

    def check(self) -> None:
        require(abs(self.centre) < 1e9 and 1e-9 < self.spread < 1e9, "the grey scale")


def filled(planes: np.ndarray) -> np.ndarray:
    """Missing voxels take the value of the nearest one that is not."""
    missing = ~np.isfinite(planes)
    if missing.all() or not missing.any():
        return np.zeros_like(planes) if missing.all() else planes
    from scipy.ndimage import distance_transform_edt

    return planes[tuple(distance_transform_edt(missing, (4, 1, 1), return_distances=False, return_indices=True))]


def normalise(planes: np.ndarray, near_tube: np.ndarray, tuning: Tuning) -> None:
    """Scale each plane in place by its values `near_tube` (planes, n): MR has no fixed scale, even within a scan."""
    values = np.sort(near_tube)
    count = values.shape[1]
    low, high = (
        values[:, min(round(share * count), count - 1)] for share in (tuning.window_share, 1 - tuning.window_share)
    )
    planes -= low[:, None, None]
    planes /= np.where(high > low, high - low, np.inf)[:, None, None]
    np.clip(planes, -tuning.grey_limit, tuning.grey_limit, out=planes)
