"""Layers of a convolutional net, and their gradients.

A feature map is (blocks, voxels, LANES) float32, with its voxels in C order: columns of `depth` voxels, one after
another. Filters of 3 × 3 run across the columns, by Winograd's transforms, and have one or three taps along them.
"""

from typing import NamedTuple

import numpy as np

from fastseg.kernels.jit import inline, kernel
from fastseg.kernels.simd import EVEN_TILE, LANES, TILE, channels_by_gradients, voxels_by_filters
from fastseg.kernels.vectors import add, larger, load, multiply, spread, store
from fastseg.kernels.winograd import (
    EVERYWHERE,
    POINTS,
    filters_to_points,
    gradients_to_points,
    inputs_to_points,
    points_to_filters,
    points_to_outputs,
    points_to_rectified,
)

CACHED_VOXELS = 192  # a run of inputs and gradients that stays in the first-level cache


class Tiling(NamedTuple):
    """Tiles of 4 × 4 columns. Each place is that of a column's first value in one flat block of a feature map."""

    reads: np.ndarray  # (tiles, 36): with their surroundings; a column of zeros stands for those outside
    owns: np.ndarray  # (tiles, 16): the same without the surroundings
    writes: np.ndarray  # (tiles, 16): a spare column stands for those outside
    spans: np.ndarray  # (tiles, 2): the stretch of its columns that is wanted; the rest may be left at zero
    depth: int
    group: int  # tiles that are transformed together


@inline
def _scratch(tiling: Tiling, blocks: int) -> tuple:
    """Room for a group's points, with a plane of zeros at either end; where each point begins; a block's length."""
    length = ((tiling.depth + 2) * tiling.group + TILE) * LANES
    apart = blocks * length + LANES  # the odd vector keeps the points out of each other's cache sets
    return np.zeros(POINTS * apart, np.float32), np.arange(POINTS) * apart, length


@inline
def _tap_offsets(blocks: int, length: int, taps: int, group: int) -> np.ndarray:
    offsets = np.empty(blocks * taps, np.int64)
    for i in range(len(offsets)):
        offsets[i] = i // taps * length + (i % taps + 1 - taps // 2) * group * LANES
    return offsets


@inline
def _gather(features: np.ndarray, tiling: Tiling, first: int, count: int, planes: range, scratch: tuple) -> None:
    """Transform a group of tiles, into rows that run over the tiles of one plane, then over those of the next."""
    points, places, length = scratch
    for block in range(len(features)):
        for tile in range(count):
            reads = tiling.reads[first + tile]
            for z in planes:
                row = block * length + ((z + 1) * tiling.group + tile) * LANES
                inputs_to_points(features, reads, (block * features.shape[1] + z) * LANES, points, places, row)


@kernel
def transform_filters(filters: np.ndarray, points: np.ndarray, back: bool) -> None:
    """From `filters` (9, n) to `points` (36, n + LANES) or, if `back`, from the gradient of those to theirs."""
    taps, places = np.arange(len(filters)) * filters.shape[1], np.arange(POINTS) * points.shape[1]
    for at in range(0, filters.shape[1], LANES):
        if back:
            points_to_filters(points, places, at, filters, taps, at)
        else:
            filters_to_points(filters, taps, at, points, places, at)


@kernel
def convolve(
    features: np.ndarray,
    tiling: Tiling,
    filters: np.ndarray,
    taps: int,
    bias: np.ndarray,
    rectify: bool,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """out = filters * features + bias, for a range of tiles.

    Each of the 36 points of `filters` holds (out blocks, in blocks, `taps`, channels read in a block, LANES).
    """
    scratch = _scratch(tiling, len(features))
    sums, sum_places, length = _scratch(tiling, 1)
    offsets, zeros = _tap_offsets(len(features), length, taps, tiling.group), np.zeros_like(bias)
    own = (filters.shape[1] - LANES) // len(out)
    run, flat = own // (len(offsets) * LANES), out.ravel()
    for first in range(start, stop, tiling.group):
        count = min(tiling.group, stop - first)
        low, high = tiling.depth, 0
        for tile in range(first, first + count):
            low, high = min(low, tiling.spans[tile, 0]), max(high, tiling.spans[tile, 1])
        _gather(features, tiling, first, count, range(max(low - 1, 0), min(high + 1, tiling.depth)), scratch)
        rows = range(low * tiling.group * LANES, ((high - 1) * tiling.group + count) * LANES, TILE * LANES)
        for block in range(len(out)):
            for point in range(POINTS):
                begin, at = bias if point == EVERYWHERE else zeros, point * filters.shape[1] + block * own
                target, source = sum_places[point], scratch[1][point]
                for row in rows:
                    voxels_by_filters(
                        sums, target + row, begin, block * LANES, scratch[0], source + row, offsets, run, filters, at
                    )
            for tile in range(count):
                writes = tiling.writes[first + tile]
                for z in range(tiling.depth):
                    row, at = (z * tiling.group + tile) * LANES, (block * out.shape[1] + z) * LANES
                    if not low <= z < high:
                        for column in range(len(writes)):
                            store(flat, at + writes[column], spread(np.float32(0)))
                    elif rectify:
                        points_to_rectified(sums, sum_places, row, out, writes, at)
                    else:
                        points_to_outputs(sums, sum_places, row, out, writes, at)


@kernel
def filter_gradient(
    features: np.ndarray, tiling: Tiling, gradient: np.ndarray, taps: int, channels: int, out: np.ndarray
) -> None:
    """Add the gradient of `convolve` by its filters to `out`, laid out as they are, with `channels` in a block."""
    scratch = _scratch(tiling, len(features))
    errors, error_places, length = _scratch(tiling, 1)
    offsets, here = _tap_offsets(len(features), length, taps, tiling.group), np.zeros(1, np.int64)
    rows = tiling.depth * tiling.group
    for first in range(0, len(tiling.reads), tiling.group):
        count = min(tiling.group, len(tiling.reads) - first)
        _gather(features, tiling, first, count, range(tiling.depth), scratch)
        if count < tiling.group:
            errors[:] = 0
        for block in range(len(gradient)):
            for tile in range(count):
                owns = tiling.owns[first + tile]
                for z in range(tiling.depth):
                    row, at = (z * tiling.group + tile) * LANES, (block * gradient.shape[1] + z) * LANES
                    gradients_to_points(gradient, owns, at, errors, error_places, row)
            for point in range(POINTS):
                at = point * out.shape[1] + block * len(offsets) * channels * LANES
                for offset in offsets:
                    for channel in range(0, channels, EVEN_TILE):
                        source = scratch[1][point] + offset + channel
                        channels_by_gradients(
                            out, at, out, at, scratch[0], source, here, rows, errors, error_places[point]
                        )
                        at += EVEN_TILE * LANES


@kernel
def mix(
    features: np.ndarray, filters: np.ndarray, bias: np.ndarray, rectify: bool, start: int, stop: int, out: np.ndarray
) -> None:
    """A layer of one tap, for whole tiles of voxels from `start`; `filters` is flat, as one point of `convolve`'s.

    `out` may lie over `features`.
    """
    offsets, own = np.arange(len(features)) * features.shape[1] * LANES, filters.size // len(out)
    run, flat, floor = own // (len(features) * LANES), out.ravel(), spread(np.float32(0 if rectify else -np.inf))
    tiles = np.empty(len(out) * TILE * LANES, np.float32)
    for first in range(start, stop, TILE):
        for block in range(len(out)):
            at = block * LANES
            voxels_by_filters(tiles, at * TILE, bias, at, features, first * LANES, offsets, run, filters, block * own)
        for block in range(len(out)):
            for row in range(TILE):
                value = larger(floor, load(tiles, (block * TILE + row) * LANES))
                store(flat, (block * out.shape[1] + first + row) * LANES, value)


@kernel
def mix_gradient(features: np.ndarray, gradient: np.ndarray, channels: int, out: np.ndarray) -> None:
    """Add the gradient of `mix` by its filters to `out`, laid out as they are, with `channels` in a block."""
    voxels, here = features.shape[1], np.zeros(1, np.int64)
    for first in range(0, voxels, CACHED_VOXELS):
        run, at = min(CACHED_VOXELS, voxels - first), 0
        for block in range(len(gradient)):
            for read in range(len(features)):
                for channel in range(0, channels, EVEN_TILE):
                    source, own = (read * voxels + first) * LANES + channel, (block * voxels + first) * LANES
                    channels_by_gradients(out, at, out, at, features, source, here, run, gradient, own)
                    at += EVEN_TILE * LANES


@kernel
def rectify_gradient(gradient: np.ndarray, activations: np.ndarray, floor: np.float32) -> np.ndarray:
    """Zero the gradient, in place, where the layer's output sat on its floor; return parts of the bias's gradient."""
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
def interleave(channels: np.ndarray, features: np.ndarray, start: int, stop: int, back: bool) -> None:
    """Copy a range of (channels, voxels) into a feature map, whose other lanes become zero; if `back`, out of it."""
    last_block = features[len(features) - 1].ravel()
    for first in range(start, stop, CACHED_VOXELS):
        last = min(first + CACHED_VOXELS, stop)
        for voxel in range(first, first if back else last):
            store(last_block, voxel * LANES, spread(np.float32(0)))
        for channel in range(len(channels)):
            row, lane = channels[channel, first:last], features[channel // LANES, first:last, channel % LANES]
            for i in range(len(row)):
                if back:
                    row[i] = lane[i]
                else:
                    lane[i] = row[i]
