import numpy as np
import pytest
from scipy import ndimage

from fastseg.aam.mesh import Mesh, grid_points
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.pieces import label_pieces
from fastseg.geometry.resampling import sample
from fastseg.kernels.simd import LANES
from fastseg.kernels.warp import sample_layers
from fastseg.kernels.warp_gradient import match_gradient, relax

MESH = Mesh(np.array([0.0, 1, 2]), np.array([12.0, 10, 14]), np.array([3, 2, 4], np.int32))


def bent_nodes(seed, size=0.5):
    return MESH.nodes + np.random.default_rng(seed).normal(0, size, MESH.nodes.shape)


def volumes(nodes):
    corners = nodes[MESH.tetrahedra]
    return np.linalg.det(corners[:, 1:] - corners[:, :1]) / 6


def slow_warp(source, target, point):
    """Try every tetrahedron until one holds the point."""
    for corners in MESH.tetrahedra:
        weights = np.linalg.solve(np.vstack([source[corners].T, np.ones(4)]), np.append(point, 1))
        if weights.min() > -1e-9:
            return weights @ target[corners]
    return np.full(3, np.nan)


def test_tetrahedra_fill_the_box():
    assert volumes(MESH.nodes).min() > 0
    assert volumes(MESH.nodes).sum() == pytest.approx(np.prod(MESH.high - MESH.low))


def test_warp_matches_the_slow_twin():
    points, nodes = np.random.default_rng(0).uniform(MESH.low, MESH.high, (60, 3)), bent_nodes(0)
    expected = [slow_warp(MESH.nodes, nodes, point) for point in points]
    np.testing.assert_allclose(MESH.embed(points).warp(nodes), expected, atol=1e-4)


def unwarped_positions(nodes, scan):
    """Each coordinate of the reference is an image that trilinear sampling leaves exact."""
    reference = MESH.grid((5, 4, 3))
    images = grid_points(reference).T.reshape(3, *reference.shape)
    return np.stack([MESH.unwarp(Volume(image, reference.affine), nodes, scan, np.nan) for image in images], axis=-1)


@pytest.mark.parametrize(("slices", "thickness"), [(10, 1.15), (5, 2.7)])
def test_unwarp_matches_the_slow_twin(slices, thickness):
    nodes, scan = bent_nodes(1), Grid((14, 12, slices), np.diag([1.05, 1.1, thickness, 1]))
    expected = [slow_warp(nodes, MESH.nodes, point) for point in grid_points(scan)]
    found = unwarped_positions(nodes, scan).reshape(-1, 3)
    assert 0.2 < np.isnan(found).mean() < 0.8
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_unwarp_survives_wild_nodes():
    nodes = bent_nodes(1)
    nodes[:6, 0] = np.nan, np.inf, -np.inf, 1e30, -1e30, 1e12
    assert np.isfinite(unwarped_positions(nodes, Grid((14, 11, 15), np.eye(4)))[10, 5, 8]).all()


@pytest.mark.parametrize("shape", [(5, 6, 7, 3), (1, 4, 1, 11)])
def test_sampling_layers_of_bytes_matches_sampling_each(shape):
    rng = np.random.default_rng(3)
    layers, points = rng.integers(256, size=shape, dtype=np.uint8), rng.uniform(-1, shape[:3], (500, 3))
    expected = [sample(layer, points, 0) / 2 for layer in np.moveaxis(layers, 3, 0)]
    np.testing.assert_allclose(sample_layers(layers, np.float32(points), np.float32(0.5)), expected, atol=1e-3)


@pytest.mark.parametrize("seed", range(4))
def test_pieces_match_scipy(seed):
    mask = np.random.default_rng(seed).random((9, 1 + 3 * seed, 8)) < 0.35
    (pieces, count), (expected, expected_count) = label_pieces(mask), ndimage.label(mask)
    assert count == expected_count and (pieces == expected).all()


@pytest.mark.parametrize("shape", [(5, 6, 7), (1, 4, 1)])
def test_sampling_matches_scipy(shape):
    rng = np.random.default_rng(2)
    image, points = rng.random(shape, np.float32), rng.uniform(-1, shape, (500, 3))
    inside = ((points >= -0.5) & (points <= np.array(shape) - 0.5)).all(axis=1)
    expected = np.where(inside, ndimage.map_coordinates(image, points.T, order=1, mode="nearest"), np.nan)
    np.testing.assert_allclose(sample(image, points), expected, atol=1e-5)
    assert np.isnan(sample(image, [[np.nan, 0, 0], [0, np.inf, 0]])).all()


@pytest.mark.parametrize("seed", range(5))
def test_no_step_folds_the_mesh(seed):
    step = bent_nodes(seed, 4) - MESH.nodes
    assert volumes(MESH.nodes + step).min() < 0
    moved = MESH.move(MESH.nodes, step)
    assert volumes(moved).min() > 0.1 * volumes(MESH.nodes).min()
    assert np.abs(moved - MESH.nodes).mean() > 0.1
    np.testing.assert_allclose(MESH.move(MESH.nodes, step / 50), MESH.nodes + step / 50, atol=1e-5)


def test_match_gradient_matches_finite_differences():
    rng = np.random.default_rng(3)
    planes = rng.random((2, 16, 14, 18), np.float32)
    embedding, nodes = MESH.embed(rng.uniform(MESH.low, MESH.high, (200, 3))), bent_nodes(3, 0.2) + 1
    target = rng.random((2, 200), np.float32)

    def values(points):
        return np.array([ndimage.map_coordinates(plane.astype(float), points.T, order=1) for plane in planes])

    points = embedding.warp(nodes)
    exact = points.astype(float)
    slopes = np.stack([(values(exact + 1e-7 * axis) - values(exact)) / 1e-7 for axis in np.eye(3)], axis=-1)
    terms = np.einsum("pna,pnb->nab", np.dstack([values(exact) - target, slopes]), slopes).reshape(-1, 12)
    expected, found = np.zeros((len(nodes), 12)), np.zeros((len(nodes), LANES), np.float32)
    np.add.at(expected, embedding.corners, embedding.weights[..., None] * terms[:, None])
    match_gradient(planes, points, *embedding, target, found)
    np.testing.assert_allclose(found[:, :12], expected, atol=1e-3)


def test_relax_solves_the_membrane_system():
    rng, count = np.random.default_rng(4), 9
    gradient, bent = rng.normal(size=(2, count, 3))
    roots = rng.normal(size=(count, 3, 3))
    curvature = roots @ roots.transpose(0, 2, 1) + np.eye(3)
    links = (np.arange(count)[:, None] + [-3, -2, -1, 1, 2, 3]) % count
    laplacian = np.kron(6 * np.eye(count) - np.eye(count)[links].sum(axis=1), 0.5 * np.eye(3))
    blocks = np.einsum("nab,nm->namb", curvature, np.eye(count)).reshape(3 * count, -1)
    expected = np.linalg.solve(blocks + laplacian, -gradient.ravel() - laplacian @ bent.ravel())
    found = relax(gradient, curvature, bent, links, np.full((count, 6), 0.5), 200)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-8)
