"""One scan to one named file, with no summary and no ledger beside it."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from dataclasses import replace
from pathlib import Path

from fastseg.batch import summary
from fastseg.batch.fingerprint import files_of
from fastseg.batch.scans import Scan, check_starts
from fastseg.batch.task import PICTURES, PROBABILITIES, Layout, Options, read_scan, segment_case
from fastseg.io import atomic, authorship
from fastseg.io.suffixes import output_format
from fastseg.model import Model
from fastseg.views import report

_KINDS = {PROBABILITIES: "image", PICTURES: "picture file"}


def segment_to_file(
    model: Model, scan: Scan, output: Path, options: Options, *, inputs: Iterable[Path], overwrite: bool
) -> summary.Row:
    """Segment in this process, and raise what goes wrong. `inputs` are files to spare besides the scan's own."""
    options = options.checked(model)
    options = replace(options, format=output_format(output, options.format))
    check_starts(model, [scan])
    folder, layout = output.parent, Layout.beside(scan.name, output)
    planned = layout.planned(model, options)
    kinds = {str(layout.page): "report"} if options.report else {}
    kinds |= {path: _KINDS.get(role, "result") for role, paths in planned.items() for path in paths}
    guard = atomic.InputGuard([*inputs, *files_of(scan.paths(model.channels))])
    for path in kinds:
        atomic.check_place(folder / path, guard)
    with atomic.writing(output):
        folder.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=atomic.PREFIX, dir=folder)
    with temporary as name, ThreadPoolExecutor(1) as reader:
        staging, image = Path(name), reader.submit(copy_context().run, read_scan, model, scan)
        model.engine  # noqa: B018 (its imports take as long as reading a large scan)
        row, _ = segment_case(model, scan, layout, options, staging, image.result)
        earlier = {path: authorship.digest_of(folder / path) for path in planned[str(options.format)]}
        if not row["output"] and any(earlier.values()):
            return summary.noted(row, f"{output} is from an earlier run, and is kept with its side files")
        if options.report:
            report.write_page(staging / layout.page, summary.for_report([row]), title=layout.case)
        staged = {path: digest for path in kinds if (digest := authorship.digest_of(staging / path))}
        for path, digest in () if overwrite else staged.items():
            atomic.check_loss(folder / path, kinds[path], digest)
        for path in staged:
            with atomic.writing(folder / path):
                (folder / path).parent.mkdir(exist_ok=True)
                (staging / path).replace(folder / path)
    if any(digest and digest != staged[path] for path, digest in earlier.items()):
        current = {folder / path for path in staged}
        for file in _side_files(folder, layout):  # those of the mask that has gone
            if file not in current and file not in guard:
                file.unlink()
        for side in (layout.probabilities, layout.pictures.parent):
            with suppress(OSError):
                (folder / side).rmdir()
    return row


def _side_files(folder: Path, layout: Layout) -> Iterator[Path]:
    """Those that are as fastseg wrote them."""
    found = {folder / layout.page: "report"}
    found |= dict.fromkeys((folder / layout.probabilities).glob("*.nii.gz"), _KINDS[PROBABILITIES])
    found |= dict.fromkeys((folder / layout.pictures.parent).glob("*.js"), _KINDS[PICTURES])
    return (file for file, kind in found.items() if authorship.wrote(file, kind))
