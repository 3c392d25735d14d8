"""Opening DICOM files quietly, telling what they are, and finding where their frames lie."""

from __future__ import annotations

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.datadict import keyword_dict
from pydicom.tag import BaseTag

from fastseg.core.errors import InputError
from fastseg.io import folders
from fastseg.io.formats import voxels
from fastseg.io.source import reading

LABEL_CLASSES = {uid.RTStructureSetStorage, uid.SegmentationStorage, "1.2.840.10008.5.1.4.1.1.66.7"}  # label-map SEG
COLOURS = ("RGB", "YBR", "PALETTE")  # how the photometric interpretations that are not grey begin
_MOST_CLASSIC_FRAMES = 20_000  # a header alone must not make us build millions
_IGNORE_PYDICOM = ("ignore", None, Warning, re.compile(r"(pydicom|fastseg\.io\.dicom)\b"), 0)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide pydicom's warnings and logs, which quote header values. `catch_warnings` would be unsafe among threads."""
    filters: Any = warnings.filters
    logger, silence = logging.getLogger("pydicom"), logging.Filter("no logger has this name")
    logger.addFilter(silence)
    filters.insert(0, _IGNORE_PYDICOM)
    try:
        yield
    finally:
        logger.removeFilter(silence)
        with suppress(ValueError):
            filters.remove(_IGNORE_PYDICOM)


@cache
def _tag(keyword: str) -> BaseTag:
    return BaseTag(keyword_dict[keyword])


def has(dataset: Dataset, keyword: str) -> bool:
    return _tag(keyword) in dataset.keys()  # noqa: SIM118 (the data set would convert the tag again)


def raw(dataset: Dataset, keyword: str) -> Any:
    """An element's value, as bytes if pydicom has not converted it yet: converting is most of the cost of a series."""
    element = dataset.get_item(_tag(keyword))
    return None if element is None else element.value


def code(dataset: Dataset, keyword: str) -> str:
    """A UID or code string; empty if it is missing."""
    value = raw(dataset, keyword) or ""
    return value.decode(errors="replace").strip("\0 ") if isinstance(value, bytes) else str(value)


def numbers(dataset: Dataset, keyword: str) -> np.ndarray:
    """The values of a decimal or integer string; none if it is missing."""
    value = raw(dataset, keyword)
    if isinstance(value, bytes):
        value = value.strip(b"\0 ").split(b"\\") if value.strip(b"\0 ") else None
    return np.array([] if value is None or value == "" else value, float).ravel()


def number(dataset: Dataset, keyword: str, default: float) -> float:
    return float(next(iter(numbers(dataset, keyword)), default))


def short(dataset: Dataset, keyword: str, default: int | None = None) -> int:
    """An unsigned short, which is required unless there is a default."""
    value = raw(dataset, keyword)
    if value is None:
        if default is None:
            raise KeyError(keyword)
        return default
    order: Literal["little", "big"] = "little" if dataset.original_encoding[1] else "big"
    return int.from_bytes(value, order) if isinstance(value, bytes) else int(value)


def transfer_syntax(dataset: Dataset) -> uid.UID:
    """A file without meta information is given the syntax that it was read in."""
    meta = dataset.file_meta
    if "TransferSyntaxUID" not in meta:
        implicit, little = dataset.original_encoding
        plain = uid.ImplicitVRLittleEndian if implicit else uid.ExplicitVRLittleEndian
        meta.TransferSyntaxUID = plain if little else uid.ExplicitVRBigEndian
    return meta["TransferSyntaxUID"].value


@dataclass(frozen=True, eq=False, repr=False)
class Header:
    """A file whose pixels are still on disk. `kind` is "image", "labels" or "other"."""

    path: Path
    dataset: Dataset
    sop_class: str
    kind: str


def read_header(path: Path) -> Header:
    with reading(path, "DICOM file"), quietly():
        dataset = dcmread(path, defer_size=4096, force=True)
        own, stated = code(dataset, "SOPClassUID"), code(dataset.file_meta, "MediaStorageSOPClassUID")
        sop_class = stated if stated.startswith(own) else own  # the file may end within its own
        kind = "labels" if sop_class in LABEL_CLASSES else "other"
        if not has(dataset, "PixelData"):
            name = uid.UID(sop_class).name
            if not len(dataset) or not sop_class or "Image Storage" in name or sop_class == uid.SegmentationStorage:
                raise InputError("the file is truncated: it has no pixel data")
        elif kind == "other" and sop_class != uid.RTDoseStorage and _is_placed(dataset):
            kind = "image"
        return Header(path, dataset, sop_class, kind)


def read_headers(path: Path) -> list[Header]:
    """Every DICOM file at or under a path."""
    return [read_header(file) for file in folders.walk(path) if folders.is_dicom_file(file)]


def _is_placed(dataset: Dataset) -> bool:
    return has(dataset, "ImagePositionPatient") or has(dataset, "PerFrameFunctionalGroupsSequence")


def may_be_image(path: Path) -> bool:
    """True for a damaged file too, so that its case fails rather than goes missing."""
    try:
        return read_header(path).kind == "image"
    except InputError:
        return True


def scans_among(files: list[Path], folder: Path) -> list[Path]:
    """The scans that a folder's own files make: the folder, or each file if each is a multi-frame series."""
    whole: dict[str, Path] = {}
    for path in filter(folders.is_dicom_file, files):
        try:
            header = read_header(path)
        except InputError:
            return [folder]
        if header.kind == "image":
            series = code(header.dataset, "SeriesInstanceUID")
            if code(header.dataset, "NumberOfFrames") in ("", "1") or series in whole:
                return [folder]
            whole[series] = path
    return [folder] if len(whole) == 1 else list(whole.values())


@dataclass(frozen=True, eq=False, repr=False)
class DicomFrame:
    """One plane of pixels in LPS millimetres. The rows of `steps` lead to the next column and to the next row."""

    header: Header
    index: int
    size: tuple[int, int]
    position: np.ndarray
    steps: np.ndarray
    slope: float
    intercept: float

    @property
    def normal(self) -> np.ndarray:
        normal = np.cross(*self.steps)
        return normal / np.linalg.norm(normal)


def group(dataset: Dataset, index: int, keyword: str) -> Dataset:
    """A frame's functional group: its own, or the shared one, or else the top level, as in a classic image."""
    for holder, item in (("PerFrameFunctionalGroupsSequence", index), ("SharedFunctionalGroupsSequence", 0)):
        if has(dataset, holder) and (items := dataset.get(holder)) and (found := items[item].get(keyword)):
            return found[0]
    return dataset


def frames_of(header: Header) -> list[DicomFrame]:
    dataset, frames = header.dataset, []
    with reading(header.path, "DICOM image"):
        count, size = int(number(dataset, "NumberOfFrames", 1)), (short(dataset, "Columns"), short(dataset, "Rows"))
        voxels.check_size((*size, count))
        classic = count > 1 and not has(dataset, "PerFrameFunctionalGroupsSequence")
        if count > 1 and not classic and count != len(dataset.PerFrameFunctionalGroupsSequence):
            raise InputError(f"it claims {count} frames but does not give each a position")
        for index in range(1 if classic else count):
            position = numbers(group(dataset, index, "PlanePositionSequence"), "ImagePositionPatient")
            cosines = numbers(group(dataset, index, "PlaneOrientationSequence"), "ImageOrientationPatient")
            spacing = numbers(group(dataset, index, "PixelMeasuresSequence"), "PixelSpacing")
            if (len(position), len(cosines), len(spacing)) != (3, 6, 2) or not np.isfinite(position).all():
                raise InputError("it lacks the position, orientation or pixel spacing that place it in the patient")
            rescale = group(dataset, index, "PixelValueTransformationSequence")
            slope, intercept = number(rescale, "RescaleSlope", 1) or 1, number(rescale, "RescaleIntercept", 0)
            if has(rescale, "ModalityLUTSequence") and rescale.ModalityLUTSequence:  # a table takes their place
                slope, intercept = 1, 0
            steps = cosines.reshape(2, 3) * spacing[::-1, None]
            frames.append(DicomFrame(header, index, size, position, steps, slope, intercept))
        if classic:
            first, normal, offsets = frames[0], frames[0].normal, _frame_offsets(dataset, count)
            return [replace(first, index=n, position=first.position + mm * normal) for n, mm in enumerate(offsets)]
    return frames


def _frame_offsets(dataset: Dataset, count: int) -> np.ndarray:
    """Millimetres along the normal, for a file that gives one position for all its frames, as some cone-beam CTs do."""
    for keyword in ("GridFrameOffsetVector", "SliceLocationVector"):
        if len(offsets := numbers(dataset, keyword)) == count:
            return offsets - offsets[0]
    step = number(dataset, "SpacingBetweenSlices", 0) or number(dataset, "SliceThickness", 0)
    in_time = any(has(dataset, keyword) for keyword in ("FrameTime", "FrameTimeVector", "CineRate"))
    if not step or (in_time and code(dataset, "Modality") != "CT") or count > _MOST_CLASSIC_FRAMES:
        raise InputError(f"it claims {count} frames but does not give each a position, or a step between slices")
    return step * np.arange(count)


def shown(dataset: Dataset, keyword: str) -> str:
    """Free text for a message, without the patient's name and ID, which people do type into descriptions."""
    text = " ".join(str(dataset.get(keyword) or "").split())
    private = [str(dataset.get("PatientID") or ""), *re.split(r"[\^=\s]", str(dataset.get("PatientName") or ""))]
    for word in filter(None, private):
        text = re.sub(re.escape(word) if len(word) > 2 else rf"\b{re.escape(word)}\b", "…", text, flags=re.IGNORECASE)
    return text
