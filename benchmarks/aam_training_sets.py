"""The AAM on demanding training sets: a body outline in full-size scans, many structures, sparse labels, more cases."""

import time
from dataclasses import replace

import numpy as np

import fastseg
from benchmarks.aam_common import data_sets, mean_dice, read_cases, timed_process
from fastseg import aam, io
from fastseg.core.segmentation import Segment, Structure
from fastseg.demo.examples import HEAD
from fastseg.phantoms.organs import organs
from fastseg.phantoms.trunk import trunk

FULL_SIZE = (512, 512, 300)
SHORT = {"network_steps": 1000, "calibration_fits": 8}  # for comparisons of like with like
SOME_CASES = 40


def large_structure(context):
    """Eight scans through the command line; a ninth is scored with the surface classifier, and without it."""
    shape, folder = (96, 96, 56) if context.quick else FULL_SIZE, context.scratch / "bodies"
    for case in (trunk(seed, shape) for seed in range(4 if context.quick else 8)):
        io.write_image(case.image, folder / "images" / f"{case.name}.nii", overwrite=True)
        io.write_labels(case.labels, folder / "labels" / f"{case.name}.nii.gz", overwrite=True)
    settings = HEAD.brief if context.quick else {"network_steps": 400, "calibration_fits": 8}
    options = ["--set", *(f"{key}={value}" for key, value in settings.items())]
    figures = timed_process("-m", "fastseg", "train", "aam", folder, "-o", folder / "model.h5", *options)
    engine, case = fastseg.load(folder / "model.h5").engine, trunk(100, shape)
    coarse = replace(engine, classifiers=tuple(replace(one, surface=None) for one in engine.classifiers))
    for name, variant in (("coarse", coarse), ("default", engine)):
        fit = aam.fit(variant, case.image)
        figures[name] = {
            "dice": fit.masks.segments[0].dice(case.labels.segments[0]),
            "seconds": sum(fit.seconds.values()),
        }
    return figures


def many_structures(context):
    """The cost of everything but the network's steps, whose number does not depend on the structures."""
    figures, settings = {}, HEAD.brief if context.quick else {"network_steps": 100, "calibration_fits": 8}
    for count in (12,) if context.quick else (37, 100):
        cases, case = [organs(seed, count) for seed in range(6)], organs(100, count)
        began = time.process_time()
        model = fastseg.train("aam", cases, settings=settings)
        figures[count] = {"training_cpu_seconds": time.process_time() - began, "model_mb": len(model.to_bytes()) / 1e6}
        figures[count]["dice"] = np.mean(list(mean_dice(model, [case]).values()))
        began = time.process_time()
        model.segment(case.image)
        figures[count]["segmenting_cpu_seconds"] = time.process_time() - began
    return figures


def _every_fourth_slice(case):
    known = np.arange(case.image.shape[2]) % 4 == 0
    drawn = tuple(Segment.from_mask(one.structure, case.labels[one.name].array & known) for one in case.labels.segments)
    ignored = Segment.from_mask(Structure("ignore", 255), np.broadcast_to(~known, case.image.shape))
    return replace(case, labels=replace(case.labels, segments=drawn, ignored=ignored))


def fewer_labels(context):
    """Short trainings on the first hippocampi: whole, on every fourth slice, and going on from half of them."""
    folders = data_sets(context)
    folder = folders.get("hippocampus") or next(iter(folders.values()))
    settings = HEAD.brief if context.quick else SHORT
    cases, test = list(fastseg.read_dataset(folder, cases=SOME_CASES)), read_cases(folder)

    def trained(data, earlier=None):
        began = time.process_time()
        model = fastseg.train("aam", data, settings=settings, earlier=earlier)
        return model, {"cpu_seconds": time.process_time() - began, "dice": mean_dice(model, test)}

    half, before = trained(cases[: len(cases) // 2])
    return {
        "afresh": trained(cases)[1],
        "every_fourth_slice": trained([*map(_every_fourth_slice, cases)])[1],
        "half_the_cases": before,
        "going_on_from_half": trained(cases, half)[1],
    }


def run(context):
    """A quick run trains too briefly to be accurate, and shows only the costs."""
    return {part.__name__: part(context) for part in (large_structure, many_structures, fewer_labels)}
