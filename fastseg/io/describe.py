"""What `fastseg info` says about an image, labels, points or a folder. No patient name or ID is shown."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Grid, Volume
from fastseg.io import folders
from fastseg.io.datasets.dataset_json import read_description
from fastseg.io.datasets.finding import images_in
from fastseg.io.formats import markups
from fastseg.io.images import read_image
from fastseg.io.labels import is_label_map, read_labels
from fastseg.io.names import listed
from fastseg.io.source import PathLike, reading


def describe(path: PathLike, *, series: str | int | None = None) -> str:
    """Lines of text on a file's geometry and content, or on the series and cases in a folder."""
    path = Path(path)
    with reading(path):
        return "\n".join([str(path), *(f"  {line}" for line in _lines(path, series))])


def _lines(path: Path, series: str | int | None) -> list[str]:
    if path.is_dir() and (lines := _data_set(path)):
        return lines
    if path.suffix.lower() in markups.SUFFIXES:
        return [f"point (RAS mm): {_numbers(point, ', ')}" for point in markups.read_points(path)]
    if folders.is_volume_file(path) and not is_label_map(path):
        return _labels(read_labels(path))
    if not any(map(folders.is_dicom_file, folders.walk(path))):
        if path.is_dir() and (images := images_in(path)):
            return [f"{len(images)} images: {listed(name for name, _ in images)}"]
        return _image(read_image(path))
    from fastseg.io.dicom.labels import summary

    lines, scans = summary(path)
    return lines + (_image(read_image(path, series=series)) if scans == 1 or series is not None else [])


def _data_set(folder: Path) -> list[str]:
    parts = [path for path in folders.entries(folder) if path.is_dir() and path.name.startswith("images")]
    lines = [f"{part.name}: {len(images_in(part))} images" for part in parts]
    regions = read_description(folder).regions if parts else {}
    return lines + [f"label {structure.value}: {structure.name}" for structure in regions]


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
    ends = np.array([np.fmin.reduce(image.array, axis=None), np.fmax.reduce(image.array, axis=None)])
    values = f"values: {_numbers(ends, ' to ')} ({image.array.dtype})"
    return [*_geometry(image.grid), values, *(f"note: {note}" for note in image.notes)]


def _labels(labels: Segmentation) -> list[str]:
    volumes = [f"{one.name}: {one.voxels * labels.grid.voxel_ml:.2f} mL" for one in labels.segments]
    return [*_geometry(labels.grid), *volumes]
