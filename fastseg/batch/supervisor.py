"""The command's side of a batch: what is left to do, handing it to workers, and the files that sum it up."""

from __future__ import annotations

import os
import time
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

from fastseg.batch import edits, summary
from fastseg.batch.executors import Lost, Remote, run_tasks, runs_here
from fastseg.batch.fingerprint import files_of, fingerprint
from fastseg.batch.folder import Folder, dismiss
from fastseg.batch.job import Job, NamedScan
from fastseg.batch.ledger import Entry
from fastseg.batch.plan import plan
from fastseg.batch.scans import Scan
from fastseg.batch.summary import Table
from fastseg.batch.task import PAGE
from fastseg.core.errors import OutputError
from fastseg.core.progress import track
from fastseg.io.atomic import writing
from fastseg.io.sidecar import SIDECAR, write_sidecar
from fastseg.io.tables import write_rows
from fastseg.views import report

SUMMARY = Path("summary.csv")
SUMMARY_EVERY_SECONDS = 30
SUMMARY_SHARE = 0.02  # of a run's time, at most, goes into the summaries that it writes on the way
CASES_A_TASK = 256  # on a cluster, at most
LABEL_MAPS = ("nifti", "nrrd", "metaimage")  # the formats whose names an editor may drop


class Supervisor:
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
