"""Where one case's image and labels are, and reading them from there."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.types import ImageLike, LabelsLike
from fastseg.core.volume import Grid, Volume
from fastseg.io.datasets.channels import read_channels
from fastseg.io.images import as_volume, read_image
from fastseg.io.labels import as_segmentation
from fastseg.io.names import listed

_BINARY = [(Structure(f"label_{value}", value),) for value in (1, 255)]


@dataclass(frozen=True, eq=False)
class Entry:
    """One case, as paths or as objects in memory; or the problem that kept it from being found."""

    name: str
    image: ImageLike | Mapping[int, Path] | None = None  # a mapping has a file for each channel
    labels: LabelsLike | None = None
    start: Path | None = None
    series: str | None = None
    problem: str | None = None
    structure: str = ""  # what the name of a lone label file calls its structure, if it proves to be a binary mask
    held_out: bool = False  # dataset.json lists the case for validation or testing

    def read_image(self, channel: int | None = None) -> Volume:
        """The scan, with all its channels or with one."""
        image = self.image
        if image is None:
            raise InputError("it has no image")
        if isinstance(image, Mapping):
            return _read_channel_files(image, channel)
        if isinstance(image, str | os.PathLike):
            return read_image(image, series=self.series, channel=channel)
        volume = as_volume(image)
        if channel is None or not volume.others:
            return volume
        if channel > len(volume.others):
            raise InputError(f"there is no channel {channel}: the image has channels 0 to {len(volume.others)}")
        return replace(volume.channels[channel], channel=channel)

    def read_labels(self, grid: Grid | None = None) -> Segmentation:
        """The labels as the files name and number them, on `grid` if it is given."""
        if self.labels is None:
            raise InputError("it has no labels")
        return self.named(as_segmentation(self.labels, grid))

    def named(self, labels: Segmentation) -> Segmentation:
        """Give a lone binary mask the name that its file has."""
        if not (self.structure and labels.structures in _BINARY):
            return labels
        return replace(labels.renamed({labels.structures[0]: Structure(self.structure, 1)}), counted=True)


def _read_channel_files(files: Mapping[int, Path], channel: int | None) -> Volume:
    if channel is None:
        if sorted(files) != list(range(len(files))):
            raise InputError(f"its channels must count from 0, and it has files for {listed(sorted(files))}")
        return (
            read_channels([files[number] for number in range(len(files))])
            if files.keys() - {0}
            else read_image(files[0])
        )
    volume = read_image(files.get(channel) or files[min(files)], channel=channel)
    if channel not in files and volume.channel is None:
        raise InputError(f"no image of channel {channel} in {files[min(files)].parent}")
    return volume
