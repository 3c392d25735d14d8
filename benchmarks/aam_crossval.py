"""The AAM's accuracy by cross-validation on the training scans."""

import numpy as np

import fastseg
from benchmarks.aam_common import WITHOUT_TEST_SCANS, by_structure, data_sets, dice_of, presets_for
from fastseg import aam

MANY_CASES = 100  # from here on two folds, not three, to keep the run short


def _cross_validated(context, folder, preset):
    """Folds are runs of cases, so that neighbours by name, which may be one person, mostly stay together."""
    dataset, rows = fastseg.read_dataset(folder), []
    for held in np.array_split(np.arange(len(dataset)), 3 if len(dataset) < MANY_CASES else 2):
        rest = dataset.subset(np.setdiff1d(np.arange(len(dataset)), held).tolist())
        model = fastseg.train("aam", rest, preset=preset, settings=aam.SMALL if context.quick else None)
        rows += [dice_of(model.segment(case.image).masks, case) for case in dataset.subset(held.tolist())]
    return {"dice": by_structure(model, np.mean(rows, axis=0)), "worst_dice": by_structure(model, np.min(rows, axis=0))}


def run(context):
    """The sets without test scans are cross-validated by `aam_accuracy`."""
    return {
        name: {preset: _cross_validated(context, folder, preset) for preset in presets_for(folder)}
        for name, folder in data_sets(context).items()
        if name not in WITHOUT_TEST_SCANS
    }
