"""Training a band's network on the fits that the locator makes on cases that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fastseg.aam.band import Band
from fastseg.aam.classifier import Classifier, standardised
from fastseg.aam.locating import Location, Locator
from fastseg.aam.network_inputs import GREY_INPUTS, PLACE_INPUTS, Inputs
from fastseg.aam.scan import working_scans
from fastseg.aam.settings import Settings
from fastseg.aam.training.bands import Misfits
from fastseg.aam.training.patches import BYTE, Patches, PatchSource, as_bytes, patch_shape, source_of
from fastseg.aam.training.training_set import Subject, TrainingSet
from fastseg.core.errors import InputError
from fastseg.core.logistic import logistic, softmax
from fastseg.core.progress import tracked_map
from fastseg.network.design import POOLED, design_for
from fastseg.network.losses import Example, overlap_loss
from fastseg.network.training import BATCH, Trainer
from fastseg.network.unet import Layer, Network

# These began from values for head CT and hippocampus MR, and were tried on cardiac, abdominal and mouse brain MR.
WIDTHS = (16, 32, 64)
THICK_WIDTHS = (16, 32, 48, 64)  # one more level, since the first pools only within the slices
SHARED_WIDTHS = (32, 32, 64)  # room to carry every slot's fit along with the image
WINDOW_VOXELS = 4.0
FOLLOWS_BY_DICE = (0.6, 0.8), (0.0, 2.5)
SHARED_FOLLOWS = 5.0  # where structures share slots, only the fits tell them apart
SHARED_HARDNESS = 0.3  # and the network has no room to spare for rare troubles
LEARNING_RATE = 0.018
DECAY = 0.08
SCARCE_CASES = (15, 40)  # with the first count or fewer the examples vary most, and from the second on, least
EPOCHS = (60, 200)  # times that each voxel is seen, with plenty of cases and with few; within these bounds in all:
TRAINED_VOXELS = (120e6, 260e6)
THICK_VOXELS, SHARED_VOXELS = 0.85, 0.6  # of the upper bound, for the networks that cost more
HARD_STEPS = 1000  # a shorter training has fewer of the rare troubles
LEAST_MATCH = 0.62  # of the usual correlation: a fit that matches less is withheld
TRAINING_MARGIN = 1.3  # band widths round the fits, so that turned patches have something to show

SHIFTS = np.linspace(-3, 3, 13, dtype=np.float32)
CLEAR_GAIN = 0.015  # in Dice on the training cases
LEVELLING_CASES = 4
MOST_SOURCES = 400
SOURCE_VOXELS = 100e6  # the most that are held for all bands together
SETTLING_SHARE = 0.05  # of the steps, over which weights are averaged to see what a half-trained network can do


def untrained_classifier(band: Band, data: TrainingSet, misfits: Misfits, settings: Settings, seed: int) -> Classifier:
    """Its filters, pooling and window follow from the band's voxels, and its reliance on the fits from their Dice."""
    spacing = band.spacing[band.axes]
    thickness, slots = float(spacing[2] / spacing[:2].mean()), band.slot_count
    thick = thickness >= POOLED
    if band.is_free:
        design = design_for(THICK_WIDTHS if thick else WIDTHS, thickness, light=int(not thick))
    else:
        design = design_for(SHARED_WIDTHS, thickness, light=2)
    inputs = GREY_INPUTS * len(data.normalisations) + PLACE_INPUTS + slots
    network = design.random_network(inputs, slots, np.random.default_rng(seed))
    exclusive = data.overlapping[np.ix_(band.members, band.members)].sum() == len(band.members)
    window = WINDOW_VOXELS / np.array([1, 1, max(thickness, 1)])
    fit_dice = np.nanmean(misfits.dice[:, band.members])
    follows = float(np.interp(fit_dice, *FOLLOWS_BY_DICE)) if band.is_free else SHARED_FOLLOWS
    if band.is_free and (settings.network_steps or HARD_STEPS) >= HARD_STEPS:
        usual = np.nanmedian(misfits.correlations[:, band.members], axis=0)
        band = replace(band, least_matches=tuple((LEAST_MATCH * usual).tolist()))
    return Classifier(band, Inputs(window), network, bool(exclusive), follows, 0.0, None)


def _sources(
    classifiers: Sequence[Classifier], locator: Locator, subject: Subject, location: Location
) -> list[PatchSource | None]:
    scans = working_scans(subject.original().channels, locator.normalisations)

    def source(band: Band, inputs: Inputs) -> PatchSource | None:
        labels = [points for k in band.members if (points := subject.points[k]) is not None]
        view = band.view(scans, locator.locals, location, TRAINING_MARGIN if band.is_free else 1.0, labels)
        if view is None or not labels:
            return None
        values, _ = standardised(view, inputs, locator.normalisations)
        plain = source_of(subject, band.members, band.slots, values, view.grid)
        return plain._replace(placing=view.placing, priors=as_bytes(inputs.closeness(view.priors) / 2))

    return [source(classifier.band, classifier.inputs) for classifier in classifiers]


def gather_sources(
    classifiers: Sequence[Classifier], locators: Sequence[Locator], pairs: Sequence[tuple[Subject, Location]], seed: int
) -> list[list[PatchSource]]:
    """For each classifier. If not all subjects fit in memory, a random choice does, with mirror images last."""

    def read(index: int) -> list[PatchSource | None]:
        return _sources(classifiers, locators[index], *pairs[index])

    originals = max(subject.case for subject, _ in pairs) + 1
    order = sorted(np.random.default_rng(seed).permutation(len(pairs)).tolist(), key=lambda index: index >= originals)
    first = read(order[0])
    count = min(MOST_SOURCES, int(SOURCE_VOXELS / max(sum(one.voxels for one in first if one), 1)))
    rows = [first, *tracked_map(read, order[1:count], "Cutting examples")]
    sources = [[source for source in column if source] for column in zip(*rows, strict=True)]
    if not all(sources):
        raise InputError("the cases are too unlike each other: no fit came near its labels")
    return sources


class ClassifierTraining:
    """One band's training, which can pause to be tried on cases that it has not yet seen."""

    def __init__(
        self,
        classifier: Classifier,
        sources: list[PatchSource],
        data: TrainingSet,
        settings: Settings,
        share: float,
        seed: int,
    ) -> None:
        """It takes `share` of the steps of a whole training."""
        self.classifier, shape = classifier, patch_shape(sources, settings.network_patch)
        self.voxels = float(np.median([source.voxels for source in sources]))
        free, most = classifier.band.is_free, TRAINED_VOXELS[1]
        scarcity = float(np.interp(len({one.case for one in sources}), SCARCE_CASES, (1, 0)))
        if not free:
            most *= SHARED_VOXELS
        elif 1 in classifier.network.pooling:
            most *= THICK_VOXELS
        voxels = np.clip(np.interp(scarcity, (0, 1), EPOCHS) * self.voxels * len(sources), TRAINED_VOXELS[0], most)
        whole = settings.network_steps or voxels / (BATCH * settings.network_patch**3)
        hardness = min(whole / HARD_STEPS, 1) ** 2 * (1 if free else SHARED_HARDNESS)
        self._patches = Patches(sources, shape, classifier.inputs, data.normalisations, hardness, free, free * scarcity)
        self._seed, self._steps = seed, int(np.ceil(whole * share))
        self.restart(LEARNING_RATE)

    def restart(self, rate: float) -> None:
        """Begin from the classifier's own network, at this rate."""
        classifier, network = self.classifier, self.classifier.network

        def loss(logits: np.ndarray, example: Example) -> np.ndarray:
            return overlap_loss(classifier.exclusive, classifier.with_shapes(logits, example.channels), example)

        self._trainer = Trainer(network, steps=self._steps, seed=self._seed, rate=rate, decay=DECAY, loss=loss)

    def pause_at(self, share: float, held_out: set[int]) -> Classifier:
        """Train on the other cases for a share of the steps. The last weights are averaged, as slowing down would."""
        seen = [source for source in self._patches.sources if source.case not in held_out] or self._patches.sources
        mean, until = self._trainer.network, round(share * self._steps)
        first = until - max(round(SETTLING_SHARE * self._steps), 1)
        for network in self._trainer.run(replace(self._patches, sources=seen), until):
            if (count := self._trainer.done - first) > 0:
                mean = _blended(mean, network, 1 / count)
        return replace(self.classifier, network=mean)

    def finish(self, vote: float) -> Classifier:
        trained = replace(self.classifier, network=self._trainer.finish(self._patches), vote=vote)
        return _levelled(trained, self._patches)


def _levelled(classifier: Classifier, patches: Patches) -> Classifier:
    """Shift any output whose threshold is clearly off, as the Dice loss leaves it after a short training."""
    inputs = classifier.inputs

    def dice_by_shift(source: PatchSource) -> np.ndarray:
        assert source.priors is not None
        priors, targets = (np.moveaxis(layers, 3, 0) / np.float32(BYTE) for layers in (source.priors, source.targets))
        channels = inputs.channels(source.values, patches.normalisations, source.placing, 2 * priors)
        logits = classifier.with_shapes(classifier.network.logits(channels), channels)
        logits += classifier.vote / inputs.prior_gain * np.arctanh(np.clip(2 * priors - 1, -0.995, 0.995))
        found = softmax(logits) if classifier.exclusive else logistic(logits)
        known = np.ones(found.shape[1:], np.float32) if source.known is None else source.known
        rows = []
        for own, target in zip(found, targets, strict=True):
            near = own > logistic(-SHIFTS.max())
            inside = (own[near] > logistic(-SHIFTS)[:, None]) * known[near]
            rows.append(2 * (inside @ target[near]) / (inside.sum(axis=1) + (target * known).sum() + 1))
        return np.array(rows) * source.labelled[:, None]

    dice = np.mean([dice_by_shift(source) for source in patches.sources[:LEVELLING_CASES]], axis=0)
    shifts = SHIFTS[(dice + CLEAR_GAIN * (SHIFTS == 0)).argmax(axis=1)]
    *body, last = classifier.network.layers
    return replace(
        classifier, network=replace(classifier.network, layers=(*body, replace(last, bias=last.bias + shifts)))
    )


def _blended(old: Network, new: Network, share: float) -> Network:
    layers = (
        Layer(a.weights + share * (b.weights - a.weights), a.bias + share * (b.bias - a.bias))
        for a, b in zip(old.layers, new.layers, strict=True)
    )
    return replace(new, layers=tuple(layers))
