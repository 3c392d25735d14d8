"""What simulated corrections gain on poor ASM results, and what true points can cost on any."""

import time
from contextlib import suppress

import numpy as np
from scipy import ndimage

import fastseg
from benchmarks.asm_common import SCORED_SEEDS, Trial, hearts, phantom_model, phantoms, ventricle_model, ventricles
from benchmarks.asm_status import clicked
from fastseg import asm
from fastseg.core.errors import InputError
from fastseg.core.fit import Points
from fastseg.geometry.regrid import union
from fastseg.phantoms.vessel import vessel

POOR = 0.8


def _masks(trial, fit):
    """The result and the truth over the slices of the truth, and the function that takes an index there to a point."""
    box = union(trial.truth.structure, [trial.truth, fit.masks.segments[0]]).box
    box = (*(slice(max(part.start - 3, 0), part.stop + 3) for part in box[:2]), trial.truth.box[2])
    grid = trial.case.image.grid.crop(box)
    return fit.masks.segments[0].within(box), trial.truth.within(box), grid


def worst_error(trial, fit, random):
    """A point inside or outside, where the largest error is deepest within its slice."""
    found, truth, grid = _masks(trial, fit)
    depths = [
        ndimage.distance_transform_edt(wrong, [*grid.spacing[:2], 1e3]) for wrong in (truth & ~found, found & ~truth)
    ]
    side, *voxel = np.unravel_index(np.argmax(depths), np.shape(depths))
    return Points(**{("inside", "outside")[side]: grid.to_patient([voxel])})


def any_true_point(trial, fit, random):
    """A boundary point anywhere, or a wrong voxel anywhere with its right side."""
    found, truth, grid = _masks(trial, fit)
    kind = random.choice(["boundary", "inside", "outside"])
    if kind != "boundary" and (wrong := np.argwhere((truth != found) & (truth == (kind == "inside")))).size:
        return Points(**{kind: grid.to_patient(random.choice(wrong, 1))})
    axis = random.integers(2)
    return Points(grid.to_patient(random.choice(np.argwhere(np.diff(truth, axis=axis)), 1) + np.eye(3)[axis] / 2))


def _session(model, trial, fit, choose, random):
    """The Dice before and after each of five points, and the median share of a fit's time that one takes."""
    dice, shares, full = [fit.masks.segments[0].dice(trial.truth)], [], sum(fit.seconds.values())
    for _ in range(5):
        points, began = choose(trial, fit, random), time.perf_counter()
        with suppress(InputError):  # a boundary point beyond an end of the result
            fit = asm.correct(model, trial.case.image, fit, points, model.structures[0].name)
        shares.append((time.perf_counter() - began) / full)
        dice.append(fit.masks.segments[0].dice(trial.truth))
    return [*dice, np.median(shares)]


def study(model, trials, random):
    fits = [trial.fit(model) for trial in trials]
    figures = {}
    for choose in (worst_error, any_true_point):
        rows = np.array([_session(model, trial, fit, choose, random) for trial, fit in zip(trials, fits, strict=True)])
        dice, poor = rows[:, :-1], rows[:, 0] < POOR
        figures[choose.__name__] = {
            **{f"dice_after_{count}": dice[:, count].mean() for count in (0, 1, 5)},
            "poor_results": int(poor.sum()),
            **{f"poor_dice_after_{count}": dice[poor, count].mean() for count in (0, 1, 5) if poor.any()},
            "points": int(np.diff(dice).size),
            "points_that_cost_over_0.005": int(np.sum(np.diff(dice) < -0.005)),
            "largest_loss": -np.diff(dice).min(),
            "share_of_a_fit's_time": np.median(rows[:, -1]),
        }
    return figures


def run(context):
    """The ventricles start from clicks up to 20 mm off centre, and the other site's hearts include systole."""
    random = np.random.default_rng(0)
    trials = [clicked(trial, random, 2) for trial in phantoms(context, SCORED_SEEDS[:8])]
    results = {"phantoms": study(phantom_model(context, "default")[0], trials, random)}
    if not context.quick:
        vessels = (vessel(seed, forked=False, bend="gentle") for seed in range(10_000, 10_016))
        results["aorta"] = study(fastseg.load("aorta").engine, [Trial(one.case, one.ends) for one in vessels], random)
        model, own = ventricle_model(context, "default")[0], ventricles(context, "Ts")
        results["ventricle"] = study(model, [clicked(trial, random, mm) for trial in own for mm in (2, 20)], random)
        others = [clicked(trial, random, 2) for phase in hearts(context, "Ts") for trial in phase]
        results["other_site"] = study(model, others, random)
    return results
