"""Named masks on one grid. They may overlap, and each is stored cropped."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral

import numpy as np

from fastseg.core.arguments import check_mapping, check_type
from fastseg.core.errors import InputError
from fastseg.core.volume import Box, Grid, Volume, bounding_box, shared_box

SLAB_VOXELS = 2**20  # of a label map are searched at a time, so that the work arrays stay in the cache


@dataclass(frozen=True)
class Structure:
    """One thing to segment.

    Attributes
    ----------
    name : str
        Its name; `label_<value>` if it has none.
    value : int
        Its value in label maps, from 1.
    """

    name: str
    value: int


@dataclass(frozen=True, eq=False)
class Segment:
    """One structure's mask: `inside` is a boolean array that fills `box` of the grid, tightly."""

    structure: Structure
    box: Box
    inside: np.ndarray

    @classmethod
    def from_mask(cls, structure: Structure, mask: np.ndarray, offset: Sequence[int] = (0, 0, 0)) -> Segment:
        """Crop a mask whose first voxel has index `offset` on the grid."""
        tight = bounding_box(mask)
        box = tuple(slice(part.start + int(at), part.stop + int(at)) for part, at in zip(tight, offset, strict=True))
        return cls(structure, box, mask[tight] != 0)

    @property
    def name(self) -> str:
        return self.structure.name

    @property
    def voxels(self) -> int:
        return int(np.count_nonzero(self.inside))

    def within(self, box: Box) -> np.ndarray:
        """The mask over another box of the grid."""
        mask = np.zeros([part.stop - part.start for part in box], bool, order="F")
        there, here = shared_box(box, self.box)
        mask[there] = self.inside[here]
        return mask

    def without(self, other: Segment | None) -> Segment:
        """This mask less another on the same grid."""
        if other is None:
            return self
        kept = self.inside & ~other.within(self.box)
        return Segment.from_mask(self.structure, kept, [part.start for part in self.box])

    def same_voxels(self, other: Segment) -> bool:
        return self.voxels == other.voxels and np.array_equal(self.inside, other.within(self.box))

    def dice(self, other: Segment) -> float:
        """Overlap with a segment on the same grid; 1 if both are empty."""
        total = self.voxels + other.voxels
        return 2 * int(np.count_nonzero(self.inside & other.within(self.box))) / total if total else 1.0


@dataclass(frozen=True)
class Origin:
    """Where a mask came from. Each format that has a place for it carries it.

    Attributes
    ----------
    model : str
        The model's name.
    checksum : str
        The SHA-256 in the model's seal.
    version : str
        The version of fastseg that made the mask.
    status : str
        The result's status: "ok", "check" or "failed".
    """

    model: str
    checksum: str
    version: str
    status: str


@dataclass(frozen=True, eq=False)
class Segmentation(Mapping[str, Volume]):
    """A mapping from structure name to a whole boolean mask, which is built when asked for.

    Two are equal if they put the same structures on the same voxels of the same grid, and ignore the same voxels.

    Attributes
    ----------
    grid : Grid
        The shape and affine of every mask.
    segments : tuple of Segment
        Each structure's mask, cropped. They may overlap.
    notes : tuple of str
        What the reader had to say.
    ignored : Segment, optional
        Voxels whose label is not known. They are neither learned from nor scored.
    origin : Origin, optional
        The model that made the masks.
    counted : bool
        Whether the structures' values are only a running number, as in an RTSTRUCT or a folder of masks. Such values
        say nothing about those of another file.
    """

    grid: Grid
    segments: tuple[Segment, ...]
    notes: tuple[str, ...] = ()
    ignored: Segment | None = None
    origin: Origin | None = None
    counted: bool = False

    def __post_init__(self) -> None:
        check_type(self.grid, Grid, "grid", "a Grid")
        check_type(self.segments, tuple | list, "segments", "a tuple of Segments")
        for segment in self.segments:
            check_type(segment, Segment, "each of segments", "a Segment")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Segmentation):
            return NotImplemented
        if not self.grid.matches(other.grid) or set(self.structures) != set(other.structures):
            return False
        nothing = Segment.from_mask(Structure("", 0), np.zeros((1, 1, 1), bool))
        same = (segment.same_voxels(other.segment(segment.name)) for segment in self.segments)
        return all(same) and (self.ignored or nothing).same_voxels(other.ignored or nothing)

    def __getitem__(self, name: str) -> Volume:
        whole = tuple(slice(0, size) for size in self.grid.shape)
        return Volume(self.segment(name).within(whole), self.grid.affine, self.grid.source)

    def __contains__(self, name: object) -> bool:
        return any(segment.name == name for segment in self.segments)

    def __iter__(self) -> Iterator[str]:
        return (segment.name for segment in self.segments)

    def __len__(self) -> int:
        return len(self.segments)

    @property
    def structures(self) -> tuple[Structure, ...]:
        """The name and value of each mask."""
        return tuple(segment.structure for segment in self.segments)

    def segment(self, name: str) -> Segment:
        """A structure's cropped mask. An unknown name raises `KeyError`."""
        return {segment.name: segment for segment in self.segments}[name]

    def renamed(self, structures: Mapping[Structure, Structure]) -> Segmentation:
        """The same masks, with each key of `structures` replaced by its value."""
        segments = (replace(one, structure=structures.get(one.structure, one.structure)) for one in self.segments)
        return replace(self, segments=tuple(segments))

    @cached_property
    def labels(self) -> Volume:
        """The label map. Where structures overlap, the smaller one wins."""
        highest = max((segment.structure.value for segment in self.segments), default=0)
        array = np.zeros(self.grid.shape, np.min_scalar_type(highest), order="F")
        for segment in sorted(self.segments, key=lambda segment: -segment.voxels):
            np.copyto(array[segment.box], array.dtype.type(segment.structure.value), where=segment.inside)
        return Volume(array, self.grid.affine, self.grid.source)

    @classmethod
    def from_labels(cls, labels: Volume, names: Mapping[int, str] | None = None) -> Segmentation:
        """Split a label map into the values that it holds.

        Parameters
        ----------
        labels : Volume
            A 3D label map, with 0 for the background. Floats are rounded, and NaN is background.
        names : mapping of int to str, optional
            A name for each value. A value without one is called `label_<value>`.

        Returns
        -------
        Segmentation

        Raises
        ------
        InputError
            If the map holds negative values, or several volumes.
        """
        check_type(labels, Volume, "labels", "a Volume")
        check_mapping(names, Integral, str, "names", "a mapping from label values to names")
        if labels.others:
            raise InputError(f"a label map must be one 3D volume, and this holds {len(labels.channels)}")
        whole = bounding_box(labels.array)
        values = labels.array[whole]
        if values.dtype.kind == "f":
            values = np.rint(np.nan_to_num(values))
        segments = []
        for value, box in sorted(_value_boxes(values).items()):
            if value < 0:
                raise InputError("a label map cannot hold negative values")
            placed = tuple(slice(p.start + at.start, p.stop + at.start) for p, at in zip(box, whole, strict=True))
            structure = Structure((names or {}).get(value, f"label_{value}"), value)
            segments.append(Segment(structure, placed, values[box] == value))
        return cls(labels.grid, tuple(segments), labels.notes)


def _value_boxes(array: np.ndarray) -> dict[int, Box]:
    """The bounding box of each value but 0, in one pass: only where a run of equal values ends can a box end."""
    order = np.argsort(np.abs(array.strides))[::-1]
    view = array.transpose(order)
    step = max(SLAB_VOXELS // max(view[:1].size, 1), 1)
    ranges: list[tuple[np.ndarray, ...]] = []
    for start in range(0, len(view), step):
        slab = view[start : start + step]
        changes, ends = slab[..., 1:] != slab[..., :-1], slab != 0
        ends[..., 1:-1] &= changes[..., 1:] | changes[..., :-1]
        places = np.column_stack(np.unravel_index(np.flatnonzero(ends), ends.shape))
        values = slab[tuple(places.T)]
        places[:, 0] += start
        ranges.append(_ranges(values, places, places))
    if not ranges:
        return {}
    values, lows, highs = _ranges(*map(np.concatenate, zip(*ranges, strict=True)))
    back = np.argsort(order)
    boxes = zip(values.tolist(), lows[:, back].tolist(), (highs[:, back] + 1).tolist(), strict=True)
    return {int(value): tuple(map(slice, low, high)) for value, low, high in boxes}


def _ranges(values: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each distinct value, with the least of its rows of `lows` and the greatest of its rows of `highs`."""
    order = np.argsort(values, kind="stable")
    distinct, starts = np.unique(values[order], return_index=True)
    return distinct, np.minimum.reduceat(lows[order], starts), np.maximum.reduceat(highs[order], starts)


@dataclass(frozen=True, eq=False)
class Case:
    """A training scan and its labels, on one grid.

    Attributes
    ----------
    name : str
        What notes and scores call the case.
    image : Volume
        The scan, with one channel or several.
    labels : Segmentation
        A structure that was not labelled has no segment.
    """

    name: str
    image: Volume
    labels: Segmentation
