"""Opening a scan from napari's own File menu, or by dropping it on the window."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from fastseg import io
from fastseg.io import folders
from fastseg.napari.display import image_layer

OPENED = "fastseg"
"""The key in a layer's metadata under which the panel finds the scan's path and `Volume`."""

LayerData = tuple[object, dict[str, object], str]


def reader_for(path: str | list[str]) -> Callable[[str], list[LayerData]] | None:
    """napari's hook: the function that reads `path`, or None if it is a stack or a folder without DICOM files."""
    if not isinstance(path, str) or (
        Path(path).is_dir() and not any(map(folders.is_dicom_file, folders.walk(Path(path))))
    ):
        return None
    return _read


def _read(path: str) -> list[LayerData]:
    image = io.read_image(path)
    array, settings = image_layer(image)
    return [(array, settings | {"name": io.case_name(path), "metadata": {OPENED: (Path(path), image)}}, "image")]
