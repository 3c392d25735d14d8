"""Layers of a convolutional net, and their gradients.

A feature map is (blocks, voxels, LANES) float32. Its voxels are a flattened volume in which zeros separate the rows
and planes and pad both ends, so that a neighbour is always a fixed offset away. Ranges are multiples of LANES.
"""

import numpy as np

from fastseg.kernels.jit import kernel
from fastseg.kernels.simd import LANES, TILE, channels_by_filters, voxels_by_filters

CACHED_VOXELS = 192  # a run of inputs and gradients that stays in the first-level cache


@kernel
def convolve(
    features: np.ndarray,
    offsets: np.ndarray,
    filters: np.ndarray,
    bias: np.ndarray,
    floor: np.float32,
    interior: np.ndarray,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """out = max(filters * features + bias, floor) where `interior` is 1, and 0 on the padding.

    `filters` is (out blocks, taps, channels read at each tap, LANES); `offsets` place the taps in the flat features.
    """
    tile = np.empty((TILE, LANES), np.float32)
    _, taps, run, _ = filters.shape
    for first in range(start, stop, TILE):
        for block in range(len(filters)):
            for row in range(TILE):
                for lane in range(LANES):
                    tile[row, lane] = bias[block, lane]
            voxels_by_filters(tile, 0, features, first * LANES, offsets, run, filters, block * taps * run * LANES)
            for row in range(TILE):
                voxel = np.uint64(first + row)
                keep = interior[voxel]
                for lane in range(LANES):
                    out[block, voxel, lane] = max(tile[row, lane], floor) * keep


@kernel
def filter_gradient(
    features: np.ndarray, offsets: np.ndarray, gradient: np.ndarray, channels: int, start: int, stop: int
) -> np.ndarray:
    """The gradient of `convolve` by its filters, (out blocks, taps, LANES, LANES), right in the first `channels`."""
    blocks, voxels, _ = gradient.shape
    out = np.zeros((blocks, len(offsets), LANES, LANES), np.float32)
    here = np.zeros(1, np.int64)
    for first in range(start, stop, CACHED_VOXELS):
        run = min(CACHED_VOXELS, stop - first)
        for block in range(blocks):
            for tap in range(len(offsets)):
                for channel in range(0, channels, TILE):
                    target = ((block * len(offsets) + tap) * LANES + channel) * LANES
                    source = first * LANES + offsets[tap] + channel
                    channels_by_filters(
                        out, target, features, source, here, run, gradient, (block * voxels + first) * LANES
                    )
    return out


@kernel
def rectify_gradient(gradient: np.ndarray, activations: np.ndarray, floor: np.float32) -> np.ndarray:
    """Zero the gradient, in place, where the layer's output sat on its floor; return the gradient of the bias."""
    blocks, voxels, _ = gradient.shape
    totals = np.zeros((blocks, LANES * LANES), np.float32)
    for block in range(blocks):
        values, active, total = gradient[block].ravel(), activations[block].ravel(), totals[block]
        for first in range(0, voxels * LANES, LANES * LANES):
            for i in range(LANES * LANES):
                at = np.uint64(first + i)
                value = values[at] if active[at] > floor else np.float32(0)
                values[at] = value
                total[i] += value
    return totals


@kernel
def add_rows(source: np.ndarray, read: np.ndarray, factor: np.float32, write: np.ndarray, target: np.ndarray) -> None:
    """target[:, write[i]] += factor * source[:, read[i]]: pooling, upsampling and the gradients of both."""
    for block in range(len(source)):
        for i in range(len(read)):
            for lane in range(LANES):
                target[block, write[i], lane] += factor * source[block, read[i], lane]
