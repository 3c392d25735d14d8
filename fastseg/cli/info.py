"""Show what a model was trained on and expects, an image's geometry, or the series in a folder."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", type=Path, metavar="MODEL_OR_IMAGE", help="a model, an image or a DICOM folder")
    parser.add_argument("--series", metavar="SERIES", help="the series of a DICOM folder to show")


def run(arguments: argparse.Namespace) -> int:
    from fastseg.io import describe
    from fastseg.model import load
    from fastseg.store.seal import is_model

    path = arguments.path
    if path.suffix.lower() in (".h5", ".hdf5") or is_model(path):
        print(load(path).describe())
    else:
        print(describe(path, series=arguments.series))
    return 0
