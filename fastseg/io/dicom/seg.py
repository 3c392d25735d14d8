"""Reading DICOM Segmentation objects: binary, fractional and label-map ones."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from pydicom.pixels import iter_pixels

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Grid, corners, transform
from fastseg.geometry import regrid
from fastseg.io.dicom import planes, stack
from fastseg.io.dicom.headers import DicomFrame, Header, frames_of, group, number, short, transfer_syntax
from fastseg.io.dicom.planes import DrawnOn
from fastseg.io.names import structures_named
from fastseg.io.source import FLIP_LPS, Source, lps_affine

_BACKGROUND_CODE = "125040"


def structures_of(dataset: Dataset) -> dict[int, Structure]:
    """By segment number, without a label map's background."""
    background = _background(dataset)
    described = [one for one in dataset.SegmentSequence if one.SegmentNumber not in background]
    values = [int(one.SegmentNumber) for one in described]
    names = [str(one.get("SegmentLabel") or f"Segment {one.SegmentNumber}") for one in described]
    return dict(zip(values, structures_named(names, values), strict=True))


def _background(dataset: Dataset) -> set[int]:
    """The padding value, which is 0 unless stated, and any segment that is coded as background."""
    if dataset.SegmentationType != "LABELMAP":
        return set()
    codes = {one.SegmentNumber: one.get("SegmentedPropertyTypeCodeSequence") for one in dataset.SegmentSequence}
    coded = {value for value, code in codes.items() if code and code[0].get("CodeValue") == _BACKGROUND_CODE}
    return {short(dataset, "PixelPaddingValue", 0), *coded, *{0} - set(codes)}


def read(header: Header, grid: Grid | None, drawn_on: DrawnOn) -> Segmentation:
    """Without a grid, the result spans the file's first plane to its last."""
    frames = frames_of(header)
    measures = group(header.dataset, 0, "PixelMeasuresSequence")
    stated_mm, thickness_mm = (abs(number(measures, key, 0)) for key in ("SpacingBetweenSlices", "SliceThickness"))
    outline = _plane(frames[0], frames[0].normal).to_patient(corners((0, 0, 0), (*frames[0].size, 0)))
    if grid is None or (axis := planes.flat_axis(grid, [outline])) is None:
        distinct = [plane[0] for plane in stack.by_plane(frames)]
        gaps = np.diff([frame.position for frame in distinct], axis=0) @ frames[0].normal
        step_mm = stated_mm or drawn_on.step_mm(gaps, thickness_mm)
        own = stack.regular_grid(distinct, step_mm)[0]
        own = Grid(own.shape, own.affine, Source((header.path.absolute(),)))
        labels = _on_slices(header, frames, own, 2, DrawnOn(), step_mm or 0.0, thickness_mm)
        return regrid.on_grid(labels, grid) if grid else labels
    return _on_slices(header, frames, grid, axis, drawn_on, stated_mm, thickness_mm)


def _on_slices(
    header: Header,
    frames: list[DicomFrame],
    grid: Grid,
    axis: int,
    drawn_on: DrawnOn,
    step_mm: float,
    thickness_mm: float,
) -> Segmentation:
    # Each frame is resampled within its plane onto slice 0, then repeated on the slices that it stands for.
    step = (FLIP_LPS @ grid.affine)[:3, axis]
    flat = Grid((*grid.shape[:axis], 1, *grid.shape[axis + 1 :]), grid.affine)
    depths = grid.to_voxels(transform(FLIP_LPS, [frame.position for frame in frames]))[:, axis].tolist()
    slices = planes.Slices(grid, axis, depths, drawn_on, step_mm=step_mm, thickness_mm=thickness_mm)
    structures, drawings = structures_of(header.dataset), defaultdict(list)
    for frame, value, mask in _masks(header, frames):
        if value not in structures:
            raise InputError(f"its pixels belong to segment {value}, which it does not describe")
        drawn, depth = Segment.from_mask(structures[value], mask.T[..., None]), depths[frame.index]
        drawings[value].append((slices.plane_at(depth), regrid.resampled(drawn, _plane(frame, step, -depth), flat)))
    segments = [slices.stacked(structure, drawings[value]) for value, structure in structures.items()]
    return Segmentation(grid, tuple(segments))


def _plane(frame: DicomFrame, step: np.ndarray, shift: float = 0) -> Grid:
    return Grid((*frame.size, 1), lps_affine(np.vstack([frame.steps, step]), frame.position + shift * step))


def _masks(header: Header, frames: list[DicomFrame]) -> Iterator[tuple[DicomFrame, int, np.ndarray]]:
    """Each frame with a segment number and a (rows, columns) mask. A fraction of one half or more is inside."""
    dataset, background = header.dataset, _background(header.dataset)
    if dataset.BitsAllocated == 1 and not transfer_syntax(dataset).is_compressed:
        pixels = _unpacked(dataset, len(frames))
    else:
        pixels = iter_pixels(dataset, raw=True)
    for frame, values in zip(frames, pixels, strict=True):
        if dataset.SegmentationType == "LABELMAP":
            yield from (
                (frame, value, values == value) for value in np.unique(values).tolist() if value not in background
            )
        else:
            value = group(dataset, frame.index, "SegmentIdentificationSequence").ReferencedSegmentNumber
            yield frame, int(value), values >= (int(dataset.get("MaximumFractionalValue") or 1) + 1) // 2


def _unpacked(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    """Frames of bits, which need not begin on a byte."""
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    if 8 * len(packed) < count * size:
        raise EOFError
    for first in range(0, count * size, size):
        bits = np.unpackbits(packed[first // 8 : (first + size) // 8 + 1], bitorder="little")
        yield bits[first % 8 :][:size].reshape(dataset.Rows, dataset.Columns)
