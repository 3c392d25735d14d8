"""An NRRD header in any spelling that the format allows, and the geometry that it describes."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from fastseg.core.errors import InputError
from fastseg.io.formats import data_files
from fastseg.io.names import spelt

_LOWER_CASE = ("type", "endian", "encoding", "space", "kinds", "centerings", "space directions", "space origin")
_USED = (*_LOWER_CASE, "dimension", "sizes", "spacings", "axis mins", "axis maxs", "units", "space units")
_FIELDS = {name.replace(" ", ""): name for name in (*_USED, "data file", "line skip", "byte skip")}
_FIELDS["centers"] = "centerings"
_UNUSED = re.compile(r"content|number|blocksize|thicknesses|labels|(old)?m(in|ax)|sampleunits|spacedimension|meas.*")

_LPS = (-1, -1, 1)
_SIGNS_TO_RAS = {
    **dict.fromkeys(["ras", "rightanteriorsuperior"], (1, 1, 1)),
    **dict.fromkeys(["las", "leftanteriorsuperior"], (-1, 1, 1)),
    **dict.fromkeys(["lps", "leftposteriorsuperior"], _LPS),
    **dict.fromkeys(["scannerxyz", "3drighthanded", "3dlefthanded"], _LPS),  # not anatomical; as ITK takes them
}
_MILLIMETRES = {
    **{"": 1.0, "mm": 1.0, "millimeter": 1.0, "m": 1000.0, "meter": 1000.0, "cm": 10.0, "centimeter": 10.0},
    **dict.fromkeys(["um", "µm", "μm", "micron", "micrometer"], 0.001),
    **dict.fromkeys(["nm", "nanometer"], 1e-6),
}


@dataclass(frozen=True)
class NrrdHeader:
    """The format's own `fields`, as pynrrd parses them, and the writer's free `keys`."""

    fields: Mapping[str, Any]
    keys: Mapping[str, str]


def read_header(file: BinaryIO) -> NrrdHeader:
    """Leaves the file at the voxels, or at a list of data files.

    pynrrd knows one spelling of each name and drops non-ASCII text, so it is given tidied fields and no keys.
    """
    import nrrd

    if not (magic := file.readline(16)).startswith(b"NRRD"):
        raise InputError("not an NRRD file")
    fields, keys = {}, {}
    while line := file.readline(2**24).decode(errors="replace").strip():
        if line.startswith("#"):
            continue
        if pair := re.fullmatch(r"((?:(?!: ).)*?):=(.*)", line):
            keys[pair[1].strip()] = re.sub(r"\\([\\n])", lambda m: m[1].replace("n", "\n"), pair[2].strip())
            continue
        given, colon, value = (part.strip() for part in line.partition(":"))
        if not colon:
            raise InputError("its header is damaged or cut short")
        if not _UNUSED.fullmatch(name := given.lower().replace(" ", "")):
            name = spelt(_FIELDS, name, "header field", given)
            if name in fields:
                raise InputError(f"its header gives {name} twice")
            fields[name] = _tidied(value) if name in _LOWER_CASE else value
            if name == "data file" and data_files.is_list(value):
                break
    if not {"type", "sizes", "encoding"} <= set(fields):
        raise InputError("its header is cut short: it needs a type, sizes and an encoding")
    return NrrdHeader(nrrd.read_header([magic.decode(), *(f"{name}: {text}" for name, text in fields.items())]), keys)


def _tidied(value: str) -> str:
    """In lower case, with single spaces between vectors and none inside them."""
    return " ".join(re.sub(r"\(.*?\)", lambda vector: f" {''.join(vector[0].split())} ", value.lower()).split())


def geometry(fields: Mapping[str, Any]) -> tuple[list[int], np.ndarray]:
    """The array axes that run through space, and their affine."""
    rank = len(fields["sizes"])
    if "space directions" in fields:
        steps = np.asarray(fields["space directions"], float)
        axes = [axis for axis in range(rank) if np.isfinite(steps[axis]).all() and not steps[axis, 3:].any()][:3]
        steps, origin, units = steps[axes, :3], np.zeros(3), fields.get("space units", [])[:3]
    else:
        kinds = fields.get("kinds", ["domain"] * rank)
        axes = [axis for axis in range(rank) if kinds[axis] in ("domain", "space", "???", "none")][:3]
        steps, origin = _from_axis_fields(fields, axes)
        units = [fields["units"][axis] for axis in axes] if "units" in fields else fields.get("space units", [])[:3]
    affine, origin = np.eye(4), np.asarray(fields.get("space origin", origin), float)[:3]
    affine[: steps.shape[1], : len(axes)], affine[: len(origin), 3] = steps.T, origin
    if len(axes) == 2:
        normal = np.cross(affine[:3, 0], affine[:3, 1])
        affine[:3, 2] = normal / np.linalg.norm(normal)
    space = fields.get("space", "lps")
    signs = spelt(_SIGNS_TO_RAS, re.sub(r"[\s_-]|time$|(?<=^...)t$", "", space), "space", space)
    scales = [spelt(_MILLIMETRES, unit.lower().replace("tre", "ter").removesuffix("s"), "unit", unit) for unit in units]
    return axes, np.diag([*np.multiply(signs, [*scales, 1, 1, 1][:3]), 1]) @ affine


def _from_axis_fields(fields: Mapping[str, Any], axes: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The steps and origin of a file from before `space directions`. A cell's minimum is its edge, not its centre."""
    rank = len(fields["sizes"])
    spacings, low, high = (
        np.asarray(fields.get(name, [np.nan] * rank), float)[axes] for name in ("spacings", "axis mins", "axis maxs")
    )
    centerings, is_node = fields.get("centerings", ["cell"] * rank), {"node": 1, "cell": 0, "???": 0, "none": 0}
    nodes = np.array([spelt(is_node, centerings[axis], "centering") for axis in axes])
    spanned = np.nan_to_num((high - low) / np.maximum(fields["sizes"][axes] - nodes, 1), nan=1.0)
    spacings = np.where(np.isnan(spacings), spanned, spacings)
    return np.diag(spacings), np.nan_to_num(low + (1 - nodes) * spacings / 2)
