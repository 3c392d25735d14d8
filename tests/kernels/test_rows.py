import numpy as np

from fastseg.kernels.rows import combine_rows


def test_combined_rows_match_a_matrix_product_and_leave_the_others_alone():
    rng = np.random.default_rng(0)
    matrix, planes = rng.random((7, 9), np.float32) * (rng.random((7, 9)) < 0.3), rng.random((3, 9, 37), np.float32)
    out = np.full((3, 7, 37), -1, np.float32)
    combine_rows(matrix, planes, 2, 6, out)
    np.testing.assert_allclose(out[:, 2:6], matrix[2:6] @ planes, rtol=1e-5)
    assert (out[:, [0, 1, 6]] == -1).all()
