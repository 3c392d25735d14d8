"""The non-linear appearance model: a kNN vote among true and shifted raw profiles (section 3, equation 5)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.asm.appearance import Probe, Response
from fastseg.asm.neighbour_tree import NeighbourTree, build_tree
from fastseg.asm.settings import Settings
from fastseg.core.checks import require
from fastseg.core.threads import parallel_map


@dataclass(frozen=True, eq=False)
class KnnAppearance:
    trees: tuple[NeighbourTree, ...]  # one a level

    def respond(self, probe: Probe, settings: Settings) -> Response:
        profiles = probe.profiles(settings.profile_length, settings.search_positions)
        votes = self.trees[probe.level].votes(profiles.reshape(-1, settings.profile_length), settings.neighbours)
        posteriors = votes.reshape(profiles.shape[:3]) / settings.neighbours
        return Response(1 - posteriors, posteriors)

    def check_against(self, settings: Settings, levels: int) -> None:
        require([len(tree.axes) for tree in self.trees] == [settings.profile_length] * levels, "kNN levels")


def train_knn(truths: Sequence[Sequence[Probe]], settings: Settings) -> KnnAppearance:
    """From the true landmarks of every case at each level; one classifier serves all landmarks."""
    length, shifts, distance = settings.profile_length, settings.shifts, settings.shift_distance

    def tree(probes: Sequence[Probe]) -> NeighbourTree:
        profiles = [probe.profiles(length, shifts * distance)[:, :, ::distance].reshape(-1, length) for probe in probes]
        examples = np.concatenate(profiles)
        return build_tree(examples, np.arange(len(examples)) % (2 * shifts + 1) == shifts)

    return KnnAppearance(tuple(parallel_map(tree, truths)))
