"""Points from 3D Slicer's markups files."""

from __future__ import annotations

import csv
import json
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fastseg.core.errors import InputError
from fastseg.io.names import spelt

_TO_RAS = {"RAS": (1, 1, 1), "0": (1, 1, 1), "LPS": (-1, -1, 1), "1": (-1, -1, 1)}
_MILLIMETRES = {"mm": 1.0, "um": 0.001}


class Markup(NamedTuple):
    """A point in RAS millimetres, and what it is called: its own label first, then any wider description."""

    position: np.ndarray
    labels: tuple[str, ...]


def _to_ras(position: list, system: str) -> np.ndarray:
    if system.upper() not in _TO_RAS:
        raise InputError(f"the coordinate system must be RAS or LPS, not {system!r}")
    if not isinstance(position, list) or len(position) != 3:
        raise InputError(f"a position needs three numbers, not {position}")
    return np.array(position, float) * _TO_RAS[system.upper()]


def read_json(path: Path) -> list[Markup]:
    """The placed points of a `.mrk.json` file."""
    points = []
    for markup in json.loads(path.read_bytes())["markups"]:
        units = markup.get("coordinateUnits", "mm")
        scale = spelt(_MILLIMETRES, units[0] if isinstance(units, list) else units, "unit")
        points += [
            Markup(
                _to_ras(point["position"], markup.get("coordinateSystem", "LPS")) * scale,
                (str(point.get("label", "")), str(point.get("description", "")), str(markup.get("name", ""))),
            )
            for point in markup.get("controlPoints", [])
            if "position" in point and point.get("positionStatus", "defined") == "defined"
        ]
    return points


def read_fcsv(path: Path) -> list[Markup]:
    """The placed points of an `.fcsv` file. The oldest have the label first, and later ones an ID."""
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
                points.append(Markup(_to_ras([x, y, z], system), tuple(cells[11:13] or cells[:1])))
    return points
