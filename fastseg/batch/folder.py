"""An output folder for the length of one run: its lock, its staging folder, and the files that all cases share."""

from __future__ import annotations

import json
import os
import shutil
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from fastseg.batch import upgrade
from fastseg.batch.ledger import PRIVATE, Ledger
from fastseg.core.errors import OutputError
from fastseg.io import atomic, authorship

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS written (path TEXT, digest TEXT, PRIMARY KEY (path, digest)) WITHOUT ROWID;
COMMIT;
"""


@dataclass(frozen=True)
class Folder:
    """Its database is the lock. It also knows the shared files by their digests, which survive a copy."""

    ledger: Ledger
    guard: atomic.InputGuard
    overwrite: bool
    _database: sqlite3.Connection

    def wrote(self, name: Path) -> bool:
        """Whether a shared file is there, as a run into this folder left it."""
        known = json.dumps(name.as_posix()), authorship.digest_of(self.ledger.folder / name)
        with _errors(self.ledger.folder):
            return bool(self._database.execute("SELECT 1 FROM written WHERE path = ? AND digest = ?", known).fetchone())

    def check(self, name: Path, kind: str) -> None:
        """Refuse a shared file that may not be replaced."""
        target = self.ledger.folder / name
        atomic.check_place(target, self.guard)
        if not (self.overwrite or self.wrote(name)):
            atomic.check_loss(target, kind)

    def publish(self, name: Path, kind: str, write: Callable[[Path], object]) -> None:
        """Replace a shared file with what `write` puts at the path that it is given."""
        staged = self.ledger.scratch / os.urandom(8).hex() / name
        try:
            write(staged)
        except OutputError as error:
            raise OutputError(str(error).replace(str(staged.parent), str(self.ledger.folder))) from error
        self.check(name, kind)
        with _errors(self.ledger.folder), self._database:
            known = json.dumps(name.as_posix()), authorship.digest_of(staged)
            self._database.execute("REPLACE INTO written VALUES (?, ?)", known)
        with atomic.writing(self.ledger.folder / name):
            staged.replace(self.ledger.folder / name)


@contextmanager
def opened(path: Path, *, overwrite: bool) -> Iterator[Folder]:
    """Lock a folder, and clear away what killed runs have left in it."""
    ledger = Ledger(path, path / PRIVATE / f"run-{os.urandom(8).hex()}")
    with atomic.writing(path):
        ledger.records.mkdir(parents=True, exist_ok=True)
    with _errors(path):
        database = sqlite3.connect(path / PRIVATE / "ledger.sqlite", timeout=1)
    with closing(database):
        with _errors(path):
            database.executescript(_SCHEMA)
        for stale in list((path / PRIVATE).glob("run-*")):
            dismiss(stale)
        try:
            with atomic.writing(path):
                ledger.scratch.mkdir()
            with _errors(path):
                upgrade.import_cases(database, ledger)
            yield Folder(ledger, atomic.InputGuard(), overwrite, database)
        finally:
            dismiss(ledger.scratch)


def dismiss(staging: Path) -> None:
    """Remove a staging folder. From the moment that it is renamed, workers that outlive their run publish nothing."""
    with suppress(OSError):
        staging = staging.rename(staging.with_name(f"run-{os.urandom(8).hex()}"))
    shutil.rmtree(staging, ignore_errors=True)


@contextmanager
def _errors(folder: Path) -> Iterator[None]:
    try:
        yield
    except sqlite3.Error as error:
        if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
            raise OutputError(f"another run of fastseg is writing to {folder}") from error
        advice = "" if isinstance(error, sqlite3.OperationalError) else "; delete it and run with --overwrite"
        raise OutputError(f"{folder / PRIVATE / 'ledger.sqlite'}: {error}{advice}") from error
