"""The outside of a mask as points: border voxels in 3D and within slices, and surface elements with their areas."""

from __future__ import annotations

from collections.abc import Iterable
from functools import cache

import numpy as np

from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid


def slice_axis(grid: Grid) -> int:
    """The array axis across a scan's slices: the one with the odd spacing out, or else the one from head to feet."""
    spacing = grid.spacing
    for axis in range(3):
        first, second = np.delete(spacing, axis)
        if np.isclose(first, second, rtol=0.01) and not np.isclose(first, spacing[axis], rtol=0.01):
            return axis
    coarsest = spacing > 0.99 * spacing.max()
    return int(np.argmax(coarsest + np.abs(grid.affine[2, :3]) / spacing))


def _along(axis: int, part: slice) -> tuple[slice, ...]:
    return (slice(None),) * axis + (part,)


def _indices(mask: np.ndarray, segment: Segment, shift: float) -> np.ndarray:
    """Grid indices (3, n) of the true elements of a Fortran-ordered mask that starts `shift` from a segment's box."""
    found = np.unravel_index(np.flatnonzero(mask.T), mask.shape, order="F")
    return np.array(found) + np.array([[part.start + shift] for part in segment.box])


def _padded(segment: Segment) -> np.ndarray:
    return segment.within(tuple(slice(part.start - 1, part.stop + 1) for part in segment.box))


def border_voxels(segment: Segment, axes: Iterable[int] = (0, 1, 2)) -> np.ndarray:
    """Indices (3, n) of the voxels that have a neighbour outside the mask along one of `axes`."""
    mask = _padded(segment)
    core = mask.copy("F")
    for axis in axes:
        core[_along(axis, slice(1, None))] &= mask[_along(axis, slice(-1))]
        core[_along(axis, slice(-1))] &= mask[_along(axis, slice(1, None))]
    return _indices(mask ^ core, segment, -1)


def surface_elements(segment: Segment, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Indices (3, n) of the voxel corners that the marching-cubes surface passes, and its area (mm²) at each."""
    codes = _padded(segment).view(np.uint8)
    for axis, weight in enumerate((2, 4, 16)):
        codes = codes[_along(axis, slice(-1))] + codes[_along(axis, slice(1, None))] * np.uint8(weight)
    crossed = (codes != 0) & (codes != 255)
    owners, triangles = _cube_triangles()
    sides = (triangles[:, 1:] - triangles[:, :1]) @ grid.affine[:3, :3].T
    areas = np.bincount(owners, np.linalg.norm(np.cross(sides[:, 0], sides[:, 1]), axis=1) / 2, minlength=128)
    return _indices(crossed, segment, -0.5), np.append(areas, areas[::-1])[codes.T[crossed.T]]


@cache
def _cube_triangles() -> tuple[np.ndarray, np.ndarray]:
    """The triangles (n, 3, 3) in each pattern of 2 × 2 × 2 voxels up to 127, after the pattern that owns each.

    A pattern and its complement share one surface, which wraps whichever has fewer voxels.
    """
    from skimage.measure import marching_cubes

    owners, triangles = [], []
    for code in range(1, 128):
        cube = (code >> np.arange(8) & 1).reshape(2, 2, 2, order="F")
        vertices, faces, *_ = marching_cubes(1 - cube if cube.sum() > 4 else cube, 0.5, method="lorensen")
        owners += [code] * len(faces)
        triangles.append(vertices[faces])
    return np.array(owners), np.concatenate(triangles)
