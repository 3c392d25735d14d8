"""The connected pieces of a mask, without the wait for SciPy's import."""

from __future__ import annotations

import numpy as np

from fastseg.core.volume import neighbour_offsets
from fastseg.kernels.pieces import number_pieces

FACES = [4, 10, 12, 14, 16, 22]  # of the 27 neighbours


def label_pieces(mask: np.ndarray) -> tuple[np.ndarray, int]:
    """Each voxel's piece, from 1, or 0 outside the mask; and their number. Voxels that share a face are joined."""
    pieces = np.zeros([size + 2 for size in mask.shape], np.int32)
    inner = pieces[1:-1, 1:-1, 1:-1]
    inner -= mask
    return inner, number_pieces(pieces.ravel(), neighbour_offsets(pieces.shape)[FACES])
