import numpy as np
from scipy import ndimage

from fastseg.geometry.balls import nearest_ball
from fastseg.geometry.sections import Sections, circle
from fastseg.kernels.sections import cast_rays, deepen, fill_holes, sample_mask


def test_holes_are_filled_but_not_the_crease_between_two_vessels():
    y, x = np.ogrid[-20:21, -20:21]
    disc, ring = x**2 + y**2 < 15**2, (x**2 + y**2 < 15**2) & (x**2 + y**2 > 9**2)
    pair = ((x - 7) ** 2 + (y - 7) ** 2 < 100) | ((x + 7) ** 2 + (y + 7) ** 2 < 100)
    masks = np.array([ring, ring & ~((abs(x - y) < 2) & (x > 0)), pair, 0 * ring], np.uint8)
    fill_holes(masks)
    np.testing.assert_array_equal(masks[0], ndimage.binary_fill_holes(ring))
    assert (masks[1] != disc).sum() < 20
    assert (masks[2] != pair).sum() < 8
    assert not masks[3].any()


def test_sampling_is_linear_interpolation():
    rng = np.random.default_rng(0)
    mask, mapping = np.pad(rng.random((6, 7, 8)) < 0.5, 1).view(np.uint8), np.eye(4)
    mapping[:3] += rng.normal(0, 0.2, (3, 4))
    sampled = np.empty((9, 8, 10), np.uint8)
    sample_mask(mask, mapping, sampled)
    expected = ndimage.affine_transform(mask.astype(float), mapping, output_shape=sampled.shape, order=1) >= 0.5
    np.testing.assert_array_equal(sampled, expected)


def test_depth_is_the_euclidean_distance_transform():
    inside = np.pad(np.random.default_rng(0).random((12, 13, 14)) < 0.99, 1)
    squares = np.where(inside, np.float32(np.inf), np.float32(0))
    for stride in np.array(inside.strides):
        deepen(squares.ravel(), np.flatnonzero(inside), stride)
    np.testing.assert_allclose(np.sqrt(squares), ndimage.distance_transform_edt(inside), rtol=1e-6)


def test_the_nearest_ball_is_found_among_all():
    rng = np.random.default_rng(0)
    points = rng.normal(0, 20, (30, 1, 3)) + rng.normal(0, 3, (30, 8, 3))
    centres, radii = rng.normal(0, 20, (50, 3)), rng.uniform(1, 9, 50)
    expected = np.linalg.norm(points[:, :, None] - centres, axis=3) - radii
    nearest, gaps = nearest_ball(points, centres, radii)
    np.testing.assert_array_equal(nearest, expected.argmin(axis=2))
    np.testing.assert_allclose(gaps, expected.min(axis=2))


def test_a_disc_fits_an_outline_and_keeps_out_of_its_spike():
    cosines, sines = circle(64).T
    radii = 3 * cosines + np.sqrt(100 - 9 * sines**2)  # a circle of radius 10, whose centre is 3 from the origin
    spiked = radii + 8 * (abs(np.arange(64) - 20) < 2)
    sections = Sections(np.zeros((2, 3)), np.array([np.eye(3)[:2]] * 2), np.array([radii, spiked]), np.full(2, 0.5))
    np.testing.assert_allclose(sections.inscribed(), 10, atol=0.1)
    np.testing.assert_allclose(sections.opened(np.full(2, 5.0)).radii, [radii, radii], atol=0.5)


def test_rays_stop_where_the_interpolated_mask_falls_below_one_half():
    rng = np.random.default_rng(1)
    z, y, x = np.ogrid[-8:9, -10:11, -12:13]
    mask = ((z / 7.5) ** 2 + (y / 9.5) ** 2 + (x / 11.5) ** 2 < 1).astype(np.uint8)
    origins = np.vstack([rng.uniform(-2, 2, (4, 3)) + np.array([8, 10, 12]), [[0.2, 0.2, 0.2], [-40, 3, 99]]])
    steps = rng.normal(size=(6, 20, 3))
    lengths = np.empty((6, 20))
    cast_rays(mask, origins, steps, lengths)
    counts = np.arange(0, 60, 0.01)
    points = origins[:, None, None] + counts[:, None] * steps[:, :, None]
    values = ndimage.map_coordinates(mask.astype(float), np.moveaxis(points, -1, 0), order=1)
    np.testing.assert_allclose(lengths, counts[(values < 0.5).argmax(axis=2)], atol=0.03)
    assert not lengths[4:].any()
