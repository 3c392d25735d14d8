"""Reading an image from any file, folder or object."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.io import convert, folders
from fastseg.io.formats import metaimage, nifti, nrrd
from fastseg.io.names import listed
from fastseg.io.source import PathLike, reading
from fastseg.io.suffixes import format_of, suffix_of

VOLUME_MODULES = {"nifti": nifti, "nrrd": nrrd, "seg.nrrd": nrrd, "metaimage": metaimage}
"""Each has `read(path, channel)` and `write(volume, path)`."""


def read_image(path: PathLike, *, series: str | int | None = None, channel: int | None = None) -> Volume:
    """Read NIfTI, NRRD, MetaImage, a DICOM file or a folder that holds a DICOM series.

    `series` chooses among a folder's series by number, description or UID; `channel` among a 4D file's volumes.
    """
    path = Path(path)
    with reading(path, "readable image"):
        if folders.is_volume_file(path):
            return VOLUME_MODULES[str(format_of(path))].read(path, channel)
        if not path.is_dir() and not folders.is_dicom_file(path):
            raise InputError("not a NIfTI, NRRD, MetaImage or DICOM file")
        if path.is_dir() and not any(map(folders.is_dicom_file, folders.walk(path))):
            files = listed(file.name for file in folders.volume_files(path))
            raise InputError(f"name the image in this folder: {files}" if files else "it holds no DICOM image")
        from fastseg.io.dicom.series import read_series

        return read_series(path, series)


def as_volume(image: Any, affine: Any = None) -> Volume:
    """A Volume from a Volume, a path, a nibabel or SimpleITK image, or an array and its affine. Arrays are shared."""
    if isinstance(image, np.ndarray):
        if affine is None:
            raise InputError("an array needs an affine from voxel index to RAS mm: pass Volume(array, affine)")
        return Volume(image, affine)
    if affine is not None:
        raise InputError("an affine goes only with a bare array; this image has its own")
    if isinstance(image, Volume):
        return image
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    if hasattr(image, "dataobj"):
        return convert.from_nibabel(image)
    if hasattr(image, "GetDirection"):
        return convert.from_simpleitk(image)
    raise InputError(f"a {type(image).__name__} is no image: pass a Volume, a path, or a nibabel or SimpleITK image")


def input_files(path: PathLike) -> list[Path]:
    """Every file that reading `path` touches. A header that cannot be read stands for itself alone."""
    path = Path(path)
    if path.is_dir():
        return list(folders.walk(path))
    if suffix_of(path).endswith((".nhdr", ".mhd")):
        try:
            with reading(path):
                return list(dict.fromkeys([path, VOLUME_MODULES[str(format_of(path))].data_file(path)]))
        except InputError:
            pass
    return [path]
