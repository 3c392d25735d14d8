"""A volume from a DICOM series or an enhanced multi-frame file."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.multival import MultiValue

from fastseg.core.errors import InputError
from fastseg.core.volume import Grid, Volume
from fastseg.io import folders
from fastseg.io.dicom import choosing, grey_values, phases, stack
from fastseg.io.dicom.headers import DicomFrame, Header, code, has, number, quietly, read_header
from fastseg.io.formats import voxels
from fastseg.io.names import listed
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
LOSSY = ("LossyImageCompression", "LossyImageCompressionRatio", "LossyImageCompressionMethod")
_ALSO_KEPT = ("IssuerOfPatientID", "StudyDescription", *LOSSY)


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


def read_series(path: Path, series: str | int | None = None, channel: int | None = None) -> Volume:
    with quietly():
        files = list(folders.walk(path))
        readable = {file: read_header(file) for file in files if folders.is_dicom_file(file)}
        found = phases.split(choosing.main_stack(choosing.choose(list(readable.values()), series)))
        count, paths = len(found.volumes), tuple(file.absolute() for file in readable)
        wanted = [found.volumes[index] for index in voxels.wanted_volumes(count, channel)]
        sources = [_source(planes, paths) for planes in wanted]
        _check_one_grid(sources)
        first, *others = map(_read_volume, wanted, sources)
    notes = list(found.notes)
    if skipped := sum(file.suffix.lower() == ".dcm" and file not in readable for file in files):
        notes.append(f"{skipped} of the files named .dcm are empty or not DICOM, and were skipped")
    if found.fourth_axis is None and all(np.array_equal(first.array, other.array) for other in others):
        others = []  # the same slices, exported again under other tags
    volume = Volume.stacked([first, *others], found.fourth_axis if others else None)
    return replace(volume, notes=(*volume.notes, *dict.fromkeys(notes)), channel=channel if count > 1 else None)


def series_source(headers: list[Header]) -> DicomSource:
    """Where the images of one series lie, without reading their pixels."""
    files = tuple(header.path.absolute() for header in headers)
    sources = [_source(planes, files) for planes in phases.split(choosing.main_stack(headers)).volumes]
    _check_one_grid(sources)
    return sources[0]


def _source(planes: list[list[DicomFrame]], files: tuple[Path, ...]) -> DicomSource:
    frames = [min(plane, key=_taken) if len(plane) > 1 else plane[0] for plane in planes]
    (grid, depths), first = stack.regular_grid(frames), frames[0].header.dataset
    return DicomSource(files, grid, code(first, "SeriesInstanceUID"), _tags(first), _references(frames), depths)


def _taken(frame: DicomFrame) -> tuple[float, str]:
    """An order among the frames of one position that does not depend on file names."""
    return number(frame.header.dataset, "InstanceNumber", 0), code(frame.header.dataset, "SOPInstanceUID")


def _check_one_grid(sources: list[DicomSource]) -> None:
    if not all(sources[0].grid.matches(source.grid) for source in sources):
        choices = listed(f"{index} ({len(source.images)} slices)" for index, source in enumerate(sources))
        raise InputError(
            f"the series holds {len(sources)} phases or passes at different positions, not a single 3D volume; "
            f"choose with --channel (channel= in Python): {choices}"
        )


def _read_volume(planes: list[list[DicomFrame]], source: DicomSource) -> Volume:
    planes = [sorted(plane, key=_taken) if len(plane) > 1 else plane for plane in planes]
    frames, grid, depths = [plane[0] for plane in planes], source.grid, source.depths
    array, repeated = _grey_values(planes)
    notes = phases.check_repeats(repeated, len(planes), max(map(len, planes)))
    array = voxels.rescaled(array, [frame.slope for frame in frames], [frame.intercept for frame in frames])
    dataset = frames[0].header.dataset
    if code(dataset, "Modality") != "MR":  # odd and even slices of one MR volume may differ in brightness
        phases.check_not_interleaved(array)
    if grid.shape[2] != len(frames) or (depths % 1).any():
        array, gaps = stack.interpolated(array, depths), np.diff(depths) * grid.spacing[2]
        notes.append(
            f"slices are missing or unevenly spaced (gaps of {gaps.min():.3g} to {gaps.max():.3g} mm): "
            f"{len(frames)} were resampled to {grid.shape[2]}, {grid.spacing[2]:.3g} mm apart"
        )
    if len(frames) == 1:
        notes.append("this is a single slice; a series is read from its folder")
    if grey_values.is_inverted(dataset):
        notes.append("the pixels are MONOCHROME1, and were inverted so that higher values are brighter")
    return Volume(array, grid.affine, source, tuple(notes))


def _tags(dataset: Dataset) -> dict[str, str]:
    values = {keyword: value for keyword in (*INHERITED, *_ALSO_KEPT) if (value := dataset.get(keyword))}
    return {key: "\\".join(map(str, v)) if isinstance(v, MultiValue) else str(v) for key, v in values.items()}


def _references(frames: list[DicomFrame]) -> tuple[tuple[str, str, int], ...]:
    """Only a multi-frame class has frame numbers, though single images may state that they have one frame."""
    references = []
    for frame in frames:
        dataset = frame.header.dataset
        numbered = has(dataset, "PerFrameFunctionalGroupsSequence") or number(dataset, "NumberOfFrames", 1) > 1
        references.append((frame.header.sop_class, code(dataset, "SOPInstanceUID"), (frame.index + 1) * numbered))
    return tuple(references)


def _grey_values(planes: list[list[DicomFrame]]) -> tuple[np.ndarray, int]:
    """Each plane's first frame, opening each file once, and the number of planes that also have a different one."""
    places: dict[Header, list[tuple[int, DicomFrame]]] = defaultdict(list)
    for index, plane in enumerate(planes):
        for frame in plane:
            places[frame.header].append((index, frame))
    array, checksums = None, defaultdict(set)
    for own in places.values():
        pixels = grey_values.read_grey_values(own[0][1])
        if array is None:
            array = np.empty((*pixels.shape[:2], len(planes)), pixels.dtype.newbyteorder("="), order="F")
        array = array.astype(np.promote_types(array.dtype, pixels.dtype), copy=False)
        for index, frame in own:
            if frame is planes[index][0]:
                array[..., index] = pixels[..., frame.index]
            if len(planes[index]) > 1:
                checksums[index].add(hash(pixels[..., frame.index].astype(np.int32).tobytes(order="F")))
    return np.asarray(array), sum(len(found) > 1 for found in checksums.values())
