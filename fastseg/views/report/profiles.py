"""A tube's diameters along its centre line, as the page draws them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypedDict

import numpy as np

from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Grid

if TYPE_CHECKING:
    from fastseg.geometry.tube import Branch, Tube


class Profile(TypedDict):
    """The lists have an item for each point of the centre line. Lengths are in mm."""

    along: list[float]
    centres: list[list[int]]  # voxels of the preview
    curves: dict[str, list[float]]
    largest: dict[str, float]  # of each kind of curve, on any branch
    peak: int  # the index of the widest place


def diameter_profile(
    segment: Segment, grid: Grid, reference: Segmentation | None, shown: Grid, *, always: bool
) -> Profile | None:
    """The profile of a mask on `grid`, for a preview on `shown`. None if it is no tube, unless `always`."""
    from fastseg.geometry.tube import find_tube, measure_tube

    tube = (measure_tube if always else find_tube)(segment, grid)
    if tube is None:
        return None
    curves = {"perpendicular": tube.perpendicular.profile_mm, "in slice": tube.in_slice.profile_mm}
    largest = {"perpendicular": tube.perpendicular.largest_mm, "in slice": tube.in_slice.largest_mm}
    if reference and segment.name in reference and reference.segment(segment.name).inside.size:
        true = measure_tube(reference.segment(segment.name), grid, tube.axis)
        curves["reference"] = _widths_at(tube.centre_line, true)
        largest["reference"] = true.perpendicular.largest_mm
    return {
        "along": tube.along_mm.round(1).tolist(),
        "centres": np.rint(shown.to_voxels(tube.centre_line)).astype(int).tolist(),
        "curves": {kind: widths.round(2).tolist() for kind, widths in curves.items()},
        "largest": largest,
        "peak": int(np.abs(tube.along_mm - tube.perpendicular.along_mm).argmin()),
    }


def _widths_at(points: np.ndarray, tube: Tube) -> np.ndarray:
    """A tube's diameters nearest to points (n, 3): on its own route where that holds them, and else on any branch."""

    def nearest(parts: Sequence[Tube | Branch]) -> tuple[np.ndarray, np.ndarray]:
        distances = np.linalg.norm(points[:, None] - np.vstack([part.centre_line for part in parts]), axis=2)
        widths = np.concatenate([part.perpendicular.profile_mm for part in parts])
        return widths[distances.argmin(axis=1)], distances.min(axis=1)

    on_route, distances = nearest([tube])
    return np.where(distances <= on_route / 2, on_route, nearest(tube.branches)[0])
