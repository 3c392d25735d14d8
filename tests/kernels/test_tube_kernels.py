from itertools import product

import numpy as np
import pytest
from scipy import ndimage

from fastseg.asm.contours import equidistant, outline_of, signed_areas
from fastseg.asm.neighbour_tree import build_tree
from fastseg.geometry.polygons import fill_stack
from fastseg.kernels.cyclic_path import cheapest_cycles
from fastseg.kernels.profiles import sample_lines, smooth_and_thin


@pytest.mark.parametrize(("examples", "dimensions", "k"), [(9000, 7, 80), (513, 3, 1), (40, 5, 80), (1500, 9, 700)])
def test_votes_are_those_of_a_full_search(examples, dimensions, k):
    random = np.random.default_rng(examples)
    points = (random.normal(size=(examples, dimensions)) * np.arange(1, dimensions + 1)).astype(np.float32)
    true = random.random(examples) < 0.3
    queries = np.vstack([points[:20], random.normal(0, 6, (100, dimensions))])
    nearest = np.argsort(((queries[:, None] - points) ** 2).sum(axis=2), axis=1)[:, :k]
    assert np.array_equal(build_tree(points, true).votes(queries, k), true[nearest].sum(axis=1))


def test_tied_neighbours_give_exactly_k_votes():
    points = np.random.default_rng(0).integers(0, 2, (5000, 3)).astype(np.float32)
    queries = np.array([[0, 0, 0], [0.5, 0.5, 0.5], [np.nan, 1e30, 0]])
    with np.errstate(all="ignore"):
        assert build_tree(points, np.ones(5000, bool)).votes(queries, 80).tolist() == [80, 80, 80]


@pytest.mark.parametrize("seed", range(5))
def test_the_cycle_is_the_cheapest_of_all(seed):
    costs = np.random.default_rng(seed).random((2, 5, 4)).astype(np.float32)
    penalties = np.array([0, 0.1, 0.4], np.float32)

    def total(table, path):
        jumps = np.abs(path - np.roll(path, 1))
        return table[np.arange(5), path].sum() + np.append(penalties, np.inf)[jumps].sum()

    for table, path in zip(costs, cheapest_cycles(costs, penalties), strict=True):
        assert total(table, path) == pytest.approx(min(total(table, p) for p in product(range(4), repeat=5)))


def test_samples_are_bilinear_and_edges_repeat():
    random = np.random.default_rng(0)
    planes, slices = random.random((3, 9, 12), np.float32), np.array([2, 0])
    centres, steps = random.uniform(-3, 14, (2, 20, 2)), random.normal(size=(2, 20, 2))
    x, y = np.moveaxis(centres[:, :, None] + steps[:, :, None] * (np.arange(6) - 2.5)[:, None], 3, 0)
    wanted = ndimage.map_coordinates(planes, [slices[:, None, None] + 0 * x, y, x], order=1, mode="nearest")
    assert np.allclose(sample_lines(planes, slices, centres, steps, 6), wanted, atol=1e-5)


@pytest.mark.parametrize("shape", [(2, 11, 14), (1, 1, 2)])
def test_smoothing_matches_scipy(shape):
    random = np.random.default_rng(0)
    planes, taps = random.random(shape, np.float32), random.random((2, 5), np.float32)
    wanted = ndimage.correlate(planes, np.outer(taps[1], taps[0])[None], mode="nearest")
    assert np.allclose(smooth_and_thin(planes, taps, 3, 2), wanted[:, ::2, ::3], atol=1e-5)


@pytest.mark.parametrize("seed", range(8))
def test_an_outline_encloses_the_largest_piece_with_its_holes(seed):
    mask = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(30, 26)), 1 + seed % 2) > 0
    pieces, _ = ndimage.label(ndimage.binary_fill_holes(mask), np.ones((3, 3)))
    wanted = pieces == np.bincount(pieces[pieces > 0]).argmax()
    assert np.array_equal(fill_stack(outline_of(mask)[None], (30, 26))[..., 0], wanted)


def test_landmarks_are_equidistant_and_start_behind_the_centre_of_mass():
    landmarks = equidistant(np.array([[[6, 2], [0, 2], [0, 0], [1, 0], [6, 0]]]), 16)[0]
    assert np.allclose(landmarks[0], [3, 0])
    assert np.allclose(np.linalg.norm(landmarks - np.roll(landmarks, 1, axis=0), axis=1), 1)
    assert signed_areas(landmarks) == pytest.approx(12)
