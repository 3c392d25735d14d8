"""MetaImage: `.mha`, or `.mhd` with its voxels in a second file."""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.io.formats import voxels
from fastseg.io.source import FLIP_LPS, Source, lps_affine

_TYPES = {
    "MET_CHAR": "i1",
    "MET_UCHAR": "u1",
    "MET_SHORT": "i2",
    "MET_USHORT": "u2",
    "MET_INT": "i4",
    "MET_UINT": "u4",
    "MET_LONG": "i4",
    "MET_ULONG": "u4",
    "MET_LONG_LONG": "i8",
    "MET_ULONG_LONG": "u8",
    "MET_FLOAT": "f4",
    "MET_DOUBLE": "f8",
}
_SYNONYMS = {
    "Position": "Offset",
    "Origin": "Offset",
    "Rotation": "TransformMatrix",
    "Orientation": "TransformMatrix",
    "ElementByteOrderMSB": "BinaryDataByteOrderMSB",
}


def _read_header(file: BinaryIO) -> dict[str, str]:
    header = {}
    for _ in range(10_000):
        key, _, value = (part.strip() for part in file.readline(2**16).decode(errors="replace").partition("="))
        header[_SYNONYMS.get(key, key)] = value
        if key == "ElementDataFile":
            return header
    raise InputError("not a MetaImage file, or its header is cut short")


def data_file(path: Path) -> Path:
    with path.open("rb") as file:
        name = _read_header(file)["ElementDataFile"]
    if name.upper() == "LOCAL":
        return path
    if not (path.parent / name).is_file():
        raise InputError(f"its voxels should be in the single file {name}, which is missing")
    return path.parent / name


def read(path: Path, channel: int | None = None) -> Volume:
    with path.open("rb") as file:
        header, end_of_header = _read_header(file), file.tell()
    sizes = [int(size) for size in header["DimSize"].split()]
    shape = [int(header.get("ElementNumberOfChannels", 1)), *[*sizes, 1, 1][:3], math.prod(sizes[3:])]
    voxels.check_size(sizes)
    voxels.check_size(shape)
    chosen = voxels.choose_channel(shape[0] * shape[4], channel)
    flags = {key for key, value in header.items() if value[:1] in ("T", "t", "1")}
    if "BinaryData" in header and "BinaryData" not in flags:
        raise InputError("its voxels are stored as text; save it as binary MetaImage")
    dtype = np.dtype((">" if "BinaryDataByteOrderMSB" in flags else "<") + _TYPES[header["ElementType"]])
    data, length, skip = data_file(path), math.prod(shape) * dtype.itemsize, int(header.get("HeaderSize", 0))
    with data.open("rb") as file:
        start = end_of_header if data == path else 0
        file.seek(max(start, data.stat().st_size - length if skip < 0 else skip))
        stream = _inflated(file.read(), length) if "CompressedData" in flags else file
        array = voxels.read_voxels(stream, shape, dtype)[chosen % shape[0], ..., chosen // shape[0]]
    return Volume(array, _affine(header, len(sizes)), Source((path.absolute(), data.absolute())))


def _inflated(packed: bytes, length: int) -> BinaryIO:
    inflater = isal_zlib.decompressobj(voxels.GZIP if packed[:2] == b"\x1f\x8b" else voxels.ZLIB)
    unpacked = inflater.decompress(packed, length + 1)
    if not inflater.eof:
        raise InputError("the file is truncated, or its voxels do not match its header")
    return io.BytesIO(unpacked)


def _affine(header: dict[str, str], rank: int) -> np.ndarray:
    def numbers(key: str, default: np.ndarray) -> np.ndarray:
        return np.array(header[key].split(), float).reshape(default.shape) if key in header else default

    spacing = numbers("ElementSpacing", numbers("ElementSize", np.ones(rank)))
    used, steps, origin = min(rank, 3), np.eye(3), np.zeros(3)
    steps[:used, :used] = (numbers("TransformMatrix", np.eye(rank)) * spacing[:, None])[:used, :used]
    origin[:used] = numbers("Offset", np.zeros(rank))[:used]
    return lps_affine(steps, origin)


def write(volume: Volume, path: Path, detached: tuple[str, Path] | None = None) -> None:
    """`detached` is the name that the header gives its data file, and the path to write that file to."""
    array, affine = voxels.storable(volume.array), FLIP_LPS @ volume.affine
    packed = voxels.deflated(array, voxels.ZLIB)
    fields = {
        "ObjectType": "Image",
        "NDims": 3,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": sum(map(len, packed)),
        "TransformMatrix": (affine[:3, :3] / volume.spacing).T,
        "Offset": affine[:3, 3],
        "ElementSpacing": volume.spacing,
        "DimSize": volume.shape,
        "ElementType": next(name for name, code in _TYPES.items() if code == array.dtype.str[1:]),
        "ElementDataFile": detached[0] if detached else "LOCAL",
    }
    header = "".join(f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in fields.items()).encode()
    voxels.write_parts(path, header, *([] if detached else packed))
    if detached:
        voxels.write_parts(detached[1], *packed)
