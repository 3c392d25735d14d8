"""The text at the head of a model file. It is checked before HDF5, which can crash on damage, sees a byte."""

from __future__ import annotations

import hashlib
import re
from pathlib import Path

from fastseg.core.errors import ModelError

FORMAT_VERSION = 2
SIZE = 512  # an HDF5 user block, which HDF5 tools skip
MAX_FILE_BYTES = 2**30

_HDF5_SIGNATURE = b"\x89HDF\r\n\x1a\n"
_OPENING = re.compile(rb"fastseg model\nformat (\d{1,9})\n")


def sealed(data: bytes, version: int = FORMAT_VERSION) -> bytes:
    """An HDF5 file's bytes, with the seal in its user block."""
    return _seal_of(data, version) + data[SIZE:]


def checksum(data: bytes) -> str:
    """The SHA-256 of all that follows the seal, in hexadecimal."""
    return hashlib.sha256(memoryview(data)[SIZE:]).hexdigest()


def verify(data: bytes) -> None:
    """Refuse bytes that are not those which were sealed."""
    if data[:SIZE] != _seal_of(data, format_of(data)):
        raise ModelError("the checksum is wrong: the model is cut short, damaged, or was edited after it was saved")


def format_of(data: bytes) -> int:
    """The format that a file's seal names. A foreign file, or one of an unknown format, is refused."""
    if opening := _OPENING.match(data):
        require_known_format(version := int(opening[1]))
        return version
    if data.startswith(_HDF5_SIGNATURE):
        raise ModelError("not a fastseg model, or one that another program rewrote: this HDF5 file has no checksum")
    raise ModelError("not a fastseg model" if data else "not a fastseg model: the file is empty")


def require_known_format(version: int) -> None:
    """Refuse a format that this fastseg cannot read."""
    if version > FORMAT_VERSION:
        raise ModelError(f"the model has format {version}, newer than format {FORMAT_VERSION}: upgrade fastseg")
    if version < 1:
        raise ModelError(f"there is no model format {version}")


def is_model(path: Path) -> bool:
    """Whether a file begins as a model of any format does."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _OPENING.match(file.read(SIZE)) is not None


def read(path: Path) -> bytes:
    """A model file's bytes. A foreign or oversized file is refused before it is read."""
    try:
        if not path.is_file():
            raise ModelError("not a model file" if path.exists() else "no such file")
        with path.open("rb") as file:
            format_of(file.read(SIZE))
        if path.stat().st_size > MAX_FILE_BYTES:
            raise ModelError(f"larger than the limit of {MAX_FILE_BYTES >> 20} MiB for a model")
        return path.read_bytes()
    except OSError as error:
        raise ModelError(f"cannot be read: {error.strerror}") from error


def _seal_of(data: bytes, version: int) -> bytes:
    return f"fastseg model\nformat {version}\nsha256 {checksum(data)}\n".encode().ljust(SIZE, b"\0")
