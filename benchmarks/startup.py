"""Whole processes: `--help`, one small scan beside a bare Numba process, and the first demo with its compiling."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.example_models import example_model
from benchmarks.harness import Context, seconds
from fastseg import io
from fastseg.demo.examples import EXAMPLES
from fastseg.methods import METHODS
from fastseg.model import builtin_names, load

BARE_NUMBA = """
import numba, numpy

@numba.njit(cache=True)
def total(values):
    result = 0.0
    for value in values:
        result += value
    return result

total(numpy.ones(9))
"""


def first_results(folder: Path, interpreter: Path | str = sys.executable) -> dict:
    """The seconds to a first result from each built-in model, with nothing compiled."""
    figures = {}
    for name in builtin_names():
        example = next(example for example in EXAMPLES if example.method == load(name).method)
        (case,) = example.cases([100])
        (scan,) = io.write_image(case.image, folder / f"{name}.nii.gz")
        clicks = example.start(case, clicks=True)
        start = [] if clicks is None else [text for click in clicks for text in ("--click", *map("{:f}".format, click))]
        command = [interpreter, "-m", "fastseg", "segment", name, scan, *start, "-o", folder / f"{name}-mask.nii.gz"]
        began = time.perf_counter()
        environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / name), "PYTHONPATH": ""}
        subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        figures[name] = {"seconds": time.perf_counter() - began, "mask_written": command[-1].exists()}
    return figures


def python(*arguments: object, **environment: str) -> str:
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stderr


def run(context: Context) -> dict:
    repeats = 1 if context.quick else 7
    figures: dict = {}
    for name, arguments in {"import": ("-c", "import fastseg"), "help": ("-m", "fastseg", "--help")}.items():
        imports_numba = "numba" in python("-X", "importtime", *arguments)
        figures[name] = {"seconds": seconds(lambda a=arguments: python(*a), repeats), "imports_numba": imports_numba}
    with tempfile.TemporaryDirectory(dir=context.scratch) as name:
        folder = Path(name)
        (folder / "bare.py").write_text(BARE_NUMBA)
        figures["bare_numba_seconds"] = bare = seconds(lambda: python(folder / "bare.py"), repeats)
        for example in EXAMPLES:
            (case,) = example.cases([100])
            example.write(folder, [case], [])
            command = ["segment", example_model(context, example), folder / "imagesTr" / f"{case.name}.nii.gz"]
            command += ["-o", folder / "mask.nii.gz", "--overwrite"]
            command += ["--start", folder / "startsTr"] * METHODS[example.method].tubular
            taken = seconds(lambda command=command: python("-m", "fastseg", *command), repeats)
            figures[f"segment_{example.method}"] = {"seconds": taken, "over_bare_numba": taken / bare}

        def demo() -> None:
            python("-m", "fastseg", "demo", "-o", folder / "demo", NUMBA_CACHE_DIR=str(folder / "cache"))

        if not context.quick:
            figures["first_result"] = first_results(folder)
            figures["demo_seconds"] = {"first": seconds(demo, 1, warm=False), "again": seconds(demo, 1, warm=False)}
    return figures
