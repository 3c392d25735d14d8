"""Dataclasses to HDF5 groups and back. Type hints, never the file, decide what is built."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Iterable
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5s, h5t

from fastseg.core.checks import require
from fastseg.core.errors import ModelError

MAX_ITEMS = 50_000
MAX_TEXT_BYTES = 2**20

_SCALAR_TYPES = {bool: np.uint8, int: np.int64, float: np.float64}
_SCALAR_CLASSES = {bool: h5t.INTEGER, int: h5t.INTEGER, float: h5t.FLOAT, str: h5t.STRING}
_ARRAY_TYPES = [np.dtype(code) for code in ("f4", "f8", "i4", "i8", "u1", "?", "i1", "i2", "u2", "u4", "u8", "f2")]


@cache
def _field_hints(kind: type) -> dict[str, Any]:
    hints = get_type_hints(kind)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind) if field.init}


def _unwrap(hint: Any) -> tuple[Any, bool]:
    """The type behind a hint, and whether it may be None."""
    if get_origin(hint) in (Union, UnionType):
        (inner,) = set(get_args(hint)) - {NoneType}
        return _unwrap(inner)[0], True
    return (str if get_origin(hint) is Literal else hint), False


def write_tree(group: h5py.Group, name: str, value: Any, hint: Any) -> None:
    """Scalars become attributes, arrays data sets, tuples and dataclasses groups; None is left out."""
    hint, _ = _unwrap(hint)
    if value is None:
        return
    if hint is str:
        text = value.encode(errors="replace")  # of fixed length: HDF5 keeps other strings in an unchecked heap
        group.attrs[name] = np.array(text, h5py.string_dtype(length=len(text) or 1))
    elif hint in _SCALAR_TYPES:
        group.attrs[name] = _SCALAR_TYPES[hint](value)
    elif hint is np.ndarray:
        group.create_dataset(name, data=value, track_times=False)
    else:
        child = group.create_group(name)
        if get_origin(hint) is tuple:
            write_tree(child, "length", len(value), int)
            for index, item in enumerate(value):
                write_tree(child, str(index), item, get_args(hint)[0])
        else:
            for field, field_hint in _field_hints(hint).items():
                write_tree(child, field, getattr(value, field), field_hint)


def open_child(group: h5g.GroupID, name: str, kind: type) -> Any:
    require(group.links.exists(name.encode()), f"{name} is missing")
    if group.links.get_info(name.encode()).type != h5l.TYPE_HARD:
        raise ModelError(f"{name} is a soft or external link, which a model may not hold")
    child = h5o.open(group, name.encode())
    require(isinstance(child, kind), f"the kind of {name}")
    return child


def require_only(group: h5g.GroupID, name: str, values: Iterable[object]) -> None:
    """Refuse a group that holds more than was read from it."""
    present = sum(value is not None for value in values)
    require(group.get_num_objs() + h5a.get_num_attrs(group) == present, f"{name} holds a link or item too many")


class TreeReader:
    """Reads one untrusted file, by h5py's low-level calls: they follow no link unasked, and are much the quicker."""

    def __init__(self, file_bytes: int) -> None:
        self._bytes_left = file_bytes
        self._items_left = MAX_ITEMS

    def read(self, group: h5g.GroupID, name: str, hint: Any) -> Any:
        hint, optional = _unwrap(hint)
        self._items_left -= 1
        require(self._items_left >= 0, f"it has more than {MAX_ITEMS} items")
        key = name.encode()
        if not (h5a.exists(group, key) if hint in _SCALAR_CLASSES else group.links.exists(key)):
            require(optional, f"{name} is missing")
            return None
        if hint in _SCALAR_CLASSES:
            return self._scalar(h5a.open(group, key), name, hint)
        if hint is np.ndarray:
            return self._array(open_child(group, name, h5d.DatasetID), name)
        return self._group(open_child(group, name, h5g.GroupID), name, hint)

    def _group(self, group: h5g.GroupID, name: str, hint: Any) -> Any:
        if get_origin(hint) is tuple:
            length = self.read(group, "length", int)
            require(length >= 0, f"the length of {name}")
            items = tuple(self.read(group, str(index), get_args(hint)[0]) for index in range(length))
            require_only(group, name, [length, *items])
            return items
        fields = {field: self.read(group, field, field_hint) for field, field_hint in _field_hints(hint).items()}
        require_only(group, name, fields.values())
        built = hint(**fields)
        if hasattr(built, "check"):
            built.check()
        return built

    def _scalar(self, attribute: h5a.AttrID, name: str, hint: type) -> Any:
        stored = attribute.get_type()
        require(attribute.shape == () and stored.get_class() == _SCALAR_CLASSES[hint], f"the type of {name}")
        if hint is str:
            require(not stored.is_variable_str() and stored.get_size() <= MAX_TEXT_BYTES, f"the text of {name}")
        value = self._allocate((), stored.dtype if hint is str else np.dtype(_SCALAR_TYPES[hint]), name)
        attribute.read(value)
        require(hint is not float or not np.isnan(value), f"{name} is not a number")
        return value.item().decode() if hint is str else hint(value.item())

    def _array(self, dataset: h5d.DatasetID, name: str) -> np.ndarray:
        storage = dataset.get_create_plist()
        if storage.get_layout() != h5d.CONTIGUOUS or storage.get_external_count():
            raise ModelError(f"{name} has external, virtual or chunked storage, which a model may not hold")
        stored = dataset.get_type()
        dtype = next((dtype for dtype in _ARRAY_TYPES if stored == h5t.py_create(dtype, logical=True)), None)
        if dtype is None:
            raise ModelError(f"the model is inconsistent: the type of {name}")
        array = self._allocate(dataset.shape, dtype, name)
        if array.size:
            dataset.read(h5s.ALL, h5s.ALL, array, stored)
        return array

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype, name: str) -> np.ndarray:
        self._bytes_left -= math.prod(shape) * dtype.itemsize
        require(self._bytes_left >= 0, f"{name} claims more data than the file holds")
        return np.zeros(shape, dtype)
