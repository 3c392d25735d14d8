"""The clicks of a start in a manifest's row: a column for each click, for each coordinate, or one for all."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping

from fastseg.core.errors import InputError
from fastseg.io.names import listed
from fastseg.io.tables import numbers

_WHOLE = re.compile(r"(click|voxel)(s|\d*)(ras|lps|ijk)?(?:mm)?")
_POINT = r"(?:click|voxel|point)\d*|start|end"
_COORDINATE = re.compile(rf"({_POINT})([rlapsijkxyz])(\d*)(?:mm)?|()([rlapsijkxyz])(\d+)(?:mm)?")
_SIGNS = {"ras": (1, 1, 1), "lps": (-1, -1, 1), "ijk": (1, 1, 1)}


def is_click_column(title: str) -> bool:
    """`title` is in lower case, without spaces or separators."""
    return bool(_WHOLE.fullmatch(title) or _COORDINATE.fullmatch(title))


def clicks_in(cells: Mapping[str, str]) -> dict[str, list[list[float]]]:
    """The `start` in RAS mm, or the `voxels`, of a `Scan`, from a row's click columns. Empty if it has no clicks."""
    groups: list[tuple[str, list[str]]] = []  # the axes, and the numbers as text
    parts: dict[str, dict[str, str]] = defaultdict(dict)
    for title, cell in cells.items():
        if whole := _WHOLE.fullmatch(title):
            groups += [(whole[3] or ("ijk" if whole[1] == "voxel" else "ras"), _split(cell))] if cell else []
        elif part := _COORDINATE.fullmatch(title):
            point, axis, number = part.group(1, 2, 3) if part[2] else part.group(4, 5, 6)
            parts[point + number][axis] = cell
    for point, own in parts.items():
        axes = next((axes for axes in (*_SIGNS, "xyz") if set(axes) == set(own)), None)
        if not any(own.values()) or (point.isdecimal() and axes is None):  # a lone A1 or S2 is some other column
            continue
        if axes not in _SIGNS:
            raise InputError(f"the columns {listed(own)} do not tell a click: name them R, A, S or L, P, S or I, J, K")
        groups.append((axes, [own[axis] for axis in axes]))
    if len({axes == "ijk" for axes, _ in groups}) > 1:
        raise InputError("its clicks mix millimetres and voxels: give them all in one or the other")
    values = iter(numbers([text for _, texts in groups for text in texts]))
    points = [[sign * next(values) for sign in _SIGNS[axes]] for axes, texts in groups for _ in texts[::3]]
    return {"voxels" if groups[0][0] == "ijk" else "start": points} if groups else {}


def _split(cell: str) -> list[str]:
    """The numbers of one or more clicks, such as `1.5 2 3; 4 5 6`, `(1.5, 2, 3)`, `1.5,2,3` or `1,5 2 3`."""
    for between in (r",\s|,$|[\s;|()\[\]]|(?<=[)\]]),", r"[,\s;|()\[\]]"):
        texts = list(filter(None, re.split(between, cell)))
        if texts and not len(texts) % 3 and all(text.count(",") < 2 for text in texts):
            return texts
    raise InputError(f"a click needs three numbers, and {cell!r} does not divide so")
