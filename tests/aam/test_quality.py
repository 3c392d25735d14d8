from types import SimpleNamespace

import numpy as np
import pytest

from fastseg.aam.quality import MEASURES, gather
from fastseg.aam.search import Match
from fastseg.aam.training.calibration import learn_quality
from fastseg.aam.training.degradation import spoil
from fastseg.core.volume import Volume


def table(dice, rng):
    """Fits (fits, structures) whose measures all follow their Dice."""
    return np.dstack([dice[..., None] + rng.normal(0, 0.01, (*dice.shape, MEASURES)), dice])


def test_each_structure_has_its_own_limit_so_that_a_hard_one_does_not_always_want_a_look():
    rng, usual = np.random.default_rng(0), np.array([0.97, 0.84, 0.62])
    sound, spoilt = table(rng.normal(usual, 0.005, (40, 3)), rng), table(rng.uniform(0.2, usual, (160, 3)), rng)
    model = learn_quality(sound, spoilt, [0.9], SimpleNamespace(usually_cut=np.zeros((3, 3, 2), bool), hounsfield=True))

    def flagged(fits):
        scores = [
            [one.expected_dice(row[:-1]) for one, row in zip(model.calibrations, fit, strict=True)] for fit in fits
        ]
        return np.array(scores) < model.check_below

    assert not flagged(sound).any()
    assert flagged(spoilt)[spoilt[..., -1] < [0.6, 0.6, 0.35]].all()


def test_a_lost_structure_counts_against_the_others(aam_model, head_case):
    engine, grid = aam_model.engine, head_case.image.grid
    trace = aam_model.segment(head_case.image).fit.state
    jaw, stem = trace.logits
    lost = Volume(np.full(stem.shape, -8, np.float32), stem.affine)
    before, after = (
        gather(engine.locator.locals, trace.location, [jaw, one], grid)[0].measures for one in (stem, lost)
    )
    assert (before[:6] == after[:6]).all()
    assert engine.quality.calibrations[0].expected_dice(after) < engine.quality.calibrations[0].expected_dice(before)


def test_a_close_match_of_a_third_beats_a_loose_match_of_everything():
    rng = np.random.default_rng(0)

    def match(share, noise):
        seen = np.arange(3000) < 3000 * share
        model, residual = rng.normal(0, 1, 3000) * seen, rng.normal(0, noise, 3000) * seen
        return Match(None, model + residual, residual, seen)

    assert match(1, 0.3).support > match(1 / 3, 0.3).support > match(1, 1.1).support > match(0.05, 0.3).support


@pytest.mark.parametrize("seed", range(24))
def test_spoiling_changes_a_copy_and_keeps_it_finite(seed):
    image = Volume(np.random.default_rng(0).normal(0, 300, (20, 24, 16)).astype(np.float32), np.eye(4))
    kept, spoilt = image.array.copy(), spoil(image, np.random.default_rng(seed))
    assert (spoilt.shape, spoilt.array.dtype) == (image.shape, np.float32)
    assert np.isfinite(spoilt.array).all()
    assert (image.array == kept).all()
    assert (spoilt.array != kept).any() or (spoilt.affine != image.affine).any()
