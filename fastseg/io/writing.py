"""Writing images and labels, under the rule of `atomic`."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fastseg.core.arguments import as_path, check_mapping, check_type
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.io.atomic import replacing_all
from fastseg.io.formats import meshes, metaimage, slicer
from fastseg.io.images import VOLUME_MODULES
from fastseg.io.legend import NO_LEGEND, Legend
from fastseg.io.names import match_key, renumbered
from fastseg.io.source import PathLike, Source
from fastseg.io.suffixes import output_format, output_paths

LABEL_MAPS = ("nifti", "nrrd", "metaimage")


def write_image(volume: Volume, path: PathLike, *, overwrite: bool = False) -> list[Path]:
    """Write an image as NIfTI, NRRD or MetaImage.

    Parameters
    ----------
    volume : Volume
        With several channels or frames, it makes a 4D file.
    path : path
        Its suffix gives the format.
    overwrite : bool
        Also replace a file that is not an unchanged image of fastseg's. The volume's own file is never replaced.

    Returns
    -------
    list of Path
        The files written: two for `.mhd`, otherwise one.

    Raises
    ------
    OutputError
        If the file may not or cannot be written. Nothing has then changed.
    """
    check_type(volume, Volume, "volume", "a Volume")
    format = output_format(as_path(path), None)
    if format not in VOLUME_MODULES:
        raise InputError(f"{path}: an image can be written as NIfTI, NRRD or MetaImage")
    paths = output_paths(path)
    with replacing_all(paths, "image", overwrite=overwrite, inputs=source_files(volume.grid)) as temporaries:
        _write_volume(volume, NO_LEGEND, format, paths, temporaries)
    return paths


def write_labels(
    segmentation: Segmentation | Sequence[Segmentation],
    path: PathLike,
    *,
    format: str | None = None,
    names: Mapping[str, str] | None = None,
    overwrite: bool = False,
    inputs: Iterable[PathLike] = (),
    kind: str | None = None,
) -> list[Path]:
    """Write labels, with their names and their origin wherever the format has a place for them.

    Parameters
    ----------
    segmentation : Segmentation or sequence of Segmentation
        A sequence is a time series on one grid, and makes a 4D label map. Structures that share a label value get
        values of their own.
    path : path
        A name without a known suffix gets the format's.
    format : str, optional
        One of `FORMATS`; by default the one that the suffix says.
    names : mapping, optional
        From structures' names to those that the file should show, such as a clinic's own.
    overwrite : bool
        Also replace a file that is not an unchanged output of the same kind.
    inputs : iterable of paths
        Files that are never replaced, besides those that the grid was read from.
    kind : str, optional
        What the file counts as under the rule on overwriting; by default "result" if a model made the labels.

    Returns
    -------
    list of Path
        The files written: one for each structure for STL, two for `.mhd`, otherwise one.

    Raises
    ------
    InputError
        If two structures have one name, or the format cannot hold these labels.
    OutputError
        If a file may not or cannot be written. Nothing has then changed.
    """
    frames = list(segmentation) if isinstance(segmentation, Sequence) else [segmentation]
    if not frames:
        raise InputError("there are no frames to write")
    for frame in frames:
        check_type(frame, Segmentation, "segmentation", "a Segmentation (such as result.masks), or a list of them")
    check_mapping(names, str, str, "names", "a mapping from structures' names to new names")
    format = output_format(as_path(path), format)
    frames = _as_written(frames, names or {})
    first, legend = frames[0], Legend.of(frames)
    if format not in LABEL_MAPS and len(frames) > 1:
        raise InputError(
            f"{path}: the format {format} holds one frame; write a time series as NIfTI, NRRD or MetaImage"
        )
    if format not in LABEL_MAPS and not first:
        raise InputError(f"{path}: the format {format} needs at least one structure")
    paths = output_paths(path, format, list(first))
    # A result may be replaced by the next run's, which must not happen to one that a user has corrected.
    kind = kind or ("result" if legend.origin and legend.origin.status != "edited" else "label file")
    with replacing_all(paths, kind, overwrite=overwrite, inputs=[*source_files(first.grid), *inputs]) as temporaries:
        if format in LABEL_MAPS:
            volume = Volume.stacked([frame.labels for frame in frames], "frames" if len(frames) > 1 else None)
            _write_volume(volume, legend, format, paths, temporaries)
        else:
            parts = [replace(first, segments=(segment,)) for segment in first.segments] if len(paths) > 1 else [first]
            for part, temporary in zip(parts, temporaries, strict=True):
                _segment_writer(format)(part, temporary)
    return paths


def source_files(grid: Grid) -> tuple[Path, ...]:
    """The files that a grid was read from."""
    return grid.source.files if isinstance(grid.source, Source) else ()


def _write_volume(volume: Volume, legend: Legend, format: str, paths: list[Path], temporaries: list[Path]) -> None:
    if len(paths) == 1:
        VOLUME_MODULES[format].write(volume, temporaries[0], legend)
    else:
        metaimage.write(volume, temporaries[0], legend, (paths[1].name, temporaries[1]))


def _segment_writer(format: str) -> Callable[[Segmentation, Path], None]:
    """For the formats that keep each structure whole."""
    if format in ("rtstruct", "seg"):
        from fastseg.io.dicom import rtstruct_writer, seg_writer

        return rtstruct_writer.write if format == "rtstruct" else seg_writer.write
    return slicer.write if format == "seg.nrrd" else meshes.write


def _as_written(frames: Sequence[Segmentation], names: Mapping[str, str]) -> list[Segmentation]:
    """Each structure under its new name, and with a value of its own that is the same in every frame."""
    structures = list({one.name: one.structure for frame in frames for one in frame.segments}.values())
    shown = {match_key(old): new for old, new in names.items()}
    if unknown := [old for old in names if match_key(old) not in {match_key(one.name) for one in structures}]:
        raise InputError(f"cannot rename {unknown[0]}: the structures are {', '.join(one.name for one in structures)}")
    written = {
        one.name: Structure(shown.get(match_key(one.name), one.name), one.value) for one in renumbered(structures)
    }
    for frame in frames:
        called = [written[name].name for name in frame]
        if len({name for name in called if name.strip()}) < len(called):
            raise InputError(f"each structure needs a name of its own, but they are called {', '.join(called)}")
    return [
        replace(frame, segments=tuple(replace(one, structure=written[one.name]) for one in frame.segments))
        for frame in frames
    ]
