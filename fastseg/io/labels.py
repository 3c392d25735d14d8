"""Reading labels and starts from any file, folder or object."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.geometry import regrid
from fastseg.io import folders
from fastseg.io.formats import markups, nrrd, slicer
from fastseg.io.images import as_volume, read_image
from fastseg.io.names import match_key, structures_named
from fastseg.io.source import PathLike, Source, reading
from fastseg.io.suffixes import case_name, format_of

MAX_STRUCTURES = 1000


def read_labels(path: PathLike, grid: Grid | None = None, names: Mapping[int, str] | None = None) -> Segmentation:
    """Read a label map, a folder of one mask a structure, `.seg.nrrd`, RTSTRUCT or DICOM SEG.

    The labels are put on `grid` if it is given. `names` names the values of a label map; in the formats that have
    names of their own, it gives matching structures these values. An RTSTRUCT needs a grid, or its series beside it.
    """
    path = Path(path)
    with reading(path, "readable label file"):
        if is_label_map(path):
            labels = _split(read_image(path), names)
        else:
            labels = _valued(_read_named(path, grid), names or {})
        return regrid.on_grid(labels, grid) if grid else labels


def as_segmentation(labels: Any, grid: Grid | None = None, names: Mapping[int, str] | None = None) -> Segmentation:
    """Like `read_labels`, also for a Segmentation, a label image, or a mapping from names to masks.

    A bare array is taken to lie on `grid`.
    """
    if isinstance(labels, str | os.PathLike):
        return read_labels(labels, grid, names)
    if not isinstance(labels, Segmentation):
        if isinstance(labels, Mapping):
            return _from_masks(labels, grid)
        bare = isinstance(labels, np.ndarray)
        if bare and grid and labels.shape != tuple(grid.shape):
            raise InputError(f"the labels have shape {labels.shape}, but the image has shape {grid.shape}")
        labels = _split(as_volume(labels, grid.affine if bare and grid else None), names)
    return regrid.on_grid(labels, grid) if grid else labels


def read_start(path: PathLike, grid: Grid) -> Volume | np.ndarray:
    """An ASM start: (n, 3) RAS points from a markups file, or else all of a file's labels as one mask on `grid`."""
    path = Path(path)
    if path.suffix.lower() in markups.SUFFIXES:
        return markups.read_points(path)
    with reading(path):
        labels = read_labels(path, None if folders.is_volume_file(path) else grid)
        # Resampling would smear or lose single slices. Slicer crops its files, and other tools reorder the axes.
        whole = sorted(labels.grid.shape) == sorted(grid.shape)
        covered = regrid.share_inside(labels.grid, grid) == 1
        if not (regrid.same_lattice(labels.grid, grid) and covered and (whole or not is_label_map(path))):
            grids = f"{regrid.grid_text(labels.grid)}, not {regrid.grid_text(grid)}"
            raise InputError(f"the start is on another grid than the image: {grids}")
        start = regrid.union(Structure("start", 1), regrid.on_grid(labels, grid).segments)
        if not start.voxels:
            raise InputError("the start is empty")
    return Segmentation(grid, (start,))["start"]


def is_label_map(path: Path) -> bool:
    """Whether the file has values but no names."""
    if not folders.is_volume_file(path):
        return False
    return "nrrd" not in str(format_of(path)) or not slicer.segment_prefixes(nrrd.read_header(path))


def _read_named(path: Path, grid: Grid | None) -> Segmentation:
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

    return read_dicom_labels(path, grid)


def _also_from(grid: Grid, files: list[Path]) -> Grid:
    return replace(grid, source=replace(grid.source or Source(()), files=tuple(file.absolute() for file in files)))


def _split(volume: Volume, names: Mapping[int, str] | None) -> Segmentation:
    array = volume.array
    highest = float(np.fmax.reduce(array, axis=None)) if array.itemsize > 1 and array.size else 0
    if highest >= 2**31 or (highest > MAX_STRUCTURES and len(np.unique(array[array > 0].round())) > MAX_STRUCTURES):
        raise InputError(f"this is an image, not a label map: it has over {MAX_STRUCTURES} values, or enormous ones")
    return Segmentation.from_labels(volume, names)


def _from_masks(masks: Mapping[str, Any], grid: Grid | None) -> Segmentation:
    """Without a grid, masks that are cropped differently go on the grid of the largest."""
    if not masks:
        raise InputError("there are no masks")
    singles = [as_segmentation(mask, grid) for mask in masks.values()]
    grid = grid or max((one.grid for one in singles), key=lambda own: math.prod(own.shape) * own.voxel_ml)
    singles = [regrid.on_grid(one, grid) for one in singles]
    segments = []
    for structure, one in zip(structures_named(list(masks)), singles, strict=True):
        if len(one) > 1:
            raise InputError(f"the mask {structure.name} has {len(one)} values; one mask a structure is expected")
        segments.append(regrid.union(structure, one.segments))
    return Segmentation(grid, tuple(segments), tuple(dict.fromkeys(note for one in singles for note in one.notes)))


def _valued(labels: Segmentation, names: Mapping[int, str]) -> Segmentation:
    """Give structures the name and value of their match in `names`; the others move out of the way."""
    known = {match_key(name): Structure(name, value) for value, name in names.items() if value}
    spare = max([0, *names, *(segment.structure.value for segment in labels.segments)])
    segments = []
    for segment in labels.segments:
        structure = known.get(match_key(segment.name), segment.structure)
        if match_key(segment.name) not in known and structure.value in names:
            spare += 1
            structure = Structure(segment.name, spare)
        segments.append(replace(segment, structure=structure))
    return replace(labels, segments=tuple(segments))
