"""Importing optional dependencies."""

from __future__ import annotations

from importlib import import_module
from types import ModuleType

from fastseg.core.errors import MissingExtraError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or say how to install the extra that brings it."""
    try:
        return import_module(module)
    except ImportError as error:
        command = f'pip install ".[{extra}]"'
        raise MissingExtraError(f"{module} is not installed: run `{command}` in your clone of fastseg") from error
