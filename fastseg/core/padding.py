"""Telling what was scanned from the padding round it, and which structures the edge of a scan cuts."""

from __future__ import annotations

import numpy as np

from fastseg.core.segmentation import Segment
from fastseg.core.volume import Box, Grid, Volume

SLAB_SAMPLES = 32  # along each side of a slab
EMPTY = 0.04  # of the median slab's range of values, which neither metal nor a hot voxel moves
ABRUPT = 0.1  # padding holds less than this share of the tissue of the slab beside it; a body that ends tapers
FULL = 0.6  # and that slab holds this share of the most in the next tenth of the scan
SPECK = 0.04  # of the fullest slab: less is no sign of a body
CUT_FACE = 0.1  # of a structure's largest section: a smaller face at the edge is its own tip


def scanned_box(image: Volume) -> Box:
    """The image less any slabs of padding: empty ones, at whose side the body ends abruptly."""
    box = []
    for axis, size in enumerate(image.shape):
        slabs = np.moveaxis(image.array, axis, 0)
        slabs = slabs[:, :: -(-slabs.shape[1] // SLAB_SAMPLES), :: -(-slabs.shape[2] // SLAB_SAMPLES)]
        values = np.ascontiguousarray(slabs, np.float32).reshape(size, -1)
        low, high = np.fmin.reduce(values, axis=1), np.fmax.reduce(values, axis=1)
        ranges = np.sort((high - low)[high > low])
        tolerance = EMPTY * ranges[len(ranges) // 2] if len(ranges) else 0
        used = high - low > tolerance
        areas = used * (values > low[used].min(initial=np.inf) + tolerance).sum(axis=1)
        box.append(slice(_padding_slabs(areas), size - _padding_slabs(areas[::-1])))
    return tuple(box)


def _padding_slabs(areas: np.ndarray) -> int:
    """How many of the first slabs are padding, given how much tissue each holds."""
    first = int(np.argmax(areas > SPECK * areas.max()))
    while first and areas[first - 1] > FULL * areas[first]:
        first -= 1
    inward = areas[first : first + max(len(areas) // 10, 4)]
    abrupt = first and areas[:first].max() < ABRUPT * areas[first] and areas[first] > FULL * inward.max()
    return first if abrupt else 0


def cut_sides(segment: Segment, scanned: Box, grid: Grid) -> np.ndarray:
    """Where the edge of what was scanned cuts a mask: (3, 2) truths for left, right; back, front; feet, head."""
    sides = np.zeros((3, 2), bool)
    for axis, (own, whole) in enumerate(zip(segment.box, scanned, strict=True)):
        if not segment.inside.size or whole.start < own.start <= own.stop < whole.stop:
            continue
        areas = segment.inside.sum(axis=tuple(other for other in range(3) if other != axis))
        faces = [areas[at - own.start] if own.start <= at < own.stop else 0 for at in (whole.start, whole.stop - 1)]
        direction = grid.affine[:3, axis]
        nearest = int(np.abs(direction).argmax())
        sides[nearest] |= (np.array(faces) > CUT_FACE * areas.max())[:: 1 if direction[nearest] > 0 else -1]
    return sides
