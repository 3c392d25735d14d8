"""Measuring every structure of one scan."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fastseg import io
from fastseg.analysis.measurement.inputs import load_labels, names_beside
from fastseg.analysis.measurement.matching import find_structure, is_unnamed, partners
from fastseg.analysis.measurement.vessel import Vessel, find_vessel, is_thrombus, wall_structure
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.text_table import text_table
from fastseg.core.threads import budget, parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.tube import Tube, measure_tube
from fastseg.result import Result

Row = dict[str, Any]
CHANGING = ("volume_ml", "mean_intensity", "diameter_mm", "slice_diameter_mm", "length_mm")


@dataclass(frozen=True, eq=False)
class Measurement:
    structure: Structure
    volume_ml: float
    mean_intensity: float | None  # None without an image
    tube: Tube | None  # None for an empty or scattered mask, and for a ring round a lumen

    def row(self) -> Row:
        row: Row = {
            "structure": self.structure.name,
            "volume_ml": self.volume_ml,
            "mean_intensity": self.mean_intensity,
        }
        if self.tube:
            row |= {"tubular": self.tube.is_tubular, "length_mm": self.tube.length_mm}
            for name, widths in (("diameter", self.tube.perpendicular), ("slice_diameter", self.tube.in_slice)):
                row |= {f"{name}_mm": widths.largest_mm, f"{name}_along_mm": widths.along_mm}
                row |= {f"{name}_slice": widths.slice_index, **_position(widths.position, f"{name}_")}
        return row


@dataclass(frozen=True, eq=False, repr=False)
class Measurements(Mapping[str, Measurement]):
    """A mapping from structure name to its measurement. `notes` tell what was assumed."""

    measurements: tuple[Measurement, ...]
    notes: tuple[str, ...] = ()
    wall: Structure | None = None  # of a vessel: the structure that holds everything inside its outer wall

    def __getitem__(self, name: str) -> Measurement:
        return {one.structure.name: one for one in self.measurements}[name]

    def __iter__(self) -> Iterator[str]:
        return (one.structure.name for one in self.measurements)

    def __len__(self) -> int:
        return len(self.measurements)

    def rows(self) -> list[Row]:
        """One row a structure."""
        return [one.row() for one in self.measurements]

    def profile_rows(self) -> list[Row]:
        """One row for each point of each centre line, with both diameters there."""
        return [
            {"structure": name, "along_mm": float(along), **_position(point)}
            | {"diameter_mm": float(across), "slice_diameter_mm": float(in_slice)}
            for name, tube in ((name, one.tube) for name, one in self.items())
            if tube
            for along, point, across, in_slice in zip(
                tube.along_mm, tube.centre_line, tube.perpendicular.profile_mm, tube.in_slice.profile_mm, strict=True
            )
        ]

    def change_to(self, later: Measurements) -> list[Row]:
        """For each structure that both scans have: the later value less this one, and the volume's change in %."""
        own, others = ([one.structure for one in scan.measurements] for scan in (self, later))
        # One file may hold the wall whole and the other as a ring, under the same name or value.
        wall, later_wall = self._wall_against(later), later._wall_against(self)
        pairs = {wall: later_wall} if wall and later_wall else {}
        pairs |= partners(
            [one for one in own if one not in pairs], [one for one in others if one not in pairs.values()]
        )
        if not pairs:
            raise InputError(f"the two scans share no structure: {', '.join(self)} against {', '.join(later)}")
        rows = []
        for first, second in pairs.items():
            before, after = self[first.name].row(), later[second.name].row()
            change = {
                key: after[key] - before[key] for key in CHANGING if None not in (before.get(key), after.get(key))
            }
            percent = 100 * change["volume_ml"] / before["volume_ml"] if before["volume_ml"] else None
            rows.append({"structure": first.name, **change, "volume_change_percent": percent})
        return rows

    def _wall_against(self, other: Measurements) -> Structure | None:
        """Beside a vessel, a lone structure is its wall, unless it is named for another part."""
        lone = self.measurements[0].structure
        is_wall = other.wall and len(self) == 1 and (is_unnamed(lone) or lone.name not in other)
        return self.wall or (lone if is_wall else None)

    def __repr__(self) -> str:
        return measurement_table(self.rows())


def measurement_table(rows: Sequence[Row]) -> str:
    """The main columns, as text."""
    shown = ("case", "scan", "structure", "volume_ml", "volume_change_percent", *CHANGING[1:], "diameter_slice")
    return text_table([{key: row.get(key) for key in shown} for row in rows])


def measure(
    masks: Any,
    image: Any = None,
    *,
    wall: Sequence[str] | str | None = None,
    lumen: str | None = None,
    axis: int | None = None,
    threads: int | None = None,
) -> Measurements:
    """Measure a Result, or labels in any form that training takes. An `image` adds intensities; a Result has its own.

    `wall` and `lumen` give a vessel's structures, by name or value, where the labels do not show them. `axis` is the
    array axis across the slices for in-slice diameters.
    """
    with budget(threads):
        image = masks.image if image is None and isinstance(masks, Result) else image
        scan = None if image is None else io.as_volume(image)
        labels = load_labels(masks, scan.grid if scan else None, names_beside(masks))
        if not labels.segments:
            raise InputError("the mask is empty")
        vessel = find_vessel(labels, scan, wall, lumen)
        segments, whole = _with_vessel(labels, vessel) if vessel else (list(labels.segments), None)
        # The rings round a lumen have no centre line of their own.
        rings = [*vessel.parts, *(one for one in segments if is_thrombus(one))] if vessel and vessel.lumen else []

        def measure_one(segment: Segment) -> Measurement:
            tube = measure_tube(segment, labels.grid, axis) if segment.voxels and segment not in rings else None
            tube = tube if tube and tube.perpendicular.largest_mm else None  # no line runs through scattered pieces
            return Measurement(segment.structure, segment.voxels * labels.grid.voxel_ml, _mean(scan, segment), tube)

        measurements = tuple(parallel_map(measure_one, segments))
    notes = [*labels.notes, vessel.note if vessel else ""]
    if vessel and not vessel.lumen:
        notes.append("there is no thrombus volume: it needs a labelled lumen, or the CT with contrast")
    if odd := [one.structure.name for one in measurements if one.tube and not one.tube.is_tubular]:
        notes.append(f"not a simple tube, so its diameters say little: {io.names.listed(odd)}")
    return Measurements(measurements, tuple(filter(None, notes)), whole)


def _with_vessel(labels: Segmentation, vessel: Vessel) -> tuple[list[Segment], Structure]:
    """The structures with the wall made whole, and the lumen and thrombus added if lacking; and which is the wall."""
    spare = max(segment.structure.value for segment in labels.segments) + 1
    wall = replace(vessel.wall, structure=wall_structure(vessel, spare))
    segments = {segment.structure: segment for segment in [*labels.segments, wall]}
    if vessel.lumen:
        if vessel.lumen not in labels.segments:
            grown = Structure("lumen", spare + 1)
            segments[grown] = replace(vessel.lumen, structure=grown)
        if not find_structure(segments, "thrombus"):
            thrombus = Structure("thrombus", spare + 2)
            segments[thrombus] = Segment(thrombus, wall.box, wall.inside & ~vessel.lumen.within(wall.box))
    return list(segments.values()), wall.structure


def _mean(image: Volume | None, segment: Segment) -> float | None:
    values = image.array[segment.box][segment.inside] if image else np.empty(0)
    values = values[np.isfinite(values)]
    return float(values.mean(dtype=np.float64)) if values.size else None


def _position(point: np.ndarray, prefix: str = "") -> Row:
    return {f"{prefix}{letter}_mm": float(value) for letter, value in zip("ras", point, strict=True)}
