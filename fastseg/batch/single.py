"""One scan to one named file, with no summary and no ledger beside it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from fastseg import io
from fastseg.batch import summary
from fastseg.batch.destination import Destination, staged_files, writing
from fastseg.batch.scans import Scan
from fastseg.batch.task import Layout, Options, segment_case
from fastseg.io.atomic import InputGuard
from fastseg.model import Model
from fastseg.views import report

_TAG = "user.fastseg.sha256"


class Tags:
    """Keeps a file's digest in an extended attribute. Without those, no file is known to be fastseg's."""

    def claim(self, staging: Path, files: Mapping[str, str]) -> None:
        with suppress(OSError, AttributeError):
            for path, digest in files.items():
                os.setxattr(staging / path, _TAG, digest.encode())

    def wrote(self, folder: Path, path: str, digest: str) -> bool:
        with suppress(OSError, AttributeError):
            return os.getxattr(folder / path, _TAG) == digest.encode()
        return False


def layout_beside(output: Path, case: str) -> Layout:
    stem = io.case_name(output)
    return Layout(case, Path(output.name), Path(f"{stem}_probabilities"), Path(f"{stem}_report.html"))


def segment_to_file(
    model: Model, scan: Scan, output: Path, options: Options, *, guard: InputGuard, overwrite: bool
) -> summary.Row:
    """Segment in this process, and raise what goes wrong."""
    options = options.checked(model)
    model.check_start(scan.start is not None or bool(scan.problem))
    layout = layout_beside(output, scan.name)
    planned = layout.planned(model, options)
    guard.add(scan.files())
    for path in planned:
        guard.check(output.parent / path)
    destination = Destination(output.parent, Tags(), guard, overwrite)
    with writing(output):
        output.parent.mkdir(parents=True, exist_ok=True)
        temporary = tempfile.TemporaryDirectory(prefix=io.atomic.PREFIX, dir=output.parent)
    with temporary as name:
        staging = Path(name)
        row = segment_case(model, scan, layout, options, staging)
        if options.report:
            report.write_page(staging / layout.page, summary.for_report([row]), title=layout.case)
        files = staged_files(staging)
        destination.publish(staging, files)
    destination.withdraw(path for path in planned if path.as_posix() not in files)
    return row
