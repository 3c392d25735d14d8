"""The figures of one structure, and their rows in a table."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.core.segmentation import Segment, Structure
from fastseg.core.text_table import text_table
from fastseg.core.volume import Volume
from fastseg.geometry.tube import Branch, Tube

Row = dict[str, str | int | float | bool | None]
SERIES_COLUMNS = ("largest_ml", "smallest_ml", "ejection_fraction_percent")
_SHOWN = (
    "case", "scan", "structure", "branch", "frame", "volume_ml", "volume_change_percent", *SERIES_COLUMNS,
    "mean_intensity", "diameter_mm", "slice_diameter_mm", "length_mm", "common_length_mm", "diameter_slice",
)  # fmt: skip


@dataclass(frozen=True, eq=False)
class Series:
    """One structure through a time series.

    Attributes
    ----------
    volumes_ml : tuple of float
        For each frame.
    mean_intensities : tuple of float or None
        For each frame; None without an image.
    counted : tuple of int
        The frames in which the structure was found. Only they decide the largest and the smallest volume.
    """

    volumes_ml: tuple[float, ...]
    mean_intensities: tuple[float | None, ...]
    counted: tuple[int, ...]

    @property
    def largest_frame(self) -> int:
        return max(self.counted, key=self.volumes_ml.__getitem__, default=0)

    @property
    def smallest_frame(self) -> int:
        return min(self.counted, key=self.volumes_ml.__getitem__, default=0)

    @property
    def largest_ml(self) -> float:
        return self.volumes_ml[self.largest_frame]

    @property
    def smallest_ml(self) -> float:
        return self.volumes_ml[self.smallest_frame]

    @property
    def ejection_fraction_percent(self) -> float | None:
        """The largest volume less the smallest, in percent of the largest; None with fewer than two frames."""
        return 100 * (1 - self.smallest_ml / self.largest_ml) if len(self.counted) > 1 else None


@dataclass(frozen=True, eq=False)
class Measurement:
    """The figures of one structure. In a time series, they are those of the frame in which it is largest.

    Attributes
    ----------
    structure : Structure
    volume_ml : float
    mean_intensity : float or None
        Over the mask's finite voxels; None without an image.
    tube : Tube or None
        The centre lines and diameters; None for what is no tube, for a ring round a lumen, and in a time series.
    series : Series or None
        The volumes in a time series.
    """

    structure: Structure
    volume_ml: float
    mean_intensity: float | None
    tube: Tube | None = None
    series: Series | None = None

    def row(self) -> Row:
        """The structure's own row."""
        row: Row = {"structure": self.structure.name}
        if self.series:
            keys = (*SERIES_COLUMNS, "largest_frame", "smallest_frame")
            return row | {key: getattr(self.series, key) for key in keys}
        row |= {"volume_ml": self.volume_ml, "mean_intensity": self.mean_intensity}
        return row | {"tubular": self.tube.is_tubular} | _sizes(self.tube) if self.tube else row

    def rows(self) -> list[Row]:
        """Its own row, then one for each frame of a time series, or for each branch of a forked tube."""
        rows, name = [self.row()], self.structure.name
        if self.series:
            for frame, (volume, mean) in enumerate(
                zip(self.series.volumes_ml, self.series.mean_intensities, strict=True)
            ):
                rows.append({"structure": name, "frame": frame, "volume_ml": volume, "mean_intensity": mean})
        for number, branch in enumerate(self.tube.branches if self.tube and self.tube.branches[1:] else (), 1):
            parent = None if branch.parent is None else branch.parent + 1
            rows.append({"structure": name, "branch": number, "parent_branch": parent, **_sizes(branch)})
        return rows

    def profile_rows(self) -> list[Row]:
        """One row for each point of each branch. A section through a junction has no diameter."""
        rows: list[Row] = []
        for number, branch in enumerate(self.tube.branches if self.tube else (), 1):
            for index, point in enumerate(branch.centre_line):
                row: Row = {"structure": self.structure.name, "branch": number}
                row |= {"along_mm": float(branch.along_mm[index]), **_position(point)}
                for key, widths in (("diameter_mm", branch.perpendicular), ("slice_diameter_mm", branch.in_slice)):
                    row[key] = float(widths.profile_mm[index]) if widths.counted[index] else None
                rows.append(row)
        return rows


def mean_intensity(image: Volume | None, segment: Segment) -> float | None:
    """The mean of a mask's finite voxels; None if there are none, or no image."""
    values = image.array[segment.box][segment.inside] if image else np.empty(0)
    values = values[np.isfinite(values)]
    return float(values.mean(dtype=np.float64)) if values.size else None


def measurement_table(rows: Sequence[Row]) -> str:
    """The main columns, as text."""
    return text_table([{key: row.get(key) for key in _SHOWN} for row in rows])


def _sizes(tube: Tube | Branch) -> Row:
    row: Row = {"length_mm": tube.length_mm}
    for name, widths in (("diameter", tube.perpendicular), ("slice_diameter", tube.in_slice)):
        if widths.counted.any() or isinstance(tube, Tube):
            row |= {f"{name}_mm": widths.largest_mm, f"{name}_along_mm": widths.along_mm}
            row |= {f"{name}_slice": widths.slice_index, **_position(widths.position, f"{name}_")}
    return row


def _position(point: np.ndarray, prefix: str = "") -> Row:
    return {f"{prefix}{letter}_mm": float(value) for letter, value in zip("ras", point, strict=True)}
