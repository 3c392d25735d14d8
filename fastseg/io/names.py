"""Names as people type them: matching them, and making them safe for file systems."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence

from fastseg.core.segmentation import Structure

SKIPPED = " is skipped: "
"""In a note, this stands between a structure's name and why its reader left it out."""

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def match_key(name: str) -> str:
    """Equal for names that differ only in case, accents, spaces or separators.

    `PTV+5` and `PTV-5` stay apart, as do `PTV 5.4` and `PTV 54`.
    """
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not "\u0300" <= c <= "\u036f").casefold()
    return re.sub(r"[\s_/\\()-]|(?<!\d)[.,]|[.,](?!\d)", "", letters) or name


def safe_file_name(name: str) -> str:
    """One visible path component that any common file system accepts."""
    safe = re.sub(r'[\x00-\x1f\x7f\ud800-\udfff/\\:*?"<>|]', "_", name)
    safe = safe.encode()[:180].decode(errors="ignore").strip(" .")
    return f"_{safe}" if not safe or _WINDOWS_DEVICES.match(safe) else safe


def distinct(names: Iterable[str]) -> list[str]:
    """The names, with a number after any that repeats an earlier one."""
    taken: dict[str, str] = {}
    for name in names:
        candidate, number = name, 1
        while match_key(candidate) in taken:
            number += 1
            candidate = f"{name} ({number})"
        taken[match_key(candidate)] = candidate
    return list(taken.values())


def structures_named(names: Sequence[str], values: Sequence[int] = ()) -> list[Structure]:
    """Structures with distinct names. They keep their values if these are distinct and positive, or count from 1."""
    if len({value for value in values if value > 0}) != len(names):
        values = range(1, len(names) + 1)
    return [Structure(name, value) for name, value in zip(distinct(names), values, strict=True)]


def listed(names: Iterable[object], most: int = 8) -> str:
    """A short list for a message."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
