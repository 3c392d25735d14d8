"""Open napari with the fastseg panel, to segment a scan, correct it by clicking, and save it."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path

from fastseg.cli import options
from fastseg.core.errors import FastsegError, InputError
from fastseg.core.extras import require


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("scan", type=Path, nargs="?", metavar="SCAN", help="an image, a DICOM series, or a batch's output folder")
    add("--model", metavar="MODEL", help="a model file, or the name of a built-in model")
    add("--series", metavar="SERIES", help="which series of a DICOM folder to read, as fastseg info lists them")
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.model import load

    napari = require("napari", "napari")
    if arguments.scan and not arguments.scan.exists():
        raise InputError(f"{arguments.scan}: no such file or folder")
    model = load(arguments.model) if arguments.model else None
    # Without a screen Qt aborts the process.
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM"))):
        raise FastsegError("the viewer needs a screen, and DISPLAY is not set; `segment --report` needs none")
    from fastseg.napari.launch import view

    view(arguments.scan, model, series=arguments.series, threads=arguments.threads)
    napari.run()
    return 0
