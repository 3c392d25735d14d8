"""A volume from a DICOM series or an enhanced multi-frame file."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from fastseg.core.errors import InputError
from fastseg.core.volume import Grid, Volume
from fastseg.io import folders
from fastseg.io.dicom import stack
from fastseg.io.dicom.headers import Frame, Header, code, frames_of, has, quietly, read_header, shown
from fastseg.io.dicom.pixels import read_pixels
from fastseg.io.formats import voxels
from fastseg.io.names import match_key
from fastseg.io.source import Source

INHERITED = (
    "PatientName",
    "PatientID",
    "PatientBirthDate",
    "PatientSex",
    "StudyInstanceUID",
    "StudyDate",
    "StudyTime",
    "StudyID",
    "AccessionNumber",
    "ReferringPhysicianName",
    "FrameOfReferenceUID",
    "PositionReferenceIndicator",
)
"""What a derived object must have, even if empty."""
_ALSO_KEPT = ("IssuerOfPatientID", "StudyDescription", "LossyImageCompression")


@dataclass(frozen=True, eq=False, repr=False)
class DicomSource(Source):
    """What RTSTRUCT and SEG need in order to refer to a series.

    For each original slice, `images` has its SOP class, SOP instance and frame number (0 in a classic image), and
    `depths` its index along the third axis of `grid`.
    """

    grid: Grid
    series: str
    tags: dict[str, str]
    images: tuple[tuple[str, str, int], ...]
    depths: np.ndarray


def dicom_source(grid: Grid) -> DicomSource | None:
    """The series that the grid was read from, if it is still that series' grid."""
    return grid.source if isinstance(grid.source, DicomSource) and grid.matches(grid.source.grid) else None


def image_series(headers: list[Header]) -> dict[str, list[Header]]:
    """The images of each series, without localizers."""
    series = defaultdict(list)
    for header in headers:
        if header.kind == "image" and "LOCALIZER" not in code(header.dataset, "ImageType"):
            series[code(header.dataset, "SeriesInstanceUID")].append(header)
    return dict(series)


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


def _count(headers: list[Header]) -> int:
    return sum(int(code(header.dataset, "NumberOfFrames") or 1) for header in headers)


def read_series(path: Path, series: str | int | None = None) -> Volume:
    with quietly():
        files = list(folders.walk(path))
        readable = {file: read_header(file) for file in files if folders.is_dicom_file(file)}
        volume = read_volume(list(readable.values()), series)
    if skipped := sum(file.suffix.lower() == ".dcm" and file not in readable for file in files):
        note = f"{skipped} of the files named .dcm are empty or not DICOM, and were skipped"
        return Volume(volume.array, volume.affine, volume.source, (*volume.notes, note))
    return volume


def read_volume(headers: list[Header], series: str | int | None) -> Volume:
    chosen = _choose(headers, series)
    if "MOSAIC" in code(chosen[0].dataset, "ImageType"):
        raise InputError("this is a mosaic of slices (fMRI or diffusion), not a single 3D volume")
    planes = stack.by_plane(_main_stack([frame for header in chosen for frame in frames_of(header)]))
    frames = [plane[0] for plane in planes]
    grid, depths = stack.regular_grid(frames)
    slopes, intercepts = [frame.slope for frame in frames], [frame.intercept for frame in frames]
    array, notes = voxels.rescaled(_stored_values(planes), slopes, intercepts), []
    if grid.shape[2] != len(frames) or (depths % 1).any():
        array, gaps = stack.interpolated(array, depths), np.diff(depths) * grid.spacing[2]
        notes.append(
            f"slices are missing or unevenly spaced (gaps of {gaps.min():.3g} to {gaps.max():.3g} mm): "
            f"{len(frames)} were resampled to {grid.shape[2]}, {grid.spacing[2]:.3g} mm apart"
        )
    if len(frames) == 1:
        notes.append("this is a single slice; a series is read from its folder")
    files = tuple(header.path.absolute() for header in headers)
    first = frames[0].header.dataset
    source = DicomSource(files, grid, code(first, "SeriesInstanceUID"), _tags(first), _references(frames), depths)
    return Volume(array, grid.affine, source, tuple(notes))


def _tags(dataset: Dataset) -> dict[str, str]:
    values = {keyword: value for keyword in (*INHERITED, *_ALSO_KEPT) if (value := dataset.get(keyword))}
    return {key: "\\".join(map(str, v)) if isinstance(v, MultiValue) else str(v) for key, v in values.items()}


def _references(frames: list[Frame]) -> tuple[tuple[str, str, int], ...]:
    return tuple(
        (one.header.sop_class, code(dataset, "SOPInstanceUID"), one.index + 1 if has(dataset, "NumberOfFrames") else 0)
        for one, dataset in ((frame, frame.header.dataset) for frame in frames)
    )


def _choose(headers: list[Header], wanted: str | int | None) -> list[Header]:
    series = image_series(headers)
    if not series:
        if any(header.kind == "image" for header in headers):
            raise InputError("this is a localizer (a scout view), not a 3D volume")
        if any(header.kind == "labels" for header in headers):
            raise InputError("this holds labels (RTSTRUCT or SEG), not an image")
        raise InputError("it holds no DICOM image that has a position in the patient")
    if wanted is None:  # a lone slice beside a volume is a stray
        matches = [own for own in series.values() if _count(own) > 1] or list(series.values())
    else:
        matches = [own for series_uid, own in series.items() if _is_called(own[0].dataset, series_uid, str(wanted))]
    if len(matches) != 1:
        problem = f"no series is {wanted}" if not matches else f"it holds {len(matches)} series"
        raise InputError(f"{problem}; choose with --series (series= in Python): {'; '.join(series_lines(series))}")
    return matches[0]


def _is_called(dataset: Dataset, series_uid: str, wanted: str) -> bool:
    description = match_key(str(dataset.get("SeriesDescription") or ""))
    return wanted in (series_uid, code(dataset, "SeriesNumber")) or match_key(wanted) == description


def _main_stack(frames: list[Frame]) -> list[Frame]:
    """The frames that share a size and an orientation. A lone other frame is a reference picture."""
    stacks: list[list[Frame]] = []
    for frame in frames:
        same = (one for one in stacks if one[0].size == frame.size and abs(one[0].steps - frame.steps).max() < 1e-3)
        if (own := next(same, None)) is None:
            stacks.append(own := [])
        own.append(frame)
    main = max(stacks, key=len)
    if len(stacks) > 1 and (len(main) == 1 or len(frames) - len(main) > min(len(stacks) - 1, 3)):
        raise InputError(f"its slices have {len(stacks)} orientations or sizes, so they make no single 3D volume")
    return main


def _stored_values(planes: list[list[Frame]]) -> np.ndarray:
    """One slice for each plane, opening each file once. Frames that share a plane must be copies."""
    places: dict[Header, list[tuple[int, Frame]]] = defaultdict(list)
    for index, plane in enumerate(planes):
        for frame in plane:
            places[frame.header].append((index, frame))
    array, filled = None, set()
    for header, own in places.items():
        pixels = read_pixels(header)
        if array is None:
            array = np.empty((*pixels.shape[:2], len(planes)), pixels.dtype.newbyteorder("="), order="F")
        array = array.astype(np.promote_types(array.dtype, pixels.dtype), copy=False)
        for index, frame in own:
            if index in filled and not np.array_equal(array[..., index], pixels[..., frame.index]):
                raise InputError(
                    f"{len(planes[index])} different images share one position (time points, echoes or phases), "
                    "so this is not a single 3D volume"
                )
            array[..., index] = pixels[..., frame.index]
            filled.add(index)
    return np.asarray(array)
