"""Telling scans in Hounsfield units from scans with no fixed scale."""

from __future__ import annotations

import numpy as np

from fastseg.core.volume import Volume

AIR_HU = -1000.0
FAT_HU = -30.0  # any CT of a body holds fat or air; MR, even when standardised, does not reach so low


def sparse_values(image: Volume, count: int = 30_000) -> np.ndarray:
    """About `count` finite voxel values on a regular lattice, the same for any order of the axes."""
    array = image.aligned_to(np.eye(3)).array
    step = max(1, round((array.size / count) ** (1 / 3)))
    values = array[::step, ::step, ::step].astype(np.float32).ravel()
    return values[np.isfinite(values)]


def looks_like_ct(image: Volume) -> bool:
    values = sparse_values(image)
    return bool(np.count_nonzero(values < FAT_HU) > 0.005 * values.size)
