"""Layers of a convolutional net, and their gradients.

A feature map is (blocks, voxels, LANES) float32. Its voxels are a flattened volume in which zeros separate the rows
and planes and pad both ends, so that a neighbour is always a fixed offset away. Ranges are multiples of LANES.
"""

import numpy as np

from fastseg.kernels.jit import kernel
from fastseg.kernels.simd import (
    LANES,
    TILE,
    channels_by_filter_rows,
    channels_by_filters,
    voxels_by_filter_rows,
    voxels_by_filters,
)
from fastseg.kernels.vectors import add, larger, load, multiply, spread, store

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
    Taps come singly, or in rows of three with one offset, that of the first.
    """
    tile, biases, flat = np.empty(TILE * LANES, np.float32), bias.ravel(), out.ravel()
    _, taps, run, _ = filters.shape
    for first in range(start, stop, TILE):
        for block in range(len(filters)):
            for row in range(TILE):
                store(tile, row * LANES, load(biases, block * LANES))
            own = block * taps * run * LANES
            if taps == len(offsets):
                voxels_by_filters(tile, 0, features, first * LANES, offsets, run, filters, own, 0)
            else:
                voxels_by_filter_rows(tile, 0, features, first * LANES, offsets, run, filters, own, run)
            for row in range(TILE):
                value = multiply(larger(load(tile, row * LANES), spread(floor)), spread(interior[first + row]))
                store(flat, (block * len(interior) + first + row) * LANES, value)


@kernel
def filter_gradient(
    features: np.ndarray, offsets: np.ndarray, gradient: np.ndarray, channels: int, start: int, stop: int
) -> np.ndarray:
    """The gradient of `convolve` by its filters, (out blocks, taps, LANES, LANES), right in the first `channels`."""
    blocks, voxels, _ = gradient.shape
    width = 1 if len(offsets) == len(features) else 3
    out = np.zeros((blocks, len(offsets) * width, LANES, LANES), np.float32)
    here = np.zeros(1, np.int64)
    for first in range(start, stop, CACHED_VOXELS):
        run = min(CACHED_VOXELS, stop - first)
        for block in range(blocks):
            own = (block * voxels + first) * LANES
            for row in range(len(offsets)):
                for channel in range(0, channels, TILE // 2):
                    target = ((block * len(offsets) + row) * width * LANES + channel) * LANES
                    source = first * LANES + offsets[row] + channel
                    if width == 1:
                        channels_by_filters(out, target, features, source, here, run, gradient, own, 0)
                    else:  # the middle tap's input meets the gradients after, at and before its voxel
                        channels_by_filter_rows(
                            out, target, features, source + LANES, here, run, gradient, own + LANES, -1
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
        rows, sums = source[block].ravel(), target[block].ravel()
        for i in range(len(read)):
            at = write[i] * LANES
            store(sums, at, add(load(sums, at), multiply(spread(factor), load(rows, read[i] * LANES))))


@kernel
def interleave(channels: np.ndarray, places: np.ndarray, features: np.ndarray) -> None:
    """Write (channels, voxels) into a feature map, each voxel at its place."""
    for first in range(0, len(places), CACHED_VOXELS):
        for channel in range(len(channels)):
            for i in range(first, min(first + CACHED_VOXELS, len(places))):
                features[channel // LANES, places[i], channel % LANES] = channels[channel, np.uint64(i)]
