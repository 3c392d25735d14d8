import numpy as np
import pytest

from fastseg.kernels.doubts import near_zero


@pytest.mark.parametrize("shape", [(6, 7, 5), (9, 8, 1), (0, 0, 0)])
def test_the_voxels_near_zero_match_the_slow_twin(shape):
    field, gains = 3 * np.random.default_rng(0).standard_normal(shape, np.float32), np.float32([0.5, 0.2, 0.1])
    expected = []
    for voxel in np.ndindex(shape):
        before, after = (
            field[tuple(np.clip(voxel + way * np.eye(3, dtype=int), 0, np.array(shape) - 1).T)] for way in (-1, 1)
        )
        gradient = gains * (after - before)
        if abs(field[voxel]) < min(2, 0.8 * np.linalg.norm(gradient)):
            expected.append([*voxel, *gradient])
    np.testing.assert_allclose(
        near_zero(field, gains, np.float32(2), np.float32(0.8)), np.reshape(expected, (-1, 6)), 1e-5
    )
