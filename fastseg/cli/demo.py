"""Train, segment and score both methods on small synthetic scans."""

from __future__ import annotations

import argparse
from pathlib import Path

from fastseg.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("fastseg-demo"), metavar="DIR", help="(default: %(default)s)"
    )
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.core.threads import budget
    from fastseg.demo.tour import tour

    with budget(arguments.threads):
        tour(arguments.output, lambda line: print(line, flush=True), options.wants_progress())
    return 0
