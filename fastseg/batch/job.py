"""One case of a batch, from its earlier result to its row. This is all that a worker does.

An old result goes only when its replacement is whole, or when its own scan has become another.
"""

from __future__ import annotations

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from fastseg.batch import edits, summary, upgrade
from fastseg.batch.fingerprint import Fingerprint, digest, fingerprint
from fastseg.batch.ledger import LEFT_OVER, UNDATED, Entry, Ledger
from fastseg.batch.naming import Source
from fastseg.batch.scans import Scan
from fastseg.batch.summary import Row
from fastseg.batch.task import Layout, Options, segment_case
from fastseg.core.errors import FastsegError, InputError, OutputError
from fastseg.core.version import VERSION
from fastseg.io.authorship import digest_of
from fastseg.model import Model, outlined
from fastseg.store import seal

RUNNING = "running"  # a file in the workers' staging folder; they publish only while it is there


class NamedScan(NamedTuple):
    name: str
    scan: Scan
    source: Source


class SharedModel(NamedTuple):
    """A copy of the model that every worker can read, at a path that is never used for another."""

    path: Path
    name: str


@dataclass(frozen=True)
class Job:
    """What the cases of one run have in common."""

    model: Model | SharedModel
    options: Options
    ledger: Ledger
    overwrite: bool

    @property
    def outline(self) -> Model:
        """The model, perhaps without its engine yet."""
        return self.model if isinstance(self.model, Model) else _model_at(self.model)

    def layout(self, name: str) -> Layout:
        return Layout.in_folder(name, str(self.options.format))

    def fingerprint(self, scan: Scan, old: Entry | None = None) -> Fingerprint:
        return fingerprint(scan.images(self.outline.channels), old.scan if old else None, self.ledger.folder)

    def attempt(self, case: NamedScan) -> Row:
        """Segment a case and publish its files. Whatever goes wrong with it becomes its row."""
        with _loading:
            self.outline.engine  # noqa: B018 (a model that is inconsistent ends the batch, not each case)
        staging = self.ledger.scratch / os.urandom(8).hex()
        try:
            return self._replace(case, staging)
        except Exception as error:
            reason = str(error) if isinstance(error, FastsegError) else f"{type(error).__name__}: {error}"
            if not self._is_running():  # the folder may belong to another run by now
                return summary.failed_row(case.name, case.scan, reason, self.outline)
            return self.failure(case, reason.replace(str(staging), str(self.ledger.folder)))
        finally:
            shutil.rmtree(staging, ignore_errors=True)

    def failure(self, case: NamedScan, reason: str) -> Row:
        """The row of a case that has no new result. Its old one stays, unless that is of another scan."""
        row = summary.failed_row(case.name, case.scan, reason, self.outline)
        with suppress(OSError):
            if old := self.ledger.entry(case.name):
                if old.scan.differs(now := self.fingerprint(case.scan, old)):
                    self.ledger.withdraw(old)
                elif kept := edits.listing(self.ledger, old, now):
                    return summary.with_earlier_result(row, kept)
        return row

    def is_done(self, case: NamedScan, old: Entry, scan: Fingerprint) -> bool:
        """Whether `old` is what this run would make of the case, and is all there."""
        wanted = case.name, self._basis(case.scan, scan), self._recipe()
        return (
            (old.name, old.basis, old.recipe) == wanted
            and self.ledger.holds(old.masks)
            and all(self.ledger.has(path) for role in self.options.roles for path in old.files.get(role, ()))
        )

    def _replace(self, case: NamedScan, staging: Path) -> Row:
        self._require_running()
        model, layout, old = self.outline, self.layout(case.name), self.ledger.entry(case.name)
        scan = self.fingerprint(case.scan, old)
        basis = self._basis(case.scan, scan)
        if old and self.is_done(case, old, scan):  # a cluster repeats the tasks of a worker that died
            return old.row
        planned = layout.planned(model, self.options)
        for path in (path for paths in planned.values() for path in paths):
            self.ledger.check(path, old, overwrite=self.overwrite)
        row, overlapping = segment_case(model, case.scan, layout, self.options, staging)
        same_scan = old is not None and not old.scan.differs(scan)
        if old and same_scan and not row["output"] and old.row["status"] != "failed" and old.masks:
            return self.failure(case, row["reason"])
        files = {
            role: {path: known for path in paths if (known := digest_of(staging / path))}
            for role, paths in planned.items()
        }
        staged = {path: known for own in files.values() for path, known in own.items()}
        for path, known in staged.items():  # the user may have saved an edit meanwhile
            self.ledger.check(path, old, overwrite=self.overwrite, replacement=known)
        if old and same_scan:
            same_masks = old.basis == basis if old.basis else upgrade.same_masks(old.row, row)
            for role in old.files.keys() - files.keys() - {LEFT_OVER}:
                if same_masks or role == UNDATED:
                    files[role] = {path: known for path, known in old.files[role].items() if path not in staged}
        structures, labels = [structure.name for structure in model.structures], self.options.labels(model)
        made = basis, self._recipe(), structures, labels, overlapping, str(self.options.format), files, row
        self._require_running()
        self.ledger.publish(Entry(case.name, case.source, case.scan.named, scan, *made), old, staging, list(staged))
        return row

    def _basis(self, scan: Scan, images: Fingerprint) -> str:
        marks = [fingerprint([one]).contents if isinstance(one, Path) else one for one in scan.marks]
        chosen = scan.series, scan.channel, scan.problem, self.options.structure, self.options.frame
        return digest([self.outline.checksum, images.contents, marks, chosen])

    def _recipe(self) -> str:
        return digest([VERSION, vars(self.options)])

    def _is_running(self) -> bool:
        return (self.ledger.scratch / RUNNING).exists()

    def _require_running(self) -> None:
        if not self._is_running():
            raise OutputError("its run has ended")

    def staged_in(self, folder: Path, *, share: bool) -> Job:
        """The job for workers that stage their files in a new `folder`, with a copy of the model if `share`."""
        folder.mkdir()
        (folder / RUNNING).touch()
        job = replace(self, ledger=replace(self.ledger, scratch=folder))
        if not share:
            return job
        (folder / "model.h5").write_bytes(self.outline.to_bytes())
        return replace(job, model=SharedModel(folder / "model.h5", self.outline.name))


_loading = Lock()


@lru_cache(maxsize=4)
def _model_at(shared: SharedModel) -> Model:
    if not shared.path.exists():
        raise InputError(f"a worker cannot see {shared.path}: the output folder must be on a shared file system")
    return outlined(seal.read(shared.path), shared.name)
