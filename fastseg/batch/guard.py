"""No output overwrites an input."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

from fastseg.core.errors import OutputError


class InputGuard:
    """Knows input files under any name: through links, and in any case of letters."""

    def __init__(self, files: Iterable[Path] = ()) -> None:
        self._identities: set[int] = set()
        self.add(files)

    def add(self, files: Iterable[Path]) -> None:
        self._identities.update(filter(None, map(_identity, files)))

    def check(self, output: Path) -> None:
        if _identity(output) in self._identities:
            raise OutputError(f"{output} is an input, and would be overwritten: choose another output")


def _identity(path: Path) -> int | None:
    try:
        status = os.stat(path)  # noqa: PTH116 (text is a path here too)
    except (OSError, ValueError):
        return None
    return status.st_dev << 128 | status.st_ino
