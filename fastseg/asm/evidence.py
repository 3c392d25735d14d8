"""What a finished search says about its own quality. Each measure lies from -1 to 1, and is higher for a better fit."""

from __future__ import annotations

import numpy as np

from fastseg.asm.contours import radii, spread_out
from fastseg.asm.regulariser import Found
from fastseg.asm.search import Search


def likeness(profiles: np.ndarray, usual: np.ndarray) -> float:
    """How well `profiles` (n, samples) match the usual one in form and contrast: 1 at best, 0 if they are flat."""
    profiles, usual = profiles - profiles.mean(axis=1, keepdims=True), usual - usual.mean()
    return float(np.mean(2 * profiles @ usual / (np.sum(profiles**2, axis=1) + usual @ usual + 1e-9)))


def evidence_in_slices(search: Search, found: Found) -> np.ndarray:
    """Measures taken on the slices that were not drawn.

    They are the appearance model's certainty, on average and in the worst quarter; the likeness of each slice's mean
    profile to that of training; and the nearness of the result to a plausible shape, and to the usual size.
    """
    boundary = search.boundary
    rows = np.flatnonzero(~search.drawn | search.drawn.all())
    certainty = np.sort(found.certainty[rows], axis=None)
    rows = rows[spread_out(len(rows), 12, [])]
    profiles = boundary.greys(search.probe(0, rows, found.contours[rows]).lines(len(boundary.profile))).mean(axis=1)
    alike = likeness(profiles, boundary.profile)
    rows = spread_out(len(found.contours), 12, [])
    contours, shape = found.contours[rows], boundary.coarse_shape.at(search.positions[rows])
    misfit = search.fitted(shape, contours, np.ones(contours.shape[:2])) - contours
    size = radii(contours).mean() + 1e-6
    oddness = np.minimum([np.sqrt(np.mean(misfit**2)) / size, np.log(size / radii(shape.mean).mean()) ** 2], 1)
    return np.array([certainty.mean(), certainty[: len(certainty) // 4].mean(), alike, *-oddness])


def _worst_quarter(values: np.ndarray) -> float:
    return float(np.sort(values)[: len(values) // 4 + 1].mean())


def evidence_along_course(
    found: Found, wall: np.ndarray, sharpness: np.ndarray, scales: np.ndarray, radius: float
) -> np.ndarray:
    """Measures of one boundary in sections whose unit is `scales` mm, given the sharpness of the follower's maps.

    They are the landmarks' certainty; that sharpness, on average and in the worst quarter of the sections; how near
    the `wall` is to the circle that the last pass expected; and how smoothly it runs from section to section.
    """
    surprise = np.abs(np.linalg.norm(wall, axis=2) / radius - 1).mean(axis=1)
    roughness = np.abs(np.diff(wall[[0, *range(len(wall)), -1]], 2, axis=0)).mean(axis=(1, 2)) / radius
    volumes = scales**2  # a sac counts for more than its neck
    means = (np.average(values, weights=volumes) for values in (found.certainty.mean(axis=1), sharpness))
    return np.clip([*means, *map(_worst_quarter, (sharpness, -surprise, -roughness))], -1, 1)
