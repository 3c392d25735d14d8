"""The built-in `aorta` model: on three real scans from their two clicks, and on synthetic vessels that it never saw."""

from dataclasses import replace
from functools import partial

import numpy as np
from scipy import ndimage

import fastseg
from benchmarks.asm_common import status_counts
from benchmarks.harness import seconds
from fastseg.core.volume import bounding_box
from fastseg.phantoms.vessel import vessel

SEEDS = range(10_000, 10_100)
BRANCH_MM = 5.5  # the radius under which an artery of `ircad_01` counts as a branch


def _without_branches(mask, spacing):
    box, trunk = bounding_box(mask), np.zeros_like(mask)
    core = ndimage.distance_transform_edt(mask[box], spacing) > BRANCH_MM
    trunk[box] = mask[box] & (ndimage.distance_transform_edt(~core, spacing) <= BRANCH_MM + spacing.mean())
    return trunk


def _between(clicks, truth):
    """The slices between the clicks; in an arch, all above the lower one but for the root under the upper."""
    (*_, low), (x, y, high) = sorted(clicks.tolist(), key=lambda click: click[2])
    scored = np.zeros(truth.shape, bool)
    scored[:, :, low:] = True
    pieces = ndimage.label(truth[:, :, high])[0]
    descending = (pieces > 0) & (pieces != pieces[x, y])
    if descending.sum() < np.sum(pieces == pieces[x, y]) / 2:
        scored[:, :, high + 1 :] = False
        return scored
    others = ndimage.distance_transform_edt(~descending)
    scored[:, :, :high] &= (ndimage.distance_transform_edt(pieces != pieces[x, y]) > 0.5 * others)[..., None]
    return scored


def real_scan(model, folder, name):
    """The scores between the clicks, and a function that segments the scan again."""
    image = fastseg.read_image(folder / "images" / f"{name}.nii.gz").aligned_to(np.eye(3))
    truth = fastseg.read_image(folder / "labels" / f"{name}.nii.gz").aligned_to(np.eye(3)).array > 0
    clicks = fastseg.io.read_points(folder / "starts" / f"{name}.mrk.json")
    truth = _without_branches(truth, image.spacing) if name == "ircad_01" else truth
    scored = _between(np.rint(image.grid.to_voxels(clicks)).astype(int), truth)
    result, truth = model.segment(image, start=clicks), truth & scored
    masks = {name: mask.array & scored for name, mask in result.masks.items()}
    dice = {f"{name}_dice": 2 * np.sum(mask & truth) / (mask.sum() + truth.sum()) for name, mask in masks.items()}
    return dice | {"status": result.status}, partial(model.segment, image, start=clicks)


def _in_lumen(phantom, points, random):
    """For each point on the centre line, any voxel of the lumen in about the same section."""
    lumen = phantom.case.labels.segment("lumen")
    voxels = phantom.case.image.grid.to_patient(
        np.argwhere(lumen.inside) + np.array([part.start for part in lumen.box])
    )
    line = np.vstack(phantom.lines)
    tangents = np.vstack([np.gradient(one, axis=0) for one in phantom.lines])
    clicks = []
    for point in points:
        offsets, tangent = voxels - point, tangents[np.linalg.norm(line - point, axis=1).argmin()]
        heights, distances = np.abs(offsets @ tangent) / np.linalg.norm(tangent), np.linalg.norm(offsets, axis=1)
        near = np.argsort(distances + 10 * np.maximum(heights - 2, 0))
        clicks.append(voxels[random.choice(near[: max(np.sum((heights < 2) & (distances < distances.min() + 8)), 1)])])
    return np.array(clicks)


def _synthetic(model, seeds):
    rows = {"two_clicks": [], "five_clicks": []}
    for seed in seeds:
        phantom, random = vessel(seed), np.random.default_rng(seed)
        line = phantom.lines[0]
        clicks = _in_lumen(phantom, [*phantom.ends, *line[np.arange(1, 4) * len(line) // 4]], random)
        for name, start in (("two_clicks", clicks[:-3]), ("five_clicks", random.permutation(clicks))):
            result = model.segment(phantom.case.image, start=start)
            found = (replace(one, inside=one.inside & ~phantom.beyond.within(one.box)) for one in result.masks.segments)
            dice = [ours.dice(true) for ours, true in zip(found, phantom.case.labels.segments, strict=True)]
            rows[name].append([*dice, result.status != "ok"])
    figures = {}
    for name, (wall, lumen, flagged) in ((name, np.transpose(values)) for name, values in rows.items()):
        figures[name] = {"dice": wall.mean(), "median_dice": np.median(wall), "worst_dice": wall.min()}
        figures[name] |= {"lumen_dice": lumen.mean(), **status_counts(wall, flagged)}
    return figures


def run(context):
    """A fork gets a click more at its second end."""
    model = fastseg.load("aorta")
    results = {"synthetic": _synthetic(model, SEEDS[:4] if context.quick else SEEDS)}
    for name in () if context.quick else ("ircad_01", "arch", "unenhanced"):
        scores, segment = real_scan(model, context.data / "aorta", name)
        results[name] = scores | {"seconds": seconds(segment)}
    return results
