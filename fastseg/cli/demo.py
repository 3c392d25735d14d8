"""Train, segment and score both methods on small synthetic scans."""

from __future__ import annotations

import argparse
from functools import partial
from pathlib import Path

from fastseg.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-o", "--output", type=Path, default=Path("fastseg-demo"), metavar="DIR", help="(default: %(default)s)"
    )
    options.add_overwrite_argument(parser)
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.core.threads import budget
    from fastseg.demo.tour import tour

    with budget(arguments.threads):
        say = partial(print, flush=True)
        tour(arguments.output, say, progress=options.wants_progress(), overwrite=arguments.overwrite)
    return 0
