"""Volumes from and to the images of nibabel and SimpleITK."""

from __future__ import annotations

from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastseg.core import lean_imports
from fastseg.core.arguments import check_type
from fastseg.core.errors import InputError
from fastseg.core.extras import require
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.io.formats import nifti_header, voxels
from fastseg.io.legend import NO_LEGEND, Legend
from fastseg.io.source import FLIP_LPS, Source, lps_affine, reading

if TYPE_CHECKING:
    from nibabel import Nifti1Image
    from nibabel.spatialimages import SpatialImage
    from SimpleITK import Image


def from_object(image: object) -> tuple[Volume, Legend] | None:
    """The volume and the names of labels in an image of either library; None for any other object."""
    packages = {kind.__module__.partition(".")[0] for kind in type(image).__mro__}  # this imports neither
    if "nibabel" in packages and isinstance(image, lean_imports.nibabel().spatialimages.SpatialImage):
        return _from_nibabel(image)
    if "SimpleITK" in packages and isinstance(image, require("SimpleITK", "itk").Image):
        return _from_simpleitk(image)
    return None


def _from_nibabel(image: SpatialImage) -> tuple[Volume, Legend]:
    voxels.check_size(image.shape)
    files = tuple(Path(holder.filename).absolute() for holder in image.file_map.values() if holder.filename)
    with reading(files[0], "readable image") if files and not image.in_memory else nullcontext():
        array = np.asarray(image.dataobj).reshape((*(*image.shape, 1, 1)[:3], -1), order="F")
    header = image.header
    affine = header.get_best_affine() if image.affine is None else image.affine
    if not isinstance(header, lean_imports.nibabel().Nifti1Header):
        return Volume(array, affine, Source(files)), NO_LEGEND
    affine, source = nifti_header.in_millimetres(header, affine), nifti_header.source_of(header, files)
    volume = voxels.volume_of(array, affine, source, nifti_header.fourth_axis(header), None)
    return volume, nifti_header.legend_of(header)


def _from_simpleitk(image: Image) -> tuple[Volume, Legend]:
    rank, components = image.GetDimension(), image.GetNumberOfComponentsPerPixel()
    if rank != 3 and (rank, components) != (4, 1):
        raise InputError("a SimpleITK image must be 3D, or 4D with one value a voxel")
    steps = (np.reshape(image.GetDirection(), (rank, rank)) * image.GetSpacing()).T
    array, affine = (
        require("SimpleITK", "itk").GetArrayFromImage(image).T,
        lps_affine(steps[:3, :3], image.GetOrigin()[:3]),
    )
    legend = Legend.from_keys({key: image.GetMetaData(key) for key in image.GetMetaDataKeys()})
    if components > 1:
        return Volume(np.moveaxis(array, 0, 3), affine, fourth_axis="channels"), legend
    return Volume(array, affine), legend


def to_nibabel(volume: Volume | Segmentation) -> Nifti1Image:
    """Convert to a nibabel image, with the header that fastseg would write.

    Parameters
    ----------
    volume : Volume or Segmentation
        A Segmentation becomes a label map that carries its structures' names.

    Returns
    -------
    nibabel.Nifti1Image
        It shares a 3D array where the type allows.
    """
    volume, legend = _with_legend(volume)
    nibabel, array = lean_imports.nibabel(), voxels.storable(np.asarray(volume))
    header = nifti_header.header_for(volume, array.dtype, legend)
    kind = nibabel.Nifti2Image if isinstance(header, nibabel.Nifti2Header) else nibabel.Nifti1Image
    return kind(array.reshape(header.get_data_shape()), header.get_best_affine(), header)


def to_simpleitk(volume: Volume | Segmentation) -> Image:
    """Convert to a SimpleITK image. This needs the extra `itk`.

    Parameters
    ----------
    volume : Volume or Segmentation
        A Segmentation becomes a label map with its structures' names as metadata.

    Returns
    -------
    SimpleITK.Image
        A copy. Channels become a vector in each voxel, and other volumes a fourth axis.
    """
    volume, legend = _with_legend(volume)
    sitk, affine = require("SimpleITK", "itk"), FLIP_LPS @ volume.affine
    images = [sitk.GetImageFromArray(array.T) for array in voxels.storable_volumes(volume)]
    for image in images:
        image.SetOrigin(affine[:3, 3].tolist())
        image.SetSpacing(volume.spacing.tolist())
        image.SetDirection((affine[:3, :3] / volume.spacing).ravel().tolist())
    if volume.others:
        image = sitk.Compose(images) if volume.fourth_axis == "channels" else sitk.JoinSeries(images)
    for key, text in legend.as_keys().items():
        image.SetMetaData(key, text)
    return image


def _with_legend(volume: Volume | Segmentation) -> tuple[Volume, Legend]:
    check_type(volume, Volume | Segmentation, "volume", "a Volume or a Segmentation")
    return (volume, NO_LEGEND) if isinstance(volume, Volume) else (volume.labels, Legend.of([volume]))
