"""The AAM on the test scans: Dice in the end and after each stage, and the parts found."""

import json

import numpy as np

import fastseg
from benchmarks.aam_common import (
    WITHOUT_TEST_SCANS,
    by_structure,
    data_sets,
    dice_of,
    fold_of,
    model_path,
    presets_for,
    read_cases,
    trained,
)
from fastseg import aam
from fastseg.aam.detectors import overview_plane
from fastseg.aam.labelling import probability_on, settle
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
                probability_on(grid, Volume(local.warp_to(local.distance, own, region, -9), region.affine), -4)
            )
        masks = Segmentation(grid, tuple(settle(probabilities, engine.structures, engine.overlapping)))
        scores[name] = dice_of(masks, case)
    return scores | {"last_stage": dice_of(result.masks, case)}


def _scores(context, folder, cases, preset):
    model = trained(context, folder, preset)
    results = [model.segment(case.image) for case in cases]
    stages = [_stages(model.engine, result, case) for result, case in zip(results, cases, strict=True)]
    final = [row["last_stage"] for row in stages]
    return {
        "cases": len(cases),
        "mean_dice": np.mean(final),
        "dice": by_structure(model, np.mean(final, axis=0)),
        "worst_dice": by_structure(model, np.min(final, axis=0)),
        "dice_by_stage": {
            name: by_structure(model, np.mean([row[name] for row in stages], axis=0)) for name in stages[0]
        },
        "not_ok": sum(result.status != "ok" for result in results),
        "training": json.loads(model_path(context, folder, preset).with_suffix(".json").read_text()),
    }


def _parts_found(folder, cases):
    """Parts are chosen on the training scans. Their true places come from registering the test scans too."""
    training, settings = fastseg.read_dataset(folder), aam.PRESETS["paper"]
    data, count = prepare([*training, *cases], training.structures, settings), len(training)
    (mesh, nodes), spacing = register_all(data, settings), data.sizes.overview
    planes = [overview_plane(subject.overviews[0], data.normalisations[0], spacing) for subject in data.subjects]
    parts = select_parts(planes[:count], Registration(mesh, nodes[:count]), spacing, settings)
    shares = []
    for plane, truth in zip(planes[count:], nodes[count:, parts.nodes], strict=True):
        found = parts.candidates(plane, spacing, settings.candidates)
        near = np.linalg.norm(found.positions - truth[:, None], axis=2) < FOUND_WITHIN * spacing
        chosen = parts.geometry.match(*found)
        shares.append([near[:, 0].mean(), (near[np.arange(len(chosen)), chosen] & (chosen >= 0)).mean()])
    return dict(zip(("without_geometry", "with_geometry"), np.mean(shares, axis=0), strict=True))


def run(context):
    figures = {}
    for name, folder in data_sets(context).items():
        cases = read_cases(folder)
        figures[name] = {preset: _scores(context, folder, cases, preset) for preset in presets_for(folder)}
        if name in WITHOUT_TEST_SCANS:
            other = fold_of(context, name, 2)
            figures[name]["default_second_fold"] = _scores(context, other, read_cases(other), "default")
        if "paper" in figures[name]:
            with budget():
                figures[name]["parts_found"] = _parts_found(folder, cases)
    return figures
