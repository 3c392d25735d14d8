"""Show what a model was trained on, a file's geometry, a folder's series, or whether a data set can be trained on."""

from __future__ import annotations

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a model or its built-in name, an image, labels or a folder")
    parser.add_argument("--series", metavar="SERIES", help="the series of a DICOM folder to show")
    parser.add_argument("--channel", type=int, metavar="N", help="the channel, frame or phase to show")


def run(arguments: argparse.Namespace) -> int:
    from fastseg.io import describe
    from fastseg.model import builtin_names, load
    from fastseg.store.seal import is_model

    path = Path(arguments.path)
    built_in = arguments.path in builtin_names() and not path.exists()
    if built_in or path.suffix.lower() in (".h5", ".hdf5") or is_model(path):
        print(load(arguments.path).describe())
    else:
        print(describe(path, series=arguments.series, channel=arguments.channel))
    return 0
