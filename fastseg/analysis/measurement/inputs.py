"""Finding the labels that a user points at, and the scans that go with them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TypeGuard

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.types import LabelsLike, check_labels
from fastseg.core.volume import Grid
from fastseg.io.datasets.finding import is_series
from fastseg.io.source import PathLike
from fastseg.result import Result

MasksLike = Result | LabelsLike


def is_path(source: object) -> TypeGuard[PathLike]:
    return isinstance(source, str | os.PathLike)


def label_frames(source: MasksLike, grid: Grid | None) -> list[Segmentation]:
    """The labels of each frame of a time series; any other labels are one frame."""
    if isinstance(source, Result):
        return [io.as_segmentation(frame.masks, grid) for frame in source.frames]
    check_labels(source, "masks")
    return list(io.as_label_frames(source, grid, io.label_names(source) if is_path(source) else {}))


def holds_cases(source: object, images: object = None) -> bool:
    """Whether this is a folder of cases, and not one case's masks or DICOM files. One scan in `images` means one."""
    if not is_path(source) or not Path(source).is_dir():
        return False
    one_scan = images is not None and (not is_path(images) or not Path(images).is_dir() or is_series(Path(images)))
    return not one_scan and not is_series(Path(source))


def label_cases(folder: Path) -> dict[str, list[Path]]:
    """The label files or folders under each case name; more than one makes the case ambiguous."""
    cases = defaultdict(list)
    for name, path in io.find_labels(folder, points=False):
        if path != folder / "probabilities":
            cases[name].append(path)
    return dict(cases)


def only(paths: Sequence[Path]) -> Path:
    if len(paths) > 1:
        raise InputError(f"{' and '.join(path.name for path in paths)} are both named for this case: keep one")
    return paths[0]


def scans_for(cases: Sequence[str], images: Path | None) -> dict[str, Path]:
    """The scan of each case in a folder of images, if one is given."""
    if images is None:
        return {}
    found = dict(io.find_images(images))
    if lacking := [case for case in cases if case not in found]:
        raise InputError(f"{images} holds no scan of {io.names.listed(lacking)}")
    return {case: found[case] for case in cases}
