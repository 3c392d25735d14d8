"""The order in which to look at cases: the doubtful ones first."""

from __future__ import annotations

import math
from collections.abc import Mapping

Row = Mapping[str, object]

_RANKS = {"failed": 0, "check": 1, "ok": 2}  # then any other, such as a mask that someone has edited already


def doubt(row: Row) -> tuple[int, float]:
    """A sort key for rows of a summary or score table: by status, then by the lowest Dice or expected Dice."""
    for word in ("dice", "quality"):
        values = [value for key, value in row.items() if word in (key.split("_")[0], key.split("_")[-1])]
        numbers = map(number_in, [row[word]] if word in row else values)
        if scores := [number for number in numbers if number is not None and not math.isnan(number)]:
            break
    return _RANKS.get(str(row.get("status")), len(_RANKS)), min(scores, default=0.0)


def number_in(cell: object) -> float | None:
    """The number in a table's cell, which may hold it as text; None if there is none."""
    try:
        return float(str(cell))
    except ValueError:
        return None
