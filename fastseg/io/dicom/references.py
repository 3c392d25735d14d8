"""The series that an RTSTRUCT or SEG was drawn on, and finding it."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset

from fastseg.core.errors import InputError
from fastseg.io import folders
from fastseg.io.dicom.choosing import image_series, scans, series_lines
from fastseg.io.dicom.headers import Header, code, read_header, read_headers
from fastseg.io.dicom.series import DicomSource
from fastseg.io.suffixes import format_of

_FILES_TRIED = 20  # of a neighbouring folder, to find its first DICOM file


@dataclass(frozen=True)
class References:
    """`series` maps each series' UID to that of its frame of reference. `images` counts the slices that are listed."""

    series: dict[str, str]
    frames: frozenset[str]
    images: int

    @classmethod
    def of(cls, dataset: Dataset) -> References:
        own = code(dataset, "FrameOfReferenceUID")
        frames = list(dataset.get("ReferencedFrameOfReferenceSequence") or ())
        listed = [(one, own) for one in dataset.get("ReferencedSeriesSequence") or ()]
        listed[:0] = [
            (one, code(frame, "FrameOfReferenceUID"))
            for frame in frames
            for study in frame.get("RTReferencedStudySequence") or ()
            for one in study.get("RTReferencedSeriesSequence") or ()
        ]
        series = {uid: frame for one, frame in listed if (uid := code(one, "SeriesInstanceUID"))}
        uids = {own, *(code(frame, "FrameOfReferenceUID") for frame in frames)}
        uids = uids - {""} or {roi_frame(roi) for roi in dataset.get("StructureSetROISequence") or ()} - {""}
        return cls(series, frozenset(uids), len(listed[0][0].get("ContourImageSequence") or ()) if listed else 0)

    def frames_for(self, source: DicomSource) -> set[str]:
        """The frames of reference that stand for the source's. Anonymising may have changed one file's UID only."""
        own = {source.tags.get("FrameOfReferenceUID", ""), self.series.get(source.series, "")} - {""}
        if source.series not in self.series and own and self.frames and not own & self.frames:
            raise InputError("the labels were drawn on another scan: the frames of reference differ")
        return own

    def may_be_on(self, header: Header) -> bool:
        """Whether an image is of a series that is referred to or, since that is optional, in the frame of reference."""
        if self.series:
            return code(header.dataset, "SeriesInstanceUID") in self.series
        return code(header.dataset, "FrameOfReferenceUID") in self.frames

    def series_among(self, headers: list[Header]) -> list[Header]:
        """The images of the series that was drawn on; none if it is not there."""
        found = image_series(list(filter(self.may_be_on, headers)))
        if self.series:
            return next((found[series_uid] for series_uid in self.series if series_uid in found), [])
        if len(found := scans(found)) > 1:
            choices = "; ".join(series_lines(found))
            raise InputError(f"it refers to no series, and several share its frame of reference: {choices}")
        return next(iter(found.values()), [])

    def series_near(self, path: Path) -> list[Header]:
        """The series in the file's folder, or else in a folder within or beside it that begins with the series."""
        home = path.absolute().parent
        headers = []
        with suppress(InputError, OSError):
            headers = [read_header(file) for file in _images(home) if folders.is_dicom_file(file)]
        if found := self.series_among(headers):
            return found
        for parent in (home, home.parent):
            headers = []
            with suppress(InputError):
                for folder in filter(Path.is_dir, folders.entries(parent)):
                    headers += self._headers_if_drawn_on(folder)
                    if headers and self.series:
                        break
            if found := self.series_among(headers):
                return found
        return []

    def _headers_if_drawn_on(self, folder: Path) -> list[Header]:
        with suppress(InputError, OSError):
            first = next(filter(folders.is_dicom_file, _images(folder)[:_FILES_TRIED]), None)
            if first and self.may_be_on(read_header(first)):
                return read_headers(folder)
        return []


def roi_frame(roi: Dataset) -> str:
    return code(roi, "ReferencedFrameOfReferenceUID")


def _images(folder: Path) -> list[Path]:
    return [file for file in folders.entries(folder) if format_of(file) not in ("rtstruct", "seg")]
