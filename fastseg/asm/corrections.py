"""Corrections: the boundary is refitted through points that the user gives (section 6)."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from fastseg.asm.contours import equidistant, interpolate, normals, radii
from fastseg.asm.evidence import evidence
from fastseg.asm.fitting import search_for
from fastseg.asm.outcome import State, conclude
from fastseg.asm.pyramid import build_pyramid
from fastseg.asm.schema import AsmModel
from fastseg.asm.search import Found
from fastseg.asm.start import checked_points
from fastseg.core.errors import InputError
from fastseg.core.fit import Fit, Points
from fastseg.core.progress import Stopwatch
from fastseg.core.threads import budget
from fastseg.core.volume import Volume

REACH_RADII = 0.3  # how far a point's pull spreads, at least
REACH_PER_MM = 1.0  # and how much further for each millimetre that it pulls
FADE_ALONG = 2  # it fades so much faster from slice to slice than within one
SEARCH_SHARE = 0.4  # the appearance model was wrong here once, so it is only partly followed


def _influence(
    anchors: np.ndarray, at: np.ndarray, reach: np.ndarray, points: np.ndarray, heights: np.ndarray
) -> np.ndarray:
    """The pull (..., anchors) on `points` (..., 2) at `heights` from `anchors` (n, 2), which lie `at` their own."""
    squares = np.sum((points[..., None, :] - anchors) ** 2, axis=-1) + (FADE_ALONG * (heights[..., None] - at)) ** 2
    return np.exp(-squares / (2 * reach**2))


def _pull(contours: np.ndarray, heights: np.ndarray, rows: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, ...]:
    """Bend `contours` smoothly through `places` in the slices `rows`; also give each landmark's share in the pull."""
    shares = np.zeros(contours.shape[:2])
    for _ in range(3):
        dense = equidistant(contours[rows], 16 * contours.shape[1])
        nearest = np.arange(len(rows)), np.linalg.norm(dense - places[:, None], axis=2).argmin(axis=1)
        anchors, gaps = dense[nearest], np.sum((places - dense[nearest]) * normals(dense)[nearest], axis=1)
        reach = REACH_RADII * radii(contours[rows]) + REACH_PER_MM * np.abs(gaps)
        influence = partial(_influence, anchors, heights[rows], reach)
        strengths = np.linalg.solve(influence(anchors, heights[rows]) + 0.02 * np.eye(len(rows)), gaps)
        field = influence(contours, heights[:, None])
        contours = contours + (field @ strengths)[..., None] * normals(contours)
        shares = np.maximum(shares, field.max(axis=2))
    return contours, shares


def _on_slices(state: State, slices: np.ndarray) -> State:
    found = tuple(Found(*(interpolate(values, state.slices, slices) for values in part)) for part in state.found)
    return replace(state, slices=slices, found=found)


def _nearest_boundary(state: State, place: np.ndarray, index: int) -> int:
    row = np.searchsorted(state.slices, index)
    return int(np.argmin([np.linalg.norm(found.contours[row] - place, axis=1).min() for found in state.found]))


def _refit(model: AsmModel, state: State, boundary: int, points: np.ndarray, watch: Stopwatch) -> State:
    """Pull the boundary through the points, search once more near them, and pull again."""
    start, slices = state.start, state.slices
    points = np.concatenate([state.corrections[boundary], points])
    places, indices = start.frame.locate(points)
    if boundary == 0:  # a point in a drawn slice overrules the drawing
        start = replace(
            start,
            contours={i: c for i, c in start.contours.items() if i not in indices},
            dots=start.dots | {i: c.mean(axis=0) for i, c in start.contours.items() if i in indices},
        )
    before, certainty = state.found[boundary]
    pyramid = build_pyramid(start.frame, slices, before, model.steps[:1], model.radius, model.modality)
    watch.lap("pyramid")
    search, rows = search_for(model, boundary, start, slices, pyramid, watch), np.searchsorted(slices, indices)
    contours, shares = _pull(before, search.heights, rows, places)
    near = np.flatnonzero(shares.max(axis=1) > 0.05)
    searched = search.free_step(near, contours[near]).contours
    trust = SEARCH_SHARE * (1 - shares[near]) * np.minimum(10 * shares[near], 1)
    contours[near] += trust[..., None] * (searched - contours[near])
    contours = np.where(search.drawn[:, None, None], before, _pull(contours, search.heights, rows, places)[0])
    found = Found(contours, certainty)

    def with_item(items: tuple, item: object) -> tuple:
        return (*items[:boundary], item, *items[boundary + 1 :])

    measures = with_item(state.evidence, evidence(search, found))
    return State(start, slices, with_item(state.found, found), measures, with_item(state.corrections, points))


def correct(model: AsmModel, image: Volume, previous: Fit, points: Points, structure: str | None = None) -> Fit:
    """Refit so that the boundary passes through `points` (n, 3), in RAS mm, and through those of earlier corrections.

    Without `structure`, each point goes to the nearest boundary.
    """
    watch, state, names = Stopwatch(), previous.state, [structure.name for structure in model.structures]
    if not isinstance(state, State) or list(previous.masks) != names or not previous.masks.grid.matches(image.grid):
        raise InputError("the result to correct is not this model's on this image")
    if structure not in (None, *names):
        raise InputError(f"the model has no structure {structure!r}, only {', '.join(names)}")
    given = checked_points(points.boundary, image, "the correction")
    places, indices = state.start.frame.locate(given)
    if indices.min() < state.slices[0] or indices.max() > state.slices[-1]:
        raise InputError("the correction has a point beyond the ends of the tube: give a longer start instead")
    with budget():
        state = _on_slices(state, np.union1d(state.slices, indices))
        owners = np.array(
            [
                _nearest_boundary(state, place, index) if structure is None else names.index(structure)
                for place, index in zip(places, indices, strict=True)
            ]
        )
        for boundary in np.unique(owners).tolist():
            state = _refit(model, state, boundary, given[owners == boundary], watch)
        return conclude(model, image, state, watch)
