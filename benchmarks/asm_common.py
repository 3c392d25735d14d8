"""Data, cached models and scores for the ASM benchmarks."""

import hashlib
import pickle
import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastseg import asm
from fastseg.asm.training.pipeline import train_on_tubes
from fastseg.core.segmentation import Case
from fastseg.core.volume import Volume
from fastseg.io import read_dataset, read_image, read_labels
from fastseg.phantoms import aneurysm as phantom

SCORED_SEEDS, TRAINING_SEEDS = range(23), range(200, 222)
SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in [*sorted(Path(asm.__file__).parent.glob("*.py")), Path(phantom.__file__)])
).hexdigest()[:8]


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
    return Trial(case, phantom.drawn_start(case.labels["aneurysm"]))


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

    return cached(context, f"{name}-{preset}-{SOURCES}", train)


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
