"""Data, cached models and scores for the ASM benchmarks."""

import pickle
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fastseg import asm
from fastseg.asm.training.pipeline import train_on_tubes
from fastseg.core.segmentation import Case
from fastseg.core.volume import Volume
from fastseg.geometry.starts import drawn_start
from fastseg.io import read_dataset, read_image, read_labels
from fastseg.phantoms import aneurysm as phantom

SCORED_SEEDS, TRAINING_SEEDS = range(23), range(200, 222)


class Trial(NamedTuple):
    """A case with its start. The first segment of its labels is the tube."""

    case: Case
    start: Volume | np.ndarray

    @property
    def truth(self):
        return self.case.labels.segments[0]

    def fit(self, model):
        return asm.fit(model, self.case.image, self.start)

    def with_image(self, array):
        return self._replace(case=replace(self.case, image=Volume(array, self.case.image.affine)))


def cached(context, name, make):
    """Keep what `make` returns in the scratch folder."""
    path = context.scratch / f"asm-{'quick' if context.quick else 'full'}-{name}.pickle"
    if not path.exists():
        path.write_bytes(pickle.dumps(make()))
    return pickle.loads(path.read_bytes())


def phantom_trial(seed, size):
    case = phantom.aneurysm(seed, size=size)
    return Trial(case, drawn_start(case.labels["aneurysm"]))


def phantoms(context, seeds):
    """At the paper's voxel size; in quick mode, a few small ones."""
    seeds, size = (seeds[:6], "small") if context.quick else (seeds, "medium")
    return [phantom_trial(seed, size) for seed in seeds]


def ventricles(context, split):
    folder = context.data / "ventricle"
    if split == "Tr":
        return [Trial(case, read_image(folder / "startsTr" / f"{case.name}.nii.gz")) for case in read_dataset(folder)]
    return [
        Trial(
            Case(path.name, read_image(path), read_labels(folder / "labelsTs" / path.name)),
            read_image(folder / "startsTs" / path.name),
        )
        for path in sorted((folder / "imagesTs").glob("*.nii.gz"))
    ]


def hearts(context, split):
    """The left ventricles of the `heart` set with drawn starts: those in diastole, and those in systole."""
    trials = []
    for path in sorted((context.data / "heart" / f"images{split}").glob("*.nii.gz")):
        labels = read_labels(path.parents[1] / f"labels{split}" / path.name)
        labels = replace(labels, segments=labels.segments[-1:])
        trials.append(Trial(Case(path.name, read_image(path), labels), drawn_start(labels[labels.segments[0].name])))
    return trials[::2], trials[1::2]


def centres_of(trial, shares):
    """The middles of the tube's slices at these shares of its length, in RAS mm."""
    truth = trial.truth
    slices = np.rint(np.multiply(shares, truth.inside.shape[2] - 1)).astype(int)
    voxels = [[*np.argwhere(truth.inside[:, :, index]).mean(axis=0), index] for index in slices]
    return trial.case.image.grid.to_patient(np.add(voxels, [part.start for part in truth.box]))


def status_counts(dice, flagged):
    """How many poor results, and how many good ones, had a status other than "ok"."""
    counts = {}
    for name, chosen in (("under_0.7", dice < 0.7), ("over_0.9", dice > 0.9)):
        counts |= {name: int(chosen.sum()), f"{name}_flagged": int(flagged[chosen].sum())}
    return {"results": len(dice), **counts}


def settings_for(context, preset, **changes):
    return replace(asm.PRESETS[preset], **((asm.SMALL if context.quick else {}) | changes))


def trained(context, name, trials, preset, **changes):
    """A model of the cases that `trials()` gives, and the seconds that training took; cached until the code changes."""

    def train():
        cases, settings = [trial.case for trial in trials()], settings_for(context, preset, **changes)
        structures = [segment.structure for segment in cases[0].labels.segments[: 2 if settings.lumen else 1]]
        wall, cpu = time.perf_counter(), time.process_time()
        model = asm.train(cases, structures, settings, seed=0)
        return model, {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}

    return cached(context, f"{name}-{preset}", train)


def phantom_model(context, preset):
    return trained(context, "phantoms", lambda: phantoms(context, TRAINING_SEEDS), preset)


def ventricle_model(context, preset):
    return trained(context, "ventricle", lambda: ventricles(context, "Tr"), preset)


def score(fit, trial):
    """Dice, relative volume error and seconds."""
    found = fit.masks.segments[0]
    return found.dice(trial.truth), abs(found.voxels / trial.truth.voxels - 1), sum(fit.seconds.values())


def summary(scores):
    dice, volume, seconds = np.transpose(scores)
    return {
        "cases": len(dice),
        "dice": dice.mean(),
        "worst_dice": dice.min(),
        "volume_error": volume.mean(),
        "median_seconds": np.median(seconds),
    }


def scored(model, trials):
    return summary([score(trial.fit(model), trial) for trial in trials])


def leave_one_out(trials, tubes, direction, settings):
    scores = []
    for index, trial in enumerate(trials):
        model = train_on_tubes(tubes[:index] + tubes[index + 1 :], (phantom.WALL,), direction, settings, 0)
        scores.append(score(trial.fit(model), trial))
    return summary(scores)


def start_alone(model):
    """The model with its search switched off."""
    return replace(model, settings=replace(model.settings, iterations=0, finest_iterations=0, free_step=False))
