"""Points from a CSV file, whose column names say what the coordinates are."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.volume import Grid
from fastseg.io import tables
from fastseg.io.formats.markups import Markup

_LABEL_COLUMNS = ("kind", "type", "label", "name", "description")
_WORDS = {"right": "r", "anterior": "a", "superior": "s", "left": "l", "posterior": "p"}
_SYSTEMS = {"ras": "ras", "lps": "lps", "voxel": "ijk", "voxels": "ijk", "index": "ijk", "ijk": "ijk"}
_SUMMARIES = {"total", "sum", "mean", "average"}  # rows that a spreadsheet adds
_NEEDED = "name the columns R, A, S or L, P, S for millimetres, or I, J, K for voxel indices from 0"


def read(path: Path, grid: Grid | None) -> list[Markup]:
    """Millimetres are used if the file has voxel indices too. Indices need the image's `grid`."""
    rows = tables.read_csv(path, alias=_axis_of)
    if not rows:
        return []
    systems = [system for system in ("ras", "lps", "ijk") if set(system) <= set(rows[0])]
    if not systems:
        problem = "x, y and z may be RAS, LPS or voxels" if "x" in rows[0] else "no columns are named as coordinates"
        raise InputError(f"{problem}: {_NEEDED}")
    if len({row.get("case") for row in rows}) > 1:
        raise InputError("it holds the points of several cases: give each case a file of its own")
    rows = [row for row in rows if row.get("defined") != "0"]  # Slicer lists points that were never placed
    rows = [row for row in rows if not _SUMMARIES & {cell.lower().rstrip(":") for cell in row.values()}]
    for number, row in enumerate(rows, 1):
        if missing := [axis.upper() for axis in systems[0] if not row[axis]]:
            raise InputError(f"a number is missing: point {number} has no {missing[0]}")
    points = np.reshape(tables.numbers([row[axis] for row in rows for axis in systems[0]]), (-1, 3))
    if systems[0] == "lps":
        points *= (-1, -1, 1)
    elif systems[0] == "ijk":
        if grid is None:
            raise InputError("its points are voxel indices, which need the image's grid")
        points = grid.to_patient(points)
    columns = [column for column in _LABEL_COLUMNS if rows and column in rows[0]]
    return [Markup(point, tuple(row[name] for name in columns)) for point, row in zip(points, rows, strict=True)]


def _axis_of(column: str) -> str:
    """The letter of a coordinate's column: `R (mm)`, `right` and `x_ras` are all "r". Other columns keep their name."""
    words = [_WORDS.get(word, word) for word in re.findall(r"[^\W_]+", column) if word not in ("mm", "position")]
    systems = [_SYSTEMS[word] for word in words if word in _SYSTEMS]
    letters = [word for word in words if word not in _SYSTEMS]
    if len(letters) != 1 or len(letters[0]) != 1:
        return column
    return systems[0]["xyz".index(letters[0])] if systems and letters[0] in "xyz" else letters[0]
