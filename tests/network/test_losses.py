import numpy as np
import pytest
from scipy.special import expit

from fastseg.network.design import design_for
from fastseg.network.losses import DICE_SLACK, Example, overlap_loss


def slow_loss(exclusive, logits, example):
    _, targets, weights = example
    voxels, known = logits[0].size, weights.any(axis=(1, 2, 3))
    if exclusive:
        found = np.exp(logits) / (1 + np.exp(logits).sum(axis=0))
        rest = (1 - targets.sum(axis=0)) * np.log(1 - found[known].sum(axis=0))
        entropy = -(((targets * np.log(found)).sum(axis=0) + rest) * weights.max(axis=0)).sum()
    else:
        found = expit(logits)
        entropy = -((targets * np.log(found) + (1 - targets) * np.log(1 - found)) * weights).sum()
    slack = DICE_SLACK * voxels
    dice = [
        (2 * (w * p * t).sum() + slack) / ((w * (p + t)).sum() + slack)
        for p, t, w in zip(found, targets, weights, strict=True)
    ]
    return entropy / voxels + 1 - np.mean(dice)


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("drawn", [(1, 1, 1), (1, 0, 1)])
def test_the_gradient_matches_finite_differences(exclusive, drawn):
    rng, drawn = np.random.default_rng(0), np.reshape(drawn, (3, 1, 1, 1))
    targets = np.moveaxis(rng.dirichlet(np.ones(4), (4, 5, 3)), 3, 0)[:3] * drawn
    example = Example(None, targets, (rng.random((4, 5, 3)) < 0.7) * drawn * 1.0)
    logits, change = rng.normal(size=(2, *targets.shape))
    after, before = (slow_loss(exclusive, logits + size * change, example) for size in (1e-6, -1e-6))
    assert np.vdot(overlap_loss(exclusive, logits, example), change) == pytest.approx((after - before) / 2e-6, rel=1e-4)


def test_thick_slices_are_filtered_and_pooled_within_their_plane_until_the_voxels_are_cubes():
    design = design_for((16, 32, 48, 64), thickness=4.0)
    assert design.pooling == (1, 1, 2)
    assert design.taps == (9, 9, 9, 9, 27, 27, 27, 27, 27, 27, 9, 9, 1)
