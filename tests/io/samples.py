"""Small volumes and masks for the tests of files."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.phantoms.dicom import ct_slices, write_slices

SHAPE = (23, 18, 7)


def affine(angles=(0, 0, 0), spacing=(0.8, 1.1, 2.5), tilt=0.0):
    """Axes that run left, back and up before they are turned, as in an axial series."""
    matrix = np.eye(4)
    matrix[:3, :3] = np.diag([-1.0, -1.0, 1.0]) * spacing
    matrix[1, 2] = tilt * spacing[2]
    matrix[:3, :3] = Rotation.from_euler("xyz", angles, degrees=True).as_matrix() @ matrix[:3, :3]
    matrix[:3, 3] = 31.5, -12.25, 140
    return matrix


OBLIQUE = affine((20, -10, 35))
GEOMETRIES = {"axial": affine(), "prone": affine((0, 0, 180)), "oblique": OBLIQUE, "tilted": affine(tilt=0.3)}


def scan(matrix=OBLIQUE, seed=0, shape=SHAPE):
    return Volume(np.random.default_rng(seed).integers(-1000, 2000, shape).astype(np.int16), matrix)


def masks(grid, **arrays):
    """By default a ring with an island in its hole, and a block that overlaps it and touches the grid's edge."""
    if not arrays:
        x, y, z = np.indices(grid.shape)
        radius = np.hypot(x - 11, y - 8.5)
        ring = ((radius < 8) & (radius > 4) | (radius < 1.5)) & (z > 0) & (z < 6)
        arrays = {"Brain Stem": ring, "Gl/Parótida": (x < 6) & (y < 9) & (z >= 4)}
    named = enumerate(arrays.items(), 1)
    return Segmentation(grid, tuple(Segment.from_mask(Structure(name, value), mask) for value, (name, mask) in named))


def series(folder, volume=None, **tags):
    return write_slices(ct_slices(scan() if volume is None else volume, **tags), folder)


def series_with_masks(folder, matrix=OBLIQUE):
    return masks(io.read_image(series(folder, scan(matrix))).grid)


def assert_same(found, expected):
    """The same values at the same places in the patient."""
    found = found.aligned_to(expected.affine[:3, :3])
    np.testing.assert_array_equal(found.array, expected.array)
    np.testing.assert_allclose(found.affine, expected.affine, atol=1e-3)


def assert_same_masks(found, expected):
    assert list(found) == list(expected)
    for name in expected:
        assert_same(found[name], expected[name])


def refusal(function, path, *arguments, **options):
    """The message of the InputError that the call must raise. It is one line, and names the file."""
    with pytest.raises(InputError) as caught:
        function(path, *arguments, **options)
    message = str(caught.value)
    assert "\n" not in message
    assert str(path) in message
    return message.replace(str(path), "")
