"""Give every case surfaces with the same vertices, score their shapes, and compare two groups."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from fastseg.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="MODEL", help="a model file, or a built-in model's name")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="scans or masks, folders of either, or a CSV manifest")
    add("-o", "--output", type=Path, required=True, metavar="DIR", help="the folder for shapes.csv and CASE.obj")
    add("--groups", type=Path, metavar="GROUPS.csv", help="compare two groups: columns case, group and perhaps subject")
    add("--start", type=Path, metavar="PATH", help="for a tube's scans: a start, or a folder with one for each case")
    add("--seed", type=int, default=0, metavar="N", help="of the permutations (default: 0)")
    options.add_overwrite_argument(parser)
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.analysis.shapes import shapes

    choices = {key: getattr(arguments, key) for key in ("groups", "start", "seed", "overwrite", "threads")}
    study = shapes(arguments.model, arguments.inputs, arguments.output, **choices, progress=options.wants_progress())
    options.print_notes(study.notes)
    failures = [row for row in study.rows if row["status"] == "failed"]
    for row in failures:
        print(f"{row['case']}: failed: {row['reason']}", file=sys.stderr)
    print(study)
    return int(bool(failures))
