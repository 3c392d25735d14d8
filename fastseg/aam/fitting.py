"""Section 2.6: the full segmentation pipeline."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastseg.aam.classifier import Classifier
from fastseg.aam.labelling import NOWHERE, probability_on, settle
from fastseg.aam.locating import Location, Locator
from fastseg.aam.quality import gather
from fastseg.aam.regressors import Regressors
from fastseg.aam.scan import WorkingScan, working_scans
from fastseg.aam.schema import AamModel
from fastseg.core.fit import Fit, Points
from fastseg.core.padding import cut_sides, scanned_box
from fastseg.core.progress import Stopwatch
from fastseg.core.quality import judge
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Box, Volume

MOSTLY_INSIDE = 0.9  # with less of its fitted shape in the scan, a structure is partial


class Trace(NamedTuple):
    """The record of a fit."""

    scanned: Box  # of the image: what is not padding
    location: Location
    logits: list[Volume | None]  # for each structure, on its working grid
    upside_down: bool  # whether the scan fits better that way
    points: tuple[Points, ...]  # for each structure, what corrections have given so far


def draw_boundaries(
    locator: Locator,
    regressors: Sequence[Regressors],
    classifiers: Sequence[Classifier],
    scans: Sequence[WorkingScan],
    location: Location,
) -> list[Volume | None]:
    """The last stage: each structure's logits, or None where it is not in the scan."""
    if regressors:
        return parallel_map(lambda k: regressors[k].logits(locator.locals[k], location.fits[k]), range(len(regressors)))
    logits: dict[int, Volume | None] = {}
    for classifier in classifiers:
        logits.update(zip(classifier.band.members, classifier.logits(scans, locator, location), strict=True))
    return [logits[k] for k in range(len(locator.locals))]


def scans_of(model: AamModel, image: Volume, scanned: Box) -> list[WorkingScan]:
    """Each channel as the model reads it."""
    channels = [channel.crop(scanned) if model.trims_padding else channel for channel in image.channels]
    return working_scans(channels, model.locator.normalisations)


def fit(model: AamModel, image: Volume, start: Volume | np.ndarray | None = None) -> Fit:
    """Segment every structure of the model. It needs no start."""
    watch, locator = Stopwatch(), model.locator
    if objection := model.quality.objection(image):
        nothing = tuple(Segment.from_mask(structure, NOWHERE[1]) for structure in model.structures)
        return Fit(Segmentation(image.grid, nothing), "failed", objection, dict.fromkeys(model.names, 0.0), {})
    scanned = scanned_box(image)
    scans = scans_of(model, image, scanned)
    overviews = [scan.overview(locator.overview_mm) for scan in scans]
    location = locator.locate(scans[0], overviews, model.settings, watch)
    doubtful = model.quality.is_doubtful(location.correlation)
    upside_down = doubtful and locator.prefers_upside_down(overviews, location, model.settings)
    watch.lap("checks")
    logits = draw_boundaries(locator, model.regressors, model.classifiers, scans, location)
    watch.lap("regressors" if model.regressors else "network")
    return conclude(model, image, Trace(scanned, location, logits, upside_down, (Points(),) * len(logits)), watch)


def conclude(model: AamModel, image: Volume, trace: Trace, watch: Stopwatch) -> Fit:
    """Masks on the scan's grid, and the verdict."""
    grid, location = image.grid, trace.location
    probabilities = parallel_map(lambda logits: probability_on(grid, logits, model.negligible_logit), trace.logits)
    segments = settle(probabilities, model.structures, model.overlapping)
    quality, absent, partial, cut = {}, [], [], []
    evidence = gather(model.locator.locals, location, trace.logits, grid.crop(trace.scanned))
    for k, (local, segment) in enumerate(zip(model.locator.locals, segments, strict=True)):
        measures, in_scan = evidence[k]
        sliver = segment.voxels * grid.voxel_ml < model.sliver * local.volume_ml
        claimed = len(trace.points[k].every) > len(trace.points[k].outside)
        if not claimed and (in_scan == 0 or (in_scan < model.absent_share and sliver)):
            absent.append(segment.name)
            probabilities[k], segments[k] = NOWHERE, Segment.from_mask(segment.structure, NOWHERE[1])
            continue
        sides, usually_cut = cut_sides(segment, trace.scanned, grid), model.quality.usually_cut[k]
        if sides.any() or in_scan < MOSTLY_INSIDE:
            partial.append(segment.name)
            if (sides & ~usually_cut).any() or not usually_cut.any():
                cut.append(segment.name)
        quality[segment.name] = model.quality.calibrations[k].expected_dice(measures) if segment.voxels else 0.0
    judged = judge(quality, dict(zip(model.names, model.quality.check_below.tolist(), strict=True)), cut)
    turn = model.locator.turn_degrees(location)
    status, reason = model.quality.verdict(judged, location.correlation, turn, trace.upside_down)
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
