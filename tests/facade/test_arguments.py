"""An argument of the wrong type gets a typed error that names it, in every public call."""

import inspect

import numpy as np
import pytest

import fastseg
from fastseg import ArgumentTypeError, io
from fastseg.batch.run import BatchOptions
from tests.analysis.shapes import boxes

LABELS = boxes(((2, 2, 2), (10, 10, 6)), names=["mandible"])
# Flags take anything that has a truth.
UNCHECKED = {"overwrite", "keep_failed", "probabilities"}


class Wrong:
    pass


@pytest.fixture(scope="module")
def calls(aam_model, asm_model, head_case, aneurysm_case, tmp_path_factory):
    """Each public call, with arguments that would do."""
    folder, image, result = tmp_path_factory.mktemp("arguments"), head_case.image, aam_model.segment(head_case.image)
    (scan,), (mask,) = io.write_image(image, folder / "images/a.nii"), result.save(folder / "labels/a.nii")
    (points := folder / "points.csv").write_text("R,A,S\n0,0,0\n")
    out = folder / "out"
    return {
        fastseg.train: {"method": "aam", "data": folder},
        fastseg.crossval: {"method": "aam", "data": [head_case] * 2},
        fastseg.load: {"path": "model.h5"},
        fastseg.evaluate: {"predicted": LABELS, "reference": LABELS},
        fastseg.measure: {"masks": LABELS},
        fastseg.shapes: {"model": aam_model, "inputs": [mask]},
        fastseg.merge: {"labels": [mask], "output": out / "merged.nii"},
        fastseg.segment_batch: {"model": aam_model, "inputs": [scan], "output": out},
        fastseg.read_dataset: {"folder": folder},
        fastseg.read_image: {"path": scan},
        fastseg.read_labels: {"path": mask},
        fastseg.read_points: {"path": points},
        fastseg.read_corrections: {"path": points},
        fastseg.to_nibabel: {"volume": image},
        fastseg.to_simpleitk: {"volume": image},
        fastseg.warmup: {},
        fastseg.Model.from_bytes: {"data": aam_model.to_bytes()},
        fastseg.Segmentation.from_labels: {"labels": LABELS.labels},
        aam_model.read_image: {"path": scan},
        aam_model.correct: {"result": result, "points": image.grid.to_patient(np.array(image.shape) / 2)},
        aam_model.save: {"path": out / "model.h5"},
        aam_model.plot_modes: {},
        asm_model.segment: {"image": aneurysm_case.image.array, "affine": np.eye(4), "start": [[0, 0, 0], [0, 0, 9]]},
        result.probability: {"structure": "mandible"},
        result.save: {"path": out / "mask.nii"},
        result.plot: {},
        fastseg.evaluate(LABELS, LABELS).save: {"path": out / "scores.csv"},
    }


def test_every_public_function_is_tried(calls):
    functions = {one for name in fastseg.__all__ if inspect.isfunction(one := getattr(fastseg, name))}
    assert functions - set(calls) == set()


def test_each_wrong_argument_is_named(calls):
    unnamed = []
    for call, arguments in calls.items():
        names = set(inspect.signature(call).parameters)
        if call is fastseg.segment_batch:
            names = names - {"options"} | BatchOptions.__optional_keys__
        for name in names - UNCHECKED - ({"report"} if call is fastseg.segment_batch else set()):
            try:
                outcome = call(**arguments | {name: Wrong()})
            except Exception as error:
                outcome = error
            if not (isinstance(outcome, ArgumentTypeError) and (name in str(outcome) and "Wrong" in str(outcome))):
                unnamed.append(f"{call.__qualname__}({name}): {outcome!r}"[:200])
    assert not unnamed, "\n".join(unnamed)
