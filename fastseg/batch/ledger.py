"""What each result in a folder came from, and which files are its own.

Each case has a record of its own, so that any number of workers can publish results without passing through the
command that started them. A record is written before its files move, and names the result that they replace: after a
fault or a kill at any moment, whoever reads it next finishes the change or takes it back.
"""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from fastseg.batch.fingerprint import Fingerprint, digest
from fastseg.batch.naming import Source, name_key
from fastseg.batch.summary import Row
from fastseg.core.errors import OutputError
from fastseg.io.atomic import InputGuard, check_place, writing
from fastseg.io.authorship import digest_of
from fastseg.io.suffixes import FORMATS

PRIVATE = Path(".fastseg")
LEFT_OVER = "left over"  # the role of files that are of no current result, and go with the next one
UNDATED = "undated"  # the role of files that version 0.1 wrote for a case, in runs before its last, with any model

Files = Mapping[str, Mapping[str, str]]
"""Digests by path within the folder, for each role: a format of masks, "probabilities" or "pictures"."""


@dataclass(frozen=True)
class Entry:
    """A case's result."""

    name: str
    source: Source
    named: bool  # by the user
    scan: Fingerprint
    basis: str  # a digest of all that decides the masks: model, scan, start and corrections
    recipe: str  # a digest of all that decides how they are written
    structures: Sequence[str]  # as the model calls them
    labels: Mapping[str, int]  # their values, by the names in the files
    overlapping: bool
    format: str
    files: Files
    row: Row
    before: Entry | None = None  # while the files are being moved, the result that they replace

    @property
    def masks(self) -> Mapping[str, str]:
        """The files that its row lists."""
        return self.files.get(self.format, {})

    @property
    def digests(self) -> dict[str, str]:
        return {path: known for files in self.files.values() for path, known in files.items()}


@dataclass(frozen=True)
class Ledger:
    folder: Path
    scratch: Path  # where records are drafted; once it has gone, none can be written
    inputs: Collection[str] = ()  # files of the folder that this run reads

    @property
    def records(self) -> Path:
        return self.folder / PRIVATE / "cases"

    def entries(self) -> Iterator[Entry]:
        for name in sorted(os.listdir(self.records)):  # noqa: PTH208 (text takes less memory)
            if name.endswith(".json") and name[0] != "." and (entry := self._load(self.records / name)):
                yield entry

    def entry(self, name: str) -> Entry | None:
        return self._load(self._path(name))

    def record(self, entry: Entry) -> None:
        draft, path = self.scratch / os.urandom(8).hex(), self._path(entry.name)
        with writing(path):
            draft.write_text(json.dumps(entry, default=vars), "ascii")
            draft.replace(path)

    def holds(self, files: Mapping[str, str]) -> bool:
        return all(digest_of(self.folder / path) == known for path, known in files.items())

    def has(self, path: str) -> bool:
        """An empty file is what a power cut leaves, and nobody's work."""
        return (self.folder / path).is_file() and (self.folder / path).stat().st_size > 0

    def edited(self, entry: Entry) -> list[str]:
        """The case's masks that someone has changed."""
        masks = (item for role, files in entry.files.items() if role in FORMATS for item in files.items())
        return [path for path, known in masks if self.has(path) and not self.holds({path: known})]

    def check(self, path: str, old: Entry | None, *, overwrite: bool, replacement: str = "") -> None:
        """Refuse to replace an input, or a file that is neither this case's own nor the same as its replacement."""
        target = self.folder / path
        if os.path.lexists(target):
            check_place(target, InputGuard([target] if path in self.inputs else []))
            own = {replacement, *(old.digests.values() if old else ())} - {""}
            if not overwrite and (self.has(path) or not target.exists()) and digest_of(target) not in own:
                what = "was edited" if old and path in old.digests else "is not a result of this case"
                raise OutputError(f"{target} exists and {what}: move it, or give --overwrite")

    def publish(self, entry: Entry, old: Entry | None, staging: Path, staged: Sequence[str]) -> None:
        """Move the `staged` files to the same paths in the folder, in this order, and retire what they replace."""
        self.record(replace(entry, before=old or replace(entry, basis="", recipe="", files={})))
        for path in staged:
            with writing(self.folder / path):
                (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
                (staging / path).replace(self.folder / path)
        self._complete(entry, old)

    def withdraw(self, entry: Entry) -> None:
        """Remove a result, but for the files that someone has changed."""
        self._remove(entry.digests)
        if edited := self.edited(entry):
            files = {role: {path: own[path] for path in own if path in edited} for role, own in entry.files.items()}
            self.record(replace(entry, recipe="", files=files))
        else:
            self._path(entry.name).unlink(missing_ok=True)

    def _complete(self, entry: Entry, old: Entry | None) -> None:
        current = entry.digests
        if retired := {path: known for path, known in (old.digests if old else {}).items() if path not in current}:
            kept = InputGuard(self.folder / path for path in current)  # on some systems, P1 and p1 are one file
            self._remove({path: known for path, known in retired.items() if self.folder / path not in kept})
        with suppress(OSError):  # the next reader completes it again
            self.record(entry)

    def _take_back(self, entry: Entry, old: Entry) -> Entry:
        earlier = old.digests
        moved = {
            path: known
            for path, known in entry.digests.items()
            if known != earlier.get(path) and self.holds({path: known})
        }
        self._remove({path: known for path, known in moved.items() if path not in entry.masks})
        if masks := {path: known for path, known in moved.items() if path in entry.masks}:
            files = {role: {path: own[path] for path in own if path not in masks} for role, own in old.files.items()}
            files[LEFT_OVER] = files.get(LEFT_OVER, {}) | masks
            old = replace(old, recipe="", format="" if masks.keys() & old.masks.keys() else old.format, files=files)
        with suppress(OSError):  # the next reader takes it back again
            self.record(old)
        return old

    def _remove(self, files: Mapping[str, str]) -> None:
        for path, known in files.items():
            if path not in self.inputs and self.holds({path: known}):
                (self.folder / path).unlink(missing_ok=True)
                with suppress(OSError):  # the case's own folder, once empty; other workers may need those above
                    for parent in Path(path).parents[:-2]:
                        (self.folder / parent).rmdir()

    def _path(self, name: str) -> Path:
        return self.records / f"{digest(name_key(name))}.json"

    def _load(self, path: Path) -> Entry | None:
        try:
            entry = _decoded(json.loads(path.read_bytes()))
        except (FileNotFoundError, ValueError, TypeError, KeyError):  # without a record, its files are the user's
            return None
        if entry.before is None:
            return entry
        old, entry = entry.before, replace(entry, before=None)
        earlier = old.digests
        if not self.holds({path: known for path, known in entry.digests.items() if known != earlier.get(path)}):
            return self._take_back(entry, old)
        self._complete(entry, old)
        return entry


def _decoded(fields: dict) -> Entry:
    before = fields["before"] and _decoded(fields["before"])
    parts: dict = {"source": Source(*fields["source"]), "scan": Fingerprint(**fields["scan"]), "before": before}
    return Entry(**fields | parts)
