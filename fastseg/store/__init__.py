"""Model files: a tree of dataclasses in HDF5, behind a checksum. data_specs/model-format.md is the specification."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py

from fastseg.core.errors import InputError, ModelError
from fastseg.core.segmentation import Structure
from fastseg.store import seal
from fastseg.store.tree import TreeReader, open_child, require_only, write_tree

# Every piece of metadata has its own checksum in this version of HDF5.
_HDF5_VERSION = ("v110", "v110")


@dataclass(frozen=True)
class Provenance:
    """How a model came to be. It holds no date, so that the same data and seed give the same file."""

    method: str
    preset: str
    seed: int
    cases: int
    dataset: str  # the name of the training folder; empty for cases in memory
    channel: int | None
    software: str


def encode(provenance: Provenance, engine: Any) -> bytes:
    """The bytes of a model file."""
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=_HDF5_VERSION, userblock_size=seal.SIZE) as file:
        write_tree(file, "format_version", seal.FORMAT_VERSION, int)
        write_tree(file, "provenance", provenance, Provenance)
        write_tree(file, "model", engine, type(engine))
    return seal.sealed(buffer.getvalue())


def outline(data: bytes) -> tuple[Provenance, tuple[Structure, ...]]:
    """Verify the checksum, and read what can be known of a model without its method's code."""
    seal.verify(data)
    with _reading(data) as (reader, root):
        seal.require_known_format(version := reader.read(root, "format_version", int))
        provenance = reader.read(root, "provenance", Provenance)
        model = open_child(root, "model", h5py.h5g.GroupID)
        require_only(root, "the file", [version, provenance, model])
        return provenance, reader.read(model, "structures", tuple[Structure, ...])


def decode(data: bytes, engine_type: type) -> Any:
    """Rebuild and check the model in bytes that `outline` has accepted."""
    with _reading(data) as (reader, root):
        return reader.read(root, "model", engine_type)


@contextmanager
def _reading(data: bytes) -> Iterator[tuple[TreeReader, Any]]:
    try:
        with h5py.File(io.BytesIO(data), "r") as file:
            yield TreeReader(len(data)), file["/"].id
    except ModelError:
        raise
    except InputError as error:
        raise ModelError(f"the model is inconsistent: {error}") from error
    except Exception as error:  # h5py, and checks that meet nonsense, raise errors of every kind
        raise ModelError(f"the model is malformed: {' '.join(str(error).split())}") from error
