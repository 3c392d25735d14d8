"""Segmenting one scan: from the start to sections, and from there to contours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastseg.asm.branch import Branch, Channels, State
from fastseg.asm.contours import centres, equidistant, radii, signed_areas, spread_out, unit_circle
from fastseg.asm.evidence import evidence_along_course, evidence_in_slices
from fastseg.asm.following.course import CourseRules, Mark
from fastseg.asm.following.follower import Follower
from fastseg.asm.following.tree import Stretch, sections_through
from fastseg.asm.frame import BETWEEN, CurvedFrame, SliceFrame
from fastseg.asm.initialisation import initial_lumen, initial_wall
from fastseg.asm.marks import read_sketch
from fastseg.asm.outcome import conclude
from fastseg.asm.pyramid import build_pyramid
from fastseg.asm.regulariser import Found
from fastseg.asm.schema import AsmModel
from fastseg.asm.search import Search
from fastseg.asm.start import Start, marks_in_space, start_in_slices, tapers_backwards
from fastseg.core.fit import Fit
from fastseg.core.logistic import logistic
from fastseg.core.progress import Stopwatch
from fastseg.core.threads import budget
from fastseg.core.volume import Volume
from fastseg.geometry.sweep import for_sampling

NO_POINTS = np.zeros((0, 3))


def search_for(model: AsmModel, start: Start, slices: np.ndarray, contours: np.ndarray, watch: Stopwatch) -> Search:
    """The search for the wall, on a pyramid round `contours`."""
    pyramid = build_pyramid(model, start.frame, slices, contours)
    watch.lap("pyramid")
    drawn = np.array([index in start.contours for index in slices.tolist()])
    return Search(model.boundaries[0], model.settings, model.tuning, pyramid, start.frame.heights(slices), drawn, watch)


def search_slices(model: AsmModel, start: Start, watch: Stopwatch) -> Branch:
    """Search for the wall, then for the lumen within it, on slices no closer together than those of training."""
    span = start.span
    thickness = start.frame.heights(span[:2])[1]
    wanted = max(round(len(span) * thickness / model.spacing[2]), model.settings.slices)
    slices = span[spread_out(len(span), wanted, [index - span[0] for index in start.marked])]
    contours = initial_wall(model, start, slices)
    watch.lap("start")
    search = search_for(model, start, slices, contours, watch)
    found: list[Found] = []
    measures = []
    for boundary in model.boundaries:
        if found:
            search = search.for_inner(boundary)
            contours = initial_lumen(model, found[0].contours, search.positions)
        found.append(search.run(contours))
        measures.append(evidence_in_slices(search, found[-1]))
        watch.lap("quality")
    return Branch(start, slices, tuple(found), tuple(measures))


def search_from(model: AsmModel, start: Start, watch: Stopwatch) -> Branch:
    """Search the slices, and again from the middle of the result while the clicks lie far from it."""
    branch = search_slices(model, start, watch)
    for _ in range(model.tuning.restarts):
        start, contours = branch.start, branch.found[0].contours
        middles = {index: centres(contours[branch.slices == index])[0, 0] for index in start.dots}
        if all(
            np.linalg.norm(middles[i] - dot) < model.tuning.settled_radii * radii(contours).mean()
            for i, dot in start.dots.items()
        ):
            break
        again = search_slices(model, replace(start, dots=middles), watch)
        before, after = (model.boundaries[0].calibration.expected_dice(one.evidence[0]) for one in (branch, again))
        if after < before - model.tuning.restart_loss:
            break
        branch = again
    return branch


def _in_slices(model: AsmModel, image: Volume, marks: Volume | np.ndarray, watch: Stopwatch) -> State:
    def start_from(reverse: bool) -> Start:
        return start_in_slices(read_sketch(model, image, marks, reverse=reverse), reverse)

    start = start_from(False)
    ends = [start.contours[index] for index in (start.marked[0], start.marked[-1]) if index in start.contours]
    if len(ends) == 2 and tapers_backwards(model, *ends):
        start = start_from(True)
    branch = search_from(model, start, watch)
    if len(ends) < 2 and model.tuning.restarts and tapers_backwards(model, *branch.found[0].contours[[0, -1]]):
        branch = search_from(model, start := start_from(True), watch)
    assert isinstance(start.frame, SliceFrame)
    dots = (start.frame.to_patient(dot[None, None], np.array([index]))[0, 0] for index, dot in start.dots.items())
    return State((branch,), tuple(map(Mark, dots)))


def _bridged(found: Found, sharpness: np.ndarray, rules: CourseRules) -> Found:
    """Contours that the follower doubts give way to their neighbours', or else to the circle that was expected."""
    rows, trust = np.arange(len(sharpness)), rules.trust(sharpness)
    window = np.exp(-np.abs(rows - rows[:, None]) / rules.bridge_sections) * trust**2
    circle = rules.least_weight * unit_circle(found.contours.shape[1])
    usual = (np.tensordot(window, found.contours, 1) + circle) / (window.sum(axis=1) + rules.least_weight)[
        :, None, None
    ]
    return Found(usual + trust[:, None, None] * (found.contours - usual), found.certainty)


def _search_sections(
    model: AsmModel, follower: Follower, frame: CurvedFrame, stretch: Stretch, watch: Stopwatch
) -> Branch:
    """Outline the follower's maps, then move the wall to where the appearance model finds it."""
    settings, slices = model.settings, BETWEEN * np.arange(len(stretch.sweep))
    lens, hints = follower.lens, stretch.sweep.crossings(stretch.route)
    logits = follower.look(frame.image, stretch.sweep, hints, model.tuning)
    inside = logistic(logits)
    pieces = [lens.pieces(maps, hints, 0 * hints) for maps in inside]
    sharpness = [lens.moments(maps)[2] for maps in (pieces[0], *inside[1:])]
    found = [follower.outline(maps, piece, settings, model.tuning) for maps, piece in zip(logits, pieces, strict=True)]
    found[0] = _bridged(found[0], sharpness[0], follower.course)
    found = [Found(part.contours * model.radius, part.certainty) for part in found]
    watch.lap("sections")
    start = Start(frame, {}, {int(end): np.zeros(2) for end in slices[[0, -1]]})
    for mark, row in zip(stretch.marks, stretch.rows.tolist(), strict=True):
        if mark.outline is not None and mark.drawn is not None:
            outline = frame.sweep[[slices[row]]].to_planes(mark.outline)[..., :2]
            found[0].contours[row] = equidistant(
                outline if signed_areas(outline) > 0 else outline[:, ::-1], settings.points
            )[0]
            start.contours[BETWEEN * row], start.drawn[BETWEEN * row] = found[0].contours[row], mark.drawn
    if settings.free_step:
        search = search_for(model, start, slices, found[0].contours, watch)
        found[0] = search.free_step(np.arange(len(slices)), found[0].contours)
    measures = tuple(
        evidence_along_course(part, found[0].contours, sharp, stretch.sweep.scales, model.radius)
        for part, sharp in zip(found, sharpness, strict=True)
    )
    channels = Channels(logits[1], follower.lens.pixel * model.radius, found[1].contours) if len(found) > 1 else None
    return Branch(start, slices, tuple(found), measures, channels)


def along_course(
    model: AsmModel, image: Volume, marks: Sequence[Mark], watch: Stopwatch, avoided: np.ndarray = NO_POINTS
) -> State:
    """Find the tube's course through `marks` and away from `avoided` points, and search the sections across it."""
    follower, sampled, branches = model.follower, for_sampling(image), []
    assert follower is not None
    for stretch in sections_through(model, follower, sampled, marks, avoided, watch):
        frame = CurvedFrame.across(sampled, stretch.sweep, model.radius, float(model.steps[0]), image.grid)
        branches.append(_search_sections(model, follower, frame, stretch, watch))
    return State(tuple(branches), tuple(marks))


def fit(model: AsmModel, image: Volume, start: Volume | np.ndarray | None = None) -> Fit:
    """Segment the tube that `start` marks.

    Parameters
    ----------
    model : AsmModel
    image : Volume
    start : Volume or (n, 3) array
        A mask on the image's grid, or points in RAS millimetres.

    Returns
    -------
    Fit

    Raises
    ------
    InputError
        If the start is empty, lies outside the scan, or marks only one place.
    """
    assert start is not None
    watch = Stopwatch()
    with budget():
        if model.follower:
            marks = marks_in_space(model, read_sketch(model, image, start))
            watch.lap("start")
            return conclude(model, image, along_course(model, image, marks, watch), watch)
        return conclude(model, image, _in_slices(model, image, start, watch), watch)
