"""How a scan lies in napari: its voxels turned as in the report, and scaled to millimetres.

napari cannot slice an oblique grid, so its world is not the patient's: it counts millimetres from the first voxel
along the turned axes. An oblique scan is thus shown, and painted, in its own slices.
"""

from __future__ import annotations

import numpy as np

from fastseg.core.volume import Grid, Volume
from fastseg.views.preview import DIRECTIONS


def turned(array: np.ndarray, grid: Grid) -> Volume:
    """A view of an array on `grid`, as a layer holds it. Writing to the view changes the array."""
    return Volume(array, grid.affine).aligned_to(DIRECTIONS)


def placement(shown: Grid) -> dict[str, object]:
    """The arguments that put any layer on the turned grid."""
    return {"scale": tuple(shown.spacing.tolist()), "units": ("mm",) * 3}
