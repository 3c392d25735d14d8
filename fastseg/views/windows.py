"""Which values of a scan to show as black and as white."""

from __future__ import annotations

import numpy as np

from fastseg.core.segmentation import Segment

Window = tuple[float, float]
"""The values shown as black and as white."""

# The usual reading windows of radiology, in Hounsfield units.
CT_WINDOWS: dict[str, Window] = {
    "soft tissue": (-160, 240),
    "brain": (-5, 75),
    "vessels": (-150, 550),
    "bone": (-500, 1300),
    "lung": (-1350, 150),
}
SOFT_TISSUE_HU = 40.0
# Chosen by eye on head and aortic CT: a brainstem gets a window about 200 HU wide, and a mandible one of about 2,000.
MARGIN_HU, MARGIN_SHARE = 80.0, 0.25
SAMPLES = 20_000


def sampled(values: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """The finite values on a lattice of about `SAMPLES` points, within `mask` if one is given."""
    count = values.size if mask is None else np.count_nonzero(mask)
    lattice = (slice(None, None, max(1, round((count / SAMPLES) ** (1 / 3)))),) * 3
    sample = (values[lattice] if mask is None else values[lattice][mask[lattice]]).astype(np.float64)
    return sample[np.isfinite(sample)]


def scan_window(values: np.ndarray, is_ct: bool) -> Window:
    """The window for a whole scan: soft tissue in CT, and otherwise nearly all values."""
    return CT_WINDOWS["soft tissue"] if is_ct else value_range(values, 0.5)


def structure_window(values: np.ndarray, segment: Segment, is_ct: bool) -> Window:
    """A window that tells a structure from its neighbours.

    Parameters
    ----------
    values : ndarray of shape (I, J, K)
        The scan, on the segment's grid.
    segment : Segment
        The structure. If it is empty, the window is that of the scan.
    is_ct : bool
        Whether the values are Hounsfield units.

    Returns
    -------
    Window
        In CT, one that holds the structure and soft tissue. Otherwise, nearly all values round the structure.
    """
    inside = sampled(values[segment.box], segment.inside)
    if not inside.size:
        return scan_window(values, is_ct)
    if not is_ct:
        reach = [(part.stop - part.start) // 2 + 2 for part in segment.box]
        around = (slice(max(part.start - by, 0), part.stop + by) for part, by in zip(segment.box, reach, strict=True))
        return value_range(values[tuple(around)], 0.5)
    dark, bright = np.percentile(inside, [10, 90])
    low, high = min(float(dark), SOFT_TISSUE_HU), max(float(bright), SOFT_TISSUE_HU)
    margin = MARGIN_HU + MARGIN_SHARE * (high - low)
    return low - margin, high + margin


def value_range(values: np.ndarray, percent: float) -> Window:
    """The range that is left without this share of the darkest values and of the brightest. It is never empty."""
    sample = sampled(values)
    if not sample.size:
        return 0.0, 1.0
    low, high = map(float, np.percentile(sample, [percent, 100 - percent]))
    if high <= low:
        low, high = float(sample.min()), float(sample.max())
    return low, high if high > low else low + max(1.0, abs(low))
