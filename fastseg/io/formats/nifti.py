"""NIfTI-1 and NIfTI-2 single files.

The header is read here because importing nibabel takes longer than segmenting a scan; the tests compare the two.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from isal import igzip

from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.io.formats import voxels
from fastseg.io.source import Source

# Field: its type and byte offset in NIfTI-1, then in NIfTI-2. Free text, which may name a patient, is left out.
_FIELDS = {
    "size": (("<i4", 0), ("<i4", 0)),
    "magic": (("S4", 344), ("S8", 4)),
    "dim": (("<8i2", 40), ("<8i8", 16)),
    "datatype": (("<i2", 70), ("<i2", 12)),
    "bitpix": (("<i2", 72), ("<i2", 14)),
    "pixdim": (("<8f4", 76), ("<8f8", 104)),
    "offset": (("<f4", 108), ("<i8", 168)),
    "scaling": (("<2f4", 112), ("<2f8", 176)),
    "units": (("u1", 123), ("<i4", 500)),
    "qform_code": (("<i2", 252), ("<i4", 344)),
    "sform_code": (("<i2", 254), ("<i4", 348)),
    "quaternion": (("<3f4", 256), ("<3f8", 352)),
    "qoffset": (("<3f4", 268), ("<3f8", 376)),
    "sform": (("<12f4", 280), ("<12f8", 400)),
}
_LAYOUTS = {
    size: np.dtype(cast(Any, {name: places[version] for name, places in _FIELDS.items()}))
    for version, size in enumerate((348, 540))
}
_MAGIC = {348: b"n+1", 540: b"n+2\0\r\n\x1a\n"}
_GEOMETRY = ("pixdim", "units", "qform_code", "sform_code", "quaternion", "qoffset", "sform")
_TYPES = {2: "u1", 4: "i2", 8: "i4", 16: "f4", 64: "f8", 256: "i1", 512: "u2", 768: "u4", 1024: "i8", 1280: "u8"}
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by unit code; any other means millimetres


@dataclass(frozen=True, eq=False, repr=False)
class NiftiSource(Source):
    """The header's size, which tells the version, and its geometry fields as given."""

    size: int
    geometry: dict[str, Any]


def read(path: Path, channel: int | None = None) -> Volume:
    with path.open("rb") as file:
        stream: Any = igzip.IGzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        header, order = parse_header(stream.read(540))
        rank = int(header["dim"][0])
        sizes = [*map(int, header["dim"][1 : rank + 1]), 1, 1][: max(rank, 3)]
        voxels.check_size(sizes)
        if header["datatype"] not in _TYPES:
            raise InputError("its voxels are colours or complex numbers, not grey values")
        dtype = np.dtype(order + _TYPES[header["datatype"]])
        count, length = math.prod(sizes[3:]), math.prod(sizes[:3]) * dtype.itemsize
        first = max(int(header["offset"]), int(header["size"]) + 4)
        stream.seek(first + voxels.choose_channel(count, channel) * length)
        array = voxels.read_voxels(stream, sizes[:3], dtype)
        stream.seek(first + count * length)
        stream.read(1)  # reaching the end is what checks gzip's checksum
    slope, intercept = header["scaling"]
    if np.isfinite(slope) and slope:
        array = voxels.rescaled(array, slope, intercept if np.isfinite(intercept) else 0)
    source = source_of(header, (path.absolute(),))
    oriented = header["sform_code"] > 0 or header["qform_code"] > 0
    notes = () if oriented else ("the header gives no orientation, so the axes are taken to run left, forward and up",)
    return Volume(array, _affine(source.geometry, array.shape), source, notes)


def parse_header(block: bytes) -> tuple[Any, str]:
    """The header's fields and its byte order."""
    for size, layout in _LAYOUTS.items():
        for order in "<>":
            if block[:4] == np.array(size, f"{order}i4").tobytes():
                if len(block) < size:
                    raise EOFError
                header = np.frombuffer(block, layout.newbyteorder(order), 1)[0]
                if header["magic"][:3] == _MAGIC[size][:3] and 1 <= header["dim"][0] <= 7:
                    return header, order
    raise InputError("not a NIfTI file")


def source_of(header: Any, files: tuple[Path, ...]) -> NiftiSource:
    return NiftiSource(files, int(header["size"]), {name: header[name].tolist() for name in _GEOMETRY})


def millimetres(units: int) -> np.ndarray:
    """The affine that turns the header's unit of length into millimetres."""
    return np.diag([*[_MILLIMETRES.get(units & 7, 1.0)] * 3, 1])


def _affine(geometry: dict[str, Any], shape: tuple[int, ...]) -> np.ndarray:
    affine = np.eye(4)
    spacing = np.array([abs(size) or 1.0 for size in geometry["pixdim"][1:4]])
    if geometry["sform_code"] > 0:
        affine[:3] = np.reshape(geometry["sform"], (3, 4))
    elif geometry["qform_code"] > 0:
        spacing[2] *= -1 if geometry["pixdim"][0] < 0 else 1
        affine[:3, :3], affine[:3, 3] = _rotation(np.array(geometry["quaternion"])) * spacing, geometry["qoffset"]
    else:
        spacing[0] *= -1
        affine[:3, :3], affine[:3, 3] = np.diag(spacing), -spacing * (np.array(shape) - 1) / 2
    return millimetres(geometry["units"]) @ affine


def _rotation(vector: np.ndarray) -> np.ndarray:
    """The rotation of a unit quaternion, given without its real part."""
    rest = 1 - vector @ vector
    real = math.sqrt(rest) if rest > 3e-7 else 0.0  # below this it is rounding in float32
    cross = np.cross(np.eye(3), vector)
    return np.eye(3) + 2 * (real * cross + cross @ cross) / (real**2 + vector @ vector)


def _geometry(volume: Volume) -> dict[str, Any]:
    """Header fields for an affine. A qform cannot hold shear, so a sheared grid gets only the sform."""
    turn = volume.affine[:3, :3] / volume.spacing
    handedness = np.sign(np.linalg.det(turn))
    turn[:, 2] *= handedness
    # The quaternion is the leading eigenvector of this matrix (Bar-Itzhack 2000).
    matrix = np.full((4, 4), np.trace(turn))
    matrix[:3, :3] = turn + turn.T - np.trace(turn) * np.eye(3)
    matrix[3, :3] = matrix[:3, 3] = (turn - turn.T)[[2, 0, 1], [1, 2, 0]]
    quaternion = np.linalg.eigh(matrix)[1][:, -1]
    return {
        "pixdim": [handedness, *volume.spacing, 1, 1, 1, 1],
        "units": 2,
        "qform_code": int(np.allclose(turn.T @ turn, np.eye(3), atol=1e-4)),
        "sform_code": 1,
        "quaternion": quaternion[:3] * math.copysign(1, quaternion[3]),
        "qoffset": volume.affine[:3, 3],
        "sform": volume.affine[:3].ravel(),
    }


def header_bytes(volume: Volume, dtype: np.dtype) -> bytes:
    """All that precedes the voxels. A volume that still lies on its NIfTI source's grid keeps both its forms."""
    source = volume.source
    if isinstance(source, NiftiSource) and np.allclose(_affine(source.geometry, volume.shape), volume.affine):
        size, geometry = source.size, source.geometry
    else:
        size, geometry = 348 if max(volume.shape) < 2**15 else 540, _geometry(volume)
    block = bytearray(size + 4)
    header = np.frombuffer(block, _LAYOUTS[size], 1)
    fields = {"size": size, "magic": _MAGIC[size], "dim": [3, *volume.shape, 1, 1, 1, 1], "offset": len(block)}
    datatype = next(code for code, name in _TYPES.items() if name == dtype.str[1:])
    for name, value in {**fields, **geometry, "datatype": datatype, "bitpix": 8 * dtype.itemsize}.items():
        header[name] = value
    header["scaling"] = 1, 0
    return bytes(block)


def write(volume: Volume, path: Path) -> None:
    array = voxels.storable(volume.array)
    header = header_bytes(volume, array.dtype)
    if path.suffix.lower() == ".gz":
        voxels.write_parts(path, *voxels.deflated(array, voxels.GZIP, header))
    else:
        voxels.write_parts(path, header, *voxels.voxel_chunks(array))
