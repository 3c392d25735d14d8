"""Section 2.3: matching an appearance model to an image (equation 4), with a constant Jacobian."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import Appearance, State
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.procrustes import Similarity
from fastseg.geometry.resampling import blurred
from fastseg.kernels.descent import LOG_SCALE, Problem, compare, descend


class Match(NamedTuple):
    state: State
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


def _problem(model: Appearance, index: int, image: np.ndarray) -> Problem:
    level, rules = model.levels[index], model.rules
    prior = rules.prior_weight * len(level.mean) * np.append(rules.scale_deviation**-2, np.ones(len(level.modes)))
    image, *shape = (np.ascontiguousarray(array, np.float32) for array in (image, model.mean, model.modes))
    texture = (np.ascontiguousarray(array, np.float32) for array in (level.mean, level.modes, level.jacobian_rows))
    limits = np.array([rules.long_step, rules.short_step]), np.float32(rules.outlier), rules.settled
    return Problem._make([image, *shape, *model.embeddings[index], *texture, model.centre, prior, *limits])


def search_level(model: Appearance, index: int, plane: Volume, state: State, iterations: int) -> Match:
    """Gauss-Newton steps on a plane that has the level's blur. Samples outside the scan carry no weight."""
    level, rules, problem = model.levels[index], model.rules, _problem(model, index, plane.array)
    to_voxels = np.linalg.inv(plane.affine)[:3] @ np.vstack([np.column_stack(state.pose), [0, 0, 0, 1]])
    guess = np.hstack([to_voxels.ravel(), np.log(np.linalg.norm(state.pose.matrix[0])), state.parameters])
    texture, residual = compare(problem, guess)
    unseen = level.jacobian[np.flatnonzero(np.isnan(texture))]
    if len(unseen) <= (1 - rules.fewest_seen) * len(texture):
        shifts = rules.shift_damping**-2 / np.sum((model.mesh.high - model.mesh.low) ** 2)
        damping = rules.prior_weight * len(texture) * np.repeat([shifts, rules.turn_damping**-2], 3)
        inverse = np.linalg.inv(level.hessian - unseen.T @ unseen + np.diag(np.append(damping, problem.prior)))
        guess, texture, residual = descend(problem, inverse, iterations, guess, texture, residual)
    pose, seen = plane.affine[:3] @ np.append(guess[:LOG_SCALE], [0, 0, 0, 1]).reshape(4, 4), ~np.isnan(texture)
    state = State(Similarity(pose[:, :3], pose[:, 3]), guess[LOG_SCALE + 1 :])
    return Match(state, np.where(seen, texture, 0), residual, seen)


def search(model: Appearance, plane: Volume, starts: Sequence[State], iterations: int) -> Match:
    """Search from coarse to fine. Every start gets the coarsest level, and the best goes on."""
    for index, level in enumerate(model.levels):
        from_start = partial(search_level, model, index, blurred(plane, level.blur_mm), iterations=iterations)
        matches = parallel_map(from_start, starts)
        best = max(matches, key=lambda match: match.support) if matches[1:] else matches[0]
        starts = [best.state]
    return best
