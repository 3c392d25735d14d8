"""Labels from a 4D file that has one volume for each structure, as networks write them."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Volume

_SLACK = 0.02  # probabilities are often stored in 8 or 16 bits


def from_one_hot(volume: Volume, names: Mapping[int, str]) -> Segmentation | None:
    """The structures, with values from 1 in the order of the volumes; None if the volumes are time frames.

    If the volumes add up to one in every voxel, the first is the background and the largest wins. Otherwise each is
    inside from one half, and they may overlap only if the header calls them channels or `names` has one for each.
    """
    arrays = (volume.array, *volume.others)
    if volume.fourth_axis == "frames":
        return None
    if min(float(np.fmin.reduce(array, axis=None)) for array in arrays) < -_SLACK:
        raise InputError("its volumes hold negative values, so they are neither masks nor probabilities")
    tops = {float(np.fmax.reduce(array, axis=None)) for array in arrays}
    top = 255 if max(tops) == 255 and volume.array.dtype == np.uint8 else 1
    if max(tops) > top + _SLACK:
        return None
    total = np.zeros_like(volume.array, np.float32)
    for array in arrays:
        total += array
    if top * (1 - _SLACK) <= total.min() and total.max() <= top * (1 + _SLACK):
        winners = _largest(arrays)
        ends = winners[np.ix_(*[[0, -1]] * 3)]
        if ends.min() == ends.max() == len(arrays) - 1 and np.mean(winners == ends.max()) > 0.5:
            raise InputError("its last volume looks like the background, which in one-hot labels must come first")
        masks = (winners == value for value in range(1, len(arrays)))
    elif total.max() <= top * (1 + _SLACK) or volume.fourth_axis == "channels" or len(names) == len(arrays):
        masks = (array >= top / 2 for array in arrays)
    else:
        return None
    segments = (Segment.from_mask(Structure(f"label_{n}", n), mask) for n, mask in enumerate(masks, 1))
    return Segmentation(volume.grid, tuple(segments), volume.notes)


def _largest(arrays: tuple[np.ndarray, ...]) -> np.ndarray:
    """An argmax that does not stack the volumes."""
    best, winners = arrays[0].copy(order="K"), np.zeros_like(arrays[0], np.min_scalar_type(len(arrays)))
    for value, array in enumerate(arrays[1:], 1):
        winners[array > best] = value
        np.maximum(best, array, out=best)
    return winners
