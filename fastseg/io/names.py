"""Names as people type them: matching them, and making them safe for file systems."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import TypeVar

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure

Meaning = TypeVar("Meaning")

SKIPPED = " is skipped: "
"""In a note, this stands between a structure's name and why its reader left it out."""

_WINDOWS_DEVICES = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def match_key(name: str) -> str:
    """Equal for names that differ only in case, accents, spaces or separators.

    `PTV+5` and `PTV-5` stay apart, as do `PTV 5.4` and `PTV 54`.
    """
    letters = "".join(c for c in unicodedata.normalize("NFKD", name) if not "\u0300" <= c <= "\u036f").casefold()
    return re.sub(r"[\s_/\\()-]|(?<!\d)[.,]|[.,](?!\d)", "", letters) or name


def is_unnamed(structure: Structure) -> bool:
    """Whether the name only stands in for a label value."""
    return structure.name == f"label_{structure.value}"


def one_line(text: str) -> str:
    """Text for a header, with spaces for the characters that would end a line or that UTF-8 and XML cannot hold."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]+", " ", text).strip()


def spelt(meanings: Mapping[str, Meaning], word: str, what: str, given: str = "") -> Meaning:
    """What a word in a header means. An unknown one is refused, and shown as it was `given`."""
    if word not in meanings:
        raise InputError(f"its header has the unknown {what} {(given or word)[:40]!r}")
    return meanings[word]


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


def renumbered(structures: Sequence[Structure]) -> list[Structure]:
    """Each structure keeps its value unless an earlier one has it, and then takes the next above all the others."""
    taken, spare = {0}, max((structure.value for structure in structures), default=0)
    result = []
    for structure in structures:
        if structure.value < 0 or structure.value in taken:
            spare = max(spare, 0) + 1
            structure = Structure(structure.name, spare)
        taken.add(structure.value)
        result.append(structure)
    return result


def listed(names: Iterable[object], most: int = 8) -> str:
    """A short list for a message."""
    items = [str(name) for name in names]
    return ", ".join(items[:most]) + (f" and {len(items) - most} more" if len(items) > most else "")
