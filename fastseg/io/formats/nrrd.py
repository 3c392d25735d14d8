"""NRRD, attached or detached."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import igzip

from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.io.formats import voxels
from fastseg.io.source import FLIP_LPS, Source

_BYTES = {"char": 1, "8": 1, "short": 2, "16": 2, "long": 8, "64": 8, "double": 8, "int": 4, "float": 4}  # first match
_UNUSUAL = {"datafile", "lineskip", "byteskip"}
_MILLIMETRES = {"m": 1000.0, "cm": 10.0, "um": 0.001, "µm": 0.001, "micron": 0.001, "microns": 0.001}


def _read_header(file: BinaryIO) -> dict[str, Any]:
    import nrrd

    if file.read(4) != b"NRRD":
        raise InputError("not an NRRD file")
    file.seek(0)
    # pynrrd drops non-ASCII characters from lines that it decodes itself.
    return dict(nrrd.read_header(line.decode(errors="replace") for line in iter(file.readline, b"")))


def read_header(path: Path) -> dict[str, Any]:
    with path.open("rb") as file:
        return _read_header(file)


def data_file(path: Path) -> Path:
    header = read_header(path)
    data = path.parent / header.get("data file", header.get("datafile", path.name))
    if not data.is_file():
        raise InputError(f"its voxels should be in the single file {data.name}, which is missing")
    return data


def _read_array(header: dict[str, Any], file: BinaryIO, path: Path) -> np.ndarray:
    """The usual layout, gzip right after the header, is streamed: pynrrd takes twice the memory and far longer."""
    if header["encoding"] not in ("gzip", "gz") or _UNUSUAL & {key.replace(" ", "") for key in header}:
        import nrrd

        return nrrd.read_data(header, file, str(path))
    name, order = header["type"], ">" if header.get("endian") == "big" else "<"
    size = next(size for word, size in _BYTES.items() if word in name)
    kind = "f" if name in ("float", "double") else "u" if name.startswith("u") else "i"
    stream = igzip.IGzipFile(fileobj=file)
    array = voxels.read_voxels(stream, header["sizes"].tolist(), np.dtype(f"{order}{kind}{size}"))
    if stream.read(1):  # reaching the end is what checks gzip's checksum
        raise InputError("it holds more voxels than its header says")
    return array


def read_layers(path: Path) -> list[Volume]:
    """Each 3D volume of the file."""
    source = Source((path.absolute(), data_file(path).absolute()))
    with path.open("rb") as file:
        header = _read_header(file)
        voxels.check_size(header["sizes"].tolist())
        array = _read_array(header, file, path)
    axes, affine = _geometry(header)
    array = np.moveaxis(array.astype(array.dtype.newbyteorder("="), copy=False), axes, range(len(axes)))
    shape = (*array.shape[: len(axes)], 1, 1)[:3]
    array = array.reshape(*shape, array.size // math.prod(shape))
    return [Volume(array[..., layer], affine, source) for layer in range(array.shape[3])]


def read(path: Path, channel: int | None = None) -> Volume:
    layers = read_layers(path)
    return layers[voxels.choose_channel(len(layers), channel)]


def _geometry(header: dict[str, Any]) -> tuple[list[int], np.ndarray]:
    """The array axes that run through space, and their affine."""
    rank = len(header["sizes"])
    if "space directions" in header:
        steps = np.asarray(header["space directions"], float)
        axes = [axis for axis in range(rank) if np.isfinite(steps[axis]).all()][:3]
        steps = steps[axes, :3]
    else:
        kinds = header.get("kinds", ["domain"] * rank)
        axes = [axis for axis in range(rank) if kinds[axis] in ("domain", "space", "???", "none")][:3]
        steps = np.diag(np.nan_to_num(header.get("spacings", np.ones(rank))[axes], nan=1.0))
    affine, origin = np.eye(4), np.asarray(header.get("space origin", np.zeros(3)), float)[:3]
    affine[: steps.shape[1], : len(axes)], affine[: len(origin), 3] = steps.T, origin
    if len(axes) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    space = header.get("space", "LPS").lower()
    initials = "".join(word[0] for word in space.split("-")) if "-" in space else space
    signs = {"ras": [1, 1, 1], "las": [-1, 1, 1]}.get(initials[:3], [-1, -1, 1])
    unit = _MILLIMETRES.get(header.get("space units", ["mm"])[0], 1.0)
    return axes, np.diag([*np.multiply(signs, unit), 1]) @ affine


def write_array(array: np.ndarray, affine: np.ndarray, path: Path, fields: Mapping[str, object]) -> None:
    """Write a 3D array, or a 4D one whose first axis lists layers. pynrrd's writer cannot hold accented names."""
    array, layered = voxels.storable(array), array.ndim - 3
    *steps, origin = (f"({','.join(map(str, column))})" for column in (FLIP_LPS @ affine)[:3].T)
    lines = [
        "NRRD0004",
        f"type: { {'float32': 'float', 'float64': 'double'}.get(array.dtype.name, array.dtype.name) }",
        f"dimension: {array.ndim}",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, array.shape))}",
        f"space directions: {'none ' * layered}{' '.join(steps)}",
        f"kinds: {'list ' * layered}domain domain domain",
        "endian: little",
        "encoding: gzip",
        f"space origin: {origin}",
        *(f"{key}:={' '.join(str(value).splitlines())}" for key, value in fields.items()),
    ]
    voxels.write_parts(path, "\n".join([*lines, "\n"]).encode(errors="replace"), *voxels.deflated(array, voxels.GZIP))


def write(volume: Volume, path: Path) -> None:
    write_array(volume.array, volume.affine, path, {})
