"""The command line. Each command is a module with `add_arguments(parser)` and `run(arguments) -> int`."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from fastseg.core import compiling, lean_imports
from fastseg.core.errors import FastsegError
from fastseg.core.version import VERSION

COMMANDS = (
    "demo",
    "train",
    "segment",
    "evaluate",
    "crossval",
    "measure",
    "shapes",
    "merge",
    "view",
    "info",
    "warmup",
)
UNUSABLE, INTERRUPTED = 2, 130
OBJECTS_BETWEEN_COLLECTIONS = 500_000  # more than the imports make: they leave no garbage, and searching is slow


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(UNUSABLE, f"{self.prog}: {message} (see {self.prog} --help)\n")


def build_parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="fastseg",
        description="Learn a 3D segmenter from a few dozen labelled scans, then segment new scans on a CPU.",
        epilog="Exit status: 0 all done, 1 some case failed, 2 unusable input or arguments. For research use only.",
    )
    parser.add_argument("--version", action="version", version=f"fastseg {VERSION}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = import_module(f"fastseg.cli.{name}")
        command = commands.add_parser(name, help=str(module.__doc__).partition("\n")[0], description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and give its exit status."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # fastseg has its own threads, and these are slow to start
    lean_imports.install()
    thresholds = gc.get_threshold()
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)  # a last search for garbage among Numba's objects would outlast a fit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # no name is worth a crash on a narrow console
    try:
        arguments = build_parser().parse_args(argv)
        compiling.wanted.set()
        if arguments.command in ("evaluate", "measure"):  # the others reach their kernels through a method
            compiling.watch()
        return arguments.run(arguments)
    except BrokenPipeError:  # the reader of our output, such as `head`, has had enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (FastsegError, OSError, MemoryError) as error:
        print(f"fastseg: {str(error) or 'out of memory'}", file=sys.stderr)
        return UNUSABLE
    except KeyboardInterrupt:
        print("fastseg: interrupted", file=sys.stderr)
        return INTERRUPTED
    finally:
        compiling.wanted.clear()
        gc.set_threshold(*thresholds)
