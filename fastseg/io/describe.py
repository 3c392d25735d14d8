"""What `fastseg info` says about an image, labels, points or a folder. No patient name or ID is shown."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fastseg.core.arguments import as_path
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Origin, Segmentation
from fastseg.core.volume import Grid, Volume
from fastseg.io import folders
from fastseg.io.datasets.dataset import read_dataset
from fastseg.io.datasets.dataset_json import Description
from fastseg.io.datasets.finding import images_in
from fastseg.io.datasets.layouts import find_entries
from fastseg.io.formats import points
from fastseg.io.images import read_image
from fastseg.io.labels import is_label_map, read_label_frames, read_legend
from fastseg.io.names import listed
from fastseg.io.source import PathLike, reading


def describe(path: PathLike, *, series: str | int | None = None, channel: int | None = None) -> str:
    """Say what fastseg makes of a file or a folder.

    Parameters
    ----------
    path : path
        An image, labels, points, a folder of scans or a data set. A data set is put through training's checks.
    series, channel : optional
        As for `read_image`.

    Returns
    -------
    str
        Lines of text on the geometry and content.

    Raises
    ------
    InputError
        If the file cannot be read, or the data set could not be trained on.
    """
    path = as_path(path)
    if path.is_dir() and series is None and _is_data_set(path):
        lines = _data_set(path, channel)
    else:
        with reading(path):
            lines = _lines(path, series, channel)
    return "\n".join([str(path), *(f"  {line}" for line in lines)])


def _lines(path: Path, series: str | int | None, channel: int | None) -> list[str]:
    if path.suffix.lower() in points.SUFFIXES:
        found = vars(points.read_corrections(path))
        kinds = {kind: f", {kind}" if len(found["inside"]) + len(found["outside"]) else "" for kind in found}
        return [f"point (RAS mm{kinds[kind]}): {_numbers(point, ', ')}" for kind in found for point in found[kind]]
    if folders.is_volume_file(path) and (not is_label_map(path) or read_legend(path).names):
        return _labels(read_label_frames(path))
    if not any(map(folders.is_dicom_file, folders.walk(path))):
        if path.is_dir() and (images := images_in(path)):
            return [f"{len(images)} images: {listed(name for name, _ in images)}"]
        return _image(read_image(path, channel=channel))
    from fastseg.io.dicom.labels import summary

    lines, scans = summary(path)
    if path.is_file() and not scans and lines:
        lines += _origin(read_legend(path).origin)
    return lines + (
        _image(read_image(path, series=series, channel=channel)) if scans == 1 or series is not None else []
    )


def _is_data_set(folder: Path) -> bool:
    """By its layout, or because it holds several labelled scans. One patient's folder shows its series instead."""
    names = {path.name.lower() for path in folders.entries(folder)}
    if names & {"dataset.json", "imagestr"} or {"images", "labels"} <= names:
        return True
    try:
        return sum(bool(entry.image and entry.labels) for entry in find_entries(folder, Description())) > 1
    except InputError:
        return False


def _data_set(folder: Path, channel: int | None) -> list[str]:
    cases = read_dataset(folder, channel=channel)
    parts = [path for path in folders.entries(folder) if path.is_dir() and path.name.startswith("images")]
    return [
        *(f"{part.name}: {len(images_in(part))} images" for part in parts),
        f"{len(cases)} cases pass training's checks: {listed(cases.names)}",
        *([f"channels: {cases.channels}"] if cases.channels > 1 else []),
        *(f"label {structure.value}: {structure.name}" for structure in cases.structures),
        *(f"note: {note}" for note in cases.notes),
    ]


def _numbers(values: np.ndarray, between: str) -> str:
    return between.join(f"{value + 0:.5g}" for value in values)


def _geometry(grid: Grid) -> list[str]:
    directions = grid.affine[:3, :3] / grid.spacing
    nearest = np.abs(directions).argmax(axis=0)
    axes = "".join(("LPI", "RAS")[int(directions[row, column] > 0)][row] for column, row in enumerate(nearest))
    oblique = np.degrees(np.arccos(np.clip(np.abs(directions).max(axis=0).min(), 0, 1)))
    shear = np.degrees(np.arcsin(np.clip(np.abs(directions.T @ directions - np.eye(3)).max(), 0, 1)))
    angles = [f", {name} by {angle:.1f}°" for name, angle in [("oblique", oblique), ("sheared", shear)] if angle > 0.05]
    return [
        f"shape: {' × '.join(map(str, grid.shape))}",
        f"spacing (mm): {_numbers(grid.spacing, ' × ')}",
        f"axes point to: {axes}{''.join(angles)}",
        f"first voxel (RAS mm): {_numbers(grid.affine[:3, 3], ', ')}",
    ]


def _image(image: Volume) -> list[str]:
    arrays = (image.array, *image.others)
    ends = [extreme.reduce([extreme.reduce(array, axis=None) for array in arrays]) for extreme in (np.fmin, np.fmax)]
    kind = image.fourth_axis or "channels or frames; the header does not say which"
    return [
        *_geometry(image.grid),
        *([f"volumes: {len(arrays)} ({kind})"] if image.others else []),
        f"values: {_numbers(np.array(ends), ' to ')} ({image.array.dtype})",
        *(f"note: {note}" for note in image.notes),
    ]


def _labels(frames: tuple[Segmentation, ...]) -> list[str]:
    grid = frames[0].grid
    lines = _geometry(grid) + ([f"volumes: {len(frames)} (frames)"] if len(frames) > 1 else [])
    for segments in zip(*(frame.segments for frame in frames), strict=True):
        volumes = ", ".join(f"{segment.voxels * grid.voxel_ml:.2f}" for segment in segments)
        lines.append(f"{segments[0].name}: {volumes} mL (label {segments[0].structure.value})")
    return lines + _origin(frames[0].origin)


def _origin(origin: Origin | None) -> list[str]:
    if origin is None:
        return []
    return [f"made by: {origin.model} ({origin.checksum}), fastseg {origin.version}", f"status: {origin.status}"]
