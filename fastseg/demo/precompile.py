"""Compiling ahead, by putting every kernel to brief use."""

from __future__ import annotations

import tempfile
from itertools import product
from pathlib import Path

import numpy as np

from fastseg.analysis.evaluation import score_case
from fastseg.analysis.measurement import measure
from fastseg.core.errors import OutputError
from fastseg.core.progress import showing, track
from fastseg.demo.examples import EXAMPLES
from fastseg.kernels.jit import cache_folder
from fastseg.settings import PRESETS
from fastseg.views.report import write_case


def warmup(*, progress: bool = False) -> Path:
    """Compile the kernels of both methods and presets, and give the folder that keeps them."""
    folder = cache_folder()
    if folder is None:
        raise OutputError("there is nowhere to keep compiled kernels: set NUMBA_CACHE_DIR to a writable folder")
    with showing(progress), tempfile.TemporaryDirectory() as scratch:
        for example, preset in track(list(product(EXAMPLES, PRESETS)), "compiling"):
            *training, case = example.cases(range(6))
            model = example.train(training, preset=preset, brief=True)
            result = model.segment(case.image, start=example.start(case))
            segment = case.labels.segments[0]
            edge = np.argwhere(case.labels[segment.name].array)[0]
            model.correct(result, case.image.grid.to_patient(edge), segment.name)
            score_case(case.name, result.masks, case.labels, case.image)
            measure(case.labels, case.image)
            write_case(Path(scratch), case.name, case.image, result.masks, case.labels)
    return folder
