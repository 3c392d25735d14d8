"""The AAM's speed: beside the peers, at the paper's size, by stage and kernel, and as its inputs grow."""

import shutil
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import nibabel
import numpy as np

import fastseg
from benchmarks.aam_common import data_sets, model_path, presets_for, read_cases, timed_process, trained
from benchmarks.batch import seconds_per_case
from benchmarks.files import LARGE_SHAPE, upsampled
from benchmarks.harness import growth, seconds
from benchmarks.peers import beside_peers
from fastseg import aam, io
from fastseg.aam.detectors import overview_plane
from fastseg.aam.scan import WorkingScan
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.threads import budget
from fastseg.geometry.resampling import sample
from fastseg.kernels.simd import LANES
from fastseg.kernels.warp_gradient import match_gradient
from fastseg.phantoms.head import head

PAPER_SECONDS = {"aam": 17 * 60, "hardware": "2 GHz Pentium, other scans; not comparable"}
PEER_SCANS = 1
TIMED_SCANS = 9
BATCH_SCANS = 60


def _batches(context, folder):
    """File to file through the command line, start-up left out."""
    originals = sorted((folder / "imagesTs").glob("*.nii.gz"))
    with tempfile.TemporaryDirectory(dir=context.scratch) as name:
        work, figures = Path(name), {}
        (scans := work / "scans").mkdir()
        for number in range(BATCH_SCANS // 2 if context.quick else BATCH_SCANS):
            shutil.copy(originals[number % len(originals)], scans / f"{number:04d}.nii.gz")
        for preset in presets_for(folder):
            timed_process("-m", "fastseg", "segment", model_path(context, folder, preset), scans, "-o", work / preset)
            figures[preset] = {"seconds": seconds_per_case(work / preset)}
    return figures


def _in_memory(model, images):
    def once(threads):
        return [model.segment(image, threads=threads).labels for image in images]

    laps = [model.segment(image).fit.seconds for image in images]
    total = sum(sum(row.values()) for row in laps)
    return {
        "seconds": seconds(partial(once, None), 3) / len(images),
        "one_thread_seconds": seconds(partial(once, 1), 3) / len(images),
        "stage_shares": {stage: sum(row[stage] for row in laps) / total for stage in laps[0]},
    }


def _paper_size(context, folder, image):
    with tempfile.TemporaryDirectory(dir=context.scratch) as name:
        path, out = Path(name, "large.nii.gz"), Path(name, "mask.nii.gz")
        large = upsampled(image, (128, 128, 96) if context.quick else LARGE_SHAPE)
        io.write_image(large, path)
        return {
            "voxels": list(large.shape),
            **{preset: _in_memory(trained(context, folder, preset), [large]) for preset in aam.PRESETS},
            "nibabel_read_seconds": seconds(lambda: np.asarray(nibabel.load(path).dataobj), 3),
            "whole_process": timed_process(
                "-m", "fastseg", "segment", model_path(context, folder, "default"), path, "-o", out
            ),
            "published_seconds": PAPER_SECONDS,
        }


def _kernels(context, folder, image):
    """Seconds for one call of each, on one thread, at the sizes of a real fit."""
    engine, paper = (trained(context, folder, preset).engine for preset in ("default", "paper"))
    locator, location = engine.locator, aam.fit(engine, image).state.location
    local, fit, spacing, classifier = locator.locals[0], location.fits[0], locator.overview_mm, engine.classifiers[0]
    scan = WorkingScan.of(image, locator.normalisations[0])
    plane = overview_plane(scan.overview(spacing), locator.normalisations[0], spacing)
    voxels, candidates = (
        fit.plane.grid.to_voxels(fit.nodes),
        partial(locator.parts.candidates, plane, spacing, engine.settings.candidates),
    )
    points = local.samples.warp(voxels)
    target, sums = np.zeros((1, len(points)), np.float32), np.zeros((len(voxels), LANES), np.float32)
    view = classifier.band.view([scan], locator.locals, location)
    paper_fit = aam.fit(paper, image).state.location.fits[0]
    work = {
        "warp": partial(local.samples.warp, voxels),
        "sample": partial(sample, fit.plane.array, points),
        "unwarp": partial(local.warp_to, local.distance, fit.nodes, fit.plane.grid, 0),
        "warp_gradient": partial(match_gradient, fit.plane.array[None], points, *local.samples, target, sums),
        "correlation_and_peaks": candidates,
        "two_parent_solver": partial(locator.parts.geometry.match, *candidates()),
        "regressors": partial(paper.regressors[0].logits, paper.locator.locals[0], paper_fit),
        "network": partial(classifier.answer, view, locator.normalisations),
    }
    with budget(1):
        return {name: seconds(call) for name, call in work.items()}


def _with_copies(case, copies):
    """The mandible, under so many names."""
    first = case.labels.segments[0]
    segments = tuple(Segment(Structure(f"copy_{k}", k + 1), first.box, first.inside) for k in range(copies))
    return replace(case, labels=Segmentation(case.labels.grid, segments))


def _growths(context, model, image):
    """Training is on synthetic heads, with few network steps, so that what does grow is not hidden by what does not."""
    shape = np.array(image.shape) * 2
    small, large = (
        partial(model.segment, upsampled(image, np.rint(shape * f).astype(int))) for f in (1, 10 ** (1 / 3))
    )
    if context.quick:
        return {"voxels": growth(small, large)}
    train = partial(fastseg.train, "aam", settings=aam.SMALL | {"network_steps": 30})
    cases = [head(seed) for seed in range(40)]
    one, ten = (partial(train, [_with_copies(case, copies) for case in cases[:4]]) for copies in (1, 10))
    few, many = partial(train, cases[:4]), partial(train, cases)
    return {
        "voxels": growth(small, large),
        "training_cases": growth(few, many),
        "fit_with_more_cases": growth(*(partial(make().segment, cases[0].image) for make in (few, many))),
        "training_structures": growth(one, ten),
        "fit_with_more_structures": growth(*(partial(make().segment, cases[0].image) for make in (one, ten))),
    }


def run(context):
    figures, folders = {}, data_sets(context)
    for name, folder in folders.items():
        images = [case.image for case in read_cases(folder)[:TIMED_SCANS]]
        figures[name] = {
            "batch": _batches(context, folder),
            "in_memory": {
                preset: _in_memory(trained(context, folder, preset), images) for preset in presets_for(folder)
            },
        }
        if context.peer:
            models = {"default": model_path(context, folder, "default")}
            figures[name]["peers"] = beside_peers(folder, models, read_cases(folder)[:PEER_SCANS])
    folder = next(iter(folders.values()))
    image = read_cases(folder)[0].image
    return figures | {
        "paper_size": _paper_size(context, folder, image),
        "kernel_seconds": _kernels(context, folder, image),
        "growth_at_ten_times": _growths(context, trained(context, folder), image),
    }
