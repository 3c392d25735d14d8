"""Data sets, cached models and scores for the AAM benchmarks."""

import json
import shutil
import subprocess
import sys
import time
from itertools import product

import numpy as np

import fastseg
from fastseg import aam
from fastseg.analysis.evaluation.folds import assign_folds
from fastseg.core.segmentation import Case
from fastseg.demo.examples import HEAD, TRAINING_SEEDS

# A child inherits its parent's peak memory, so a small process stands between the benchmark and what it measures.
WATCHER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""
WITH_TEST_SCANS = ("headneck", "hippocampus", "heart")
WITHOUT_TEST_SCANS = ("abdomen", "mouse")


def fold_of(context, name, fold):
    """A set without test scans, laid out so that those of a fold of `fastseg crossval --folds 2` are the test scans."""
    source, folder = context.data / name, context.scratch / f"{name}-{fold}"
    if not folder.exists():
        folder.mkdir()
        shutil.copyfile(source / "dataset.json", folder / "dataset.json")
        names = fastseg.read_dataset(source).names
        for (case, own), kind in product(zip(names, assign_folds(names, 2, 0), strict=True), ("images", "labels")):
            (part := folder / f"{kind}{'Ts' if own == fold else 'Tr'}").mkdir(exist_ok=True)
            shutil.copyfile(source / f"{kind}Tr" / f"{case}.nii.gz", part / f"{case}.nii.gz")
    return folder


def data_sets(context):
    """Folders by name, a head CT first. A set without test scans is given as its first fold."""
    if not context.quick:
        folds = {name: fold_of(context, name, 1) for name in WITHOUT_TEST_SCANS}
        return {name: context.data / name for name in WITH_TEST_SCANS} | folds
    folder = context.scratch / "synthetic-heads"
    if not folder.exists():
        HEAD.write(folder, HEAD.cases(TRAINING_SEEDS), HEAD.cases(range(100, 103)))
    return {folder.name: folder}


def presets_for(folder):
    """The paper's method is scored on sets of the kind that it was made for."""
    return tuple(aam.PRESETS) if folder.name in ("headneck", "hippocampus", "synthetic-heads") else ("default",)


def read_cases(folder, split="Ts"):
    names = {structure.value: structure.name for structure in fastseg.read_dataset(folder, cases=4).structures}
    return [
        Case(
            path.name, fastseg.read_image(path), fastseg.read_labels(folder / f"labels{split}" / path.name, None, names)
        )
        for path in sorted((folder / f"images{split}").glob("*.nii.gz"))
    ]


def timed_process(*arguments):
    """Run Python to its end; give the wall time and the peak memory."""
    command = [sys.executable, "-c", WATCHER, sys.executable, *map(str, arguments)]
    began = time.perf_counter()
    printed = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
    return {"seconds": time.perf_counter() - began, "peak_mb": int(printed.split()[-1]) / 1024}


def model_path(context, folder, preset):
    """Train in a process of its own, once; what that cost is kept beside the model."""
    path = context.scratch / f"{folder.name}-{preset}.h5"
    if not path.exists():
        cost = timed_process("-m", "benchmarks.aam_train", folder, path, preset, *["small"] * context.quick)
        cost |= json.loads(path.with_suffix(".json").read_text()) | {"model_mb": path.stat().st_size / 2**20}
        path.with_suffix(".json").write_text(json.dumps(cost))
    return path


def trained(context, folder, preset="default"):
    return fastseg.load(model_path(context, folder, preset))


def dice_of(masks, case):
    """For each structure of the model; NaN for one that the case lacks."""
    true = {segment.name: segment for segment in case.labels.segments if segment.voxels}
    return [found.dice(true[found.name]) if found.name in true else np.nan for found in masks.segments]


def by_structure(model, values):
    return {structure.name: float(value) for structure, value in zip(model.structures, values, strict=True)}


def mean_dice(model, cases):
    return by_structure(model, np.nanmean([dice_of(model.segment(case.image).masks, case) for case in cases], axis=0))
