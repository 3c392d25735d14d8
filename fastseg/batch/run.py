"""A batch: what is left to do, handing it to workers, and the summary."""

from __future__ import annotations

import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Unpack

from fastseg.batch import edits, summary
from fastseg.batch.executors import Lost, Remote, run_tasks, runs_here
from fastseg.batch.fingerprint import files_of, fingerprint
from fastseg.batch.folder import Folder, dismiss, opened
from fastseg.batch.job import Job, NamedScan
from fastseg.batch.ledger import PRIVATE, Entry
from fastseg.batch.plan import plan
from fastseg.batch.scans import Inputs, Scan, Search, as_list, check_starts, find_scans
from fastseg.batch.summary import Row, Table
from fastseg.batch.task import PAGE, PROBABILITIES, Options
from fastseg.core.arguments import as_path, check_type, check_whole
from fastseg.core.errors import ArgumentTypeError, InputError, OutputError
from fastseg.core.progress import Reporter, showing, track
from fastseg.io.atomic import writing
from fastseg.io.sidecar import SIDECAR, write_sidecar
from fastseg.io.source import PathLike
from fastseg.io.tables import write_rows
from fastseg.model import Model, blaming, locate, outlined
from fastseg.store import seal
from fastseg.views import report

SUMMARY = Path("summary.csv")
SUMMARY_EVERY_SECONDS = 30
SUMMARY_SHARE = 0.02  # of a run's time, at most, goes into the summaries that it writes on the way
CASES_A_TASK = 256  # on a cluster, at most
LABEL_MAPS = ("nifti", "nrrd", "metaimage")  # the formats whose names an editor may drop


class BatchOptions(Search, total=False):
    """The options of `segment_batch` that decide what a case's files hold."""

    structure: str | None
    frame: int | None
    format: str | None
    names: Mapping[str, str] | None
    probabilities: bool
    keep_failed: bool
    report: bool


@dataclass(frozen=True)
class BatchResult:
    """What `segment_batch` did.

    Attributes
    ----------
    summary : Path
        The folder's summary.csv.
    report : Path or None
        Its report, if one was asked for.
    reused : int
        The number of cases that an earlier run had finished, or that were edited since.
    notes : tuple of str
        What the run decided, such as a new name for a namesake.
    """

    summary: Path
    report: Path | None
    reused: int
    notes: tuple[str, ...]
    _table: Table = field(repr=False)
    _numbers: range = field(repr=False)

    def __iter__(self) -> Iterator[Row]:
        """The `rows`, one at a time."""
        return self._table.rows(self._numbers)

    @cached_property
    def rows(self) -> list[Row]:
        """A row for each input, in their order, as in summary.csv."""
        return list(self)

    @property
    def counts(self) -> Counter[str]:
        """The number of cases of each status."""
        return Counter(self._table.column("status", self._numbers))

    @property
    def failed(self) -> list[Row]:
        """The rows whose status is "failed"."""
        return [row for row in self if row["status"] == "failed"]


def segment_batch(
    model: Model | PathLike,
    inputs: Inputs,
    output: PathLike,
    *,
    overwrite: bool = False,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Remote | None = None,
    progress: Reporter = False,
    **options: Unpack[BatchOptions],
) -> BatchResult:
    """Segment many scans into a folder, skipping those that are done. A bad case fails alone.

    Parameters
    ----------
    model : Model, path or str
        A model, its file, or a built-in model's name.
    inputs : path or Scan, or an iterable of those
        Image files, DICOM series folders, folders of those, and CSV manifests.
    output : path
        The folder for the masks and summary.csv.
    overwrite : bool
        Also replace edited masks, another model's structures, and files that fastseg did not write; never an input.
    jobs, threads : int, optional
        The number of local worker processes, and of the threads that they share; by default, the usable cores. With
        an `executor`, `threads` is the budget of each task, by default 1.
    executor : str, dask.distributed.Client or concurrent.futures.Executor, optional
        Where to run the cases. Text is a Dask scheduler's address. Workers must see the inputs and `output`.
    progress : bool or callable
        True for a bar, or a function that is given a `Progress` as cases end. If it raises `Cancelled`, the run
        stops and keeps what is finished.

    Other Parameters
    ----------------
    start : path or array_like, optional
        What a tubular model needs: a folder of files named after the cases or, for one scan, a file or clicks,
        (n, 3) in RAS mm.
    voxels : array_like, optional
        For one scan, the clicks of a start as voxel indices from 0, (n, 3).
    corrections, inside, outside : path or array_like, optional
        Points on a structure's boundary, inside it and outside it, given like `start`.
    structure : str, optional
        The structure that those points speak of; by default, the nearest.
    frame : int, optional
        The frame of a time series that they belong to, from 0.
    series : str, optional
        The number, description or UID of the series to read in each DICOM folder.
    channel : int, optional
        The channel to read of each multi-channel scan.
    format : str, optional
        A key of `fastseg.io.FORMATS`; by default "nifti".
    names : mapping of str to str, optional
        New names for structures in the files.
    probabilities, keep_failed, report : bool
        Also write probability maps, the masks of failed fits, and report.html.

    Returns
    -------
    BatchResult

    Raises
    ------
    InputError
        If an option or a manifest cannot be used, or there is no scan.
    ModelError
        If the model cannot be used.
    OutputError
        If the folder cannot be written, another run is writing to it, or it would lose another model's structures.

    Examples
    --------
    >>> batch = fastseg.segment_batch("headneck", "scans", "out", report=True)
    >>> [row["case"] for row in batch.failed]
    []
    """
    check_type(model, Model | str | os.PathLike, "model", "a Model, a model file or a built-in model's name")
    check_type(overwrite, int, "overwrite", "True or False")
    check_whole(jobs, "jobs")
    check_whole(threads, "threads")
    if unknown := options.keys() - BatchOptions.__optional_keys__:
        raise ArgumentTypeError(f"segment_batch has no option {min(unknown)!r}")
    given, path = as_list(inputs), as_path(output, "output").resolve()
    files = [item for item in given if isinstance(item, Path)]
    origin = "the model" if isinstance(model, Model) else model
    if not isinstance(model, Model):
        files.append(locate(model))
        with blaming(origin):
            model = outlined(seal.read(files[-1]), files[-1].stem)
    search: dict = {key: value for key, value in options.items() if key in Search.__optional_keys__}
    chosen: dict = {key: value for key, value in options.items() if key not in search}
    checked = replace(Options(**chosen), format=options.get("format") or "nifti").checked(model)
    places = [Path(value) for key, value in search.items() if key != "series" and isinstance(value, str | os.PathLike)]
    if path.exists() and any(place.exists() and place.samefile(path) for place in [*files, *places]):
        raise InputError(f"{output} is also an input: choose another folder for the results")
    scans = find_scans(given, model, ignore=path, **search)
    check_starts(model, scans)
    with blaming(origin), showing(progress), opened(path, overwrite=overwrite) as folder:
        ledger = replace(folder.ledger, inputs=_inputs_among_results(folder, files, scans, model.channels))
        batch = _Batch(Job(model, checked, ledger, overwrite), folder, scans)
        reused = batch.run(jobs, threads, executor)
    page = Path(output, PAGE) if checked.report else None
    return BatchResult(Path(output, SUMMARY), page, reused, tuple(batch.notes), batch.table, range(len(scans)))


def _inputs_among_results(folder: Folder, files: list[Path], scans: list[Scan], channels: int) -> frozenset[str]:
    """Tell the folder's guard of every input, and give those that lie where results go. A new folder has none."""
    root = folder.ledger.folder
    if all(entry.name == PRIVATE.name for entry in root.iterdir()):
        return frozenset()
    folder.guard.add(chain(files, files_of((path for scan in scans for path in scan.paths(channels)), root)))
    places = chain(root.iterdir(), root.glob(f"{PROBABILITIES}/*/*"), report.asset_folder(root / PAGE).glob("*"))
    return frozenset(path.relative_to(root).as_posix() for path in places if path in folder.guard)


class _Batch:
    """The rows of this run's cases have the cases' numbers; those of the folder's other results come after them."""

    def __init__(self, job: Job, folder: Folder, scans: list[Scan]) -> None:
        self.job, self.folder = job, folder
        folder.check(SUMMARY, "summary")
        if job.options.report:
            folder.check(PAGE, "report")
        self.plan = plan(scans, job)
        self.notes = self.plan.notes
        self.table = Table([structure.name for structure in job.outline.structures])
        self.labels = job.options.labels(job.outline)
        self.otherwise_labelled: set[int] = set()

    def run(self, jobs: int | None, threads: int | None, executor: Remote | None) -> int:
        """Do what is left, and give the number of cases that were done already."""
        cases, refused = self.plan.cases, self.plan.refused
        for number, reason in refused.items():
            self.table[number] = summary.failed_row(cases[number].name, cases[number].scan, reason, self.job.outline)
        for number, name in enumerate(self.plan.others, len(cases)):
            self._list_earlier(number, name)
        done = {number for number, name in self.plan.earlier.items() if self._list_earlier(number, name)}
        pending = dict.fromkeys(number for number in range(len(cases)) if number not in done and number not in refused)
        try:
            self._work(pending, jobs, threads, executor)
        except BaseException:
            with suppress(OSError):
                for number in pending:  # workers may have finished cases that were not yet reported
                    self._list_earlier(number, cases[number].name)
                self._summarise()
            raise
        self._summarise()
        return len(done)

    def _list_earlier(self, number: int, name: str) -> bool:
        """List the result that the folder holds under a name, and say whether it leaves nothing to do."""
        del self.table[number]
        self.otherwise_labelled.discard(number)
        ledger, entry = self.job.ledger, self.job.ledger.entry(name)
        if entry is None:
            return False
        case = self.plan.cases[number] if number < len(self.plan.cases) else None
        now = (
            self.job.fingerprint(case.scan, entry) if case else fingerprint(entry.scan.paths, entry.scan, ledger.folder)
        )
        if entry.labels != self.labels:
            self.otherwise_labelled.add(number)
        if entry.scan.differs(now):
            if case:
                return False
        elif now.contents and (now.contents == entry.scan.contents or not entry.scan.stamp):
            entry = self._refreshed(entry, replace(entry, scan=now), case)
        row = edits.listing(ledger, entry, now)
        edited = row is not None and row["status"] == "edited"
        done = case is not None and (not self.job.overwrite if edited else self.job.is_done(case, entry, now))
        if row or done:
            self.table[number] = row or entry.row
        return done

    def _refreshed(self, recorded: Entry, entry: Entry, case: NamedScan | None) -> Entry:
        """Record where the same scan now lies, and its new time stamps."""
        if case:
            entry = replace(entry, source=case.source, row=entry.row | {"input": str(case.scan.image)})
        if entry != recorded:
            with suppress(OSError):  # the next run only has to find it out again
                self.job.ledger.record(entry)
        return entry

    def _work(self, pending: dict[int, None], jobs: int | None, threads: int | None, executor: Remote | None) -> None:
        """Takes each case out of `pending` as its row arrives."""
        numbers, staging = list(pending), self.job.ledger.scratch / "workers"
        cases = [self.plan.cases[number] for number in numbers]
        with writing(self.job.ledger.folder):
            job = self.job.staged_in(staging, share=not runs_here(len(cases), executor))
        where: dict = {"jobs": jobs, "threads": threads, "executor": executor, "bundle": CASES_A_TASK}
        outcomes = run_tasks(job.attempt, cases, upcoming=partial(_read_ahead, self.job.outline.channels), **where)
        due, lost = time.monotonic() + SUMMARY_EVERY_SECONDS, {}
        try:
            with closing(outcomes):
                for index, outcome in track(outcomes, "segmenting", len(cases)):
                    if isinstance(outcome, Lost):
                        lost[numbers[index]] = outcome.reason
                        continue
                    self.table[numbers[index]] = outcome
                    del pending[numbers[index]]
                    if outcome["status"] != "failed":
                        self.otherwise_labelled.discard(numbers[index])
                    if (began := time.monotonic()) > due:
                        with suppress(OSError):  # a spreadsheet may hold the file for now
                            self._write_summary()
                        due = began + max(SUMMARY_EVERY_SECONDS, (time.monotonic() - began) / SUMMARY_SHARE)
        finally:
            dismiss(staging)
        # Only now can no worker that has lost its scheduler still be publishing these. Some may have finished.
        for number, reason in lost.items():
            if not self._list_earlier(number, self.plan.cases[number].name):
                self.table[number] = self.job.failure(self.plan.cases[number], reason)

    def _summarise(self) -> None:
        numbers, options = self._write_summary(), self.job.options
        if options.format in LABEL_MAPS:
            labelled = (number for number in numbers if number not in self.otherwise_labelled)
            masks = [mask for mask in self.table.column("output", labelled) if mask and not mask.endswith(".stl")]
            names = {value: name for name, value in self.labels.items()}
            try:
                if masks or self.folder.wrote(Path(SIDECAR)):
                    self.folder.publish(Path(SIDECAR), "names file", lambda at: write_sidecar(at.parent, names, masks))
            except OutputError as error:  # each mask carries its names too
                self.notes.append(str(error))
        if options.report or self.folder.wrote(PAGE):  # an earlier page would pass for the current one
            root, rows = self.job.ledger.folder, summary.for_report(self.table.rows(numbers))
            title, assets = f"Segmentations in {root.name}", report.asset_folder(root / PAGE)
            self.folder.publish(PAGE, "report", lambda at: report.write_page(at, rows, title=title, assets=assets))

    def _write_summary(self) -> list[int]:
        numbers = self.table.by_case()
        lines = chain([self.table.columns], self.table.cells(numbers))
        self.folder.publish(SUMMARY, "summary", lambda at: write_rows(at, lines, kind="summary"))
        return numbers


def _read_ahead(channels: int, case: NamedScan) -> None:
    """Have the system fetch a case's files while the cases before it are fitted."""
    with suppress(OSError, ValueError, AttributeError):  # only a hint, and not every system takes it
        for file in filter(Path.is_file, files_of(case.scan.paths(channels))):
            with file.open("rb", buffering=0) as opened_file:
                os.posix_fadvise(opened_file.fileno(), 0, 0, os.POSIX_FADV_WILLNEED)
