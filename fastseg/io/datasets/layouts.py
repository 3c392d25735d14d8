"""The folder layouts of a data set: which image goes with which labels. data_specs/layouts.md has the rules."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.io import folders
from fastseg.io.datasets.channels import Named
from fastseg.io.datasets.dataset_json import Description, read_description
from fastseg.io.datasets.entries import Entry
from fastseg.io.datasets.finding import SPLIT_FOLDER, find_labels, holds_labels, images_in, subfolders_of
from fastseg.io.datasets.pairing import label_owners, lone_structures, mask_name, names_a_scan, split_channels
from fastseg.io.names import listed, match_key
from fastseg.io.suffixes import case_name, format_of


def find_entries(folder: Path, description: Description) -> list[Entry]:
    """The training cases of a data set, by name. A scan without labels is among them."""
    if not folder.is_dir():
        raise InputError(f"{folder}: a data set is a folder, and this is {'a file' if folder.exists() else 'missing'}")
    splits = _splits(folder)
    if split := next((splits[ending] for ending in ("tr", "") if "images" in splits.get(ending, ())), None):
        if "labels" not in split and not description.pairs:
            raise InputError(f"{folder}: there is {split['images'].name}/ but no labels{split['images'].name[6:]}/")
        entries = _split_entries(split, description)
    elif description.pairs:
        entries = _split_entries({}, description)
    else:
        entries = _loose_pairs(folder) + [entry for path in subfolders_of(folder) for entry in _patient(path)]
    if not entries:
        layouts = "imagesTr/ and labelsTr/, images/ and labels/, or a folder for each patient"
        raise InputError(f"{folder}: no cases found; a data set holds {layouts}")
    lacking = [replace(one, problem=one.problem or (None if one.image else "labels, but no image")) for one in entries]
    return _finished(lacking, description)


def labelled_splits(folder: Path, description: Description, *, predicted: bool = False) -> dict[str, list[Entry]]:
    """The cases of a folder of labels or of a data set in any layout, under the name of each split that it has.

    Cases need no images. If the labels are `predicted`, a case's folder cannot be an unlabelled scan.
    """
    splits = {split["labels"].name: split for split in _splits(folder).values() if "labels" in split}
    beside = _splits(folder.absolute().parent) if SPLIT_FOLDER.fullmatch(folder.absolute().name) else {}
    if splits:
        found = {name: _split_entries(split, description) for name, split in splits.items()}
    elif own := [split for split in beside.values() if split.get("labels") == folder.absolute()]:
        found = {"": _split_entries(own[0], description)}
    elif not predicted and any(pair.labels.exists() for pair in read_description(folder).pairs):
        found = {"": _split_entries({}, description)}
    else:
        loose = [(name, path) for name, path in find_labels(folder, points=False) if not path.is_dir()]
        loose = [(name, path) for name, path in loose if not names_a_scan(name) or holds_labels(path, unreadable=True)]
        patients = [entry for path in subfolders_of(folder) for entry in _patient(path, predicted=predicted)]
        found = {"": (_loose_pairs(folder) or _paired([], loose, {})) + patients}
    return {
        name: [replace(entry, problem=None) if entry.labels else entry for entry in _finished(entries, description)]
        for name, entries in found.items()
    }


def one_case(folder: Path, description: Description) -> Entry:
    """The labels of a folder that is known to be one case's."""
    entries = _finished(_patient(folder, predicted=True), description)
    if len(entries) != 1:
        return Entry(case_name(folder), labels=folder)
    return replace(entries[0], problem=None) if entries[0].labels else entries[0]


def _splits(folder: Path) -> dict[str, dict[str, Path]]:
    """By ending, such as "tr", the folders of images, labels and starts."""
    splits: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in folders.entries(folder):
        if (match := SPLIT_FOLDER.fullmatch(path.name.lower())) and path.is_dir():
            splits[match[2]].setdefault("labels" if match[1] == "masks" else match[1], path.absolute())
    return dict(splits)


def _split_entries(split: Mapping[str, Path], description: Description) -> list[Entry]:
    """The folders say which cases there are, and dataset.json may say which files go together."""
    images = {path: name for name, path in images_in(split["images"])} if "images" in split else {}
    labels = {path: name for name, path in find_labels(split["labels"], points=False)} if "labels" in split else {}
    held_out = set()
    for pair in description.pairs:
        ours = pair.labels in labels if "labels" in split else not split or pair.images[0] in images
        if ours and (not split or all(map(Path.exists, pair.images))):
            labels[pair.labels] = pair.name
            numbered = [f"{pair.name}_{number:04d}" for number in range(len(pair.images))]
            images |= dict(zip(pair.images, numbered, strict=True))
            held_out |= {pair.name} if pair.held_out else set()
    starts = dict(find_labels(split["starts"])) if "starts" in split else {}
    entries = _paired([(n, path) for path, n in images.items()], [(n, path) for path, n in labels.items()], starts)
    return [replace(entry, held_out=entry.name in held_out) for entry in entries]


def _loose_pairs(folder: Path) -> list[Entry]:
    """Scans and label files side by side in one folder, if some label file is named after a scan."""
    files = [(case_name(path), path) for path in folders.volume_files(folder)]
    labels = [(name, path) for name, path in files if folders.named_as_labels(path)]
    entries = _paired([file for file in files if file not in labels], labels, {})
    first = next((entry.image for entry in entries if entry.image and entry.labels), None)
    return [] if first is None or (isinstance(first, Path) and holds_labels(first)) else entries


def _paired(images: Sequence[Named], labels: Sequence[Named], starts: Mapping[str, Path]) -> list[Entry]:
    label_names = {name for name, _ in labels}
    places = split_channels([name for name, _ in images], label_names)
    scans: dict[str, list[tuple[int | None, Path]]] = defaultdict(list)
    for name, path in images:
        scans[places[name][0]].append((places[name][1], path))
    owners = label_owners(label_names, set(scans))
    masks: dict[str, list[Path]] = defaultdict(list)
    for name, path in labels:
        masks[owners.get(name, name)].append(path)
    return [
        replace(_entry(name, scans[name], masks[name]), start=starts[name].absolute() if name in starts else None)
        for name in {*scans, *masks}
    ]


def _entry(name: str, scans: Sequence[tuple[int | None, Path]], labels: Sequence[Path]) -> Entry:
    """`scans` has each image with its channel. `labels` are one file or folder, or a mask for each structure."""
    if len(labels) == 1 and labels[0].is_dir():
        labels = folders.volume_files(labels[0]) or labels
    masks = {mask_name(case_name(path), name): path.absolute() for path in labels}
    if len(labels) > 1 and ("" in masks or len(masks) < len(labels) or not all(map(_may_be_mask, labels))):
        return Entry(name, problem=f"several files could be its labels: {listed(map(_short, labels))}; keep one")
    channels = {number: path.absolute() for number, path in scans if number is not None}
    entry = Entry(name, labels=labels[0].absolute() if len(labels) == 1 else masks or None)
    if len(scans) > max(len(channels), 1):
        return replace(entry, problem=f"several files could be its image: {listed(_short(path) for _, path in scans)}")
    if len(scans) == len(labels) == 1 and (folder := scans[0][1]).is_dir() and folders.is_dicom_file(labels[0]):
        from fastseg.io.dicom.labels import series_of

        entry = replace(entry, series=series_of(labels[0], folder))
    return replace(entry, image=channels or (scans[0][1].absolute() if scans else None))


def _may_be_mask(path: Path) -> bool:
    return folders.is_volume_file(path) and format_of(path) != "seg.nrrd"


def _short(path: Path) -> str:
    return f"{path.parent.name}/{path.name}"


def _patient(folder: Path, *, predicted: bool = False) -> list[Entry]:
    """The case in a patient's folder; several if it has several labelled scans, and none if it holds nothing."""
    name = case_name(folder)
    try:
        files = list(folders.walk(folder))
        dicom_labels, has_series = _survey_dicom([path for path in files if folders.is_dicom_file(path)])
        volumes = [
            path for place in dict.fromkeys(path.parent for path in files) for path in folders.volume_files(place)
        ]
    except (InputError, OSError) as error:
        return [Entry(name, problem=str(error))]
    masks = [path for path in volumes if any(map(folders.named_as_labels, _steps(path, folder)))]
    images = [path for path in volumes if path not in masks]
    if not (dicom_labels and has_series) and (has_series or len(images) > 1 or not (masks or dicom_labels)):
        images = [path for path in images if names_a_scan(case_name(path)) or not holds_labels(path, unreadable=True)]
    labels = dicom_labels or _nearest([path for path in volumes if path not in images], folder)
    if predicted and not labels:
        images, labels = [], images
    if has_series:
        return [_entry(name, [(None, folder)], labels)]
    places = split_channels([case_name(path) for path in images], [])
    if len({case for case, _ in places.values()}) > 1:
        own = _paired([(case_name(path), path) for path in images], [(case_name(path), path) for path in labels], {})
        if labels and all(entry.image for entry in own):
            return [replace(one, name=one.name if one.name.startswith(name) else f"{name}_{one.name}") for one in own]
    scans = [(places[case_name(path)][1], path) for path in images]
    return [_entry(name, scans if labels else scans[:1], labels)] if scans or labels else []


def _survey_dicom(files: list[Path]) -> tuple[list[Path], bool]:
    if not files:
        return [], False
    from fastseg.io.dicom.labels import survey_files

    return survey_files(files)


def _steps(path: Path, folder: Path) -> Iterable[Path]:
    """A file, and the folders between it and `folder`."""
    return [path, *path.parents][: len(path.relative_to(folder).parts)]


def _nearest(masks: list[Path], folder: Path) -> list[Path]:
    """Of label files in several places, those in the patient's folder itself. Others are a problem to report."""
    places = list(dict.fromkeys(path.parent for path in masks))
    return [path for path in masks if path.parent == folder] or (places if len(places) > 1 else masks)


def _finished(entries: list[Entry], description: Description) -> list[Entry]:
    """In order, and with lone masks named after their files."""
    known = {name for entry in entries if isinstance(entry.labels, Mapping) for name in entry.labels}
    files = {one.name: one.labels for one in entries if isinstance(one.labels, Path) and _may_be_mask(one.labels)}
    names = lone_structures({case: case_name(file) for case, file in files.items()}, known)
    described = {match_key(structure.name) for structure in description.regions}
    for entry in entries:
        # Beside its image, a file may have any name and still be the label map that dataset.json describes.
        beside = entry.image and entry.name in names and files[entry.name].parent.name == entry.name and not known
        if beside and described and match_key(names[entry.name]) not in described:
            del names[entry.name]
    return [replace(one, structure=names.get(one.name, "")) for one in sorted(entries, key=lambda one: one.name)]
