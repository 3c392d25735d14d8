"""Named masks on one grid. They may overlap, and each is stored cropped."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.volume import Box, Grid, Volume, bounding_box, shared_box


@dataclass(frozen=True)
class Structure:
    """A name, and its value in label maps."""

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

    def dice(self, other: Segment) -> float:
        """Overlap with a segment on the same grid; 1 if both are empty."""
        total = self.voxels + other.voxels
        return 2 * int(np.count_nonzero(self.inside & other.within(self.box))) / total if total else 1.0


@dataclass(frozen=True)
class Origin:
    """Where a mask came from. Each format that has a place for it carries it."""

    model: str
    checksum: str  # the SHA-256 in the model's seal
    version: str  # of fastseg
    status: str


@dataclass(frozen=True, eq=False)
class Segmentation(Mapping[str, Volume]):
    """A mapping from structure name to a whole boolean mask, built when asked for."""

    grid: Grid
    segments: tuple[Segment, ...]
    notes: tuple[str, ...] = ()
    ignored: Segment | None = None  # voxels whose label is not known: they are neither learned from nor scored
    origin: Origin | None = None

    def __getitem__(self, name: str) -> Volume:
        whole = tuple(slice(0, size) for size in self.grid.shape)
        return Volume(self.segment(name).within(whole), self.grid.affine, self.grid.source)

    def __contains__(self, name: object) -> bool:
        return any(segment.name == name for segment in self.segments)

    def __iter__(self) -> Iterator[str]:
        return (segment.name for segment in self.segments)

    def __len__(self) -> int:
        return len(self.segments)

    def segment(self, name: str) -> Segment:
        return {segment.name: segment for segment in self.segments}[name]

    @cached_property
    def labels(self) -> Volume:
        """The label map. Where structures overlap, the smaller one wins."""
        highest = max((segment.structure.value for segment in self.segments), default=0)
        array = np.zeros(self.grid.shape, np.min_scalar_type(highest), order="F")
        for segment in sorted(self.segments, key=lambda segment: -segment.voxels):
            array[segment.box][segment.inside] = segment.structure.value
        return Volume(array, self.grid.affine, self.grid.source)

    @classmethod
    def from_labels(cls, labels: Volume, names: Mapping[int, str] | None = None) -> Segmentation:
        """Split a label map into the values that it holds. One without a name is called `label_<value>`."""
        box = bounding_box(labels.array)
        values = labels.array[box]
        if values.dtype.kind == "f":
            values = np.rint(np.nan_to_num(values))
        if values.size and values.min() < 0:
            raise InputError("a label map cannot hold negative values")
        offset = [part.start for part in box]
        segments = tuple(
            Segment.from_mask(Structure((names or {}).get(value, f"label_{value}"), value), values == value, offset)
            for value in map(int, np.unique(values[values > 0]))
        )
        return cls(labels.grid, segments, labels.notes)


@dataclass(frozen=True, eq=False)
class Case:
    """A training scan and its labels, on one grid. A structure that was not labelled has no segment."""

    name: str
    image: Volume
    labels: Segmentation
