"""The page itself: the table's data, with the style and scripts that show it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastseg.core.version import VERSION
from fastseg.io.atomic import replacing
from fastseg.views.preview import PLANES
from fastseg.views.report.cases import asset_folder, case_key, case_path

_URGENCY = {"failed": 0, "check": 1}
_TEXT_COLUMNS = ("case", "structure", "variant", "status", "reason", "group", "notes", "absent", "partial")


def write_page(
    path: Path | str,
    rows: Iterable[Mapping[str, Any]],
    *,
    title: str,
    tables: Sequence[Sequence[Mapping]] = (),
    assets: Path | None = None,
) -> Path:
    """Write a page over the pictures in `asset_folder(path)`.

    Each row has a "case", a "status" and any other columns. `tables` are small summaries, shown above the cases.
    A page that will be moved into place is told where its `assets` are.
    """
    from jinja2 import Environment, PackageLoader

    path, folder = Path(path), assets or asset_folder(path)
    rows = sorted(rows, key=_doubt)
    data = {
        "cases": _table(rows),
        "summaries": [_table(table) for table in tables if table],
        "folder": quote(folder.name, errors="surrogateescape"),
        "pictures": [case_key(name) if case_path(folder, name).exists() else None for name in map(picture_name, rows)],
        "planes": PLANES,
    }
    environment = Environment(loader=PackageLoader("fastseg.views.report", "static"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("page.html").render(title=title, version=VERSION, data=data)
    with replacing(path) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")
    return path


def is_report(path: Path) -> bool:
    """Whether fastseg wrote this page."""
    with path.open("rb") as file:
        return b'<meta name="generator" content="fastseg' in file.read(200)


def picture_name(row: Mapping[str, Any]) -> str:
    """The name to give `write_case`: the case's own, unless two variants segmented it."""
    return f"{row['case']}/{row['variant']}" if row.get("variant") else str(row["case"])


def _table(rows: Sequence[Mapping[str, Any]]) -> dict[str, list]:
    used = dict.fromkeys(key for row in rows for key, value in row.items() if value not in ("", None))
    leading = [key for key in _TEXT_COLUMNS[:4] if key in used]
    columns = leading + sorted((key for key in used if key not in leading), key=_TEXT_COLUMNS.__contains__)
    return {"columns": columns, "rows": [[_cell(key, row.get(key)) for key in columns] for row in rows]}


def _cell(column: str, value: Any) -> str | float | None:
    """Text, a finite number, "∞" or nothing: JSON holds neither infinity nor NaN."""
    if value is None or value == "":
        return None
    number = None if column in _TEXT_COLUMNS else _number(value)
    if number is None:
        return str(value)
    return round(number, 5) if math.isfinite(number) else None if math.isnan(number) else "∞"


def _number(value: Any) -> float | None:
    try:
        return float(value)
    except (TypeError, ValueError):
        return None


def _doubt(row: Mapping[str, Any]) -> tuple[int, float]:
    """Failures, then cases to check, then the rest; within each, the lowest Dice or expected Dice first."""
    for word in ("dice", "quality"):
        numbers = [_number(value) for key, value in row.items() if word in (key.split("_")[0], key.split("_")[-1])]
        numbers = [_number(row[word])] if word in row else numbers
        if scores := [number for number in numbers if number is not None and not math.isnan(number)]:
            break
    return _URGENCY.get(row.get("status", ""), 2), min(scores, default=0.0)
