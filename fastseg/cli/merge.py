"""Join label files of one scan into one file, or convert one to another format.

If the output is an RTSTRUCT and an input is one, the output is a copy of it with the other structures added.
"""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from fastseg.cli import options
from fastseg.io.suffixes import FORMATS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("labels", type=Path, nargs="+", metavar="LABELS", help="label files in any format, or folders of masks")
    add("-o", "--output", type=Path, required=True, metavar="OUT", help="the file to write")
    add("--image", type=Path, metavar="SCAN", help="the scan whose grid to use; for RTSTRUCT and SEG, its DICOM folder")
    add("--series", metavar="SERIES", help="the series of that folder, by number, description or UID")
    add("--format", choices=FORMATS, help="the format to write (default: by OUT's suffix)")
    add(
        "--rename",
        nargs="+",
        action="extend",
        default=[],
        metavar="OLD=NEW",
        help="new names; where inputs share a name the first keeps it, and FILE:OLD=NEW renames in one file",
    )
    options.add_overwrite_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.io import merge, output_paths
    from fastseg.io.names import listed
    from fastseg.settings import parse_assignments

    merged = merge(
        arguments.labels,
        arguments.output,
        image=arguments.image,
        series=arguments.series,
        format=arguments.format,
        names=parse_assignments(arguments.rename),
        overwrite=arguments.overwrite,
    )
    for note in merged.notes:
        print(f"note: {note}", file=sys.stderr)
    print(f"wrote {listed(output_paths(arguments.output, arguments.format, list(merged)))}: {listed(merged, 40)}")
    return 0
