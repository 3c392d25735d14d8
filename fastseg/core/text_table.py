"""Rows of figures, laid out for a terminal or rounded for a file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any


def text_table(rows: Sequence[Mapping[str, Any]]) -> str:
    """Aligned columns, without those that no row fills."""
    keys = dict.fromkeys(key for row in rows for key in row)
    columns = []
    for key in (key for key in keys if any(row.get(key) is not None for row in rows)):
        cells = [key, *(_text(key, row.get(key)) for row in rows)]
        align = str.ljust if any(isinstance(row.get(key), str) for row in rows) else str.rjust
        columns.append([align(cell, max(map(len, cells))) for cell in cells])
    return "\n".join("  ".join(cells).rstrip() for cells in zip(*columns, strict=True))


def rounded(rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    return [{key: round(value, 6) if isinstance(value, float) else value for key, value in row.items()} for row in rows]


def _text(key: str, value: Any) -> str:
    if not isinstance(value, float):
        return "" if value is None else "".join(letter if letter.isprintable() else "?" for letter in str(value))
    if key.startswith("p_"):
        return f"{value:.2g}"
    return f"{value:.2f}" if key.endswith(("_mm", "_ml", "_percent", "_intensity")) else f"{value:.4f}"
