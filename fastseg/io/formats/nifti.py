"""NIfTI-1 and NIfTI-2, as one file or as a `.hdr` and `.img` pair, and the Analyze pairs that came before them.

nibabel reads and writes the header. The voxels are streamed through isal, which is faster and makes no second copy.
"""

from __future__ import annotations

import io
import math
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

import numpy as np

from fastseg.core import lean_imports
from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.io.formats import nifti_header, voxels
from fastseg.io.legend import NO_LEGEND, Legend
from fastseg.io.source import Source
from fastseg.io.suffixes import pair_of

if TYPE_CHECKING:
    from nibabel import Nifti1Header

_UNORIENTED = "the header gives no orientation, so the axes are taken to run left, forward and up"


def files_of(path: Path) -> list[Path]:
    """The header's file, then the voxels' file if that is another."""
    pair = pair_of(path)
    for part, file in zip(("header", "voxels"), pair, strict=False):
        if not file.is_file():
            raise InputError(f"its {part} should be in {file.name}, which is missing")
    return list(pair) or [path]


def read(path: Path, channel: int | None = None) -> Volume:
    files = files_of(path)
    with files[0].open("rb") as file:
        header = _read_header(_unzipped(file), paired=len(files) > 1)
    sizes = [*map(int, header["dim"][1 : header["dim"][0] + 1]), 1, 1][: max(header["dim"][0], 3)]
    voxels.check_size(sizes)
    dtype, count = header.get_data_dtype(), math.prod(sizes[3:])
    if dtype.kind not in "iuf":
        raise InputError("its voxels are colours or complex numbers, not grey values")
    wanted, length = voxels.wanted_volumes(count, channel), math.prod(sizes[:3]) * dtype.itemsize
    first = max(header.get_data_offset(), header.single_vox_offset if len(files) == 1 else 0)
    with files[-1].open("rb") as file:
        # The voxels of a pair have no header, so they may begin as gzip does by chance.
        stream = _unzipped(file) if len(files) == 1 or files[1].suffix.lower() == ".gz" else file
        stream.seek(first + wanted.start * length)
        array = voxels.read_voxels(stream, [*sizes[:3], len(wanted)], dtype)
        stream.seek(first + count * length)
        stream.read(1)  # reaching the end is what checks gzip's checksum
    slope, intercept = float(header["scl_slope"]), float(header["scl_inter"])
    if np.isfinite(slope) and slope:
        array = voxels.rescaled(array, slope, intercept if np.isfinite(intercept) else 0)
    paths, picked = tuple(file.absolute() for file in files), channel if count > 1 else None
    if _is_analyze(header):  # SPM keeps an origin in the header, or an affine in a .mat file beside it
        affine = lean_imports.nibabel().Spm2AnalyzeImage.from_filename(files[0]).affine
        return Volume(array, affine, Source(paths), (_UNORIENTED,), channel=picked)
    source = nifti_header.source_of(header, paths)
    notes = () if header["sform_code"] > 0 or header["qform_code"] > 0 else (_UNORIENTED,)
    axis = nifti_header.fourth_axis(header) if len(wanted) > 1 else None
    return Volume(array, source.placements[0].affine, source, notes, fourth_axis=axis, channel=picked)


def read_legend(path: Path) -> Legend:
    files = files_of(path)
    with files[0].open("rb") as file:
        kind = type(_read_header(_unzipped(file), paired=len(files) > 1))
    with files[0].open("rb") as file:
        try:
            header = kind.from_fileobj(_unzipped(file), check=False)
        except lean_imports.nibabel().spatialimages.HeaderDataError:  # some tools flag an extension and write none
            return NO_LEGEND
    return nifti_header.legend_of(header)


def _unzipped(file: io.BufferedReader) -> BinaryIO:
    return voxels.gunzipped(file) if file.peek(2)[:2] == b"\x1f\x8b" else file


def _read_header(stream: BinaryIO, *, paired: bool) -> Nifti1Header:
    """Without its extensions. An Analyze header is read as NIfTI-1, which kept its sizes, type and scaling."""
    nibabel, block = lean_imports.nibabel(), stream.read(540)
    single = nibabel.Nifti1Header, nibabel.Nifti2Header
    for kind in (nibabel.nifti1.Nifti1PairHeader, nibabel.nifti2.Nifti2PairHeader) if paired else single:
        if kind.sizeof_hdr in (int.from_bytes(block[:4], "little"), int.from_bytes(block[:4], "big")):
            if len(block) < kind.sizeof_hdr:
                raise EOFError
            header = kind(block[: kind.sizeof_hdr], check=False)
            if (paired or not _is_analyze(header)) and 1 <= header["dim"][0] <= 7:
                return header
    raise InputError("not a NIfTI or Analyze header" if paired else "not a NIfTI file")


def _is_analyze(header: Nifti1Header) -> bool:
    return header["magic"].item() not in (header.single_magic, header.pair_magic)


def write(volume: Volume, path: Path, legend: Legend = NO_LEGEND) -> None:
    arrays, header = voxels.storable_volumes(volume), io.BytesIO()
    nifti_header.header_for(volume, arrays[0].dtype, legend).write_to(header)
    if path.suffix.lower() == ".gz":
        voxels.write_parts(path, *voxels.deflated(arrays, voxels.GZIP, header.getvalue()))
    else:
        voxels.write_parts(path, header.getvalue(), *voxels.voxel_chunks(arrays))
