"""A scan's values as 8-bit pictures, from which the page can still make any window."""

from __future__ import annotations

from io import BytesIO

import numpy as np

from fastseg.views.windows import SOFT_TISSUE_HU, value_range

CT_RANGE_HU = (-1024.0, 3071.0)
KNEE_HU = 60.0  # steps are 2 HU in soft tissue, where windows are narrow, and about 30 HU in lung and bone
STEPS = 4096  # of the table from a value to its level
SHEET_ROWS = 16_000  # a browser's canvas ends at 32,767 rows
# A small crop is shown much enlarged, where JPEG's blocks would show; a large one would fill the disk.
SMALL_VOXELS, SMALL_QUALITY, LARGE_QUALITY = 1_000_000, 96, 80


def grey_levels(values: np.ndarray, is_ct: bool) -> np.ndarray:
    """The scan's value that each of 256 grey levels stands for, in rising order."""
    if not is_ct:
        return np.linspace(*value_range(values, 0.02), 256)
    low, high = np.arcsinh((np.array(CT_RANGE_HU) - SOFT_TISSUE_HU) / KNEE_HU)
    return SOFT_TISSUE_HU + KNEE_HU * np.sinh(np.linspace(low, high, 256))


def grey_sheets(values: np.ndarray, levels: np.ndarray) -> list[bytes]:
    """JPEG files of the nearest levels to `values`, each with some slices of the first axis below one another."""
    from PIL import Image

    table = np.rint(np.interp(np.linspace(levels[0], levels[-1], STEPS), levels, np.arange(256))).astype(np.uint8)
    scale = (STEPS - 1) / (levels[-1] - levels[0])
    quality = SMALL_QUALITY if values.size <= SMALL_VOXELS else LARGE_QUALITY
    count = max(1, SHEET_ROWS // values.shape[1])
    sheets = []
    for first in range(0, len(values), count):
        steps = values[first : first + count].astype(np.float32, order="C").reshape(-1, values.shape[2])
        steps -= levels[0] - 0.5 / scale
        steps *= scale
        np.minimum(np.fmax(steps, 0, out=steps), STEPS - 1, out=steps)  # fmax makes NaN black
        file = BytesIO()
        Image.fromarray(table.take(steps.astype(np.intp))).save(file, "JPEG", quality=quality)
        sheets.append(file.getvalue())
    return sheets
