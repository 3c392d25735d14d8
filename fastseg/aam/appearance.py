"""Section 2.3: the appearance model (equation 3), in which one vector of parameters sets shape and texture."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fastseg.aam.mesh import EVERY, Embedding, Mesh
from fastseg.core.checks import require, require_array
from fastseg.core.storage import HalfArray
from fastseg.geometry.procrustes import Similarity, fit_similarity
from fastseg.kernels.descent import POSE_PARAMETERS


class State(NamedTuple):
    pose: Similarity  # from the reference to the patient
    parameters: np.ndarray  # in standard deviations


@dataclass(frozen=True)
class SearchRules:
    """The priors and limits of a search. They were chosen on head CT and hippocampus MR."""

    prior_weight: float = 2e-3  # of one parameter at one deviation, against the mean squared residual
    scale_deviation: float = 0.07
    turn_damping: float = 0.15  # radians
    shift_damping: float = 0.1  # of the mesh's diagonal
    outlier: float = 1.2  # residuals beyond this pull no harder
    long_step: float = 1.5  # times the Gauss-Newton step; the short one is tried if that fails
    short_step: float = 0.6
    settled: float = 1e-2  # the search ends when a step gains less than this share
    fewest_seen: float = 0.04  # with a smaller share of the samples in the scan, the state stays as it is
    upright_weight: float = 0.03  # in a fit to points: the pull towards the reference's pose, against one point's

    def check(self) -> None:
        require(all(1e-6 < value < 1e3 for value in vars(self).values()), "the rules of a search")


@dataclass(frozen=True, eq=False)
class Level:
    """The texture at one resolution."""

    blur_mm: float
    points: np.ndarray  # (samples, 3) in the reference
    mean: np.ndarray
    modes: HalfArray  # (parameters, samples)
    jacobian: HalfArray  # (samples, POSE_PARAMETERS + parameters): of the residual, taken to be constant

    @cached_property
    def jacobian_rows(self) -> np.ndarray:
        return np.ascontiguousarray(self.jacobian.T)

    @cached_property
    def hessian(self) -> np.ndarray:
        return self.jacobian.T @ self.jacobian

    def check(self) -> None:
        require(0 <= self.blur_mm < 1e4, "a level's blur")
        require_array(self.points, (None, 3), np.float32, "texture samples")
        samples = len(self.points)
        require(samples > 0, "texture samples")
        require_array(self.mean, (samples,), np.float32, "the mean texture")
        require_array(self.modes, (None, samples), np.float32, "texture modes")
        require_array(self.jacobian, (samples, POSE_PARAMETERS + len(self.modes)), np.float32, "a Jacobian")


@dataclass(frozen=True, eq=False)
class Appearance:
    mesh: Mesh
    mean: np.ndarray  # (nodes, 3)
    modes: HalfArray  # (nodes, 3, parameters)
    levels: tuple[Level, ...]  # coarse to fine; none if the shape is never searched for
    rules: SearchRules = SearchRules()

    @cached_property
    def embeddings(self) -> list[Embedding]:
        return [self.mesh.embed(level.points) for level in self.levels]

    @property
    def centre(self) -> np.ndarray:
        return (self.mesh.low + self.mesh.high) / 2

    def shape(self, parameters: np.ndarray, which: np.ndarray | slice = EVERY) -> np.ndarray:
        modes = self.modes[which]
        change = modes.reshape(3 * len(modes), -1) @ parameters.astype(np.float32)
        return self.mean[which] + change.reshape(-1, 3)

    def nodes(self, state: State, which: np.ndarray | slice = EVERY) -> np.ndarray:
        """Control points in the patient."""
        return state.pose.apply(self.shape(state.parameters, which))

    def unfolded_nodes(self, state: State) -> np.ndarray:
        """The same, held back where a linear model would fold the mesh."""
        return state.pose.apply(self.mesh.move(self.mesh.nodes, self.shape(state.parameters) - self.mesh.nodes))

    def fit_nodes(self, which: np.ndarray, targets: np.ndarray, error_mm: float) -> State:
        """The likeliest pose and shape, given that some nodes lie within about `error_mm` of `targets`."""
        modes = self.modes[which].reshape(3 * len(which), -1).astype(np.float64)
        inverse = np.linalg.inv(modes.T @ modes + error_mm**2 * np.eye(modes.shape[1]))
        # Six light points keep the pose upright and of usual size when the real ones are few or in line.
        star = np.vstack([np.eye(3), -np.eye(3)]) * (self.mesh.high - self.mesh.low) / 4
        weights = np.append(np.ones(len(which)), np.full(6, self.rules.upright_weight))

        def starred(points: np.ndarray) -> np.ndarray:
            return np.concatenate([points, points.sum(axis=0) / len(points) + star])

        parameters = np.zeros(modes.shape[1])
        for _ in range(2):
            shape = self.shape(parameters, which)
            pose = fit_similarity(starred(shape), starred(targets), weights)
            parameters = inverse @ (modes.T @ (pose.inverse().apply(targets) - self.mean[which]).ravel())
        return State(pose, parameters)

    def check(self) -> None:
        nodes = int(np.prod(self.mesh.cells + 1))
        require_array(self.mean, (nodes, 3), np.float32, "the mean shape")
        require_array(self.modes, (nodes, 3, None), np.float32, "shape modes")
        count = self.modes.shape[2]
        require(count <= 256 and all(len(level.modes) == count for level in self.levels), "the modes")
