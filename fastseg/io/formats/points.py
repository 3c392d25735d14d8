"""Reading clicks and corrections, from 3D Slicer's markups or a CSV file."""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from fastseg.core.arguments import as_path, check_type
from fastseg.core.errors import InputError
from fastseg.core.fit import Points
from fastseg.core.volume import Grid
from fastseg.io.formats import markups, point_table
from fastseg.io.formats.markups import Markup
from fastseg.io.source import PathLike, reading
from fastseg.io.suffixes import TABLE_SUFFIXES, case_name

SUFFIXES = (".json", ".fcsv", *TABLE_SUFFIXES)

_KINDS = {
    **dict.fromkeys(["inside", "in", "include", "foreground"], "inside"),
    **dict.fromkeys(["outside", "out", "exclude", "background"], "outside"),
    **dict.fromkeys(["boundary", "border", "edge", "surface"], "boundary"),
}
_AUTOMATIC_LABEL = re.compile(r"(.*[-_]\d+|[A-Za-z]?\s?\d*)")  # such as Slicer's F-1


def read_points(path: PathLike, grid: Grid | None = None) -> np.ndarray:
    """Read the placed points of a `.mrk.json`, `.fcsv` or CSV file.

    Parameters
    ----------
    path : path
        A CSV file has columns named R, A, S or L, P, S for millimetres, or I, J, K for voxel indices from 0.
    grid : Grid, optional
        The image's grid. Only voxel indices need it.

    Returns
    -------
    ndarray
        (n, 3) in RAS millimetres.

    Raises
    ------
    InputError
        If the file holds no points, or does not say what its coordinates are.
    """
    return np.array([markup.position for markup in _read(as_path(path), grid)])


def read_corrections(path: PathLike, grid: Grid | None = None) -> Points:
    """Read points that are labelled inside, outside or boundary. The arguments are those of `read_points`.

    The word may be in a point's label or description, in a CSV file's column `kind` or `type`, or be the file's name.
    A point without it is on the boundary.

    Returns
    -------
    Points
        `boundary`, `inside` and `outside`, each (n, 3) in RAS millimetres.

    Raises
    ------
    InputError
        Also if some points have one of these words and another has a label that may be a misspelling.
    """
    path = as_path(path)
    found = _read(path, grid)
    with reading(path):
        default = _KINDS.get(case_name(path).lower(), "boundary")
        kinds = [next(filter(None, map(_kind_of, markup.labels)), None) for markup in found]
        for markup, kind in zip(found, kinds, strict=True):
            label = "".join(markup.labels[:1])
            if kind is None and any(kinds) and not _AUTOMATIC_LABEL.fullmatch(label):
                raise InputError(f"a point is labelled {label!r}: label it inside, outside or boundary")
    positions, named = np.array([markup.position for markup in found]), np.array([kind or default for kind in kinds])
    return Points(*(positions[named == kind] for kind in ("boundary", "inside", "outside")))


def _kind_of(label: str) -> str | None:
    """A short word such as "in" counts only on its own, since it is also part of ordinary phrases."""
    words = re.findall(r"[^\W\d_]+", label.lower())
    kinds = {_KINDS[word] for word in words if word in _KINDS and (len(words) == 1 or word == _KINDS[word])}
    if len(kinds) > 1:
        raise InputError(f"a point is labelled {label!r}: give it only one of inside, outside and boundary")
    return next(iter(kinds), None)


def _read(path: Path, grid: Grid | None) -> list[Markup]:
    check_type(grid, Grid | None, "grid", "an image's grid")
    suffix = path.suffix.lower()
    with reading(path, "Slicer markups file"):
        if suffix not in SUFFIXES:
            raise InputError("points must be in a Slicer markups file (.mrk.json, .fcsv) or a CSV file")
        if suffix in TABLE_SUFFIXES:
            found = point_table.read(path, grid)
        else:
            found = markups.read_json(path) if suffix == ".json" else markups.read_fcsv(path)
        if not found:
            raise InputError("it holds no points")
        if not all(np.isfinite(markup.position).all() for markup in found):
            raise InputError("a point's position is not finite")
    return found
