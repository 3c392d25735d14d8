"""Score masks against reference labels.

Every case and structure of the reference is scored. A missing or empty prediction counts as a failure.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from fastseg.cli import options, scores
from fastseg.settings import parse_assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("predicted", type=Path, metavar="PREDICTED", help="a label file in any format, or a folder of cases")
    add("reference", type=Path, metavar="REFERENCE", help="the same, or a data set in any layout that trains")
    add("--images", "--image", type=Path, metavar="PATH", help="the scan or scans: for pictures, lumen and RTSTRUCT")
    add("--match", nargs="+", action="extend", default=[], metavar="REFERENCE=PREDICTED", help="pair these structures")
    scores.add_score_arguments(parser, "evaluation.html")
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.analysis.evaluation import evaluate

    page = scores.checked_page(arguments, [arguments.predicted, arguments.reference, arguments.images])
    result = evaluate(
        arguments.predicted,
        arguments.reference,
        images=arguments.images,
        match=parse_assignments(arguments.match),
        **scores.tolerance(arguments),
        report=page,
        overwrite=arguments.overwrite,
        threads=arguments.threads,
        progress=options.wants_progress(),
    )
    return scores.finish(result, arguments.output, page, arguments.overwrite)
