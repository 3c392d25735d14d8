"""The one place that sets how kernels are compiled and cached."""

from __future__ import annotations

import hashlib
import inspect
import os
import re
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba

# Without nnan and ninf: NaN marks a missing voxel, and infinity a forbidden state.
FASTMATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
_INLINED: dict[str, Any] = {"forceinline": True, "no_cpython_wrapper": True}
_HERE = Path(__file__).parent


@cache
def cache_folder() -> Path | None:
    """The first writable place for compiled kernels. Without one, each process compiles for itself."""
    user = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")  # noqa: PTH111 (Path raises without a home)
    chosen = os.environ.get("NUMBA_CACHE_DIR")
    places = [Path(chosen, "fastseg").absolute()] if chosen else [_HERE / "__pycache__", Path(user, "fastseg")]
    for place in filter(Path.is_absolute, places):
        folder = place / ("checked" if os.environ.get("NUMBA_BOUNDSCHECK") == "1" else "kernels")
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError:
            # A cache that was filled before the install became read-only is still of use.
            if any(folder.glob("*.nbi")):
                return folder
        else:
            return folder
    return None


@cache
def _source_stamp(path: Path) -> str:
    """A hash of a kernel file and of those that it imports: Numba's own stamp misses edits to a callee."""
    source = path.read_bytes()
    imported = re.findall(rb"^from fastseg\.kernels\.(\w+) import", source, re.MULTILINE)
    for names in re.findall(rb"^from fastseg\.kernels import (\([^)]*|.*)", source, re.MULTILINE):
        imported += re.findall(rb"(\w+)(?: as \w+)?", re.sub(rb"#.*", b"", names))
    stamps = "".join(_source_stamp(_HERE / f"{name.decode()}.py") for name in imported)
    return hashlib.sha256(source + stamps.encode()).hexdigest()


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use: serial, without the GIL, cached on disk."""
    dispatcher: Any = numba.njit(**_OPTIONS, nogil=True)(function)
    if folder := cache_folder():
        with suppress(Exception):  # the cache builds on Numba's private API; if that changes, each process compiles
            from fastseg.kernels.disk_cache import attach

            attach(dispatcher, folder, _source_stamp(Path(inspect.getfile(function))))
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """A small helper that LLVM merges into the kernels that call it."""
    return numba.njit(**_OPTIONS, **_INLINED)(function)
