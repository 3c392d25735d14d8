"""What the commands that write tables share: their outputs, and keeping those off their inputs."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fastseg.cli import options
from fastseg.core.errors import OutputError

if TYPE_CHECKING:
    from fastseg.analysis.evaluation import Scores

_FAILURES_SHOWN = 20


def add_score_arguments(parser: argparse.ArgumentParser, page: str) -> None:
    add = parser.add_argument
    add("-o", "--output", type=Path, metavar="SCORES.csv", help="write every measure, a row a case and structure")
    add("--tolerance", type=float, metavar="MM", help="the tolerance of the surface Dice (default: 2)")
    add("--report", nargs="?", const=True, metavar="PAGE.html", help=f"write a page (default: SCORES.html, or {page})")
    parser.set_defaults(default_page=Path(page))


def tolerance(arguments: argparse.Namespace) -> dict[str, Any]:
    return {} if arguments.tolerance is None else {"tolerance_mm": arguments.tolerance}


def checked_page(arguments: argparse.Namespace, inputs: Iterable[Any]) -> Path | None:
    """The report's path, once it is known that the outputs can be written and are no inputs."""
    from fastseg.views.report import is_report

    page = Path(arguments.report) if isinstance(arguments.report, str) else None
    if arguments.report is True:
        page = arguments.output.with_suffix(".html") if arguments.output else arguments.default_page
        if page.exists() and not is_report(page):
            raise OutputError(f"{page} exists and is not a fastseg report: give --report another name")
    elif page and (page.is_dir() or not page.suffix):
        page /= arguments.default_page
    check_outputs([arguments.output, page], inputs)
    return page


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Any]) -> None:
    """Fail before the work, not after it. In a folder of inputs, only tables and pages may be replaced."""
    from fastseg.batch.guard import InputGuard
    from fastseg.io import input_files

    paths = [Path(source) for source in inputs if source and os.path.exists(source)]  # noqa: PTH110 (never raises)
    guard = InputGuard(
        file for path in paths for file in input_files(path) if file == path or file.suffix not in (".csv", ".html")
    )
    chosen = [output for output in outputs if output]
    if len({output.resolve() for output in chosen}) < len(chosen):
        raise OutputError(f"{chosen[0]} is given for two outputs")
    for output in chosen:
        guard.check(output)
        folder = next(parent for parent in output.absolute().parents if parent.exists())
        if output.is_dir():
            raise OutputError(f"cannot write {output}: it is a folder")
        if not folder.is_dir() or not os.access(folder, os.W_OK):
            raise OutputError(f"cannot write {output}: {folder} is not a writable folder")


def finish(scores: Scores, output: Path | None, page: Path | None) -> int:
    """Save and print; the exit status is 1 if any case failed."""
    if output:
        scores.save(output)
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
