"""Section 3: training the whole pipeline from images and masks."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from fastseg.aam.corrector import Corrector
from fastseg.aam.evidence import learn_trust
from fastseg.aam.locating import Location, Locator
from fastseg.aam.regressors import Regressors, train_regressors
from fastseg.aam.schema import AamModel
from fastseg.aam.settings import Settings
from fastseg.aam.training.locator import Correspondence, restricted, train_locator
from fastseg.aam.training.network import train_correctors
from fastseg.aam.training.symmetry import mirror_partners
from fastseg.aam.training.training_set import Subject, TrainingSet, prepare
from fastseg.aam.training.trials import trial_fits
from fastseg.core.progress import Stopwatch, track
from fastseg.core.segmentation import Case, Structure
from fastseg.core.threads import parallel_map


def with_mirror_images(data: TrainingSet, structures: Sequence[Structure]) -> tuple[TrainingSet, str]:
    """The training set, doubled if it is symmetric, and a note that says which."""
    partners = mirror_partners(data)
    if partners is None:
        return data, "not mirrored: the training set is not symmetric"
    swaps = "".join(f"; {structures[a].name} swaps with {structures[b].name}" for a, b in enumerate(partners) if a < b)
    doubled = [*data.subjects, *(subject.mirrored(partners) for subject in data.subjects)]
    overlapping = data.overlapping | data.overlapping[np.ix_(partners, partners)]
    return data._replace(subjects=doubled, overlapping=overlapping), f"mirrored: the training set is symmetric{swaps}"


def strangers(
    locator: Locator, correspondences: list[Correspondence], subjects: Sequence[Subject], settings: Settings
) -> list[Locator]:
    """For each subject, a locator whose appearance models have seen neither it nor its mirror image."""
    cases = max(subject.case for subject in subjects) + 1
    # Neighbours by name often come from one patient, so folds are runs of cases.
    folds = np.array([subject.case * settings.folds // cases for subject in subjects])
    locators = {fold: restricted(locator, correspondences, folds != fold, settings.modes) for fold in set(folds)}
    return [locators[fold] for fold in folds]


def train(cases: Sequence[Case], structures: Sequence[Structure], settings: Settings, *, seed: int) -> AamModel:
    data, notes = prepare(cases, structures, settings), []
    if settings.mirror == "auto":
        data, note = with_mirror_images(data, structures)
        notes.append(note)
    subjects = data.subjects
    locator, correspondences = train_locator(data, settings)
    unseen = strangers(locator, correspondences, subjects, settings)
    locations: list[Location] = parallel_map(
        lambda i: unseen[i].locate(subjects[i].scan, subjects[i].overview, settings, Stopwatch()), range(len(subjects))
    )
    regressors: tuple[Regressors, ...] = ()
    correctors: tuple[Corrector, ...] = ()
    if settings.last_stage == "network":
        correctors = train_correctors(locator.locals, data, locations, settings, seed)
    else:
        regressors = tuple(
            train_regressors(
                local, [(x.fits[k], s.masks[k]) for x, s in zip(locations, subjects, strict=True)], settings.ridge
            )
            for k, local in enumerate(track(locator.locals, "Training regressors"))
        )
    sound, spoilt = trial_fits(subjects, unseen, regressors, correctors, settings, seed)
    trust = learn_trust(sound, spoilt, [location.correlation for location in locations], data.hounsfield)
    modality = "ct" if data.tone.ct else "mr"
    return AamModel(
        settings,
        tuple(structures),
        modality,
        data.sizes.voxel,
        tuple(notes),
        locator,
        regressors,
        correctors,
        data.overlapping,
        trust,
    )
