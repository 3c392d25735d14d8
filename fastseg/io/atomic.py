"""The one rule on what fastseg may overwrite, and writing a file so that it is either whole or not there.

An input is never replaced. Any other file is replaced only if that loses nothing (it is empty, or the same as its
replacement), if fastseg wrote it as the same kind of output and nobody has changed it since, or with `overwrite`.
"""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from fastseg.core.errors import OutputError
from fastseg.io import authorship
from fastseg.io.source import PathLike

PREFIX = ".fastseg-partial-"
"""How temporary files begin. Only a killed process leaves one behind."""


class InputGuard:
    """Knows input files under any name: through links, and in any case of letters."""

    def __init__(self, files: Iterable[PathLike] = ()) -> None:
        self._identities: set[int] = set()
        self.add(files)

    def add(self, files: Iterable[PathLike]) -> None:
        self._identities.update(filter(None, map(_identity, files)))

    def __contains__(self, path: PathLike) -> bool:
        return _identity(path) in self._identities

    def check(self, output: PathLike) -> None:
        """Refuse an output that is one of the inputs."""
        if output in self:
            raise OutputError(f"{output} is an input, and would be overwritten: choose another output")


@contextmanager
def replacing(path: PathLike, kind: str, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` if the block succeeds.

    Parameters
    ----------
    path : path
        The file to write. Its folder is made.
    kind : str
        What the file holds, as a noun for messages, such as "model" or "score table".
    overwrite : bool
        Also replace a file that is not an unchanged output of this kind.
    inputs : iterable of paths
        Files that are never replaced.

    Raises
    ------
    OutputError
        If the rule or the system forbids the write. Nothing has then changed.
    """
    with replacing_all([path], kind, overwrite=overwrite, inputs=inputs) as (temporary,):
        yield temporary


@contextmanager
def replacing_all(
    paths: Sequence[PathLike], kind: str, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()
) -> Iterator[list[Path]]:
    """Like `replacing`, for files that belong together: none is moved until all are written and allowed."""
    targets, guard = list(map(Path, paths)), InputGuard(inputs)
    temporaries = [
        target.parent / f"{PREFIX}{os.urandom(8).hex()}{''.join(target.suffixes[-2:])[-16:]}" for target in targets
    ]
    try:
        for target in targets:
            with writing(target):
                check_place(target, guard)
                target.parent.mkdir(parents=True, exist_ok=True)
        with writing(targets[0]):
            yield temporaries
        for temporary, target in zip(temporaries, targets, strict=True):
            with writing(target):
                digest = authorship.sign(temporary, kind)
                if not overwrite:
                    check_loss(target, kind, digest)
        for temporary, target in zip(temporaries, targets, strict=True):
            with writing(target):
                temporary.replace(target)
    finally:
        for temporary in temporaries:
            with suppress(OSError):
                temporary.unlink()


def check(path: PathLike, kind: str, *, overwrite: bool = False, inputs: Iterable[PathLike] = ()) -> None:
    """Raise before long work the `OutputError` that `replacing` would raise after it. Changes nothing."""
    target = Path(path)
    with writing(target):
        check_place(target, InputGuard(inputs))
        if not overwrite:
            check_loss(target, kind)
        tempfile.TemporaryFile(dir=next(folder for folder in target.absolute().parents if folder.exists())).close()


def check_place(target: Path, guard: InputGuard) -> None:
    """Refuse what even `overwrite` does not allow."""
    guard.check(target)
    if target.exists() and not target.is_file():
        raise OutputError(f"cannot write {target}: it is a folder or a device")


def check_loss(target: Path, kind: str, replacement: str = "") -> None:
    """Refuse to lose what `target` holds. `replacement` is the digest of the file to come."""
    if not os.path.lexists(target) or (target.is_file() and not target.stat().st_size):
        return
    if not (authorship.wrote(target, kind) or (replacement and authorship.digest_of(target) == replacement)):
        raise OutputError(
            f"{target} exists and is not a fastseg {kind}, or has been changed: "
            "move it, or give --overwrite (in Python, overwrite=True)"
        )


@contextmanager
def writing(path: PathLike) -> Iterator[None]:
    """Name `path` in the error if the system refuses something inside the block."""
    try:
        yield
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {path}: {error.strerror or error}") from error


def _identity(path: PathLike) -> int | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (text is a path here too)
    except (OSError, ValueError):
        return None
    return status.st_dev << 128 | status.st_ino
