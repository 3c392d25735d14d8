"""The contrast-filled lumen of a vessel in CT, by seeded thresholding inside its outer wall."""

from __future__ import annotations

import numpy as np

from fastseg.core.modality import AIR_HU, looks_like_ct
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Volume

THROMBUS_HU = 40.0
CONTRAST_HU = 120.0  # blood without contrast, and thrombus, stay well below this
CORE_MM = 2.0  # plaques and stent struts are too thin to hold a ball of this radius


def grow_lumen(image: Volume, wall: Segment) -> Segment | None:
    """The lumen inside `wall`, with the next label value; None unless the scan is CT with contrast there.

    Seeds are the thick bright parts. They grow through voxels more than half way from thrombus to their own grey
    value, and not so bright as to be calcium or metal.
    """
    from scipy import ndimage

    if not wall.voxels or not looks_like_ct(image):
        return None
    spacing = image.spacing
    values = np.nan_to_num(image.array[wall.box].astype(np.float32), nan=AIR_HU)
    values = ndimage.gaussian_filter(values, 0.5 / spacing)
    core = 2 * np.rint(CORE_MM / spacing).astype(int) + 1
    seeds = ndimage.minimum_filter(wall.inside & (values > CONTRAST_HU), core)
    if np.count_nonzero(seeds) < 0.005 * wall.voxels:
        return None
    blood = float(np.median(values[seeds]))
    bright = wall.inside & (values > (blood + THROMBUS_HU) / 2)
    pieces, _ = ndimage.label(bright & (values < 1.5 * blood))
    sizes = np.bincount(pieces[seeds], minlength=pieces.max() + 1)
    sizes[0] = 0
    lumen = (sizes > 0.05 * sizes.max())[pieces] & ndimage.maximum_filter(seeds, core + 2)
    structure = Structure("lumen", wall.structure.value + 1)
    return Segment.from_mask(structure, lumen, [part.start for part in wall.box])
