"""Finding a folder's RTSTRUCT or SEG, and the series that it was drawn on."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from pydicom import Dataset, uid
from pydicom.dataelem import RawDataElement

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Grid
from fastseg.io import folders
from fastseg.io.dicom import rtstruct, seg
from fastseg.io.dicom.headers import Header, code, quietly, read_header, read_headers
from fastseg.io.dicom.series import dicom_source, image_series, read_volume, series_lines
from fastseg.io.names import listed
from fastseg.io.source import reading
from fastseg.io.suffixes import format_of


def read_dicom_labels(path: Path, grid: Grid | None) -> Segmentation:
    """From an RTSTRUCT or SEG file, or a folder that holds one."""
    headers = read_headers(path)
    header = _only_labels(headers)
    dataset, is_rtstruct = header.dataset, header.sop_class == uid.RTStructureSetStorage
    with reading(header.path, "DICOM label file"), quietly():
        _check_whole(header)
        series, frames = _references(dataset)
        if grid is None:
            grid = _series_grid(headers + (_nearby(path, series) if is_rtstruct and path.is_file() else []), series)
        source = dicom_source(grid) if grid else None
        drawn_on_it = source is not None and source.series in series
        if source and not drawn_on_it and frames and source.tags.get("FrameOfReferenceUID") not in {None, *frames}:
            raise InputError("the labels were drawn on another scan: the frames of reference differ")
        originals = source.depths if source and drawn_on_it else None
        if not is_rtstruct:
            return seg.read(header, grid, originals)
        if grid is None:
            raise InputError("an RTSTRUCT has no grid of its own, and the series that it was drawn on is not beside it")
        return rtstruct.read(dataset, grid, originals)


def survey_files(paths: list[Path]) -> tuple[list[Path], bool]:
    """The label files among DICOM files, and whether there is an image too."""
    headers = list(map(read_header, paths))
    return [header.path for header in _label_headers(headers)], bool(image_series(headers))


def series_of(labels: Path, folder: Path) -> str | None:
    """The UID of the series in `folder` that a label file refers to. Damage is left for the readers to report."""
    with suppress(InputError), reading(labels), quietly():
        series = _references(read_header(labels).dataset)[0]
        for path in filter(folders.is_dicom_file, folders.walk(folder)):
            if (found := code(read_header(path).dataset, "SeriesInstanceUID")) in series:
                return found
    return None


def summary(path: Path) -> tuple[list[str], int]:
    """A line for each series and label file at or under a path, and the number of series."""
    with quietly():
        headers = read_headers(path)
        series = image_series(headers)
        places = [own[0].path.relative_to(path).parent for own in series.values()]
        lines = [
            f"series {line}" + (f" in {place}" if place.name else "")
            for line, place in zip(series_lines(series), places, strict=True)
        ]
        for header in _label_headers(headers):
            is_rtstruct = header.sop_class == uid.RTStructureSetStorage
            found = rtstruct.outlines_of(header.dataset) if is_rtstruct else seg.structures_of(header.dataset).values()
            names = listed((structure.name for structure in found), 200)
            file = header.path.relative_to(path) if path.is_dir() else path.name
            lines.append(f"{'RTSTRUCT' if is_rtstruct else 'SEG'} {file}: {names}")
    return lines, len(series)


def _label_headers(headers: list[Header]) -> list[Header]:
    """Without copies."""
    found = {code(one.dataset, "SOPInstanceUID"): one for one in reversed(headers) if one.kind == "labels"}
    return sorted(found.values(), key=lambda header: header.path)


def _only_labels(headers: list[Header]) -> Header:
    found = _label_headers(headers)
    if len(found) > 1:
        raise InputError(f"it holds several label files; name one of {listed(one.path.name for one in found)}")
    if not found:
        raise InputError("it holds no masks, RTSTRUCT or DICOM SEG")
    return found[0]


def _check_whole(header: Header) -> None:
    """pydicom reads a sequence that is cut short without complaint, which would lose contours."""
    dataset = header.dataset
    last = dataset.get_item(max(dataset.keys()), keep_deferred=True)
    deflated = dataset.file_meta.get("TransferSyntaxUID") == uid.DeflatedExplicitVRLittleEndian
    end = last.value_tell + last.length if isinstance(last, RawDataElement) and last.length != 0xFFFFFFFF else 0
    if end > header.path.stat().st_size and not deflated:
        raise EOFError


def _references(dataset: Dataset) -> tuple[set[str], set[str]]:
    """The UIDs of the series and the frames of reference that labels refer to."""
    frames = list(dataset.get("ReferencedFrameOfReferenceSequence") or ())
    studies = [study for frame in frames for study in frame.get("RTReferencedStudySequence") or ()]
    series = [one for study in studies for one in study.get("RTReferencedSeriesSequence") or ()]
    series += dataset.get("ReferencedSeriesSequence") or ()
    frame_uids = {code(one, "FrameOfReferenceUID") for one in [dataset, *frames]}
    return {code(one, "SeriesInstanceUID") for one in series} - {""}, frame_uids - {""}


def _series_grid(headers: list[Header], series: set[str]) -> Grid | None:
    present = sorted(series & set(image_series(headers)))
    return read_volume(headers, present[0]).grid if present else None


def _nearby(path: Path, series: set[str]) -> list[Header]:
    """The images in the file's folder, or else in a folder within or beside it that begins with the series."""

    def images(folder: Path) -> list[Path]:
        return [file for file in folders.entries(folder) if format_of(file) not in ("rtstruct", "seg")]

    home = path.absolute().parent
    with suppress(InputError, OSError):
        found = [read_header(file) for file in images(home) if folders.is_dicom_file(file)]
        if series & set(image_series(found)):
            return found
    for parent in (home, home.parent):
        for folder in folders.entries(parent):
            with suppress(InputError, OSError):
                first = next(filter(folders.is_dicom_file, images(folder)[:20]), None) if folder.is_dir() else None
                if first and code(read_header(first).dataset, "SeriesInstanceUID") in series:
                    return read_headers(folder)
    return []
