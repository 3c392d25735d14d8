"""Opening a scan from napari's own File menu, or by dropping it on the window."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path

from fastseg import io
from fastseg.core.modality import looks_like_ct
from fastseg.io import folders
from fastseg.napari.display import placement, turned
from fastseg.views.windows import scan_window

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
    shown, window = turned(image.array, image.grid), scan_window(image.array, looks_like_ct(image))
    settings = {"name": io.case_name(path), "contrast_limits": window, "interpolation2d": "linear", "rgb": False}
    return [(shown.array, {**settings, **placement(shown.grid), "metadata": {OPENED: (Path(path), image)}}, "image")]
