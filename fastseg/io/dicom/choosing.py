"""Which of a folder's series is the scan, and which of its frames make the volume."""

from __future__ import annotations

import re
from collections import defaultdict

from fastseg.core.errors import InputError
from fastseg.io.dicom import stack
from fastseg.io.dicom.headers import COLOURS, DicomFrame, Header, code, frames_of, shown
from fastseg.io.names import match_key

_SECONDARY_CAPTURE = "1.2.840.10008.5.1.4.1.1.7"
_PLANNING_WORD = re.compile(r"scout|locali[sz]er|topogram|surview|scanogram|summary|dose report", re.IGNORECASE)


def image_series(headers: list[Header]) -> dict[str, list[Header]]:
    """The images of each series, without localizers."""
    series = defaultdict(list)
    for header in headers:
        if header.kind == "image" and "LOCALIZER" not in code(header.dataset, "ImageType"):
            series[code(header.dataset, "SeriesInstanceUID")].append(header)
    return dict(series)


def scans(series: dict[str, list[Header]]) -> dict[str, list[Header]]:
    """The series without the pictures that come with a scan, unless there is nothing else."""
    if len(series) < 2:
        return series
    stacks = {series_uid: own for series_uid, own in series.items() if _may_be_volume(own)} or series
    return {series_uid: own for series_uid, own in stacks.items() if not _is_for_planning(own[0])} or stacks


def choose(headers: list[Header], wanted: str | int | None) -> list[Header]:
    """The images of the wanted series, or of the only scan."""
    series = image_series(headers)
    if not series:
        if any(header.kind == "image" for header in headers):
            raise InputError("this is a localizer (a scout view), not a 3D volume")
        if any(header.kind == "labels" for header in headers):
            raise InputError("this holds labels (RTSTRUCT or SEG), not an image")
        raise InputError("it holds no DICOM image that has a position in the patient")
    if wanted is None:
        matches = list(scans(series).values())
    else:
        matches = [own for series_uid, own in series.items() if _is_called(own[0], series_uid, str(wanted))]
    if len(matches) != 1:
        problem = f"no series is {wanted}" if not matches else f"it holds {len(matches)} series"
        raise InputError(f"{problem}; choose with --series (series= in Python): {'; '.join(series_lines(series))}")
    return matches[0]


def series_lines(series: dict[str, list[Header]]) -> list[str]:
    """How each series is shown. The UID appears only where the number does not tell it from the others."""
    labels = [code(headers[0].dataset, "SeriesNumber") for headers in series.values()]
    lines = []
    for label, (series_uid, headers) in zip(labels, series.items(), strict=True):
        dataset = headers[0].dataset
        what = f"{code(dataset, 'Modality')} {shown(dataset, 'SeriesDescription')}".strip()
        name = label if label and labels.count(label) == 1 else series_uid
        lines.append(f"{name} ({what}, {_count(headers)} slices)")
    return lines


def main_stack(headers: list[Header]) -> list[DicomFrame]:
    """The frames that share a size and an orientation. A lone other frame is a reference picture."""
    if "MOSAIC" in code(headers[0].dataset, "ImageType"):
        raise InputError("this is a mosaic of slices (fMRI or diffusion), not a single 3D volume")
    stacks = _stacks(headers)
    if (main := _dominant(stacks)) is None:
        raise InputError(f"its slices have {len(stacks)} orientations or sizes, so they make no single 3D volume")
    return main


def _stacks(headers: list[Header]) -> list[list[DicomFrame]]:
    stacks: list[list[DicomFrame]] = []
    for frame in (frame for header in headers for frame in frames_of(header)):
        same = (one for one in stacks if one[0].size == frame.size and abs(one[0].steps - frame.steps).max() < 1e-3)
        if (own := next(same, None)) is None:
            stacks.append(own := [])
        own.append(frame)
    return stacks


def _dominant(stacks: list[list[DicomFrame]]) -> list[DicomFrame] | None:
    main = max(stacks, key=len)
    strays = sum(map(len, stacks)) - len(main)
    return None if strays and (len(main) == 1 or strays > min(len(stacks) - 1, 3)) else main


def _may_be_volume(headers: list[Header]) -> bool:
    """True for a damaged series too, so that another is never taken in its place."""
    if _count(headers) == 1 or code(headers[0].dataset, "PhotometricInterpretation").startswith(COLOURS):
        return False
    try:
        main = _dominant(_stacks(headers))
    except InputError:
        return True
    return main is not None and len(stack.by_plane(main)) > 1


def _is_for_planning(header: Header) -> bool:
    words = f"{code(header.dataset, 'ImageType')} {code(header.dataset, 'SeriesDescription')}"
    return header.sop_class == _SECONDARY_CAPTURE or bool(_PLANNING_WORD.search(words))


def _count(headers: list[Header]) -> int:
    return sum(int(code(header.dataset, "NumberOfFrames") or 1) for header in headers)


def _is_called(header: Header, series_uid: str, wanted: str) -> bool:
    description = match_key(str(header.dataset.get("SeriesDescription") or ""))
    return wanted in (series_uid, code(header.dataset, "SeriesNumber")) or match_key(wanted) == description
