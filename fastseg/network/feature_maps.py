"""The memory layout that the convolution kernels work on, and filters in the order in which they read them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fastseg.core.threads import current_budget, parallel_ranges
from fastseg.kernels import convolution
from fastseg.kernels.simd import EVEN_TILE, LANES, TILE
from fastseg.kernels.winograd import POINTS, SIDE
from fastseg.network.memory import aligned

GROUP_VOXELS = 24  # the fewest rows of a product: each filter is read once for so many tiles
CHUNKS_A_THREAD = 2
RUN_VOXELS = 256 * TILE
FEWEST_SHARED_VOXELS = 16_000  # blocks of voxels: waking a thread takes longer than mixing fewer


def round_up(count: int, multiple: int = LANES) -> int:
    return -(-count // multiple) * multiple


class Filters(NamedTuple):
    """A layer's weights and bias, as the kernels read them."""

    values: np.ndarray
    taps: int  # 1, 9 or 27
    bias: np.ndarray  # in whole blocks


def pack_filters(weights: np.ndarray, bias: np.ndarray) -> Filters:
    """From weights (taps, inputs, outputs), whose taps run in C order over 3 × 3 × 3, 3 × 3 × 1 or a single voxel."""
    taps, inputs, outputs = weights.shape
    across = min(taps, 9)
    whole = taps, round_up(inputs) if inputs > LANES else inputs, round_up(outputs)
    if weights.shape != whole:
        weights = np.pad(weights, [(0, 0), (0, whole[1] - inputs), (0, whole[2] - outputs)])
    blocked = weights.reshape(across, taps // across, -1, min(inputs, LANES), whole[2] // LANES, LANES)
    values = np.ascontiguousarray(blocked.transpose(0, 4, 2, 1, 3, 5), np.float32).reshape(across, -1)
    if taps > 1:
        points = aligned(POINTS, values.shape[1] + LANES)
        convolution.transform_filters(values, points, False)
        values = points
    padded = np.zeros(whole[2], np.float32)
    padded[: len(bias)] = bias
    return Filters(values, taps, padded)


@dataclass(frozen=True, eq=False)
class Layout:
    """Feature maps of one shape. After the voxels come zeros, which filters read beyond the edges."""

    shape: tuple[int, ...]
    voxels: np.ndarray  # 0, 1, ... for each
    length: int  # with the zeros
    tiling: convolution.Tiling

    def _empty(self, channels: int) -> np.ndarray:
        return aligned(round_up(channels) // LANES, self.length, LANES)

    def _share(self, work: Callable[[int, int], None], count: int, multiple: int, blocks: int) -> None:
        """Each voxel's sums are the same however the work is cut, so the cut may follow the number of threads."""
        threads = current_budget()
        if threads == 1 or len(self.voxels) * blocks <= FEWEST_SHARED_VOXELS:
            work(0, count)
        else:
            parallel_ranges(work, count, round_up(-(-count // (CHUNKS_A_THREAD * threads)), multiple))

    def _in_runs(self, work: Callable[[int, int], None], blocks: int) -> None:
        """Work through the voxels in runs that stay in the cache from one step of the work to the next."""

        def runs(start: int, stop: int) -> None:
            for first in range(start, stop, RUN_VOXELS):
                work(first, min(first + RUN_VOXELS, stop))

        self._share(runs, len(self.voxels), TILE, blocks)

    def pack(self, channels: np.ndarray, mixings: Sequence[Filters] = ()) -> np.ndarray:
        """A feature map from (channels, X, Y, Z), taken through these rectified layers of one tap."""
        flat = np.ascontiguousarray(channels, np.float32).reshape(len(channels), -1)
        widths = [len(channels), *(len(filters.bias) for filters in mixings)]
        room = self._empty(max(widths))
        maps = [room[: round_up(width) // LANES] for width in widths]

        def run(start: int, stop: int) -> None:
            convolution.interleave(flat, maps[0], start, stop, False)
            for filters, features, out in zip(mixings, maps, maps[1:], strict=False):
                convolution.mix(features, filters.values, filters.bias, True, start, stop, out)

        room[:, len(self.voxels) :] = 0
        self._in_runs(run, len(room) * len(maps))
        room[:, len(self.voxels) :] = 0
        return maps[-1]

    def unpack(self, features: np.ndarray, count: int, mixing: Filters | None = None) -> np.ndarray:
        """(count, X, Y, Z) from a feature map. A last layer of one tap may come between, and uses the map up."""
        channels, blocks = aligned(count, len(self.voxels)), round_up(count) // LANES
        out = features[:blocks] if blocks <= len(features) else self._empty(count)

        def run(start: int, stop: int) -> None:
            if mixing:
                convolution.mix(features, mixing.values, mixing.bias, False, start, stop, out)
            convolution.interleave(channels, out, start, stop, True)

        self._in_runs(run, len(features) + blocks)
        return channels.reshape(count, *self.shape)

    def convolve(self, features: np.ndarray, filters: Filters, rectify: bool) -> np.ndarray:
        out, voxels = self._empty(len(filters.bias)), len(self.voxels)
        blocks, tiling = len(out) * len(features), self.tiling
        if filters.taps == 1:
            mixing = features, filters.values, filters.bias, rectify
            self._share(lambda a, b: convolution.mix(*mixing, a, b, out), voxels, TILE, blocks)
        else:
            common = features, tiling, filters.values, filters.taps // 9, filters.bias, rectify
            self._share(
                lambda a, b: convolution.convolve(*common, a, b, out), len(tiling.reads), tiling.group, 4 * blocks
            )
        out[:, voxels:] = 0
        return out

    def only_at(self, wanted: np.ndarray) -> Layout:
        """The same layout, but filters of several taps may give zero at the voxels that are not `wanted`."""
        width, height, depth = self.shape
        padded = np.pad(wanted, [(0, -width % SIDE), (0, -height % SIDE), (0, 0)])
        tiles = padded.reshape(-1, SIDE, padded.shape[1] // SIDE, SIDE, depth).any(axis=(1, 3)).reshape(-1, depth)
        spans = np.column_stack([tiles.argmax(axis=1), depth - tiles[:, ::-1].argmax(axis=1)])
        spans[~tiles.any(axis=1)] = depth, 0
        return replace(self, tiling=self.tiling._replace(spans=spans))

    def weight_gradient(self, features: np.ndarray, gradient: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The gradient by weights of this shape, given a layer's input and the gradient by its output."""
        taps, inputs, outputs = shape
        across, channels = min(taps, 9), min(round_up(inputs, EVEN_TILE), LANES)
        blocked = np.zeros((across, len(gradient), len(features), taps // across, channels, LANES), np.float32)
        flat = blocked.reshape(across, -1)
        if taps == 1:
            convolution.mix_gradient(features, gradient, channels, flat)
        else:
            points = aligned(POINTS, flat.shape[1] + LANES)
            points.fill(0)
            convolution.filter_gradient(features, self.tiling, gradient, taps // 9, channels, points)
            convolution.transform_filters(flat, points, True)
        return blocked.transpose(0, 3, 2, 4, 1, 5).reshape(taps, -1, len(gradient) * LANES)[:, :inputs, :outputs]

    def pooled(self, along: int) -> Layout:
        """The layout of half the size in X and Y, and of 1 / `along` the size in Z."""
        return _pooling(self.shape, along)[0]

    def pool(self, features: np.ndarray, along: int, factor: float) -> np.ndarray:
        """Sums over 2 × 2 × `along` voxels, times `factor`."""
        layout, parents = _pooling(self.shape, along)
        coarse = layout._empty(len(features) * LANES)
        coarse.fill(0)
        self._add_rows(features, self.voxels, factor, parents, coarse)
        return coarse

    def add_upsampled(self, coarse: np.ndarray, along: int, factor: float, features: np.ndarray) -> np.ndarray:
        """Add a pooled map, times `factor`, to `features` in place."""
        self._add_rows(coarse, _pooling(self.shape, along)[1], factor, self.voxels, features)
        return features

    def _add_rows(
        self, source: np.ndarray, read: np.ndarray, factor: float, write: np.ndarray, out: np.ndarray
    ) -> None:
        def add(start: int, stop: int) -> None:
            convolution.add_rows(source, read[start:stop], np.float32(factor), write[start:stop], out)

        self._share(add, len(read), 2 * self.shape[1] * self.shape[2], len(out))  # no pooled voxel is split


@lru_cache(maxsize=16)
def _pooling(shape: tuple[int, ...], along: int) -> tuple[Layout, np.ndarray]:
    factors = 2, 2, along
    coarse = tuple(-(-size // factor) for size, factor in zip(shape, factors, strict=True))
    x, y, z = (np.arange(size, dtype=np.uint32) // f for size, f in zip(shape, factors, strict=True))
    return layout_of(coarse), np.add.outer(x * coarse[1] * coarse[2], np.add.outer(y * coarse[2], z).ravel()).ravel()


@lru_cache(maxsize=16)
def layout_of(shape: tuple[int, ...]) -> Layout:
    width, height, depth = shape
    zeros = width * height  # the column after the last; the next is the spare one
    columns = np.full((round_up(width, SIDE) + 2, round_up(height, SIDE) + 2), zeros)
    columns[1 : width + 1, 1 : height + 1] = np.arange(zeros).reshape(width, height)
    windows = np.lib.stride_tricks.sliding_window_view(columns, (SIDE + 2, SIDE + 2))[::SIDE, ::SIDE]
    reads, owns = windows.reshape(-1, POINTS), windows[..., 1:-1, 1:-1].reshape(-1, SIDE * SIDE)
    reads, owns, writes = (table * (depth * LANES) for table in (reads, owns, owns + (owns == zeros)))
    least = min(-(-GROUP_VOXELS // depth), len(reads))
    group = min(range(least, 2 * least), key=lambda size: round_up(size * depth, TILE) * -(-len(reads) // size))
    length = round_up((zeros + 2) * depth + TILE)
    tiling = convolution.Tiling(reads, owns, writes, np.tile([0, depth], (len(reads), 1)), depth, group)
    return Layout(shape, np.arange(zeros * depth, dtype=np.uint32), length, tiling)
