"""The guards that refuse a wrong argument of a public function by name."""

from __future__ import annotations

import os
import reprlib
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from types import UnionType
from typing import NoReturn

from fastseg.core.errors import ArgumentTypeError, InputError


def refuse_type(value: object, name: str, wanted: str) -> NoReturn:
    """Raise the error for an argument `name` that should have been `wanted`, such as "a path"."""
    shown = f" {reprlib.repr(value)}" if isinstance(value, str | int | float) else ""
    got = "None" if value is None else f"{type(value).__name__}{shown}"
    raise ArgumentTypeError(f"{name} must be {wanted}, not {got}")


def check_type(value: object, kinds: type | UnionType, name: str, wanted: str) -> None:
    """Refuse a value that is not an instance of `kinds`."""
    if not isinstance(value, kinds):
        refuse_type(value, name, wanted)


def as_path(value: object, name: str = "path") -> Path:
    """A `Path` from text or a path-like object."""
    if not isinstance(value, str | os.PathLike):
        refuse_type(value, name, "a path")
    if "\0" in (text := os.fsdecode(value)):
        raise InputError(f"{name} holds a null character, which no path can")
    return Path(text)


def check_whole(value: object, name: str, least: int = 1, *, optional: bool = True) -> None:
    """Refuse anything but a whole number from `least` up or, if it is `optional`, None."""
    if value is None and optional:
        return
    if isinstance(value, bool) or not isinstance(value, Integral):
        refuse_type(value, name, "a whole number")
    if int(value) < least:
        raise InputError(f"{name} must be at least {least}, not {value}")


def as_names(value: object, name: str) -> list[str]:
    """Structures' names or label values as text, from one, several or None."""
    if value is None:
        return []
    items = list(value) if isinstance(value, Iterable) and not isinstance(value, str | bytes) else [value]
    for item in items:
        if isinstance(item, bool) or not isinstance(item, str | Integral):
            refuse_type(item, name, "names or label values")
    return [str(item) for item in items]


def check_mapping(value: object, keys: type | UnionType, values: type | UnionType, name: str, wanted: str) -> None:
    """Refuse anything but None, or a mapping with keys and values of these types."""
    if value is None:
        return
    if not isinstance(value, Mapping):
        refuse_type(value, name, wanted)
    for key, item in value.items():
        if not (isinstance(key, keys) and isinstance(item, values)):
            raise ArgumentTypeError(f"{name} must be {wanted}, but it maps {reprlib.repr(key)} to {reprlib.repr(item)}")
