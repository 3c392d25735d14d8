"""CSV files that spreadsheets open safely, and CSV files as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.io.atomic import replacing
from fastseg.io.source import PathLike, reading

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")  # the quotes make escaping reversible


def write_csv(path: PathLike, rows: Iterable[Mapping[str, object]], columns: Sequence[str] = ()) -> None:
    """Write `columns`, then any others as they appear. Text that would run as a formula gets a leading quote."""
    rows = list(rows)
    header = list(dict.fromkeys([*columns, *(column for row in rows for column in row)]))
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        table: list[Sequence[object]] = [header, *([row.get(column) for column in header] for row in rows)]
        for cells in table:
            csv.writer(file).writerow(f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells)


def read_csv(path: PathLike, required: Sequence[str] = ()) -> list[dict[str, str]]:
    """The rows that are not empty, keyed by column name in lower case with `_` for spaces.

    Commas, semicolons or tabs separate cells. The header is the first row with all `required` columns, or without
    any, the first row that is as wide as the table. Titles above it are skipped.
    """
    path = Path(path)
    with reading(path, "CSV file"):
        text = re.sub(r'\A"?sep=."?\s*\n', "\n", path.read_text(encoding="utf-8-sig"))
        tables = [table for delimiter in ",;\t" if (table := _from_header(text, delimiter, required))]
        if not tables:
            raise InputError(f"no header row has the columns {', '.join(required)}" if required else "it has no rows")
        (_, titles), *body = max(tables, key=lambda table: len(table[0][1]))
        header = [_column(title) for title in titles]
        if repeated := [column for column in header if column and header.count(column) > 1]:
            raise InputError(f"the column {repeated[0]} appears twice")
        rows = []
        for line, cells in body:
            if any(cells[len(header) :]):
                raise InputError(f"line {line} has more cells than the header; put quotes round text with separators")
            if cells != titles:  # joined exports repeat the header
                padded = cells + [""] * len(header)
                rows.append({column: _unescaped(cell) for column, cell in zip(header, padded, strict=False) if column})
        return rows


def _from_header(text: str, delimiter: str, required: Sequence[str]) -> list[tuple[int, list[str]]]:
    """Line numbers and cells, from the header on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    widths = sorted(sum(map(bool, cells)) for _, cells in rows)
    for index, (_, cells) in enumerate(rows):
        wide = sum(map(bool, cells)) >= widths[len(widths) // 2]
        if set(required) <= set(map(_column, cells)) and (required or wide):
            return rows[index:]
    return []


def _column(title: str) -> str:
    return "_".join(_unescaped(title).lower().split())


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
