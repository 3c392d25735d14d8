"""Reading RT Structure Sets."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from pydicom import Dataset

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Grid, transform
from fastseg.geometry import polygons, regrid
from fastseg.io.dicom import planes
from fastseg.io.dicom.headers import code, number, numbers
from fastseg.io.dicom.planes import DrawnOn
from fastseg.io.dicom.references import roi_frame
from fastseg.io.formats import voxels
from fastseg.io.names import SKIPPED, structures_named
from fastseg.io.source import FLIP_LPS


@dataclass(frozen=True, eq=False)
class Roi:
    """`outlines` are its closed contours, each (n, 3) in RAS mm. With `exclusive`, any overlap of two is outside."""

    structure: Structure
    frame_of_reference: str
    outlines: list[np.ndarray]
    exclusive: bool
    thickness_mm: float


def structures_of(dataset: Dataset) -> list[Structure]:
    rois = dataset.get("StructureSetROISequence") or ()
    names = [str(roi.get("ROIName") or f"ROI {roi.ROINumber}") for roi in rois]
    return structures_named(names, [int(roi.ROINumber) for roi in rois])


def read(dataset: Dataset, grid: Grid, drawn_on: DrawnOn, frames: set[str]) -> Segmentation:
    """`frames` are the UIDs of the grid's frame of reference, if it has one."""
    rois = _rois(dataset)
    foreign = _foreign_frames({roi.frame_of_reference for roi in rois if roi.outlines} - {""}, frames)
    drawn = [roi for roi in rois if roi.outlines and roi.frame_of_reference not in foreign]
    axes = {roi: planes.flat_axis(grid, roi.outlines) for roi in drawn}
    thickness_mm = max((roi.thickness_mm for roi in drawn), default=0.0)
    slices = {}
    for axis in {axis for axis in axes.values() if axis is not None}:
        depths = [depth for roi in drawn if axes[roi] == axis for depth in _depths(grid, roi, axis)]
        slices[axis] = planes.Slices(grid, axis, depths, drawn_on, thickness_mm=thickness_mm)
    segments, notes = [], []
    for roi in rois:
        if roi not in axes:
            problem = "it is in another frame of reference" if roi.outlines else "it has no closed contour"
        else:
            across = axes[roi]
            segment = _oblique(roi, grid, drawn_on) if across is None else _filled(roi, grid, slices[across])
            if segment and segment.voxels:
                segments.append(segment)
                continue
            problem = f"its contours {'enclose no voxel of the image' if segment else 'do not lie in parallel planes'}"
        notes.append(f"{roi.structure.name}{SKIPPED}{problem}")
    return Segmentation(grid, tuple(segments), tuple(notes))


def _rois(dataset: Dataset) -> list[Roi]:
    """The two lists of ROIs are joined by number. Only where numbers repeat does their order decide."""
    if "StructureSetROISequence" in dataset and "ROIContourSequence" not in dataset:
        raise EOFError
    named, drawn = (list(dataset.get(keyword) or ()) for keyword in ("StructureSetROISequence", "ROIContourSequence"))
    values, referenced = [int(roi.ROINumber) for roi in named], [int(roi.ReferencedROINumber) for roi in drawn]
    if len(set(values)) == len(values):
        members = [[roi for roi, own in zip(drawn, referenced, strict=True) if own == value] for value in values]
    elif values == referenced:
        members = [[roi] for roi in drawn]
    else:
        raise InputError("two ROIs have the same number, so their contours cannot be told apart")
    return list(map(_roi, structures_of(dataset), map(roi_frame, named), members))


def _roi(structure: Structure, frame_of_reference: str, drawn: list[Dataset]) -> Roi:
    outlines, kinds, thickness_mm = {}, set(), 0.0
    for contour in (contour for roi in drawn for contour in roi.get("ContourSequence") or ()):
        points = transform(FLIP_LPS, numbers(contour, "ContourData").reshape(-1, 3))
        if not np.isfinite(points).all():
            raise InputError("a contour has a point that is not finite")
        kinds.add(kind := code(contour, "ContourGeometricType").upper())
        if len(points) > 2 and kind.startswith("CLOSED"):
            outlines[points.tobytes()] = points  # a copy would cancel its original
            thickness_mm = thickness_mm or abs(number(contour, "ContourSlabThickness", 0))
    return Roi(structure, frame_of_reference, list(outlines.values()), "CLOSEDPLANAR_XOR" in kinds, thickness_mm)


def _foreign_frames(used: set[str], own: set[str]) -> set[str]:
    if not own and len(used) > 1:
        raise InputError(f"its ROIs lie in {len(used)} frames of reference: read it with its DICOM series")
    if own and used and not used & own:
        raise InputError("the labels were drawn on another scan: the frames of reference differ")
    return used - own if own else set()


def _depths(grid: Grid, roi: Roi, axis: int) -> list[float]:
    return grid.to_voxels([outline.mean(axis=0) for outline in roi.outlines])[:, axis].tolist()


def _filled(roi: Roi, grid: Grid, slices: planes.Slices) -> Segment:
    axis, structure, to_voxels = slices.axis, roi.structure, np.linalg.inv(grid.affine)
    across = [other for other in range(3) if other != axis]
    by_plane = defaultdict(list)
    for outline, depth in zip(roi.outlines, _depths(grid, roi, axis), strict=True):
        by_plane[slices.plane_at(depth)].append(transform(to_voxels, outline)[:, across])
    fill, drawings = polygons.fill if roi.exclusive else polygons.fill_nested, []
    for plane, own in by_plane.items():
        mask, low = fill(own, tuple(grid.shape[other] for other in across))
        offset = np.insert(low, axis, 0).tolist()
        drawings.append((plane, Segment.from_mask(structure, np.expand_dims(mask, axis), offset)))
    return slices.stacked(structure, drawings)


def _oblique(roi: Roi, grid: Grid, drawn_on: DrawnOn) -> Segment | None:
    """Fill contours that cut across the slices on a fine grid of their own. None unless their planes are parallel."""
    outlines = roi.outlines
    longest = max(outlines, key=len)
    directions = np.linalg.svd(longest - longest.mean(axis=0), full_matrices=False)[2]
    points = np.concatenate(outlines) @ directions.T
    heights = [float((outline @ directions[2]).mean()) for outline in outlines]
    gaps = np.diff(planes.distinct_depths(heights, planes.SAME_PLANE_MM))
    spacing = np.array([*[grid.spacing.min() / 2] * 2, drawn_on.step_mm(gaps, roi.thickness_mm) or grid.spacing.max()])
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = directions.T * spacing, points.min(axis=0) @ directions
    own = Grid(tuple(int(size) + 2 for size in np.ptp(points, axis=0) / spacing), affine)
    voxels.check_size(own.shape)
    if planes.flat_axis(own, outlines) != 2:
        return None
    slices = planes.Slices(own, 2, _depths(own, roi, 2), DrawnOn(), step_mm=spacing[2])
    return regrid.resampled(_filled(roi, own, slices), own, grid)
