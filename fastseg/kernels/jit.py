"""The one place that sets how kernels are compiled and cached."""

from __future__ import annotations

import hashlib
import inspect
import os
import re
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching

# Without nnan and ninf: NaN marks a missing voxel, and infinity a forbidden state.
FASTMATH = {"nsz", "arcp", "contract", "afn", "reassoc"}
_OPTIONS: dict[str, Any] = {"fastmath": FASTMATH, "error_model": "numpy", "no_cfunc_wrapper": True}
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
    stamps = "".join(_source_stamp(_HERE / f"{name.decode()}.py") for name in imported)
    return hashlib.sha256(source + stamps.encode()).hexdigest()


class _Locator(caching._CacheLocator):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._py_file = inspect.getfile(function)
        self._line = function.__code__.co_firstlineno

    def get_cache_path(self) -> str:
        return str(cache_folder())

    def get_source_stamp(self) -> str:
        return _source_stamp(Path(self._py_file))

    def get_disambiguator(self) -> str:
        return str(self._line)

    @classmethod
    def from_function(cls, py_func: Callable[..., Any], py_file: str) -> _Locator:
        return cls(py_func)


class _CacheImpl(caching.CompileResultCacheImpl):
    _locator_classes: Any = (_Locator,)


class _Cache(caching.FunctionCache):
    _impl_class = _CacheImpl

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except OSError:  # a read-only or full disk costs only the next process's compile time
            return


def kernel(function: Callable[..., Any]) -> Any:
    """Compile on first use: serial, without the GIL, cached on disk."""
    dispatcher: Any = numba.njit(**_OPTIONS, nogil=True)(function)
    if cache_folder() is not None and not numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
        dispatcher._cache = _Cache(function)
    return dispatcher


def inline(function: Callable[..., Any]) -> Any:
    """A small helper that LLVM merges into the kernels that call it."""
    return numba.njit(**_OPTIONS, forceinline=True)(function)
