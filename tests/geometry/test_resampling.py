import numpy as np
import pytest

from fastseg.core.threads import budget
from fastseg.geometry.resampling import resampling_matrix, separable, separable_in_slabs


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(5, 6, 7), (130, 90, 70)])
def test_separable_products_match_einsum_on_any_thread_count(shape, order):
    array = np.random.default_rng(0).random(shape, np.float32).copy(order)
    matrices = [
        resampling_matrix(size, 0.3, step, int(size / step)) for size, step in zip(shape, (1.7, 0.8, 1.1), strict=True)
    ]
    with budget(1):
        alone = separable(array, matrices)
    with budget(3):
        assert np.array_equal(separable(array, matrices), alone)
    np.testing.assert_allclose(alone, np.einsum("ijk,ai,bj,ck->abc", array, *matrices, optimize=True), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_converting_in_slabs_changes_nothing_in_any_layout(seed):
    rng = np.random.default_rng(seed)
    stored = rng.integers(0, 100, (150, 140, 130), np.int16)
    array = stored[tuple(slice(None, None, step) for step in rng.choice([1, -1], 3))].transpose(rng.permutation(3))
    steps = rng.choice([0.9, 1, 2.6, 4.1], 3)
    matrices = [
        resampling_matrix(size, 0, step, int(size / step)) for size, step in zip(array.shape, steps, strict=True)
    ]
    whole = [np.eye(size) if one is None else one for one, size in zip(matrices, array.shape, strict=True)]
    found = separable_in_slabs(array, matrices, lambda part: np.minimum(part, np.float32(50)))
    expected = np.einsum("ijk,ai,bj,ck->abc", np.minimum(array, 50), *whole, optimize=True)
    assert found.flags.c_contiguous
    assert np.abs(found - expected).max() < 1e-4
