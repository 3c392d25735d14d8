"""A CSV file that lists a batch's cases."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from fastseg.batch.click_columns import clicks_in, is_click_column
from fastseg.core.errors import InputError
from fastseg.io.names import match_key
from fastseg.io.source import reading
from fastseg.io.tables import read_csv

MAX_BYTES = 64 * 2**20

_PATHS = ("image", "start", "corrections", "inside", "outside")
_COLUMNS = {role: (role,) for role in (*_PATHS, "series")} | {"name": ("case", "casename", "caseid", "name")}


def is_manifest(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv") and not path.is_dir()


def read_manifest(path: Path, *, clicks: bool) -> list[dict[str, Any]]:
    """The fields of a `Scan` for each row. Paths are relative to the manifest.

    Other columns are ignored, and so are those of clicks unless `clicks` says that the model takes them.
    """
    with reading(path, "CSV file"):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"larger than the limit of {MAX_BYTES >> 20} MiB for a manifest")
        rows = read_csv(path, required=["image"])
        columns = {match_key(column): column for column in (rows[0] if rows else ())}
        chosen = {field: next(filter(None, map(columns.get, titles)), "") for field, titles in _COLUMNS.items()}
        clicked = {title: column for title, column in columns.items() if clicks and is_click_column(title)}
        scans = []
        for row in rows:
            if "\0" in "".join(row.values()):
                raise InputError("it holds binary data")
            if fields := {field: row[column] for field, column in chosen.items() if row.get(column)}:
                scans.append(_located(fields, {title: row[column] for title, column in clicked.items()}, path))
        if not scans:
            raise InputError("it lists no images")
        return scans


def _located(cells: dict[str, str], clicks: dict[str, str], manifest: Path) -> dict[str, Any]:
    fields: dict[str, Any] = cells | {role: _path(cells[role], manifest.parent) for role in _PATHS if role in cells}
    if "image" not in fields:
        return fields | {"image": manifest, "problem": f"its row in {manifest.name} names no image"}
    try:
        start = clicks_in(clicks) if clicks else {}
    except InputError as error:  # beside a start, these columns hold something else
        return fields if "start" in fields else fields | {"problem": f"its row in {manifest.name}: {error}"}
    if start and "start" in fields:
        return fields | {"problem": f"its row in {manifest.name} has both a start and clicks: give only one"}
    return fields | start


def _path(cell: str, folder: Path) -> Path:
    return folder / os.path.expanduser(cell.replace("\\", "/"))  # noqa: PTH111 (Path raises without a home)
