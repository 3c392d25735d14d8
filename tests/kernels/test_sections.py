import numpy as np
from scipy import ndimage

from fastseg.kernels.sections import cast_rays, fill_slices


def test_fill_sets_what_row_and_column_enclose():
    mask = np.random.default_rng(0).random((5, 9, 11)) < 0.2
    mask[2] = False
    expected = np.ones_like(mask)
    for axis in (1, 2):
        expected &= mask.cumsum(axis) > 0
        expected &= np.flip(np.flip(mask, axis).cumsum(axis), axis) > 0
    filled, moments = mask.astype(np.uint8), np.empty((5, 3))
    fill_slices(filled, moments)
    np.testing.assert_array_equal(filled, expected)
    np.testing.assert_array_equal(moments, [[layer.sum(), *np.argwhere(layer).sum(axis=0)] for layer in expected])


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
