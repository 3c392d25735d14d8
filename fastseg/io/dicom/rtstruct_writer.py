"""Writing an RT Structure Set: a new one, or a copy of a clinic's with more ROIs."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydicom import Dataset, dcmread, uid
from pydicom.charset import convert_encodings

from fastseg.core.palette import colour
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import transform
from fastseg.geometry import polygons
from fastseg.io.dicom import derived, planes
from fastseg.io.dicom.derived import item
from fastseg.io.dicom.headers import quietly, transfer_syntax
from fastseg.io.dicom.references import References
from fastseg.io.dicom.series import DicomSource
from fastseg.io.source import FLIP_LPS

_LISTS = ("StructureSetROISequence", "ROIContourSequence", "RTROIObservationsSequence")
_NUMBERS = ("ROINumber", "ReferencedROINumber", "ObservationNumber")


def write(segmentation: Segmentation, path: Path) -> None:
    source = derived.required_source(segmentation.grid, "an RTSTRUCT")
    with quietly():
        dataset = derived.new_instance(source, uid.RTStructureSetStorage, "RTSTRUCT", segmentation.origin)
        series = item(SeriesInstanceUID=source.series, ContourImageSequence=derived.instance_references(source))
        study = derived.image_reference("1.2.840.10008.3.1.2.3.1", dataset.StudyInstanceUID)  # the class of a study
        study.RTReferencedSeriesSequence = [series]
        frame = dataset.FrameOfReferenceUID
        dataset.update(
            item(
                OperatorsName="",
                StructureSetLabel="fastseg auto",
                StructureSetDescription=derived.account(segmentation.origin),
                StructureSetDate=dataset.InstanceCreationDate,
                StructureSetTime=dataset.InstanceCreationTime,
                ApprovalStatus="UNAPPROVED",
                ReferencedFrameOfReferenceSequence=[item(FrameOfReferenceUID=frame, RTReferencedStudySequence=[study])],
            )
        )
        for segment in segmentation.segments:
            value = segment.structure.value
            _add_roi(dataset, segment, source, frame, value, colour(value), implicit=True)
        derived.save(dataset, path, uid.ImplicitVRLittleEndian)  # explicit VR cannot hold a contour over 64 kB


def write_extended(original: Path, additions: Sequence[Segmentation], path: Path) -> None:
    """Copy a structure set, and add ROIs with numbers and colours that it does not use.

    The copy is a new instance that names the original as its predecessor, and is not approved. Nothing else changes.
    """
    with quietly():
        dataset = dcmread(original, force=True)
        syntax, references = transfer_syntax(dataset), References.of(dataset)
        listed = [one for keyword in _LISTS for one in dataset.get(keyword) or ()]
        number = max((int(one.get(keyword) or 0) for one in listed for keyword in _NUMBERS), default=0)
        used = [np.divide(rgb, 255) for one in listed if np.size(rgb := one.get("ROIDisplayColor")) == 3]
        for labels in additions:
            source = derived.required_source(labels.grid, "an RTSTRUCT")
            frame = min(references.frames_for(source) & references.frames or references.frames, default="")
            account = derived.account(labels.origin) if labels.origin else ""
            _make_room_for(dataset, account + "".join(labels))
            for segment in labels.segments:
                number += 1
                used.append(_fresh_colour(used))
                _add_roi(dataset, segment, source, frame, number, tuple(used[-1]), implicit=syntax.is_implicit_VR)
                if account:
                    dataset.StructureSetROISequence[-1].ROIDescription = account
        dataset.PredecessorStructureSetSequence = [derived.image_reference(dataset.SOPClassUID, dataset.SOPInstanceUID)]
        dataset.SOPInstanceUID = uid.generate_uid(prefix=None)
        if dataset.get("ApprovalStatus", "UNAPPROVED") != "UNAPPROVED":  # nobody has reviewed the new ROIs
            dataset.ApprovalStatus = "UNAPPROVED"
            for keyword in ("ReviewDate", "ReviewTime", "ReviewerName"):
                dataset.pop(keyword, None)
        derived.save(dataset, path, syntax)


def _fresh_colour(used: list[np.ndarray]) -> np.ndarray:
    """The palette's colour that is farthest from all those in use."""
    choices = np.array([colour(value) for value in range(1, 2 * len(used) + 2)])
    return choices[np.linalg.norm(choices[:, None] - used, axis=2).min(axis=1).argmax()] if used else choices[0]


def _make_room_for(dataset: Dataset, text: str) -> None:
    """Move the file's text to UTF-8, but only if its character set cannot hold the new text."""
    declared = dataset.get("SpecificCharacterSet")
    try:
        text.encode(convert_encodings(declared)[0] if declared else "ascii")
    except UnicodeError:
        dataset.decode()
        dataset.SpecificCharacterSet = "ISO_IR 192"


def _add_roi(
    dataset: Dataset,
    segment: Segment,
    source: DicomSource,
    frame: str,
    number: int,
    rgb: Sequence[float],
    *,
    implicit: bool,
) -> None:
    named = item(
        ROINumber=number,
        ROIName=derived.long_string(segment.name),
        ReferencedFrameOfReferenceUID=frame,
        ROIGenerationAlgorithm="AUTOMATIC",
    )
    drawn = item(ReferencedROINumber=number, ROIDisplayColor=[round(255 * part) for part in rgb])
    if contours := _contours(segment, source, implicit):
        drawn.ContourSequence = contours
    seen = item(ObservationNumber=number, ReferencedROINumber=number, RTROIInterpretedType="ORGAN", ROIInterpreter="")
    for keyword, entry in zip(_LISTS, (named, drawn, seen), strict=True):
        setattr(dataset, keyword, [*(dataset.get(keyword) or ()), entry])


def _contours(segment: Segment, source: DicomSource, implicit: bool) -> list[Dataset]:
    corner, contours = (segment.box[0].start, segment.box[1].start), []
    masks = dict(planes.original_slices(segment, source))
    for number, outlines in zip(masks, polygons.trace(list(masks.values())), strict=True):
        for polygon in polygons.with_keyholes(outlines):
            indices = np.column_stack([polygon + corner, np.full(len(polygon), source.depths[number])])
            points = transform(FLIP_LPS @ source.grid.affine, indices)
            contour = item(
                ContourImageSequence=[derived.image_reference(*source.images[number])],
                ContourGeometricType="CLOSED_PLANAR",
                NumberOfContourPoints=len(points),
            )
            text = ("%.4f\\" * points.size % tuple(points.ravel().tolist()))[:-1]
            if implicit:  # no type is stored, so bytes spare pydicom an object for each number
                contour.add_new("ContourData", "OB", text.encode() + b" " * (len(text) % 2))
            else:
                contour.ContourData = text
            contours.append(contour)
    return contours
