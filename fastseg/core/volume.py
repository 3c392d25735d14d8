"""Voxel grids and images in patient space (RAS millimetres)."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastseg.core.arguments import refuse_type
from fastseg.core.errors import InputError

Box = tuple[slice, ...]
"""Three slices with explicit starts and stops."""

FourthAxis = Literal["channels", "frames"]

SAME_GRID_VOXELS = 0.02  # headers hold float32 or a few decimals, so equal grids differ slightly


def transform(affine: np.ndarray, points: ArrayLike) -> np.ndarray:
    """Apply a 4 × 4 affine to points of shape (..., 3)."""
    return np.asarray(points) @ affine[:3, :3].T + affine[:3, 3]


def _spacing(affine: np.ndarray) -> list[float]:
    return [math.hypot(*column) for column in affine[:3, :3].T.tolist()]


def _voxel_mm3(affine: np.ndarray) -> float:
    """Written out, because a fit makes hundreds of volumes and NumPy's determinant is slow to call."""
    (a, b, c), (d, e, f), (g, h, i) = affine[:3, :3].tolist()
    return abs(a * (e * i - f * h) - b * (d * i - f * g) + c * (d * h - e * g))


def corners(low: ArrayLike, high: ArrayLike) -> np.ndarray:
    """The eight corners of a box, (8, 3)."""
    return np.array(list(product(*np.stack([low, high], axis=1))), dtype=np.float64)


def neighbour_offsets(shape: tuple[int, ...]) -> np.ndarray:
    """The steps from a voxel to the 27 round it, itself included, in a flat C-order array of this shape."""
    return np.array([shape[1] * shape[2], shape[2], 1]) @ (np.indices((3, 3, 3)).reshape(3, -1) - 1)


def memory_order(array: np.ndarray) -> list[int]:
    """An array's axes, from the slowest in memory to the fastest."""
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


def bounding_box(mask: np.ndarray) -> Box:
    """The smallest box that holds every non-zero voxel; of size zero if there is none."""
    order = memory_order(mask)
    # NumPy is quick only along whole planes, so the slowest axis goes first.
    planes = mask.transpose(order)
    first = np.flatnonzero(planes.any(axis=(1, 2)))
    if not first.size:
        return (slice(0, 0),) * 3
    shadow = np.logical_or.reduce(planes[first[0] : first[-1] + 1])
    used = first, shadow.any(axis=1).nonzero()[0], shadow.any(axis=0).nonzero()[0]
    return tuple(slice(int(used[at][0]), int(used[at][-1]) + 1) for at in map(order.index, range(3)))


def padded_box(box: Box, pads: Sequence[int], shape: Sequence[int]) -> Box:
    """A box with so many more voxels on both sides of each axis, as far as an array of this shape goes."""
    return tuple(slice(max(p.start - n, 0), min(p.stop + n, s)) for p, n, s in zip(box, pads, shape, strict=True))


def shared_box(first: Box, second: Box) -> tuple[Box, Box]:
    """Where two boxes meet, in the indices of each."""
    low = [max(a.start, b.start) for a, b in zip(first, second, strict=True)]
    high = [max(min(a.stop, b.stop), at) for a, b, at in zip(first, second, low, strict=True)]
    mine, theirs = (
        tuple(slice(a - part.start, b - part.start) for a, b, part in zip(low, high, box, strict=True))
        for box in (first, second)
    )
    return mine, theirs


@dataclass(frozen=True, eq=False)
class Grid:
    """Where voxels lie: a shape, and an affine from voxel index to RAS millimetres.

    `source` is what a reader kept so that a writer can refer to the original file; algorithms ignore it.
    """

    shape: tuple[int, ...]
    affine: np.ndarray
    source: Any = field(default=None, repr=False)

    @property
    def spacing(self) -> np.ndarray:
        """Millimetres per step along each array axis."""
        return np.array(_spacing(self.affine))

    @property
    def voxel_ml(self) -> float:
        return _voxel_mm3(self.affine) / 1000

    def to_patient(self, voxels: ArrayLike) -> np.ndarray:
        return transform(self.affine, voxels)

    def to_voxels(self, points: ArrayLike) -> np.ndarray:
        return transform(np.linalg.inv(self.affine), points)

    def covers(self, points: ArrayLike) -> np.ndarray:
        """Whether each patient point (..., 3) lies in a voxel."""
        voxels = self.to_voxels(points)
        return ((voxels >= -0.5) & (voxels <= np.array(self.shape) - 0.5)).all(axis=-1)

    def matches(self, other: Grid) -> bool:
        """Whether both grids put the same index at the same place."""
        ends = corners(np.zeros(3), self.shape)
        drift = np.abs(self.to_voxels(other.to_patient(ends)) - ends).max()
        return tuple(self.shape) == tuple(other.shape) and bool(drift <= SAME_GRID_VOXELS)

    def box_around(self, points: ArrayLike, margin_mm: float = 0.0) -> Box:
        """The voxels that cover patient points (..., 3) and a margin, clipped to the grid; may be of size zero."""
        voxels = self.to_voxels(points).reshape(-1, 3).T.copy()
        margin = margin_mm / self.spacing
        low = np.clip(np.floor(voxels.min(axis=1) - margin + 1e-3), 0, self.shape).astype(int)
        high = np.clip(np.ceil(voxels.max(axis=1) + margin - 1e-3) + 1, low, self.shape).astype(int)
        return tuple(slice(int(a), int(b)) for a, b in zip(low, high, strict=True))

    def crop(self, box: Box) -> Grid:
        affine = self.affine.copy()
        affine[:3, 3] = self.to_patient([part.start for part in box])
        return Grid(tuple(part.stop - part.start for part in box), affine)


@dataclass(frozen=True, eq=False)
class Volume:
    """A 3D image in patient space, with one value a voxel or several. Its arrays are neither copied nor changed.

    Parameters
    ----------
    array : ndarray
        Real numbers, of shape (i, j, k). A 4D array (i, j, k, n) is split: its first volume becomes `array`, and
        the rest become `others`. `numpy.asarray(volume)` gives all four axes again.
    affine : ndarray
        (4, 4), from voxel index to RAS millimetres.
    source : optional
        What a reader kept, so that a writer can refer to the original file.
    notes : tuple of str
        What the reader had to say, such as a gap between slices.
    others : tuple of ndarray
        The further channels or time frames, each (i, j, k). Cropping or turning a volume keeps the first only.
    fourth_axis : {"channels", "frames"}, optional
        What the volumes are, if that is known. Otherwise the model that is given the scan decides.
    channel : int, optional
        Which channel this is, if it was picked from a scan that has several.

    Raises
    ------
    InputError
        If the array or the affine cannot describe an image.
    """

    array: np.ndarray
    affine: np.ndarray
    source: Any = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    others: tuple[np.ndarray, ...] = field(default=(), repr=False)
    fourth_axis: FourthAxis | None = field(default=None, repr=False)
    channel: int | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        array, affine = _as_array(self.array, "array"), _as_array(self.affine, "affine")
        if array.ndim == 4 and array.shape[3] and not self.others:
            array, *others = np.moveaxis(array, 3, 0)
            object.__setattr__(self, "others", tuple(others))
        if array.ndim != 3:
            raise InputError(f"a volume needs a 3D or 4D array, not one of shape {array.shape}")
        if array.dtype.kind not in "biuf":
            raise InputError(f"a volume needs real numbers, not {array.dtype}")
        if affine.shape != (4, 4) or affine.dtype.kind not in "iuf" or not np.isfinite(affine).all():
            raise InputError("a volume needs a finite 4 × 4 affine")
        affine = affine.astype(np.float64)
        if _voxel_mm3(affine) <= 1e-6 * math.prod(_spacing(affine)):
            raise InputError("the affine is singular: its voxels have no volume")
        if any(np.shape(other) != array.shape for other in self.others):
            raise InputError("the channels of a volume must have one shape")
        affine[3] = 0, 0, 0, 1
        object.__setattr__(self, "array", array)
        object.__setattr__(self, "affine", affine)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> np.ndarray:
        whole = np.stack([part.T for part in (self.array, *self.others)]).T if self.others else self.array
        return np.array(whole, dtype=dtype, copy=copy)

    @classmethod
    def stacked(cls, volumes: Sequence[Volume], fourth_axis: FourthAxis | None = None) -> Volume:
        """One volume from channels or frames that lie on one grid. It keeps the source of the first."""
        first, *rest = volumes
        if not all(first.grid.matches(volume.grid) for volume in rest):
            raise InputError(f"the {fourth_axis or 'volumes'} do not lie on one grid")
        notes = tuple(dict.fromkeys(note for volume in volumes for note in volume.notes))
        return cls(first.array, first.affine, first.source, notes, tuple(one.array for one in rest), fourth_axis)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.array.shape

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, self.affine, self.source)

    @property
    def spacing(self) -> np.ndarray:
        return self.grid.spacing

    @property
    def channels(self) -> tuple[Volume, ...]:
        """Each channel, or each time frame, as a volume of its own."""
        return tuple(Volume(array, self.affine, self.source, self.notes) for array in (self.array, *self.others))

    def crop(self, box: Box) -> Volume:
        """A view of a box, at the same place in the patient."""
        return Volume(self.array[box], self.grid.crop(box).affine)

    def aligned_to(self, directions: np.ndarray) -> Volume:
        """A view whose array axes run as nearly as they can along the columns of `directions` (3 × 3, RAS)."""
        cosines = (directions / np.linalg.norm(directions, axis=0)).T @ (self.affine[:3, :3] / self.spacing)
        x, y, z = np.abs(cosines).tolist()
        order = max(permutations(range(3)), key=lambda axes: x[axes[0]] + y[axes[1]] + z[axes[2]])
        array, affine = self.array.transpose(order), self.affine[:, [*order, 3]]
        for axis, old in enumerate(order):
            if cosines[axis, old] < 0:
                array = np.flip(array, axis)
                affine[:, 3] += affine[:, axis] * (array.shape[axis] - 1)
                affine[:, axis] *= -1
        return Volume(array, affine)


def _as_array(value: ArrayLike, name: str) -> np.ndarray:
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise InputError(f"the rows of {name} differ in length") from error
    if not array.ndim:
        refuse_type(array.item(), name, "an array")
    return array
