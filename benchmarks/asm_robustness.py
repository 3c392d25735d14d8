"""The default ASM with rough starts, clicks and spoilt scans, and how well it knows when it is wrong."""

from itertools import chain

import numpy as np
from scipy import ndimage

from benchmarks.asm_common import (
    SCORED_SEEDS,
    TRAINING_SEEDS,
    phantom_model,
    phantoms,
    scored,
    trained,
    ventricle_model,
    ventricles,
)
from benchmarks.harness import flag_counts
from fastseg import asm
from fastseg.analysis.measurement.lumen import grow_lumen
from fastseg.asm.contours import equidistant, normals, outline_of
from fastseg.core.volume import Volume
from fastseg.io import read_image

SPOILT_ROUNDS = 5


def _outlines(trial, points=64):
    """The true contours in RAS mm, (slices, points, 3)."""
    truth = trial.truth
    rings = [equidistant(outline_of(plane)[None], points)[0] for plane in np.moveaxis(truth.inside, 2, 0)]
    voxels = np.dstack([rings, np.arange(len(rings))[:, None].repeat(points, axis=1)])
    return trial.case.image.grid.to_patient(voxels + np.array([part.start for part in truth.box]))


def _sideways(random, mm):
    angle = random.uniform(0, 2 * np.pi)
    return mm * np.array([np.cos(angle), np.sin(angle), 0])


def _starts(trial, random):
    outlines = _outlines(trial)
    ends, centre = outlines[[0, -1]], outlines[len(outlines) // 2].mean(axis=0)
    outwards = np.pad(normals(ends[..., :2]), ((0, 0), (0, 0), (0, 1)))
    return {
        "drawn": trial.start,
        "centre_5_mm_off": np.vstack([*ends, centre + _sideways(random, 5)]),
        "no_centre": np.vstack(ends),
        "ends_moved_1_mm": np.vstack([*(end + _sideways(random, 1) for end in ends), centre]),
        "ends_1_mm_wider": np.vstack([*(ends + outwards), centre]),
        "ends_1_mm_narrower": np.vstack([*(ends - outwards), centre]),
        "two_clicks_2_mm_off": np.array([end.mean(axis=0) + _sideways(random, 2) for end in ends]),
    }


def _by_start(model, trials, random):
    starts = [_starts(trial, random) for trial in trials]
    return {
        name: scored(model, [trial._replace(start=own[name]) for trial, own in zip(trials, starts, strict=True)])
        for name in starts[0]
    }


def _by_intensity(model, trials, random):
    def biased(array):
        x, y, z = np.ix_(*(np.linspace(-1, 1, size) for size in array.shape))
        a, b, c = random.choice([-1, 1], 3)
        return array * np.exp(0.6 * a * np.sin(2 * x) + 0.6 * b * np.sin(2 * y) + 0.2 * c * z)

    changes = {"times_0.001": lambda array: array * 1e-3, "times_10000": lambda array: array * 1e4, "bias": biased}
    return {
        name: scored(model, [trial.with_image(change(trial.case.image.array)) for trial in trials])
        for name, change in changes.items()
    }


def _spoilt(model, trial, random):
    """Spoilt in ways that calibration does not use: blur, saturation, lost signal, ghosts, dead voxels, wide starts."""
    array, spacing = trial.case.image.array, trial.case.image.spacing
    radius, outlines = model.radius / spacing[0], _outlines(trial)
    ends, middles = outlines[[0, -1]], outlines[[0, -1]].mean(axis=1, keepdims=True)
    clicked, centre = trial._replace(start=middles[:, 0]), [(part.start + part.stop) // 2 for part in trial.truth.box]
    yield clicked.with_image(ndimage.uniform_filter(array, (*[int(random.uniform(0.3, 3) * radius)] * 2, 1)))
    yield clicked.with_image(np.minimum(array, np.quantile(array[trial.truth.box], random.uniform(0.05, 0.5))))
    lost = array.copy()
    lost[int(centre[0] - random.uniform(-0.3, 1) * radius) :] = array.min()
    yield clicked.with_image(lost)
    yield clicked.with_image(array / 2 + np.roll(array, int(random.uniform(0.5, 2) * radius), 1) / 2)
    yield clicked.with_image(np.where(random.random(array.shape) < random.uniform(0.2, 0.9), array.min(), array))
    yield trial._replace(start=np.vstack(middles + (ends - middles) * random.uniform(1.5, 2.2)))


def _flagging(model, trials, random):
    dice, flagged = [], []
    for trial in trials:
        for copy in chain([trial], *(_spoilt(model, trial, random) for _ in range(SPOILT_ROUNDS))):
            fit = copy.fit(model)
            dice.append(fit.masks.segments[0].dice(trial.truth))
            flagged.append(fit.status != "ok")
    return flag_counts(np.array(dice), np.array(flagged)) | {
        "unspoilt_flagged": sum(flagged[:: len(dice) // len(trials)])
    }


def _foreign(model, trials, others, random):
    """How many scans that hold no such tube are called "ok". `others` are stretched onto each trial's grid."""
    counts = {}
    for trial in trials[:8]:
        array = trial.case.image.array
        scans = {"blank": np.zeros_like(array), "noise": random.normal(array.mean(), array.std(), array.shape)}
        for name, other in others.items():
            picks = (np.arange(new) * old // new for old, new in zip(other.shape, array.shape, strict=True))
            scans[name] = other.array[np.ix_(*picks)]
        for name, scan in scans.items():
            counts[name] = counts.get(name, 0) + (trial.with_image(scan).fit(model).status == "ok")
    return {"scans_of_each_kind": len(trials[:8]), "called_ok": counts}


def _upside_down(model, trials):
    flip = np.diag([1, 1, -1, 1])
    turned = [[Volume(part.array, flip @ part.affine) for part in (trial.case.image, trial.start)] for trial in trials]
    return sum(asm.fit(model, *pair).status == "ok" for pair in turned)


def _lumen(context, trials):
    def cases():
        return phantoms(context, TRAINING_SEEDS)

    steps = 20 if context.quick else 800
    model, _ = trained(context, "lumen", cases, "default", lumen="lumen", steps=steps, calibration_fits=0)
    rows = []
    for trial in trials:
        (wall, lumen), truth = trial.fit(model).masks.segments, trial.case.labels.segment("lumen")
        thrombus = (wall.voxels - lumen.voxels) / (trial.truth.voxels - truth.voxels)
        rows.append([lumen.dice(truth), abs(thrombus - 1), grow_lumen(trial.case.image, wall).dice(truth)])
    names = "learned_dice", "thrombus_volume_error", "grown_dice"
    return {"training_steps": model.settings.steps, **dict(zip(names, np.mean(rows, axis=0), strict=True))}


def study(model, trials, others):
    random = np.random.default_rng(0)
    return {
        "starts": _by_start(model, trials, random),
        "flagging": _flagging(model, trials, random),
        "foreign_scans": _foreign(model, trials, others, random),
    }


def run(context):
    trials, others, results = phantoms(context, SCORED_SEEDS[:1] if context.quick else SCORED_SEEDS), {}, {}
    if not context.quick:
        for name in ("headneck", "hippocampus"):
            others[name] = read_image(min((context.data / name / "imagesTs").glob("*.nii.gz")))
        model, test = ventricle_model(context, "default")[0], ventricles(context, "Ts")
        results["ventricle"] = study(model, test, others | {"aneurysm": trials[0].case.image}) | {
            "intensity": _by_intensity(model, test, np.random.default_rng(0)),
            "upside_down_called_ok": _upside_down(model, test),
        }
        others["ventricle"] = test[0].case.image
    results["phantoms"] = study(phantom_model(context, "default")[0], trials, others)
    return results | {"lumen": _lumen(context, trials)}
