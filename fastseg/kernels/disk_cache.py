"""Compiled kernels on disk. This is the only file that uses Numba's private API, and fastseg runs without it."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numba
from llvmlite import binding
from numba.core import caching
from numba.core.runtime import rtsys


def attach(dispatcher: Any, folder: Path, stamp: str) -> None:
    """Keep a kernel's machine code in `folder`, for as long as its sources have this `stamp`."""
    function = dispatcher.py_func

    class Locator(caching._CacheLocator):
        _py_file = function.__code__.co_filename

        def get_cache_path(self) -> str:
            return str(folder)

        def get_source_stamp(self) -> str:
            return stamp

        def get_disambiguator(self) -> str:
            return str(function.__code__.co_firstlineno)

        @classmethod
        def from_function(cls, py_func: Any, py_file: str) -> Locator:
            return cls()

    class Contents(caching.CompileResultCacheImpl):
        _locator_classes: Any = (Locator,)

    dispatcher._cache = _Cache(function, Contents, stamp)


class _WithoutGlobals:
    """A callee's environment. Loading it as Numba does would import much of the compiler, for globals never read."""

    def __init__(self, environment: Any) -> None:
        self.rebuild, (_, *self.rest) = environment.__reduce__()

    def __reduce__(self) -> tuple[Any, ...]:
        return self.rebuild, ("numba", *self.rest)


def _names_only(function: Any) -> bytes:
    """Stands in for a kernel's bitcode, which is slow to parse and is needed whole only to compile a caller."""
    names = function.llvm_func_name, function.llvm_cpython_wrapper_name
    return binding.parse_assembly("".join(f'@"{name}" = global i8 0\n' for name in names)).as_bitcode()


class _Cache(caching.FunctionCache):
    """A fault of the disk, or a change in Numba, costs only the time to compile.

    Numba writes its index before the code that it names, and reuses the names. After a failed write, or two at once,
    the index points to other code. So each file here says what it holds, and is used only for that.
    """

    def __init__(self, function: Any, contents: type, stamp: str) -> None:
        self._impl_class, self._stamp = contents, (stamp, numba.__version__)  # type: ignore[assignment]
        super().__init__(function)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        with suppress(Exception):
            key = self._index_key(sig, target_context.codegen())
            label, code, bitcode = self._cache_file.load(key)
            if label == (self._stamp, key):
                # Numba's own method first imports all that a compiler needs, which takes longer than a fit.
                rtsys.initialize(target_context)
                loaded = self._impl.rebuild(target_context, code)
                loaded.library._get_module_for_linking = partial(binding.parse_bitcode, bitcode)
                return loaded
        return None

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(Exception):
            if self._impl.check_cachable(data):
                key = self._index_key(sig, data.codegen)
                (name, kind, (machine_code, _)), *rest, environments = self._impl.reduce(data)
                library = name, kind, (machine_code, _names_only(data.fndesc))
                code = library, *rest, tuple(map(_WithoutGlobals, environments))
                entry = (self._stamp, key), code, data.library._get_module_for_linking().as_bitcode()
                try:
                    self._cache_file.save(key, entry)
                except OSError:
                    raise
                except Exception:  # a damaged index
                    self.flush()
                    self._cache_file.save(key, entry)
