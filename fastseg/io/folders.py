"""Listing folders without their strays, and telling files apart without opening them where the name is enough."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from fastseg.io.source import reading
from fastseg.io.suffixes import VOLUME_FORMATS, case_name, format_of, pair_of

_STRAYS = {"__macosx", "@eadir", "dicomdir", "thumbs.db", "desktop.ini"}
_LABEL_WORD = re.compile(r"(?<![a-z])(label(map)?s?|masks?|seg|segmentations?|gt|truth|structures)(?![a-z])")


def entries(folder: Path) -> list[Path]:
    """What a folder holds, by name, less hidden files and what file managers leave behind."""
    with reading(folder):
        found = [path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _STRAYS]
    return sorted(found, key=lambda path: path.name)


def walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """Every file at or under a path. Links are followed, unless they lead in a circle."""
    if not path.is_dir():
        yield path
    elif (real := path.resolve()) not in above:
        for entry in entries(path):
            yield from walk(entry, above | {real})


def is_volume_file(path: Path) -> bool:
    """NIfTI, Analyze, NRRD or MetaImage, by name. Some scanners give DICOM files the suffix of Analyze's voxels."""
    if format_of(path) not in VOLUME_FORMATS or path.is_dir():
        return False
    return path.suffix.lower() != ".img" or pair_of(path)[0].is_file() or not _begins_as_dicom(path)


def volume_files(folder: Path) -> list[Path]:
    """One file for each volume in a folder: an `.img` file is left out if its header is there."""
    return [path for path in entries(folder) if is_volume_file(path) and not is_data_file(path)]


def is_data_file(path: Path) -> bool:
    """Whether this is an `.img` file with a header of any format beside it."""
    pair = pair_of(path)
    return path in pair[1:] and any(map(Path.is_file, [pair[0], path.with_suffix(".mhd"), path.with_suffix(".nhdr")]))


def named_as_labels(path: Path) -> bool:
    return format_of(path) == "seg.nrrd" or bool(_LABEL_WORD.search(case_name(path).lower()))


def is_dicom_file(path: Path) -> bool:
    """By content, since DICOM files often have no suffix; some also lack the preamble."""
    return not is_volume_file(path) and _begins_as_dicom(path)


def _begins_as_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        head = file.read(512)
    return head[128:132] == b"DICM" or (head[:2] in (b"\x02\0", b"\x08\0") and b"1.2.840.10008" in head)
