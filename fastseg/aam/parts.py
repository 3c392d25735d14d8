"""Sections 2.2 and 2.4: the parts-and-geometry model, and the starts of the AAM search that it gives."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain

import numpy as np

from fastseg.aam.appearance import Appearance, State
from fastseg.aam.detectors import Candidates, Detectors
from fastseg.aam.geometry import Geometry
from fastseg.core.checks import require, require_array
from fastseg.core.volume import Volume


@dataclass(frozen=True, eq=False)
class Parts:
    detectors: tuple[Detectors, ...]
    nodes: np.ndarray  # the node of the global mesh that each part marks
    usual: np.ndarray  # each part's median correlation at its true place
    geometry: Geometry
    # These were chosen on head CT and hippocampus MR.
    match_slope: float = 25.0  # log probability for the whole of a part's usual correlation
    missing_share: float = 0.6  # a match this much weaker than usual is as likely as none
    best_share: float = 1.2  # and a stronger one than this counts no more
    pose_slack: float = 0.3  # radians that a vote may be turned by
    weakest_vote: float = 0.2  # against the strongest
    mean_error: float = 0.5  # in voxels of the overview: parts are dropped until the rest fit within these
    largest_error: float = 1.5
    fewest_kept: int = 3
    dropped_share: float = 0.7  # of the worst error: all parts that lie as far off are dropped together
    sure_share: float = 0.5  # if a start keeps more than this share of the parts, no more are tried

    def candidates(self, plane: Volume, spacing: float, peaks: int) -> Candidates:
        """Peaks for each part, scored by log probability."""
        found = [bank.search(plane, spacing, peaks) for bank in self.detectors]
        positions, scores = (np.concatenate(part) for part in zip(*found, strict=True))
        shares = np.minimum(scores / self.usual[:, None], self.best_share)
        return Candidates(positions, self.match_slope * (shares - self.missing_share))

    def starts(self, found: Candidates, shape: Appearance, spacing: float, count: int) -> list[State]:
        """Up to `count` starts: the graph's best match, then other places where many parts agree."""
        reference = shape.mesh.nodes[self.nodes]
        choices = chain([self.geometry.match(*found)], _voted_choices(self, found, reference, spacing, count - 1))
        states: list[State] = []
        for choice in choices:
            present = np.flatnonzero(choice >= 0)
            nodes, positions = self.nodes[present], found.positions[present, choice[present]]
            if len(present) and not any(np.median(_errors(shape, old, nodes, positions)) < spacing for old in states):
                state, kept = fit_without_outliers(self, shape, nodes, positions, spacing)
                states.append(state)
                if kept > self.sure_share * len(self.nodes):
                    break
        return states

    def check(self) -> None:
        count = len(self.geometry.order)
        require(sum(len(bank.templates) for bank in self.detectors) == count, "the number of parts")
        require_array(self.nodes, (count,), np.int32, "the parts' nodes")
        require_array(self.usual, (count,), np.float64, "the parts' scores")
        require((self.usual > 0).all() and self.fewest_kept > 0 < self.weakest_vote, "the parts' scores")


def _errors(shape: Appearance, state: State, nodes: np.ndarray, positions: np.ndarray) -> np.ndarray:
    return np.linalg.norm(shape.nodes(state, nodes) - positions, axis=1)


def fit_without_outliers(
    parts: Parts, shape: Appearance, nodes: np.ndarray, positions: np.ndarray, spacing: float
) -> tuple[State, int]:
    """Fit the shape model, and drop the worst parts until the rest lie close to it. Also give how many are left."""
    while True:
        state = shape.fit_nodes(nodes, positions, spacing)
        errors = _errors(shape, state, nodes, positions)
        close = errors.mean() < parts.mean_error * spacing and errors.max() < parts.largest_error * spacing
        if close or len(nodes) <= parts.fewest_kept:
            return state, len(nodes)
        count = np.clip(np.count_nonzero(errors < parts.dropped_share * errors.max()), parts.fewest_kept, None)
        kept = np.sort(np.argsort(errors, kind="stable")[: min(count, len(nodes) - 1)])
        nodes, positions = nodes[kept], positions[kept]


def _voted_choices(
    parts: Parts, found: Candidates, reference: np.ndarray, spacing: float, count: int
) -> Iterator[np.ndarray]:
    """Groups of candidates that agree with one of them on where the model is. No two groups share a candidate.

    The graph falls apart when many parts are missing, as in a cut scan; a vote does not.
    """
    part, peak = np.nonzero(found.scores > 0)
    if not count or not len(part):
        return
    origins, scores = found.positions[part, peak] - reference[part], found.scores[part, peak]
    slack = spacing + parts.pose_slack * np.linalg.norm(reference[:, None] - reference, axis=2)[part[:, None], part]
    squares = (origins**2).sum(axis=1)
    support = scores * np.maximum(1 - (squares[:, None] + squares - 2 * origins @ origins.T) / slack**2, 0)
    least = parts.weakest_vote * support.sum(axis=1).max()
    for _ in range(count):
        totals = support.sum(axis=1)
        if totals.max() < least:
            break
        votes = support[totals.argmax()]
        group = np.argsort(votes)[len(votes) - np.count_nonzero(votes) :]
        choice = np.full(len(reference), -1)
        choice[part[group]] = peak[group]  # the strongest of a part's votes is written last
        yield choice
        support[group] = support[:, group] = 0
