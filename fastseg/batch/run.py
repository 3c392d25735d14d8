"""A batch: what is left to do, doing it, and the summary.

Workers write only to a staging folder. The parent records each case in the ledger and then moves its files into
place, so that a kill at any moment leaves whole files, all of them accounted for.
"""

from __future__ import annotations

import os
import shutil
import time
import uuid
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastseg.batch import summary
from fastseg.batch.destination import Destination, staged_files, writing
from fastseg.batch.executors import Lost, run_tasks, runs_here
from fastseg.batch.ledger import Entry, Ledger
from fastseg.batch.plan import PAGE, Planned, plan
from fastseg.batch.scans import Inputs, as_list, find_scans
from fastseg.batch.summary import Row
from fastseg.batch.task import Options, Outcome, Task, attempt
from fastseg.core.errors import InputError, OutputError
from fastseg.core.progress import showing, track
from fastseg.io.atomic import InputGuard
from fastseg.io.source import PathLike
from fastseg.io.tables import write_csv
from fastseg.model import Model, blaming, outlined
from fastseg.store import seal
from fastseg.views import report

SUMMARY, PRIVATE = Path("summary.csv"), Path(".fastseg")
SUMMARY_EVERY_SECONDS = 30
CASES_A_TASK = 16  # on a cluster


@dataclass(frozen=True)
class BatchResult:
    """A row for each input, in their order, as in summary.csv."""

    rows: list[Row] = field(repr=False)
    summary: Path
    report: Path | None
    reused: int  # cases that an earlier run had finished
    notes: tuple[str, ...] = ()

    @property
    def counts(self) -> Counter[str]:
        """The number of cases of each status."""
        return Counter(row["status"] for row in self.rows)

    @property
    def failed(self) -> list[Row]:
        return [row for row in self.rows if row["status"] == "failed"]


def segment_batch(
    model: Model | PathLike,
    inputs: Inputs,
    output: PathLike,
    *,
    start: PathLike | None = None,
    corrections: PathLike | None = None,
    structure: str | None = None,
    series: str | None = None,
    channel: int | None = None,
    format: str | None = None,
    names: Mapping[str, str] | None = None,
    probabilities: bool = False,
    keep_failed: bool = False,
    report: bool = False,
    overwrite: bool = False,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Any = None,
    progress: bool = False,
) -> BatchResult:
    """Segment images, folders of them, CSV manifests or `Scan`s into the folder `output`, skipping what is done.

    A bad case fails alone: see the result's `failed`. The options are those of `fastseg segment`, and `executor` is
    a Dask scheduler's address, a Dask client or a `concurrent.futures` executor.
    """
    given = as_list(inputs)
    paths = [Path(item) for item in (model, *given) if isinstance(item, str | os.PathLike)]
    origin = "the model" if isinstance(model, Model) else model
    with blaming(origin):
        model = model if isinstance(model, Model) else outlined(seal.read(Path(model)))
    options = Options(format or "nifti", names or {}, structure, probabilities, keep_failed, report).checked(model)
    folder = Path(output).resolve()
    if folder in [Path(place).resolve() for place in (*paths, start, corrections) if place]:
        raise InputError(f"{output} is also an input: choose another folder for the results")
    scans = find_scans(given, start=start, corrections=corrections, series=series, channel=channel, ignore=folder)
    model.check_start(start is not None or any(scan.start for scan in scans))
    with writing(folder):
        (folder / PRIVATE).mkdir(parents=True, exist_ok=True)
    with blaming(origin), showing(progress), closing(Ledger(folder / PRIVATE / "ledger.sqlite")) as ledger:
        batch = _Batch(model, options, Destination(folder, ledger, InputGuard(paths), overwrite), ledger)
        cases = plan(scans, model, options, batch.destination, batch.entries)
        reused = batch.run(cases, jobs=jobs, threads=threads, executor=executor)
    rows = batch.table(case.name for case in cases)
    notes = tuple(
        f"{case.scan.image} is case {case.name}, because another result has the name {case.scan.name}"
        for case in cases
        if case.name != case.scan.name
    )
    return BatchResult(rows, Path(output, SUMMARY), Path(output, PAGE) if report else None, reused, notes)


class _Batch:
    def __init__(self, model: Model, options: Options, destination: Destination, ledger: Ledger) -> None:
        self.model, self.options, self.destination, self.ledger = model, options, destination, ledger
        self.entries = ledger.entries()
        self.staging = destination.folder / PRIVATE / f"run-{uuid.uuid4().hex}"
        self.rows: dict[str, Row] = {}  # of the cases that the summary has

    def run(self, cases: list[Planned], **where: Any) -> int:
        """Do what is left, and give the number of cases that were done already."""
        for path in [SUMMARY, PAGE] if self.options.report else [SUMMARY]:
            self.destination.check(path)
        pending = self._pending(cases)
        for stale in self.staging.parent.glob("run-*"):
            shutil.rmtree(stale, ignore_errors=True)
        try:
            self._work(self._unobstructed(pending), where)
        except BaseException:
            with suppress(OSError):
                self._summarise()
            raise
        else:
            self._summarise(page=self.options.report)
        finally:
            shutil.rmtree(self.staging, ignore_errors=True)
        return len(cases) - len(pending)

    def _pending(self, cases: list[Planned]) -> list[Planned]:
        """The cases still to do. The rows of the others, and of other runs' results, go into the summary."""
        wanted = {case.name: (case.source, case.recipe) for case in cases}
        for name, entry in self.entries.items():
            current = wanted[name] == (entry.source, entry.recipe) if name in wanted else bool(entry.files)
            if current and self.destination.holds(entry.files):
                self.rows[name] = entry.row
        return [case for case in cases if case.name not in self.rows]

    def _unobstructed(self, cases: list[Planned]) -> list[Planned]:
        """The cases whose files may be written. The others fail now, before any work is spent on them."""
        owners = {Path(path): name for name in self.rows for path in self.entries[name].files}
        for case in cases:
            try:
                for path in case.layout.planned(self.model, self.options):
                    self.destination.check(path)
                    if owners.setdefault(path, case.name) != case.name:
                        raise OutputError(f"{path} would also be a file of {owners[path]}: rename one of the cases")
            except OutputError as error:
                self.rows[case.name] = summary.failed_row(case.name, case.scan, str(error))
        return [case for case in cases if case.name not in self.rows]

    def _work(self, cases: list[Planned], where: dict[str, Any]) -> None:
        model = self.model if runs_here(len(cases), where["executor"]) else self._shared_model()
        tasks = [
            Task(model, case.scan, case.layout, self.options, self.staging / str(index))
            for index, case in enumerate(cases)
        ]
        summarised = time.monotonic()
        with closing(run_tasks(attempt, tasks, upcoming=_read_ahead, bundle=CASES_A_TASK, **where)) as outcomes:
            for index, outcome in track(outcomes, "segmenting", len(tasks)):
                self._finish(cases[index], tasks[index].staging, outcome)
                if time.monotonic() - summarised > SUMMARY_EVERY_SECONDS:
                    with suppress(OSError):  # a spreadsheet may hold the file for now
                        self._summarise()
                    summarised = time.monotonic()

    def _shared_model(self) -> Path:
        """A copy of the model that each worker can read, and that cannot change under it."""
        with writing(self.destination.folder):
            self.staging.mkdir(exist_ok=True)
            (self.staging / "model.h5").write_bytes(self.model.to_bytes())
        return self.staging / "model.h5"

    def _finish(self, case: Planned, staging: Path, outcome: Outcome | Lost) -> None:
        name = case.name
        if isinstance(outcome, Lost):
            outcome = Outcome(summary.failed_row(name, case.scan, outcome.reason), settled=False)
        if not outcome.settled and name in self.entries and self.entries[name].files and not case.scan.is_there():
            # A result may outlive its input, and could then not be made again.
            self.rows[name] = outcome.row | {"notes": "the result of an earlier run is kept"}
            return
        files = staged_files(staging) if outcome.settled else {}
        row = outcome.row | {"reason": outcome.row["reason"].replace(str(staging), str(self.destination.folder))}
        self.rows.pop(name, None)
        try:
            planned = case.layout.planned(self.model, self.options)
            self.destination.withdraw(path for path in planned if path.as_posix() not in files)
            self.ledger.record(name, Entry(case.source, case.recipe if outcome.settled else "", files, row))
            self.destination.publish(staging, files)
        except OutputError as error:
            row = summary.failed_row(name, case.scan, str(error))
        self.rows[name] = row
        shutil.rmtree(staging, ignore_errors=True)

    def table(self, names: Iterable[str]) -> list[Row]:
        return summary.table([self.rows[name] for name in names], [known.name for known in self.model.structures])

    def _summarise(self, *, page: bool = False) -> None:
        rows = self.table(sorted(self.rows))
        if rows:
            self._publish(SUMMARY, lambda path: write_csv(path, rows))
        if page:
            title = f"Segmentations in {self.destination.folder.name}"
            shown, pictures = summary.for_report(rows), report.asset_folder(self.destination.folder / PAGE)
            self._publish(PAGE, lambda path: report.write_page(path, shown, title=title, assets=pictures))

    def _publish(self, path: Path, write: Callable[[Path], object]) -> None:
        staging = self.staging / f"staged-{path}"
        write(staging / path)
        self.destination.publish(staging, staged_files(staging))


def _read_ahead(task: Task) -> None:
    """Have the system fetch a case's files while the cases before it are fitted."""
    with suppress(OSError, ValueError, AttributeError):  # only a hint, and not every system takes it
        for file in filter(Path.is_file, task.scan.files()):
            with file.open("rb", buffering=0) as opened:
                os.posix_fadvise(opened.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
