"""Finding a folder's RTSTRUCT or SEG, and the series that it was drawn on."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from pydicom import uid
from pydicom.dataelem import RawDataElement

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Grid
from fastseg.io.dicom import rtstruct, seg
from fastseg.io.dicom.choosing import image_series, scans, series_lines
from fastseg.io.dicom.headers import Header, code, quietly, read_header, read_headers
from fastseg.io.dicom.planes import DrawnOn
from fastseg.io.dicom.references import References
from fastseg.io.dicom.series import DicomSource, dicom_source, series_source
from fastseg.io.legend import Legend
from fastseg.io.names import listed
from fastseg.io.source import reading

_NO_GRID = "an RTSTRUCT has no grid of its own, and the series that it was drawn on is not beside it: give the image"


def read_dicom_labels(path: Path, grid: Grid | None, *, is_start: bool = False) -> Segmentation:
    """From an RTSTRUCT or SEG file, or a folder that holds one. The few planes of a start stay one slice thick."""
    headers = read_headers(path)
    header = _only_labels(headers)
    with reading(header.path, "DICOM label file"), quietly():
        _check_whole(header)
        references = References.of(header.dataset)

        @cache
        def series() -> DicomSource | None:
            found = references.series_among(headers) or (references.series_near(path) if path.is_file() else [])
            return series_source(found) if found else None

        if grid is None and (is_rtstruct(header) or path.is_dir()) and (source := series()):
            grid = _grid_of(source, header.path)
        source = dicom_source(grid) if grid else None
        frames = references.frames_for(source) if source else set()
        same_slices = source is not None and (source.series in references.series or not references.series)
        drawn_on = DrawnOn(source if same_slices else None, series, references.images, is_start)
        if not is_rtstruct(header):
            labels = seg.read(header, grid, drawn_on)
        elif grid is None:
            raise InputError(_NO_GRID)
        else:
            labels = rtstruct.read(header.dataset, grid, drawn_on, frames)
        origin = _legend(header).origin
        # Only a label-map SEG, and the ROI numbers of fastseg's own results, stand for label values.
        valued = origin is not None if is_rtstruct(header) else header.dataset.SegmentationType == "LABELMAP"
        return replace(labels, origin=origin, counted=not valued)


def read_dicom_legend(path: Path) -> Legend:
    """Of an RTSTRUCT or SEG file."""
    with quietly():
        return _legend(_only_labels([read_header(path)]))


def structure_set_at(path: Path) -> Path | None:
    """The RTSTRUCT that `read_dicom_labels` would read; None for a SEG."""
    with reading(path, "DICOM label file"):
        header = _only_labels(read_headers(path))
    return header.path if is_rtstruct(header) else None


def is_rtstruct(header: Header) -> bool:
    return header.sop_class == uid.RTStructureSetStorage


def _legend(header: Header) -> Legend:
    dataset = header.dataset
    structures = rtstruct.structures_of(dataset) if is_rtstruct(header) else seg.structures_of(dataset).values()
    account = dataset.get("StructureSetDescription" if is_rtstruct(header) else "ImageComments")
    return Legend({one.value: one.name for one in structures}, Legend.from_text(str(account or "")).origin)


def _grid_of(source: DicomSource, labels: Path) -> Grid:
    return replace(source.grid, source=replace(source, files=(*source.files, labels.absolute())))


def survey_files(paths: list[Path]) -> tuple[list[Path], bool]:
    """The label files among DICOM files, and whether there is an image too."""
    headers = list(map(read_header, paths))
    return [header.path for header in _label_headers(headers)], bool(image_series(headers))


def series_of(labels: Path, folder: Path) -> str | None:
    """The UID of the series in `folder` that a label file refers to. Damage is left for the readers to report."""
    with suppress(InputError), reading(labels), quietly():
        if found := References.of(read_header(labels).dataset).series_among(read_headers(folder)):
            return code(found[0].dataset, "SeriesInstanceUID")
    return None


def summary(path: Path) -> tuple[list[str], int]:
    """A line for each series and label file at or under a path, and the number of series that are scans."""
    with quietly():
        headers = read_headers(path)
        series = image_series(headers)
        places = [own[0].path.relative_to(path).parent for own in series.values()]
        lines = [
            f"series {line}" + (f" in {place}" if place.name else "")
            for line, place in zip(series_lines(series), places, strict=True)
        ]
        for header in _label_headers(headers):
            names = listed(_legend(header).names.values(), 200)
            file = header.path.relative_to(path) if path.is_dir() else path.name
            lines.append(f"{'RTSTRUCT' if is_rtstruct(header) else 'SEG'} {file}: {names}")
        return lines, len(scans(series))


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
