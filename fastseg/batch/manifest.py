"""A CSV file that lists a batch's cases."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from fastseg.core.errors import InputError
from fastseg.io.names import match_key
from fastseg.io.source import reading
from fastseg.io.tables import read_csv

MAX_BYTES = 64 * 2**20

_COLUMNS = {
    "image": ("image",),
    "start": ("start",),
    "name": ("case", "casename", "caseid", "name"),
    "corrections": ("corrections",),
    "series": ("series",),
}


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def read_manifest(path: Path) -> list[dict[str, Any]]:
    """The fields of a `Scan` for each row. Other columns are ignored, and paths are relative to the manifest."""
    with reading(path, "CSV file"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB for a manifest")
        rows = [_fields(row) for row in read_csv(path, required=["image"])]
        if not any(rows):
            raise InputError("it lists no images")
        return [_located(fields, path) for fields in rows if fields]


def _fields(row: dict[str, str]) -> dict[str, str]:
    cells = {match_key(column): cell for column, cell in row.items()}
    if any("\0" in cell for cell in cells.values()):
        raise InputError("it holds binary data")
    columns = {field: next(filter(cells.__contains__, titles), "") for field, titles in _COLUMNS.items()}
    return {field: cells[column] for field, column in columns.items() if cells.get(column)}


def _located(fields: dict[str, str], manifest: Path) -> dict[str, Any]:
    paths: dict[str, Any] = {
        role: _path(fields[role], manifest.parent) for role in ("image", "start", "corrections") if role in fields
    }
    if "image" not in paths:
        return {**fields, **paths, "image": manifest, "problem": f"its row in {manifest.name} names no image"}
    return fields | paths


def _path(cell: str, folder: Path) -> Path:
    return folder / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (Path raises without a home)
