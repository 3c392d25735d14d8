"""Blocks of voxels in files: the size limit, streaming them in and out, and rescaling them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from isal import isal_zlib

from fastseg.core.errors import InputError

MAX_VOXELS = 2**32  # a whole-body CT of 1024 × 1024 × 4000 fits
_CHUNK_BYTES = 2**18  # stays in the cache between inflating and copying
GZIP, ZLIB = 31, 15  # zlib's window bits for each container


def check_size(shape: Sequence[int]) -> None:
    """Refuse a header's claim before any memory is taken for it."""
    claim = " × ".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise InputError(f"the header gives an impossible size, {claim}")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"the header claims {claim} voxels, more than the limit of {MAX_VOXELS:,}")


def choose_channel(count: int, channel: int | None) -> int:
    """Which of a file's 3D volumes to read. A file with a single volume leaves no choice."""
    if count == 1:
        return 0
    if channel is None:
        raise InputError(f"this 4D image holds {count} volumes (channels or time points), not a single 3D volume")
    if not 0 <= channel < count:
        raise InputError(f"there is no channel {channel}: the image has channels 0 to {count - 1}")
    return channel


def read_voxels(stream: Any, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Read an array whose first axis runs fastest, with no second copy in memory."""
    flat = np.empty(math.prod(shape), dtype.newbyteorder("="))
    rest = flat.view(np.uint8).data
    while len(rest):
        count = stream.readinto(rest[:_CHUNK_BYTES])
        if not count:
            raise EOFError
        rest = rest[count:]
    if not dtype.isnative:
        flat.byteswap(inplace=True)
    return flat.reshape(shape, order="F")


def storable(array: np.ndarray) -> np.ndarray:
    """The array in a little-endian type that every format has."""
    substitute = {"b1": "u1", "f2": "f4", "f16": "f8"}.get(array.dtype.str[1:], array.dtype.str[1:])
    return array.astype(f"<{substitute}", copy=False)


def voxel_chunks(array: np.ndarray) -> list[np.ndarray]:
    """Views of successive slabs, each to be flattened with its first axis fastest."""
    step = max(1, 4 * _CHUNK_BYTES // max(1, array[..., 0].nbytes))
    return [array[..., start : start + step] for start in range(0, array.shape[-1], step)]


def deflated(array: np.ndarray, container: int, header: bytes = b"") -> list[bytes]:
    """The header and voxels as one compressed stream, the same bytes every time."""
    compressor = isal_zlib.compressobj(1, wbits=container)
    parts = [compressor.compress(header)]
    parts += [compressor.compress(chunk.ravel(order="F").data) for chunk in voxel_chunks(array)]
    return [*parts, compressor.flush()]


def write_parts(path: Path, *parts: bytes | np.ndarray) -> None:
    with path.open("wb") as file:
        for part in parts:
            file.write(part.ravel(order="F").data if isinstance(part, np.ndarray) else part)


def rescaled(array: np.ndarray, slope: Any, intercept: Any) -> np.ndarray:
    """Apply a slope and intercept (numbers, or one for each slice), reusing the array where it can.

    Whole numbers that fit 16 bits stay integers, which halves the memory of a CT.
    """
    slope, intercept = np.asarray(slope, float), np.asarray(intercept, float)
    if (slope == 1).all() and not intercept.any():
        return array
    if array.dtype.kind in "iu" and (slope == 1).all() and not (intercept % 1).any():
        ends = (int(array.min()) + intercept.min(), int(array.max()) + intercept.max())
        if ends[0] >= -(2**15) and ends[1] < 2**15:
            result = array.view(np.int16) if array.itemsize == 2 else array.astype(np.int16)
            result += intercept.astype(np.int64).astype(np.int16)
            return result
    result = array.astype(np.float32, copy=False)
    result *= slope.astype(np.float32)
    result += intercept.astype(np.float32)
    return result
