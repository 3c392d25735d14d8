"""The kernels that follow a tube, and paint one, against slow and obvious twins."""

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from fastseg.core.volume import Grid, Volume
from fastseg.geometry.curves import frames
from fastseg.geometry.sweep import Sweep, enclosed, for_sampling
from fastseg.kernels.coarse import corner_means
from fastseg.kernels.flood import pieces_at
from fastseg.kernels.painting import paint_ellipsoids


def random_grid(seed, shape=(30, 28, 26)):
    """Turned, perhaps mirrored, and centred on the origin."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.random(random_state=seed).as_matrix() * [1.5, 1.7, 2 * (-1) ** seed]
    affine[:3, 3] = -affine[:3, :3] @ np.divide(shape, 2)
    return Grid(shape, affine)


def half_ring(radius=14.0, count=60):
    angles = np.linspace(0, np.pi, count)
    outwards = np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    return Sweep(radius * outwards, frames(np.cross([0, 0, 1], outwards)))


def from_half_ring(grid, radius=14.0):
    """Each voxel's distance from the ring; infinite on the other half."""
    x, y, z = np.moveaxis(grid.to_patient(np.moveaxis(np.indices(grid.shape), 0, 3)), 3, 0)
    return np.where(y > 1e-6, np.hypot(np.hypot(x, y) - radius, z), np.inf)


@pytest.mark.parametrize(("seed", "dtype"), [(0, np.int16), (1, np.float64)])
def test_planes_hold_trilinear_values_for_any_memory_order(seed, dtype):
    grid, sweep = random_grid(seed), half_ring(count=5)
    array = np.random.default_rng(seed).integers(0, 999, grid.shape).astype(dtype, order="F")[::-1]
    places = np.indices((40, 40))[::-1].reshape(2, -1).T - 19.5
    voxels = grid.to_voxels(sweep.to_patient(np.tile(places, (5, 1, 1))))
    wanted = ndimage.map_coordinates(array.astype(float), np.moveaxis(voxels, 2, 0), order=1, mode="nearest")
    assert np.allclose(sweep.sample(for_sampling(Volume(array, grid.affine)), 40, 1).reshape(5, -1), wanted, atol=0.05)


def test_wide_pixels_are_the_mean_of_four_samples():
    grid, sweep = random_grid(0), half_ring(count=3)
    image = Volume(np.random.default_rng(0).random(grid.shape, np.float32), grid.affine)
    fine = [Sweep(sweep.to_patient(np.full((3, 1, 2), [x, y]))[:, 0], sweep.axes) for x in (-2, 2) for y in (-2, 2)]
    wanted = np.mean([one.sample(image, 33, 1)[:, ::8, ::8] for one in fine], axis=0)
    assert np.allclose(sweep.sample(image, 5, 8), wanted, atol=1e-4)


@pytest.mark.parametrize("seed", range(4))
def test_rings_enclose_a_bent_tube(seed):
    grid, angles = random_grid(seed), np.arange(80) * np.pi / 40
    rings = half_ring().to_patient(np.tile(6 * np.column_stack([np.cos(angles), np.sin(angles)]), (60, 1, 1)))
    distances = from_half_ring(grid)
    assert np.array_equal(enclosed(rings, grid)[abs(distances - 6) > 0.05], (distances < 6)[abs(distances - 6) > 0.05])


@pytest.mark.parametrize("seed", range(2))
def test_the_voxels_between_planes_know_their_places(seed):
    grid, sweep = random_grid(seed), half_ring()
    voxels, places = sweep.voxels(grid, np.full(60, 6.0))
    distances = from_half_ring(grid).ravel()
    assert set(np.flatnonzero(distances < 5.95)) <= set(voxels) <= set(np.flatnonzero(distances < 6.05))
    points = sweep.at(places[:, 0]).to_patient(places[:, None, :0:-1])[:, 0]
    assert np.allclose(points, grid.to_patient(np.transpose(np.unravel_index(voxels, grid.shape))), atol=0.02)


def test_corner_means_are_means_of_eight_voxels():
    random = np.random.default_rng(0)
    image, pairs = random.integers(0, 99, (9, 9, 9)).astype(np.int16), random.integers(0, 9, (3, 4, 2))
    wanted = image[np.ix_(*pairs.reshape(3, 8))].reshape(4, 2, 4, 2, 4, 2).mean(axis=(1, 3, 5))
    assert np.allclose(corner_means(image, *pairs), wanted)


def test_the_piece_at_a_seed_is_kept_with_its_rim():
    pictures = np.random.default_rng(0).random((6, 12, 14), np.float32)
    pictures[:, 5, 7] = 1
    for picture, kept in zip(pictures, pieces_at(pictures, np.tile([5, 7], (6, 1)), 0.45), strict=True):
        labels = ndimage.label(picture > 0.45)[0]
        assert np.array_equal(kept, picture * ndimage.binary_dilation(labels == labels[5, 7]))


def test_an_ellipsoid_is_painted_where_its_equation_says():
    image, spacing, centre = np.zeros((30, 30, 20), np.float32), np.array([1.0, 1, 2]), np.array([4.0, 15, 20])
    axes = np.array([[11.0], [7], [5]]) * Rotation.random(random_state=0).as_matrix()
    paint_ellipsoids(image, centre[None], axes[None], 10.0, spacing, np.zeros((3, 30, 3)))
    offsets = np.moveaxis(np.indices(image.shape), 0, 3) * spacing - centre
    assert np.array_equal(image > 5, np.linalg.norm(offsets @ np.linalg.inv(axes), axis=3) < 1)
