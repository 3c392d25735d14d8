"""A scan as the pipeline reads it: in a fixed axis order, a region at a time, on a common grey scale."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastseg.core.checks import require, require_array
from fastseg.core.errors import InputError
from fastseg.core.modality import AIR_HU, sparse_values
from fastseg.core.volume import Box, Grid, Volume, corners
from fastseg.geometry.resampling import resampling_matrix, sample_grid, separable, separable_in_slabs, smooth

CT_RANGE = (AIR_HU, 2000.0)  # padding lies below it, and metal above
MR_RANGE = (-0.5, 4.0)  # where the scan's darkest and brightest percentiles are 0 and 1
LARGEST_REGION = 64_000_000
CURVE_STEPS = 3072


@dataclass(frozen=True)
class Reading:
    """How a region of a scan is read. The defaults were chosen on head CT."""

    low: float = -1e12  # values are cut to this range
    high: float = 1e12
    background: float = 0.0  # stands for a region of missing voxels
    finest_native: float = 0.7  # voxels within these ratios of the wanted size stay: resampling would blur them
    coarsest_native: float = 1.45
    taps: int = 3  # voxels averaged along an axis when shrinking; reading more costs time and changes little

    def check(self) -> None:
        require(self.low < self.high and self.taps > 0 and 0 < self.finest_native < self.coarsest_native < 9, "reading")


@dataclass(frozen=True, eq=False)
class Normalisation:
    """From a scan's values to grey levels of about 0..1. The defaults were chosen on head CT and hippocampus MR."""

    ct: bool
    curve: np.ndarray  # for CT, at even steps through the reading's range: steep where the nearby tissues lie
    reading: Reading
    dark_percentile: float = 0.5  # of a whole MR scan, which become 0 and 1
    bright_percentile: float = 99.0
    flat_contrast: float = 0.03  # keeps the local normalisation from blowing up noise
    window_steps: float = 4.0  # its sigma for a local model, in sample steps
    overview_window_steps: float = 3.0
    empty_share: float = 0.02  # of the overview's range: anything darker is the space round the body
    empty_voxels_kept: int = 5

    def apply(self, values: np.ndarray) -> np.ndarray:
        if not self.ct:
            return values
        low, high = self.reading.low, self.reading.high
        steps = (values - low) * ((len(self.curve) - 1) / (high - low)) + 0.5
        return self.curve.take(steps.astype(np.intp), mode="clip")

    def check(self) -> None:
        require_array(self.curve, (None,), np.float32, "the grey scale")
        require(len(self.curve) > 0 and 0 <= self.dark_percentile < self.bright_percentile <= 100, "the grey scale")
        sizes = self.flat_contrast, self.window_steps, self.overview_window_steps, self.empty_voxels_kept + 1
        require(all(0 < size < 1e3 for size in sizes) and 0 <= self.empty_share < 1, "the local normalisation")


def plain_normalisation(ct: bool) -> Normalisation:
    """One that can read scans, and has yet to learn its curve. MR has no fixed scale, and so needs none."""
    return Normalisation(ct, np.zeros(1, np.float32), Reading(*CT_RANGE, AIR_HU) if ct else Reading(*MR_RANGE))


def learn_normalisation(ct: bool, values: np.ndarray) -> Normalisation:
    """For CT, the curve is half a straight line and half the cumulative histogram of `values`."""
    if not ct:
        return plain_normalisation(False)
    steps = np.linspace(*CT_RANGE, CURVE_STEPS)
    tissue = np.sort(values[values > AIR_HU + 100])
    shares = np.searchsorted(tissue, steps) / max(len(tissue), 1)
    shares = np.convolve(np.pad(shares, 10, "edge"), np.full(21, 1 / 21), "valid")
    curve = 0.5 * shares + np.clip((steps - AIR_HU) / 4000, 0, 0.6)
    return replace(plain_normalisation(True), curve=curve.astype(np.float32))


def sorted_quantile(values: np.ndarray, share: float) -> float:
    """NumPy sorts several times as quickly as it finds a quantile."""
    at, part = divmod(share * (len(values) - 1), 1)
    low, high = float(values[int(at)]), float(values[min(int(at) + 1, len(values) - 1)])
    return low + part * (high - low)


def upright(volume: Volume) -> Volume:
    return volume.aligned_to(np.eye(3))


@dataclass(frozen=True, eq=False)
class WorkingScan:
    """One channel, with its axes nearest to R, A and S. (value - offset) / scale is in Hounsfield units, or 0..1."""

    volume: Volume
    reading: Reading = Reading()
    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, image: Volume, normalisation: Normalisation) -> WorkingScan:
        if normalisation.ct:
            return cls(upright(image), normalisation.reading)
        values = np.sort(sparse_values(image))
        low = sorted_quantile(values, normalisation.dark_percentile / 100) if values.size else 0.0
        above = values[values > low]  # so that padding does not count
        scale = sorted_quantile(above, normalisation.bright_percentile / 100) - low if above.size else 1.0
        return cls(upright(image), normalisation.reading, low, scale)

    @property
    def whole(self) -> Box:
        return tuple(slice(0, size) for size in self.volume.shape)

    def _values(self, raw: np.ndarray) -> np.ndarray:
        values = raw.astype(np.float32)
        if (self.offset, self.scale) != (0, 1):
            values -= self.offset
            values /= self.scale
        return values.clip(self.reading.low, self.reading.high, out=values)

    def read(self, raw: np.ndarray, matrices: Sequence[np.ndarray | None] = (None,) * 3) -> np.ndarray:
        """A view of the scan's array as float32 in C order, resampled by these matrices."""
        values = separable_in_slabs(raw, matrices, self._values)
        if raw.dtype.kind == "f" and np.isnan(values.sum()):
            return separable(_fill_missing(self._values(raw), self.reading.background), matrices)
        return values

    def region(self, box: Box, spacing: np.ndarray, *, exact: bool = False) -> Volume:
        """A box of the scan as float32, with voxels near to `spacing` or, if `exact`, of that size."""
        crop = self.volume.crop(box)
        ratios = spacing / crop.spacing
        if not exact:
            ratios = np.where(
                (ratios > self.reading.finest_native) & (ratios < self.reading.coarsest_native), 1.0, ratios
            )
        counts = np.maximum(np.rint(crop.shape / ratios), 1).astype(int)
        _refuse_if_vast(counts, spacing)
        firsts = (np.array(crop.shape) - 1 - (counts - 1) * ratios) / 2
        strides = np.maximum(ratios // self.reading.taps, 1).astype(int)
        raw = crop.array[tuple(slice(None, None, stride) for stride in strides)]
        matrices = list(map(resampling_matrix, raw.shape, firsts / strides, ratios / strides, counts))
        placing = np.diag([*ratios, 1.0])
        placing[:3, 3] = firsts
        return Volume(self.read(raw, matrices), crop.affine @ placing)

    def around(self, points: np.ndarray, margin_mm: float, spacing: np.ndarray) -> Volume | None:
        """The region that covers patient points, or None if they lie outside the scan."""
        box = self.volume.grid.box_around(points, margin_mm)
        return self.region(box, spacing) if all(part.stop > part.start for part in box) else None

    def overview(self, spacing: float) -> Volume:
        """The whole scan in cubic voxels."""
        return self.region(self.whole, np.full(3, spacing), exact=True)


def working_scans(channels: Sequence[Volume], normalisations: Sequence[Normalisation]) -> list[WorkingScan]:
    """One for each channel."""
    return [WorkingScan.of(*pair) for pair in zip(channels, normalisations, strict=True)]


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


def locally_normalised(region: Volume, normalisation: Normalisation, window_mm: float | np.ndarray) -> Volume:
    """Section 2.1's grey plane: less the local mean, over the local standard deviation."""
    sigmas = window_mm / region.spacing
    toned = normalisation.apply(region.array)
    detail = toned - smooth(toned, sigmas)
    variance = smooth(detail * detail, sigmas)
    variance += normalisation.flat_contrast**2
    detail /= np.sqrt(variance, out=variance)
    return Volume(detail, region.affine)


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
