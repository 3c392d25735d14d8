"""Options and habits that several commands share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fastseg.core.errors import InputError, OutputError
from fastseg.methods import METHODS
from fastseg.settings import PRESETS, parse_assignments


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def add_training_arguments(parser: argparse.ArgumentParser) -> None:
    """The method, the data set, and how to train; `training_options` reads them."""
    add = parser.add_argument
    add("method", choices=METHODS, help="asm for a tube, from a start; aam for any structures, fully automatic")
    add("dataset", type=Path, metavar="DATASET", help="a Decathlon or nnU-Net folder, images/ and labels/, or patients")
    add("--preset", choices=PRESETS, help="the most accurate method (default), or the published one")
    add("--cases", type=positive, metavar="N", help="use only the first N cases by name")
    add("--labels", nargs="+", action="extend", metavar="NAME", help="the structures to learn; an ASM joins them")
    add("--wall", nargs="+", action="extend", metavar="NAME", help="ASM: the structures that make up the outer wall")
    add("--lumen", metavar="NAME", help="ASM: the structure to learn as a second contour inside the wall")
    add("--channel", type=int, metavar="N", help="learn from this channel alone (default: all)")
    add("--set", nargs="+", action="extend", default=[], metavar="KEY=VALUE", help="change settings of the preset")
    add("--seed", type=int, default=0, metavar="N", help="the same data and seed give the same model (default: 0)")


def training_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `fastseg.train`."""
    settings = parse_assignments(arguments.set)
    if (arguments.wall or arguments.lumen) and not METHODS[arguments.method].tubular:
        raise InputError("--wall and --lumen are for an ASM; give an AAM's structures with --labels")
    if arguments.lumen:
        settings["lumen"] = arguments.lumen
    return {
        "preset": arguments.preset,
        "cases": arguments.cases,
        "labels": [*(arguments.wall or ()), *(arguments.labels or ())] or None,
        "channel": arguments.channel,
        "settings": settings,
        "seed": arguments.seed,
    }


def add_overwrite_argument(parser: argparse.ArgumentParser) -> None:
    text = "replace files that are not this command's own, unchanged outputs; never an input"
    parser.add_argument("--overwrite", action="store_true", help=text)


def check_outputs(outputs: Iterable[tuple[Path | None, str]], inputs: Iterable[Any], overwrite: bool) -> None:
    """Fail before the work, not after it. Each output comes with its kind; `inputs` may be files or folders."""
    from fastseg.io import atomic, input_files

    sources = [Path(source) for source in inputs if source and os.path.exists(source)]  # noqa: PTH110 (never raises)
    named = [source for source in sources if not source.is_dir()]
    taken: set[Path] = set()
    for path, kind in outputs:
        if path is None:
            continue
        if path.resolve() in taken:
            raise OutputError(f"{path} is given for two outputs")
        taken.add(path.resolve())
        # A table, page or model that lies in a folder of inputs is not read from there.
        read = named if path.suffix.lower() in (".csv", ".html", ".h5") else sources
        files = [file for source in read for file in input_files(source)] if path.exists() else []
        atomic.check(path, kind, overwrite=overwrite, inputs=files)


def add_threads_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=positive, metavar="N", help="threads in all (default: the usable cores)")


def add_worker_arguments(parser: argparse.ArgumentParser) -> None:
    """Where work runs; `worker_options` reads them."""
    parser.add_argument("--jobs", type=positive, metavar="N", help="worker processes (default: one for each thread)")
    add_threads_argument(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster, which must see the files")


def worker_options(arguments: argparse.Namespace) -> dict[str, Any]:
    """Keyword arguments for `batch.executors.run_tasks`."""
    if arguments.scheduler:
        import logging

        logging.disable(logging.ERROR)  # Dask logs tracebacks of what the cases' own reasons already say
    return {"jobs": arguments.jobs, "threads": arguments.threads, "executor": arguments.scheduler}


def wants_progress() -> bool:
    return sys.stderr.isatty()


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        print(f"note: {note}", file=sys.stderr)
