"""The connected pieces of a mask."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def number_pieces(pieces: np.ndarray, offsets: np.ndarray) -> int:
    """In a flat int32 mask of 0 and -1, replace each -1 by its piece's number, from 1; return how many there are.

    `offsets` lead to a voxel's neighbours, all of which must exist: the mask has a border of zeros.
    """
    waiting, count = np.empty(len(pieces), np.int64), 0
    for seed in range(len(pieces)):
        if pieces[seed] >= 0:
            continue
        count += 1
        pieces[seed], waiting[0], left = count, seed, 1
        while left:
            left -= 1
            voxel = waiting[left]
            for offset in offsets:
                if pieces[np.uint64(voxel + offset)] < 0:
                    pieces[voxel + offset], waiting[left] = count, voxel + offset
                    left += 1
    return count
