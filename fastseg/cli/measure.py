"""Measure volumes, intensities and diameters, and their change between two scans."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path
from typing import Any

from fastseg.cli import options, scores
from fastseg.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("masks", type=Path, metavar="MASKS", help="a label file in any format, or a folder of cases")
    add("later", type=Path, nargs="?", metavar="LATER", help="the masks of a later scan, to get the change")
    add("--image", "--images", type=Path, metavar="PATH", help="the scan or scans: adds intensities, and CT's lumen")
    add("--later-image", type=Path, metavar="PATH", help="the same, for LATER")
    add("--wall", nargs="+", action="extend", metavar="NAME", help="the structures of a vessel's outer wall")
    add("--lumen", metavar="NAME", help="the structure that is its lumen (default: the one called so, or nested)")
    add("--axis", type=int, choices=range(3), help="the array axis across the slices (default: by scan and tube)")
    add("-o", "--output", type=Path, metavar="TABLE.csv", help="write every figure, a row a case and structure")
    add("--profile", type=Path, metavar="PROFILE.csv", help="write the centre lines, with both diameters at each point")
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.analysis.measurement.cohort import measure_cases
    from fastseg.analysis.measurement.structures import measurement_table
    from fastseg.core.text_table import rounded
    from fastseg.io.tables import write_csv

    if arguments.later_image and not arguments.later:
        raise InputError("--later-image needs the later masks too")
    sources = [arguments.masks, arguments.image, arguments.later, arguments.later_image]
    scores.check_outputs([arguments.output, arguments.profile], sources)
    choices: dict[str, Any] = {key: getattr(arguments, key) for key in ("wall", "lumen", "axis", "threads")}
    cohort = measure_cases(*sources, **choices, progress=options.wants_progress())
    for path, rows in ((arguments.output, cohort.rows), (arguments.profile, cohort.profile_rows)):
        if path:
            write_csv(path, rounded(rows), ("case", "structure"))
    options.print_notes(cohort.notes)
    failures = [row for row in cohort.rows if "reason" in row]
    for row in failures:
        print(f"{row['case']}: failed: {row['reason']}", file=sys.stderr)
    print(measurement_table([row for row in cohort.rows if "reason" not in row]))
    return int(bool(failures))
