"""A synthetic CT of a lumpy trunk, whose outline is a structure as large as the scan."""

from __future__ import annotations

import numpy as np

from fastseg.core.segmentation import Case, Segment, Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import resampling_matrix, separable, smooth

FIELD_MM = np.array([500, 500, 450])


def trunk(seed: int, shape: tuple[int, int, int]) -> Case:
    """One subject, with the structure `body`. The seed fixes the anatomy for any number of voxels."""
    rng, side = np.random.default_rng(seed), 96
    x, y, z = np.ix_(*[np.linspace(-1, 1, side, dtype=np.float32)] * 3)
    field = 1 - (x / rng.normal(0.75, 0.03)) ** 2 - (y / rng.normal(0.55, 0.03)) ** 2 - (z / 0.9) ** 6
    for sigma, size in ((8, 0.06), (0.8, 0.025)):
        lumps = smooth(rng.standard_normal(field.shape, np.float32), np.full(3, sigma))
        field = field + size * lumps / lumps.std()
    field = separable(field.T, [resampling_matrix(side, 0, (side - 1) / (size - 1), size) for size in shape[::-1]]).T
    grain = np.resize(rng.integers(-30, 30, 1_000_003, np.int16), shape[::-1]).T
    image = Volume(
        (np.clip(field * 60, -0.5, 0.5) * 1000 - 500).astype(np.int16) + grain, np.diag([*FIELD_MM / shape, 1])
    )
    return Case(
        f"trunk_{seed:03d}", image, Segmentation(image.grid, (Segment.from_mask(Structure("body", 1), field > 0),))
    )
