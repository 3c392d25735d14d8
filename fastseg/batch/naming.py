"""A name of its own for each case of an output folder."""

from __future__ import annotations

import json
import os
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from itertools import chain, count, takewhile
from pathlib import Path

from fastseg.batch.scans import Scan
from fastseg.io.names import safe_file_name

_MAX_LENGTH = 100


def sources_of(scans: Sequence[Scan]) -> list[str]:
    """What identifies each input from run to run. One scan may be listed again, with another start."""
    seen: Counter[tuple[object, ...]] = Counter()
    sources = []
    for scan in scans:
        identity = (os.path.realpath(scan.image), scan.series, scan.name)
        sources.append(json.dumps([*identity, seen[identity]]))
        seen[identity] += 1
    return sources


def is_still_there(source: str) -> bool:
    return os.path.exists(json.loads(source)[0])  # noqa: PTH110 (never raises)


def unique_names(scans: Sequence[Scan], sources: Sequence[str], earlier: Mapping[str, str]) -> list[str]:
    """Names that differ on any file system. `earlier` gives, by source, names that this folder has given out."""
    namesakes = defaultdict(list)
    for scan in scans:
        namesakes[_key(scan.name)].append(scan)
    shared = {key: _shared_parts(group) for key, group in namesakes.items()}
    taken = {_key(name) for name in earlier.values()}
    names = [""] * len(scans)
    # Namesakes choose last, so that they take no name that is rightly another's.
    for index, scan in sorted(enumerate(scans), key=lambda item: len(namesakes[_key(item[1].name)]) > 1):
        name = earlier.get(sources[index])
        if name is None:
            key = _key(scan.name)
            qualified = _qualified(scan, shared[key]) if len(namesakes[key]) > 1 else scan.name
            candidates = chain([qualified], (f"{qualified[:_MAX_LENGTH]}_{number}" for number in count(2)))
            name = next(candidate for candidate in candidates if _key(candidate) not in taken)
            taken.add(_key(name))
        names[index] = name
    return names


def _shared_parts(scans: Sequence[Scan]) -> int:
    levels = zip(*(Path(scan.image).parts for scan in scans), strict=False)
    return sum(1 for _ in takewhile(lambda level: len(set(level)) == 1, levels))


def _qualified(scan: Scan, shared_parts: int) -> str:
    """The name after the folders in which its path differs from those of its namesakes."""
    return "_".join([*Path(scan.image).parts[shared_parts:-1], scan.name])[-_MAX_LENGTH:]


def _key(name: str) -> str:
    return unicodedata.normalize("NFC", safe_file_name(name)).casefold()
