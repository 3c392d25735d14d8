"""Filling polygons, against a slow and obvious twin."""

import numpy as np
import pytest

from fastseg.geometry import polygons


def winding_number(polygon, shape):
    """By adding up the angles that the edges subtend at each pixel."""
    rays = (polygon @ [1, 1j])[:, None, None] - np.tensordot([1, 1j], np.indices(shape), 1)
    return np.rint(np.angle(np.roll(rays, -1, axis=0) / rays).sum(axis=0) / (2 * np.pi)).astype(int)


def whole(filled, shape):
    mask, (x, y) = filled
    return np.pad(mask, [(x, shape[0] - x - mask.shape[0]), (y, shape[1] - y - mask.shape[1])])


@pytest.mark.parametrize("seed", range(5))
def test_tangled_polygons_that_leave_the_image(seed):
    shape, tangles = (17, 13), np.random.default_rng(seed).uniform(-4, 20, (3, 9, 2))
    turns = np.stack([winding_number(polygon, shape) for polygon in tangles], axis=-1)
    np.testing.assert_array_equal(polygons.fill_stack(tangles, shape), turns > 0)
    np.testing.assert_array_equal(whole(polygons.fill(list(tangles), shape), shape), turns.sum(axis=-1) % 2)


@pytest.mark.parametrize("seed", range(8))
def test_traced_outlines_fill_to_the_mask_with_holes_or_with_keyholes(seed):
    mask = np.random.default_rng(seed).random((24, 20)) < 0.5 + seed / 20
    (traced,) = polygons.trace([mask])
    keyholed = polygons.with_keyholes(traced)
    for outlines in (traced, keyholed):
        np.testing.assert_array_equal(whole(polygons.fill_nested(outlines, mask.shape), mask.shape), mask)
    # A reader that knows nothing of holes, and joins all contours, gets the mask too.
    np.testing.assert_array_equal(np.any([winding_number(one, mask.shape) for one in keyholed], axis=0), mask)
