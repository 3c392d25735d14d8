"""The inner loop of an appearance model's search: compare a guess with the image, step, and keep what gains."""

from typing import NamedTuple

import numpy as np

from fastseg.kernels.jit import kernel
from fastseg.kernels.warp import ZERO, sample_points, warp_points

POSE_PARAMETERS = 7  # three shifts, three turns, one scale
LOG_SCALE = 12  # a guess is a flat 3 × 4 affine from the reference to voxels, its log scale, and then the parameters
LARGEST_GROWTH = 0.2  # of the log scale in one step


class Problem(NamedTuple):
    """One level of an appearance model, an image, and the rules of a search."""

    image: np.ndarray
    shape_mean: np.ndarray  # (nodes, 3)
    shape_modes: np.ndarray  # (nodes, 3, parameters)
    corners: np.ndarray  # these two tie the samples to the nodes
    weights: np.ndarray
    mean: np.ndarray
    modes: np.ndarray  # (parameters, samples)
    jacobian: np.ndarray  # (POSE_PARAMETERS + parameters, samples)
    centre: np.ndarray  # of turns and scalings
    prior: np.ndarray  # the weight on the square of the log scale, and on that of each parameter
    lengths: np.ndarray  # the shares of a step that are tried in turn
    outlier: np.float32
    settled: float


@kernel
def compare(problem: Problem, guess: np.ndarray) -> tuple:
    """The image's texture under a guess, NaN outside the image; and its residual from the model's, zero there."""
    parameters, nodes = np.empty(len(problem.modes), np.float32), np.empty_like(problem.shape_mean)
    for k in range(len(parameters)):
        parameters[k] = guess[LOG_SCALE + 1 + k]
    for node in range(len(nodes)):
        x, y, z = problem.shape_mean[node, 0], problem.shape_mean[node, 1], problem.shape_mean[node, 2]
        for k in range(len(parameters)):
            x += parameters[k] * problem.shape_modes[node, 0, k]
            y += parameters[k] * problem.shape_modes[node, 1, k]
            z += parameters[k] * problem.shape_modes[node, 2, k]
        for axis in range(3):
            at = 4 * axis
            nodes[node, axis] = guess[at] * x + guess[at + 1] * y + guess[at + 2] * z + guess[at + 3]
    texture = sample_points(problem.image, warp_points(nodes, problem.corners, problem.weights), np.float32(np.nan))
    residual = np.empty_like(texture)
    for i in range(len(texture)):
        residual[i] = texture[i] - problem.mean[i]
    for k in range(len(parameters)):
        mode, amount = problem.modes[k], parameters[k]
        for i in range(len(texture)):
            residual[i] -= amount * mode[i]
    for i in range(len(texture)):
        residual[i] = ZERO if np.isnan(texture[i]) else residual[i]
    return texture, residual


@kernel
def stepped(guess: np.ndarray, step: np.ndarray, length: float, centre: np.ndarray) -> np.ndarray:
    """Compose the pose with a small shift, turn and scaling about the centre, and add to the parameters."""
    moved, growth = np.empty_like(guess), min(max(length * step[6], -LARGEST_GROWTH), LARGEST_GROWTH)
    x, y, z = length * step[3] / 2, length * step[4] / 2, length * step[5] / 2
    square = x * x + y * y + z * z
    for row in range(0, 12, 4):
        a, b, c = guess[row], guess[row + 1], guess[row + 2]
        along, gain = 2 * (a * x + b * y + c * z), np.exp(growth) / (1 + square)  # a turn by Cayley's formula
        moved[row] = gain * (a * (1 - square) + x * along + 2 * (b * z - c * y))
        moved[row + 1] = gain * (b * (1 - square) + y * along + 2 * (c * x - a * z))
        moved[row + 2] = gain * (c * (1 - square) + z * along + 2 * (a * y - b * x))
        moved[row + 3] = guess[row + 3]
        for axis in range(3):
            moved[row + 3] += guess[row + axis] * (centre[axis] + length * step[axis])
            moved[row + 3] -= moved[row + axis] * centre[axis]
    moved[LOG_SCALE] = guess[LOG_SCALE] + growth
    for k in range(len(step) - POSE_PARAMETERS):
        moved[LOG_SCALE + 1 + k] = guess[LOG_SCALE + 1 + k] + length * step[POSE_PARAMETERS + k]
    return moved


@kernel
def misfit(problem: Problem, guess: np.ndarray, residual: np.ndarray, other_texture: np.ndarray) -> float:
    """Huber's loss plus the prior's, over the samples that another guess sees too: leaving the scan gains nothing."""
    total, unlikely = ZERO, 0.0
    for i in range(len(residual)):
        pull = min(max(residual[i], -problem.outlier), problem.outlier)
        total += ZERO if np.isnan(other_texture[i]) else pull * (residual[i] + residual[i] - pull)
    for k in range(len(problem.prior)):
        unlikely += problem.prior[k] * guess[LOG_SCALE + k] * guess[LOG_SCALE + k]
    return float(total) + unlikely


@kernel
def descend(
    problem: Problem, inverse: np.ndarray, iterations: int, guess: np.ndarray, texture: np.ndarray, residual: np.ndarray
) -> tuple:
    """Gauss-Newton steps from a guess and what `compare` gave for it, with the `inverse` of a constant Hessian."""
    pulls = np.empty_like(residual)
    for _ in range(iterations):
        for i in range(len(pulls)):
            pulls[i] = min(max(residual[i], -problem.outlier), problem.outlier)
        step = np.zeros(len(inverse))
        for k in range(len(step)):
            row, total, own = problem.jacobian[k], ZERO, k + 1 - POSE_PARAMETERS
            for i in range(len(pulls)):
                total += row[i] * pulls[i]
            slope = total + (problem.prior[own] * guess[LOG_SCALE + own] if own >= 0 else 0.0)
            for other in range(len(step)):
                step[other] -= inverse[k, other] * slope
        before = after = 0.0
        for length in problem.lengths:
            trial = stepped(guess, step, length, problem.centre)
            trial_texture, trial_residual = compare(problem, trial)
            before = misfit(problem, guess, residual, trial_texture)
            after = misfit(problem, trial, trial_residual, texture)
            if after < before:
                guess, texture, residual = trial, trial_texture, trial_residual
                break
        if after > before * (1 - problem.settled):
            break
    return guess, texture, residual
