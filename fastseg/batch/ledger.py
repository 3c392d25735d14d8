"""What a folder's results came from, and which files there are fastseg's. It also locks the folder."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from fastseg.batch.summary import Row
from fastseg.core.errors import OutputError

_SCHEMA = """
PRAGMA locking_mode = EXCLUSIVE;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
BEGIN EXCLUSIVE;
CREATE TABLE IF NOT EXISTS cases (name TEXT PRIMARY KEY, entry TEXT NOT NULL);
CREATE TABLE IF NOT EXISTS written (path TEXT, digest TEXT, PRIMARY KEY (path, digest)) WITHOUT ROWID;
COMMIT;
"""


@dataclass(frozen=True)
class Entry:
    """The last attempt at a case."""

    source: str
    recipe: str  # as planned; empty after an error, so that the case is tried again
    files: Mapping[str, str]  # digests, by path within the folder
    row: Row


class Ledger:
    """One SQLite file. Text goes in as JSON, which can hold any file name."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._errors():
            self._database = sqlite3.connect(path, timeout=1)
            try:
                self._database.executescript(_SCHEMA)
            except sqlite3.Error:
                self.close()
                raise

    def entries(self) -> dict[str, Entry]:
        with self._errors():
            found = self._database.execute("SELECT name, entry FROM cases")
            return {json.loads(name): Entry(**json.loads(entry)) for name, entry in found}

    def record(self, name: str, entry: Entry) -> None:
        with self._errors(), self._database:
            self._database.execute("REPLACE INTO cases VALUES (?, ?)", (json.dumps(name), json.dumps(vars(entry))))

    def claim(self, staging: Path, files: Mapping[str, str]) -> None:
        with self._errors(), self._database:
            rows = [(json.dumps(path), digest) for path, digest in files.items()]
            self._database.executemany("REPLACE INTO written VALUES (?, ?)", rows)

    def wrote(self, folder: Path, path: str, digest: str) -> bool:
        with self._errors():
            query = "SELECT 1 FROM written WHERE path = ? AND digest = ?"
            return self._database.execute(query, (json.dumps(path), digest)).fetchone() is not None

    def close(self) -> None:
        self._database.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise OutputError(f"another run of fastseg is writing to {self._path.parents[1]}") from error
            advice = "" if isinstance(error, sqlite3.OperationalError) else "; delete it and run with --overwrite"
            raise OutputError(f"{self._path}: {error}{advice}") from error
