"""Each numbered equation of de Bruijne et al. (2003), against values worked out by hand or from the paper's formula."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist, mahalanobis

from fastseg.asm import PRESETS
from fastseg.asm.appearance import Probe
from fastseg.asm.knn_appearance import train_knn
from fastseg.asm.linear_appearance import LinearAppearance, train_linear
from fastseg.asm.pyramid import Level
from fastseg.asm.shape_model import ShapeModel
from fastseg.asm.training.tubular_modes import combine, smooth_modes, synthetic_modes, train_shapes

PAPER = PRESETS["paper"]
ANGLES = np.arange(16) * np.pi / 8


def radial(lengths, by_slice=(1, 1, 1)):
    """Three slices of sixteen landmarks, at these distances from the axis."""
    return np.multiply.outer(by_slice, (lengths * np.array([np.cos(ANGLES), np.sin(ANGLES)])).T)


# Waves round a cylinder are orthogonal to each other and to any shift, turn or scaling: they leave the pose alone.
CYLINDER, OVAL, TREFOIL, RIPPLE = radial(20), *(radial(np.cos(waves * ANGLES)) for waves in (2, 3, 5))
WAVE_LENGTH = np.sqrt(24)  # of each as a vector: 48 landmarks, with a mean square of one half


def shape_model(*modes, deviations=(5.0, 2.0)):
    return ShapeModel(CYLINDER, np.float32([mode / np.linalg.norm(mode) for mode in modes]), np.array(deviations))


def posed(shape):
    return shape @ (1.5 * np.array([[0.8, 0.6], [-0.6, 0.8]])) + [30, -7]


def probe_of(rows, centre):
    """One landmark on each row of grey values, at this column, looking along the row."""
    planes = np.repeat(np.float32(rows)[:, None], 3, axis=1)
    count = len(planes)
    points, normals = np.tile([centre, 1.0], (count, 1, 1)), np.tile([1.0, 0.0], (count, 1, 1))
    level = Level(planes, np.zeros(2), np.eye(2), 1.0)
    return Probe([level], 0, np.arange(count), points, normals, np.linspace(0, 1, count), np.zeros(count, bool))


def test_equation_1_a_shape_is_the_mean_plus_the_leading_eigenvectors():
    amounts = [(2, 1, 0.1), (2, -1, -0.1), (-2, 1, -0.1), (-2, -1, 0.1)]
    shapes = np.array([CYLINDER + a * OVAL + b * TREFOIL + c * RIPPLE + [a, 9 * b] for a, b, c in amounts])
    model, _ = train_shapes(shapes, replace(PAPER, shape_model="plain"))
    size = np.sqrt(1 + (4 + 1 + 0.01) / 2 / 400)  # the mean keeps the size of the training shapes
    assert_allclose(model.mean, size * CYLINDER, atol=1e-6)
    # The ripple has 0.2% of the variance, so f_v = 0.99 leaves it out.
    assert_allclose(model.deviations, size * WAVE_LENGTH * np.sqrt(4 / 3) * np.array([2, 1]))
    overlaps = np.tensordot(model.modes, np.array([OVAL, TREFOIL]) / WAVE_LENGTH, ([1, 2, 3], [1, 2, 3]))
    assert_allclose(np.abs(overlaps), np.eye(2), atol=1e-6)


def worked_profile():
    """The response to the profile 10, 20, 40, 30, whose normalised derivative is (1/4, 1/2, -1/4).

    Less the mean that is e = (1/4, 1/2, -1/2), and e' S^-1 e = 16/16 + 2 * 2/8 + 4/4 + 2/4 = 3.
    """
    model = LinearAppearance(np.array([[0, 0, 0.25]]), np.array([[[16.0, 2, 0], [2, 4, 0], [0, 0, 2]]]))
    settings = replace(PAPER, profile_length=3, search_positions=1)
    return model.respond(probe_of([[0, 0, 10, 20, 40, 30, 0, 0]], 3.5), settings)


def test_equation_2_the_cost_is_the_squared_mahalanobis_distance():
    assert 3 * worked_profile().costs[0, 0, 1] == pytest.approx(3, rel=1e-5)  # costs are by sample


def test_equation_2_uses_the_mean_and_covariance_of_the_training_profiles():
    rows = np.random.default_rng(0).normal(size=(200, 20)) + 3 * (np.arange(20) > 9)
    slopes = rows[:, 7:14] - rows[:, 6:13]
    slopes /= np.abs(slopes).sum(axis=1, keepdims=True)
    expected = [mahalanobis(row, slopes.mean(axis=0), np.linalg.inv(np.cov(slopes.T))) ** 2 for row in slopes]
    probe = probe_of(rows, 9.5)
    assert_allclose(7 * train_linear([[probe]], PAPER).respond(probe, PAPER).costs[:, 0, 5], expected, rtol=2e-3)


def test_equation_3_the_fit_projects_onto_the_modes():
    within = CYLINDER + 2 * OVAL - 0.5 * TREFOIL
    fitted = shape_model(OVAL, TREFOIL).fit(posed(within + RIPPLE), np.ones((3, 16)), 3, noise=0)
    assert_allclose(fitted, posed(within), atol=1e-4)


def test_equation_4_each_parameter_stays_within_three_deviations():
    target = CYLINDER + (40 * OVAL - 30 * TREFOIL) / WAVE_LENGTH
    limited = CYLINDER + (3 * 5 * OVAL - 3 * 2 * TREFOIL) / WAVE_LENGTH
    scale = np.vdot(limited, target) / np.vdot(limited, limited)  # the pose is fitted last
    fitted = shape_model(OVAL, TREFOIL).fit(target, np.ones((3, 16)), PAPER.mode_limit, noise=0)
    assert_allclose(fitted, scale * limited, atol=1e-4)


def test_equation_5_the_posterior_is_the_share_of_true_profiles_among_the_neighbours():
    training, new = np.random.default_rng(0).normal(size=(2, 120, 21)) + 2 * (np.arange(21) > 10)
    shifts = [0, -4, -2, 2, 4]  # the true profile, and n_shift = 2 false ones on each side, d_shift = 2 apart
    examples = np.vstack([training[:, 7 + shift : 14 + shift] for shift in shifts])
    response = train_knn([[probe_of(training, 10)]], PAPER).respond(probe_of(new, 10), PAPER)
    for position in range(11):
        nearest = cdist(new[:, 2 + position : 9 + position], examples).argsort(axis=1)[:, :80]
        assert_allclose(response.certainty[:, 0, position], (nearest < len(training)).sum(axis=1) / 80)
    assert_allclose(response.costs, 1 - response.certainty)


def test_equation_6_two_models_combine_with_the_roots_of_their_eigenvalues_as_weights():
    first, second = (np.array([[1.0, 0, 0]]), np.array([3.0])), (np.array([[0.6, 0.8, 0]]), np.array([5.0]))
    modes, deviations = combine(first, second, 1.0)
    # The columns (3, 0) and (3, 4) have the scatter matrix [[18, 12], [12, 16]].
    assert_allclose(deviations**2, [17 + np.sqrt(145), 17 - np.sqrt(145)])
    assert_allclose(modes.T * deviations**2 @ modes, [[18, 12, 0], [12, 16, 0], [0, 0, 0]], atol=1e-9)


def smoothness_matrix(cyclic):
    """For 40 coordinates and σ = 1.5, put together again from its eigenvectors."""
    modes, deviations = smooth_modes(40, 1.5, 40, cyclic=cyclic)
    return modes.T * deviations**2 @ modes


def test_equation_7_smoothness_falls_as_a_gaussian_of_half_the_distance():
    assert_allclose(smoothness_matrix(False)[10, [10, 11, 13, 16]], np.exp([0, -1 / 9, -1, -4]))


def test_equation_8_distances_round_a_contour_wrap():
    assert_allclose(smoothness_matrix(True)[1, [4, 38, 35, 21]], np.exp([-1, -1, -4, -400 / 9]), atol=1e-9)


def test_equation_9_distances_along_the_tube_do_not_wrap():
    assert_allclose(smoothness_matrix(False)[1, [4, 38, 39]], [np.exp(-1), 0, 0], atol=1e-9)


def test_equations_7_to_9_with_the_published_parameters():
    modes, deviations = synthetic_modes(30, 3000.0, PAPER)  # a variance of one for each coordinate
    covariance = (modes[:, 0] * deviations**2 @ modes).reshape(30, 50, 2)  # with x of the first landmark
    assert len(modes) == 2 * 13 * 12
    assert_allclose(covariance[[0, 0, 8, 29, 8], [8, 42, 0, 0, 8], 0], np.exp([-1, -1, -1, -50, -2]), atol=1e-3)
    assert not covariance[..., 1].any()


def test_equation_10_weights_count_squared():
    # Slices ask for 1, 2 and 6 ovals, with weights 1, 1/2 and 1/4: (1 + 2/4 + 6/16) / (1 + 1/4 + 1/16) = 10/7.
    target = CYLINDER + radial(np.cos(2 * ANGLES), (1, 2, 6))
    fitted = shape_model(OVAL, TREFOIL).fit(posed(target), np.outer([1, 0.5, 0.25], np.ones(16)), 3, noise=0)
    assert_allclose(fitted, posed(CYLINDER + 10 / 7 * OVAL), atol=1e-4)


def test_equation_10_for_modes_that_the_weights_couple():
    model = shape_model(OVAL, radial(np.cos(2 * ANGLES), (-1, 0, 1)), deviations=(50.0, 50.0))
    change, weights = radial(np.cos(2 * ANGLES), (1, 2, 6)), np.outer([1, 0.5, 0.25], np.ones(16))
    phi, w = model.modes.reshape(2, -1).T, np.diag(np.repeat(weights, 2))
    k = np.linalg.inv(phi.T @ w.T @ w @ phi) @ phi.T @ w.T @ w
    fitted = model.fit(CYLINDER + change, weights, 3, noise=0)
    assert_allclose((fitted - CYLINDER).ravel(), phi @ k @ change.ravel(), atol=1e-4)


def test_equation_11_the_weight_is_the_gaussian_probability():
    assert worked_profile().certainty[0, 0, 1] == pytest.approx(np.exp(-3 / 2), rel=1e-5)
