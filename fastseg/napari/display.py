"""How a scan lies in napari: its voxels turned as in the report, and scaled to millimetres.

napari cannot slice an oblique grid, so its world is not the patient's: it counts millimetres from the first voxel
along the turned axes. An oblique scan is thus shown, and painted, in its own slices.
"""

from __future__ import annotations

import numpy as np

from fastseg.core.modality import looks_like_ct
from fastseg.core.volume import Grid, Volume
from fastseg.views.preview import DIRECTIONS
from fastseg.views.windows import scan_window


def turned(array: np.ndarray, grid: Grid) -> Volume:
    """A view of an array on `grid`, as a layer holds it. Writing to the view changes the array."""
    return Volume(array, grid.affine).aligned_to(DIRECTIONS)


def image_layer(image: Volume) -> tuple[np.ndarray, dict[str, object]]:
    """The data of a scan's layer, and the arguments that give it its aspect and window."""
    shown = turned(image.array, image.grid)
    window = scan_window(image.array, looks_like_ct(image))
    return shown.array, {**placement(shown.grid), "contrast_limits": window, "interpolation2d": "linear", "rgb": False}


def placement(shown: Grid) -> dict[str, object]:
    """The arguments that put any layer on the turned grid."""
    return {"scale": tuple(shown.spacing.tolist()), "units": ("mm",) * 3}
