"""Segment scans with a model.

With an output folder, running the same command again does only what is left.
"""

from __future__ import annotations

import argparse
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from fastseg.cli import options
from fastseg.core.errors import InputError
from fastseg.io.suffixes import FORMATS, suffix_of
from fastseg.settings import parse_assignments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL.h5", help="a model from fastseg train")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="images, DICOM series, folders of those, CSV manifests")
    add("-o", "--output", required=True, metavar="OUT", help="a folder; or, for one scan, a file name")
    add("--start", type=Path, metavar="PATH", help="ASM: a start mask or markups file, or a folder of them by case")
    add("--correct", type=Path, metavar="PATH", help="markups that the boundary must pass through, or a folder of them")
    add("--structure", metavar="NAME", help="the structure that --correct applies to (default: the nearest)")
    add("--series", metavar="SERIES", help="which series of a DICOM folder to read, as fastseg info lists them")
    add("--channel", type=int, metavar="N", help="the channel to use of multi-channel cases (case_000N)")
    add("--format", choices=FORMATS, help="the format of the masks (default: by OUT's suffix, or nifti)")
    add("--rename", nargs="+", action="extend", default=[], metavar="OLD=NEW", help="your own names for structures")
    add("--probabilities", action="store_true", help="also write a probability map of each structure")
    add("--keep-failed", action="store_true", help="write the mask of a failed case too")
    add("--report", action="store_true", help="write an HTML page with pictures, doubtful cases first")
    add("--overwrite", action="store_true", help="replace files that fastseg did not write")
    options.add_worker_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    names_a_file = suffix_of(Path(arguments.output)) and not arguments.output.endswith(("/", "\\"))
    rows = _to_file(arguments) if names_a_file and not Path(arguments.output).is_dir() else _to_folder(arguments)
    return int(any(row["status"] == "failed" for row in rows))


def _search_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in ("start", "series", "channel")} | {"corrections": arguments.correct}


def _case_options(arguments: argparse.Namespace) -> dict[str, Any]:
    keys = ("format", "structure", "probabilities", "keep_failed", "report")
    return {key: getattr(arguments, key) for key in keys} | {"names": parse_assignments(arguments.rename)}


def _to_folder(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    from fastseg.batch.run import segment_batch

    batch = segment_batch(
        arguments.model,
        arguments.inputs,
        arguments.output,
        **_search_options(arguments),
        **_case_options(arguments),
        **options.worker_options(arguments),
        overwrite=arguments.overwrite,
        progress=options.wants_progress(),
    )
    options.print_notes(batch.notes)
    for row in batch.rows:
        _print_doubts(row)
    counts = ", ".join(f"{batch.counts[status]} {status}" for status in ("ok", "check", "failed"))
    print(f"{counts}{f' ({batch.reused} already done)' if batch.reused else ''}: {batch.summary}")
    if batch.report:
        print(f"Report: {batch.report}")
    return batch.rows


def _to_file(arguments: argparse.Namespace) -> list[dict[str, Any]]:
    from fastseg.batch.scans import find_scans
    from fastseg.batch.single import layout_beside, segment_to_file
    from fastseg.batch.task import Options
    from fastseg.core.threads import budget
    from fastseg.io.atomic import InputGuard
    from fastseg.model import load

    output = Path(arguments.output)
    if arguments.scheduler:
        raise InputError("with --scheduler, the output must be a folder")
    model = load(arguments.model)
    scans = find_scans(arguments.inputs, **_search_options(arguments))
    if len(scans) > 1:
        raise InputError(f"{len(scans)} scans cannot go into the one file {output}: give a folder as the output")
    guard = InputGuard([arguments.model, *arguments.inputs])
    with budget(arguments.threads):
        chosen = Options(**_case_options(arguments))
        row = segment_to_file(model, scans[0], output, chosen, guard=guard, overwrite=arguments.overwrite)
    _print_doubts(row)
    for name in (structure.name for structure in model.structures if row["output"]):
        volume, quality = row.get(f"volume_ml_{name}"), row.get(f"quality_{name}")
        cut = ", cut by the edge of the scan" if name in row["partial"].split("; ") else ""
        expected = "" if quality is None else f", expected Dice {quality:.2f}"
        print(f"{name}: absent" if volume is None else f"{name}: {volume:.2f} mL{expected}{cut}")
    written = ", ".join(str(output.parent / path) for path in row["output"].split("; "))
    print(f"{row['status']}: {written if row['output'] else 'no mask written (--keep-failed writes it)'}")
    if arguments.report:
        print(f"Report: {output.parent / layout_beside(output, row['case']).page}")
    return [row]


def _print_doubts(row: Mapping[str, Any]) -> None:
    if row["notes"]:
        options.print_notes([f"{row['case']}: {row['notes']}"])
    if row["status"] != "ok":
        print(f"{row['case']}: {row['status']}: {row['reason']}", file=sys.stderr)
