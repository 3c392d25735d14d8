"""Finding the scans in folders, and naming them after their files. Whatever looks like a scan is found."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Iterable
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import numpy as np

from fastseg.core.arguments import as_path, check_whole
from fastseg.core.errors import InputError
from fastseg.io import folders
from fastseg.io.datasets.channels import Named, one_file_a_scan
from fastseg.io.images import read_image
from fastseg.io.source import PathLike
from fastseg.io.suffixes import TABLE_SUFFIXES, case_name, format_of

SPLIT_FOLDER = re.compile(r"(images|labels|masks|starts)(|tr|ts|va|val)", re.IGNORECASE)
"""The folders of a data set: what each holds, and the split."""

_UNREAD_SUFFIXES = (
    *(".nii.zip", ".nii.bz2", ".nii.xz", ".nii.zst", ".nrrd.gz", ".mha.gz", ".dcm.gz"),
    *(".mgh", ".mgz", ".mnc", ".mnc.gz", ".mif", ".gipl", ".gipl.gz", ".par", ".vti"),
)
_RESULTS_MARK = ".fastseg"  # a batch keeps its records in this subfolder of its output
_SMALLER = 0.6  # a mask's file is at most this share of its scan's, whether or not both are compressed


def find_images(paths: PathLike | Iterable[PathLike], *, channel: int | None = None, channels: int = 1) -> list[Named]:
    """Find the scans among files and folders, at any depth.

    A file that is damaged, or in a format that fastseg cannot read, is found like any other, so that it fails when
    it is read and does not go missing.

    Parameters
    ----------
    paths : path, or iterable of paths
        Image files, DICOM series folders, or folders of those.
    channel : int, optional
        Of files named `CASE_0000`, `CASE_0001`, take this one.
    channels : int
        The number of channels that each scan should have. With several, a scan's first file stands for all.

    Returns
    -------
    list of (str, Path)
        Each scan's case name, without nnU-Net's `_0000`, and its path. Two scans may have the same name.

    Raises
    ------
    InputError
        If a path does not exist, a folder holds no scan, or one of several channels must be chosen.
    """
    check_whole(channel, "channel", 0)
    found = []
    for given in paths if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]:
        path = as_path(given, "paths")
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        inside = images_in(path) if path.is_dir() else [(case_name(path), path)]
        if not inside:
            hint = f"; its images are in {path / 'imagesTr'}" if (path / "imagesTr").is_dir() else ""
            raise InputError(f"{path}: the folder holds no NIfTI, NRRD, MetaImage or DICOM image{hint}")
        found += inside
    return one_file_a_scan(list({path.absolute(): (name, path) for name, path in found}.values()), channel, channels)


def find_labels(folder: PathLike, *, points: bool = True) -> list[Named]:
    """Find the label files, and the subfolders of masks or DICOM labels, in a folder.

    Parameters
    ----------
    folder : path
    points : bool
        Also find markups and CSV files, which may hold starts or corrections.

    Returns
    -------
    list of (str, Path)
        The case name and the path of each.
    """
    paths = folders.entries(as_path(folder, "folder"))
    found = [(case_name(path), path) for path in paths if _may_hold_labels(path) or (points and _may_hold_points(path))]
    return one_file_a_scan(found, None, 1) if all(name.endswith("_0000") for name, _ in found) else found


def images_in(folder: Path) -> list[Named]:
    """The scans in a folder and below it, with a file for each channel. A subfolder with one scan gives it its name."""
    files, subfolders = [path for path in folders.entries(folder) if not path.is_dir()], subfolders_of(folder)
    images = [path for path in files if _looks_like_scan(path) and format_of(path) != "seg.nrrd"]
    images += _dicom_scans(files, folder)
    if (folder / "imagesTr").is_dir():  # a data set's splits are not to be mixed
        subfolders = []
    elif folder in images:  # this series is read with its patient's subfolders
        own = _patient_in(files)
        subfolders = [path for path in subfolders if _patient_in(folders.walk(path)) != own]
    # In a study called "seg", every patient's folder is named like labels.
    trust_names = bool(images) or len(subfolders) < 2 or not all(map(_named_as_labels, subfolders))
    found = [(case_name(path), path) for path in images]
    for path in subfolders:
        found += _below(path, frozenset([folder.resolve()]), beside_scan=folder in images, trust_name=trust_names)
    return sorted(found)


def is_series(folder: Path) -> bool:
    """Whether a folder's own files are the slices of a DICOM scan."""
    return folder in _dicom_scans(folders.entries(folder), folder)


def _dicom_scans(files: list[Path], folder: Path) -> list[Path]:
    if not any(map(folders.is_dicom_file, files)):
        return []
    from fastseg.io.dicom.headers import scans_among

    return scans_among(files, folder)


def subfolders_of(folder: Path) -> list[Path]:
    """Those that may be cases: a batch's probabilities and its private records are not."""
    return [path for path in folders.entries(folder) if path.is_dir() and path.name != "probabilities"]


def holds_labels(path: Path, *, unreadable: bool = False) -> bool:
    """Whether a volume file's voxels are empty or flat like a label map's, and not noisy like a scan's."""
    try:
        array = read_image(path).array
    except InputError:
        return unreadable
    rows = array[:, :: max(array.shape[1] // 64, 1), :: max(array.shape[2] // 64, 1)]
    inner = (rows[1:] != 0) & (rows[:-1] != 0)
    changes = np.count_nonzero(inner & (rows[1:] != rows[:-1]))
    return bool(rows.min() >= 0 and 4 * changes <= np.count_nonzero(inner))


def _below(folder: Path, above: frozenset[Path], *, beside_scan: bool, trust_name: bool = True) -> list[Named]:
    """The scans of a subfolder. It may be a patient's, so what is plainly labels is passed over."""
    if (real := folder.resolve()) in above:
        return []
    try:
        files, subfolders = [path for path in folders.entries(folder) if not path.is_dir()], subfolders_of(folder)
        own, patients = (
            _patient_in(files),
            {path: _patient_in(folders.walk(path, above | {real})) for path in subfolders},
        )
    except (InputError, OSError):
        return [(case_name(folder), folder)]
    is_series = own is not None or len(set(patients.values()) - {None}) == 1
    if trust_name and _named_as_labels(folder) and not is_series:
        return []
    if is_series:  # its volume files are masks, or copies of the series
        scans = [folder]
        patient = own or next(filter(None, patients.values()))
        subfolders = [path for path in subfolders if patients[path] != patient]
    else:
        scans = [] if (folder / _RESULTS_MARK).is_dir() else _scans_among_volumes(files, beside_scan)
    found = [(case_name(path), path) for path in scans]
    for path in subfolders:
        found += _below(path, above | {real}, beside_scan=beside_scan or bool(scans))
    return [(case_name(folder), found[0][1])] if len(found) == 1 and not _is_split(folder) else found


def _scans_among_volumes(files: list[Path], beside_scan: bool) -> list[Path]:
    """Masks that are not named as such are told by their voxels. They are small, so few scans are opened."""
    volumes = [path for path in files if _looks_like_scan(path) and not folders.named_as_labels(path)]
    sizes = {path: path.stat().st_size if path.exists() else 0 for path in volumes}
    limit = max(sizes.values(), default=0) * (1 if beside_scan else _SMALLER)
    small = sorted((path for path in volumes if sizes[path] <= limit), key=sizes.__getitem__)
    masks = set(takewhile(holds_labels, small))
    return [path for path in volumes if path not in masks]


def _is_split(folder: Path) -> bool:
    return bool(SPLIT_FOLDER.fullmatch(folder.name))


def _named_as_labels(folder: Path) -> bool:
    return folders.named_as_labels(folder) or (_is_split(folder) and not folder.name.lower().startswith("images"))


def _looks_like_scan(path: Path) -> bool:
    name = path.name.lower()
    if folders.is_volume_file(path):
        return not folders.is_data_file(path)
    if name.endswith(".zip"):
        with suppress(zipfile.BadZipFile, OSError), zipfile.ZipFile(path) as archive:
            return any(format_of(Path(member)) or member.endswith("DICOMDIR") for member in archive.namelist())
    return name.endswith(_UNREAD_SUFFIXES)


def _patient_in(files: Iterable[Path]) -> str | None:
    """What tells apart the patient of the first DICOM image among files; None if there is no such image."""
    try:
        for path in files:
            if folders.is_dicom_file(path):
                from fastseg.io.dicom.headers import code, read_header

                if (header := read_header(path)).kind == "image":
                    return code(header.dataset, "PatientID") or code(header.dataset, "StudyInstanceUID") or "unnamed"
            elif format_of(path) == "dicom":
                return "damaged"
    except (InputError, OSError):
        return "damaged"
    return None


def _may_hold_points(path: Path) -> bool:
    return path.suffix.lower() in TABLE_SUFFIXES or format_of(path) == "markups"


def _may_hold_labels(path: Path) -> bool:
    if path.is_dir():
        return any(folders.is_volume_file(file) or folders.is_dicom_file(file) for file in folders.walk(path))
    is_dicom = format_of(path) in ("dicom", "rtstruct", "seg") or folders.is_dicom_file(path)
    return is_dicom or (folders.is_volume_file(path) and not folders.is_data_file(path))
