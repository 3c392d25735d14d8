"""Section 2.3: matching an appearance model to an image (equation 4), with a constant Jacobian."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import POSE_PARAMETERS, Appearance, State
from fastseg.core.volume import Volume
from fastseg.geometry.procrustes import Similarity
from fastseg.geometry.resampling import blurred, sample


class Match(NamedTuple):
    state: State
    cost: float
    texture: np.ndarray  # the scan's samples; zero outside it
    residual: np.ndarray  # zero outside the scan
    seen: np.ndarray

    @property
    def support(self) -> float:
        """The log likelihood ratio against chance, by sample: a close match of a part beats a loose one of all."""
        return float(-self.seen.mean() * np.log1p(-(np.clip(self.correlation, 0, 0.999) ** 2)) / 2)

    @property
    def correlation(self) -> float:
        model = self.texture - self.residual
        return float(self.texture @ model / (np.linalg.norm(self.texture) * np.linalg.norm(model) + 1e-6))


def _log_scale(state: State) -> float:
    return float(np.log(np.linalg.norm(state.pose.matrix[0])))


def _stepped(state: State, step: np.ndarray, centre: np.ndarray) -> State:
    """Compose the pose with a small shift, turn and scaling about the reference's centre."""
    x, y, z = step[3:6] / 2
    skew = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    change = (np.eye(3) + 2 * (skew + skew @ skew) / (1 + x * x + y * y + z * z)) * np.exp(np.clip(step[6], -0.2, 0.2))
    pose = Similarity(state.pose.matrix @ change, state.pose.apply(centre + step[:3] - change @ centre))
    return State(pose, state.parameters + step[POSE_PARAMETERS:])


def search_level(model: Appearance, index: int, plane: Volume, state: State, iterations: int) -> Match:
    """Gauss-Newton steps on a plane that has the level's blur. Samples outside the scan carry no weight."""
    level, embedding = model.levels[index], model.embeddings[index]
    to_voxels = np.linalg.inv(plane.affine)[:3]
    rules = model.rules
    prior = rules.prior_weight * len(level.mean)

    def evaluate(state: State) -> Match:
        matrix = (to_voxels[:, :3] @ state.pose.matrix).astype(np.float32)
        shift = (to_voxels @ np.append(state.pose.shift, 1)).astype(np.float32)
        texture = sample(plane.array, embedding.warp(model.shape(state.parameters) @ matrix.T + shift))
        seen = ~np.isnan(texture)
        texture = np.where(seen, texture, 0)
        residual = (texture - level.mean - state.parameters.astype(np.float32) @ level.modes) * seen
        unlikely = state.parameters @ state.parameters + (_log_scale(state) / rules.scale_deviation) ** 2
        return Match(state, prior * unlikely, texture, residual, seen)

    def misfit(match: Match, counted: np.ndarray) -> float:
        pull = np.clip(match.residual, -rules.outlier, rules.outlier) * counted
        return match.cost + float(pull @ (2 * match.residual - pull))

    best = evaluate(state)
    if best.seen.mean() < rules.fewest_seen:
        return best
    unseen = level.jacobian[~best.seen]
    shift_damping = rules.shift_damping**-2 / np.sum((model.mesh.high - model.mesh.low) ** 2)
    stiffness = [
        *[shift_damping] * 3,
        *[rules.turn_damping**-2] * 3,
        rules.scale_deviation**-2,
        *np.ones(len(level.modes)),
    ]
    inverse = np.linalg.inv(level.hessian - unseen.T @ unseen + prior * np.diag(stiffness))
    for _ in range(iterations):
        slope = (np.clip(best.residual, -rules.outlier, rules.outlier) @ level.jacobian).astype(np.float64)
        slope[6:] += prior * np.append(_log_scale(best.state) / rules.scale_deviation**2, best.state.parameters)
        step = -inverse @ slope
        for length in (rules.long_step, rules.short_step):
            trial = evaluate(_stepped(best.state, length * step, model.centre))
            both = best.seen & trial.seen  # so that leaving the scan gains nothing
            before, after = misfit(best, both), misfit(trial, both)
            if after < before:
                best = trial
                break
        if after > before * (1 - rules.settled):
            break
    return best


def search(model: Appearance, plane: Volume, starts: Sequence[State], iterations: int) -> Match:
    """Search from coarse to fine. Every start gets the coarsest level, and the best goes on."""
    for index, level in enumerate(model.levels):
        image = blurred(plane, level.blur_mm)
        best = max((search_level(model, index, image, start, iterations) for start in starts), key=lambda m: m.support)
        starts = [best.state]
    return best
