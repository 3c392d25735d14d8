"""DICOM Segmentation objects: binary, fractional and label-map ones are read, binary ones written."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid
from pydicom.pixels import iter_pixels
from pydicom.tag import Tag

from fastseg.core.palette import colour
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Grid, corners, transform
from fastseg.geometry import regrid
from fastseg.io.dicom import derived, planes, stack
from fastseg.io.dicom.derived import decimals, item
from fastseg.io.dicom.headers import Frame, Header, frames_of, group, quietly
from fastseg.io.dicom.pixels import transfer_syntax
from fastseg.io.dicom.series import DicomSource
from fastseg.io.formats import voxels
from fastseg.io.names import structures_named
from fastseg.io.source import FLIP_LPS, Source, lps_affine


def structures_of(dataset: Dataset) -> dict[int, Structure]:
    """By segment number. Number 0 is a label map's background."""
    described = [one for one in dataset.SegmentSequence if one.SegmentNumber]
    values = [int(one.SegmentNumber) for one in described]
    names = [str(one.get("SegmentLabel") or f"Segment {one.SegmentNumber}") for one in described]
    return dict(zip(values, structures_named(names, values), strict=True))


def read(header: Header, grid: Grid | None, originals: np.ndarray | None) -> Segmentation:
    """Without a grid, the result spans the file's first plane to its last."""
    frames = frames_of(header)
    outline = _plane(frames[0], frames[0].normal).to_patient(corners((0, 0, 0), (*frames[0].size, 0)))
    if grid is None or (axis := planes.flat_axis(grid, [outline])) is None:
        distinct = [plane[0] for plane in stack.by_plane(frames)]
        own = stack.regular_grid(distinct, stack.stated_step(frames[0]))[0]
        labels = read(header, Grid(own.shape, own.affine, Source((header.path.absolute(),))), None)
        return regrid.on_grid(labels, grid) if grid else labels

    # Each frame is resampled within its plane onto slice 0, then repeated on the slices that it stands for.
    step = (FLIP_LPS @ grid.affine)[:3, axis]
    flat = Grid((*grid.shape[:axis], 1, *grid.shape[axis + 1 :]), grid.affine)
    depths = grid.to_voxels(transform(FLIP_LPS, [frame.position for frame in frames]))[:, axis].tolist()
    # Empty frames are left out, so the gaps between frames do not tell their thickness.
    slices = planes.Slices(grid, axis, depths, originals, stack.stated_step(frames[0]) / abs(step @ frames[0].normal))
    structures, drawings = structures_of(header.dataset), defaultdict(list)
    for frame, number, mask in _masks(header, frames):
        drawn, depth = Segment.from_mask(structures[number], mask.T[..., None]), depths[frame.index]
        drawings[number].append((slices.plane_at(depth), regrid.resampled(drawn, _plane(frame, step, -depth), flat)))
    segments = [slices.stacked(structure, drawings[number]) for number, structure in structures.items()]
    return Segmentation(grid, tuple(segments))


def _plane(frame: Frame, step: np.ndarray, shift: float = 0) -> Grid:
    return Grid((*frame.size, 1), lps_affine(np.vstack([frame.steps, step]), frame.position + shift * step))


def _masks(header: Header, frames: list[Frame]) -> Iterator[tuple[Frame, int, np.ndarray]]:
    """Each frame with a segment number and a (rows, columns) mask. A fraction of one half or more is inside."""
    dataset = header.dataset
    voxels.check_size(frames[0].size)
    if dataset.BitsAllocated == 1 and not transfer_syntax(header).is_compressed:
        pixels = _unpacked(dataset, len(frames))
    else:
        pixels = iter_pixels(dataset, raw=True)
    for frame, values in zip(frames, pixels, strict=True):
        if dataset.SegmentationType == "LABELMAP":
            yield from ((frame, int(number), values == number) for number in np.unique(values[values > 0]))
        else:
            number = group(dataset, frame.index, "SegmentIdentificationSequence").ReferencedSegmentNumber
            yield frame, int(number), values >= (int(dataset.get("MaximumFractionalValue") or 1) + 1) // 2


def _unpacked(dataset: Dataset, count: int) -> Iterator[np.ndarray]:
    """Frames of bits, which need not begin on a byte."""
    packed, size = np.frombuffer(dataset.PixelData, np.uint8), dataset.Rows * dataset.Columns
    if 8 * len(packed) < count * size:
        raise EOFError
    for first in range(0, count * size, size):
        bits = np.unpackbits(packed[first // 8 : (first + size) // 8 + 1], bitorder="little")
        yield bits[first % 8 :][:size].reshape(dataset.Rows, dataset.Columns)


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
        dataset = derived.new_instance(source, uid.SegmentationStorage, "SEG")
        dataset.update(_layout(source))
        dataset.ContentDate, dataset.ContentTime = dataset.InstanceCreationDate, dataset.InstanceCreationTime
        dataset.SegmentSequence = [_segment(index + 1, segment.structure) for index, segment in enumerate(segments)]
        dataset.NumberOfFrames = len(keys)
        dataset.PerFrameFunctionalGroupsSequence = [_frame(source, index + 1, number) for index, number in keys]
        dataset.add_new("PixelData", "OB", b"".join(packed))
        derived.save(dataset, path, uid.ExplicitVRLittleEndian)


def _coded(value: str, scheme: str, meaning: str) -> list[Dataset]:
    return [item(CodeValue=value, CodingSchemeDesignator=scheme, CodeMeaning=meaning)]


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
        ContentDescription=derived.DESCRIPTION,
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
        LossyImageCompression=source.tags.get("LossyImageCompression", "00"),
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
    return item(
        SegmentNumber=number,
        SegmentLabel=derived.long_string(structure.name),
        SegmentAlgorithmType="AUTOMATIC",
        SegmentAlgorithmName="fastseg",
        SegmentedPropertyCategoryCodeSequence=_coded("85756007", "SCT", "Tissue"),
        SegmentedPropertyTypeCodeSequence=_coded("85756007", "SCT", "Tissue"),
        RecommendedDisplayCIELabValue=[round(0xFFFF * part) for part in lab],
    )


def _frame(source: DicomSource, segment_number: int, slice_number: int) -> Dataset:
    image = derived.image_reference(*source.images[slice_number])
    image.PurposeOfReferenceCodeSequence = _coded("121322", "DCM", "Source image for image processing operation")
    image.SpatialLocationsPreserved = "YES"
    position = transform(FLIP_LPS @ source.grid.affine, [0, 0, source.depths[slice_number]])
    derivation = item(SourceImageSequence=[image], DerivationCodeSequence=_coded("113076", "DCM", "Segmentation"))
    return item(
        DerivationImageSequence=[derivation],
        FrameContentSequence=[item(DimensionIndexValues=[segment_number, slice_number + 1])],
        PlanePositionSequence=[item(ImagePositionPatient=decimals(position))],
        SegmentIdentificationSequence=[item(ReferencedSegmentNumber=segment_number)],
    )
