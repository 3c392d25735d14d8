"""The original appearance model: a Gaussian of normalised derivative profiles (section 2.2, equations 2 and 11)."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.asm.appearance import Probe, Response
from fastseg.asm.settings import Settings
from fastseg.core.checks import require_array


def _derivatives(probe: Probe, length: int, reach: int) -> np.ndarray:
    slopes = np.diff(probe.profiles(length + 1, reach))
    return slopes / (np.abs(slopes).sum(axis=-1, keepdims=True) + 1e-9)


@dataclass(frozen=True, eq=False)
class LinearAppearance:
    means: np.ndarray  # (levels, k)
    precisions: np.ndarray  # (levels, k, k)

    def respond(self, probe: Probe, settings: Settings) -> Response:
        errors = _derivatives(probe, settings.profile_length, settings.search_positions) - self.means[probe.level]
        distances = np.maximum(np.sum(errors @ self.precisions[probe.level] * errors, axis=-1), 0)
        return Response(distances / settings.profile_length, np.exp(-distances / 2))

    def check_against(self, settings: Settings, levels: int) -> None:
        length = settings.profile_length
        require_array(self.means, (levels, length), np.float64, "mean profiles")
        require_array(self.precisions, (levels, length, length), np.float64, "profile covariances")


def train_linear(truths: Sequence[Sequence[Probe]], settings: Settings) -> LinearAppearance:
    """From the true landmarks of every case at each level; one model serves all landmarks."""
    length = settings.profile_length
    levels = [np.concatenate([_derivatives(p, length, 0).reshape(-1, length) for p in probes]) for probes in truths]
    precisions = [np.linalg.inv(np.cov(profiles.T) + 1e-6 * np.eye(length)) for profiles in levels]
    return LinearAppearance(np.stack([profiles.mean(axis=0, dtype=float) for profiles in levels]), np.stack(precisions))
