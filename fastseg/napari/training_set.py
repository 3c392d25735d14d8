"""Adding a case to a training set, in the layout that the set has."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from fastseg import io
from fastseg.core.errors import InputError, OutputError
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.geometry.regrid import union
from fastseg.io import folders
from fastseg.io.datasets.dataset_json import read_description
from fastseg.io.names import listed, match_key, safe_file_name
from fastseg.io.writing import source_files


class CaseExistsError(OutputError):
    """The set has a case of this name, which `overwrite` would replace."""


def add_case(folder: Path, name: str, image: Volume, masks: Segmentation, *, overwrite: bool = False) -> list[Path]:
    """Write a scan and its labels into a data set. A scan that is in the set already gets only its labels.

    Parameters
    ----------
    folder : Path
        A data set. A new or empty folder gets `images/` and `labels/`.
    name : str
        The case's name in the set.
    image : Volume
        The scan, with all its channels.
    masks : Segmentation
        On the scan's grid. They take the values that the set's `dataset.json` gives their names.
    overwrite : bool
        Replace the files of a case of this name.

    Returns
    -------
    list of Path
        The files written.

    Raises
    ------
    InputError
        If `dataset.json` lacks one of the structures.
    OutputError
        If the name is taken, or a file cannot be written.
    """
    name = safe_file_name(name)
    masks, suffix = _as_the_set_has_them(folder, masks)
    if paired := _paired_folders(folder):
        images, labels = paired
        numbered = any(io.case_name(path).endswith("_0000") for path in _entries(images))
        scans = {images / f"{name}_{at:04d}.nii.gz": one for at, one in enumerate(image.channels)}
        scans, label_file = scans if numbered else {images / f"{name}.nii.gz": image}, labels / f"{name}{suffix}"
        named = re.compile(re.escape(name) + r"(_00\d\d)?" * numbered, re.IGNORECASE)
        present = [path for path in (*_entries(images), *_entries(labels)) if named.fullmatch(io.case_name(path))]
    else:
        scans, label_file = {folder / name / "image.nii.gz": image}, folder / name / f"label{suffix}"
        present = _entries(folder / name)

    sources = {place for file in source_files(image.grid) for place in (file.resolve(), file.resolve().parent)}
    others = [path for path in present if path.resolve() not in sources]
    scans = {} if len(others) < len(present) else scans
    if foreign := [path for path in others if path != label_file and path not in scans]:
        raise OutputError(f"the set has a case {name} already, in {foreign[0]}: choose another name")
    if others and not overwrite:
        raise CaseExistsError(f"the set has a case {name} already")
    written = [file for path, scan in scans.items() for file in io.write_image(scan, path, overwrite=overwrite)]
    return written + io.write_labels(masks, label_file, overwrite=overwrite)


def _entries(folder: Path) -> list[Path]:
    return list(folders.entries(folder)) if folder.is_dir() else []


def _paired_folders(folder: Path) -> tuple[Path, Path] | None:
    """The folders of images and of labels; None in a set that has a folder for each patient."""
    inner = {path.name.lower(): path for path in _entries(folder) if path.is_dir()}
    for ending in ("tr", ""):
        if images := inner.get(f"images{ending}"):
            labels = inner.get(f"labels{ending}") or inner.get(f"masks{ending}")
            return images, labels or folder / f"labels{ending.title()}"
    has_cases = inner or any(map(folders.is_volume_file, _entries(folder)))
    return None if has_cases else (folder / "images", folder / "labels")


def _as_the_set_has_them(folder: Path, masks: Segmentation) -> tuple[Segmentation, str]:
    """The masks, and the suffix of a format that holds them."""
    masks = replace(masks, origin=None)  # they are the user's labels now, which no later result may replace
    regions = read_description(folder).regions
    if not regions:
        overlap = sum(one.voxels for one in masks.segments) > union(Structure("all", 1), masks.segments).voxels
        return masks, ".seg.nrrd" if overlap else ".nii.gz"
    known = {match_key(structure.name): structure for structure in regions}
    if unknown := [one.name for one in masks.segments if one.voxels and match_key(one.name) not in known]:
        raise InputError(f"{folder / 'dataset.json'} has no label {listed(unknown)}: add it there first")
    segments = [replace(one, structure=known[match_key(one.name)]) for one in masks.segments if one.voxels]
    return replace(masks, segments=tuple(segments)), ".nii.gz"
