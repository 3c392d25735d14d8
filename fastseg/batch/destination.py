"""Moving finished files into the output folder, over nothing that fastseg did not write."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from fastseg.core.errors import OutputError
from fastseg.io.atomic import InputGuard


class Authorship(Protocol):
    """Remembers the files that fastseg wrote by their contents, so that one which a user edits becomes the user's."""

    def claim(self, staging: Path, files: Mapping[str, str]) -> None: ...

    def wrote(self, folder: Path, path: str, digest: str) -> bool: ...


@contextmanager
def writing(path: Path) -> Iterator[None]:
    """Name `path` in the error if the system refuses something inside the block."""
    try:
        yield
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def digest_of(path: Path) -> str:
    """The SHA-256 of a file; empty if there is no such file."""
    if not path.is_file():
        return ""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def staged_files(staging: Path) -> dict[str, str]:
    """The digest of each file below a folder, by its path within it."""
    files = (Path(folder, name) for folder, _, names in os.walk(staging) for name in names)
    return {file.relative_to(staging).as_posix(): digest_of(file) for file in files}


@dataclass(frozen=True)
class Destination:
    folder: Path
    authorship: Authorship
    guard: InputGuard
    overwrite: bool

    def holds(self, files: Mapping[str, str]) -> bool:
        return all(digest_of(self.folder / path) == digest for path, digest in files.items())

    def check(self, path: Path | str, replacement: str = "") -> None:
        """Refuse to replace an input, or a file that is neither fastseg's nor the same as its replacement."""
        target = self.folder / path
        if not os.path.lexists(target):
            return
        self.guard.check(target)
        if target.is_dir():
            raise OutputError(f"{target} is a folder, where a file should go")
        if not (self.overwrite or self._is_ours(path) or (replacement and digest_of(target) == replacement)):
            raise OutputError(f"{target} exists, and is not as fastseg wrote it: move it, or give --overwrite")

    def publish(self, staging: Path, files: Mapping[str, str]) -> None:
        """Move staged files to the same paths here. They are claimed first, so a kill leaves none unaccounted for."""
        for path, digest in files.items():
            self.check(path, digest)
        self.authorship.claim(staging, files)
        for path in files:
            target = self.folder / path
            with writing(target):
                target.parent.mkdir(parents=True, exist_ok=True)
                (staging / path).replace(target)

    def withdraw(self, paths: Iterable[Path]) -> None:
        """Remove fastseg's earlier files at these paths, which would pass for new results."""
        for path in filter(self._is_ours, paths):
            self.guard.check(self.folder / path)
            (self.folder / path).unlink()

    def _is_ours(self, path: Path | str) -> bool:
        digest = digest_of(self.folder / path)
        return bool(digest) and self.authorship.wrote(self.folder, Path(path).as_posix(), digest)
