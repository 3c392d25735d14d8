"""Section 3: training the whole pipeline from images and masks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from fastseg.aam.classifier import Classifier
from fastseg.aam.finder import Finder
from fastseg.aam.locating import Location, Locator
from fastseg.aam.quality import QualityModel
from fastseg.aam.regressors import Regressors
from fastseg.aam.schema import AamModel
from fastseg.aam.settings import Settings
from fastseg.aam.training import calibration
from fastseg.aam.training.bands import Misfits, measure_misfits, plan_bands
from fastseg.aam.training.classifier import LEARNING_RATE, ClassifierTraining, gather_sources, untrained_classifier
from fastseg.aam.training.finder import lost_cases, parts_fail, train_finder
from fastseg.aam.training.locator import train_locator
from fastseg.aam.training.regressors import train_regressors
from fastseg.aam.training.surface import train_surface
from fastseg.aam.training.symmetry import with_mirror_images
from fastseg.aam.training.training_set import Subject, TrainingSet, prepare
from fastseg.core.progress import Stopwatch, track, tracked_map
from fastseg.core.segmentation import Case, Structure

SHARING_BANDS = 3  # up to so many networks share the steps; beyond that each keeps its third
PAUSE_SHARE = 0.6  # of the steps come before calibration, and leave its cases out
CALIBRATION_VOXELS = 30e6  # bounds the time of calibration; locating one scan costs about as much as
LOCATING_VOXELS = 200e3  # so many voxels of a network
FURTHER_SHARE, FURTHER_RATE = 0.2, 0.5  # of the steps and of the rate, in going on from a model


class _Located(NamedTuple):
    """A locator, and what it makes of each subject when its appearance models have not seen that subject."""

    locator: Locator
    held_out: list[Locator]
    pairs: list[tuple[Subject, Location]]
    misfits: Misfits

    @property
    def correlations(self) -> list[float]:
        return [location.correlation for _, location in self.pairs]


def _located(locator: Locator, held_out: list[Locator], subjects: list[Subject], settings: Settings) -> _Located:
    def locate(index: int) -> Location:
        subject = subjects[index]
        location = held_out[index].locate(subject.scans[0], subject.overviews, settings, Stopwatch())
        if settings.last_stage == "regressors":
            return location
        return location._replace(fits=[fit._replace(plane=None) for fit in location.fits])  # only regressors read them

    locations = tracked_map(locate, range(len(subjects)), "Fitting the cases")
    misfits = measure_misfits(locator.locals, subjects, locations)
    return _Located(locator, held_out, list(zip(subjects, locations, strict=True)), misfits)


def _with_finder(locators: list[Locator], finder: Finder | None) -> list[Locator]:
    return [replace(locator, finder=finder) for locator in locators]


def _learn_to_locate(data: TrainingSet, settings: Settings, seed: int, earlier: AamModel | None) -> _Located:
    locator, held_out = train_locator(data, settings)
    if earlier:
        locator, *held_out = _with_finder([locator, *held_out], earlier.locator.finder)
    located = _located(locator, held_out, data.subjects, settings)
    if settings.last_stage == "network" and parts_fail(data.subjects, located.misfits):
        locator, *held_out = _with_finder([locator, *held_out], train_finder(locator, data, settings, seed))
        rival = _located(locator, held_out, data.subjects, settings)
        return min(located, rival, key=lambda one: len(lost_cases(data.subjects, one.misfits)))
    return located


def _learn_regressors(
    located: _Located, data: TrainingSet, settings: Settings, seed: int
) -> tuple[tuple[Regressors, ...], QualityModel]:
    regressors = tuple(
        train_regressors(local, [(at.fits[k], subject.masks[k]) for subject, at in located.pairs], settings.ridge)
        for k, local in enumerate(track(located.locator.locals, "Training regressors"))
    )
    trials = list(zip(data.subjects, located.held_out, strict=True))
    tables = calibration.trial_fits(trials, regressors, (), settings, settings.calibration_fits, seed)
    return regressors, calibration.learn_quality(*tables, located.correlations, data)


def _trainings(
    classifiers: Sequence[Classifier], located: _Located, data: TrainingSet, settings: Settings, share: float, seed: int
) -> list[ClassifierTraining]:
    sources = gather_sources(classifiers, located.held_out, located.pairs, seed)
    share /= min(len(classifiers), SHARING_BANDS)
    return [ClassifierTraining(*pair, data, settings, share, seed) for pair in zip(classifiers, sources, strict=True)]


def _finished(
    training: ClassifierTraining, before: Classifier, located: _Located, data: TrainingSet, seed: int
) -> Classifier:
    classifier = training.finish(before.vote)
    return replace(
        classifier, surface=train_surface(classifier, located.locator, located.pairs, data.sizes.voxel, seed)
    )


def _learn_classifiers(
    located: _Located, data: TrainingSet, settings: Settings, seed: int
) -> tuple[tuple[Classifier, ...], QualityModel]:
    """Part of the way, the networks are tried on cases kept from them; then they learn from those too."""
    bands = plan_bands(located.locator.locals, data, located.misfits, settings.network_voxels)
    untrained = [untrained_classifier(band, data, located.misfits, settings, seed) for band in bands]
    trainings = _trainings(untrained, located, data, settings, 1, seed)
    cases = calibration.held_out_cases(data.subjects)
    kept = [index for index, subject in enumerate(data.subjects) if subject.case in cases]
    pairs = [located.pairs[index] for index in kept[: len(cases)]]
    paused = [calibration.with_best_vote(one.pause_at(PAUSE_SHARE, cases), located.locator, pairs) for one in trainings]
    count = min(settings.calibration_fits, CALIBRATION_VOXELS / (LOCATING_VOXELS + sum(t.voxels for t in trainings)))
    trials = [(data.subjects[index], located.held_out[index]) for index in kept]
    tables = calibration.trial_fits(trials, (), paused, settings, max(int(count), 8), seed)
    classifiers = tuple(_finished(*pair, located, data, seed) for pair in zip(trainings, paused, strict=True))
    return classifiers, calibration.learn_quality(*tables, located.correlations, data)


def _go_on(
    earlier: AamModel, located: _Located, data: TrainingSet, settings: Settings, seed: int
) -> tuple[tuple[Classifier, ...], QualityModel]:
    """The earlier calibration stays, since there is no telling which cases the earlier networks have not seen."""
    trainings = _trainings(earlier.classifiers, located, data, settings, FURTHER_SHARE, seed + 1)
    for training in trainings:
        training.restart(FURTHER_RATE * LEARNING_RATE)
    classifiers = tuple(_finished(one, one.classifier, located, data, seed) for one in trainings)
    quality = replace(earlier.quality, usually_cut=data.usually_cut)
    if located.locator is not earlier.locator:
        quality = calibration.with_correlations(quality, located.correlations)
    return classifiers, quality


def train(
    cases: Sequence[Case], structures: Sequence[Structure], settings: Settings, seed: int, earlier: AamModel | None
) -> AamModel:
    """An `earlier` model lends its networks, and its locator too unless the cases have more than doubled."""
    data, notes = prepare(cases, structures, settings), []
    # A template has no modes for mirror images to enrich, and they would blur any handedness of its many borders.
    if settings.mirror == "auto" and not settings.uses_template(len(structures)):
        data, note = with_mirror_images(data, structures)
        notes.append(note)
    if earlier and not (earlier.classifiers and settings.last_stage == "network"):
        earlier = None
    if earlier:
        data = data._replace(normalisations=earlier.locator.normalisations)
    if earlier and 2 * len(earlier.locator.poses) >= len(data.subjects):
        subjects = [subject.with_overview(earlier.locator.overview_mm) for subject in data.subjects]
        located = _located(earlier.locator, [earlier.locator] * len(subjects), subjects, settings)
    else:
        located = _learn_to_locate(data, settings, seed, earlier)
    if lost := lost_cases(data.subjects, located.misfits):
        notes.append(f"check {', '.join(lost[:10])}: the fitted shape lies far from the labels")
    regressors: tuple[Regressors, ...] = ()
    classifiers: tuple[Classifier, ...] = ()
    if settings.last_stage == "regressors":
        regressors, quality = _learn_regressors(located, data, settings, seed)
    elif earlier:
        classifiers, quality = _go_on(earlier, located, data, settings, seed)
    else:
        classifiers, quality = _learn_classifiers(located, data, settings, seed)
    modality = "ct" if data.normalisations[0].ct else "mr"
    stages = located.locator, regressors, classifiers, data.overlapping, quality
    return AamModel(settings, tuple(structures), modality, data.sizes.voxel, tuple(notes), *stages)
