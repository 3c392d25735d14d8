"""A scan as the pipeline reads it: in a fixed axis order, a region at a time, on a common grey scale."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.core.checks import require, require_array
from fastseg.core.errors import InputError
from fastseg.core.modality import AIR_HU, sparse_values
from fastseg.core.volume import Box, Grid, Volume, corners
from fastseg.geometry.resampling import resampling_matrix, sample_grid, separable, smooth

CT_RANGE = (AIR_HU, 2000.0)  # padding lies below it, and metal above
MR_RANGE = (-0.5, 4.0)  # where the scan's darkest and brightest percentiles are 0 and 1
NATIVE_RATIOS = (0.7, 1.45)  # voxels this near to the wanted size are used as they are: resampling would blur them
TAPS = 3  # voxels averaged along an axis when shrinking; reading more costs time and changes little
FLAT_CONTRAST = 0.03  # keeps the local normalisation from blowing up noise
LARGEST_REGION = 64_000_000
WINDOW_STEPS = 4.0  # the local normalisation's sigma, in sample steps
TONE_STEPS = 1024


@dataclass(frozen=True, eq=False)
class Tone:
    """A rising curve from scan values to about 0..1, steep where the tissues round the structures have their values."""

    ct: bool
    curve: np.ndarray  # at even steps through `limits`

    @property
    def limits(self) -> tuple[float, float]:
        return CT_RANGE if self.ct else MR_RANGE

    def apply(self, values: np.ndarray) -> np.ndarray:
        if not self.ct:
            return values
        low, high = self.limits
        steps = (values - low) * ((len(self.curve) - 1) / (high - low)) + 0.5
        return self.curve.take(steps.astype(np.intp), mode="clip")

    def check(self) -> None:
        require_array(self.curve, (None,), np.float32, "the grey scale")
        require(len(self.curve) > 0, "the grey scale")


def learn_tone(ct: bool, values: np.ndarray) -> Tone:
    """For CT, half a straight line and half the cumulative histogram of `values`. MR has no fixed scale to learn."""
    if not ct:
        return Tone(False, np.zeros(1, np.float32))
    steps = np.linspace(*CT_RANGE, 3 * TONE_STEPS)
    tissue = np.sort(values[values > AIR_HU + 100])
    shares = np.searchsorted(tissue, steps) / max(len(tissue), 1)
    shares = np.convolve(np.pad(shares, 10, "edge"), np.full(21, 1 / 21), "valid")
    return Tone(True, (0.5 * shares + np.clip((steps - AIR_HU) / 4000, 0, 0.6)).astype(np.float32))


def upright(volume: Volume) -> Volume:
    return volume.aligned_to(np.eye(3))


@dataclass(frozen=True, eq=False)
class Scan:
    """`volume` has its axes nearest to R, A and S; (value - offset) / scale is in Hounsfield units or in MR_RANGE."""

    volume: Volume
    limits: tuple[float, float]
    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, image: Volume, ct: bool) -> Scan:
        if ct:
            return cls(upright(image), CT_RANGE)
        values = sparse_values(image)
        low = float(np.percentile(values, 0.5)) if values.size else 0.0
        above = values[values > low]  # so that padding does not count
        return cls(upright(image), MR_RANGE, low, float(np.percentile(above, 99)) - low if above.size else 1.0)

    def _values(self, raw: np.ndarray) -> np.ndarray:
        values = raw.astype(np.float32, order="K")
        if (self.offset, self.scale) != (0, 1):
            values -= self.offset
            values /= self.scale
        np.clip(values, *self.limits, out=values)
        if raw.dtype.kind == "f" and np.isnan(values.sum()):
            return _fill_missing(values, self.limits[0] if self.limits == CT_RANGE else 0)
        return values

    def region(self, box: Box, spacing: np.ndarray, *, exact: bool = False) -> Volume:
        """A box of the scan as float32, with voxels near to `spacing` or, if `exact`, of that size."""
        crop = self.volume.crop(box)
        ratios = spacing / crop.spacing
        if not exact:
            ratios = np.where((ratios > NATIVE_RATIOS[0]) & (ratios < NATIVE_RATIOS[1]), 1.0, ratios)
        counts = np.maximum(np.rint(crop.shape / ratios), 1).astype(int)
        _refuse_if_vast(counts, spacing)
        firsts = (np.array(crop.shape) - 1 - (counts - 1) * ratios) / 2
        strides = np.maximum(ratios // TAPS, 1).astype(int)
        values = self._values(crop.array[tuple(slice(None, None, stride) for stride in strides)])
        matrices = list(map(resampling_matrix, values.shape, firsts / strides, ratios / strides, counts))
        placing = np.diag([*ratios, 1.0])
        placing[:3, 3] = firsts
        return Volume(separable(values, matrices), crop.affine @ placing)

    def around(self, points: np.ndarray, margin_mm: float, spacing: np.ndarray) -> Volume | None:
        """The region that covers patient points, or None if they lie outside the scan."""
        box = self.volume.grid.box_around(points, margin_mm)
        return self.region(box, spacing) if all(part.stop > part.start for part in box) else None

    def overview(self, spacing: float) -> Volume:
        """The whole scan in cubic voxels."""
        return self.region(tuple(slice(0, size) for size in self.volume.shape), np.full(3, spacing), exact=True)


def _refuse_if_vast(counts: np.ndarray | tuple[int, ...], spacing: np.ndarray | float) -> None:
    if np.prod(counts, dtype=float) > LARGEST_REGION:
        size = " × ".join(f"{length:.0f}" for length in np.multiply(counts, spacing))
        raise InputError(f"the scan spans {size} mm, too much for this model to search: is its voxel size right?")


def _fill_missing(values: np.ndarray, background: float) -> np.ndarray:
    """Lone NaN voxels take their neighbours' mean; whole regions of them are background."""
    known = ~np.isnan(values)
    share = smooth(known, np.ones(3))
    mean = smooth(np.where(known, values, 0), np.ones(3)) / np.maximum(share, 0.1)
    return np.where(known, values, np.where(share > 0.6, mean, np.float32(background)))


def locally_normalised(region: Volume, tone: Tone, window_mm: float) -> Volume:
    """Section 2.1's grey plane: less the local mean, over the local standard deviation."""
    sigmas = window_mm / region.spacing
    toned = tone.apply(region.array)
    detail = toned - smooth(toned, sigmas)
    return Volume(detail / np.sqrt(smooth(detail * detail, sigmas) + FLAT_CONTRAST**2), region.affine)


def squared_up(plane: Volume, spacing: float) -> Volume:
    """A normalised plane on cubic voxels along R, A and S, zero where the scan does not reach."""
    if np.allclose(plane.affine[:3, :3], np.eye(3) * spacing, atol=0.03 * spacing):
        return plane
    ends = plane.grid.to_patient(corners(np.zeros(3), np.array(plane.shape) - 1))
    shape = tuple(int(size) for size in np.ptp(ends, axis=0) // spacing + 1)
    _refuse_if_vast(shape, spacing)
    grid = Grid(shape, np.diag([spacing, spacing, spacing, 1.0]))
    grid.affine[:3, 3] = ends.min(axis=0)
    return Volume(sample_grid(plane, grid.affine, shape, 0), grid.affine)
