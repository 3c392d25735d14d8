import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fastseg.aam.mesh import Mesh
from fastseg.geometry.resampling import sample, smooth
from fastseg.kernels.descent import LOG_SCALE, Problem, compare, descend, misfit, stepped

MESH = Mesh(np.zeros(3), np.full(3, 10.0), np.full(3, 2, np.int32))
MODES, SAMPLES = 3, 150


def problem_and_guess(seed):
    """About a fifth of the samples fall outside the image."""
    rng = np.random.default_rng(seed)

    def normal(*shape):
        return rng.standard_normal(shape, np.float32)

    shape = np.float32(MESH.nodes), 0.3 * normal(len(MESH.nodes), 3, MODES)
    texture = 0.1 * normal(SAMPLES), 0.1 * normal(MODES, SAMPLES), normal(7 + MODES, SAMPLES)
    rules = np.full(3, 5.0), rng.random(1 + MODES), np.array([1.5, 0.6]), np.float32(0.2), 0.0
    embedding = MESH.embed(rng.uniform(0, 10, (SAMPLES, 3)))
    pose = np.column_stack([Rotation.from_rotvec(0.1 * normal(3)).as_matrix(), [-2, 2, 2]])
    image = smooth(normal(14, 14, 14), np.ones(3))
    return Problem(image, *shape, *embedding, *texture, *rules), np.hstack([pose.ravel(), 0.05, normal(MODES)])


def slow_compare(problem, guess):
    pose, parameters = guess[:LOG_SCALE].reshape(3, 4), guess[LOG_SCALE + 1 :]
    nodes = (problem.shape_mean + problem.shape_modes @ parameters) @ pose[:, :3].T + pose[:, 3]
    texture = sample(problem.image, (nodes[problem.corners] * problem.weights[..., None]).sum(axis=1))
    return texture, np.nan_to_num(texture - problem.mean - parameters @ problem.modes)


def slow_step(guess, step, centre):
    pose, growth, turn = guess[:LOG_SCALE].reshape(3, 4), np.clip(step[6], -0.2, 0.2), step[3:6]
    change = np.exp(growth) * Rotation.from_quat([*turn / 2, 1]).as_matrix()
    shift = pose[:, :3] @ (centre + step[:3] - change @ centre) + pose[:, 3]
    return np.hstack(
        [np.column_stack([pose[:, :3] @ change, shift]).ravel(), guess[LOG_SCALE:] + np.r_[growth, step[7:]]]
    )


def slow_misfit(problem, guess, other):
    size, limit = np.abs(slow_compare(problem, guess)[1]), problem.outlier
    huber = np.where(size < limit, size**2, 2 * limit * size - limit**2)
    return huber[~np.isnan(slow_compare(problem, other)[0])].sum() + problem.prior @ guess[LOG_SCALE:] ** 2


@pytest.mark.parametrize("seed", range(4))
def test_comparing_stepping_and_the_misfit_match_their_slow_twins(seed):
    (problem, guess), step = problem_and_guess(seed), np.random.default_rng(seed).normal(0, 0.3, 7 + MODES)
    texture, residual = compare(problem, guess)
    assert 0 < np.isnan(texture).mean() < 0.5
    np.testing.assert_allclose([texture, residual], slow_compare(problem, guess), atol=1e-5)
    moved = stepped(guess, step, 1.5, problem.centre)
    np.testing.assert_allclose(moved, slow_step(guess, 1.5 * step, problem.centre), atol=1e-9)
    found = misfit(problem, guess, residual, compare(problem, moved)[0])
    assert found == pytest.approx(slow_misfit(problem, guess, moved), rel=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_descending_matches_the_slow_twin(seed):
    problem, start = problem_and_guess(seed)
    guess, inverse = start, np.diag([1e-3] * 6 + [0.05] * (1 + MODES))
    for _ in range(3):
        slope = problem.jacobian @ np.clip(slow_compare(problem, guess)[1], -problem.outlier, problem.outlier)
        slope[6:] += problem.prior * guess[LOG_SCALE:]
        trials = (slow_step(guess, -length * inverse @ slope, problem.centre) for length in problem.lengths)
        gains = (one for one in trials if slow_misfit(problem, one, guess) < slow_misfit(problem, guess, one))
        guess = next(gains, guess)
    np.testing.assert_allclose(descend(problem, inverse, 3, start, *compare(problem, start))[0], guess, atol=1e-4)
