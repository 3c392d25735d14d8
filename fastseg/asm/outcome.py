"""From fitted contours to masks on the scan's grid, probability maps and a status."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from fastseg.asm.contours import interpolate, normals, subdivide
from fastseg.asm.schema import AsmModel
from fastseg.asm.search import Found
from fastseg.asm.start import Start, tapers_backwards
from fastseg.core.fit import Fit, Status
from fastseg.core.modality import looks_like_ct
from fastseg.core.progress import Stopwatch
from fastseg.core.quality import judge
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Box, Volume

QUANTILES = 15  # odd, so that the mask is exactly where the probability is over one half
SURE_STEPS, UNSURE_STEPS = 0.3, 2.5  # the standard deviation of a landmark of certainty 1, and of 0


@dataclass(frozen=True, eq=False)
class State:
    """The record of a fit. The tuples have one item for each boundary."""

    start: Start
    slices: np.ndarray  # those searched
    found: tuple[Found, ...]
    evidence: tuple[np.ndarray, ...]
    corrections: tuple[np.ndarray, ...]  # RAS points that the user has given so far

    def contours(self, boundary: int) -> np.ndarray:
        """On every slice from the first to the last."""
        return interpolate(self.found[boundary].contours, self.slices, self.start.span)

    def box(self, margin_mm: float = 0.0) -> Box:
        outlines = [self.found[0].contours.reshape(-1, 2), *self.start.contours.values()]
        window = self.start.frame.window(np.concatenate(outlines), margin_mm)
        return (*window, slice(int(self.slices[0]), int(self.slices[-1]) + 1))

    def mask(self, boundary: int, box: Box, shifts: np.ndarray | None = None) -> np.ndarray:
        """A boundary filled over a box of the view, after moving its landmarks outwards by `shifts` (mm)."""
        frame, contours = self.start.frame, self.contours(boundary)
        mask = frame.fill(subdivide(contours if shifts is None else contours + shifts * normals(contours)), box)
        if boundary:
            return mask & self.mask(0, box)
        for index, outline in self.start.contours.items():
            mask[:, :, index - box[2].start] = frame.fill(outline[None], box)[:, :, 0]
        return mask


@dataclass(frozen=True, eq=False)
class Probabilities(Mapping[str, tuple[Box, np.ndarray]]):
    """Made when asked for: each landmark lies normally about its place, more widely the less certain it is."""

    state: State
    boundaries: dict[str, int]
    step: float

    def __getitem__(self, name: str) -> tuple[Box, np.ndarray]:
        state, boundary = self.state, self.boundaries[name]
        certainty = interpolate(state.found[boundary].certainty[..., None], state.slices, state.start.span)
        widths = self.step * (UNSURE_STEPS + (SURE_STEPS - UNSURE_STEPS) * certainty)
        box = state.box(2 * UNSURE_STEPS * self.step)
        middle = state.mask(boundary, box)
        total = middle.astype(np.float32)
        for quantile in range(QUANTILES // 2):
            shifts = NormalDist().inv_cdf((quantile + 0.5) / QUANTILES) * widths
            total += state.mask(boundary, box, shifts) & middle
            total += state.mask(boundary, box, -shifts) | middle
        return state.start.frame.restore(box, total / np.float32(QUANTILES))

    def __iter__(self) -> Iterator[str]:
        return iter(self.boundaries)

    def __len__(self) -> int:
        return len(self.boundaries)


def _status(model: AsmModel, image: Volume, state: State, quality: dict[str, float]) -> tuple[Status, str]:
    status, reason = judge(quality)
    if not model.settings.calibration_fits:
        reason = "the model's quality score is not calibrated"
    doubts = [reason] if reason else []
    if looks_like_ct(image) != model.hounsfield:
        doubts.append(f"the training scans were {'' if model.hounsfield else 'not '}in Hounsfield units, unlike this")
    if (state.evidence[0] < model.boundaries[0].floors).any():
        doubts.append("the boundary looks unlike those of the training scans")
    if state.start.reversed or tapers_backwards(model, *state.found[0].contours[[0, -1]]):
        doubts.append("the tube tapers the other way from those of training: is the header upside down?")
    return "check" if doubts and status == "ok" else status, "; ".join(doubts)


def _is_cut(model: AsmModel, state: State, boundary: int) -> bool:
    frame = state.start.frame
    pixels = frame.to_pixels(state.found[boundary].contours)
    at_end = state.slices[0] == 0 or state.slices[-1] == frame.view.shape[2] - 1
    at_side = (pixels < 0).any() or (pixels > np.array(frame.view.shape[:2]) - 1).any()
    return bool(at_side or (at_end and not model.ends_at_edge))


def conclude(model: AsmModel, image: Volume, state: State, watch: Stopwatch) -> Fit:
    frame, box = state.start.frame, state.box(float(model.steps[0]))
    boundaries = {structure.name: index for index, structure in enumerate(model.structures)}
    segments = []
    for boundary, structure in enumerate(model.structures):
        place, mask = frame.restore(box, state.mask(boundary, box))
        segments.append(Segment.from_mask(structure, mask, [part.start for part in place]))
    contours = {name: frame.to_patient(state.contours(i), state.start.span) for name, i in boundaries.items()}
    watch.lap("mask")
    quality = {name: model.boundaries[i].calibration.expected_dice(state.evidence[i]) for name, i in boundaries.items()}
    status, reason = _status(model, image, state, quality)
    watch.lap("quality")
    return Fit(
        Segmentation(image.grid, tuple(segments)),
        status,
        reason,
        quality,
        Probabilities(state, boundaries, float(model.steps[0])),
        partial=tuple(name for name, index in boundaries.items() if _is_cut(model, state, index)),
        contours=contours,
        seconds=watch.seconds,
        state=state,
    )
