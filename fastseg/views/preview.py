"""The part of a scan round its masks, ready to be drawn: what the report and the plots both show."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.modality import looks_like_ct
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Box, Grid, Volume

COLOURS = ("#ff5c5c", "#38bdf8", "#fbbf24", "#4ade80", "#c084fc", "#fb923c", "#2dd4bf", "#f472b6", "#a3e635", "#818cf8")
MARGIN_MM = 25.0
# Array axes run inferior, posterior and left, so each plane is shown as radiologists read it. The letters are at the
# picture's top and left.
DIRECTIONS = -np.eye(3)[::-1]
PLANES = (("axial", "A", "R"), ("coronal", "S", "R"), ("sagittal", "S", "A"))


@dataclass(frozen=True, eq=False)
class Outline:
    name: str
    colour: str
    is_reference: bool
    mask: np.ndarray  # over the whole preview


@dataclass(frozen=True, eq=False)
class Preview:
    grey: np.ndarray  # uint8, with axes along DIRECTIONS
    grid: Grid
    outlines: tuple[Outline, ...]
    focus: tuple[int, ...]  # the slice to show first in each plane


def colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]


def preview(
    image: Volume | None, masks: Segmentation, reference: Segmentation | None = None, *, longest: int | None = None
) -> Preview:
    """Crop, turn and window a scan; skip voxels so that no side exceeds `longest`. Without an image, all is black."""
    names = list(dict.fromkeys([*masks, *(reference or ())]))
    drawn = [
        (segment, labels is not masks)
        for labels in (masks, reference)
        for segment in (labels.segments if labels else ())
        if segment.inside.size
    ]
    grid = masks.grid
    box = _surroundings([segment for segment, _ in drawn], grid)
    crop = grid.crop(box)
    strides = -(-np.array(crop.shape) // (longest or max(crop.shape)))
    thinned = tuple(slice(None, None, stride) for stride in strides)

    def turn(array: np.ndarray) -> Volume:
        return Volume(array[thinned], crop.affine * [*strides, 1]).aligned_to(DIRECTIONS)

    outlines = tuple(
        Outline(segment.name, colour(names.index(segment.name)), is_reference, turn(segment.within(box)).array)
        for segment, is_reference in drawn
    )
    view = turn(np.zeros(crop.shape, np.uint8) if image is None else image.array[box])
    grey = view.array if image is None else _window(view.array, outlines, looks_like_ct(image))
    return Preview(np.ascontiguousarray(grey), view.grid, outlines, _focus(outlines, view.shape))


def _surroundings(segments: list[Segment], grid: Grid) -> Box:
    if not segments:
        return tuple(slice(0, size) for size in grid.shape)
    ends = np.array([[(part.start, part.stop) for part in segment.box] for segment in segments])
    margin = np.ceil(MARGIN_MM / grid.spacing).astype(int)
    low, high = ends[..., 0].min(axis=0) - margin, ends[..., 1].max(axis=0) + margin
    return tuple(map(slice, np.maximum(low, 0).tolist(), np.minimum(high, grid.shape).tolist()))


def _window(values: np.ndarray, outlines: tuple[Outline, ...], is_ct: bool) -> np.ndarray:
    """Soft tissue in CT, widened to hold each structure; otherwise nearly the whole range."""
    sparse = (slice(None, None, max(1, round((values.size / 20_000) ** (1 / 3)))),) * 3
    finite = np.isfinite(values[sparse])
    if is_ct:
        samples = [values[sparse][outline.mask[sparse] & finite] for outline in outlines]
        typical = [40.0, *(float(np.median(sample)) for sample in samples if sample.size)]
        low, high = min(typical) - 220, max(typical) + 220
    else:
        low, high = np.percentile(values[sparse][finite].astype(np.float64), [0.5, 99.5]) if finite.any() else (0, 1)
    scaled = np.subtract(values, low, dtype=np.float32)
    scaled *= np.float32(255 / ((high - low) or 1))
    return np.minimum(np.fmax(scaled, 0, out=scaled), 255, out=scaled).astype(np.uint8)  # fmax makes NaN black


def _focus(outlines: tuple[Outline, ...], shape: tuple[int, ...]) -> tuple[int, ...]:
    """The slices that cut the largest share of the structures."""
    if not outlines:
        return tuple(size // 2 for size in shape)
    stride = 2 if min(shape) > 32 else 1
    shares = [np.zeros(-(-size // stride)) for size in shape]
    for outline in outlines:
        mask = outline.mask[::stride, ::stride, ::stride].astype(np.uint8)
        rows = mask.sum(axis=2, dtype=np.int32)
        areas = rows.sum(axis=1), rows.sum(axis=0), mask.sum(axis=(0, 1), dtype=np.int32)
        for share, area in zip(shares, areas, strict=True):
            share += (area / max(area.max(), 1)) ** 0.75
    return tuple(int(share.argmax()) * stride for share in shares)
