"""A network that finds the structures in the overview, for training sets whose poses are too varied for the parts."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.aam.appearance import State
from fastseg.aam.local_model import LocalModel
from fastseg.aam.network_inputs import Inputs
from fastseg.aam.scan import Normalisation
from fastseg.core.checks import require, require_indices
from fastseg.core.logistic import logistic
from fastseg.core.volume import Volume
from fastseg.geometry.pieces import label_pieces
from fastseg.geometry.procrustes import Similarity
from fastseg.geometry.resampling import sample
from fastseg.network.unet import Network


@dataclass(frozen=True, eq=False)
class Finder:
    """Its defaults were set by judgement, and tried on cardiac MR."""

    slots: np.ndarray  # the output of each structure
    inputs: Inputs
    network: Network
    likely: float = 0.3  # the probability from which a voxel counts
    lesser_piece: float = 0.6  # a piece with less than this share of the largest one's probability is a false alarm
    starts: int = 2
    pose_points: int = 60  # of each structure, on which the training poses are tried

    def maps(self, overviews: Sequence[Volume], normalisations: Sequence[Normalisation]) -> list[Volume]:
        """The probability of each slot, cleared of false alarms."""
        channels = self.inputs.channels([overview.array for overview in overviews], normalisations)
        maps = logistic(self.network.logits(channels))
        strongest = maps.max(axis=0)
        pieces, count = label_pieces(strongest > self.likely)
        found = pieces > 0
        masses = np.array([np.bincount(pieces[found], one[found], count + 1) for one in maps])
        # A piece counts by its share of each slot, so that a small structure's own piece outweighs a large stray one.
        shares = (masses / (masses.sum(axis=1, keepdims=True) + 1e-6)).sum(axis=0)
        kept = shares >= self.lesser_piece * shares.max()
        kept[masses.argmax(axis=1)] |= masses.max(axis=1) > self.lesser_piece * masses.sum(axis=1)
        kept[0] = False
        return [Volume(one, overviews[0].affine) for one in maps * kept[pieces]]

    def found(self, maps: Sequence[Volume]) -> list[np.ndarray]:
        """For each structure that has a slot to itself, the patient points at which it is likely."""
        points = [one.grid.to_patient(np.argwhere(one.array > 0.5)) for one in maps]
        return [points[slot][: None if (self.slots == slot).sum() == 1 else 0] for slot in self.slots]

    def overlap(self, maps: Sequence[Volume], bodies: Sequence[np.ndarray]) -> np.ndarray:
        """The mean probability at the structures' points, each (..., n, 3) in the patient."""
        scores = [
            sample(maps[slot].array, maps[slot].grid.to_voxels(body), 0).mean(axis=-1)
            for slot, body in zip(self.slots, bodies, strict=True)
        ]
        return np.mean(scores, axis=0)

    def best_starts(
        self, maps: Sequence[Volume], models: Sequence[LocalModel], poses: np.ndarray, modes: int
    ) -> list[State]:
        """The training poses that lay the mean shape best over the maps; none if these are empty."""
        centres, weights = [], []
        for slot, one in enumerate(maps):
            voxels = np.argwhere(one.array > self.likely)
            if len(voxels):
                own = [local.global_body for local, at in zip(models, self.slots, strict=True) if at == slot]
                centres.append([one.grid.to_patient(voxels.mean(axis=0)), np.vstack(own).mean(axis=0)])
                weights.append(np.sqrt(len(voxels)))
        if not centres:
            return []
        there, here = np.average(centres, axis=0, weights=weights)
        bodies = [local.global_body[:: len(local.global_body) // self.pose_points + 1] for local in models]
        scores = self.overlap(maps, [(body - here) @ poses.transpose(0, 2, 1) + there for body in bodies])
        best = poses[np.argsort(-scores, kind="stable")[: self.starts]]
        return [State(Similarity(matrix, there - matrix @ here), np.zeros(modes)) for matrix in best]

    def check(self) -> None:
        require_indices(self.slots, (None,), self.network.outputs, "the finder's slots")
        require(len(set(self.slots.tolist())) == self.network.outputs, "the finder's slots")
        require(0 < self.starts <= 64 and self.pose_points > 0, "the finder's starts")
