from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from fastseg.aam.detectors import Detectors
from fastseg.aam.geometry import learn_geometry, two_parent_graph
from fastseg.core.volume import Volume
from fastseg.kernels.regression import regress_voxels
from fastseg.kernels.two_parents import solve_two_parents


@pytest.mark.parametrize(("side", "shape"), [(3, (9, 8, 11)), (5, (2, 13, 6))])
def test_detectors_match_the_slow_twin(side, shape):
    rng = np.random.default_rng(0)
    image, templates = rng.standard_normal(shape, np.float32), rng.standard_normal((19, side**3), np.float32)
    templates -= templates.mean(axis=1, keepdims=True)
    templates /= np.linalg.norm(templates, axis=1, keepdims=True)
    found = Detectors(1.0, templates.reshape(-1, side, side, side)).search(Volume(image, np.eye(4)), 1.0, 4)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(image, side // 2), (side,) * 3).reshape(image.size, -1)
    for template, positions, scores in zip(templates, *found, strict=True):
        response = np.array([np.corrcoef(window, template)[0, 1] for window in windows]).reshape(shape)
        peaks = (response == ndimage.maximum_filter(response, 3)) & (response > Detectors.weakest_peak)
        best = np.argsort(-response[peaks])[:4]
        np.testing.assert_allclose(scores[: len(best)], response[peaks][best], atol=1e-4)
        np.testing.assert_allclose(positions[: len(best)], np.argwhere(peaks)[best], atol=0.5001)
        assert np.isneginf(scores[len(best) :]).all()


@pytest.mark.parametrize("seed", range(12))
def test_two_parent_solver_matches_brute_force(seed):
    rng = np.random.default_rng(seed)
    nodes, states = rng.integers(2, 7), 4
    _, arcs, bases = two_parent_graph(rng.random((nodes, 3)))
    unary, pairwise = rng.normal(size=(nodes, states)), rng.normal(size=(len(arcs), states, states))
    unary[rng.integers(nodes), rng.integers(states)] = -np.inf

    def total(choice):
        return unary[range(nodes), choice].sum() + sum(
            pairwise[i, choice[a], choice[b]] for i, (a, b) in enumerate(arcs)
        )

    best = max(product(range(states), repeat=nodes), key=total)
    assert tuple(solve_two_parents(unary, pairwise.copy(), arcs, bases)) == best


def test_geometry_ignores_stronger_decoys_and_reports_a_missing_part():
    rng = np.random.default_rng(1)
    reference = rng.uniform(0, 100, (8, 3))
    geometry = learn_geometry(reference, reference + rng.normal(0, 1, (20, 8, 3)), 1.0)
    positions = np.stack([rng.uniform(-300, 300, (8, 3)), reference + 40], axis=1)
    positions[5, 1] += 200
    assert geometry.match(positions, np.tile([9.0, 7.0], (8, 1))).tolist() == [1, 1, 1, 1, 1, -1, 1, 1]


def test_regressors_match_the_slow_twin():
    rng = np.random.default_rng(2)
    texture, coefficients = rng.random(50, np.float32), rng.random((6, 3), np.float32)
    voxels, offsets, out = np.arange(10, 40, 5, dtype=np.int32), np.array([-7, 0, 2]), np.ones(50, np.float32)
    expected = out.copy()
    expected[voxels] += (coefficients * texture[voxels[:, None] + offsets]).sum(axis=1)
    regress_voxels(texture, voxels, offsets, coefficients, out)
    np.testing.assert_allclose(out, expected, rtol=1e-5)
