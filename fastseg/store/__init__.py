"""Model files: file → plain tree → migrations → schema. data_specs/model-format.md is the specification."""

from __future__ import annotations

import io
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import h5py

from fastseg.core.checks import require
from fastseg.core.errors import InputError, ModelError
from fastseg.core.segmentation import Structure
from fastseg.store import seal
from fastseg.store.migrations import PROVENANCE, migrate
from fastseg.store.schema import build, flatten, stored_as
from fastseg.store.tree import TreeReader, write_tree

# Every piece of metadata has its own checksum in this version of HDF5.
_HDF5_VERSION = ("v110", "v110")

Schema = TypeVar("Schema")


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
    description: str = ""  # free text, such as the source and licence of the training scans
    channels: int = 1  # how many a scan must have, for callers that do not build the engine
    earlier: str = ""  # the checksum of the model that training went on from


def encode(provenance: Provenance, engine: object) -> bytes:
    """Write a model in the current format.

    Parameters
    ----------
    provenance : Provenance
        How the model came to be.
    engine : dataclass
        The method's trained model. Its type hints say how each field is stored.

    Returns
    -------
    bytes
        The contents of the model's file.
    """
    tree = {
        "format_version": seal.FORMAT_VERSION,
        PROVENANCE: flatten(provenance, stored_as(Provenance)),
        "model": flatten(engine, stored_as(type(engine))),
    }
    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=_HDF5_VERSION, userblock_size=seal.SIZE) as file:
        write_tree(file, tree)
    return seal.sealed(buffer.getvalue())


def outline(data: bytes) -> tuple[Provenance, tuple[Structure, ...]]:
    """Verify the checksum, and read what can be known of a model without its method's code.

    Parameters
    ----------
    data : bytes
        The contents of a model file of any format. They need not be trusted.

    Returns
    -------
    provenance : Provenance
    structures : tuple of Structure

    Raises
    ------
    ModelError
        If the file is foreign, damaged or of a newer format.
    """
    seal.verify(data)
    with _reading(data) as (reader, version):
        require(sorted(reader.names()) == ["format_version", "model", PROVENANCE], "a link or item too many or too few")
        structures = build(reader.read("model/structures"), stored_as(tuple[Structure, ...]), "model/structures")
        return _provenance(reader, version), structures


def decode(data: bytes, schema: type[Schema]) -> Schema:
    """Migrate, build and check a method's model.

    Parameters
    ----------
    data : bytes
        The contents of a model file that `outline` has accepted.
    schema : type
        The dataclass that the method's models have in the current format.

    Returns
    -------
    schema
        The model.

    Raises
    ------
    ModelError
        If the file does not hold a consistent model of that schema.
    """
    with _reading(data) as (reader, version):
        tree = migrate(reader.read("model"), _provenance(reader, version).method, version)
        return build(tree, stored_as(schema), "model")


def _provenance(reader: TreeReader, version: int) -> Provenance:
    return build(migrate(reader.read(PROVENANCE), PROVENANCE, version), stored_as(Provenance), PROVENANCE)


@contextmanager
def _reading(data: bytes) -> Iterator[tuple[TreeReader, int]]:
    """Yield a reader and the file's format. Every failure becomes a `ModelError` of one line."""
    try:
        with h5py.File(io.BytesIO(data), "r") as file:
            reader = TreeReader(file["/"].id, len(data))
            seal.require_known_format(version := build(reader.read("format_version"), stored_as(int), "format_version"))
            require(version == seal.format_of(data), "its format is not that of its seal")
            yield reader, version
    except Exception as error:  # h5py, and migrations and checks that meet nonsense, raise errors of every kind
        cause = " ".join(str(error).split())
        if not isinstance(error, ModelError):
            cause = f"the model is {'inconsistent' if isinstance(error, InputError) else 'malformed'}: {cause}"
        raise ModelError(cause) from error
