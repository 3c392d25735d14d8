"""Dataclasses to a plain tree and back. Type hints, never the file, decide what is built."""

from __future__ import annotations

import dataclasses
from functools import cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, Union, get_args, get_origin, get_type_hints

import numpy as np

from fastseg.core.checks import require
from fastseg.core.storage import AS_FLOAT16

SCALARS = (bool, int, float, str)
_LARGEST_FLOAT16 = float(np.finfo(np.float16).max)


class Stored(NamedTuple):
    """What a type hint means to the store."""

    kind: Any  # a scalar type, np.ndarray, tuple or a dataclass
    optional: bool = False
    half: bool = False  # an array that is stored as float16
    item: Stored | None = None  # of a tuple
    length: int | None = None  # of a tuple whose hint fixes it


def stored_as(hint: object) -> Stored:
    """Interpret a type hint. One that the store cannot hold raises `TypeError`."""
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType) and len(inner := set(arguments) - {NoneType}) == 1:
        return stored_as(inner.pop())._replace(optional=True)
    if origin is Annotated:
        return stored_as(arguments[0])._replace(half=AS_FLOAT16 in arguments[1:])
    if origin is tuple and len(set(arguments) - {...}) == 1:
        return Stored(tuple, item=stored_as(arguments[0]), length=None if ... in arguments else len(arguments))
    if origin is Literal:
        return Stored(type(arguments[0]))
    if hint in SCALARS or hint is np.ndarray or dataclasses.is_dataclass(hint):
        return Stored(hint)
    raise TypeError(f"a model cannot store a field of type {hint}")


@cache
def stored_fields(kind: type) -> dict[str, Stored]:
    """The fields of a dataclass that the file holds, by name."""
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: stored_as(hints[field.name]) for field in dataclasses.fields(kind) if field.init}


def flatten(value: Any, stored: Stored) -> Any:
    """The plain item that stands for a value: a dataclass becomes a dict, and a tuple a list."""
    if value is None:
        return None
    if stored.kind in SCALARS:
        return stored.kind(value)
    if stored.kind is np.ndarray:
        array = np.asarray(value)
        if stored.half:
            return array.astype(np.float16 if np.abs(array).max(initial=0) <= _LARGEST_FLOAT16 else np.float32)
        return array
    if stored.item:
        return [flatten(item, stored.item) for item in value]
    return {name: flatten(getattr(value, name), field) for name, field in stored_fields(stored.kind).items()}


def build(item: Any, stored: Stored, path: str) -> Any:
    """The value that a plain item stands for. Each dataclass that has a `check` method is checked by it.

    A field's default is never used: a later change to it would change the masks of saved models.
    """
    if item is None:
        require(stored.optional, f"{path} is missing")
        return None
    if stored.kind in SCALARS:
        require(type(item) is stored.kind, f"the type of {path}")
        return item
    if stored.kind is np.ndarray:
        require(isinstance(item, np.ndarray), f"the kind of {path}")
        return item.astype(np.float32) if stored.half and item.dtype == np.float16 else item
    if stored.item:
        require(isinstance(item, list) and stored.length in (None, len(item)), f"the kind or length of {path}")
        return tuple(build(one, stored.item, f"{path}/{index}") for index, one in enumerate(item))
    require(isinstance(item, dict), f"the kind of {path}")
    fields = stored_fields(stored.kind)
    unknown = sorted(item.keys() - fields.keys())
    require(not unknown, f"{path} holds an unknown item: {ascii(unknown[:3])[1:-1]:.100}")
    built = stored.kind(**{name: build(item.get(name), field, f"{path}/{name}") for name, field in fields.items()})
    if hasattr(built, "check"):
        built.check()
    return built
