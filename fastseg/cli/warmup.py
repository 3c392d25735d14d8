"""Compile every kernel now, so that no later run waits for it."""

from __future__ import annotations

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """The command takes none."""


def run(arguments: argparse.Namespace) -> int:
    from fastseg.cli.options import wants_progress
    from fastseg.demo.precompile import warmup

    print(f"The compiled kernels are in {warmup(progress=wants_progress())}")
    return 0
