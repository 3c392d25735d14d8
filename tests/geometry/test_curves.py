import numpy as np
import pytest
from skimage.graph import MCP_Geometric

from fastseg.geometry.curves import arc_length, frames, resampled, smoothed, unit
from fastseg.geometry.routes import cheapest_routes

TURNS = np.linspace(0, 4 * np.pi, 400)
HELIX = np.column_stack([30 * np.cos(TURNS), 30 * np.sin(TURNS), 10 * TURNS])
TANGENTS = unit(np.column_stack([-30 * np.sin(TURNS), 30 * np.cos(TURNS), 10 + 0 * TURNS]))


def test_resampling_spaces_points_evenly():
    points = resampled(np.array([[0, 0, 0], [1, 0, 0], [1, 5, 0.0]]), 7)
    np.testing.assert_allclose(arc_length(points), np.arange(7))


def test_smoothing_does_not_cut_corners():
    points, tangents = smoothed(HELIX, 8.0, arc_length(HELIX))
    assert np.linalg.norm(points - HELIX, axis=1).max() < 0.3  # a running mean would be 1 mm inside
    assert (tangents * TANGENTS).sum(axis=1).min() > 0.995


def test_frames_do_not_twist():
    u, v = frames(TANGENTS, [1, 0, 0]).transpose(1, 0, 2)
    np.testing.assert_allclose(np.cross(u, v), TANGENTS, atol=1e-9)
    # Against the helix's own normal, such a frame turns by the integral of the torsion.
    outward = np.column_stack([np.cos(TURNS), np.sin(TURNS), 0 * TURNS])
    turned = np.unwrap(np.arctan2((outward * v).sum(axis=1), (outward * u).sum(axis=1)))
    np.testing.assert_allclose(turned, TURNS * 10 / np.hypot(30, 10), atol=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_routes_cost_what_another_search_finds(seed):
    rng = np.random.default_rng(seed)
    costs = np.where(rng.random((7, 9, 8)) < 0.3, np.inf, rng.uniform(0.1, 3, (7, 9, 8))).astype(np.float32)
    spacing, (*sources, target) = (0.7, 1.0, 2.5), rng.permutation(np.argwhere(np.isfinite(costs)))[:3]
    expected = MCP_Geometric(costs.astype(float), sampling=spacing).find_costs(sources)[0]
    np.testing.assert_allclose(cheapest_routes(costs, spacing, sources).totals, expected, rtol=1e-5)
    route = cheapest_routes(costs, spacing, sources, target).to(target)
    steps = np.diff(arc_length(route * spacing)) * np.convolve(costs[tuple(route.T)], [0.5, 0.5], "valid")
    assert steps.sum() == pytest.approx(expected[tuple(target)], rel=1e-5)
