"""Finding the cases in folders, and naming them after their files."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.io import folders
from fastseg.io.datasets.dataset_json import read_description
from fastseg.io.names import listed
from fastseg.io.source import PathLike
from fastseg.io.suffixes import case_name, format_of

Named = tuple[str, Path]
CHANNEL_SUFFIX = re.compile(r"(.+)_(0\d{3})")
_MOST_CHANNELS = 8


def find_images(paths: PathLike | Iterable[PathLike], *, channel: int | None = None) -> list[Named]:
    """The case name and path of each image: a file, a DICOM series folder, or a folder of those.

    nnU-Net's `_0000` is dropped from names; `channel` picks one file of each multi-channel case. Two images may
    come back with the same name. A damaged file is found like any other, so that it fails when it is read.
    """
    found = []
    for path in map(Path, [paths] if isinstance(paths, str | os.PathLike) else paths):
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        inside = images_in(path) if path.is_dir() else [(case_name(path), path)]
        if not inside:
            hint = f"; its images are in {path / 'imagesTr'}" if (path / "imagesTr").is_dir() else ""
            raise InputError(f"{path}: the folder holds no NIfTI, NRRD, MetaImage or DICOM image{hint}")
        found += inside
    return _without_channels(list({path.absolute(): (name, path) for name, path in found}.values()), channel)


def find_labels(folder: PathLike) -> list[Named]:
    """The case name and path of each label file, markups file and subfolder of masks or DICOM labels in a folder."""
    found = [(case_name(path), path) for path in folders.entries(Path(folder)) if _may_hold_labels(path)]
    return _without_channels(found, None) if all(name.endswith("_0000") for name, _ in found) else found


def images_in(folder: Path) -> list[Named]:
    """A folder's images under their plain names."""
    entries = folders.entries(folder)
    images = [path for path in entries if folders.is_volume_file(path) and format_of(path) != "seg.nrrd"]
    subfolders = [path for path in entries if path.is_dir()]
    others = [path for path in entries if not path.is_dir() and not folders.is_volume_file(path)]
    if any(map(folders.is_dicom_file, others)):
        from fastseg.io.dicom.headers import scans_among

        images += scans_among(others, folder)
    found = [(case_name(path), path) for path in images]
    for path in subfolders if folder not in images and not (folder / "imagesTr").is_dir() else ():
        if _holds_dicom_image(path):
            found.append((case_name(path), path))
        elif not images and not folders.named_as_labels(path) and (own := unlabelled_volumes(path)):
            # A patient's folder. With several images in it, reading says so, and the case does not go missing.
            found.append((path.name, own[0] if len(own) == 1 else path))
    return sorted(found)


def unlabelled_volumes(patient: Path) -> list[Path]:
    """The files in a patient's folder whose names do not say that they are labels."""
    return [path for path in folders.volume_files(patient) if not folders.named_as_labels(path)]


def _holds_dicom_image(folder: Path) -> bool:
    for path in folders.walk(folder):
        if folders.is_dicom_file(path):
            from fastseg.io.dicom.headers import may_be_image

            if may_be_image(path):
                return True
        elif format_of(path) == "dicom":  # empty or damaged
            return True
    return False


def _may_hold_labels(path: Path) -> bool:
    if path.is_dir():
        return any(folders.is_volume_file(file) or folders.is_dicom_file(file) for file in folders.walk(path))
    return format_of(path) not in (None, "stl", "obj") or folders.is_dicom_file(path)


def _without_channels(found: list[Named], channel: int | None) -> list[Named]:
    """Tell nnU-Net's channels from scans that are merely numbered, folder by folder."""
    numbers: dict[Path, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for name, path in found:
        if match := CHANNEL_SUFFIX.fullmatch(name):
            numbers[path.parent][match[1]].add(int(match[2]))
    channelled = {folder for folder, cases in numbers.items() if _are_channels(folder, [*cases.values()], channel)}
    several = {folder for folder in channelled if any(len(own) > 1 for own in numbers[folder].values())}
    kept = []
    for name, path in found:
        match = CHANNEL_SUFFIX.fullmatch(name)
        if not match or path.parent not in channelled:
            kept.append((name, path))
        elif path.parent not in several or int(match[2]) == channel:
            kept.append((match[1], path))
        elif channel not in (own := numbers[path.parent][match[1]]):
            raise InputError(f"{path.parent / match[1]} has the channels {listed(sorted(own))}: choose with --channel")
    return kept


def _are_channels(folder: Path, cases: list[set[int]], channel: int | None) -> bool:
    """`cases` has the numbers that follow each name."""
    if all(numbers == {0} for numbers in cases):
        return True
    if channels := read_description(folder.absolute().parent).channels:
        return len(channels) > 1 and all(numbers <= set(channels) for numbers in cases)
    alike = all(numbers == set(range(len(cases[0]))) for numbers in cases) and len(cases[0]) <= _MOST_CHANNELS
    return alike and (len(cases) > 1 or channel is not None)
