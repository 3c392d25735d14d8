"""Writing images and labels, atomically and never over the files that they came from."""

from __future__ import annotations

import os
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from fastseg.core.errors import InputError, OutputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.io.atomic import replacing
from fastseg.io.formats import metaimage
from fastseg.io.images import VOLUME_MODULES
from fastseg.io.names import match_key
from fastseg.io.source import PathLike, Source
from fastseg.io.suffixes import output_format, output_paths

# The formats that keep each structure whole, and the module whose `write(segmentation, path)` makes one file.
_WRITERS = {
    "seg.nrrd": "formats.slicer",
    "rtstruct": "dicom.rtstruct",
    "seg": "dicom.seg",
    "stl": "formats.meshes",
    "obj": "formats.meshes",
}


def write_image(volume: Volume, path: PathLike) -> list[Path]:
    """Write NIfTI, NRRD or MetaImage, as the name says. Returns the files written."""
    format = output_format(Path(path), None)
    if format not in VOLUME_MODULES:
        raise InputError(f"{path}: an image can be written as NIfTI, NRRD or MetaImage")
    paths = output_paths(path)
    _spare_inputs(paths, volume.source)
    with replacing(paths[0]) as temporary:
        if len(paths) == 1:
            VOLUME_MODULES[format].write(volume, temporary)
        else:
            with replacing(paths[1]) as data:
                metaimage.write(volume, temporary, (paths[1].name, data))
    return paths


def write_labels(
    segmentation: Segmentation, path: PathLike, *, format: str | None = None, names: Mapping[str, str] | None = None
) -> list[Path]:
    """Write in one of `FORMATS`, by default the one that the name says. Returns the files written.

    `names` maps structures' names to those that the file should show, such as a clinic's own.
    """
    format = output_format(Path(path), format)
    segmentation = _renamed(segmentation, names) if names else segmentation
    paths = output_paths(path, format, list(segmentation))
    if format not in _WRITERS:
        return write_image(segmentation.labels, paths[0])
    if not segmentation:
        raise InputError(f"{path}: the format {format} needs at least one structure")
    _spare_inputs(paths, segmentation.grid.source)
    writer = import_module(f"fastseg.io.{_WRITERS[format]}")
    parts = [replace(segmentation, segments=(segment,)) for segment in segmentation.segments]
    with ExitStack() as stack:
        for part, target in zip(parts if len(paths) > 1 else [segmentation], paths, strict=True):
            writer.write(part, stack.enter_context(replacing(target)))
    return paths


def _renamed(segmentation: Segmentation, names: Mapping[str, str]) -> Segmentation:
    shown = {match_key(old): new for old, new in names.items()}
    if unknown := [old for old in names if match_key(old) not in map(match_key, segmentation)]:
        raise InputError(f"cannot rename {unknown[0]}: the structures are {', '.join(segmentation)}")
    segments = tuple(
        replace(segment, structure=replace(segment.structure, name=shown.get(match_key(segment.name), segment.name)))
        for segment in segmentation.segments
    )
    if len({segment.name for segment in segments if segment.name.strip()}) < len(segments):
        raise InputError("each structure needs a name of its own")
    return replace(segmentation, segments=segments)


def _spare_inputs(paths: list[Path], source: object) -> None:
    inputs = source.files if isinstance(source, Source) else ()
    for path in paths:
        if os.path.exists(path) and any(file.exists() and path.samefile(file) for file in inputs):  # noqa: PTH110 (never raises)
            raise OutputError(f"cannot write {path}: it is the input")
