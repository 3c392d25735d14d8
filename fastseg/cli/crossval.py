"""Cross-validate a method on a data set, or compare two presets or settings."""

from __future__ import annotations

import argparse

from fastseg.cli import options, scores
from fastseg.settings import parse_assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    add = parser.add_argument
    split = parser.add_mutually_exclusive_group().add_argument
    split("--folds", type=_folds, metavar="K", help="the number of folds, or loo (default: 5)")
    split("--leave-one-out", dest="folds", action="store_const", const="loo", help="a fold for each case or group")
    add("--groups", metavar="CSV_OR_PATTERN", help="keeps a patient in one fold: columns case and group, or a regex")
    add("--compare", nargs="+", action="extend", metavar="PRESET|KEY=VALUE", help="a second variant, for a paired test")
    scores.add_score_arguments(parser, "crossval.html")
    options.add_worker_arguments(parser)


def _folds(text: str) -> int | str:
    return "loo" if text.lower() == "loo" else options.positive(text)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.analysis.evaluation import crossval

    page = scores.checked_page(arguments, [arguments.dataset, arguments.groups])
    changes = [change if "=" in change else f"preset={change}" for change in arguments.compare or ()]
    result = crossval(
        arguments.method,
        arguments.dataset,
        folds=arguments.folds,
        groups=arguments.groups,
        compare=parse_assignments(changes) or None,
        **options.training_options(arguments),
        **options.worker_options(arguments),
        **scores.tolerance(arguments),
        report=page,
        overwrite=arguments.overwrite,
        progress=options.wants_progress(),
    )
    return scores.finish(result, arguments.output, page, arguments.overwrite)
