import numpy as np
import pytest

from fastseg.aam.labelling import settle
from fastseg.core.segmentation import Structure


@pytest.mark.parametrize("side", [9, 110])
def test_rivals_pool_their_odds_and_the_likeliest_wins(side):
    rng, whole = np.random.default_rng(side), (slice(0, side),) * 3
    boxes = [
        tuple(slice(int(low), int(low) + side * 2 // 3) for low in rng.integers(0, side // 3, 3)) for _ in range(4)
    ]
    dense = np.zeros((4, side, side, side), np.float32)
    for own, box in zip(dense, boxes, strict=True):
        own[box] = 0.6 * rng.random(own[box].shape)
    parts = [(box, own[box]) for own, box in zip(dense, boxes, strict=True)]
    segments = settle(parts, [Structure(f"s{k}", k + 1) for k in range(4)], np.zeros((4, 4), bool))
    for k, segment in enumerate(segments):
        assert np.array_equal(segment.within(whole), (dense.argmax(axis=0) == k) & (dense.sum(axis=0) >= 0.5))
