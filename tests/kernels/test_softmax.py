import numpy as np
import pytest

from fastseg.core.logistic import logistic, softmax


@pytest.mark.parametrize("shape", [(1, 1), (3, 2500), (11, 4, 5, 6)])
def test_softmax_matches_the_formula(shape):
    logits = np.random.default_rng(0).uniform(-20, 30, shape).astype(np.float32)
    odds = np.exp(logits.astype(np.float64))
    np.testing.assert_allclose(softmax(logits), odds / (1 + odds.sum(axis=0)), rtol=1e-5)


def test_the_logistic_keeps_its_ends_its_middle_and_any_shape():
    np.testing.assert_allclose(logistic(np.array([-np.inf, -1e30, 1e30, np.inf])), [0, 0, 1, 1], atol=1e-7)
    assert logistic(np.float64(0)) == 0.5
    assert logistic(np.zeros((0, 0, 0))).shape == (0, 0, 0)
