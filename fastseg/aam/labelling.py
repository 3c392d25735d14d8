"""Section 2.6, last step: from logits on a working grid to masks on the scan's own, with overlaps settled."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from fastseg.core.logistic import logistic
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.threads import parallel_slabs
from fastseg.core.volume import Box, Grid, Volume, bounding_box, shared_box
from fastseg.geometry.resampling import resampling_matrix, separable

NOWHERE: tuple[Box, np.ndarray] = (slice(0, 0),) * 3, np.zeros((0, 0, 0), np.float32)


def logits_on(grid: Grid, logits: Volume | None, negligible: float) -> tuple[Box, np.ndarray]:
    """Logits over the box of a grid in which they exceed `negligible`. Their axes must be parallel to the grid's.

    The values are a copy in Fortran order, which is that of scans and label maps.
    """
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
    return tuple(box), separable(logits.array[tuple(source)].T.copy(), matrices[::-1]).T


def probability_on(grid: Grid, logits: Volume | None, negligible: float) -> tuple[Box, np.ndarray]:
    box, values = logits_on(grid, logits, negligible)
    parallel_slabs(lambda slab: np.copyto(values.T[slab], logistic(values.T[slab])), values.shape[2], values.size)
    return box, values


def _won(probabilities: Sequence[tuple[Box, np.ndarray]], rivals: Sequence[int], wanted: list[int]) -> list[np.ndarray]:
    """For each of the `wanted`, over its box: where it is the likeliest of the rivals, and these together reach 0.5."""
    sides = zip(*(probabilities[index][0] for index in wanted), strict=True)
    box = tuple(slice(min(part.start for part in side), max(part.stop for part in side)) for side in sides)
    masks = [np.empty_like(probabilities[index][1], bool) for index in wanted]

    def contest(slab: slice) -> None:
        part = *box[:2], slice(box[2].start + slab.start, box[2].start + slab.stop)
        meets = {rival: shared_box(part, probabilities[rival][0]) for rival in rivals}
        total = np.zeros([side.stop - side.start for side in part], np.float32, order="F")
        best, owners = np.zeros_like(total), np.zeros_like(total, np.min_scalar_type(max(rivals)))
        for rival, (here, there) in meets.items():
            if (own := probabilities[rival][1][there]).size:
                total[here] += own
                np.copyto(owners[here], rival, where=own > best[here])
                np.maximum(best[here], own, out=best[here])
        for index, mask in zip(wanted, masks, strict=True):
            here, there = meets[index]
            np.logical_and(owners[here] == index, total[here] >= 0.5, out=mask[there])

    parallel_slabs(contest, box[2].stop - box[2].start, math.prod(side.stop - side.start for side in box) // 2)
    return masks


def settle(
    probabilities: Sequence[tuple[Box, np.ndarray]], structures: Sequence[Structure], overlapping: np.ndarray
) -> list[Segment]:
    """Threshold at 0.5. Structures that never overlap in training pool their odds, and the likeliest wins."""
    ends = np.array([[(part.start, part.stop) for part in box] for box, _ in probabilities])
    meeting = (np.minimum(ends[:, None, :, 1], ends[:, :, 1]) > np.maximum(ends[:, None, :, 0], ends[:, :, 0])).all(2)
    rivals = ~overlapping | np.eye(len(ends), dtype=bool)
    contests, masks = defaultdict(list), {}
    for index, (_, own) in enumerate(probabilities):
        if np.count_nonzero(rivals[index] & meeting[index]) > 1:
            contests[tuple(np.flatnonzero(rivals[index]).tolist())].append(index)
        else:
            masks[index] = own >= 0.5
    for entrants, wanted in contests.items():
        masks.update(zip(wanted, _won(probabilities, entrants, wanted), strict=True))
    return [Segment.from_mask(one, masks[index], ends[index, :, 0].tolist()) for index, one in enumerate(structures)]
