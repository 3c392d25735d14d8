"""The rows of summary.csv."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from fastseg.batch.scans import Scan
from fastseg.core.version import VERSION
from fastseg.model import Model
from fastseg.result import Result

Row = dict[str, Any]

_FIRST = ("case", "status", "reason", "quality")
_ORIGIN = ("model", "model_checksum", "version")
_LAST = ("absent", "partial", "seconds", "notes", *_ORIGIN, "output", "input")


def result_row(case: str, scan: Scan, result: Result, model: Model, output: str, seconds: float) -> Row:
    row = _row(case, scan, result.status, result.reason, model)
    if result.quality:
        row["quality"] = round(float(min(result.quality.values())), 3)
    frames = result.frames
    if len(frames) > 1:
        row["frames"] = len(frames)
    for number, frame in enumerate(frames if output else ()):  # with no mask, a volume would be averaged by mistake
        present = {name: volume for name, volume in frame.volumes_ml.items() if name not in frame.absent}
        row |= {volume_column(name, number if frames[1:] else None): round(ml, 3) for name, ml in present.items()}
    row |= {f"quality_{name}": round(float(quality), 3) for name, quality in result.quality.items()}
    return row | {
        "absent": "; ".join(result.absent),
        "partial": "; ".join(result.partial),
        "seconds": round(seconds, 3),
        "notes": "; ".join(dict.fromkeys(result.image.notes + result.masks.notes)),
        "output": output,
    }


def volume_column(structure: str, frame: int | None = None) -> str:
    return f"volume_ml_{structure}" + ("" if frame is None else f"_frame_{frame}")


def failed_row(case: str, scan: Scan, reason: str, model: Model) -> Row:
    return _row(case, scan, "failed", " ".join(reason.split()), model)


def with_earlier_result(failed: Row, kept: Row) -> Row:
    """The row of a case that failed in this run, with the files, figures and origin of its earlier result."""
    return noted(kept, f"the result of an earlier run is kept ({kept['status']})") | {
        column: failed[column] for column in ("status", "reason")
    }


def edited_row(row: Row, paths: Sequence[str], volumes_ml: Mapping[str, float]) -> Row:
    """The model's figures no longer hold, so they are left out."""
    reason = "edited since fastseg wrote it, so it is kept and not segmented again; --overwrite replaces it"
    kept = {
        column: row[column] for column in ("case", *_ORIGIN, "input", "series", "channel", "start") if column in row
    }
    volumes = {volume_column(name): round(volume, 3) for name, volume in volumes_ml.items()}
    return kept | volumes | {"status": "edited", "reason": reason, "output": "; ".join(paths)}


def noted(row: Row, note: str) -> Row:
    return row | {"notes": "; ".join(filter(None, (row.get("notes"), note)))}


def for_report(rows: Iterable[Row]) -> list[Row]:
    """The rows without their paths and origin."""
    hidden = {*_ORIGIN, "output", "input", "start"}
    return [{column: value for column, value in row.items() if column not in hidden} for row in rows]


def _row(case: str, scan: Scan, status: str, reason: str, model: Model) -> Row:
    origin = dict(zip(_ORIGIN, (model.name, model.checksum, VERSION), strict=True))
    return {"case": case, "status": status, "reason": reason, **origin, **input_cells(scan)}


def input_cells(scan: Scan) -> Row:
    """What it takes to open the case again. Only `input` is in every summary."""
    start = str(scan.start) if isinstance(scan.start, Path) else None
    cells = {"input": str(scan.image), "series": scan.series, "channel": scan.channel, "start": start}
    return {column: cell for column, cell in cells.items() if cell is not None}


class Table:
    """Rows by number. Each is kept as a tuple, in a third of the memory of a dict, and is given every column."""

    def __init__(self, structures: Sequence[str]) -> None:
        measured = [f"{measure}_{name}" for measure in ("volume_ml", "quality") for name in structures]
        self._blank = dict.fromkeys([*_FIRST, *measured, *_LAST], "")
        self._rows: dict[int, tuple[object, ...]] = {}

    def __setitem__(self, number: int, row: Row) -> None:
        cells = self._blank | row
        if len(cells) > len(self._blank):
            self._blank = dict.fromkeys(cells, "")
        self._rows[number] = tuple(cells.values())

    def __delitem__(self, number: int) -> None:
        self._rows.pop(number, None)

    @property
    def columns(self) -> list[str]:
        return list(self._blank)

    def by_case(self) -> list[int]:
        """The rows' numbers, in the order of their cases' names."""
        return sorted(self._rows, key=lambda number: str(self._rows[number][0]))

    def cells(self, numbers: Iterable[int]) -> Iterator[tuple[object, ...]]:
        return (row + ("",) * (len(self._blank) - len(row)) for row in map(self._rows.__getitem__, numbers))

    def rows(self, numbers: Iterable[int]) -> Iterator[Row]:
        return (dict(zip(self._blank, cells, strict=True)) for cells in self.cells(numbers))

    def column(self, name: str, numbers: Iterable[int]) -> list[Any]:
        """One of the columns that every table has."""
        place = self.columns.index(name)
        return [self._rows[number][place] for number in numbers]
