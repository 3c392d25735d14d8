"""Reading one side of a comparison, and giving its label values their meaning."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation
from fastseg.core.types import LabelsLike, is_image
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.regrid import union
from fastseg.io.datasets.dataset_json import Description
from fastseg.io.datasets.entries import Entry
from fastseg.io.datasets.structures import described_structures, ignored_keys, regrouped
from fastseg.io.labels import as_label_frames, is_label_map
from fastseg.io.names import is_unnamed, match_key
from fastseg.result import Result

Scored = Result | LabelsLike
"""A prediction or a reference."""


@dataclass(frozen=True)
class Side:
    """A case's predicted or reference labels: where they are, or the `frames` themselves, and what describes them."""

    entry: Entry
    description: Description
    frames: tuple[Segmentation, ...] = ()

    @property
    def is_cropped(self) -> bool:
        """Whether the file's grid may be smaller than its scan's, as Slicer's and DICOM's are."""
        labels = self.entry.labels
        is_files = isinstance(labels, dict) and all(isinstance(one, Path) for one in labels.values())
        return is_files or (isinstance(labels, str | os.PathLike) and not is_label_map(Path(labels)))

    def read(self, grid: Grid | None, *, one_frame: bool = False) -> list[Segmentation]:
        """The labels of each time frame. With `one_frame`, a 4D file must have a volume for each structure."""
        labels = self.entry.labels
        if self.frames:
            frames = [io.as_segmentation(frame, grid) for frame in self.frames]
        elif self.entry.problem or labels is None:
            raise InputError(self.entry.problem or "it holds no labels")
        else:
            frames = list(as_label_frames(labels, grid))
            if one_frame and len(frames) > 1 and is_image(labels):
                affine = grid.affine if grid and isinstance(labels, np.ndarray) else None
                frames = [self._as_overlapping(io.as_volume(labels, affine), grid)]
        return [self._described(self.entry.named(frame)) for frame in frames]

    def _as_overlapping(self, volume: Volume, grid: Grid | None) -> Segmentation:
        """A network that predicts regions writes a volume for each, in the order of `dataset.json`."""
        labels = io.as_segmentation(replace(volume, fourth_axis=volume.fourth_axis or "channels"), grid)
        regions = list(self.description.regions)
        return (
            labels.renamed(dict(zip(labels.structures, regions, strict=True)))
            if len(regions) == len(labels)
            else labels
        )

    def _described(self, labels: Segmentation) -> Segmentation:
        """The structures and regions of `dataset.json`, then any others, with the ignored voxels set apart."""
        parts, ignored = described_structures(self.description), ignored_keys(self.description)
        grouped = regrouped(labels, parts, ignored)
        empty = {match_key(one.name) for one in labels.structures if not is_unnamed(one)} - set(map(match_key, grouped))
        known = ignored.union(*parts.values())
        others = [segment for segment in labels.segments if match_key(segment.name) not in known]
        unfound = [union(structure, []) for structure in parts if match_key(structure.name) in empty]
        return replace(grouped, segments=(*grouped.segments, *unfound, *others))
