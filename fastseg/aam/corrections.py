"""Refitting so that the masks agree with a user's points: on a boundary, inside it or outside it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fastseg.aam.draft import Draft, as_logits, box_round, first_of, over
from fastseg.aam.fitting import Trace, conclude
from fastseg.aam.refitting import is_lost, refit_to
from fastseg.aam.schema import AamModel
from fastseg.aam.spreading import SUREST, Click, spread
from fastseg.core.errors import InputError
from fastseg.core.fit import Fit, Points
from fastseg.core.progress import Stopwatch
from fastseg.core.volume import Box, Volume
from fastseg.geometry.pieces import label_pieces

BOUNDARY, INSIDE, OUTSIDE = KINDS = "boundary", "inside", "outside"
NEAR_VOXELS = 0.51  # a boundary point is met by a face of the mask that lies within this, along each axis


class Mark(NamedTuple):
    """One point, and the structure that it speaks of."""

    structure: int
    kind: str
    place: np.ndarray  # RAS mm
    voxel: np.ndarray  # the position on the scan's grid; whole numbers, but for a boundary point


def correct(model: AamModel, image: Volume, previous: Fit, points: Points, structure: str | None = None) -> Fit:
    """Change a fit so that its masks agree with a user's points, and with those of earlier corrections.

    Parameters
    ----------
    model : AamModel
    image : Volume
        The scan that was fitted.
    previous : Fit
        It is not changed.
    points : Points
        In RAS mm. A point replaces an earlier one that it contradicts on the same voxel.
    structure : str, optional
        By default, an outside point goes to the structure that it lies in, and any other point to the nearest.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the scan was refused, a point lies outside it, two points contradict each other, or the structure is
        unknown or cannot be told.
    """
    watch, trace, names, grid = Stopwatch(), previous.state, model.names, image.grid
    if not isinstance(trace, Trace):
        raise InputError(f"there is no boundary to correct: {previous.reason}")
    if structure is not None and structure not in names:
        raise InputError(f"the model has no structure {structure!r}; it has {', '.join(names)}")
    if not grid.covers(points.every).all():
        raise InputError("a correction point lies outside the scan")
    draft = Draft(model, grid, [previous.probabilities[name] for name in names])
    given = list(_marks(image, points, -1 if structure is None else names.index(structure)))
    if structure is None:
        given = [mark._replace(structure=_owner(previous, draft, mark)) for mark in given]
    if len(_standing(model, given, given)) < len(given):
        raise InputError("two correction points lie on one voxel and contradict each other")
    earlier = [mark for k, own in enumerate(trace.points) for mark in _marks(image, own, k)]
    marks = _standing(model, earlier, given) + given

    unmet = [(mark, click) for mark in given if (click := _click(draft, mark))]
    location, refits = refit_to(model, image, trace, [click for _, click in unmet])
    watch.lap("refit")
    for mark, first in unmet:
        if click := _click(draft, mark) if draft.changed else first:
            _follow(draft, image, click, marks, refits.get(mark.structure))
    for mark in sorted(marks, key=lambda mark: KINDS.index(mark.kind)) if unmet else ():
        _pin(draft, mark)
    for mark, click in unmet:
        if click.on_boundary:
            draft.level(mark.structure, mark.voxel)
    # An absent structure may have left a sliver, which must not take a voxel that has just changed hands.
    logits = [
        None if draft.changed and name in previous.absent else own
        for name, own in zip(names, trace.logits, strict=True)
    ]
    for k in draft.changed:
        logits[k] = draft.logits(k)
    kept = tuple(_points_of(marks, k) for k in range(len(names)))
    watch.lap("correction")
    return conclude(model, image, trace._replace(location=location, logits=logits, points=kept), watch)


def _marks(image: Volume, points: Points, k: int) -> Iterator[Mark]:
    for kind, places in zip(KINDS, (points.boundary, points.inside, points.outside), strict=True):
        for place in places:
            voxel = np.clip(image.grid.to_voxels(place).round(3), 0, np.array(image.shape) - 1)
            yield Mark(k, kind, place, voxel if kind == BOUNDARY else np.rint(voxel))


def _points_of(marks: Sequence[Mark], k: int) -> Points:
    own = [mark for mark in marks if mark.structure == k]
    return Points(*(np.reshape([mark.place for mark in own if mark.kind == kind], (-1, 3)) for kind in KINDS))


def _owner(previous: Fit, draft: Draft, mark: Mark) -> int:
    """The structure that a point speaks of, if the user named none."""
    segments = previous.masks.segments
    if len(segments) == 1:
        return 0
    present = [k for k, segment in enumerate(segments) if segment.inside.size]
    if not present:
        raise InputError("every structure came back empty: name the one that the points belong to")
    holding = [k for k in present if segments[k].within(box_round(draft.grid, np.rint(mark.voxel), 0)).any()]
    if holding and mark.kind != BOUNDARY:
        present = holding

    def to_box(k: int) -> float:
        low, high = np.array([(part.start - 0.5, part.stop - 0.5) for part in segments[k].box]).T
        return float(np.linalg.norm((np.clip(mark.voxel, low, high) - mark.voxel) * draft.grid.spacing))

    nearest = np.inf, present[0]
    for k in sorted(present, key=to_box):
        if to_box(k) < nearest[0]:
            nearest = min(nearest, (draft.gap(k, mark.voxel).mm, k))
    return nearest[1]


def _opposed(model: AamModel, k: int, adds: bool, other: Mark) -> bool:
    """Whether a point speaks against structure `k` gaining its voxel, or losing it."""
    if other.structure == k:
        return other.kind != (INSIDE if adds else OUTSIDE)
    return adds and other.kind != OUTSIDE and not model.overlapping[k, other.structure]


def _standing(model: AamModel, marks: Sequence[Mark], others: Sequence[Mark]) -> list[Mark]:
    """The marks that none of the others contradicts on the same voxel."""
    at = defaultdict(list)
    for other in others:
        if other.kind != BOUNDARY:
            at[tuple(other.voxel)].append(other)
    return [
        mark
        for mark in marks
        if mark.kind == BOUNDARY
        or not any(_opposed(model, mark.structure, mark.kind == INSIDE, other) for other in at[tuple(mark.voxel)])
    ]


def _is_met(draft: Draft, mark: Mark) -> bool:
    if mark.kind != BOUNDARY:
        return draft.has(mark.structure, mark.voxel) == (mark.kind == INSIDE)
    box = box_round(draft.grid, mark.voxel, 1)
    return bool((np.abs(draft.faces(mark.structure, box) - mark.voxel) < NEAR_VOXELS).all(axis=1).any())


def _click(draft: Draft, mark: Mark) -> Click | None:
    """What a point asks for, or None if the mask agrees with it."""
    if _is_met(draft, mark):
        return None
    k, voxel = mark.structure, mark.voxel
    radius = float(np.cbrt(draft.model.locator.locals[k].volume_ml * 750 / np.pi))
    return Click(k, voxel, not draft.has(k, voxel), mark.kind == BOUNDARY, *draft.gap(k, voxel), radius)


def _follow(
    draft: Draft, image: Volume, click: Click, marks: Sequence[Mark], refit: tuple[Box, np.ndarray] | None
) -> None:
    """Change the voxels that are likely to be wrong together with a click's, up to halfway to any opposing point."""
    model, k, spacing = draft.model, click.structure, draft.grid.spacing
    here = box_round(draft.grid, click.seed, 0)
    lost = is_lost(model.locator.locals[k], click)
    if lost and refit is not None and over(here, refit).item() > 0.5:
        box, scores = refit[0], as_logits(refit[1])
    else:
        depth = click.radius / 2 if lost or np.isinf(click.depth) else click.depth
        box, scores = spread(draft, image, click._replace(depth=depth), refit)
    first = first_of(box)
    at = tuple(click.seed - first)
    scores[at] = max(scores[at], 1)
    turned = np.argwhere(scores > 0)
    away = np.linalg.norm((turned + first - click.voxel) * spacing, axis=1)
    for mark in marks:
        if (
            _opposed(model, k, click.adds, mark)
            and np.linalg.norm((mark.voxel - click.voxel) * spacing) < 2 * away.max()
        ):
            scores[tuple(turned[np.linalg.norm((turned + first - mark.voxel) * spacing, axis=1) < away].T)] = 0
    pieces = label_pieces(scores > 0)[0]
    draft.turn(k, box, np.where(pieces == pieces[at], np.minimum(scores, SUREST), 0), click.adds)


def _pin(draft: Draft, mark: Mark) -> None:
    """Make the mask agree with a point, by changing as few voxels as can be."""
    k, nearest = mark.structure, np.rint(mark.voxel)
    if _is_met(draft, mark):
        return
    inside = draft.has(k, nearest)
    if mark.kind == BOUNDARY:
        # The boundary has gone past the point: open the way from the point to where it now is.
        step = draft.gap(k, mark.voxel).step
        way = np.rint(np.linspace(mark.voxel, mark.voxel + step, 2 * int(np.abs(step).sum()) + 2))
    else:
        way = nearest[None]
    for voxel in np.unique(way, axis=0):
        draft.turn(k, box_round(draft.grid, voxel, 0), np.full((1, 1, 1), SUREST, np.float32), not inside)
