"""The default AAM on cut, turned and spoilt scans, and how well it knows when it is wrong."""

from dataclasses import replace

import numpy as np
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.aam_common import by_structure, data_sets, dice_of, mean_dice, read_cases, trained
from benchmarks.harness import flag_counts
from fastseg.core.segmentation import Case, Segment, Segmentation
from fastseg.core.volume import Volume
from fastseg.phantoms.aneurysm import aneurysm

TURNS = {
    f"{name}_{sign * 20}": sign * 20 * axis
    for name, axis in zip(("pitch", "roll", "yaw"), np.eye(3), strict=True)
    for sign in (-1, 1)
}


def with_array(case, array):
    return replace(case, image=Volume(array, case.image.affine))


def remade(case, image, masks):
    """The case with another image, and with `masks` applied to each mask's array."""
    segments = [Segment.from_mask(old.structure, masks(case.labels[old.name].array)) for old in case.labels.segments]
    return Case(case.name, image, Segmentation(image.grid, tuple(segments)))


def _cuts(model, cases):
    """Through the middle of each structure, from above and from below; scored on what remains."""
    figures = {}
    whole = [replace(case, labels=model.segment(case.image).masks) for case in cases]
    for index, structure in enumerate(model.structures):
        for kept in ("upper", "lower"):
            cut, uncut, outside = [], [], []
            for case, before in zip(cases, whole, strict=True):
                span, (width, depth, height) = case.labels.segments[index].box[2], case.image.shape
                middle = (span.start + span.stop) // 2
                box = slice(0, width), slice(0, depth), slice(middle, height) if kept == "upper" else slice(0, middle)
                rest, before = (
                    remade(c, case.image.crop(box), lambda mask, box=box: mask[box]) for c in (case, before)
                )
                result = model.segment(rest.image)
                cut.append(dice_of(result.masks, rest))
                uncut.append(dice_of(before.labels, rest))
                outside += [name in result.absent for name in result.masks if not rest.labels.segment(name).voxels]
            present = ~np.isnan(cut)
            figures[f"{structure.name}_{kept}_half"] = {
                "remaining": by_structure(model, present.sum(axis=0)),
                "dice": by_structure(model, np.nansum(cut, axis=0) / np.maximum(present.sum(axis=0), 1)),
                "uncut_dice": by_structure(model, np.nansum(uncut, axis=0) / np.maximum(present.sum(axis=0), 1)),
                "wholly_outside": len(outside),
                "reported_absent": sum(outside),
            }
    return figures


def _turned(case, degrees):
    """The patient turned about the labels' centre, on the same grid. Only the region round the labels is resampled."""
    grid, centre = case.image.grid, np.argwhere(case.labels.labels.array).mean(axis=0)
    box = grid.box_around(grid.to_patient(centre), 170)
    centre -= [part.start for part in box]
    linear = grid.affine[:3, :3]
    matrix = np.linalg.inv(linear) @ Rotation.from_rotvec(degrees, degrees=True).as_matrix() @ linear

    def turn(array, background=0.0):
        return ndimage.affine_transform(
            array[box], matrix, centre - matrix @ centre, output=np.float32, order=1, cval=background
        )

    image = Volume(turn(case.image.array, case.image.array.min()), grid.crop(box).affine)
    return remade(case, image, lambda mask: turn(mask.astype(np.float32)) >= 0.5)


def _turned_header(case, degrees):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    return replace(case, image=Volume(case.image.array, turn @ case.image.affine))


def _extended(case, body):
    """A metre more below the scan: air, or its own lowest third, repeated to and fro."""
    array, extra = case.image.array, round(1000 / case.image.spacing[2])
    filled = np.flatnonzero((array > -500).any(axis=(0, 1)))
    trunk = (
        array[:, :, filled[0] : filled[0] + max(len(filled) // 3, 2)] if body else np.full_like(array[:, :, :2], -1000)
    )
    padding = [(0, 0), (0, 0), (extra, 0)]
    image = Volume(np.dstack([np.pad(trunk, padding, "reflect")[:, :, :extra], array]), case.image.affine)
    return remade(case, image, lambda mask: np.pad(mask, padding))


def _couch_and_mask(case):
    image = case.image.aligned_to(np.eye(3))
    array, body = image.array.copy(), image.array > -500
    gap = ndimage.distance_transform_edt(~body, image.spacing)
    array[(gap > 0) & (gap < 1.5 * image.spacing.max())] = -200
    back = np.flatnonzero(body.any(axis=(0, 2)))[0]
    for depth, value in ((2, 300), (3, -700), (4, -700), (5, 300)):
        array[len(array) // 8 : -len(array) // 8, max(back - depth, 0)] = value
    return with_array(case, Volume(array, image.affine).aligned_to(case.image.affine[:3, :3]).array)


def _streaked(case, random):
    """Two fillings above the front of the jaw, each with rays of up to 1000 HU through three slices."""
    array, jaw = case.image.array.astype(np.float32), np.argwhere(case.labels[next(iter(case.labels))].array)
    for i, j, k in random.choice(jaw[np.abs(jaw[:, 2] - np.median(jaw[:, 2])) < 2], 2):
        x, y = np.ix_(np.arange(array.shape[0]) - i, np.arange(array.shape[1]) - j)
        rays = np.interp(np.arctan2(x, y) % np.pi, np.linspace(0, np.pi, 24), random.uniform(-1000, 1000, 24))
        array[:, :, k : k + 3] += (rays * np.exp(-np.hypot(x, y) * case.image.spacing[0] / 50))[..., None]
        array[i, j, k : k + 3] = 3071
    return with_array(case, array)


def _biased(case, random):
    x, y, z = np.ix_(*(np.linspace(-1, 1, size) * random.choice([-1, 1]) for size in case.image.shape))
    return with_array(case, case.image.array * np.exp(0.2 * np.sin(1.5 * x) + 0.2 * np.sin(1.5 * y) + 0.2 * z * z))


def _changes(model, random):
    changes = {"unchanged": lambda case: case}
    if model.engine.modality == "mr":
        scales = {f"times_{s:g}": lambda case, s=s: with_array(case, case.image.array * s) for s in (1e-4, 1e4)}
        return changes | scales | {"bias_field": lambda case: _biased(case, random)}
    for name, degrees in TURNS.items():
        changes[f"{name}_header"] = lambda case, degrees=degrees: _turned_header(case, degrees)
        changes[f"{name}_resampled"] = lambda case, degrees=degrees: _turned(case, degrees)
    return changes | {
        "yaw_5_resampled": lambda case: _turned(case, [0, 0, 5]),  # what resampling alone costs
        "metre_of_air": lambda case: _extended(case, body=False),
        "metre_of_body": lambda case: _extended(case, body=True),
        "couch_and_mask": _couch_and_mask,
        "metal_streaks": lambda case: _streaked(case, random),
    }


def _spoilt(case, random):
    """Copies spoilt in ways that calibration does not use: ghosts, drop-outs, shuffled slices, wrong sizes."""
    array, affine = case.image.array, case.image.affine
    size = np.ptp(np.argwhere(case.labels.labels.array), axis=0)
    yield with_array(case, array / 2 + np.roll(array, (size * random.uniform(-0.3, 0.3, 3)).astype(int), (0, 1, 2)) / 2)
    yield with_array(case, np.where(random.random(array.shape) < random.uniform(0.05, 0.7), array.min(), array))
    slices = np.arange(array.shape[2])
    yield with_array(
        case, array[:, :, np.argsort(slices + random.normal(0, random.uniform(0.02, 0.3) * size[2], len(slices)))]
    )
    yield replace(case, image=Volume(array, affine @ np.diag([*np.exp(random.normal(0, 0.3, 3)), 1])))
    shifts = random.normal(0, random.uniform(0.02, 0.2) * size[1], len(slices)).astype(int)
    yield with_array(case, np.dstack([np.roll(array[:, :, k], shift, 1) for k, shift in enumerate(shifts)]))
    yield with_array(case, np.minimum(array, np.quantile(array[case.labels.labels.array > 0], random.uniform(0, 0.5))))


def _flagging(model, cases, random):
    """A result is a case, with the Dice of its worst structure."""
    rows = []
    for copy in (copy for case in cases for copy in (case, *_spoilt(case, random))):
        result = model.segment(copy.image)
        rows.append([min(dice_of(result.masks, copy)), result.status != "ok"])
    dice, flagged = np.transpose(rows)
    return flag_counts(dice, flagged.astype(bool), good=0.85) | {
        "unspoilt_flagged": flagged[:: len(rows) // len(cases)].sum()
    }


def _foreign(model, cases, others, random):
    """How many scans of each kind that cannot be right are called "ok"."""
    kinds = {
        "blank": lambda image: Volume(np.full_like(image.array, image.array.min()), image.affine),
        "noise": lambda image: Volume(random.normal(image.array.mean(), image.array.std(), image.shape), image.affine),
        "upside_down": lambda image: Volume(image.array, np.diag([1, 1, -1, 1]) @ image.affine),
        "upside_down_turned": lambda image: Volume(image.array, np.diag([-1, 1, -1, 1]) @ image.affine),
        "back_to_front": lambda image: Volume(image.array, np.diag([-1, -1, 1, 1]) @ image.affine),
    }
    scans = {name: [change(case.image) for case in cases] for name, change in kinds.items()} | others
    if model.engine.modality == "ct":
        scans["below_the_structures"] = [
            case.image.crop(
                (
                    *(slice(0, n) for n in case.image.shape[:2]),
                    slice(0, max(min(s.box[2].start for s in case.labels.segments) - 4, 1)),
                )
            )
            for case in cases
        ]
    return {
        name: {"scans": len(images), "ok": sum(model.segment(i).status == "ok" for i in images)}
        for name, images in scans.items()
    }


def _blanked(model, folder):
    """Published scans that are blanked up to a contour: behaviour only, since their labels are partial."""
    results = [model.segment(case.image) for case in read_cases(folder, "Cut")]
    return {status: sum(result.status == status for result in results) for status in ("ok", "check", "failed")}


def run(context):
    figures, folders = {}, data_sets(context)
    others = {"aneurysm_phantoms": [aneurysm(seed).image for seed in range(4)]}
    if not context.quick:
        sources = folders | {"ventricle": context.data / "ventricle"}
        others |= {name: [case.image for case in read_cases(folder)[:8]] for name, folder in sources.items()}
    for name, folder in folders.items():
        model, cases, random = trained(context, folder), read_cases(folder), np.random.default_rng(0)
        figures[name] = {
            "dice": {kind: mean_dice(model, [*map(change, cases)]) for kind, change in _changes(model, random).items()},
            "flagging": _flagging(model, cases, random),
            "foreign_scans": _foreign(model, cases, {k: v for k, v in others.items() if k != name}, random),
        }
        if model.engine.modality == "ct":
            figures[name]["cuts"] = _cuts(model, cases)
        if (folder / "imagesCut").exists():
            figures[name]["blanked_scans"] = _blanked(model, folder)
    return figures
