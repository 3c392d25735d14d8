"""Blocks of voxels in files: the size limit, streaming them in and out, and rescaling them."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import ArrayLike

from fastseg.core.errors import InputError
from fastseg.core.volume import FourthAxis, Volume
from fastseg.io.source import Source

MAX_VOXELS = 2**32  # a whole-body CT of 1024 × 1024 × 4000 fits
_CHUNK_BYTES = 2**18  # stays in the cache between inflating and copying
GZIP, ZLIB = 31, 15  # zlib's window bits for each container
FRAMES_KEY = "fastseg_time_series"  # marks frames in a header that has no word for them
_MOST_PADDING = 2**16  # bytes


def check_size(shape: Sequence[int]) -> None:
    """Refuse a header's claim before any memory is taken for it."""
    claim = " × ".join(map(str, shape))
    if min(shape, default=0) < 1:
        raise InputError(f"the header gives an impossible size, {claim}")
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(f"the header claims {claim} voxels, more than the limit of {MAX_VOXELS:,}")


def wanted_volumes(count: int, channel: int | None) -> range:
    """Which of a file's 3D volumes to read: all, or the chosen one. A single volume leaves no choice."""
    if count == 1 or channel is None:
        return range(count)
    if not 0 <= channel < count:
        raise InputError(f"there is no channel {channel}: the image has channels 0 to {count - 1}")
    return range(channel, channel + 1)


def volume_of(
    array: np.ndarray, affine: np.ndarray, source: Source, fourth_axis: FourthAxis | None, channel: int | None
) -> Volume:
    """A Volume from all of an (i, j, k, n) array, or from one channel, which then does not keep the rest in memory."""
    if len(wanted := wanted_volumes(array.shape[3], channel)) < array.shape[3]:
        return Volume(array[..., wanted.start].copy(order="F"), affine, source, channel=channel)
    return Volume(array, affine, source, fourth_axis=fourth_axis if len(wanted) > 1 else None)


def gunzipped(file: BinaryIO) -> BinaryIO:
    return cast(BinaryIO, igzip.IGzipFile(fileobj=file))


def read_voxels(stream: BinaryIO, shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    """Read an array whose first axis runs fastest, with no second copy in memory."""
    flat = np.empty(math.prod(shape), dtype.newbyteorder("="))
    rest = flat.view(np.uint8).data
    while len(rest):
        count = cast(io.BufferedIOBase, stream).readinto(rest[:_CHUNK_BYTES])
        if not count:
            raise EOFError
        rest = rest[count:]
    if not dtype.isnative:
        flat.byteswap(inplace=True)
    return flat.reshape(shape, order="F")


def read_to_end(stream: BinaryIO, count: int, dtype: np.dtype) -> np.ndarray:
    """Read a flat array that nothing but padding may follow. Reaching the end is what checks gzip's checksum."""
    array = read_voxels(stream, [count], dtype)
    check_padding(stream.read(_MOST_PADDING + 1), array.nbytes)
    return array


def check_padding(surplus: bytes, expected: int) -> None:
    """Writers pad to a block with zeros, or leave a few stray bytes. More means that a size or the type is wrong."""
    stray = len(surplus.rstrip(b"\0"))
    if len(surplus) > min(_MOST_PADDING, max(expected - 1, 8)) or stray > max(8, min(expected // 16, 512)):
        raise InputError("it holds more voxels than its header says")


def read_text(stream: BinaryIO, count: int, dtype: np.dtype) -> np.ndarray:
    words = stream.read().replace(b",", b" ").split()
    if len(words) != count:
        raise InputError(f"it is truncated or its header is wrong: it holds {len(words)} voxels, not {count}")
    return np.array(words, float).astype(dtype.newbyteorder("="))


def storable(array: np.ndarray) -> np.ndarray:
    """The array in a little-endian type that every format has."""
    substitute = {"b1": "u1", "f2": "f4", "f16": "f8"}.get(array.dtype.str[1:], array.dtype.str[1:])
    return array.astype(f"<{substitute}", copy=False)


def storable_volumes(volume: Volume) -> list[np.ndarray]:
    """Each channel or frame, all in one storable type."""
    arrays = (volume.array, *volume.others)
    common = np.result_type(*{array.dtype for array in arrays})
    return [storable(array.astype(common, copy=False)) for array in arrays]


def interleaved(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """(n, i, j, k), with its first axis fastest in memory."""
    return np.stack([array.T for array in arrays], axis=-1).T


def voxel_chunks(arrays: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
    """Views of successive slabs, each to be flattened with its first axis fastest."""
    for array in arrays:
        step = max(1, 4 * _CHUNK_BYTES // max(1, array[..., 0].nbytes))
        yield from (array[..., start : start + step] for start in range(0, array.shape[-1], step))


def deflated(arrays: Sequence[np.ndarray], container: int, header: bytes = b"") -> list[bytes]:
    """The header and voxels as one compressed stream, the same bytes every time."""
    compressor = isal_zlib.compressobj(1, wbits=container)
    parts = [compressor.compress(header)]
    parts += [compressor.compress(chunk.ravel(order="F").data) for chunk in voxel_chunks(arrays)]
    return [*parts, compressor.flush()]


def write_parts(path: Path, *parts: bytes | np.ndarray) -> None:
    with path.open("wb") as file:
        for part in parts:
            file.write(part.ravel(order="F").data if isinstance(part, np.ndarray) else part)


def rescaled(array: np.ndarray, slope: ArrayLike, intercept: ArrayLike) -> np.ndarray:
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
