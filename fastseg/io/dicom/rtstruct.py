"""RT Structure Sets."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from fastseg.core.errors import InputError
from fastseg.core.palette import colour
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Grid, transform
from fastseg.geometry import polygons as contours
from fastseg.geometry import regrid
from fastseg.io.dicom import derived, planes
from fastseg.io.dicom.derived import item
from fastseg.io.dicom.headers import code, numbers, quietly
from fastseg.io.dicom.series import DicomSource
from fastseg.io.formats import voxels
from fastseg.io.names import SKIPPED, structures_named
from fastseg.io.source import FLIP_LPS


def outlines_of(dataset: Dataset) -> dict[Structure, list[np.ndarray]]:
    """Each ROI's closed contours as (n, 3) RAS points. The two lists of ROIs are joined by number, not by order."""
    if "StructureSetROISequence" in dataset and "ROIContourSequence" not in dataset:
        raise EOFError
    outlines: dict[int, dict[bytes, np.ndarray]] = defaultdict(dict)
    for roi in dataset.get("ROIContourSequence") or ():
        for contour in roi.get("ContourSequence") or ():
            points = transform(FLIP_LPS, numbers(contour, "ContourData").reshape(-1, 3))
            if not np.isfinite(points).all():
                raise InputError("a contour has a point that is not finite")
            if len(points) > 2 and code(contour, "ContourGeometricType").startswith("CLOSED"):
                outlines[int(roi.ReferencedROINumber)][points.tobytes()] = points  # a copy would cancel its original
    rois = dataset.get("StructureSetROISequence") or ()
    values = [int(roi.ROINumber) for roi in rois]
    names = [str(roi.get("ROIName") or f"ROI {roi.ROINumber}") for roi in rois]
    structures = structures_named(names, values)
    return {one: list(outlines[value].values()) for one, value in zip(structures, values, strict=True)}


def read(dataset: Dataset, grid: Grid, originals: np.ndarray | None) -> Segmentation:
    """`originals` are the depths of the slices that were drawn on, if they are the grid's own."""
    outlines = outlines_of(dataset)
    axes = {structure: planes.flat_axis(grid, own) for structure, own in outlines.items() if own}
    depths: dict[int | None, list[float]] = defaultdict(list)
    for structure, axis in axes.items():
        depths[axis] += [_depth(grid, outline, axis or 0) for outline in outlines[structure]]
    segments, notes = [], []
    for structure, own in outlines.items():
        if not own:
            notes.append(f"{structure.name}{SKIPPED}it has no closed contour")
            continue
        if (axis := axes[structure]) is None:
            segment = _oblique(structure, own, grid)
        else:
            segment = _filled(structure, own, grid, planes.Slices(grid, axis, depths[axis], originals))
        if segment is None:
            notes.append(f"{structure.name}{SKIPPED}its contours do not lie in parallel planes")
        elif segment.voxels:
            segments.append(segment)
        else:
            notes.append(f"{structure.name}{SKIPPED}its contours enclose no voxel of the image")
    return Segmentation(grid, tuple(segments), tuple(notes))


def _depth(grid: Grid, outline: np.ndarray, axis: int) -> float:
    return float(grid.to_voxels(outline.mean(axis=0))[axis])


def _filled(structure: Structure, outlines: list[np.ndarray], grid: Grid, slices: planes.Slices) -> Segment:
    axis = slices.axis
    across = [other for other in range(3) if other != axis]
    by_plane = defaultdict(list)
    for outline in outlines:
        by_plane[slices.plane_at(_depth(grid, outline, axis))].append(grid.to_voxels(outline)[:, across])
    drawings = []
    for plane, polygons in by_plane.items():
        mask, low = contours.fill(polygons, tuple(grid.shape[other] for other in across))
        offset = np.insert(low, axis, 0).tolist()
        drawings.append((plane, Segment.from_mask(structure, np.expand_dims(mask, axis), offset)))
    return slices.stacked(structure, drawings)


def _oblique(structure: Structure, outlines: list[np.ndarray], grid: Grid) -> Segment | None:
    """Fill contours that cut across the slices on a fine grid of their own. None unless their planes are parallel."""
    longest = max(outlines, key=len)
    directions = np.linalg.svd(longest - longest.mean(axis=0), full_matrices=False)[2]
    points = np.concatenate(outlines) @ directions.T
    heights = [float((outline @ directions[2]).mean()) for outline in outlines]
    gaps = np.diff(planes.distinct_depths(heights, planes.SAME_PLANE_MM))
    spacing = np.array([*[grid.spacing.min() / 2] * 2, np.median(gaps) if len(gaps) else grid.spacing.max()])
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = directions.T * spacing, points.min(axis=0) @ directions
    own = Grid(tuple(int(size) + 2 for size in np.ptp(points, axis=0) / spacing), affine)
    voxels.check_size(own.shape)
    if planes.flat_axis(own, outlines) != 2:
        return None
    depths = [_depth(own, outline, 2) for outline in outlines]
    return regrid.resampled(_filled(structure, outlines, own, planes.Slices(own, 2, depths)), own, grid)


def write(segmentation: Segmentation, path: Path) -> None:
    source = derived.required_source(segmentation.grid, "an RTSTRUCT")
    with quietly():
        dataset = derived.new_instance(source, uid.RTStructureSetStorage, "RTSTRUCT")
        dataset.pop("LossyImageCompression", None)
        series = item(SeriesInstanceUID=source.series, ContourImageSequence=derived.instance_references(source))
        study = derived.image_reference("1.2.840.10008.3.1.2.3.1", dataset.StudyInstanceUID)  # the class of a study
        study.RTReferencedSeriesSequence = [series]
        frame = dataset.FrameOfReferenceUID
        dataset.update(
            item(
                OperatorsName="",
                StructureSetLabel="fastseg auto",
                StructureSetDescription=derived.DESCRIPTION,
                StructureSetDate=dataset.InstanceCreationDate,
                StructureSetTime=dataset.InstanceCreationTime,
                ApprovalStatus="UNAPPROVED",
                ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
                StructureSetROISequence=[_roi(segment.structure, frame) for segment in segmentation.segments],
                ROIContourSequence=[_roi_contours(segment, source) for segment in segmentation.segments],
                RTROIObservationsSequence=[_observation(segment.structure) for segment in segmentation.segments],
            )
        )
        derived.save(dataset, path, uid.ImplicitVRLittleEndian)  # explicit VR cannot hold a contour over 64 kB


def _roi(structure: Structure, frame_of_reference: str) -> Dataset:
    return item(
        ROINumber=structure.value,
        ROIName=derived.long_string(structure.name),
        ReferencedFrameOfReferenceUID=frame_of_reference,
        ROIGenerationAlgorithm="AUTOMATIC",
    )


def _observation(structure: Structure) -> Dataset:
    value = structure.value
    return item(ObservationNumber=value, ReferencedROINumber=value, RTROIInterpretedType="ORGAN", ROIInterpreter="")


def _roi_contours(segment: Segment, source: DicomSource) -> Dataset:
    value, corner = segment.structure.value, (segment.box[0].start, segment.box[1].start)
    items = []
    for number, mask in planes.original_slices(segment, source):
        for polygon in contours.trace(mask):
            indices = np.column_stack([polygon + corner, np.full(len(polygon), source.depths[number])])
            points = transform(FLIP_LPS @ source.grid.affine, indices).round(4)
            contour = item(
                ContourImageSequence=[derived.image_reference(*source.images[number])],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            # Implicit VR stores no type, so bytes spare pydicom an object for each number.
            text = "\\".join(map(str, points.ravel().tolist())).encode()
            contour.add_new("ContourData", "OB", text + b" " * (len(text) % 2))
            items.append(contour)
    roi = item(ReferencedROINumber=value, ROIDisplayColor=[round(255 * part) for part in colour(value)])
    if items:
        roi.ContourSequence = items
    return roi
