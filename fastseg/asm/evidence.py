"""What a finished search says about its own quality."""

from __future__ import annotations

import numpy as np

from fastseg.asm.contours import radii, spread_out
from fastseg.asm.schema import PROFILE_SAMPLES
from fastseg.asm.search import Found, Search


def likeness(profiles: np.ndarray, usual: np.ndarray) -> float:
    """How well `profiles` (n, samples) match the usual one in form and contrast: 1 at best, 0 if they are flat."""
    profiles, usual = profiles - profiles.mean(axis=1, keepdims=True), usual - usual.mean()
    return float(np.mean(2 * profiles @ usual / (np.sum(profiles**2, axis=1) + usual @ usual + 1e-9)))


def evidence(search: Search, found: Found) -> np.ndarray:
    """Measures that are higher for a better fit, taken on the slices that were not drawn.

    They are the appearance model's certainty, on average and in the worst quarter; the likeness of each slice's mean
    profile to that of training; and the nearness of the result to a plausible shape, and to the usual size.
    """
    boundary = search.boundary
    rows = np.flatnonzero(~search.drawn | search.drawn.all())
    certainty = np.sort(found.certainty[rows], axis=None)
    rows = rows[spread_out(len(rows), 12, [])]
    profiles = boundary.greys(search.probe(0, rows, found.contours[rows]).lines(PROFILE_SAMPLES)).mean(axis=1)
    alike = likeness(profiles, boundary.profile)
    rows = spread_out(len(found.contours), 12, [])
    contours, shape = found.contours[rows], boundary.coarse_shape.at(search.positions[rows])
    misfit = shape.fit(contours, np.ones(contours.shape[:2]), search.settings.mode_limit) - contours
    size = radii(contours).mean() + 1e-6
    oddness = np.minimum([np.sqrt(np.mean(misfit**2)) / size, np.log(size / radii(shape.mean).mean()) ** 2], 1)
    return np.array([certainty.mean(), certainty[: len(certainty) // 4].mean(), alike, *-oddness])
