"""MetaImage: `.mha`, or `.mhd` with its voxels in other files."""

from __future__ import annotations

import io
import math
import re
from functools import partial
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib
from numpy.typing import ArrayLike

from fastseg.core.errors import InputError
from fastseg.core.volume import FourthAxis, Volume
from fastseg.io.formats import data_files, voxels
from fastseg.io.legend import NO_LEGEND, Legend
from fastseg.io.names import spelt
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
# Keys are matched in lower case. Among synonyms, the first that is present wins, as in MetaIO.
_OFFSET = ("origin", "offset", "position")
_MATRIX = ("transformmatrix", "rotation", "orientation")
_SPACING = ("elementspacing", "elementsize")
_BIG_ENDIAN = ("binarydatabyteordermsb", "elementbyteordermsb")
_TRUTH = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}
_MILLIMETRES = {"?": 1.0, "mm": 1.0, "cm": 10.0, "um": 0.001}


def _read_keys(file: BinaryIO) -> dict[str, str]:
    """Leaves the file at the voxels, or at a list of data files."""
    keys = {}
    for _ in range(10_000):
        if line := re.match(r"\s*(\w+)\s*[=:](.*)", file.readline(2**16).decode("utf-8-sig", errors="replace")):
            keys[line[1]] = line[2].strip()
            if line[1].lower() == "elementdatafile":
                return keys
    raise InputError("not a MetaImage file, or its header is cut short")


def _opened(path: Path) -> tuple[dict[str, str], list[Path], int]:
    """The header with keys in lower case, its data files, and where attached voxels begin."""
    with path.open("rb") as file:
        header = {key.lower(): value for key, value in _read_keys(file).items()}
        if header["elementdatafile"].upper() == "LOCAL":
            return header, [], file.tell()
        return header, data_files.named_files(path, header["elementdatafile"], file), 0


def files_of(path: Path) -> list[Path]:
    """The header's file, then any others that hold its voxels."""
    return [path, *_opened(path)[1]]


def read_legend(path: Path) -> Legend:
    with path.open("rb") as file:
        return Legend.from_keys(_read_keys(file))


def read(path: Path, channel: int | None = None) -> Volume:
    header, files, start = _opened(path)
    sizes = [int(size) for size in header["dimsize"].split()]
    shape = [int(header.get("elementnumberofchannels", 1)), *[*sizes, 1, 1][:3], math.prod(sizes[3:])]
    voxels.check_size(sizes)
    voxels.check_size(shape)
    array = data_files.read_parts(files if not start else [path], shape, partial(_read_part, header, start))
    array = np.moveaxis(array, 0, 3).reshape(*shape[1:4], -1, order="F")
    axis: FourthAxis | None = "channels" if shape[4] == 1 else "frames" if voxels.FRAMES_KEY in header else None
    source = Source(tuple(file.absolute() for file in (path, *files)))
    return voxels.volume_of(array, _affine(header, len(sizes)), source, axis, channel)


def _first(header: dict[str, str], synonyms: tuple[str, ...]) -> str:
    return next((header[key] for key in synonyms if key in header), "")


def _read_part(header: dict[str, str], start: int, path: Path, count: int) -> np.ndarray:
    def flag(*synonyms: str, default: str = "false") -> bool:
        return spelt(_TRUTH, (_first(header, synonyms) or default).lower(), f"value of {synonyms[0]}")

    code = spelt(_TYPES, header["elementtype"].upper().removesuffix("_ARRAY"), "element type")
    dtype, skip = np.dtype((">" if flag(*_BIG_ENDIAN) else "<") + code), int(header.get("headersize", 0))
    length = count * dtype.itemsize
    with path.open("rb") as file:
        file.seek(max(start, path.stat().st_size - length if skip < 0 else skip))
        if not flag("binarydata", default="true"):
            return voxels.read_text(file, count, dtype)
        return voxels.read_to_end(_inflated(file.read(), length) if flag("compresseddata") else file, count, dtype)


def _inflated(packed: bytes, length: int) -> BinaryIO:
    inflater = isal_zlib.decompressobj(voxels.GZIP if packed[:2] == b"\x1f\x8b" else voxels.ZLIB)
    unpacked = inflater.decompress(packed, length + 1)
    if not inflater.eof:
        raise InputError("the file is truncated, or its voxels do not match its header")
    return io.BytesIO(unpacked)


def _affine(header: dict[str, str], rank: int) -> np.ndarray:
    def numbers(synonyms: tuple[str, ...], default: np.ndarray) -> np.ndarray:
        text = _first(header, synonyms)
        return np.array(text.split(), float).reshape(default.shape) if text else default

    unit = spelt(_MILLIMETRES, header.get("distanceunits", "mm").lower(), "unit")
    spacing = unit * numbers(_SPACING, np.ones(rank))
    used, steps, origin = min(rank, 3), np.eye(3), np.zeros(3)
    steps[:used, :used] = (numbers(_MATRIX, np.eye(rank)) * spacing[:, None])[:used, :used]
    origin[:used] = unit * numbers(_OFFSET, np.zeros(rank))[:used]
    return lps_affine(steps, origin)


def write(volume: Volume, path: Path, legend: Legend = NO_LEGEND, detached: tuple[str, Path] | None = None) -> None:
    """`detached` is the name that the header gives its data file, and the path to write that file to."""
    arrays, channels = voxels.storable_volumes(volume), volume.fourth_axis == "channels"
    packed = voxels.deflated([voxels.interleaved(arrays)] if channels else arrays, voxels.ZLIB)
    affine, rank = FLIP_LPS @ volume.affine, 4 if volume.others and not channels else 3
    directions = np.eye(rank)
    directions[:3, :3] = (affine[:3, :3] / volume.spacing).T
    fields: dict[str, ArrayLike] = {
        "ObjectType": "Image",
        "NDims": rank,
        "BinaryData": True,
        "BinaryDataByteOrderMSB": False,
        "CompressedData": True,
        "CompressedDataSize": sum(map(len, packed)),
        "TransformMatrix": directions,
        "Offset": [*affine[:3, 3], 0][:rank],
        "ElementSpacing": [*volume.spacing, 1][:rank],
        **legend.as_keys(),
        **({voxels.FRAMES_KEY: True} if volume.fourth_axis == "frames" else {}),
        "DimSize": [*volume.shape, len(arrays)][:rank],
        **({"ElementNumberOfChannels": len(arrays)} if channels else {}),
        "ElementType": next(name for name, code in _TYPES.items() if code == arrays[0].dtype.str[1:]),
        "ElementDataFile": detached[0] if detached else "LOCAL",
    }
    header = "".join(f"{key} = {' '.join(map(str, np.ravel(value)))}\n" for key, value in fields.items()).encode()
    voxels.write_parts(path, header, *([] if detached else packed))
    if detached:
        voxels.write_parts(detached[1], *packed)
