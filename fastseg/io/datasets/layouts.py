"""The folder layouts of a data set: which image goes with which labels."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fastseg.core.errors import InputError
from fastseg.io import folders
from fastseg.io.datasets.finding import CHANNEL_SUFFIX, find_labels, images_in, unlabelled_volumes
from fastseg.io.names import listed


@dataclass(frozen=True, eq=False)
class Entry:
    """Where one case is, as paths or objects in memory; or the problem that kept it from being found."""

    name: str
    image: Any = None
    labels: Any = None
    start: Path | None = None
    series: str | None = None
    problem: str | None = None


def find_entries(folder: Path, channel: int | None) -> list[Entry]:
    """The cases of a data set, by name."""
    if not folder.is_dir():
        raise InputError(f"{folder}: a data set is a folder, and this is {'a file' if folder.exists() else 'missing'}")
    subfolders = {path.name.lower(): path for path in folders.entries(folder) if path.is_dir()}
    for ending in ("tr", ""):
        if images := subfolders.get(f"images{ending}"):
            labels = subfolders.get(f"labels{ending}") or subfolders.get(f"masks{ending}")
            if not labels:
                raise InputError(f"{folder}: there is {images.name}/ but no labels{ending.title()}/")
            entries = _paired(images, labels, subfolders.get(f"starts{ending}"), channel)
            break
    else:
        entries = [entry for path in subfolders.values() if (entry := _patient(path))]
    if not entries:
        layouts = "imagesTr/ and labelsTr/, images/ and labels/, or a folder for each patient"
        raise InputError(f"{folder}: no cases found; a data set holds {layouts}")
    return sorted(entries, key=lambda entry: entry.name)


def _paired(image_folder: Path, label_folder: Path, start_folder: Path | None, channel: int | None) -> list[Entry]:
    labels: dict[str, list[Path]] = defaultdict(list)
    for name, path in find_labels(label_folder):
        labels[name].append(path)
    starts = dict(find_labels(start_folder)) if start_folder else {}
    images: dict[str, list[tuple[int, Path]]] = defaultdict(list)
    for name, path in images_in(image_folder):
        # The labels' names tell a channel from a case that is merely numbered.
        match = CHANNEL_SUFFIX.fullmatch(name)
        if match and name not in labels and (match[1] in labels or match[2] == "0000"):
            images[match[1]].append((int(match[2]), path))
        else:
            images[name].append((-1, path))
    if channel is None and (several := [name for name, files in images.items() if len(dict(files)) > 1]):
        raise InputError(f"{image_folder}: {listed(several, 3)}: several channels; choose one with --channel")
    entries = []
    for name in {*images, *labels}:
        files = [path for number, path in images[name] if channel is None or number in (channel, -1)]
        image = "image" if channel is None else f"image of channel {channel}"
        problem = _not_one(files, image, image_folder) or _not_one(labels[name], "labels", label_folder)
        entries.append(Entry(name, problem=problem) if problem else _entry(name, files[0], labels[name][0], starts))
    return entries


def _entry(name: str, image: Path, labels: Path, starts: dict[str, Path]) -> Entry:
    series = None
    if image.is_dir() and folders.is_dicom_file(labels):
        from fastseg.io.dicom.labels import series_of

        series = series_of(labels, image)
    return Entry(name, image.absolute(), labels.absolute(), starts[name].absolute() if name in starts else None, series)


def _not_one(paths: list[Path], what: str, folder: Path) -> str | None:
    if len(paths) > 1:
        return f"several files could be its {what}: {listed(path.relative_to(folder) for path in paths)}"
    return None if paths else f"no {what} in {folder}"


def _patient(folder: Path) -> Entry | None:
    """None for a folder that holds no scan or labels at all."""
    dicom = [path for path in folders.walk(folder) if folders.is_dicom_file(path)]
    volumes = unlabelled_volumes(folder)
    labels = [path for path in folders.volume_files(folder) if path not in volumes]
    labels = labels or [path for path in folders.entries(folder) if path.is_dir() and folders.volume_files(path)]
    if not (dicom or volumes or labels):
        return None
    images = volumes
    if dicom:
        from fastseg.io.dicom.labels import survey_files

        try:
            dicom_labels, has_series = survey_files(dicom)
        except InputError as error:
            return Entry(folder.name, problem=str(error))
        labels = dicom_labels or labels
        if has_series:  # then the other volume files are masks
            images, labels = [folder], labels or ([folder] if len(volumes) > 1 else volumes)
    problem = _not_one(labels, "labels", folder) or _not_one(images, "image", folder)
    return Entry(folder.name, problem=problem) if problem else _entry(folder.name, images[0], labels[0], {})
