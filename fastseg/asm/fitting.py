"""Segmenting one scan: from the start to contours."""

from __future__ import annotations

import numpy as np

from fastseg.asm.contours import spread_out
from fastseg.asm.evidence import evidence
from fastseg.asm.initialisation import initial_lumen, initial_wall
from fastseg.asm.outcome import State, conclude
from fastseg.asm.pyramid import Level, build_pyramid
from fastseg.asm.schema import AsmModel
from fastseg.asm.search import Found, Search
from fastseg.asm.start import Start, read_start
from fastseg.core.fit import Fit
from fastseg.core.progress import Stopwatch
from fastseg.core.threads import budget
from fastseg.core.volume import Volume


def search_for(
    model: AsmModel, boundary: int, start: Start, slices: np.ndarray, pyramid: list[Level], watch: Stopwatch
) -> Search:
    heights = (slices - slices[0]) * start.frame.view.spacing[2]
    drawn = np.array([boundary == 0 and index in start.contours for index in slices.tolist()])
    return Search(model.boundaries[boundary], model.settings, pyramid, heights, drawn, watch)


def find_boundaries(model: AsmModel, start: Start, watch: Stopwatch) -> State:
    """Search for the wall, then for the lumen within it, on slices no closer together than those of training."""
    span = start.span
    wanted = max(round(len(span) * start.frame.view.spacing[2] / model.spacing[2]), model.settings.slices)
    slices = span[spread_out(len(span), wanted, [index - span[0] for index in start.marked])]
    contours = initial_wall(model, start, slices)
    watch.lap("start")
    pyramid = build_pyramid(start.frame, slices, contours, model.steps, model.radius, model.modality)
    watch.lap("pyramid")
    found: list[Found] = []
    measures = []
    for boundary in range(len(model.boundaries)):
        search = search_for(model, boundary, start, slices, pyramid, watch)
        if boundary:
            contours = initial_lumen(model, found[0].contours, search.positions)
        found.append(search.run(contours))
        measures.append(evidence(search, found[-1]))
        watch.lap("quality")
    return State(start, slices, tuple(found), tuple(measures), (np.empty((0, 3)),) * len(found))


def fit(model: AsmModel, image: Volume, start: Volume | np.ndarray | None = None) -> Fit:
    """Segment the tube that `start` marks: a mask on the image's grid, or points (n, 3) in RAS millimetres."""
    assert start is not None
    watch = Stopwatch()
    with budget():
        return conclude(model, image, find_boundaries(model, read_start(model, image, start), watch), watch)
