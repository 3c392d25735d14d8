"""Compiling ahead, by putting every kernel to brief use."""

from __future__ import annotations

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from fastseg.analysis.evaluation import score_case
from fastseg.analysis.measurement import measure
from fastseg.core.errors import OutputError
from fastseg.core.progress import Reporter, showing, track
from fastseg.core.segmentation import Case
from fastseg.demo.examples import EXAMPLES, Example
from fastseg.kernels.doubts import near_zero
from fastseg.kernels.jit import cache_folder
from fastseg.model import Model, builtin_names, load
from fastseg.phantoms.vessel_tree import draw_arteries, random_arteries
from fastseg.settings import PRESETS
from fastseg.views.report import write_case


def warmup(*, progress: Reporter = False) -> Path:
    """Compile the kernels of every method, preset and built-in model, so that no later call waits for them.

    Parameters
    ----------
    progress : bool or callable
        True for a bar, or a function that is given each `Progress` and may raise `Cancelled`.

    Returns
    -------
    Path
        The folder that keeps the kernels.

    Raises
    ------
    OutputError
        If no such folder can be written.
    """
    with showing(progress):
        folder = cache_folder()
        if folder is None:
            raise OutputError("there is nowhere to keep compiled kernels: set NUMBA_CACHE_DIR to a writable folder")
        for example, preset in track(list(product(EXAMPLES, PRESETS)), "compiling"):
            *training, case = example.cases(range(6))
            _use(example.train(training, preset=preset, brief=True), example, case)
        for model in map(load, builtin_names()):
            example = next(example for example in EXAMPLES if example.method == model.method)
            (case,) = example.cases([0])
            model.segment(case.image, start=example.start(case, clicks=True))
        measure(draw_arteries(random_arteries(0), (2, 2, 2), cut=True))  # only a fork needs some kernels
        ones = np.ones(3, np.float32)
        near_zero(ones.reshape(1, 1, 3), ones, ones[0], ones[0])  # only large structures have their surfaces redrawn
    return folder


def _use(model: Model, example: Example, case: Case) -> None:
    model.segment(case.image, start=example.start(case, clicks=True))
    result = model.segment(case.image, start=example.start(case))
    name = case.labels.segments[0].name
    voxels = np.argwhere(case.labels[name].array)
    edge, inside = case.image.grid.to_patient(voxels[[0, len(voxels) // 2]])
    model.correct(result, edge, name, inside=inside, outside=case.image.grid.to_patient(np.maximum(voxels[0] - 2, 0)))
    score_case(case.name, result.masks, case.labels, case.image)
    measure(case.labels, case.image)
    result.shapes  # noqa: B018 (fitting them compiles their kernel)
    with tempfile.TemporaryDirectory() as scratch:
        write_case(Path(scratch), case.name, case.image, result.masks, case.labels)
