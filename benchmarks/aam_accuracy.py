"""The AAM on the test scans: Dice in the end and after each stage, parts found, and the gain from corrections."""

import json
import time

import numpy as np
from scipy.spatial import KDTree

import fastseg
from benchmarks.aam_common import by_structure, data_sets, dice_of, model_path, read_cases, trained
from fastseg import aam
from fastseg.aam.detectors import overview_plane
from fastseg.aam.labelling import probability_on, settle
from fastseg.aam.local_model import zero_crossings
from fastseg.aam.training.locator import register_all
from fastseg.aam.training.part_selection import FOUND_WITHIN, select_parts
from fastseg.aam.training.registration import Registration
from fastseg.aam.training.training_set import prepare
from fastseg.core.segmentation import Segmentation
from fastseg.core.threads import budget
from fastseg.core.volume import Volume


def _stages(engine, result, case):
    """The mean shape carried by each stage's fit, and last the result."""
    locator, location, grid = engine.locator, result.fit.state.location, case.image.grid
    whole = locator.whole
    meshes = {
        name: [whole.mesh.carry(whole.nodes(state), local.anchors) for local in locator.locals]
        for name, state in (("parts", location.start), ("global_aam", location.state))
    }
    meshes["local_aams"] = [fit.nodes for fit in location.fits]
    scores = {}
    for name, nodes in meshes.items():
        probabilities = []
        for local, own in zip(locator.locals, nodes, strict=True):
            region = grid.crop(grid.box_around(own))
            probabilities.append(
                probability_on(grid, Volume(local.warp_to(local.distance, own, region, -9), region.affine))
            )
        masks = Segmentation(grid, tuple(settle(probabilities, engine.structures, engine.overlapping)))
        scores[name] = dice_of(masks, case)
    return scores | {"last_stage": dice_of(result.masks, case)}


def _scores(context, folder, cases, preset, count=None):
    model = trained(context, folder, preset, count)
    results = [model.segment(case.image) for case in cases]
    stages = [_stages(model.engine, result, case) for result, case in zip(results, cases, strict=True)]
    final = [row["last_stage"] for row in stages]
    return {
        "dice": by_structure(model, np.mean(final, axis=0)),
        "worst_dice": by_structure(model, np.min(final, axis=0)),
        "dice_by_stage": {
            name: by_structure(model, np.mean([row[name] for row in stages], axis=0)) for name in stages[0]
        },
        "not_ok": sum(result.status != "ok" for result in results),
        "training": json.loads(model_path(context, folder, preset, count).with_suffix(".json").read_text()),
    }


def _parts_found(folder, cases):
    """Parts are chosen on the training scans. Their true places come from registering the test scans too."""
    training, settings = fastseg.read_dataset(folder), aam.PRESETS["paper"]
    data, count = prepare([*training, *cases], training.structures, settings), len(training)
    (mesh, nodes), spacing = register_all(data, settings), data.sizes.overview
    planes = [overview_plane(subject.overview, data.normalisation, spacing) for subject in data.subjects]
    parts = select_parts(planes[:count], Registration(mesh, nodes[:count]), spacing, settings.parts)
    shares = []
    for plane, truth in zip(planes[count:], nodes[count:, parts.nodes], strict=True):
        found = parts.candidates(plane, spacing, settings.candidates)
        near = np.linalg.norm(found.positions - truth[:, None], axis=2) < FOUND_WITHIN * spacing
        chosen = parts.geometry.match(*found)
        shares.append([near[:, 0].mean(), (near[np.arange(len(chosen)), chosen] & (chosen >= 0)).mean()])
    return dict(zip(("without_geometry", "with_geometry"), np.mean(shares, axis=0), strict=True))


def _surface(mask):
    return zero_crossings(Volume(mask.array - 0.5, mask.affine))


def _corrections(model, cases):
    """Each point is put on the true boundary at the last result's worst gap or bulge."""
    dice, shares = [], []
    for case in cases:
        first = model.segment(case.image)
        for truth in case.labels.segments:
            result, true = first, _surface(case.labels[truth.name])
            dice.append([result.masks.segment(truth.name).dice(truth)])
            for _ in range(5):
                found = _surface(result.masks[truth.name])
                missed, (bulge, nearest) = KDTree(found).query(true)[0], KDTree(true).query(found)
                point = true[missed.argmax() if missed.max() > bulge.max() else nearest[bulge.argmax()]]
                began = time.perf_counter()
                result = model.correct(result, [point], truth.name)
                shares.append((time.perf_counter() - began) / sum(first.fit.seconds.values()))
                dice[-1].append(result.masks.segment(truth.name).dice(truth))
    means = np.mean(dice, axis=0)
    gains = {f"gain_from_{count}": means[count] - means[0] for count in (1, 2, 5)}
    return {"dice_before": means[0], **gains, "share_of_a_fit's_time": np.median(shares)}


def run(context):
    figures = {}
    for name, folder in data_sets(context).items():
        cases = read_cases(folder)
        figures[name] = {preset: _scores(context, folder, cases, preset) for preset in aam.PRESETS}
        if name == "headneck":
            figures[name]["default_10_cases"] = _scores(context, folder, cases, "default", 10)
        with budget():
            figures[name]["parts_found"] = _parts_found(folder, cases)
        figures[name]["corrections"] = _corrections(trained(context, folder), cases)
    return figures
