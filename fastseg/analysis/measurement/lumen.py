"""What lies inside a vessel's outer wall in CT: contrast-filled lumen, and thrombus.

The grey levels are the usual ones of CT angiography, and were not tuned on data.
"""

from __future__ import annotations

import numpy as np

from fastseg.core.modality import AIR_HU, FAT_HU, looks_like_ct
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Volume

THROMBUS_HU = 40.0
BLOOD_HU = 80.0  # blood without contrast is darker, and so is all but fresh thrombus
CONTRAST_HU = 120.0  # blood without contrast, and thrombus, stay well below this
BONE_HU = 800.0
CORE_MM = 2.0  # plaques and stent struts are too thin to hold a ball of this radius
WALL_MM = 3.0  # a healthy wall is thinner


def grow_lumen(image: Volume, wall: Segment) -> Segment | None:
    """The lumen inside `wall`, with the next label value; None unless the scan is CT with contrast there.

    Seeds are the thick bright parts. They grow through voxels more than half way from thrombus to their own grey
    value, and not so bright as to be calcium or metal. A second channel may be brighter or fainter than the first.
    """
    if not wall.voxels or not looks_like_ct(image):
        return None
    values = _smooth_values(image, wall)
    lumen = _enhancing(values, wall.inside, image.spacing, wall.voxels)
    if not lumen.any():
        return None
    lumen |= _enhancing(values, wall.inside & ~lumen, image.spacing, wall.voxels)
    return Segment.from_mask(Structure("lumen", wall.structure.value + 1), lumen, [part.start for part in wall.box])


def has_contrast(image: Volume, lumen: Segment) -> bool:
    """Whether the blood in a lumen is bright enough to be told from thrombus."""
    values = image.array[lumen.box][lumen.inside]
    return 2 * np.count_nonzero(values > BLOOD_HU) > values.size


def thrombus_and_contrast(image: Volume, wall: Segment, lumen: Segment) -> tuple[np.ndarray, np.ndarray]:
    """Of what lies between a lumen and its wall in CT, the thrombus and what enhances, over the wall's box."""
    values, rest = _smooth_values(image, wall), wall.inside & ~lumen.within(wall.box)
    enhancing = _enhancing(values, rest, image.spacing, wall.voxels)
    rest &= ~enhancing
    cores = _cores(rest & (values > FAT_HU) & (values < CONTRAST_HU), image.spacing, WALL_MM / 2)
    thick = rest & _round(cores, image.spacing, WALL_MM)
    # In a sac that is lined with thrombus, the wall and its calcium cannot be told from it, and count with it.
    is_lined = 2 * np.count_nonzero(thick) > np.count_nonzero(rest)
    return rest & _round(thick, image.spacing, WALL_MM) if is_lined else thick & (values < CONTRAST_HU), enhancing


def _smooth_values(image: Volume, wall: Segment) -> np.ndarray:
    from scipy import ndimage

    values = np.nan_to_num(image.array[wall.box].astype(np.float32), nan=AIR_HU)
    return ndimage.gaussian_filter(values, 0.5 / image.spacing, truncate=2.5)


def _enhancing(values: np.ndarray, inside: np.ndarray, spacing: np.ndarray, wall_voxels: int) -> np.ndarray:
    """The channels of about one grey level that are filled with contrast."""
    from scipy import ndimage

    seeds = _cores(inside & (values > CONTRAST_HU), spacing, CORE_MM)
    if np.count_nonzero(seeds) < 0.005 * wall_voxels or (blood := float(np.median(values[seeds]))) > BONE_HU:
        return np.zeros_like(inside)
    bright = inside & (values > (blood + THROMBUS_HU) / 2) & (values < 1.5 * blood)
    pieces, count = ndimage.label(bright)
    seeds &= bright
    sizes = np.bincount(pieces[seeds], minlength=count + 1)
    return (sizes > 0.05 * sizes.max())[pieces] & _round(seeds, spacing, CORE_MM)


def _cores(mask: np.ndarray, spacing: np.ndarray, radius: float) -> np.ndarray:
    """The voxels that have only the mask within `radius` mm."""
    return ~_spread(~mask, np.rint(radius / spacing))


def _round(cores: np.ndarray, spacing: np.ndarray, radius: float) -> np.ndarray:
    """The voxels within `radius` mm and one more voxel of any core."""
    return _spread(cores, np.rint(radius / spacing) + 1)


def _spread(mask: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Dilation by a box. Shifting whole arrays is much faster than SciPy's maximum filter."""
    mask = mask.copy("K")
    for axis, count in enumerate(steps.astype(int)):
        view = np.moveaxis(mask, axis, 0)
        for _ in range(count):
            view[1:] |= view[:-1]
            view[:-1] |= view[1:]
    return mask
