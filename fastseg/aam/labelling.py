"""Section 2.6, last step: from logits on a working grid to masks on the scan's own, with overlaps settled."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastseg.core.logistic import logistic
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Box, Grid, Volume, bounding_box, shared_box
from fastseg.geometry.resampling import resampling_matrix, separable

NOWHERE: tuple[Box, np.ndarray] = (slice(0, 0),) * 3, np.zeros((0, 0, 0), np.float32)


def logits_on(grid: Grid, logits: Volume | None, negligible: float) -> tuple[Box, np.ndarray]:
    """Logits over the box of a grid in which they exceed `negligible`. Their axes must be parallel to the grid's."""
    if logits is None:
        return NOWHERE
    logits = logits.aligned_to(grid.affine[:3, :3])
    placing = np.linalg.inv(grid.affine) @ logits.affine
    box, source, matrices = [], [], []
    for axis, used in enumerate(bounding_box(logits.array > negligible)):
        ratio, origin = np.round(placing[axis, [axis, 3]], 6)
        start = max(int(np.ceil(origin + (used.start - 0.5) * ratio - 0.499)), 0)
        stop = min(int(np.floor(origin + (used.stop - 0.5) * ratio + 0.499)) + 1, grid.shape[axis])
        if stop <= start or not used.stop:
            return NOWHERE
        first = (start - origin) / ratio
        own_voxels = ratio == 1 and abs(first - used.start) < 1e-3 and stop - start == used.stop - used.start
        box.append(slice(start, stop))
        source.append(used if own_voxels else slice(None))
        matrices.append(None if own_voxels else resampling_matrix(logits.shape[axis], first, 1 / ratio, stop - start))
    return tuple(box), separable(logits.array[tuple(source)], matrices)


def probability_on(grid: Grid, logits: Volume | None, negligible: float) -> tuple[Box, np.ndarray]:
    box, values = logits_on(grid, logits, negligible)
    return box, logistic(values)


def settle(
    probabilities: Sequence[tuple[Box, np.ndarray]], structures: Sequence[Structure], overlapping: np.ndarray
) -> list[Segment]:
    """Threshold at 0.5. Structures that never overlap in training pool their odds, and the likeliest wins."""
    ends = np.array([[(part.start, part.stop) for part in box] for box, _ in probabilities])
    meeting = (np.minimum(ends[:, None, :, 1], ends[:, :, 1]) > np.maximum(ends[:, None, :, 0], ends[:, :, 0])).all(2)
    rivals = meeting & ~overlapping & ~np.eye(len(ends), dtype=bool)

    def settled(index: int) -> Segment:
        box, own = probabilities[index]
        total, beaten = own.copy() if rivals[index].any() else own, np.zeros(own.shape, bool)
        for rival in np.flatnonzero(rivals[index]).tolist():
            mine, theirs = shared_box(box, probabilities[rival][0])
            other = probabilities[rival][1][theirs]
            total[mine] += other
            beaten[mine] |= other >= own[mine] if rival < index else other > own[mine]
        return Segment.from_mask(structures[index], (total >= 0.5) & ~beaten, [part.start for part in box])

    return parallel_map(settled, range(len(structures)))
