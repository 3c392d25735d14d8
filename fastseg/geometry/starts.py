"""The start that a user would give for a labelled tube."""

import numpy as np

from fastseg.core.volume import Volume


def drawn_start(mask: Volume) -> Volume:
    """What a user draws for a tube along the last axis: its end slices, and a dot 2 mm off its centre half way."""
    used = np.flatnonzero(mask.array.any(axis=(0, 1)))
    ends, middle = used[[0, -1]], used[(len(used) - 1) // 2]
    start = np.zeros(mask.shape, np.uint8, order="F")
    start[:, :, ends] = mask.array[:, :, ends] != 0
    i, j = np.rint(np.argwhere(mask.array[:, :, middle]).mean(axis=0) + np.sqrt(2) / mask.spacing[:2]).astype(int)
    start[min(i, mask.shape[0] - 1), min(j, mask.shape[1] - 1), middle] = 1
    return Volume(start, mask.affine)
