"""CSV files that spreadsheets open safely, and CSV files as spreadsheets save them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.io.atomic import replacing
from fastseg.io.source import PathLike, reading

_FORMULA = re.compile(r"'*(\s*[=+\-@]|[\t\r\n])")  # the quotes make escaping reversible
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # either mark could be separating thousands


def write_csv(
    path: PathLike,
    rows: Iterable[Mapping[str, object]],
    columns: Sequence[str] = (),
    *,
    kind: str = "table",
    overwrite: bool = False,
) -> None:
    """Write `columns`, then any others as they appear. Text that would run as a formula gets a leading quote.

    `kind` and `overwrite` are those of `atomic.replacing`.
    """
    rows = list(rows)
    header = list(dict.fromkeys([*columns, *(column for row in rows for column in row)]))
    write_rows(path, [header, *(map(row.get, header) for row in rows)], kind=kind, overwrite=overwrite)


def write_rows(
    path: PathLike, rows: Iterable[Iterable[object]], *, kind: str = "table", overwrite: bool = False
) -> None:
    """Like `write_csv`, for rows of cells that are written as they come, the header first."""
    with (
        replacing(path, kind, overwrite=overwrite) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        escaped = ([f"'{c}" if isinstance(c, str) and _FORMULA.match(c) else c for c in cells] for cells in rows)
        csv.writer(file).writerows(escaped)


def read_csv(
    path: PathLike, required: Sequence[str] = (), *, alias: Callable[[str], str] = str
) -> list[dict[str, str]]:
    """The rows that are not empty, keyed by column name in lower case with `_` for spaces.

    Commas, semicolons or tabs separate cells. The header is the first row with all `required` columns, or without
    any, the first row that is as wide as the table. Titles above it are skipped. `alias` gives the usual name
    of a column that has several.
    """
    path = Path(path)
    with reading(path, "CSV file"):
        text = re.sub(r'\A"?sep=."?\s*\n', "\n", path.read_text(encoding="utf-8-sig"))
        tables = [table for delimiter in ",;\t" if (table := _from_header(text, delimiter, required, alias))]
        if not tables:
            raise InputError(f"no header row has the columns {', '.join(required)}" if required else "it has no rows")
        (_, titles), *body = max(tables, key=lambda table: len(table[0][1]))
        header = [alias(_column(title)) for title in titles]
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


def numbers(cells: Sequence[str]) -> list[float]:
    """The numbers in cells of one table, which has either a decimal point or a decimal comma throughout.

    Raises
    ------
    InputError
        If a cell is no number, or if the cells do not tell whether `1,234` is about one or about a thousand.
    """
    texts = [re.sub(r"[\s'’]|mm$", "", cell).replace("−", "-") for cell in cells]
    plain = [text for text in texts if not _GROUPED.fullmatch(text)]
    marks = {found[-1] for text in plain if (found := re.findall("[.,]", text))}
    if len(marks) > 1:
        raise InputError("it mixes decimal points and decimal commas: use one or the other")
    if not marks and (unclear := [text for text in texts if "," in text]):
        raise InputError(f"{unclear[0]} may have a decimal comma or a thousands separator: write it with a point")
    mark, separator = (",", ".") if marks == {","} else (".", ",")
    values = []
    for cell, text in zip(cells, texts, strict=True):
        if re.fullmatch(rf"[+-]?[1-9]\d{{0,2}}([{separator}]\d{{3}})+([{mark}]\d*)?", text):
            text = text.replace(separator, "")
        if not re.fullmatch(rf"[+-]?(\d+[{mark}]?\d*|[{mark}]\d+)([eE][+-]?\d+)?", text):
            raise InputError(f"{cell!r} is not a number" if cell else "a number is missing")
        values.append(float(text.replace(mark, ".")))
    return values


def _from_header(
    text: str, delimiter: str, required: Sequence[str], alias: Callable[[str], str]
) -> list[tuple[int, list[str]]]:
    """Line numbers and cells, from the header on."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    rows = [(reader.line_num, cells) for row in reader if any(cells := [cell.strip() for cell in row])]
    widths = sorted(sum(map(bool, cells)) for _, cells in rows)
    for index, (_, cells) in enumerate(rows):
        wide = sum(map(bool, cells)) >= widths[len(widths) // 2]
        if set(required) <= {alias(_column(cell)) for cell in cells} and (required or wide):
            return rows[index:]
    return []


def _column(title: str) -> str:
    return "_".join(_unescaped(title).lower().split())


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell
