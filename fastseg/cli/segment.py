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
    add("model", metavar="MODEL", help="a file from fastseg train, or a built-in model: aorta or headneck")
    add("inputs", type=Path, nargs="+", metavar="INPUT", help="images, DICOM series, folders of those, CSV manifests")
    add("-o", "--output", required=True, metavar="OUT", help="a folder; or, for one scan, a file name")
    point: dict[str, Any] = {"nargs": 3, "type": float, "action": "append"}
    start = parser.add_mutually_exclusive_group().add_argument
    start(
        "--start", type=Path, metavar="PATH", help="a tube's start: a mask, markups, a CSV, or a folder of them by case"
    )
    start(
        "--click", **point, dest="start", metavar=("R", "A", "S"), help="a click in the tube, in mm; give two or more"
    )
    start("--voxel", **point, dest="voxels", metavar=("I", "J", "K"), help="the same, as voxel indices from 0")
    marks: dict[str, Any] = {"nargs": "+", "action": "append", "metavar": "PATH|R A S"}
    add(
        "--correct",
        type=Path,
        metavar="PATH",
        help="points on the boundary, or labelled inside or outside; or a folder",
    )
    add("--inside", **marks, help="a point in mm that the structure must hold; or a file or folder of such points")
    add("--outside", **marks, help="the same, for points that it must not hold")
    add("--structure", metavar="NAME", help="the structure that corrections apply to (default: the nearest)")
    add("--frame", type=int, metavar="N", help="the frame of a time series that corrections apply to, from 0")
    add("--series", metavar="SERIES", help="which series of a DICOM folder to read, as fastseg info lists them")
    add("--channel", type=int, metavar="N", help="the channel to use of multi-channel cases (case_000N)")
    add("--format", choices=FORMATS, help="the format of the masks (default: by OUT's suffix, or nifti)")
    add("--rename", nargs="+", action="extend", default=[], metavar="OLD=NEW", help="your own names for structures")
    add("--probabilities", action="store_true", help="also write a probability map of each structure")
    add("--keep-failed", action="store_true", help="write the mask of a failed case too")
    add("--report", action="store_true", help="write an HTML page with pictures, doubtful cases first")
    options.add_overwrite_argument(parser)
    options.add_worker_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    names_a_file = suffix_of(Path(arguments.output)) and not arguments.output.endswith(("/", "\\"))
    return int(_to_file(arguments) if names_a_file and not Path(arguments.output).is_dir() else _to_folder(arguments))


def _search_options(arguments: argparse.Namespace) -> dict[str, Any]:
    sides = {side: _file_or_points(getattr(arguments, side), side) for side in ("inside", "outside")}
    keys = ("start", "voxels", "series", "channel")
    return {key: getattr(arguments, key) for key in keys} | sides | {"corrections": arguments.correct}


def _file_or_points(uses: list[list[str]] | None, option: str) -> Path | list[list[float]] | None:
    match uses:
        case None:
            return None
        case [[path]]:
            return Path(path)
    try:
        return [[float(r), float(a), float(s)] for r, a, s in uses]
    except ValueError:
        raise InputError(f"--{option} takes one file or folder, or three numbers each time that it is given") from None


def _case_options(arguments: argparse.Namespace) -> dict[str, Any]:
    keys = ("format", "structure", "frame", "probabilities", "keep_failed", "report")
    return {key: getattr(arguments, key) for key in keys} | {"names": parse_assignments(arguments.rename)}


def _to_folder(arguments: argparse.Namespace) -> bool:
    """Whether a case failed."""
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
    for row in batch:
        _print_doubts(row)
    tally = dict.fromkeys(("ok", "check", "failed"), 0) | batch.counts
    counts = ", ".join(f"{count} {status}" for status, count in tally.items())
    print(f"{counts}{f' ({batch.reused} already done)' if batch.reused else ''}: {batch.summary}")
    if batch.report:
        print(f"Report: {batch.report}")
    return bool(tally["failed"])


def _to_file(arguments: argparse.Namespace) -> bool:
    """Whether the case failed."""
    from fastseg.batch.scans import find_scans
    from fastseg.batch.single import segment_to_file
    from fastseg.batch.summary import volume_column
    from fastseg.batch.task import Layout, Options
    from fastseg.core.threads import budget
    from fastseg.model import blaming, locate, outlined
    from fastseg.store import seal

    output = Path(arguments.output)
    if arguments.scheduler:
        raise InputError("with --scheduler, the output must be a folder")
    file = locate(arguments.model)
    with blaming(arguments.model):
        model = outlined(seal.read(file), file.stem)
    scans = find_scans(arguments.inputs, model, **_search_options(arguments))
    if len(scans) > 1:
        raise InputError(f"{len(scans)} scans cannot go into the one file {output}: give a folder as the output")
    with budget(arguments.threads), blaming(arguments.model):
        chosen = Options(**_case_options(arguments))
        row = segment_to_file(
            model, scans[0], output, chosen, inputs=[file, *arguments.inputs], overwrite=arguments.overwrite
        )
    _print_doubts(row)
    for name in (structure.name for structure in model.structures if row["output"]):
        volumes = [row.get(volume_column(name, frame)) for frame in range(row.get("frames", 0)) or [None]]
        quality = row.get(f"quality_{name}")
        cut = ", cut by the edge of the scan" if name in row["partial"].split("; ") else ""
        expected = "" if quality is None else f", expected Dice {quality:.2f}"
        shown = ", ".join("absent" if volume is None else f"{volume:.2f}" for volume in volumes)
        unit = " mL by frame" if volumes[1:] else " mL"
        print(f"{name}: absent" if volumes == [None] else f"{name}: {shown}{unit}{expected}{cut}")
    written = ", ".join(str(output.parent / path) for path in row["output"].split("; "))
    print(f"{row['status']}: {written if row['output'] else 'no mask written (--keep-failed writes it)'}")
    if arguments.report and (page := output.parent / Layout.beside(row["case"], output).page).exists():
        print(f"Report: {page}")
    return row["status"] == "failed"


def _print_doubts(row: Mapping[str, Any]) -> None:
    if row["notes"]:
        options.print_notes([f"{row['case']}: {row['notes']}"])
    if row["status"] != "ok":
        print(f"{row['case']}: {row['status']}: {row['reason']}", file=sys.stderr)
