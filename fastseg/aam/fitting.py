"""Section 2.6: the full segmentation pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastseg.aam.corrector import Corrector
from fastseg.aam.evidence import gather
from fastseg.aam.labelling import NOWHERE, probability_on, settle
from fastseg.aam.locating import Location, Locator
from fastseg.aam.regressors import Regressors
from fastseg.aam.scan import Scan
from fastseg.aam.schema import AamModel
from fastseg.core.fit import Fit
from fastseg.core.progress import Stopwatch
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume

SLIVER = 0.02  # of a structure's usual volume: less than this, at the edge of a scan, is within the fit's error


class Trace(NamedTuple):
    """The record of a fit."""

    location: Location
    logits: list[Volume | None]  # for each structure, on its working grid
    upside_down: bool  # whether the scan fits better that way
    pins: tuple[np.ndarray, ...]  # for each structure, the points that corrections have given so far


def draw_boundaries(
    locator: Locator, regressors: Sequence[Regressors], correctors: Sequence[Corrector], scan: Scan, location: Location
) -> list[Volume | None]:
    """The last stage: each structure's logits, or None where it is not in the scan."""
    if regressors:
        return parallel_map(lambda k: regressors[k].logits(locator.locals[k], location.fits[k]), range(len(regressors)))
    logits: dict[int, Volume] = {}
    for corrector in correctors:
        view = corrector.band.view(scan, locator.locals, location)
        if view is not None:
            logits.update(zip(corrector.band.members, corrector.logits(view, locator.tone), strict=True))
    return [logits.get(k) for k in range(len(locator.locals))]


def fit(model: AamModel, image: Volume, start: Volume | np.ndarray | None = None) -> Fit:
    """Segment every structure of the model, with no help."""
    watch, locator = Stopwatch(), model.locator
    if objection := model.trust.objection(image):
        nothing = tuple(Segment.from_mask(structure, NOWHERE[1]) for structure in model.structures)
        return Fit(Segmentation(image.grid, nothing), "failed", objection, dict.fromkeys(model.names, 0.0), {})
    scan = Scan.of(image, locator.tone.ct)
    overview = scan.overview(locator.overview_mm)
    location = locator.locate(scan, overview, model.settings, watch)
    doubtful = model.trust.is_doubtful(location.correlation)
    upside_down = doubtful and locator.prefers_upside_down(overview, location, model.settings)
    watch.lap("checks")
    logits = draw_boundaries(locator, model.regressors, model.correctors, scan, location)
    watch.lap("regressors" if model.regressors else "corrector")
    return conclude(model, image, Trace(location, logits, upside_down, (np.zeros((0, 3)),) * len(logits)), watch)


def _touches_edge(segment: Segment, shape: tuple[int, ...]) -> bool:
    return any(part.start == 0 or part.stop == size for part, size in zip(segment.box, shape, strict=True))


def conclude(model: AamModel, image: Volume, trace: Trace, watch: Stopwatch) -> Fit:
    """Masks on the scan's grid, and the verdict."""
    grid, location = image.grid, trace.location
    probabilities = parallel_map(lambda logits: probability_on(grid, logits), trace.logits)
    segments = settle(probabilities, model.structures, model.overlapping)
    quality, absent, partial = {}, [], []
    evidence = gather(model.locator.locals, location, trace.logits, grid)
    for k, (local, segment) in enumerate(zip(model.locator.locals, segments, strict=True)):
        measures, in_scan = evidence[k]
        sliver = segment.voxels * grid.voxel_ml < SLIVER * local.volume_ml
        if not len(trace.pins[k]) and (in_scan == 0 or (in_scan < 0.15 and sliver)):
            absent.append(segment.name)
            probabilities[k], segments[k] = NOWHERE, Segment.from_mask(segment.structure, NOWHERE[1])
            continue
        if in_scan < 0.9 or (segment.voxels and _touches_edge(segment, grid.shape)):
            partial.append(segment.name)
        quality[segment.name] = model.trust.calibrations[k].expected_dice(measures) if segment.voxels else 0.0
    status, reason = model.trust.verdict(quality, location, trace.upside_down)
    watch.lap("masks")
    return Fit(
        Segmentation(grid, tuple(segments)),
        status,
        reason,
        quality,
        {structure.name: part for structure, part in zip(model.structures, probabilities, strict=True)},
        tuple(absent),
        tuple(partial),
        seconds=watch.seconds,
        state=trace,
    )
