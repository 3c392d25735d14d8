"""Joining label files into one, which may be a copy of a clinic's structure set."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fastseg.core.arguments import as_path, check_mapping
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Origin, Segmentation
from fastseg.core.types import ImageLike, LabelsLike
from fastseg.core.volume import Grid
from fastseg.geometry import regrid
from fastseg.io import atomic, folders
from fastseg.io.datasets.dataset_json import label_names
from fastseg.io.images import as_volume, check_series, input_files, read_image
from fastseg.io.labels import as_segmentation, is_label_map, read_legend
from fastseg.io.legend import worst
from fastseg.io.names import is_unnamed, listed, match_key, renumbered
from fastseg.io.source import PathLike
from fastseg.io.suffixes import case_name, output_format, output_paths
from fastseg.io.writing import LABEL_MAPS, source_files, write_labels

_KIND = "label file"  # never a result, which a later run may replace


@dataclass(frozen=True, eq=False)
class _Input:
    """`title` is what messages call it. `structure_set` is its file, if it is an RTSTRUCT."""

    labels: LabelsLike
    title: str
    path: Path | None = None
    structure_set: Path | None = None


def merge(
    labels: Sequence[LabelsLike] | LabelsLike,
    output: PathLike | None = None,
    *,
    image: ImageLike | None = None,
    series: str | int | None = None,
    format: str | None = None,
    names: Mapping[str, str] | None = None,
    overwrite: bool = False,
) -> Segmentation:
    """Join labels of one scan, in any formats, and write them as one file. With a single input, this converts it.

    If the output is an RTSTRUCT and an input is one, the output is a copy of that file with the other structures added.
    Its ROIs, contours and other content stay as they are.

    Parameters
    ----------
    labels : sequence
        Label files, folders of masks, Segmentations (such as `result.masks`) or label images.
    output : path, optional
        The file to write. Without it, the labels are only returned.
    image : path or image, optional
        The scan, whose grid the output takes. RTSTRUCT and SEG need its DICOM series, unless that lies beside an
        RTSTRUCT among the inputs. By default, the grid is one that covers all the inputs.
    series : str or int, optional
        Which series of the folder `image` is the scan.
    format : str, optional
        One of `fastseg.io.FORMATS`; by default the one that the output's suffix says.
    names : mapping, optional
        From old names to new ones. Where inputs share a name, the first keeps it. `"FILE:OLD"` renames in one file.
    overwrite : bool
        Also replace a file that is not an unchanged output of this kind. An input is never replaced.

    Returns
    -------
    Segmentation
        All the structures that have voxels, each with a label value of its own. `notes` say what was left out.

    Raises
    ------
    InputError
        If names clash, or the labels do not belong to one scan.
    OutputError
        If the output may not or cannot be written. Nothing has then changed.
    """
    check_mapping(names, str, str, "names", "a mapping from old names to new ones")
    check_series(series)
    given = labels if isinstance(labels, Sequence) and not isinstance(labels, str) else [labels]
    if not (inputs := [_input(one, number) for number, one in enumerate(given, 1)]):
        raise InputError("there are no labels to merge")
    format = None if output is None else output_format(as_path(output, "output"), format)
    base = _structure_set(inputs) if format == "rtstruct" else None
    inputs.sort(key=lambda one: one is not base)
    parts = _read(inputs, _image_grid(image, series))
    parts = _renamed(inputs, parts, names or {}, base)
    merged = _joined(parts, format)
    if format in ("rtstruct", "seg"):
        _require_series(merged.grid, format)
    if output is not None:
        files = [*source_files(merged.grid), *(file for one in inputs if one.path for file in input_files(one.path))]
        if base and base.structure_set:
            from fastseg.io.dicom.rtstruct_writer import write_extended

            (path,) = output_paths(output, format)
            with atomic.replacing(path, _KIND, overwrite=overwrite, inputs=files) as temporary:
                write_extended(base.structure_set, parts[1:], temporary)
            merged = _joined([replace(parts[0], notes=()), *parts[1:]], format)  # nothing of the copy was skipped
        else:
            write_labels(merged, output, format=format, overwrite=overwrite, inputs=files, kind=_KIND)
    return merged


def _require_series(grid: Grid, format: str) -> None:
    from fastseg.io.dicom.series import dicom_source

    if dicom_source(grid) is None:
        raise InputError(
            f"the format {format} refers to a DICOM series: give its folder with --image (image= in Python)"
        )


def _input(labels: LabelsLike, number: int) -> _Input:
    if not isinstance(labels, str | os.PathLike):
        return _Input(labels, f"input {number}")
    path = as_path(labels, "labels")
    if (path.is_dir() and folders.volume_files(path)) or not any(map(folders.is_dicom_file, folders.walk(path))):
        return _Input(labels, str(path), path)
    from fastseg.io.dicom.labels import structure_set_at

    return _Input(labels, str(path), path, structure_set_at(path))


def _structure_set(inputs: list[_Input]) -> _Input | None:
    """The RTSTRUCT to copy: the first that no model made, or else the first."""
    made = {one: read_legend(one.structure_set).origin is not None for one in inputs if one.structure_set}
    return min(made, key=made.__getitem__, default=None)


def _image_grid(image: ImageLike | None, series: str | int | None) -> Grid | None:
    if isinstance(image, str | os.PathLike):
        return read_image(image, series=series).grid
    return None if image is None else as_volume(image).grid


def _read(inputs: list[_Input], grid: Grid | None) -> list[Segmentation]:
    """All on one grid. Without an image's, an RTSTRUCT's series gives it, or else the labels do."""

    def read(one: _Input, grid: Grid | None) -> Segmentation:
        names = label_names(one.path) if one.path and is_label_map(one.path) else None
        return as_segmentation(one.labels, grid, names)

    parts: dict[_Input, Segmentation] = {}
    if grid is None:
        problems = []
        for one in inputs:
            try:
                parts[one] = read(one, None)
            except InputError as error:  # an RTSTRUCT may still be read on another input's grid
                problems.append(error)
        if not parts:
            raise problems[0]
        series = [part.grid for one, part in parts.items() if one.structure_set]
        grid = series[0] if series else regrid.covering([part.grid for part in parts.values()])
    # Reading again on the grid checks the frame of reference, and places planes on the right slices.
    return [parts[one] if one in parts and parts[one].grid is grid else read(one, grid) for one in inputs]


def _renamed(
    inputs: list[_Input], parts: list[Segmentation], names: Mapping[str, str], base: _Input | None
) -> list[Segmentation]:
    """With the new names and without empty structures. The names in `base` stay, even those of ROIs with no mask."""
    parts = [replace(part, segments=tuple(one for one in part.segments if one.voxels)) for part in parts]
    kept = read_legend(base.structure_set).names.values() if base and base.structure_set else ()
    owners = {match_key(name): inputs[0] for name in kept}
    every = [*owners, *(match_key(name) for part in parts[bool(base) :] for name in part)]
    unused, seen, clashes, result = set(names), set(owners), [], parts[: bool(base)]
    for one, part in list(zip(inputs, parts, strict=True))[bool(base) :]:
        segments = []
        for segment in part.segments:
            name, key = segment.name, match_key(segment.name)
            if is_unnamed(segment.structure) and len(part) == 1 and len(parts) > 1 and one.path:
                name = case_name(one.path)  # a binary mask is named after its file
            old = _rule_for(
                one, {key, match_key(name)}, names, first_of_several=every.count(key) > 1 and key not in seen
            )
            name = name if old is None else names[old]
            unused -= {old}
            seen.add(key)
            if (earlier := owners.get(match_key(name))) is not None:
                clashes.append(f"{name} is in both {earlier.title} and {one.title}")
            owners[match_key(name)] = one
            segments.append(replace(segment, structure=replace(segment.structure, name=name)))
        result.append(replace(part, segments=tuple(segments)))
    if unused:
        known = listed((name for part in parts[bool(base) :] for name in part), 40)
        raise InputError(f"cannot rename {listed(sorted(unused))}: the structures that can be renamed are {known}")
    if clashes:
        raise InputError(f"names clash: {listed(clashes)}. Rename with --rename OLD=NEW (names= in Python)")
    if not all(name.strip() for part in result for name in part):
        raise InputError("each structure needs a name")
    return result


def _rule_for(one: _Input, keys: set[str], names: Mapping[str, str], *, first_of_several: bool) -> str | None:
    """The key of `names` that renames a structure. One that names the file comes before one that does not."""
    prefixes = [f"{text}:" for text in (one.labels, one.path, one.path.name, case_name(one.path))] if one.path else []
    for prefix in [*prefixes, *([] if first_of_several else [""])]:
        for old in names:
            if old.startswith(prefix) and match_key(old.removeprefix(prefix)) in keys:
                return old
    return None


def _joined(parts: list[Segmentation], format: str | None) -> Segmentation:
    segments = [segment for part in parts for segment in part.segments]
    structures = renumbered([segment.structure for segment in segments])
    merged = Segmentation(
        parts[0].grid,
        tuple(replace(segment, structure=one) for segment, one in zip(segments, structures, strict=True)),
        tuple(dict.fromkeys(note for part in parts for note in part.notes)),
        origin=_origin([part.origin for part in parts]),
    )
    if format in LABEL_MAPS:
        array = merged.labels.array
        covered = [one.name for one in merged.segments if np.any(array[one.box][one.inside] != one.structure.value)]
        if covered:
            note = f"smaller structures cover part of {listed(covered)}; .seg.nrrd, RTSTRUCT and SEG keep overlaps"
            return replace(merged, notes=(*merged.notes, note))
    return merged


def _origin(origins: list[Origin | None]) -> Origin | None:
    """Every model that contributed, and the worst of their statuses."""
    known = list(dict.fromkeys(filter(None, origins)))
    if not known:
        return None
    models = dict.fromkeys((origin.model, origin.checksum) for origin in known)
    model, checksum = (" + ".join(column) for column in zip(*models, strict=True))
    return Origin(model, checksum, " + ".join(dict.fromkeys(one.version for one in known)), worst(known).status)
