"""The change between two scans of one patient."""

from __future__ import annotations

from typing import TYPE_CHECKING

from fastseg.analysis.measurement.matching import partners
from fastseg.analysis.measurement.sizes import SERIES_COLUMNS, Row, mean_intensity
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure
from fastseg.geometry.stretch import Stretch, common_stretch
from fastseg.io.names import is_unnamed, listed, match_key

if TYPE_CHECKING:
    from fastseg.analysis.measurement.structures import Measurements

_Figures = dict[str, float | None]


def change_rows(first: Measurements, later: Measurements) -> list[Row]:
    """For each structure that both scans have, the later figures less the first. See `Measurements.change_to`."""
    pairs = _pairs(first, later)
    if not pairs:
        raise InputError(
            f"the two scans share no structure: {listed(first)} against {listed(later)}. "
            "A dataset.json beside a label map names its values"
        )
    stretches = {}
    for one, other in pairs.items():
        if (tube := first[one.name].tube) and (later_tube := later[other.name].tube):
            stretches[one] = common_stretch(tube, later_tube)
    rows = []
    for one, other in pairs.items():
        # The lumen and the thrombus are cut off where their wall is.
        shared = stretches.get(first.wall if first.wall and _is_within_wall(first, one) else one, (None, None))
        before, after = _figures(first, one, shared[0]), _figures(later, other, shared[1])
        row: Row = {"structure": one.name}
        row |= {
            key: new - old for key, old in before.items() if old is not None and (new := after.get(key)) is not None
        }
        if (old := before.get("volume_ml")) is not None and (new := after.get("volume_ml")) is not None:
            row["volume_change_percent"] = 100 * (new - old) / old if old else None
            row |= {"first_volume_ml": old, "later_volume_ml": new}
        rows.append(row | ({"common_length_mm": shared[0].sizes(shared[0].tube)[2]} if shared[0] else {}))
    return rows


def _figures(scan: Measurements, structure: Structure, stretch: Stretch | None) -> _Figures:
    one, segment = scan[structure.name], scan.masks.segment(structure.name)
    if one.series:
        return {key: getattr(one.series, key) for key in SERIES_COLUMNS}
    segment = stretch.of(segment, scan.masks.grid) if stretch else segment
    figures: _Figures = {"volume_ml": segment.voxels * scan.masks.grid.voxel_ml}
    figures["mean_intensity"] = mean_intensity(scan.image, segment)
    if stretch and one.tube:
        figures |= zip(("diameter_mm", "slice_diameter_mm", "length_mm"), stretch.sizes(one.tube), strict=True)
    return figures


def _is_within_wall(scan: Measurements, structure: Structure) -> bool:
    segment = scan.masks.segment(structure.name)
    return bool(scan.wall and (scan.masks.segment(scan.wall.name).within(segment.box) >= segment.inside).all())


def _pairs(first: Measurements, later: Measurements) -> dict[Structure, Structure]:
    """Which structure is which."""
    own, others = ([one.structure for one in scan.values()] for scan in (first, later))
    # One file may hold the wall whole and the other as a ring, under the same name or value.
    wall, later_wall = _wall(first, later), _wall(later, first)
    pairs = {wall: later_wall} if wall and later_wall else {}
    own, others = [one for one in own if one not in pairs], [one for one in others if one not in pairs.values()]
    found = partners(own, others, by_value=not (first.masks.counted or later.masks.counted))
    # What was added to a vessel has a value that no file gave it.
    added = first.added | later.added
    return pairs | {a: b for a, b in found.items() if match_key(a.name) == match_key(b.name) or not {a, b} & added}


def _wall(scan: Measurements, other: Measurements) -> Structure | None:
    """Beside a vessel, a lone structure is its wall, unless it is named for another part."""
    lone = scan.measurements[0].structure
    is_wall = other.wall and len(scan) == 1 and (is_unnamed(lone) or lone.name not in other)
    return scan.wall or (lone if is_wall else None)
