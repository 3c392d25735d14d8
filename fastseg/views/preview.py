"""The part of a scan round its masks, ready to be drawn: what the report and the plots both show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.modality import looks_like_ct
from fastseg.core.palette import hex_colour
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Box, Grid, Volume

MARGIN_MM = 30.0
# Array axes run inferior, posterior and left, so each plane is shown as radiologists read it. The letters are at the
# picture's top and left.
DIRECTIONS = -np.eye(3)[::-1]
PLANES = (("axial", "A", "R"), ("coronal", "S", "R"), ("sagittal", "S", "A"))


@dataclass(frozen=True, eq=False)
class Outline:
    """A structure's mask on the preview's grid. It is never empty."""

    segment: Segment
    colour: str
    is_reference: bool


@dataclass(frozen=True, eq=False)
class Preview:
    """A crop of a scan with its axes along `DIRECTIONS`. `values` are the scan's own, or None without a scan."""

    values: np.ndarray | None
    is_ct: bool
    grid: Grid
    outlines: tuple[Outline, ...]


def preview(
    image: Volume | None, masks: Segmentation, reference: Segmentation | None = None, *, most_voxels: int | None = None
) -> Preview:
    """Crop a scan to its masks and turn it for display.

    Parameters
    ----------
    image : Volume or None
        The scan, on the grid of the masks.
    masks, reference : Segmentation
        The result, and what to compare it with, on one grid.
    most_voxels : int, optional
        Voxels are skipped along the finest axes until the preview has no more than this.

    Returns
    -------
    Preview
    """
    drawn = [
        (segment, is_reference)
        for labels, is_reference in ((masks, False), (reference, True))
        for segment in (labels.segments if labels else ())
        if segment.inside.size
    ]
    box = _surroundings([segment for segment, _ in drawn], masks.grid)
    strides = _strides(masks.grid.crop(box), most_voxels)

    def turned(array: np.ndarray, place: Box) -> Volume:
        first = [(outer.start - part.start) % by for outer, part, by in zip(box, place, strides, strict=True)]
        affine = masks.grid.affine * [*strides, 1]
        affine[:3, 3] = masks.grid.to_patient(np.add(first, [part.start for part in place]))
        return Volume(array[tuple(map(slice, first, [None] * 3, strides))], affine).aligned_to(DIRECTIONS)

    view = turned((np.broadcast_to(False, masks.grid.shape) if image is None else image.array)[box], box)
    outlines = []
    for segment, is_reference in drawn:
        mask = turned(segment.inside, segment.box)
        moved = Segment.from_mask(segment.structure, mask.array, np.rint(view.grid.to_voxels(mask.affine[:3, 3])))
        if moved.inside.size:
            outlines.append(Outline(moved, hex_colour(segment.structure.value), is_reference))
    is_ct = image is not None and looks_like_ct(image)
    return Preview(None if image is None else view.array, is_ct, view.grid, tuple(outlines))


def central_voxel(segment: Segment) -> list[int]:
    """A voxel of a mask at which all three planes cut much of it. The centroid of a jaw, say, lies outside it."""
    slices, rows, columns = _areas(segment)
    (first,) = _middle_of_best(slices >= slices.max() / 2)
    local = first, *_middle_of_best(np.outer(rows, columns) * segment.inside[first])
    return [int(part.start + at) for part, at in zip(segment.box, local, strict=True)]


def fullest_slices(view: Preview) -> list[int]:
    """For each plane, the slice that cuts the largest share of all the structures."""
    if not view.outlines:
        return [size // 2 for size in view.grid.shape]
    shares = [np.zeros(size) for size in view.grid.shape]
    for outline in view.outlines:
        for share, part, area in zip(shares, outline.segment.box, _areas(outline.segment), strict=True):
            # Below 1, the power favours a slice that cuts two structures over the best slice of one.
            share[part] += (area / area.max()) ** 0.75
    return [int(_middle_of_best(share)[0]) for share in shares]


def _areas(segment: Segment) -> tuple[np.ndarray, ...]:
    """The voxels in each slice of the segment's box, along each axis."""
    counts = segment.inside.view(np.uint8)
    projected = counts.sum(axis=0, dtype=np.int32)
    return np.array([np.count_nonzero(plane) for plane in counts]), projected.sum(axis=1), projected.sum(axis=0)


def _middle_of_best(scores: np.ndarray) -> np.ndarray:
    """The index of the highest score; of several, the one nearest their middle."""
    tied = np.argwhere(scores == scores.max())
    return tied[np.linalg.norm(tied - tied.mean(axis=0), axis=1).argmin()]


def _surroundings(segments: list[Segment], grid: Grid) -> Box:
    if not segments:
        return tuple(slice(0, size) for size in grid.shape)
    ends = np.array([[(part.start, part.stop) for part in segment.box] for segment in segments])
    margin = np.ceil(MARGIN_MM / grid.spacing).astype(int)
    low, high = ends[..., 0].min(axis=0) - margin, ends[..., 1].max(axis=0) + margin
    return tuple(map(slice, np.maximum(low, 0).tolist(), np.minimum(high, grid.shape).tolist()))


def _strides(grid: Grid, most_voxels: int | None) -> list[int]:
    """Axial pictures are read most, so slices are skipped before voxels within them."""
    upright = np.abs(grid.affine[2, :3] / grid.spacing)
    cost = grid.spacing * np.where(np.arange(3) == upright.argmax(), 0.5, 1)
    strides = np.ones(3, int)
    while most_voxels and (kept := np.ceil(grid.shape / strides)).prod() > most_voxels:
        strides[np.where(kept > 1, cost * (strides + 1), np.inf).argmin()] += 1
    return strides.tolist()
