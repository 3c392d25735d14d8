"""Reading an image from any file, folder or object."""

from __future__ import annotations

import os
from contextlib import suppress
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from fastseg.core.arguments import as_path, check_type, check_whole, refuse_type
from fastseg.core.errors import InputError
from fastseg.core.types import ImageLike
from fastseg.core.volume import Volume
from fastseg.io import convert, folders
from fastseg.io.formats import metaimage, nifti, nrrd
from fastseg.io.names import listed
from fastseg.io.source import PathLike, reading
from fastseg.io.suffixes import format_of, suffix_of

VOLUME_MODULES = {"nifti": nifti, "nrrd": nrrd, "seg.nrrd": nrrd, "metaimage": metaimage}
"""Each has `read(path, channel)`, `read_legend(path)`, `files_of(path)` and `write(volume, path, legend)`."""


def read_image(path: PathLike, *, series: str | int | None = None, channel: int | None = None) -> Volume:
    """Read NIfTI, Analyze, NRRD, MetaImage, a DICOM file or a folder that holds a DICOM series.

    Parameters
    ----------
    path : path
        The file or folder.
    series : str or int, optional
        The number, description or UID of one of a folder's series.
    channel : int, optional
        Which volume to read, from 0, of a 4D file or of a series with several phases or echoes. By default all.

    Returns
    -------
    Volume
        In the file's own axis order. Volumes after the first are in `others`.

    Raises
    ------
    InputError
        If the file is missing, damaged or ambiguous. The message names the file and the cause.
    """
    path = as_path(path)
    check_series(series)
    check_whole(channel, "channel", 0)
    with reading(path, "readable image"):
        if folders.is_volume_file(path):
            return VOLUME_MODULES[str(format_of(path))].read(path, channel)
        if not path.is_dir() and not folders.is_dicom_file(path):
            raise InputError("not a NIfTI, NRRD, MetaImage or DICOM file")
        if path.is_dir() and not any(map(folders.is_dicom_file, folders.walk(path))):
            files = listed(file.name for file in folders.volume_files(path))
            raise InputError(f"name the image in this folder: {files}" if files else "it holds no DICOM image")
        from fastseg.io.dicom.series import read_series

        return read_series(path, series, channel)


def check_series(series: object) -> None:
    check_type(series, str | Integral | None, "series", "a series' number, description or UID")


def as_volume(image: ImageLike, affine: ArrayLike | None = None) -> Volume:
    """Take an image in any form that fastseg accepts. Arrays are shared, not copied.

    Parameters
    ----------
    image : Volume, path, nibabel or SimpleITK image, or ndarray
        An array is (i, j, k), or (i, j, k, n) for several channels or frames.
    affine : array_like, optional
        (4, 4), from voxel index to RAS millimetres. An array needs it, and nothing else takes it.

    Returns
    -------
    Volume

    Raises
    ------
    InputError
        If `image` is none of these, or cannot be read.
    """
    if isinstance(image, np.ndarray):
        if affine is None:
            raise InputError("an array needs an affine from voxel index to RAS mm: pass Volume(array, affine)")
        return Volume(image, np.asarray(affine))
    if affine is not None:
        raise InputError("an affine goes only with a bare array; this image has its own")
    if isinstance(image, Volume):
        return image
    if isinstance(image, str | os.PathLike):
        return read_image(image)
    wanted = "a Volume, a path, or a nibabel or SimpleITK image"
    return (convert.from_object(image) or refuse_type(image, "image", wanted))[0]


def input_files(path: PathLike) -> list[Path]:
    """Every file that reading `path` touches. A header that cannot be read stands for itself alone."""
    path = as_path(path)
    if path.is_dir():
        return list(folders.walk(path))
    if folders.is_volume_file(path) and not suffix_of(path).endswith((".nrrd", ".mha")):
        with suppress(InputError), reading(path):
            return list(dict.fromkeys([path, *VOLUME_MODULES[str(format_of(path))].files_of(path)]))
    return [path]
