import numpy as np
import pytest

from fastseg.core.threads import budget
from fastseg.geometry.resampling import resampling_matrix, separable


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
