"""The files that hold a detached header's voxels. NRRD and MetaImage name them in the same three ways."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import numpy as np

from fastseg.core.errors import InputError

_PATTERN = re.compile(r"([^%]*%0?\d?d[^%]*?)\s+(-?\d+)\s+(-?\d+)(?:\s+(-?[1-9]\d*))?(?:\s+\d)?")


def is_list(value: str) -> bool:
    """Whether the names follow, one on each remaining line of the header."""
    return bool(re.fullmatch(r"LIST(\s+\dD?)?", value, re.IGNORECASE))


def named_files(header: Path, value: str, later_lines: Iterable[bytes]) -> list[Path]:
    """`value` is one name, `LIST`, or a pattern such as `slice%03d.raw 1 80 1`."""
    names: Iterable[str] = [value]
    if is_list(value):
        names = filter(None, (line.decode(errors="surrogateescape").strip() for line in later_lines))
    elif match := _PATTERN.fullmatch(value):
        first, last, step = int(match[2]), int(match[3]), int(match[4] or 1)
        names = (match[1] % number for number in range(first, last + (1 if step > 0 else -1), step))
    files = []
    for name in names:
        files.append(header.parent / name)
        if not files[-1].is_file():
            raise InputError(f"its voxels should be in {name}, which is missing")
    return files


def read_parts(files: Sequence[Path], shape: Sequence[int], read: Callable[[Path, int], np.ndarray]) -> np.ndarray:
    """An array whose first axis runs fastest. `read(file, count)` gives each file's equal share of it, flat."""
    total = math.prod(shape)
    if not files or total % len(files):
        raise InputError(f"its voxels cannot be shared evenly among the {len(files)} data files that it lists")
    parts = [read(file, total // len(files)) for file in files]
    return (parts[0] if len(parts) == 1 else np.concatenate(parts)).reshape(shape, order="F")
