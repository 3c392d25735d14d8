"""A tube's diameters along its centre line, as the page draws them."""

from __future__ import annotations

from typing import TypedDict

import numpy as np

from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Grid


class Profile(TypedDict):
    """Lists with an item for each point of the centre line. Lengths are in mm."""

    along: list[float]
    centres: list[list[int]]  # voxels of the preview
    curves: dict[str, list[float]]


def diameter_profile(
    segment: Segment, grid: Grid, reference: Segmentation | None, shown: Grid, *, always: bool
) -> Profile | None:
    """The profile of a mask on `grid`, for a preview on `shown`. None if it is no tube, unless `always`."""
    from fastseg.geometry.tube import measure_tube

    tube = measure_tube(segment, grid)
    if not (always or tube.is_tubular):
        return None
    curves = {"perpendicular": tube.perpendicular.profile_mm, "in slice": tube.in_slice.profile_mm}
    if reference and segment.name in reference and reference.segment(segment.name).inside.size:
        true = measure_tube(reference.segment(segment.name), grid, tube.axis)
        nearest = np.linalg.norm(tube.centre_line[:, None] - true.centre_line, axis=2).argmin(axis=1)
        curves["reference"] = true.perpendicular.profile_mm[nearest]
    return {
        "along": tube.along_mm.round(1).tolist(),
        "centres": np.rint(shown.to_voxels(tube.centre_line)).astype(int).tolist(),
        "curves": {label: widths.round(2).tolist() for label, widths in curves.items()},
    }
