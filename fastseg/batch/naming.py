"""A name of its own for each case of an output folder."""

from __future__ import annotations

import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import chain, count, takewhile
from pathlib import Path
from typing import NamedTuple

from fastseg.batch.scans import Scan
from fastseg.io.names import safe_file_name

_MAX_LENGTH = 100


class Source(NamedTuple):
    """What identifies an input from run to run."""

    path: str  # with links resolved
    series: str | None
    name: str
    repeat: int  # one scan may be listed again, with another start


def sources_of(scans: Sequence[Scan]) -> list[Source]:
    real_folder = cache(os.path.realpath)  # most scans share theirs, and resolving is slow
    sources: dict[Source, None] = {}
    for scan in scans:
        path = os.fspath(scan.image)
        folder, _, file = path.rpartition(os.sep)
        plain = folder and file != ".." and not os.path.islink(path)  # noqa: PTH114 (never raises)
        source = Source(
            real_folder(folder) + os.sep + file if plain else os.path.realpath(path), scan.series, scan.name, 0
        )
        while source in sources:
            source = source._replace(repeat=source.repeat + 1)
        sources[source] = None
    return list(sources)


def unique_names(
    scans: Sequence[Scan], sources: Sequence[Source], earlier: Mapping[Source, str], reserved: Sequence[str] = ()
) -> list[str]:
    """A name that the user gave stays; the others differ from all names, on any file system.

    `earlier` gives, by source, the names that this folder has given out. No other scan gets those, or `reserved` ones.
    """
    keys = [name_key(scan.name) for scan in scans]
    counts, namesakes = Counter(keys), defaultdict(list)
    for scan, key in zip(scans, keys, strict=True):
        if counts[key] > 1:
            namesakes[key].append(scan)
    shared = {key: _shared_parts(group) for key, group in namesakes.items()}
    taken = {key for scan, key in zip(scans, keys, strict=True) if scan.named}
    taken.update(map(name_key, {*earlier.values(), *reserved}))
    names = [scan.name if scan.named else earlier.get(source, "") for scan, source in zip(scans, sources, strict=True)]
    for index, key in enumerate(keys):
        if not names[index] and key not in shared and key not in taken:
            names[index] = scans[index].name
            taken.add(key)
    # Namesakes choose last, so that they take no name that is rightly another's.
    for index, (scan, key) in enumerate(zip(scans, keys, strict=True)):
        if not names[index]:
            qualified = _qualified(scan, shared[key]) if key in shared else scan.name
            candidates = chain([qualified], (f"{qualified[:_MAX_LENGTH]}_{number}" for number in count(2)))
            names[index] = next(candidate for candidate in candidates if name_key(candidate) not in taken)
            taken.add(name_key(names[index]))
    return names


def name_key(name: str) -> str:
    """Equal for names whose files some file system would take for the same."""
    return unicodedata.normalize("NFC", safe_file_name(name)).casefold()


def _shared_parts(scans: Sequence[Scan]) -> int:
    levels = zip(*(Path(scan.image).parts for scan in scans), strict=False)
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))


def _qualified(scan: Scan, shared_parts: int) -> str:
    """The name after the folders in which its path differs from those of its namesakes."""
    return "_".join([*Path(scan.image).parts[shared_parts:-1], scan.name])[-_MAX_LENGTH:]
