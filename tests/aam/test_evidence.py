import numpy as np
import pytest

from fastseg.aam.evidence import PRIOR_WEIGHTS, gather, learn_trust
from fastseg.aam.search import Match
from fastseg.aam.training.degradation import spoil
from fastseg.core.volume import Volume


def table(dice, rng):
    """Fits whose measures all follow their Dice."""
    return np.column_stack([dice[:, None] + rng.normal(0, 0.01, (len(dice), len(PRIOR_WEIGHTS))), dice])


@pytest.mark.parametrize(("usual", "lowest", "highest"), [(0.97, 0.8, 0.8), (0.86, 0.745, 0.795), (0.7, 0.74, 0.74)])
def test_the_hardest_structure_sets_the_score_that_wants_a_look(usual, lowest, highest):
    rng = np.random.default_rng(0)
    sound = [table(rng.normal(dice, 0.005, 80), rng) for dice in (0.97, usual)]
    spoilt = [table(rng.uniform(0.2, dice, 320), rng) for dice in (0.97, usual)]
    assert lowest <= learn_trust(sound, spoilt, [0.9], hounsfield=True).check_below <= highest


def test_a_lost_structure_counts_against_the_others(aam_model, head_case):
    engine, grid = aam_model.engine, head_case.image.grid
    location, (jaw, stem), *_ = aam_model.segment(head_case.image).fit.state
    lost = Volume(np.full(stem.shape, -8, np.float32), stem.affine)
    before, after = (gather(engine.locator.locals, location, [jaw, other], grid)[0].measures for other in (stem, lost))
    assert (before[:6] == after[:6]).all()
    assert engine.trust.calibrations[0].expected_dice(after) < engine.trust.calibrations[0].expected_dice(before)


def test_a_close_match_of_a_third_beats_a_loose_match_of_everything():
    rng = np.random.default_rng(0)

    def match(share, noise):
        seen = np.arange(3000) < 3000 * share
        model, residual = rng.normal(0, 1, 3000) * seen, rng.normal(0, noise, 3000) * seen
        return Match(None, 0.0, model + residual, residual, seen)

    assert match(1, 0.3).support > match(1 / 3, 0.3).support > match(1, 1.1).support > match(0.05, 0.3).support


@pytest.mark.parametrize("seed", range(24))
def test_spoiling_changes_a_copy_and_keeps_it_finite(seed):
    image = Volume(np.random.default_rng(0).normal(0, 300, (20, 24, 16)).astype(np.float32), np.eye(4))
    kept, spoilt = image.array.copy(), spoil(image, np.random.default_rng(seed))
    assert (spoilt.shape, spoilt.array.dtype) == (image.shape, np.float32)
    assert np.isfinite(spoilt.array).all()
    assert (image.array == kept).all()
    assert (spoilt.array != kept).any() or (spoilt.affine != image.affine).any()
