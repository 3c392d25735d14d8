"""What simulated clicks gain on poor AAM results, and what true points can cost on any."""

import time

import numpy as np
from scipy import ndimage

from benchmarks.aam_common import data_sets, read_cases, trained
from fastseg import aam
from fastseg.core.fit import Points
from fastseg.geometry.regrid import union

POOR = 0.8
CLICKS = 5


def _masks(grid, found, truth):
    """The result and the truth over a box round both, and that box's grid."""
    box = union(truth.structure, [truth, found]).box
    box = tuple(slice(max(part.start - 2, 0), min(part.stop + 2, n)) for part, n in zip(box, grid.shape, strict=True))
    return found.within(box), truth.within(box), grid.crop(box)


def worst_error(found, truth, grid, random):
    """The deepest voxel of the largest error. On thick slices many tie, and the deepest within its slice is taken."""
    errors = [ndimage.label(wrong)[0] for wrong in (truth & ~found, found & ~truth)]
    sizes = [np.bincount(pieces.ravel(), minlength=2)[1:] for pieces in errors]
    side = int(sizes[1].max() > sizes[0].max())
    if not sizes[side].any():
        return any_true_point(found, truth, grid, random)
    piece = sizes[side].argmax() + 1
    box = ndimage.find_objects(errors[side], piece)[-1]
    error, flat = np.pad(errors[side][box] == piece, 1), grid.spacing.copy()
    flat[flat.argmax()] *= 1e3
    depth = ndimage.distance_transform_edt(error, grid.spacing) + 1e-3 * ndimage.distance_transform_edt(error, flat)
    voxel = np.add(np.unravel_index(depth.argmax(), depth.shape), [part.start - 1 for part in box])
    return Points(**{("inside", "outside")[side]: grid.to_patient([voxel])})


def any_true_point(found, truth, grid, random):
    """A boundary point anywhere, or a wrong voxel anywhere with its right side."""
    kind = random.choice(["boundary", "inside", "outside"])
    if kind != "boundary" and (wrong := np.argwhere((truth != found) & (truth == (kind == "inside")))).size:
        return Points(**{kind: grid.to_patient(random.choice(wrong, 1))})
    faces = np.vstack([np.argwhere(np.diff(truth, axis=axis)) + np.eye(3)[axis] / 2 for axis in range(3)])
    return Points(grid.to_patient(random.choice(faces, 1)))


def session(model, image, fit, truth, choose, random):
    """The Dice before and after each click, and the processor seconds that each took."""
    dice, seconds = [fit.masks.segment(truth.name).dice(truth)], []
    for _ in range(CLICKS):
        points = choose(*_masks(image.grid, fit.masks.segment(truth.name), truth), random)
        began = time.process_time()
        fit = aam.correct(model, image, fit, points, truth.name)
        seconds.append(time.process_time() - began)
        dice.append(fit.masks.segment(truth.name).dice(truth))
    return dice, seconds


def study(model, cases, random):
    """Clicks at the worst error of each poor structure, and random true points on every structure."""
    rows, shares = {worst_error: [], any_true_point: []}, []
    for case in cases:
        began = time.process_time()
        fit = aam.fit(model, case.image)
        full = time.process_time() - began
        for truth in (one for one in case.labels.segments if one.voxels and one.name in model.names):
            is_poor = fit.masks.segment(truth.name).dice(truth) < POOR
            for choose in rows if is_poor else [any_true_point]:
                dice, seconds = session(model, case.image, fit, truth, choose, random)
                rows[choose].append(dice)
                shares += [each / full for each in seconds]
    poor, every = (np.reshape(dice, (-1, CLICKS + 1)) for dice in rows.values())
    mean, steps = every[:, 0].mean(), np.diff(np.vstack([poor, every]))
    figures = {"mean_dice": mean, "poor_results": len(poor)}
    if len(poor):
        figures |= {f"poor_dice_after_{count}": poor[:, count].mean() for count in (0, 1, CLICKS)}
        figures["share_of_gap_removed"] = (poor[:, -1] - poor[:, 0]).mean() / (mean - poor[:, 0].mean())
    return figures | {
        "dice_after_random_points": every[:, -1].mean(),
        "points": steps.size,
        "points_that_cost_over_0.005": int(np.sum(steps < -0.005)),
        "largest_loss": -steps.min(),
        "share_of_a_fit's_time": {"median": np.median(shares), "95th_percentile": np.quantile(shares, 0.95)},
    }


def run(context):
    return {
        name: study(trained(context, folder).engine, read_cases(folder), np.random.default_rng(0))
        for name, folder in data_sets(context).items()
    }
