"""What is learned from fits to cases that no stage has seen: the shapes' vote, and the quality model."""

from __future__ import annotations

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cache

import numpy as np
from scipy.special import logit

from fastseg.aam.classifier import Classifier
from fastseg.aam.fitting import draw_boundaries
from fastseg.aam.locating import Location, Locator
from fastseg.aam.quality import QualityModel, gather
from fastseg.aam.regressors import Regressors
from fastseg.aam.scan import upright
from fastseg.aam.settings import Settings
from fastseg.aam.training.degradation import spoil
from fastseg.aam.training.training_set import Subject, TrainingSet
from fastseg.core.progress import Stopwatch, tracked_map
from fastseg.core.quality import Calibration, calibrate
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import sample_grid

# These began from values for head CT and hippocampus MR, and were tried on cardiac, abdominal and mouse brain MR.
VOTES = np.array([0.0, 0.5, 1.0, 2.0])
USUAL_VOTE, VOTE_PULL = 0.5, 0.004  # the pull is in Dice for one case, and fades with more
HELD_OUT_SHARE = 0.15
MOST_HELD_OUT = 16
SOUND_SHARE = 0.2
# Where calibration starts from, for a standard deviation of each measure, in the order of `gather`.
PRIOR_WEIGHTS = {
    "global_match": 0.0,
    "match": 0.0,
    "agreement": 0.2,
    "certainty": 0.4,
    "usual_volume": 0.15,
    "steadiness": 0.0,
    "others_match": 0.0,
    "others_agreement": 0.1,
    "others_certainty": 0.1,
    "others_usual_volume": 0.0,
    "others_steadiness": 0.0,
}
PRIOR_PULL = 0.1  # against the errors of one fit in a hundred
TOTAL_MISS = 0.1  # Dice
NEVER_CHECKED = 0.78  # no higher score wants a look, nor one that is close to a structure's usual score:
LEAST_DROP, DOUBTFUL_ERROR = 0.08, 1.5  # it must be lower by this, and its error, 1 - Dice, this many times the usual
DROP_BY_COUNT = 0.035  # among many structures some score low by chance; chosen on mouse brain MR
ENOUGH_CASES, FEW_CASES_DROP = 3, 0.03  # fewer sound cases may all be unusually good; chosen on abdominal MR


def held_out_cases(subjects: Sequence[Subject]) -> set[int]:
    """Cases spread through the set, in pairs where there are many, since neighbours by name are often one patient."""
    cases = max(subject.case for subject in subjects) + 1
    count = int(np.clip(round(HELD_OUT_SHARE * cases), 1, MOST_HELD_OUT))
    run = 2 if count > 3 else 1
    firsts = (np.arange(count // run) + 0.5) * (cases // run) / (count // run)
    return {run * int(first) + step for first in firsts for step in range(run)}


def known_dice(logits: Volume | None, mask: Volume, ignored: Volume | None) -> float:
    """Over the voxels whose label is known."""
    if logits is None:
        return 0.0
    found, true, whole = sample_grid(logits, mask.affine, mask.shape, -1) > 0, mask.array >= 0.5, logits.array > 0
    if ignored is not None:
        true &= sample_grid(ignored, mask.affine, mask.shape, 0) < 0.5
        whole &= sample_grid(ignored, logits.affine, logits.shape, 0) < 0.5
    sizes = np.count_nonzero(whole) * logits.grid.voxel_ml / mask.grid.voxel_ml + true.sum()
    return float(min(2 * (found & true).sum() / max(sizes, 1), 1))


def with_best_vote(classifier: Classifier, locator: Locator, pairs: Sequence[tuple[Subject, Location]]) -> Classifier:
    """Give the fitted shapes the vote that serves best: much where they are good and cases few, none where not."""

    def dice_by_vote(pair: tuple[Subject, Location]) -> list[list[float]]:
        subject, location = pair
        answer, _ = classifier.coarse_logits(subject.scans, locator, location)
        if answer is None:
            return []
        tried = zip(*(replace(classifier, vote=vote).member_logits(answer) for vote in VOTES), strict=True)
        masks = [subject.masks[member] for member in classifier.band.members]
        return [
            [known_dice(logits, mask, subject.ignored) for logits in row]
            for row, mask in zip(tried, masks, strict=True)
            if mask is not None
        ]

    rows = [row for case in parallel_map(dice_by_vote, pairs) for row in case] or [[0.0] * len(VOTES)]
    pull = VOTE_PULL * np.abs(VOTES - USUAL_VOTE) / len({subject.case for subject, _ in pairs})
    return replace(classifier, vote=float(VOTES[(np.mean(rows, axis=0) - pull).argmax()]))


def trial_fits(
    trials: Sequence[tuple[Subject, Locator]],
    regressors: Sequence[Regressors],
    classifiers: Sequence[Classifier],
    settings: Settings,
    count: int,
    seed: int,
) -> tuple[np.ndarray, np.ndarray]:
    """Tables (fits, structures, measures + 1) for sound scans and for spoilt ones. Last is the Dice, or NaN."""

    @cache  # a small set repeats its sound scans
    def trial(job: tuple[int, np.random.Generator | None]) -> np.ndarray:
        (subject, locator), rng = trials[job[0]], job[1]
        images = [scan.volume if rng is None else spoil(scan.volume, deepcopy(rng)) for scan in subject.scans]
        back = subject.scans[0].volume.affine @ np.linalg.inv(images[0].affine)
        scans = [replace(scan, volume=upright(image)) for scan, image in zip(subject.scans, images, strict=True)]
        location = locator.locate(scans[0], [one.overview(locator.overview_mm) for one in scans], settings, Stopwatch())
        logits = draw_boundaries(locator, regressors, classifiers, scans, location)
        dice = [
            np.nan if mask is None else known_dice(one and Volume(one.array, back @ one.affine), mask, subject.ignored)
            for one, mask in zip(logits, subject.masks, strict=True)
        ]
        return np.column_stack(
            [[own.measures for own in gather(locator.locals, location, logits, images[0].grid)], dice]
        )

    rng, sound = np.random.default_rng(seed), max(round(SOUND_SHARE * count), 1)
    order = np.resize(rng.permutation(len(trials)), count).tolist()
    jobs = list(zip(order, [*[None] * sound, *rng.spawn(count - sound)], strict=True))
    tables = np.array(tracked_map(trial, jobs, "Calibrating"))
    return tables[:sound], tables[sound:]


def learn_quality(
    sound: np.ndarray, spoilt: np.ndarray, correlations: Sequence[float], data: TrainingSet
) -> QualityModel:
    """All structures share one curve, which each meets at its own usual measures and Dice."""
    labelled = np.isfinite(sound[..., -1]).any(axis=0)
    sound = sound.copy()
    sound[:, ~labelled, -1] = np.nanmedian(sound[..., -1]) if labelled.any() else NEVER_CHECKED
    usual = np.nanmedian(sound, axis=0)
    offsets = logit(np.clip(usual[:, -1], 0.3, 0.99))
    table = np.vstack([sound, spoilt])
    # Total misses are easy to tell, and would bend the curve away from the middling results where it matters.
    fits, which = np.nonzero(table[..., -1] >= min(TOTAL_MISS, np.nanmedian(table[..., -1])))
    rows, pull = table[fits, which], PRIOR_PULL * np.sqrt(len(fits))
    prior = np.array(list(PRIOR_WEIGHTS.values()))
    *slopes, shift = calibrate(rows[:, :-1] - usual[which, :-1], rows[:, -1], prior, pull, offsets[which]).weights
    calibrations = tuple(Calibration(np.append(slopes, at)) for at in offsets + shift - usual[:, :-1] @ slopes)
    scores = np.array([one.expected_dice(row[:-1]) for one, row in zip(calibrations, usual, strict=True)])
    drop = LEAST_DROP + DROP_BY_COUNT * max(np.log(len(scores) / 3), 0)
    limits = np.minimum(np.minimum(scores - drop, 1 - DOUBTFUL_ERROR * (1 - scores)), NEVER_CHECKED)
    limits -= FEW_CASES_DROP * max(ENOUGH_CASES - len(np.unique(sound[:, 0, 0])), 0)
    model = QualityModel(calibrations, np.maximum(limits, scores / 2), data.usually_cut, 0.0, 0.0, data.hounsfield)
    return with_correlations(model, correlations)


def with_correlations(model: QualityModel, correlations: Sequence[float]) -> QualityModel:
    """From the global matches of out-of-sample fits."""
    low, usual = np.quantile(correlations, [0.05, 0.5]).tolist()
    return replace(model, usual_correlation=usual, low_correlation=min(low, 0.95 * usual))
