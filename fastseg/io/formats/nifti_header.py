"""What a NIfTI header, as nibabel holds it, means for a Volume, and the header that a Volume gets."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastseg.core import lean_imports
from fastseg.core.volume import FourthAxis, Grid, Volume
from fastseg.io.formats import caret
from fastseg.io.legend import NO_LEGEND, Legend
from fastseg.io.source import Source

if TYPE_CHECKING:
    from nibabel import Nifti1Header

_QUATERNION = ("quatern_b", "quatern_c", "quatern_d")
# Only these fields pass from an input to an output. Free text may name a patient.
_GEOMETRY = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", *_QUATERNION),
    *("qoffset_x", "qoffset_y", "qoffset_z", "srow_x", "srow_y", "srow_z"),
)
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # by unit code; any other means millimetres
_VECTOR, _TIME_SERIES = 1007, 2001  # intent codes


@dataclass(frozen=True, eq=False, repr=False)
class NiftiSource(Source):
    """A header's geometry fields as given, and the grids that they describe: the sform's first, then the qform's."""

    version: int
    geometry: dict[str, np.ndarray]
    placements: tuple[Grid, ...]


def source_of(header: Nifti1Header, files: tuple[Path, ...]) -> NiftiSource:
    shape = (*header.get_data_shape(), 1, 1)[:3]
    placements = tuple(Grid(shape, in_millimetres(header, affine)) for affine in _affines(header))
    geometry = {name: np.array(header[name].tolist()) for name in _GEOMETRY}
    return NiftiSource(files, 1 if header.sizeof_hdr == 348 else 2, geometry, placements)


def in_millimetres(header: Nifti1Header, affine: np.ndarray) -> np.ndarray:
    return np.diag([*[_MILLIMETRES.get(int(header["xyzt_units"]) & 7, 1.0)] * 3, 1]) @ affine


def _affines(given: Nifti1Header) -> list[np.ndarray]:
    """nibabel's own repairs would print, so the usual slips are mended here as the NIfTI library mends them."""
    header = given.copy()
    header["pixdim"][:4] = -1 if given["pixdim"][0] < 0 else 1, *(abs(size) or 1 for size in given["pixdim"][1:4])
    length = np.linalg.norm([given[name] for name in _QUATERNION])
    for name in _QUATERNION:
        header[name] = given[name] / max(length, 1)
    sform = [header.get_sform()] if header["sform_code"] > 0 else []
    qform = [header.get_qform()] if header["qform_code"] > 0 and np.isfinite(length) else []
    usable = [form for form in sform + qform if np.isfinite(form).all() and np.linalg.det(form)]
    return usable or sform + qform or [header.get_base_affine()]


def fourth_axis(header: Nifti1Header) -> FourthAxis | None:
    """The unit of time says nothing, because tools set it in every file."""
    if header["intent_code"] == _TIME_SERIES:
        return "frames"
    return "channels" if header["intent_code"] == _VECTOR or header.get_data_shape()[3:4] == (1,) else None


def legend_of(header: Nifti1Header) -> Legend:
    """Tools give the table different extension codes, so the content decides."""
    tables = (one.content for one in header.extensions if caret.ROOT.encode() in one.content[:1000])
    return next(map(caret.from_xml, tables), NO_LEGEND)


def header_for(volume: Volume, dtype: np.dtype, legend: Legend) -> Nifti1Header:
    """A volume that still lies on its NIfTI source's grid keeps both its forms."""
    nibabel, source = lean_imports.nibabel(), volume.source
    kept = isinstance(source, NiftiSource) and np.allclose(source.placements[0].affine, volume.affine)
    large = source.version == 2 if kept else max(volume.shape) >= 2**15
    header = (nibabel.Nifti2Header if large else nibabel.Nifti1Header)(endianness="<")
    header.set_data_dtype(dtype)
    header.set_slope_inter(1, 0)
    if volume.others:
        header.set_data_shape((*volume.shape, *[1] * (volume.fourth_axis == "channels"), 1 + len(volume.others)))
        header["intent_code"] = {"channels": _VECTOR, "frames": _TIME_SERIES, None: 0}[volume.fourth_axis]
    else:
        header.set_data_shape(volume.shape)
    if kept:
        for name, value in source.geometry.items():
            header[name] = value
    else:
        directions = volume.affine[:3, :3] / volume.spacing
        header.set_xyzt_units("mm")
        header.set_sform(volume.affine, "scanner")
        # A qform cannot hold shear, so a sheared grid gets only the sform.
        header.set_qform(volume.affine, int(np.allclose(directions.T @ directions, np.eye(3), atol=1e-4)))
    if legend != NO_LEGEND:
        header.extensions.append(nibabel.nifti1.Nifti1Extension(caret.EXTENSION_CODE, caret.to_xml(legend)))
    return header
