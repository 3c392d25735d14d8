"""Learn a model from labelled scans."""

from __future__ import annotations

import argparse
import time
from pathlib import Path

from fastseg.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_training_arguments(parser)
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="MODEL.h5", help="the model file to write")
    parser.add_argument("--overwrite", action="store_true", help="replace an output that is not a fastseg model")
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg.training import train

    began = time.perf_counter()
    _check_output(arguments.output, arguments.dataset, arguments.overwrite)
    model = train(
        arguments.method,
        arguments.dataset,
        **options.training_options(arguments),
        threads=arguments.threads,
        progress=options.wants_progress(),
    )
    model.save(arguments.output)
    options.print_notes(model.notes)
    names = ", ".join(structure.name for structure in model.structures)
    seconds = time.perf_counter() - began
    print(f"Learned {names} from {model.provenance.cases} cases in {seconds:.0f} s: {arguments.output}")
    return 0


def _check_output(output: Path, dataset: Path, overwrite: bool) -> None:
    """Find out before the training, not after it, that the model cannot be saved."""
    import tempfile

    from fastseg.batch.destination import writing
    from fastseg.batch.guard import InputGuard
    from fastseg.core.errors import OutputError
    from fastseg.store.seal import is_model

    if output.is_dir():
        raise OutputError(f"{output} is a folder: give the model a file name, such as {output / 'model.h5'}")
    if output.exists() and output.stat().st_size and not is_model(output):
        InputGuard(dataset.rglob("*")).check(output)
        if not overwrite:
            raise OutputError(f"{output} exists and is not a fastseg model: move it, or give --overwrite")
    with writing(output):
        tempfile.TemporaryFile(dir=next(folder for folder in output.absolute().parents if folder.exists())).close()
