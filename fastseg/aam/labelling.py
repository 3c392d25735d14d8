"""Section 2.6, last step: from logits on a working grid to masks on the scan's own, with overlaps settled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastseg.core.logistic import logistic
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Box, Grid, Volume, bounding_box, shared_box
from fastseg.geometry.resampling import resampling_matrix, separable

NEGLIGIBLE_LOGIT = -3.8
NOWHERE: tuple[Box, np.ndarray] = (slice(0, 0),) * 3, np.zeros((0, 0, 0), np.float32)


def probability_on(grid: Grid, logits: Volume | None) -> tuple[Box, np.ndarray]:
    """The probability over a box of the scan's grid. The logits' axes must be parallel to the grid's."""
    if logits is None or not (logits.array > NEGLIGIBLE_LOGIT).any():
        return NOWHERE
    logits = logits.aligned_to(grid.affine[:3, :3])
    placing = np.linalg.inv(grid.affine) @ logits.affine
    box, matrices = [], []
    for axis, used in enumerate(bounding_box(logits.array > NEGLIGIBLE_LOGIT)):
        ratio, origin = np.round(placing[axis, [axis, 3]], 6)
        start = max(int(np.ceil(origin + (used.start - 0.5) * ratio - 0.499)), 0)
        stop = min(int(np.floor(origin + (used.stop - 0.5) * ratio + 0.499)) + 1, grid.shape[axis])
        if stop <= start:
            return NOWHERE
        box.append(slice(start, stop))
        matrices.append(resampling_matrix(logits.shape[axis], (start - origin) / ratio, 1 / ratio, stop - start))
    return tuple(box), logistic(separable(logits.array, matrices))


def settle(
    probabilities: Sequence[tuple[Box, np.ndarray]], structures: Sequence[Structure], overlapping: np.ndarray
) -> list[Segment]:
    """Threshold at 0.5. Structures that never overlap in training pool their odds, and the likeliest wins."""
    segments = []
    for index, (box, own) in enumerate(probabilities):
        total, beaten = own.copy(), np.zeros(own.shape, bool)
        for rival in np.flatnonzero(~overlapping[index]).tolist():
            mine, theirs = shared_box(box, probabilities[rival][0])
            if rival != index and own[mine].size:
                other = probabilities[rival][1][theirs]
                total[mine] += other
                beaten[mine] |= other >= own[mine] if rival < index else other > own[mine]
        segments.append(Segment.from_mask(structures[index], (total >= 0.5) & ~beaten, [part.start for part in box]))
    return segments
