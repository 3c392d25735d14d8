"""Whether the ASM's status tells poor results from good ones, when the start or the scan is unlike training."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from benchmarks.asm_common import (
    SCORED_SEEDS,
    Trial,
    centres_of,
    hearts,
    phantom_model,
    phantoms,
    status_counts,
    ventricle_model,
    ventricles,
)
from fastseg.core.segmentation import Segment
from fastseg.core.volume import Volume


def clicked(trial, random, mm, shares=(0, 1)):
    """The trial with clicks this far from the middle of its slices."""
    angles = random.uniform(0, 2 * np.pi, len(shares))
    return trial._replace(
        start=centres_of(trial, shares) + mm * np.column_stack([np.cos(angles), np.sin(angles), 0 * angles])
    )


def _oblique(trial, random):
    """With the header of a real short-axis stack, whose apex points left, forwards and down."""
    apex = np.array([-0.7, 0.55, -0.45]) + random.normal(0, 0.1, 3)
    turn = np.eye(4)
    turn[:3, :3] = (
        Rotation.align_vectors(apex, [0, 0, 1])[0] * Rotation.from_euler("z", random.uniform(0, 6.3))
    ).as_matrix()
    image, start = (Volume(part.array, turn @ part.affine) for part in (trial.case.image, trial.start))
    return Trial(replace(trial.case, image=image), start)


def _close_clicks(trial, random):
    """Two clicks 8 mm apart in the widest part, with the truth cut to the slices between them."""
    truth = trial.truth
    count, apart = truth.inside.shape[2], round(8 / trial.case.image.spacing[2])
    first = int(np.clip(truth.inside.sum(axis=(0, 1)).argmax() - apart // 2, 0, count - 1 - apart))
    inside = truth.inside & (np.abs(np.arange(count) - first - apart / 2) <= apart / 2)
    part = Segment.from_mask(truth.structure, inside, [side.start for side in truth.box])
    return clicked(Trial(replace(trial.case, labels=replace(trial.case.labels, segments=(part,))), None), random, 3)


def outcomes(model, kinds):
    figures, rows = {}, []
    for name, trials in kinds.items():
        fits = [trial.fit(model) for trial in trials]
        own = [
            (fit.masks.segments[0].dice(trial.truth), fit.status != "ok")
            for fit, trial in zip(fits, trials, strict=True)
        ]
        dice, flagged = np.transpose(own)
        figures[name] = {"dice": dice.mean(), "worst_dice": dice.min(), **status_counts(dice, flagged)}
        rows += own
    return figures | {"all": status_counts(*np.transpose(rows))}


def phantom_kinds(trials, random):
    return {
        "two_clicks": [clicked(trial, random, 2) for trial in trials],
        "five_clicks": [clicked(trial, random, 0, random.permutation(5) / 4) for trial in trials],
        "clicks_8_mm_apart": [_close_clicks(trial, random) for trial in trials],
        "offset_of_60_HU": [clicked(trial.with_image(trial.case.image.array + 60), random, 2) for trial in trials],
        "clicks_20_mm_off": [clicked(trial, random, 20) for trial in trials],
    }


def ventricle_kinds(context, split, random):
    """The hearts are another site's, and half of them are in systole, which the model never saw."""
    trials, (diastole, systole) = ventricles(context, split), hearts(context, split)
    return {
        "drawn": trials,
        **{f"clicks_{mm}_mm_off": [clicked(trial, random, mm) for trial in 2 * trials] for mm in (2, 10, 20, 30)},
        "oblique_header": [_oblique(trial, random) for trial in trials],
        "other_site_diastole": diastole,
        "other_site_systole": systole,
        "other_site_diastole_clicked": [clicked(trial, random, 2) for trial in diastole],
        "other_site_systole_clicked": [clicked(trial, random, 2) for trial in systole],
    }


def run(context):
    random = np.random.default_rng(0)
    kinds = phantom_kinds(phantoms(context, SCORED_SEEDS), random)
    results = {"phantoms": outcomes(phantom_model(context, "default")[0], kinds)}
    if not context.quick:
        results["ventricle"] = outcomes(ventricle_model(context, "default")[0], ventricle_kinds(context, "Ts", random))
    return results
