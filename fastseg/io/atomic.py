"""Writing a file so that it is either whole or not there."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from fastseg.core.errors import OutputError

PREFIX = ".fastseg-partial-"
"""How temporary files begin. Only a killed process leaves one behind."""


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path with the same suffix, and rename it to `path` if the block succeeds. Makes the folder."""
    target = Path(path)
    temporary = target.parent / f"{PREFIX}{os.urandom(8).hex()}{''.join(target.suffixes[-2:])[-16:]}"
    try:
        if target.exists() and not target.is_file():
            raise OutputError(f"cannot write {target}: it is a folder or a device")
        target.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        temporary.replace(target)
    except OutputError:
        raise
    except OSError as error:
        raise OutputError(f"cannot write {target}: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            temporary.unlink()
