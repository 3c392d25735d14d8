"""What every reader shares: the record of where a volume came from, and one-line errors that name the file."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fastseg.core.errors import FastsegError, InputError

PathLike = str | os.PathLike[str]

FLIP_LPS = np.diag([-1.0, -1.0, 1.0, 1.0])
"""From LPS to RAS, and back."""


@dataclass(frozen=True, eq=False, repr=False)
class Source:
    """The files that a volume was read from. Writers never replace them."""

    files: tuple[Path, ...]


class FileError(InputError):
    """An input error whose message already names the file."""


@contextmanager
def reading(path: Path, kind: str = "file") -> Iterator[None]:
    """Turn whatever goes wrong while reading into one line that names the file."""
    try:
        if not path.is_dir() and not path.stat().st_size:
            raise InputError("the file is empty")
        with np.errstate(all="ignore"):
            yield
    except Exception as error:  # parsers meet damaged files with every kind of exception
        if isinstance(error, FileError) or (isinstance(error, FastsegError) and not isinstance(error, InputError)):
            raise
        raise FileError(" ".join(f"{path}: {_cause(error, kind)}".splitlines())) from error


def _cause(error: Exception, kind: str) -> str:
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.lower()
    if isinstance(error, EOFError):
        return "the file is truncated"
    if isinstance(error, MemoryError):
        return "there is not enough memory to read it"
    if isinstance(error, UnicodeDecodeError):
        return "this is not UTF-8 text; save it as UTF-8"
    detail = f"{error} is missing" if isinstance(error, KeyError) else str(error)
    return f"damaged, truncated or not a {kind} ({' '.join(detail.split())[:160]})"


def lps_affine(steps: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The RAS affine of a grid given in LPS, with one row of `steps` for each array axis."""
    affine = np.eye(4)
    affine[:3, :3], affine[:3, 3] = np.transpose(steps), origin
    return FLIP_LPS @ affine
