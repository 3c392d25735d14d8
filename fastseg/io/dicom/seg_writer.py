"""Writing a binary DICOM Segmentation."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.coding import Code
from pydicom.tag import Tag

from fastseg.core.palette import colour
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.volume import transform
from fastseg.io.dicom import derived, planes
from fastseg.io.dicom.codes import coding_of
from fastseg.io.dicom.derived import decimals, item
from fastseg.io.dicom.headers import quietly
from fastseg.io.dicom.series import LOSSY, DicomSource
from fastseg.io.source import FLIP_LPS

_SOURCE_IMAGE = Code("121322", "DCM", "Source image for image processing operation")
_SEGMENTATION = Code("113076", "DCM", "Segmentation")


def write(segmentation: Segmentation, path: Path) -> None:
    source, segments = derived.required_source(segmentation.grid, "a DICOM SEG"), segmentation.segments
    masks = {
        (index, number): mask
        for index, segment in enumerate(segments)
        for number, mask in planes.original_slices(segment, source)
    }
    # With the first and last slice always there, the file alone gives the whole grid.
    keys = sorted({*masks, (0, 0), (0, len(source.images) - 1)})
    packed = []
    for start in range(0, len(keys), 8):  # eight frames end on a byte
        block = np.zeros((len(keys[start : start + 8]), *source.grid.shape[1::-1]), bool)
        for frame, key in zip(block, keys[start:], strict=False):
            frame.T[segments[key[0]].box[:2]] = masks.get(key, False)
        packed.append(np.packbits(block, bitorder="little").tobytes())
    with quietly():
        dataset = derived.new_instance(source, uid.SegmentationStorage, "SEG", segmentation.origin)
        dataset.update(_layout(source))
        dataset.ContentDescription = dataset.SeriesDescription
        dataset.ImageComments = derived.account(segmentation.origin)
        dataset.ContentDate, dataset.ContentTime = dataset.InstanceCreationDate, dataset.InstanceCreationTime
        dataset.SegmentSequence = [_segment(index + 1, segment.structure) for index, segment in enumerate(segments)]
        dataset.NumberOfFrames = len(keys)
        # A dimension's indices count its values from 1 with no gaps, whichever frames are left out.
        ranks = np.column_stack([np.unique(column, return_inverse=True)[1] + 1 for column in np.transpose(keys)])
        of_slice = {number: _slice_groups(source, number) for number in {number for _, number in keys}}
        of_segment = [_segment_group(index + 1) for index in range(len(segments))]
        dataset.PerFrameFunctionalGroupsSequence = [
            _frame(rank, of_slice[number], of_segment[index])
            for (index, number), rank in zip(keys, ranks.tolist(), strict=True)
        ]
        dataset.add_new("PixelData", "OB", b"".join(packed))
        derived.save(dataset, path, uid.ExplicitVRLittleEndian)


def _coded(code: Code) -> list[Dataset]:
    value = {"CodeValue" if len(code.value) <= 16 else "LongCodeValue": code.value}
    return [item(**value, CodingSchemeDesignator=code.scheme_designator, CodeMeaning=derived.long_string(code.meaning))]


def _layout(source: DicomSource) -> Dataset:
    """The pixel format, the geometry that all frames share, and the source series."""
    grid, organization = source.grid, uid.generate_uid(prefix=None)
    directions = ((FLIP_LPS @ grid.affine)[:3, :2] / grid.spacing[:2]).T
    (step,) = decimals([abs(np.linalg.det(grid.affine)) / grid.spacing[:2].prod()])
    measures = item(PixelSpacing=decimals(grid.spacing[1::-1]), SliceThickness=step, SpacingBetweenSlices=step)
    dimensions = {
        "ReferencedSegmentNumber": "SegmentIdentificationSequence",
        "ImagePositionPatient": "PlanePositionSequence",
    }
    return item(
        ImageType=["DERIVED", "PRIMARY"],
        ContentLabel="AUTO_UNAPPROVED",
        ContentCreatorName="",
        SegmentationType="BINARY",
        SegmentsOverlap="UNDEFINED",
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        Columns=grid.shape[0],
        Rows=grid.shape[1],
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        PixelRepresentation=0,
        **{"LossyImageCompression": "00"}
        | {keyword: source.tags[keyword] for keyword in LOSSY if keyword in source.tags},
        ReferencedSeriesSequence=[
            item(SeriesInstanceUID=source.series, ReferencedInstanceSequence=derived.instance_references(source))
        ],
        DimensionOrganizationSequence=[item(DimensionOrganizationUID=organization)],
        DimensionIndexSequence=[
            item(
                DimensionOrganizationUID=organization,
                DimensionIndexPointer=Tag(tag),
                FunctionalGroupPointer=Tag(holder),
            )
            for tag, holder in dimensions.items()
        ],
        SharedFunctionalGroupsSequence=[
            item(
                PixelMeasuresSequence=[measures],
                PlaneOrientationSequence=[item(ImageOrientationPatient=decimals(directions.ravel()))],
            )
        ],
    )


def _segment(number: int, structure: Structure) -> Dataset:
    from skimage.color import rgb2lab

    lab = (rgb2lab(np.array(colour(structure.value))) + np.array([0, 128, 128])) / (100, 255, 255)
    coding = coding_of(structure.name)
    (kind,) = _coded(coding.type)
    if coding.side:
        kind.SegmentedPropertyTypeModifierCodeSequence = _coded(coding.side)
    return item(
        SegmentNumber=number,
        SegmentLabel=derived.long_string(structure.name),
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName="fastseg",
        SegmentedPropertyCategoryCodeSequence=_coded(coding.category),
        SegmentedPropertyTypeCodeSequence=[kind],
        RecommendedDisplayCIELabValue=[round(0xFFFF * part) for part in lab],
    )


def _segment_group(number: int) -> Dataset:
    return item(SegmentIdentificationSequence=[item(ReferencedSegmentNumber=number)])


def _frame(indices: list[int], *groups: Dataset) -> Dataset:
    """Frames share the groups of their slice and segment, since building elements is most of the cost."""
    frame = item(FrameContentSequence=[item(DimensionIndexValues=indices)])
    for shared in groups:
        frame.update(shared)
    return frame


def _slice_groups(source: DicomSource, slice_number: int) -> Dataset:
    image = derived.image_reference(*source.images[slice_number])
    image.PurposeOfReferenceCodeSequence = _coded(_SOURCE_IMAGE)
    image.SpatialLocationsPreserved = "YES"
    position = transform(FLIP_LPS @ source.grid.affine, [0, 0, source.depths[slice_number]])
    derivation = item(SourceImageSequence=[image], DerivationCodeSequence=_coded(_SEGMENTATION))
    return item(
        DerivationImageSequence=[derivation],
        PlanePositionSequence=[item(ImagePositionPatient=decimals(position))],
    )
