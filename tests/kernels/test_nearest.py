import numpy as np
import pytest

from fastseg.kernels.nearest import LEAF, PointTree


@pytest.mark.parametrize("count", [1, LEAF - 1, LEAF, LEAF + 1, 3 * LEAF, 1000])
@pytest.mark.parametrize("lattice", [False, True])
def test_distances_match_brute_force(count, lattice):
    rng = np.random.default_rng(count)
    points, queries = (rng.normal(size=(3, size)) * [[9], [4], [1]] for size in (count, 300))
    queries[:, :20] += 500
    if lattice:
        points, queries = points.round(), queries.round()
    expected = np.linalg.norm(queries[:, :, None] - points[:, None], axis=0).min(axis=1)
    np.testing.assert_allclose(PointTree(queries).distances_to(PointTree(points)), expected, atol=1e-9)
