"""Putting masks on another grid, and joining them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import product
from typing import Protocol, runtime_checkable

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import SAME_GRID_VOXELS, Grid, Volume, corners, shared_box, transform

_COVERED = 0.9  # the share of a grid that another must cover; a judgement, not tuned on data
_MOST_GROWN = 2**30  # voxels; crops that lie farther apart are not of one scan


@runtime_checkable
class Placed(Protocol):
    """A grid's source whose header places the voxels in more than one way, as NIfTI's sform and qform can."""

    @property
    def placements(self) -> tuple[Grid, ...]: ...


def covering(grids: Sequence[Grid]) -> Grid:
    """The grid that covers most space, grown to hold those that are other crops of the same voxels."""
    grid = max(grids, key=lambda grid: math.prod(grid.shape) * grid.voxel_ml)
    crops = [one for one in grids if sorted(one.shape) != sorted(grid.shape) and same_lattice(one, grid)]
    ends = [grid.to_voxels(one.to_patient(corners((0, 0, 0), np.subtract(one.shape, 1)))) for one in (grid, *crops)]
    low, high = np.rint([np.min(ends, axis=(0, 1)), np.max(ends, axis=(0, 1)) + 1]).astype(int)
    if tuple(high - low) == tuple(grid.shape) or math.prod((high - low).tolist()) > _MOST_GROWN:
        return grid
    return grid.crop(tuple(map(slice, low.tolist(), high.tolist())))


def grid_text(grid: Grid) -> str:
    shape, spacing = " × ".join(map(str, grid.shape)), " × ".join(f"{step:.4g}" for step in grid.spacing)
    return f"{shape} voxels of {spacing} mm from ({', '.join(f'{at + 0:.1f}' for at in grid.affine[:3, 3])})"


def same_lattice(one: Grid, other: Grid) -> bool:
    """Whether the voxels coincide, whatever the order of the axes and the extent."""
    mapping = np.linalg.inv(other.affine) @ one.affine
    ends = corners(np.zeros(3), one.shape)
    drift = np.abs(transform(mapping, ends) - transform(np.rint(mapping), ends)).max()
    return bool(drift <= SAME_GRID_VOXELS and np.abs(np.rint(mapping[:3, :3])).sum() == 3)


def share_inside(one: Grid, other: Grid) -> float:
    """How much of one grid's space the other covers."""
    lattice = np.stack(np.meshgrid(*(np.linspace(0, size - 1, 16) for size in one.shape)), axis=-1)
    voxels = other.to_voxels(one.to_patient(lattice))
    return float(((voxels > -0.99) & (voxels < np.array(other.shape) - 0.01)).all(axis=-1).mean())


def resampled(segment: Segment, own: Grid, grid: Grid) -> Segment:
    """Each voxel of `grid` takes the value of the nearest voxel of `own`."""
    if not segment.inside.size:
        return segment
    crop = own.crop(segment.box)
    if same_lattice(crop, grid):
        turned = Volume(segment.inside, crop.affine).aligned_to(grid.affine[:3, :3])
        corner = np.rint(grid.to_voxels(turned.affine[:3, 3])).astype(int)
        placed = tuple(map(slice, corner.tolist(), (corner + turned.shape).tolist()))
        here, there = shared_box(placed, tuple(slice(0, size) for size in grid.shape))
        return Segment.from_mask(segment.structure, turned.array[here], [part.start for part in there])
    from scipy.ndimage import affine_transform

    box = grid.box_around(crop.to_patient(corners(np.full(3, -0.5), np.array(crop.shape) - 0.5)))
    target = grid.crop(box)
    mask = np.zeros(target.shape, bool)
    if mask.size:
        mapping = np.linalg.inv(crop.affine) @ target.affine
        mapping[:3, 3] += 1e-4  # so that ties fall the same way for every structure
        affine_transform(segment.inside, mapping, output=mask, order=0, mode="grid-constant")
    return Segment.from_mask(segment.structure, mask, [part.start for part in box])


def union(structure: Structure, members: Sequence[Segment]) -> Segment:
    """One segment from any number on the same grid."""
    members = [member for member in members if member.inside.size]
    if not members:
        return Segment(structure, (slice(0, 0),) * 3, np.zeros((0, 0, 0), bool))
    low = np.min([[part.start for part in member.box] for member in members], axis=0).tolist()
    high = np.max([[part.stop for part in member.box] for member in members], axis=0).tolist()
    inside = np.zeros(np.subtract(high, low), bool, order="F")
    for member in members:
        inside[tuple(slice(p.start - at, p.stop - at) for p, at in zip(member.box, low, strict=True))] |= member.inside
    return Segment(structure, tuple(map(slice, low, high)), inside)


def placed_for(own: Grid, grid: Grid) -> Grid:
    """Where labels on `own` lie in the space of `grid`.

    A tool that takes the other of a header's placements saves labels in that one's space. They still belong on the
    image's voxels.
    """
    pairs = list(product(_placements(own), _placements(grid)))
    fitting = [pair for pair in pairs if same_lattice(*pair)] if len(pairs) > 1 else []
    if not fitting:
        return own
    # Placements may differ by whole voxels, so the same extent is better evidence than the same lattice.
    mine, theirs = max(fitting, key=lambda pair: sorted(own.shape) == sorted(grid.shape) and share_inside(*pair) == 1)
    return Grid(own.shape, grid.affine @ np.linalg.inv(theirs.affine) @ mine.affine, own.source)


def _placements(grid: Grid) -> list[Grid]:
    stated = grid.source.placements if isinstance(grid.source, Placed) else ()
    return [grid, *(one for one in stated[1:] if grid.matches(stated[0]) and not grid.matches(one))]


def on_grid(labels: Segmentation, grid: Grid) -> Segmentation:
    """The labels on `grid`. One of the two must cover the other."""
    if grid.matches(labels.grid) or grid.matches(own := placed_for(labels.grid, grid)):
        return replace(labels, grid=grid)
    # A crop has another shape. The same shape in another place means that a header was lost or changed.
    choose = min if sorted(own.shape) == sorted(grid.shape) else max
    if choose(share_inside(own, grid), share_inside(grid, own)) >= _COVERED:
        segments = tuple(resampled(segment, own, grid) for segment in labels.segments)
        if any(segment.voxels for segment in segments) or not any(segment.voxels for segment in labels.segments):
            notes = () if same_lattice(own, grid) else ("the labels were resampled from another grid",)
            ignored = labels.ignored and resampled(labels.ignored, own, grid)
            return replace(labels, grid=grid, segments=segments, notes=labels.notes + notes, ignored=ignored)
    raise InputError(
        f"the labels are on another grid, which does not cover the same space: {grid_text(own)}, not {grid_text(grid)}"
    )
