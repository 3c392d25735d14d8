"""Training the finder, for a training set on which the parts lose their way."""

from __future__ import annotations

from functools import partial

import numpy as np

from fastseg.aam.finder import Finder
from fastseg.aam.locating import Locator
from fastseg.aam.network_inputs import Inputs
from fastseg.aam.settings import Settings
from fastseg.aam.training.bands import Misfits, assign_slots
from fastseg.aam.training.patches import Patches, patch_shape, source_of
from fastseg.aam.training.training_set import Subject, TrainingSet
from fastseg.core.threads import parallel_map
from fastseg.network.losses import overlap_loss
from fastseg.network.training import train_network

# These were set by judgement, and tried on cardiac MR.
LOST_DICE = 0.5  # a fit is lost if its Dice is under this share of a good fit's
LOST_SHARE = 0.05  # of the cases; a single lost case is more likely a bad label
WIDTHS = (16, 32, 32)
STEPS = 900
PATCH_SIDE = 20


def lost_cases(subjects: list[Subject], misfits: Misfits) -> list[str]:
    """The names of the cases whose out-of-sample fits missed their labels."""
    shares = np.nanmean(misfits.dice / (np.nanquantile(misfits.dice, 0.75, axis=0) + 1e-6), axis=1)
    lost = (shares < LOST_DICE) | (np.nanmax(misfits.dice, axis=1) < LOST_DICE / 2)
    return list(dict.fromkeys(subject.name for subject, is_lost in zip(subjects, lost, strict=True) if is_lost))


def parts_fail(subjects: list[Subject], misfits: Misfits) -> bool:
    return len(lost_cases(subjects, misfits)) > max(LOST_SHARE * len({subject.case for subject in subjects}), 1)


def train_finder(locator: Locator, data: TrainingSet, settings: Settings, seed: int) -> Finder:
    slots, inputs = assign_slots([local.global_body for local in locator.locals]), Inputs(np.full(3, 3.0))
    sources = parallel_map(
        lambda one: source_of(one, range(len(slots)), slots, [v.array for v in one.overviews], one.overviews[0].grid),
        data.subjects,
    )
    steps = min(STEPS, settings.network_steps or STEPS)
    patches = Patches(sources, patch_shape(sources, PATCH_SIDE), inputs, data.normalisations, 0.5, True, anywhere=0.5)
    loss = partial(overlap_loss, False)
    return Finder(slots, inputs, train_network(patches, steps=steps, seed=seed, widths=WIDTHS, light=1, loss=loss))
