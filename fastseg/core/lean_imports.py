"""Importing nibabel without pydicom, in a process that fastseg owns.

nibabel imports pydicom, and through it every pixel decoder, for a header extension that fastseg never reads. That is
two thirds of its import time. A program that embeds fastseg keeps nibabel as it is.
"""

from __future__ import annotations

import sys
import threading
from importlib import import_module
from types import ModuleType

_inside_nibabel: set[int] = set()  # threads, since another may be importing pydicom in earnest


class _WithoutPydicom:
    def find_spec(self, name: str, path: object = None, target: object = None) -> None:
        if name == "pydicom" and threading.get_ident() in _inside_nibabel:
            raise ModuleNotFoundError(name)


_FINDER = _WithoutPydicom()


def install() -> None:
    """From now on, `nibabel()` leaves pydicom out."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


def nibabel() -> ModuleType:
    """The nibabel module."""
    _inside_nibabel.add(threading.get_ident())
    try:
        return import_module("nibabel")
    finally:
        _inside_nibabel.discard(threading.get_ident())
