"""Points from 3D Slicer's markups files."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path

import numpy as np

from fastseg.core.errors import InputError
from fastseg.io.source import PathLike, reading

_TO_RAS = {"RAS": (1, 1, 1), "0": (1, 1, 1), "LPS": (-1, -1, 1), "1": (-1, -1, 1)}
_MILLIMETRES = {"mm": 1.0, "um": 0.001}
SUFFIXES = (".json", ".fcsv")


def read_points(path: PathLike) -> np.ndarray:
    """The placed points of a `.mrk.json` or `.fcsv` file, (n, 3) in RAS millimetres."""
    path = Path(path)
    with reading(path, "Slicer markups file"):
        if path.suffix.lower() not in SUFFIXES:
            raise InputError("points must be in a Slicer markups file, .mrk.json or .fcsv")
        points = _from_json(path) if path.suffix.lower() == ".json" else _from_fcsv(path)
        if not points:
            raise InputError("it holds no points")
        if not np.isfinite(points).all():
            raise InputError("a point's position is not finite")
        return np.array(points)


def _to_ras(position: list, system: str) -> np.ndarray:
    if system.upper() not in _TO_RAS:
        raise InputError(f"the coordinate system must be RAS or LPS, not {system!r}")
    if not isinstance(position, list) or len(position) != 3:
        raise InputError(f"a position needs three numbers, not {position}")
    return np.array(position, float) * _TO_RAS[system.upper()]


def _from_json(path: Path) -> list[np.ndarray]:
    points = []
    for markup in json.loads(path.read_bytes())["markups"]:
        units = markup.get("coordinateUnits", "mm")
        scale = _MILLIMETRES[units[0] if isinstance(units, list) else units]
        points += [
            _to_ras(point["position"], markup.get("coordinateSystem", "LPS")) * scale
            for point in markup.get("controlPoints", [])
            if point.get("positionStatus", "defined") == "defined"
        ]
    return points


def _from_fcsv(path: Path) -> list[np.ndarray]:
    system, points = "RAS", []
    text = path.read_text(encoding="utf-8-sig", errors="replace")  # only labels can be in another encoding
    for number, line in enumerate(text.split("\n"), 1):
        if match := re.match(r'[\s"]*#\s*CoordinateSystem\s*=\s*(\w*)', line, re.IGNORECASE):
            system = match[1]
        elif line.strip(' \t,"') and not line.lstrip(' \t"').startswith("#"):
            cells = next(csv.reader([line], skipinitialspace=True))
            try:
                x, y, z = map(float, cells[1:4])
            except ValueError:
                raise InputError(f"line {number} should be a name, then x, y and z, separated by commas") from None
            if cells[14:15] not in (["0"], ["1"], ["3"]):  # newer files mark points that were never placed
                points.append(_to_ras([x, y, z], system))
    return points
