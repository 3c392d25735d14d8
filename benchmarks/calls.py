"""Every command and public function that no other benchmark times, on a small scan and on a large one.

The models are the built-in ones. Growth is from a tenth of the large scan's voxels to all of them, and from a few
cases to ten times as many.
"""

import io
import pickle
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

import fastseg
from benchmarks.aam_common import timed_process
from benchmarks.files import LARGE_SHAPE, enlarged, first_head
from benchmarks.harness import growth, seconds
from fastseg.core.segmentation import Segment, Segmentation
from fastseg.demo.examples import ANEURYSM
from fastseg.io import write_image, write_labels
from fastseg.phantoms.aneurysm import aneurysm
from fastseg.phantoms.vessel_tree import draw_arteries, random_arteries

FRAMES = 4
FEW_CASES = 3


def _edge_point(result):
    """Three voxels beyond the end of the first structure."""
    segment = result.masks.segments[0]
    voxels = np.argwhere(segment.inside[:, :, [segment.inside.shape[2] // 2]])
    offset = [part.start for part in segment.box] + np.array([3, 0, segment.inside.shape[2] // 2])
    return result.masks.grid.to_patient(voxels[-1] + offset)


def _drawn(plot):
    plot().savefig(io.BytesIO(), format="png")


def _on_results(model, case, folder, **start):
    """Python's calls that follow a segmentation. `replace` drops what is cached."""
    result = model.segment(case.image, **start)
    name, point = result.masks.segments[0].name, _edge_point(result)
    return {
        "segment": partial(model.segment, case.image, **start),
        "correct": partial(model.correct, result, point, name),
        "correct_inside": partial(model.correct, result, structure=name, inside=point),
        "labels": lambda: replace(result.masks).labels,
        "probability": partial(result.probability, name),
        "shapes": lambda: replace(result).shapes,
        "plot": partial(_drawn, result.plot),
        "save": partial(result.save, folder / "result.nii.gz"),
        "to_nibabel": result.to_nibabel,
        "to_simpleitk": result.to_simpleitk,
        "measure": partial(fastseg.measure, result.masks, case.image),
        "evaluate": partial(fastseg.evaluate, result.masks, result.masks),
    }


def _head_calls(case, folder):
    """The functions, and the commands' arguments."""
    model, image = fastseg.load("headneck"), case.image
    (scan,), labels = write_image(image, folder / "scan.nii.gz"), model.segment(image).masks
    mask = write_labels(labels, folder / "mask.nii.gz")[0]
    parts = [
        write_labels(Segmentation(image.grid, (one,)), folder / f"{one.name}.nii.gz")[0] for one in labels.segments
    ]
    moved = Segmentation(
        image.grid, tuple(Segment(one.structure, one.box, np.roll(one.inside, 1, 0)) for one in labels.segments)
    )
    other = write_labels(moved, folder / "other.nii.gz")[0]
    functions = _on_results(model, case, folder) | {
        "evaluate": partial(fastseg.evaluate, moved, labels),
        "evaluate_with_report": partial(fastseg.evaluate, other, mask, images=scan, report=folder / "page.html"),
        "segment_frames": partial(model.segment, fastseg.Volume.stacked([image] * FRAMES, "frames")),
        "merge": partial(fastseg.merge, parts, folder / "merged.nii.gz"),
        "shapes_of_a_mask": partial(fastseg.shapes, model, mask),
    }
    commands = {
        "segment": ["segment", "headneck", scan, "-o", folder / "out.nii.gz"],
        "segment_with_report": ["segment", "headneck", scan, "-o", folder / "out", "--report", "--probabilities"],
        "evaluate": ["evaluate", other, mask],
        "measure": ["measure", mask, "--image", scan],
        "shapes": ["shapes", "headneck", mask, "-o", folder / "shapes"],
        "merge": ["merge", *parts, "-o", folder / "merged.nii.gz"],
        "info": ["info", scan],
    }
    return functions, commands


def _vessel_calls(case, folder):
    clicks, (scan,) = ANEURYSM.start(case, clicks=True), write_image(case.image, folder / "scan.nii.gz")
    mask = write_labels(case.labels, folder / "mask.nii.gz")[0]
    start = [text for click in clicks for text in ("--click", *map("{:f}".format, click))]
    commands = {
        "segment": ["segment", "aorta", scan, *start, "-o", folder / "out.nii.gz"],
        "measure": ["measure", mask, "--image", scan],
        "measure_growth": ["measure", mask, mask],
    }
    return _on_results(fastseg.load("aorta"), case, folder, start=clicks), commands


def _timed(functions, commands, repeats):
    return {
        "python_seconds": {name: seconds(call, repeats) for name, call in functions.items()},
        "commands": {name: timed_process("-m", "fastseg", *arguments) for name, arguments in commands.items()},
    }


def _by_size(context, calls, small, make_large, folder):
    figures = {"small": _timed(*calls(small, folder / "small"), 1 if context.quick else 3)}
    if context.quick:
        return figures
    large = make_large()
    tenth = enlarged(small, np.rint(np.divide(large.image.shape, 10 ** (1 / 3))).astype(int).tolist())
    (lesser, _), (functions, commands) = calls(tenth, folder / "tenth"), calls(large, folder / "large")
    return figures | {
        "large": _timed(functions, commands, 3),
        "growth_at_ten_times": {name: growth(lesser[name], call) for name, call in functions.items()},
    }


def _trees():
    usual = np.array([1.3, 1.3, 2])
    small, large = (
        partial(fastseg.measure, draw_arteries(random_arteries(7), tuple(spacing), cut=True))
        for spacing in (usual, usual / 10 ** (1 / 3))
    )
    return {"small_seconds": seconds(small, 3), "large_seconds": seconds(large, 3), "growth": growth(small, large)}


def _by_cases(case, folder):
    model, calls = fastseg.load("headneck"), []
    result = model.segment(case.image)
    for count in (FEW_CASES, 10 * FEW_CASES):
        data = folder / str(count)
        for number in range(count):
            write_image(case.image, data / "images" / f"{number}.nii.gz")
            result.save(data / "labels" / f"{number}.nii.gz")
        calls.append({
            "read_dataset": lambda data=data: [*fastseg.read_dataset(data)],
            "evaluate": partial(fastseg.evaluate, data / "labels", data / "labels"),
            "shapes": partial(fastseg.shapes, model, data / "labels"),
        })  # fmt: skip
    few, many = calls
    return {
        name: {"seconds_a_case": seconds(few[name], 1) / FEW_CASES, "growth": growth(few[name], many[name])}
        for name in few
    }


def _on_models(name, folder):
    model = fastseg.load(name)
    calls = {
        "load": partial(fastseg.load, name),
        "save": partial(model.save, folder / "model.h5"),
        "pickle_and_back": lambda: pickle.loads(pickle.dumps(model)),
        "describe": model.describe,
        "load_and_shape_spaces": lambda: fastseg.load(name).shape_spaces,
        "plot_modes": partial(_drawn, model.plot_modes),
    }
    return {key: seconds(call, 1) for key, call in calls.items()}


def run(context):
    head = first_head(context)
    large_head, large_vessel = partial(enlarged, head, LARGE_SHAPE), partial(aneurysm, 100, size="full")
    with tempfile.TemporaryDirectory(dir=context.scratch) as name:
        folder = Path(name)
        figures = {
            "head": _by_size(context, _head_calls, head, large_head, folder / "head"),
            "vessel": _by_size(context, _vessel_calls, aneurysm(100), large_vessel, folder / "vessel"),
        }
        if context.quick:
            return figures
        return figures | {
            "measure_a_tree": _trees(),
            "cases": _by_cases(head, folder / "cases"),
            "models": {model: _on_models(model, folder) for model in ("headneck", "aorta")},
        }
