"""What the commands that write tables share: their outputs, and keeping those off their inputs."""

from __future__ import annotations

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastseg.cli import options

if TYPE_CHECKING:
    from fastseg.analysis.evaluation import Scores

_FAILURES_SHOWN = 20


def add_score_arguments(parser: argparse.ArgumentParser, page: str) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="SCORES.csv", help="write every measure, a row a case and structure")
    add("--tolerance", type=float, metavar="MM", help="the tolerance of the surface Dice (default: 2)")
    add("--report", nargs="?", const=True, metavar="PAGE.html", help=f"write a page (default: SCORES.html, or {page})")
    options.add_overwrite_argument(parser)
    parser.set_defaults(default_page=Path(page))


def tolerance(arguments: argparse.Namespace) -> dict[str, Any]:
    return {} if arguments.tolerance is None else {"tolerance_mm": arguments.tolerance}


def checked_page(arguments: argparse.Namespace, inputs: Iterable[Any]) -> Path | None:
    """The report's path, once it is known that the outputs can be written."""
    page = Path(arguments.report) if isinstance(arguments.report, str) else None
    if arguments.report is True:
        page = arguments.output.with_suffix(".html") if arguments.output else arguments.default_page
    elif page and (page.is_dir() or not page.suffix):
        page /= arguments.default_page
    options.check_outputs([(arguments.output, "score table"), (page, "report")], inputs, arguments.overwrite)
    return page


def finish(scores: Scores, output: Path | None, page: Path | None, overwrite: bool) -> int:
    """Save and print; the exit status is 1 if any case failed."""
    if output:
        scores.save(output, overwrite=overwrite)
    options.print_notes(scores.notes)
    failures = list(dict.fromkeys(f"{row['case']}: failed: {row['reason']}" for row in scores.failures))
    for failure in failures[:_FAILURES_SHOWN]:
        print(failure, file=sys.stderr)
    if len(failures) > _FAILURES_SHOWN:
        print(f"and {len(failures) - _FAILURES_SHOWN} more failures", file=sys.stderr)
    print(scores)
    for label, path in (("Scores", output), ("Report", page)):
        if path:
            print(f"{label}: {path}")
    return int(bool(failures))
