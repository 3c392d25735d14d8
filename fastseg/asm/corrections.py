"""Corrections: the boundary is refitted to points that the user gives on it, inside it or outside it (section 6)."""

from __future__ import annotations

from dataclasses import replace
from typing import TypeVar

import numpy as np

from fastseg.asm.bending import Demands, bend
from fastseg.asm.branch import Branch, State
from fastseg.asm.contours import normals, radii, unit_circle
from fastseg.asm.doubts import gaps_outside
from fastseg.asm.evidence import evidence_in_slices
from fastseg.asm.fitting import along_course, search_for, search_slices
from fastseg.asm.following.course import Mark
from fastseg.asm.frame import CurvedFrame, SliceFrame
from fastseg.asm.outcome import conclude
from fastseg.asm.regulariser import Found
from fastseg.asm.schema import AsmModel
from fastseg.asm.search import Search
from fastseg.core.errors import InputError
from fastseg.core.fit import Fit, Points
from fastseg.core.progress import Stopwatch
from fastseg.core.threads import budget
from fastseg.core.volume import Volume
from fastseg.geometry.sweep import Sweep

Item = TypeVar("Item")


def _with_item(items: tuple[Item, ...], index: int, item: Item) -> tuple[Item, ...]:
    return (*items[:index], item, *items[index + 1 :])


def _sides(points: Points) -> np.ndarray:
    return np.repeat([0, 1, -1], [len(points.boundary), len(points.inside), len(points.outside)])


def _gaps(state: State, boundary: int, points: np.ndarray) -> np.ndarray:
    """How far (branches, n) each point lies outside each branch, in radii."""
    return np.array([gaps_outside(branch, boundary, points) for branch in state.branches]).reshape(
        len(state.branches), -1
    )


def _searched_near(search: Search, found: Found, demands: Demands) -> Found:
    """Bend the contours, and let the appearance model carry on from there, but not undo it."""
    contours, shares = bend(found.contours, search.heights, demands, search.tuning)
    certainty, near = found.certainty.copy(), np.flatnonzero(np.abs(shares).max(axis=1) > 0.05)
    if not len(near) or not search.boundary.has_appearance:
        return Found(contours, certainty)
    shares = shares[near]
    for _ in range(1 if demands.worst(found.contours) < search.tuning.gross_radii / 2 else 2):
        searched = search.free_step(near, contours[near])
        moves = searched.contours - contours[near]
        onwards = np.sum(moves * normals(contours[near]), axis=2) * shares > 0
        # The appearance model was wrong here once, so near the points it is followed only away from its old answer.
        trust = np.minimum(10 * np.abs(shares), 1) * np.where(onwards, 1, np.clip(1 - 2 * np.abs(shares), 0, 1))
        contours[near] += (trust * searched.certainty)[..., None] * moves
        contours = bend(contours, search.heights, demands, search.tuning)[0]
    certainty[near] = np.maximum(searched.certainty, np.abs(shares))
    return Found(contours, certainty)


def _searched_afresh(search: Search, found: Found, demands: Demands) -> Found:
    """After a gross error, search within the shape model from the bent contours; keep that if the points agree."""
    if (error := demands.worst(found.contours)) < search.tuning.gross_radii:
        return found
    bent = bend(found.contours, search.heights, demands, replace(search.tuning, pull_fade=0.3))[0]
    bent[search.drawn] = found.contours[search.drawn]
    again = replace(search, settings=replace(search.settings, iterations=1)).run(bent)
    return again if demands.worst(again.contours) < error / 2 else found


def _refit(
    model: AsmModel, branch: Branch, boundary: int, points: np.ndarray, sides: np.ndarray, watch: Stopwatch
) -> Branch:
    start = branch.start
    places, indices = start.frame.locate(points)
    branch = branch.on_slices(np.union1d(branch.slices, indices))
    found, rows = branch.found[boundary], np.searchsorted(branch.slices, indices)
    demands = Demands(places, rows, sides, 0.6 * start.frame.voxel_widths(indices))
    moves = demands.moves(found.contours)[0]
    if not (unmet := np.abs(moves) > 0.1 * demands.margins).any():
        return branch
    if not boundary:  # a point that contradicts a drawing overrules it
        overruled = np.where(sides == 0, unmet, np.abs(moves) > 1.5 * demands.margins)
        start = start.without_drawings(set(indices[overruled].tolist()))
    # The pyramid must reach the points, however far off they are.
    reach = bend(found.contours, start.frame.heights(branch.slices), demands, model.tuning)[0]
    wider = (radii(reach) > radii(found.contours))[:, None, None]
    search = search_for(model, start, branch.slices, np.where(wider, reach, found.contours), watch)
    search = search.for_inner(model.boundaries[boundary]) if boundary else search
    in_slices = isinstance(start.frame, SliceFrame)
    contours, certainty = _searched_near(
        search, _searched_afresh(search, found, demands) if in_slices else found, demands
    )
    found = Found(np.where(search.drawn[:, None, None], found.contours, contours), certainty)
    evidence = evidence_in_slices(search, found) if in_slices else branch.evidence[boundary]
    return replace(
        branch,
        start=start,
        found=_with_item(branch.found, boundary, found),
        evidence=_with_item(branch.evidence, boundary, evidence),
    )


def _in_lumen(model: AsmModel, state: State, points: np.ndarray) -> np.ndarray:
    """Which points have the grey value of the start's clicks. Others lie in thrombus, where no route should go."""
    frame = state.branches[0].start.frame
    assert isinstance(frame, CurvedFrame)
    places = np.vstack([points, *(mark.point for mark in state.marks)])
    patches = Sweep(places, np.tile(np.eye(3)[:2], (len(places), 1, 1))).sample(frame.image, 4, frame.step)
    greys = model.boundaries[0].greys(np.median(patches, axis=(1, 2)))
    return (model.modality != "ct") | (greys[: len(points)] > greys[len(points) :].min() - model.tuning.lumen_tolerance)


def _shortened(model: AsmModel, state: State, outside: np.ndarray) -> State:
    """Draw an end back from any outside point that lies in its lumen, nearer to the end than to the wall."""
    outside, branches = outside[_in_lumen(model, state, outside)], []
    for branch in state.branches:
        frame, (first, last) = branch.start.frame, branch.slices[[0, -1]]
        assert isinstance(frame, CurvedFrame)
        sections = np.arange(first, last + 1)
        for point, depth in zip(outside, -gaps_outside(branch, 0, outside, relative=False), strict=True):
            heights = frame.sweep[sections].to_planes(point[None])[:, 0, 2]
            (index,) = frame.locate(point[None])[1]
            if index not in sections or depth <= 0:
                continue
            to_first = index - sections[0] < sections[-1] - index
            if frame.heights(np.array([sections[0], index] if to_first else [index, sections[-1]]))[1] < depth:
                clear = np.abs(heights) * frame.sweep.scales[sections] > 0.6 * frame.grid.spacing.max()
                kept = np.flatnonzero(clear & ((sections > index) if to_first else (sections < index)))
                if len(kept) > 1:
                    sections = sections[kept[0] :] if to_first else sections[: kept[-1] + 1]
        if len(sections) <= last - first:
            dropped = set(branch.start.contours) - set(sections.tolist())
            slices = np.union1d(np.intersect1d(branch.slices, sections), sections[[0, -1]])
            branch = replace(branch.on_slices(slices), start=branch.start.without_drawings(dropped))
        branches.append(branch)
    return replace(state, branches=tuple(branches))


def _rerouted(model: AsmModel, image: Volume, state: State, points: Points, watch: Stopwatch) -> State:
    """Find the course again, if new points show that it missed a part or ran through something else."""
    gaps = _gaps(state, 0, points.inside).min(axis=0)
    missed = points.inside[
        np.isinf(gaps) | ((gaps > model.tuning.astray_radii) & _in_lumen(model, state, points.inside))
    ]
    if not len(missed) and not (_gaps(state, 0, points.outside) < -model.tuning.astray_radii / 2).any():
        return state
    again = along_course(model, image, (*state.marks, *map(Mark, missed)), watch, state.corrections[0].outside)
    wrong = [np.maximum(-_gaps(one, 0, points.outside).min(axis=0), 0).sum() for one in (state, again)]
    return replace(again, corrections=state.corrections) if len(missed) or wrong[1] < wrong[0] / 2 else state


def _restarted(model: AsmModel, state: State, points: Points, watch: Stopwatch) -> State:
    """In the scan's slices: if the result missed a point inside altogether, start again from there."""
    (branch,), start = state.branches, state.branches[0].start
    size = radii(branch.found[0].contours).mean() + 1e-6
    gaps = gaps_outside(branch, 0, points.inside, relative=False) / size
    if start.contours or not len(gaps) or not model.tuning.astray_radii < gaps.max() < np.inf:
        return state
    (place,), (index,) = start.frame.locate(points.inside[[gaps.argmax()]])
    dots: dict[int, np.ndarray] = dict.fromkeys([*start.dots, int(index)], np.asarray(place))
    again = search_slices(model, replace(start, dots=dots), watch)
    if gaps_outside(again, 0, points.inside).max() > 0:  # the search finds nothing there, so the points must draw it
        circle = place + model.tuning.pull_radii * model.radius * unit_circle(model.settings.points)
        found = tuple(Found(np.tile(circle, (len(again.slices), 1, 1)), 0 * one.certainty) for one in again.found)
        if size > radii(circle):
            return state
        again = replace(again, found=found)
    return State((again,), (), state.corrections)


def _by_boundary(state: State, points: Points, boundary: int | None) -> list[Points]:
    """Without a named `boundary`, a boundary point goes to the nearest one, and the other points to the wall."""
    count = len(state.branches[0].found)
    if boundary is not None:
        return [points if index == boundary else Points() for index in range(count)]
    distances = [
        np.min(
            [np.abs(gaps_outside(branch, index, points.boundary, relative=False)) for branch in state.branches], axis=0
        )
        for index in range(count)
    ]
    nearest = np.argmin(distances, axis=0)
    return [
        replace(Points() if index else points, boundary=points.boundary[nearest == index]) for index in range(count)
    ]


def correct(model: AsmModel, image: Volume, previous: Fit, points: Points, structure: str | None = None) -> Fit:
    """Refit so that the result agrees with `points`, and with those of earlier corrections.

    Parameters
    ----------
    model : AsmModel
    image : Volume
    previous : Fit
        This model's result on this image.
    points : Points
        In RAS millimetres.
    structure : str, optional
        Without it, each boundary point goes to the nearest boundary, and the other points to the outer one.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If `previous` is another model's or image's, or a point asks for more tube beyond an end that cannot move.
    """
    watch, state, names = Stopwatch(), previous.state, [structure.name for structure in model.structures]
    if not isinstance(state, State) or list(previous.masks) != names or not previous.masks.grid.matches(image.grid):
        raise InputError("the result to correct is not this model's on this image")
    if structure not in (None, *names):
        raise InputError(f"the model has no structure {structure!r}, only {', '.join(names)}")
    with budget():
        new = _by_boundary(state, points, None if structure is None else names.index(structure))
        if len(new) > 1:  # what lies in the lumen lies within the wall
            new[0] = new[0].joined(Points(inside=np.vstack([new[1].inside, new[1].boundary])))
        state = replace(state, corrections=tuple(map(Points.joined, state.corrections, new)))
        if model.follower:
            state = _shortened(model, state, new[0].outside)
        refitted = (
            _rerouted(model, image, state, new[0], watch) if model.follower else _restarted(model, state, new[0], watch)
        )
        afresh = refitted is not state
        wanted = points.boundary if model.follower else np.vstack([points.boundary, points.inside])
        if np.isinf(_gaps(refitted, 0, wanted)).all(axis=0).any():
            raise InputError("the correction has a point beyond the ends of the tube: give a longer start instead")
        for boundary, given in enumerate(state.corrections):
            if len(new[boundary].every) or (afresh and len(given.every)):
                refitted = _corrected(model, refitted, boundary, given, watch)
        return conclude(model, image, refitted, watch)


def _corrected(model: AsmModel, state: State, boundary: int, points: Points, watch: Stopwatch) -> State:
    """Every branch keeps clear of an outside point; any other point is for the branch that holds it best."""
    sides, gaps = _sides(points), _gaps(state, boundary, points.every)
    owners = np.isfinite(gaps) & ((sides < 0) | (np.arange(len(gaps))[:, None] == gaps.argmin(axis=0)))
    branches = (
        _refit(model, branch, boundary, points.every[own], sides[own], watch) if own.any() else branch
        for branch, own in zip(state.branches, owners, strict=True)
    )
    return replace(state, branches=tuple(branches))
