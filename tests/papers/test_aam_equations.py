"""Each numbered equation of Babalola and Cootes (2009), against values worked out by hand or by SciPy."""

from itertools import product
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.ndimage import map_coordinates
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation
from scipy.special import expit
from scipy.stats import multivariate_normal

from fastseg import Volume
from fastseg.aam.appearance import State
from fastseg.aam.detectors import Candidates
from fastseg.aam.geometry import learn_geometry
from fastseg.aam.local_model import LocalFit, LocalModel
from fastseg.aam.mesh import Mesh
from fastseg.aam.search import search_level
from fastseg.aam.training.appearance import Textures, build_appearance
from fastseg.aam.training.part_selection import _trial
from fastseg.aam.training.registration import Registration
from fastseg.aam.training.regressors import train_regressors
from fastseg.geometry.procrustes import Similarity

MESH = Mesh(np.full(3, 6.0), np.full(3, 26.0), np.full(3, 10, np.int32))  # a node on every second voxel
NODES = MESH.nodes
VOXELS = np.moveaxis(np.indices((33, 33, 33)), 0, -1)
LATENT = np.array([-1.0, -1, 1, 1])  # what sets each training example's shape and texture


def mean_texture(points):
    return np.sin(points / [3, 3.5, 4]).sum(axis=-1)


def texture_mode(points):
    return 0.6 * np.cos(points[..., 0] / 2) * np.cos(points[..., 1] / 2.5)


def appearance_of(shape_mode):
    """The model of four examples: the mean, and so much of both modes as `LATENT` says."""
    shapes = NODES + np.multiply.outer(LATENT, shape_mode)
    values = np.float32(mean_texture(NODES) + np.outer(LATENT, texture_mode(NODES)))
    gradient = np.float32(np.cos(NODES / [3, 3.5, 4]) / [3, 3.5, 4])
    textures = Textures(0.0, np.float32(NODES), values, gradient)
    return build_appearance(Registration(MESH, shapes), [textures], np.arange(4), 10)


def test_equation_1_a_peak_is_judged_by_its_euclidean_distance_from_the_node():
    node = np.array([[10.0, 20, 30]])
    peaks = node + np.array([[14, 0, 0], [3, -4, 12], [0, 0, -15]])
    detector = SimpleNamespace(search=lambda *_: Candidates(peaks[None], np.array([[0.9, 0.8, 0.7]])))
    assert _trial([detector], 10.0, (None, node))[:, 0].tolist() == pytest.approx([1, 13, 0.8])


@pytest.mark.parametrize("seed", range(8))
def test_equation_2_the_match_has_the_greatest_sum_of_log_probabilities(seed):
    random = np.random.default_rng(seed)
    reference = random.uniform(0, 30, (5, 3))
    geometry = learn_geometry(reference, reference + random.normal(0, 2, (20, 5, 3)), 1.0)
    positions = reference[:, None] + random.normal(0, 3, (5, 4, 3))
    matches = 100 + random.normal(0, 0.7, (5, 4))  # so likely that no part counts as missing
    choices = np.array(list(product(range(4), repeat=5)))
    placed, totals = positions[range(5), choices], matches[range(5), choices].sum(axis=1)
    for (i, j), mean, precision in zip(
        geometry.order[geometry.arcs], geometry.offsets, geometry.precisions, strict=True
    ):
        totals += multivariate_normal(mean, np.linalg.inv(precision)).logpdf(placed[:, j] - placed[:, i])
    assert geometry.match(positions, matches).tolist() == choices[totals.argmax()].tolist()


def test_equation_3_one_vector_of_parameters_gives_both_shape_and_texture():
    squeeze = (NODES - 16) * [0.1, -0.1, 0]  # no shift, turn or scaling comes any closer to it
    model = appearance_of(squeeze)
    (level,) = model.levels
    assert model.modes.shape[2] == 1
    sign = np.sign(level.modes[0] @ texture_mode(NODES))  # that of an eigenvector is free
    for amount in (-1, 0, 2):
        parameters = np.array([sign * amount])
        assert_allclose(model.shape(parameters), NODES + amount * squeeze, atol=1e-4)
        texture = mean_texture(NODES) + amount * texture_mode(NODES)
        assert_allclose(level.mean + parameters @ level.modes, texture, atol=1e-4)


def test_equation_4_the_search_minimises_the_sum_of_squared_residuals():
    model = appearance_of(np.zeros_like(NODES))
    sign = np.sign(model.levels[0].modes[0] @ texture_mode(NODES))
    moved = VOXELS - np.array([1.0, -0.7, 0.4])
    # A quarter of the voxels have more of the mode: least squares heeds them, where a median would not.
    amounts = 0.5 + 1.6 * (np.random.default_rng(0).random(VOXELS.shape[:3]) < 0.25)
    image = np.float32(mean_texture(moved) + amounts * texture_mode(moved))

    def residuals(p):
        points = 16 + p[:3] + np.exp(p[6]) * Rotation.from_rotvec(p[3:6]).apply(NODES - 16)
        return map_coordinates(image, points.T, order=1) - mean_texture(NODES) - p[7] * texture_mode(NODES)

    def searched(iterations):
        start = State(Similarity(np.eye(3), np.zeros(3)), np.array([0.2 * sign]))
        return search_level(model, 0, Volume(image, np.eye(4)), start, iterations)

    assert_allclose(searched(0).residual, residuals(0.2 * np.eye(8)[7]), atol=1e-4)
    best, match = least_squares(residuals, np.full(8, 0.01)), searched(20)
    assert match.residual @ match.residual == pytest.approx(best.fun @ best.fun, rel=0.1)
    assert_allclose(match.state.pose.apply(np.full(3, 16.0)), 16 + best.x[:3], atol=0.15)
    assert sign * match.state.parameters[0] == pytest.approx(best.x[7], abs=0.08)


def test_equation_5_the_probability_is_linear_in_the_grey_values_round_each_voxel():
    def example(seed):
        g = np.random.default_rng(seed).normal(1, 1, VOXELS.shape[:3]).astype(np.float32)
        p = 0.06 * np.roll(g, -1, axis=0) - 0.03 * np.roll(g, (1, 1), axis=(1, 2)) + 0.4
        return LocalFit(NODES, 1.0, 0.0, Volume(g, np.eye(4))), Volume(p, np.eye(4))

    radii = np.linalg.norm(VOXELS - 16, axis=-1)
    distance = np.float32(4 - radii[6:27, 6:27, 6:27])
    local = LocalModel(appearance_of(np.zeros_like(NODES)), NODES, np.ones(3), distance, 1.0)
    regressors = train_regressors(local, [example(seed) for seed in range(20)], 0.001)
    fit, expected = example(99)
    near = np.abs(radii - 4) < 2
    assert_allclose(expit(regressors.logits(local, fit).array[near]), expected.array[near], atol=0.003)
