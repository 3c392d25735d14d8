"""Telling from run to run whether an input is the same, whatever has happened to its path or its time stamps."""

from __future__ import annotations

import hashlib
import json
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from isal import isal_zlib

from fastseg import io
from fastseg.core.errors import InputError
from fastseg.io.source import PathLike

_CHUNK_BYTES = 2**20


@dataclass(frozen=True)
class Fingerprint:
    """The state of a scan's files. Those that are missing or unreadable are left out."""

    paths: Sequence[str]
    stamp: str  # a digest of names, sizes and times; while it holds, the files are not read again
    contents: Sequence[str]  # the size and CRC of each file
    modified_ns: int
    changed_ns: int  # unlike the time of modification, no program can set this

    def differs(self, later: Fingerprint) -> bool:
        """Whether `later` is another scan. Files that have only gone, or only been added, do not make it one."""
        if not later.contents:
            return False
        if not self.stamp:  # from version 0.1, which leaves only the time of the result to go by
            moved = os.path.realpath(self.paths[0]) != os.path.realpath(later.paths[0])
            return moved or later.changed_ns > self.changed_ns
        before, after = set(self.contents), set(later.contents)
        return not (before <= after or after <= before)


def fingerprint(paths: Iterable[PathLike], known: Fingerprint | None = None, skip: Path | None = None) -> Fingerprint:
    """Of files and folders, less what a folder holds below `skip`. A `known` one saves reading unchanged files."""
    given, states = [os.fspath(path) for path in paths], {}
    for file in files_of(given, skip):
        with suppress(OSError, ValueError):
            if stat.S_ISREG((state := file.stat()).st_mode):
                states[file] = state
    stamp = digest([(str(file), one.st_size, one.st_mtime_ns, one.st_ctime_ns) for file, one in states.items()])
    if known and known.stamp == stamp and len(known.contents) == len(states):
        contents = list(known.contents)
    else:
        contents = list(filter(None, map(_checksum, states)))
    modified = max((state.st_mtime_ns for state in states.values()), default=0)
    return Fingerprint(given, stamp, contents, modified, max((one.st_ctime_ns for one in states.values()), default=0))


def files_of(paths: Iterable[PathLike], skip: Path | None = None) -> Iterator[Path]:
    """Every file that reading these paths touches. One that cannot be listed fails later, when it is read."""
    for path in map(Path, paths):
        with suppress(InputError, OSError, ValueError):
            files = io.input_files(path)
            if skip and path.is_dir() and skip.is_relative_to(real := path.resolve()):
                files = [file for file in files if not file.is_relative_to(path / skip.relative_to(real))]
            yield from files


def digest(value: object) -> str:
    """A short digest of anything that JSON can hold."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def _checksum(path: Path) -> str:
    """A CRC, which costs a small part of reading the scan; it has only accidents to tell apart."""
    size = crc = 0
    try:
        with path.open("rb", buffering=0) as file:
            while chunk := file.read(_CHUNK_BYTES):
                size, crc = size + len(chunk), isal_zlib.crc32(chunk, crc)
    except OSError:
        return ""
    return f"{size}:{crc:08x}"
