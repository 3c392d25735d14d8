"""A result's probabilities on the scan's own voxels, while corrections change them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastseg.aam.labelling import settle
from fastseg.aam.schema import AamModel
from fastseg.core.logistic import logistic
from fastseg.core.volume import Box, Grid, Volume, bounding_box, shared_box
from fastseg.geometry.resampling import sample

LEAST = 1e-6  # probabilities are kept this far from 0 and 1, so that their logits are finite
MARGIN = 2.0  # the least logit of a changed voxel: enough to settle it, whatever odds its rivals pool
UNEXPLAINED = 0.02  # added to the background's share of a freed voxel, since a sure network's small odds mean little


class Gap(NamedTuple):
    """From a point to the nearest place on a structure's boundary."""

    step: np.ndarray  # in voxels
    mm: float  # infinite if the structure has no boundary


def as_logits(probabilities: np.ndarray) -> np.ndarray:
    kept = np.clip(probabilities, LEAST, 1 - LEAST)
    return np.log(kept / (1 - kept))


def box_round(grid: Grid, voxel: np.ndarray, reach: np.ndarray | float) -> Box:
    """The voxels within `reach` steps along each axis of a position, rounded outwards."""
    low, high = np.maximum(np.floor(voxel - reach), 0), np.minimum(np.ceil(voxel + reach) + 1, grid.shape)
    return tuple(slice(int(start), int(stop)) for start, stop in zip(low, high, strict=True))


def first_of(box: Box) -> np.ndarray:
    return np.array([part.start for part in box])


def over(box: Box, part: tuple[Box, np.ndarray]) -> np.ndarray:
    """A copy of a probability map over another box."""
    values = np.zeros([side.stop - side.start for side in box], np.float32)
    there, here = shared_box(box, part[0])
    values[there] = part[1][here]
    return values


class Draft:
    """Each structure's probabilities, over a box of `grid`. The arrays that it is given are never written to."""

    def __init__(self, model: AamModel, grid: Grid, probabilities: list[tuple[Box, np.ndarray]]) -> None:
        self.model, self.grid, self.probabilities = model, grid, probabilities
        self.changed: set[int] = set()

    def logits(self, k: int) -> Volume:
        box, values = self.probabilities[k]
        return Volume(as_logits(values), self.grid.crop(box).affine)

    def rivals(self, k: int, box: Box) -> list[int]:
        """The structures that have odds in a box, and may not share a voxel with structure `k`."""
        return [
            other
            for other, (own, values) in enumerate(self.probabilities)
            if other != k and not self.model.overlapping[k, other] and values[shared_box(own, box)[0]].size
        ]

    def mask(self, k: int, box: Box) -> np.ndarray:
        """The voxels of a box that structure `k` has, once its rivals have had their say."""
        members = sorted([k, *self.rivals(k, box)])
        parts = []
        for own, values in (self.probabilities[member] for member in members):
            there, here = shared_box(box, own)
            parts.append((there, values[here]))
        structures = [self.model.structures[member] for member in members]
        segment = settle(parts, structures, self.model.overlapping[np.ix_(members, members)])[members.index(k)]
        return segment.within(shared_box(box, box)[0])

    def has(self, k: int, voxel: np.ndarray) -> bool:
        return bool(self.mask(k, box_round(self.grid, np.rint(voxel), 0)).any())

    def faces(self, k: int, box: Box) -> np.ndarray:
        """The positions (n, 3) in a box that lie between a voxel of the structure and one that is not."""
        mask = self.mask(k, box)
        return first_of(box) + np.vstack([np.argwhere(np.diff(mask, axis=a)) + np.eye(3)[a] / 2 for a in range(3)])

    def gap(self, k: int, voxel: np.ndarray) -> Gap:
        """The way from a position to the nearest of a structure's faces."""
        spacing = self.grid.spacing
        reach = 6 * spacing.min()
        while True:
            box = box_round(self.grid, voxel, reach / spacing + 1)
            steps, is_all = self.faces(k, box) - voxel, self.grid.crop(box).shape == tuple(self.grid.shape)
            lengths = np.linalg.norm(steps * spacing, axis=1)
            if len(steps) and (lengths.min() <= reach or is_all):
                return Gap(steps[lengths.argmin()], float(lengths.min()))
            if is_all or not self.probabilities[k][1].size:
                return Gap(np.zeros(3), np.inf)
            reach = lengths.min() if len(steps) else 2.5 * reach

    def turn(self, k: int, box: Box, scores: np.ndarray, inside: bool) -> None:
        """Give a structure the voxels of a box whose score is positive, or take them from it.

        Its rivals lose what it gains, and share what it frees with the background, by their odds.
        """
        used = bounding_box(scores > 0)
        if not used[0].stop:
            return
        scores = scores[used]
        box = tuple(slice(at.start + part.start, at.start + part.stop) for at, part in zip(box, used, strict=True))
        turned, own, left = scores > 0, over(box, self.probabilities[k]), logistic(-MARGIN - scores)
        rivals = {rival: over(box, self.probabilities[rival]) for rival in self.rivals(k, box)}
        rest = np.maximum(1 - own, sum(rivals.values())) + UNEXPLAINED
        for rival, odds in rivals.items():
            # A beaten rival keeps so little that it does not come back when the voxel is freed again.
            after = np.minimum(odds, left * UNEXPLAINED) if inside else np.maximum(odds, odds / rest)
            if (turned & (np.abs(after - odds) > UNEXPLAINED)).any():
                self.write(rival, box, np.where(turned, after, odds))
        self.write(k, box, np.where(turned, np.maximum(own, 1 - left) if inside else np.minimum(own, left), own))

    def level(self, k: int, voxel: np.ndarray) -> None:
        """Bring the probability at a position on the boundary as near to one half as leaves the masks as they are."""
        box = box_round(self.grid, voxel, 0)
        own, at = over(box, self.probabilities[k]), voxel - first_of(box)
        excess = float(sample(own, at)) - 0.5
        even = 0.5 + np.sign(excess) * 2 * UNEXPLAINED
        contested = sum(over(box, self.probabilities[rival]) for rival in self.rivals(k, box)) > UNEXPLAINED
        slack = np.where(((own - even) * excess > 0) & np.logical_not(contested), own - even, 0)
        if most := float(sample(slack, at)):
            self.write(k, box, own - slack * min(excess / most, 1))

    def write(self, k: int, box: Box, values: np.ndarray) -> None:
        own, old = self.probabilities[k]
        pairs = zip(own if old.size else box, box, strict=True)
        whole = tuple(slice(min(a.start, b.start), max(a.stop, b.stop)) for a, b in pairs)
        if whole != own or k not in self.changed:
            self.probabilities[k] = whole, over(whole, (own, old))
        self.probabilities[k][1][shared_box(whole, box)[0]] = values
        self.changed.add(k)
