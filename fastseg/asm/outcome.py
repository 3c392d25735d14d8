"""From fitted contours to masks on the scan's grid, probability maps and a status."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from fastseg.asm.branch import State, joined
from fastseg.asm.doubts import cut_structures, doubts_about
from fastseg.asm.schema import AsmModel
from fastseg.core.fit import Fit
from fastseg.core.progress import Stopwatch
from fastseg.core.quality import judge
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.core.volume import Box, Volume

QUANTILES = 15  # odd, so that the mask is exactly where the probability is over one half


@dataclass(frozen=True, eq=False)
class Probabilities(Mapping[str, tuple[Box, np.ndarray]]):
    """Made when asked for: each landmark lies normally about its place, more widely the less certain it is."""

    state: State
    boundaries: dict[str, int]
    sure: float  # the standard deviation of a landmark of certainty 1
    unsure: float  # and of certainty 0

    def _shifted(self, boundary: int, deviations: float) -> Segment:
        masks = []
        for branch in self.state.branches:
            widths = self.unsure + (self.sure - self.unsure) * branch.found[boundary].certainty[..., None]
            masks.append(branch.mask(boundary, deviations * widths))
        return joined(masks)

    def __getitem__(self, name: str) -> tuple[Box, np.ndarray]:
        boundary = self.boundaries[name]
        deviations = [NormalDist().inv_cdf((quantile + 0.5) / QUANTILES) for quantile in range(QUANTILES // 2)]
        narrower, wider = ([self._shifted(boundary, sign * by) for by in deviations] for sign in (1, -1))
        mask = self.state.mask(boundary)
        box = joined([mask, *wider]).box
        middle = mask.within(box)
        total = middle.astype(np.float32)
        for inner, outer in zip(narrower, wider, strict=True):
            total += inner.within(box) & middle
            total += outer.within(box) | middle
        return box, total / np.float32(QUANTILES)

    def __iter__(self) -> Iterator[str]:
        return iter(self.boundaries)

    def __len__(self) -> int:
        return len(self.boundaries)


def conclude(model: AsmModel, image: Volume, state: State, watch: Stopwatch) -> Fit:
    """Fill and judge the boundaries. A forked tube is only as good as its worst branch."""
    boundaries = {structure.name: index for index, structure in enumerate(model.structures)}
    segments = tuple(replace(state.mask(index), structure=one) for index, one in enumerate(model.structures))
    contours = {name: state.branches[0].rings(index) for name, index in boundaries.items()}
    watch.lap("mask")
    quality = {
        name: min(
            model.boundaries[index].calibration.expected_dice(branch.evidence[index]) for branch in state.branches
        )
        for name, index in boundaries.items()
    }
    cut = cut_structures(model, image, state, segments)
    status, reason = judge(quality, model.check_below, cut)
    doubts = [reason] if reason else []
    if not model.settings.calibration_fits:
        doubts = ["the model's quality score is not calibrated"]
    doubts += doubts_about(model, image, state)
    watch.lap("quality")
    step = float(model.steps[0])
    return Fit(
        Segmentation(image.grid, segments),
        "check" if doubts and status == "ok" else status,
        "; ".join(doubts),
        quality,
        Probabilities(state, boundaries, step * model.tuning.sure_steps, step * model.tuning.unsure_steps),
        partial=cut,
        contours=contours,
        seconds=watch.seconds,
        state=state,
    )
