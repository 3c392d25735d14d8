"""NRRD, attached or detached. The voxels are streamed, which takes half of pynrrd's memory and far less time."""

from __future__ import annotations

import bz2
import io
import math
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import BinaryIO, cast

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.volume import FourthAxis, Volume
from fastseg.io.formats import data_files, nrrd_header, voxels
from fastseg.io.formats.nrrd_header import NrrdHeader
from fastseg.io.legend import NO_LEGEND, Legend
from fastseg.io.names import one_line, spelt
from fastseg.io.source import FLIP_LPS, Source

_SPELLINGS = {
    "i1": "int8,int8_t,signed char",
    "u1": "uint8,uint8_t,unsigned char,uchar",
    "i2": "int16,int16_t,short,short int,signed short,signed short int",
    "u2": "uint16,uint16_t,ushort,unsigned short,unsigned short int",
    "i4": "int32,int32_t,int,signed int",
    "u4": "uint32,uint32_t,uint,unsigned int",
    "i8": "int64,int64_t,longlong,long long,long long int,signed long long,signed long long int",
    "u8": "uint64,uint64_t,ulonglong,unsigned long long,unsigned long long int",
    "f4": "float",
    "f8": "double",
}
_TYPES = {name: code for code, names in _SPELLINGS.items() for name in names.split(",")}
_ENCODINGS = {name: name for name in ("raw", "gzip", "bzip2", "hex", "text")}
_ENCODINGS |= {"gz": "gzip", "bz2": "bzip2", "txt": "text", "ascii": "text"}


def read_header(path: Path) -> NrrdHeader:
    with path.open("rb") as file:
        return nrrd_header.read_header(file)


def read_legend(path: Path) -> Legend:
    return Legend.from_keys(read_header(path).keys)


def files_of(path: Path) -> list[Path]:
    """The header's file, then any others that hold its voxels."""
    return [path, *_opened(path)[1]]


def _opened(path: Path) -> tuple[NrrdHeader, list[Path], int]:
    """The header, its data files, and where attached voxels begin."""
    with path.open("rb") as file:
        header = nrrd_header.read_header(file)
        if "data file" in header.fields:
            return header, data_files.named_files(path, header.fields["data file"], file), 0
        return header, [], file.tell()


def read(path: Path, channel: int | None = None) -> Volume:
    header, files, start = _opened(path)
    sizes = header.fields["sizes"].tolist()
    voxels.check_size(sizes)
    if header.fields.get("dimension", len(sizes)) != len(sizes):
        raise InputError("its header's dimension and sizes disagree")
    axes, affine = nrrd_header.geometry(header.fields)
    array = data_files.read_parts(files if not start else [path], sizes, partial(_read_part, header, start))
    array = np.moveaxis(array, axes, range(len(axes)))
    shape = (*array.shape[: len(axes)], 1, 1)[:3]
    source = Source(tuple(file.absolute() for file in (path, *files)))
    array = array.reshape(*shape, array.size // math.prod(shape), order="F")
    return voxels.volume_of(array, affine, source, _fourth_axis(header), channel)


def _fourth_axis(header: NrrdHeader) -> FourthAxis | None:
    kinds = " ".join(header.fields.get("kinds", ()))
    if "time" in kinds or voxels.FRAMES_KEY in header.keys or "time" in header.fields.get("space", ""):
        return "frames"
    return "channels" if "vector" in kinds or "color" in kinds else None


def _read_part(header: NrrdHeader, start: int, path: Path, count: int) -> np.ndarray:
    fields = header.fields
    dtype, encoding = np.dtype(spelt(_TYPES, fields["type"], "type")), spelt(_ENCODINGS, fields["encoding"], "encoding")
    if dtype.itemsize > 1 and encoding != "text":
        if "endian" not in fields:
            raise InputError("its header does not give the byte order (endian)")
        dtype = np.dtype(spelt({"little": "<", "big": ">"}, fields["endian"], "endian") + dtype.str[1:])
    skip, length = fields.get("byte skip", 0), count * dtype.itemsize
    with path.open("rb") as file:
        file.seek(start)
        for _ in zip(range(fields.get("line skip", 0)), file, strict=False):
            pass
        stream: BinaryIO = file
        if encoding in ("gzip", "bzip2"):
            stream = voxels.gunzipped(file) if encoding == "gzip" else cast(BinaryIO, bz2.BZ2File(file))
            if skip < 0:  # the voxels are the last bytes, and a compressed stream cannot go back for them
                stream = io.BytesIO(stream.read())
        here = stream.tell()
        stream.seek(max(here, stream.seek(0, io.SEEK_END) - length) if skip < 0 else here + skip)
        if encoding == "text":
            return voxels.read_text(stream, count, dtype)
        if encoding == "hex":
            stream = io.BytesIO(bytes.fromhex("".join(stream.read().decode().split())))
        return voxels.read_to_end(stream, count, dtype)


def write(volume: Volume, path: Path, legend: Legend = NO_LEGEND) -> None:
    # ITK cannot read an axis of the kind "time" beside three of space, so frames are a list with a key.
    keys = legend.as_keys() | ({voxels.FRAMES_KEY: "true"} if volume.fourth_axis == "frames" else {})
    kinds = ["domain"] * 3 + ["vector" if volume.fourth_axis == "channels" else "list"] * bool(volume.others)
    write_arrays(voxels.storable_volumes(volume), kinds, volume.affine, path, keys)


def write_arrays(
    arrays: Sequence[np.ndarray], kinds: Sequence[str], affine: np.ndarray, path: Path, keys: Mapping[str, object]
) -> None:
    """Write one array, or several along a last axis. `kinds` names each axis. pynrrd's writer drops accents."""
    *steps, origin = (f"({','.join(map(str, column))})" for column in (FLIP_LPS @ affine)[:3].T)
    lines = [
        "NRRD0004",
        f"type: {_SPELLINGS[arrays[0].dtype.str[1:]].split(',')[0]}",
        f"dimension: {len(kinds)}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, (*arrays[0].shape, len(arrays))[: len(kinds)]))}",
        f"space directions: {' '.join(steps.pop(0) if kind == 'domain' else 'none' for kind in kinds)}",
        f"kinds: {' '.join(kinds)}",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *(f"{key}:=" + one_line(str(value)).replace("\\", "\\\\") for key, value in keys.items()),
    ]
    voxels.write_parts(path, "\n".join([*lines, "\n"]).encode(), *voxels.deflated(arrays, voxels.GZIP))
