"""The page itself: the table's data, with the style and scripts that show it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from urllib.parse import quote

from fastseg.core.version import VERSION
from fastseg.io.atomic import replacing
from fastseg.views.doubt import Row, doubt, number_in
from fastseg.views.preview import PLANES
from fastseg.views.report.cases import Header, asset_folder, case_key, read_header
from fastseg.views.windows import CT_WINDOWS

SCRIPTS = (
    *("elements", "rows", "review", "search", "decoding", "drawing", "profile", "view", "planes"),
    *("viewer", "table", "choosing", "keys"),
)
_LEADING_COLUMNS = ("case", "structure", "variant", "status", "dice", "quality", "diameter_mm")
_TEXT_COLUMNS = (
    *("case", "structure", "variant", "status", "reason", "group", "notes", "absent", "partial"),
    "series",
)
_STRUCTURE_COLUMN = re.compile(r"(?:quality|volume_ml)_(.+?)(?:_frame_\d+)?", re.DOTALL)  # of a batch's summary


def write_page(
    path: Path | str,
    rows: Iterable[Row],
    *,
    title: str,
    tables: Sequence[Sequence[Row]] = (),
    assets: Path | None = None,
    overwrite: bool = False,
) -> Path:
    """Write a report's page, over the pictures that `write_case` has written.

    Parameters
    ----------
    path : path
        The HTML file.
    rows : iterable of mappings
        Each has a "case" and a "status", and may have a "structure", a "variant", a "reason" and any other columns.
    title : str
        The page's heading.
    tables : sequence of sequences of mappings
        Small summaries, shown above the cases.
    assets : Path, optional
        Where the pictures are, if the page is yet to be moved beside them. By default, `asset_folder(path)`.
    overwrite : bool
        Also replace a file that is not a report as fastseg wrote it.

    Returns
    -------
    Path
        The file written.

    Raises
    ------
    OutputError
        If the file cannot be written, or may not be replaced.
    """
    from jinja2 import Environment, PackageLoader

    path, folder = Path(path), assets or asset_folder(path)
    rows = sorted(rows, key=doubt)
    by_name = {name: read_header(folder, name) for name in set(map(picture_name, rows))}
    shown = [_shown(row, by_name[picture_name(row)]) for row in rows]
    cases = _table([row for row, _ in shown])
    data = {
        "cases": cases,
        "extras": [extras for _, extras in shown],
        "structureOfColumn": {
            column: match[1] for column in cases["columns"] if (match := _STRUCTURE_COLUMN.fullmatch(column))
        },
        "summaries": [_table(table) for table in tables if table],
        "folder": quote(folder.name, errors="surrogateescape"),
        "folderName": folder.name,
        "download": f"{path.stem}_review.csv",
        "planes": PLANES,
        "windows": CT_WINDOWS,
    }
    environment = Environment(loader=PackageLoader("fastseg.views.report", "static"), autoescape=True)
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    page = environment.get_template("page.html").render(title=title, version=VERSION, data=data, scripts=SCRIPTS)
    with replacing(path, "report", overwrite=overwrite) as temporary:
        temporary.write_text(page, "utf-8", errors="replace")
    return path


def picture_name(row: Row) -> str:
    """The name to give `write_case`: the case's own, unless two variants segmented it."""
    return f"{row['case']}/{row['variant']}" if row.get("variant") else str(row["case"])


def _shown(row: Row, header: Header | None) -> tuple[Row, Row]:
    """A row with its tube's diameter, and what else the page must know of it."""
    if header is None or row.get("status") == "edited":  # the pictures would show the mask from before the edit
        return row, {"digest": f"{row.get('status')} {row.get('reason')}"}
    diameters = header["diameters"]
    qualities = {
        column.removeprefix("quality_"): number
        for column, value in row.items()
        if column.startswith("quality_") and (number := number_in(value)) is not None
    }
    # A row for a whole case opens on its widest tube, or else on the structure that is most in doubt.
    structure = (
        row.get("structure")
        or max(diameters, key=diameters.__getitem__, default=None)
        or min(qualities, key=qualities.__getitem__, default=None)
    )
    extras = {"picture": case_key(picture_name(row)), "digest": header["digest"], "opensOn": structure}
    return {"diameter_mm": diameters.get(str(structure)), **row}, extras


def _table(rows: Sequence[Row]) -> dict[str, list]:
    filled = {key for row in rows for key, value in row.items() if value not in ("", None)}
    used = dict.fromkeys(key for row in rows for key in row if key in filled)
    leading = [key for key in _LEADING_COLUMNS if key in used]
    columns = leading + sorted((key for key in used if key not in leading), key=_TEXT_COLUMNS.__contains__)
    return {"columns": columns, "rows": [[_cell(key, row.get(key)) for key in columns] for row in rows]}


def _cell(column: str, value: object) -> str | float | None:
    """Text, a finite number, "∞" or nothing: JSON holds neither infinity nor NaN."""
    if value is None or value == "":
        return None
    number = None if column in _TEXT_COLUMNS else number_in(value)
    if number is None:
        return str(value)
    return round(number, 5) if math.isfinite(number) else None if math.isnan(number) else "∞"
