"""Reading labels and starts from any file, folder or object."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from pathlib import Path

import numpy as np

from fastseg.core.arguments import as_path, check_mapping, check_type, refuse_type
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.types import ImageLike, LabelsLike
from fastseg.core.volume import Grid, Volume
from fastseg.geometry import regrid
from fastseg.io import convert, folders, label_maps
from fastseg.io.formats import meshes, nrrd, points, slicer
from fastseg.io.images import VOLUME_MODULES, as_volume, read_image
from fastseg.io.legend import NO_LEGEND, Legend
from fastseg.io.names import structures_named
from fastseg.io.sidecar import sidecar_names
from fastseg.io.source import PathLike, Source, reading
from fastseg.io.suffixes import case_name, format_of

Names = Mapping[int, str]


def read_labels(path: PathLike, grid: Grid | None = None, names: Names | None = None) -> Segmentation:
    """Read a label map, a one-hot file, a folder of one mask a structure, `.seg.nrrd`, RTSTRUCT or DICOM SEG.

    Parameters
    ----------
    path : path
        The file or folder.
    grid : Grid, optional
        The image's grid, to put the labels on. An RTSTRUCT needs it, unless its series lies beside it.
    names : mapping, optional
        From label value to name. It names the values that the file does not name. A structure that the file does
        name takes the value of its match here.

    Returns
    -------
    Segmentation
        A structure that the file names but that has no voxel is empty.

    Raises
    ------
    InputError
        If the file is damaged, is a time series, or belongs to another scan.
    """
    frames = read_label_frames(path, grid, names)
    with reading(as_path(path)):
        return _only(frames)


def read_label_frames(path: PathLike, grid: Grid | None = None, names: Names | None = None) -> tuple[Segmentation, ...]:
    """Read labels that may be a time series. The arguments and errors are those of `read_labels`.

    Returns
    -------
    tuple of Segmentation
        One for each frame of a 4D mask, all with the same structures; just one for any other labels.
    """
    path = as_path(path)
    _check_arguments(grid, names)
    with reading(path, "readable label file"):
        if is_label_map(path):
            frames = label_maps.split(read_image(path), read_legend(path), names or {})
        else:
            frames = [label_maps.named(_read_named(path, grid), names or {})]
        return tuple(regrid.on_grid(frame, grid) if grid else frame for frame in frames)


def as_segmentation(labels: LabelsLike, grid: Grid | None = None, names: Names | None = None) -> Segmentation:
    """Like `read_labels`, also for a Segmentation, a label image, or a mapping from names to masks.

    A bare array is taken to lie on `grid`.
    """
    if isinstance(labels, str | os.PathLike):
        return read_labels(labels, grid, names)
    return _only(as_label_frames(labels, grid, names))


def as_label_frames(
    labels: LabelsLike, grid: Grid | None = None, names: Names | None = None
) -> tuple[Segmentation, ...]:
    """Like `read_label_frames`, for anything that `as_segmentation` takes."""
    _check_arguments(grid, names)
    if isinstance(labels, str | os.PathLike):
        return read_label_frames(labels, grid, names)
    if isinstance(labels, Segmentation):
        frames = [labels]
    elif isinstance(labels, Mapping):
        frames = [_from_masks(labels, grid)]
    else:
        frames = label_maps.split(*_label_image(labels, grid), names or {})
    return tuple(regrid.on_grid(frame, grid) if grid else frame for frame in frames)


def read_legend(path: PathLike) -> Legend:
    """Read what a label file says of itself, without its voxels.

    Parameters
    ----------
    path : path
        A file in any output format. An STL file has no room for a legend.

    Returns
    -------
    Legend
        `names` by label value, and the `origin` if a model made the labels.
    """
    path = as_path(path)
    with reading(path, "readable label file"):
        if is_label_map(path):
            legend = VOLUME_MODULES[str(format_of(path))].read_legend(path)
            return legend if legend.names else replace(legend, names=sidecar_names(path))
        if folders.is_volume_file(path):
            return slicer.read_legend(path)
        if folders.is_dicom_file(path):
            from fastseg.io.dicom.labels import read_dicom_legend

            return read_dicom_legend(path)
        return meshes.read_legend(path) if format_of(path) == "obj" else NO_LEGEND


def read_start(path: PathLike, grid: Grid) -> Volume | np.ndarray:
    """Read the start of a tube's fit.

    Parameters
    ----------
    path : path
        A file of points, or labels in any format.
    grid : Grid
        The image's grid.

    Returns
    -------
    ndarray or Volume
        Points (n, 3) in RAS millimetres, or all of the file's labels as one mask on `grid`.

    Raises
    ------
    InputError
        If the start is empty, or is a mask on other voxels than the image's.
    """
    path = as_path(path)
    check_type(grid, Grid, "grid", "an image's grid")
    if path.suffix.lower() in points.SUFFIXES:
        return points.read_points(path, grid)
    with reading(path, "readable label file"):
        labels = read_labels(path) if folders.is_volume_file(path) else _read_named(path, grid, is_start=True)
        own = regrid.placed_for(labels.grid, grid)
        # Resampling would smear or lose single slices. Slicer crops its files, and other tools reorder the axes.
        whole = sorted(own.shape) == sorted(grid.shape)
        covered = regrid.share_inside(own, grid) == 1
        if not (regrid.same_lattice(own, grid) and covered and (whole or not is_label_map(path))):
            grids = f"{regrid.grid_text(own)}, not {regrid.grid_text(grid)}"
            raise InputError(f"the start is on another grid than the image: {grids}")
        start = regrid.union(Structure("start", 1), regrid.on_grid(labels, grid).segments)
        if not start.voxels:
            raise InputError("the start is empty")
    return Segmentation(grid, (start,))["start"]


def is_label_map(path: Path) -> bool:
    """Whether the file is a plain volume, as opposed to a folder, a DICOM object or one of Slicer's segmentations."""
    if not folders.is_volume_file(path):
        return False
    return "nrrd" not in str(format_of(path)) or not slicer.structures_of(nrrd.read_header(path).keys)


def _check_arguments(grid: Grid | None, names: Names | None) -> None:
    check_type(grid, Grid | None, "grid", "an image's grid, such as image.grid")
    check_mapping(names, Integral, str, "names", "a mapping from label values to names")


def _only(frames: tuple[Segmentation, ...]) -> Segmentation:
    if len(frames) > 1:
        raise InputError(f"these labels are {len(frames)} volumes that are not one-hot: a time series, not one 3D mask")
    return frames[0]


def _label_image(labels: ImageLike, grid: Grid | None) -> tuple[Volume, Legend]:
    if isinstance(labels, np.ndarray) and grid:
        if labels.shape[:3] != tuple(grid.shape):
            raise InputError(f"the labels have shape {labels.shape}, but the image has shape {grid.shape}")
        return Volume(labels, grid.affine), NO_LEGEND
    if isinstance(labels, np.ndarray | Volume):
        return as_volume(labels), NO_LEGEND
    return convert.from_object(labels) or refuse_type(
        labels, "labels", "a path, a Segmentation, a label image or a mapping from names to masks"
    )


def _read_named(path: Path, grid: Grid | None, *, is_start: bool = False) -> Segmentation:
    if folders.is_volume_file(path):
        return slicer.read(path)
    if path.is_dir() and (files := folders.volume_files(path)):
        masks = _from_masks({case_name(file): file for file in files}, grid)
        if len(masks) < len(files):
            raise InputError("two of its masks have the same name in different formats")
        return masks if grid else replace(masks, grid=_also_from(masks.grid, files))
    if not path.is_dir() and not folders.is_dicom_file(path):
        raise InputError("not a NIfTI, NRRD, MetaImage, RTSTRUCT or DICOM SEG file")
    from fastseg.io.dicom.labels import read_dicom_labels

    return read_dicom_labels(path, grid, is_start=is_start)


def _also_from(grid: Grid, files: list[Path]) -> Grid:
    return replace(grid, source=replace(grid.source or Source(()), files=tuple(file.absolute() for file in files)))


def _from_masks(masks: Mapping[str, ImageLike], grid: Grid | None) -> Segmentation:
    """Without a grid, masks that are cropped differently go on one that covers them all."""
    check_mapping(masks, str, object, "labels", "a mapping from names to masks")
    if not masks:
        raise InputError("there are no masks")
    singles = [as_segmentation(mask, grid) for mask in masks.values()]
    grid = grid or regrid.covering([one.grid for one in singles])
    singles = [regrid.on_grid(one, grid) for one in singles]
    segments = []
    for structure, one in zip(structures_named(list(masks)), singles, strict=True):
        if (count := sum(bool(segment.inside.size) for segment in one.segments)) > 1:
            raise InputError(f"the mask {structure.name} has {count} values; one mask a structure is expected")
        segments.append(regrid.union(structure, one.segments))
    notes = tuple(dict.fromkeys(note for one in singles for note in one.notes))
    return Segmentation(grid, tuple(segments), notes, counted=True)
