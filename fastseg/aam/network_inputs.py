"""The channels that the AAM's networks are given."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.aam.scan import Normalisation, locally_normalised, sorted_quantile
from fastseg.core.checks import require, require_array
from fastseg.core.logistic import logistic
from fastseg.core.threads import parallel_slabs
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import fill_lattice
from fastseg.network.memory import aligned

GREY_INPUTS = 2  # for each channel of the scan: its grey level, and the same locally normalised
PLACE_INPUTS = 3


@dataclass(frozen=True, eq=False)
class Inputs:
    """How a network's inputs are scaled. The defaults were chosen on head CT and hippocampus MR."""

    window: np.ndarray  # the local normalisation's sigma along each array axis, in voxels
    dark_share: float = 0.01  # the quantiles of MR, near the structures, that become 0 and 1
    bright_share: float = 0.99
    contrast: float = 4.0  # the gain of a grey level about one half, and its limit
    prior_gain: float = 1.5

    def grey_range(self, values: np.ndarray, normalisation: Normalisation) -> tuple[float, float]:
        """The values that become 0 and 1. A mean or a deviation would shift with the size of a cavity."""
        if normalisation.ct:
            return 0.0, 1.0
        values = np.sort(values)
        return sorted_quantile(values, self.dark_share), sorted_quantile(values, self.bright_share) + 1e-6

    def standardised(self, values: np.ndarray, grey_range: tuple[float, float], by: Normalisation) -> np.ndarray:
        low, high = grey_range
        return values if by.ct else np.clip((values - low) / (high - low), by.reading.low, by.reading.high)

    def closeness(self, priors: np.ndarray) -> np.ndarray:
        """From distances in band widths to 0 far outside a fit, 1 on its surface, and 2 deep inside."""
        return 2 * logistic(2 * self.prior_gain * priors)

    def channels(
        self,
        values: Sequence[np.ndarray],
        normalisations: Sequence[Normalisation],
        placing: np.ndarray | None = None,
        priors: np.ndarray | None = None,
        to_closeness: Callable[[np.ndarray], np.ndarray] = np.asarray,
    ) -> np.ndarray:
        """From each channel's standardised values and, for a network that follows a fit, its place and priors.

        The priors go through `to_closeness` a slab at a time, so that all the work on a slab stays in the cache.
        """
        shape, greys = values[0].shape, GREY_INPUTS * len(values)
        out = aligned(greys + (0 if priors is None else PLACE_INPUTS + len(priors)), *shape)
        pairs = list(zip(values, normalisations, strict=True))
        planes = [locally_normalised(Volume(own, np.eye(4)), by, self.window).array for own, by in pairs]

        def fill(slab: slice) -> None:
            part = out[:, slab]
            for index, (own, by) in enumerate(pairs):
                np.clip(
                    self.contrast * (by.apply(own[slab]) - 0.5),
                    -self.contrast,
                    self.contrast,
                    out=part[GREY_INPUTS * index],
                )
                part[GREY_INPUTS * index + 1] = planes[index][slab]
            if placing is not None and priors is not None:
                fill_lattice(placing, part[greys : greys + PLACE_INPUTS], slab.start)
                part[greys + PLACE_INPUTS :] = to_closeness(priors[:, slab])

        parallel_slabs(fill, shape[0], out.size // 2)
        return out

    def check(self) -> None:
        require_array(self.window, (3,), np.float64, "a network's window")
        require(0 <= self.dark_share < self.bright_share <= 1 and (self.window >= 0).all(), "a network's inputs")
        require(0 < self.contrast < 1e3 and 0 < self.prior_gain < 1e3, "a network's inputs")
