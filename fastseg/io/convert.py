"""Volumes from and to the images of nibabel and SimpleITK."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.extras import require
from fastseg.core.volume import Volume
from fastseg.io.formats import nifti, voxels
from fastseg.io.source import FLIP_LPS, Source, lps_affine, reading


def from_nibabel(image: Any) -> Volume:
    voxels.check_size(image.shape)
    voxels.choose_channel(int(np.prod(image.shape[3:])), None)
    files = (Path(name).absolute(),) if (name := image.get_filename()) else ()
    with reading(files[0], "readable image") if files and not image.in_memory else nullcontext():
        array = np.asarray(image.dataobj).reshape((*image.shape, 1, 1)[:3], order="F")
    affine = image.header.get_best_affine() if image.affine is None else image.affine
    if not getattr(image.header, "is_single", False):
        return Volume(array, affine, Source(files))
    source = nifti.source_of(nifti.parse_header(image.header.binaryblock)[0], files)
    return Volume(array, nifti.millimetres(source.geometry["units"]) @ affine, source)


def from_simpleitk(image: Any) -> Volume:
    if image.GetDimension() == 4 and image.GetSize()[3] == 1:
        image = image[:, :, :, 0]
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError("a SimpleITK image must be 3D, with one value a voxel")
    steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T
    return Volume(require("SimpleITK", "itk").GetArrayFromImage(image).T, lps_affine(steps, image.GetOrigin()))


def to_nibabel(volume: Volume) -> Any:
    """A NIfTI image with the header that `write_image` would write. It shares the array where the type allows."""
    import nibabel

    array = voxels.storable(volume.array)
    block = nifti.header_bytes(volume, array.dtype)[:-4]
    kind: Any = nibabel.Nifti1Image if len(block) == 348 else nibabel.Nifti2Image
    header = kind.header_class(block, check=False)
    return kind(array, header.get_best_affine(), header)


def to_simpleitk(volume: Volume) -> Any:
    image = require("SimpleITK", "itk").GetImageFromArray(voxels.storable(volume.array).T)
    affine = FLIP_LPS @ volume.affine
    image.SetOrigin(affine[:3, 3].tolist())
    image.SetSpacing(volume.spacing.tolist())
    image.SetDirection((affine[:3, :3] / volume.spacing).ravel().tolist())
    return image
