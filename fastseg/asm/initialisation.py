"""The first shape: the model fitted to the start alone (section 4.3)."""

from __future__ import annotations

import numpy as np

from fastseg.asm.contours import centres, equidistant, interpolate, radii
from fastseg.asm.schema import AsmModel
from fastseg.asm.start import Start


def initial_wall(model: AsmModel, start: Start, slices: np.ndarray) -> np.ndarray:
    """Contours on `slices`, which include the marked ones, that pass through what was drawn and centre on the dots."""
    shape = model.boundaries[0].coarse_shape.at((slices - slices[0]) / np.ptp(slices))
    rows = np.searchsorted(slices, start.marked)
    drawn = {index: equidistant(outline[None], model.settings.points)[0] for index, outline in start.contours.items()}
    middles = np.array([drawn[i].mean(axis=0) if i in drawn else start.dots[i] for i in start.marked])[:, None]

    def constrained(contours: np.ndarray) -> np.ndarray:
        contours = contours + interpolate(middles - centres(contours[rows]), slices[rows], slices)
        for index, contour in drawn.items():
            contours[slices == index] = contour
        return contours

    contours, tuning = constrained(shape.mean), model.tuning
    weights = np.full(contours.shape[:2], tuning.free_weight)
    weights[rows] = 1
    for _ in range(tuning.start_rounds):
        contours = constrained(
            shape.fit(contours, weights, model.settings.mode_limit, tuning.drawing_error * model.radius)
        )
    return contours


def initial_lumen(model: AsmModel, wall: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The mean lumen in the middle of the fitted wall, and no wider."""
    mean = model.boundaries[1].coarse_shape.at(positions).mean
    return centres(wall) + (mean - centres(mean)) * np.minimum(radii(wall) / radii(mean), 1)[:, None, None]
