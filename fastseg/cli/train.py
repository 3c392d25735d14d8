"""Learn a model from labelled scans."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from fastseg.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.h5", help="the model file to write")
    parser.add_argument("--from", dest="earlier", metavar="MODEL", help="go on from this model, with more cases")
    parser.add_argument("--description", default="", metavar="TEXT", help="what fastseg info should say of the model")
    options.add_overwrite_argument(parser)
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.training import train

    began = time.perf_counter()
    options.check_outputs([(arguments.output, "model")], [arguments.dataset, arguments.earlier], arguments.overwrite)
    model = train(
        arguments.method,
        arguments.dataset,
        **options.training_options(arguments),
        earlier=arguments.earlier,
        description=arguments.description,
        threads=arguments.threads,
        progress=options.wants_progress(),
    )
    model.save(arguments.output, overwrite=arguments.overwrite)
    options.print_notes(model.notes)
    names = ", ".join(structure.name for structure in model.structures)
    seconds = time.perf_counter() - began
    print(f"Learned {names} from {model.provenance.cases} cases in {seconds:.0f} s: {arguments.output}")
    return 0
