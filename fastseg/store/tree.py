"""HDF5 groups to a plain tree of dicts, lists, scalars and arrays, and back. The file is not trusted."""

from __future__ import annotations

import math
from typing import Any, TypeAlias

import h5py
import numpy as np
from h5py import h5a, h5d, h5g, h5l, h5o, h5s, h5t

from fastseg.core.checks import require
from fastseg.core.errors import ModelError

Tree: TypeAlias = dict[str, Any]
"""Names to items. An item is a bool, an int, a float, a str, an array, a `Tree`, or a list of items and Nones."""

MAX_ITEMS = 60_000
MAX_DEPTH = 32
MAX_TEXT_BYTES = 2**20

_LENGTH = "length"
_SCALAR_TYPES = {bool: np.uint8, int: np.int64, float: np.float64}
_ARRAY_TYPES = [
    (h5t.py_create(np.dtype(code), logical=True), np.dtype(code))
    for code in ("f4", "f8", "f2", "i4", "i8", "u1", "?", "i1", "i2", "u2", "u4", "u8")
]


def write_tree(group: h5py.Group, tree: Tree) -> None:
    """Scalars become attributes, arrays data sets, dicts and lists groups; None is left out."""
    for name, item in tree.items():
        if isinstance(item, str):
            text = item.encode(errors="replace")  # of fixed length: HDF5 keeps other strings in an unchecked heap
            group.attrs[name] = np.array(text, h5py.string_dtype(length=len(text) or 1))
        elif isinstance(item, np.ndarray):
            group.create_dataset(name, data=item, track_times=False)
        elif isinstance(item, list):
            write_tree(group, {name: {_LENGTH: len(item)} | {str(index): one for index, one in enumerate(item)}})
        elif isinstance(item, dict):
            write_tree(group.create_group(name), item)
        elif item is not None:
            group.attrs[name] = _SCALAR_TYPES[type(item)](item)


class TreeReader:
    """Reads one untrusted file, by h5py's low-level calls: they follow no link unasked, and are much the quicker."""

    def __init__(self, root: h5g.GroupID, file_bytes: int) -> None:
        self._root = root
        self._bytes_left = file_bytes
        self._items_left = MAX_ITEMS

    def names(self) -> list[str]:
        """The names of the items at the top of the file."""
        return [name.decode() for names in self._names(self._root) for name in names]

    def read(self, path: str) -> Any:
        """The plain item at a path such as "model/structures"."""
        group, (*parents, name) = self._root, path.encode().split(b"/")
        for parent in parents:
            group = _open(group, parent, parent.decode())
            require(isinstance(group, h5g.GroupID), f"the kind of {parent.decode()}")
        return self._scalar(group, name, path) if h5a.exists(group, name) else self._linked(group, name, path, 0)

    def _linked(self, group: h5g.GroupID, name: bytes, path: str, depth: int) -> Tree | list[Any] | np.ndarray:
        child = _open(group, name, path)
        if isinstance(child, h5d.DatasetID):
            return self._array(child, path)
        require(isinstance(child, h5g.GroupID) and depth < MAX_DEPTH, f"the kind or depth of {path}")
        attributes, links = self._names(child)
        tree: Tree = {key.decode(): self._scalar(child, key, f"{path}/{key.decode()}") for key in attributes}
        tree |= {key.decode(): self._linked(child, key, f"{path}/{key.decode()}", depth + 1) for key in links}
        require(len(tree) == len(attributes) + len(links), f"{path} holds a name twice")
        is_list = type(tree.get(_LENGTH)) is int and all(key == _LENGTH or key.isdigit() for key in tree)
        return self._list(tree, path) if is_list else tree

    def _list(self, tree: Tree, path: str) -> list[Any]:
        length = tree.pop(_LENGTH)
        require(length >= len(tree), f"the length of {path}")
        self._spend_items(length - len(tree))
        items = [tree.pop(str(index), None) for index in range(length)]
        require(not tree, f"{path} holds an item too many")
        return items

    def _names(self, group: h5g.GroupID) -> tuple[list[bytes], list[bytes]]:
        """Those of a group's attributes, and those of its links."""
        attributes: list[bytes] = []
        links: list[bytes] = []
        self._spend_items(h5a.get_num_attrs(group) + group.get_num_objs())
        h5a.iterate(group, attributes.append)
        group.links.iterate(links.append)
        return attributes, links

    def _scalar(self, group: h5g.GroupID, name: bytes, path: str) -> bool | int | float | str:
        attribute = h5a.open(group, name)
        stored = attribute.get_type()
        kind, size = stored.get_class(), stored.get_size()
        require(attribute.shape == () and kind in (h5t.INTEGER, h5t.FLOAT, h5t.STRING), f"the type of {path}")
        if kind == h5t.STRING:
            require(not stored.is_variable_str() and size <= MAX_TEXT_BYTES, f"the text of {path}")
            text = self._allocate((), stored.dtype, path)
            attribute.read(text)
            return text.item().decode()
        number = np.zeros((), np.float64 if kind == h5t.FLOAT else np.int64)
        attribute.read(number, h5t.NATIVE_DOUBLE if kind == h5t.FLOAT else h5t.NATIVE_INT64)
        require(not math.isnan(number), f"{path} is not a number")
        return bool(number) if kind == h5t.INTEGER and size == 1 else number.item()

    def _array(self, dataset: h5d.DatasetID, path: str) -> np.ndarray:
        storage = dataset.get_create_plist()
        if storage.get_layout() != h5d.CONTIGUOUS or storage.get_external_count():
            raise ModelError(f"{path} has external, virtual or chunked storage, which a model may not hold")
        stored = dataset.get_type()
        dtype = next((dtype for known, dtype in _ARRAY_TYPES if stored.equal(known)), None)
        if dtype is None:
            raise ModelError(f"the model is inconsistent: the type of {path}")
        array = self._allocate(dataset.shape, dtype, path)
        if array.size:
            dataset.read(h5s.ALL, h5s.ALL, array, stored)
        return array

    def _allocate(self, shape: tuple[int, ...], dtype: np.dtype, path: str) -> np.ndarray:
        self._bytes_left -= math.prod(shape) * dtype.itemsize
        require(self._bytes_left >= 0, f"{path} claims more data than the file holds")
        return np.zeros(shape, dtype)

    def _spend_items(self, count: int) -> None:
        self._items_left -= count
        require(self._items_left >= 0, f"it has more than {MAX_ITEMS} items")


def _open(group: h5g.GroupID, name: bytes, path: str) -> h5g.GroupID | h5d.DatasetID | h5t.TypeID:
    # HDF5 would read a name with a slash as a path, and follow any link on the way.
    require(b"/" not in name and group.links.exists(name), f"{path} is missing")
    if group.links.get_info(name).type != h5l.TYPE_HARD:
        raise ModelError(f"{path} is a soft or external link, which a model may not hold")
    return h5o.open(group, name)
