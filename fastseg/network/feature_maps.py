"""The memory layout that the convolution kernels work on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastseg.core.threads import parallel_ranges
from fastseg.core.volume import neighbour_offsets
from fastseg.kernels.convolution import add_rows, convolve, interleave
from fastseg.kernels.simd import LANES

CHUNK_VOXELS = 512 * LANES


def round_up(count: int) -> int:
    return -(-count // LANES) * LANES


@dataclass(frozen=True, eq=False)
class Layout:
    """A volume flattened so that each of a voxel's 26 neighbours is a fixed offset away, and zero if outside."""

    shape: tuple[int, ...]
    start: int
    stop: int
    voxels: np.ndarray  # the flat place of each voxel, in C order
    parents: np.ndarray  # the same voxels' places in the layout of half the size
    interior: np.ndarray  # 1 at a voxel, 0 on the padding

    @property
    def halved(self) -> Layout:
        return layout_of(tuple((size + 1) // 2 for size in self.shape))

    def zeros(self, channels: int) -> np.ndarray:
        return np.zeros((round_up(channels) // LANES, len(self.interior), LANES), np.float32)

    def _volume_view(self, features: np.ndarray) -> np.ndarray:
        depth, height, width = self.shape
        body = features[:, self.start : self.start + depth * (height + 1) * (width + 1)]
        return body.reshape(len(features), depth, height + 1, width + 1, LANES)[:, :, :height, :width]

    def pack(self, channels: np.ndarray) -> np.ndarray:
        """A feature map from (channels, depth, height, width)."""
        features = self.zeros(len(channels))
        interleave(np.ascontiguousarray(channels, np.float32).reshape(len(channels), -1), self.voxels, features)
        return features

    def unpack(self, features: np.ndarray, channels: int) -> np.ndarray:
        view = self._volume_view(features)
        return np.stack([view[index // LANES, ..., index % LANES] for index in range(channels)])

    def offsets(self, taps: int, blocks: int) -> np.ndarray:
        """Where each row of a filter of 1 or 27 taps starts to read, block by block, in a flat feature map."""
        return _offsets(self.shape, len(self.interior), taps, blocks)

    def convolve(self, features: np.ndarray, filters: np.ndarray, bias: np.ndarray, floor: float) -> np.ndarray:
        """Apply filters from `pack_filters`, and a bias of whole blocks."""
        out = np.empty((len(filters), *features.shape[1:]), np.float32)
        out[:, : self.start] = out[:, self.stop :] = 0
        offsets = self.offsets(filters.shape[1] // len(features), len(features))
        common = features, offsets, filters, bias.reshape(-1, LANES), np.float32(floor), self.interior
        parallel_ranges(
            lambda a, b: convolve(*common, self.start + a, self.start + b, out), self.stop - self.start, CHUNK_VOXELS
        )
        return out

    def pool(self, features: np.ndarray, factor: float) -> np.ndarray:
        """Sums over 2 × 2 × 2 voxels, times `factor`, on the halved layout."""
        coarse = self.halved.zeros(len(features) * LANES)
        add_rows(features, self.voxels, np.float32(factor), self.parents, coarse)
        return coarse

    def add_upsampled(self, coarse: np.ndarray, factor: float, features: np.ndarray) -> np.ndarray:
        """Add a map on the halved layout, times `factor`, to `features` in place."""
        add_rows(coarse, self.parents, np.float32(factor), self.voxels, features)
        return features


def _places(shape: tuple[int, ...], indices: list[np.ndarray]) -> tuple[int, np.ndarray, np.ndarray]:
    """The padding at each end, the strides, and the flat places of a lattice of indices."""
    strides = np.array([(shape[1] + 1) * (shape[2] + 1), shape[2] + 1, 1])
    start = round_up(int(strides.sum()))
    planes, rows, columns = np.ix_(*indices)
    return start, strides, (start + planes * strides[0] + rows * strides[1] + columns).astype(np.uint32).ravel()


@lru_cache(maxsize=24)
def layout_of(shape: tuple[int, ...]) -> Layout:
    indices = [np.arange(size) for size in shape]
    start, strides, voxels = _places(shape, indices)
    *_, parents = _places(tuple((size + 1) // 2 for size in shape), [index // 2 for index in indices])
    stop = start + round_up(shape[0] * int(strides[0]))
    interior = np.zeros(stop + start, np.float32)
    interior[voxels] = 1
    return Layout(shape, start, stop, voxels, parents, interior)


@lru_cache(maxsize=128)
def _offsets(shape: tuple[int, ...], length: int, taps: int, blocks: int) -> np.ndarray:
    near = neighbour_offsets(tuple(size + 1 for size in shape))[::3] if taps > 1 else np.zeros(1, np.int64)
    return ((np.arange(blocks)[:, None] * length + near) * LANES).ravel()


def pack_filters(weights: np.ndarray) -> np.ndarray:
    """Order weights (taps, inputs, outputs) as the kernel reads them. Inputs are under one block, or whole blocks."""
    taps, inputs, outputs = weights.shape
    run = min(inputs, LANES)
    padded, whole = weights, (taps, round_up(inputs) if inputs > LANES else inputs, round_up(outputs))
    if weights.shape != whole:
        padded = np.zeros(whole, np.float32)
        padded[:, :inputs, :outputs] = weights
    blocked = padded.reshape(taps, -1, run, padded.shape[2] // LANES, LANES).transpose(3, 1, 0, 2, 4)
    return np.ascontiguousarray(blocked, np.float32).reshape(len(blocked), -1, run, LANES)


def unpack_filters(filters: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The inverse of `pack_filters`, for weights of this shape."""
    taps, inputs, outputs = shape
    blocked = filters.reshape(len(filters), -1, taps, filters.shape[2], LANES).transpose(2, 1, 3, 0, 4)
    return blocked.reshape(taps, -1, len(filters) * LANES)[:, :inputs, :outputs]
