"""Splitting cases into folds, with each patient's scans kept together."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from numbers import Real
from pathlib import Path

import numpy as np

from fastseg import io
from fastseg.core.arguments import check_type
from fastseg.core.errors import InputError
from fastseg.io.names import listed
from fastseg.io.source import PathLike

FOLDS = 5
LEAVE_ONE_OUT = "loo"

Groups = PathLike | Mapping[str, object] | Collection[object]


def case_groups(names: Sequence[str], groups: Groups | None) -> list[str]:
    """Each case's group, from a mapping, a list, a CSV file, or a pattern that finds it in the case's name."""
    if groups is None:
        return list(names)
    check_type(groups, os.PathLike | Collection, "groups", "a mapping, a list, a CSV file or a regular expression")
    if isinstance(groups, os.PathLike) or (
        isinstance(groups, str) and (groups.lower().endswith(".csv") or _is_file(groups))
    ):
        groups = _read_groups(Path(groups))
    elif isinstance(groups, str):
        groups = _match_groups(names, groups)
    elif not isinstance(groups, Mapping):
        if len(groups) != len(names):
            raise InputError(f"there are {len(groups)} groups for {len(names)} cases")
        return [str(group) for group in groups]
    if lacking := [name for name in names if groups.get(name) in (None, "")]:
        raise InputError(f"no group is given for {listed(lacking)}")
    return [str(groups[name]) for name in names]


def assign_folds(groups: Sequence[str], folds: int | str | None, seed: int) -> list[int]:
    """Each case's fold, from 1. Groups are shuffled, then dealt largest first to the fold with the fewest cases."""
    check_type(folds, Real | str | None, "folds", f'a whole number or "{LEAVE_ONE_OUT}"')
    sizes = Counter(groups)
    if len(sizes) < 2:
        raise InputError("cross-validation needs at least two cases, in different groups")
    count = len(sizes) if folds == LEAVE_ONE_OUT else min(FOLDS, len(sizes)) if folds is None else folds
    if not isinstance(count, int | np.integer) or not 2 <= count <= len(sizes):
        kind = "cases" if len(sizes) == len(groups) else "groups"
        raise InputError(f"{len(sizes)} {kind} make from 2 to {len(sizes)} folds, or {LEAVE_ONE_OUT}; not {folds}")
    ordered = sorted(sizes)
    shuffled = [ordered[index] for index in np.random.default_rng(abs(int(seed))).permutation(len(ordered))]
    filled, fold_of = np.zeros(count, int), {}
    for group in sorted(shuffled, key=lambda group: -sizes[group]):
        fold_of[group] = int(filled.argmin())
        filled[fold_of[group]] += sizes[group]
    return [fold_of[group] + 1 for group in groups]


def _is_file(text: str) -> bool:
    return len(text) < 250 and Path(text).is_file()


def _read_groups(path: Path) -> dict[str, str]:
    rows = io.tables.read_csv(path, required=["case"])
    columns = [column for column in (rows[0] if rows else ()) if column != "case"]
    chosen = [column for column in ("group", "patient", "patient_id", "subject") if column in columns]
    if not chosen and len(columns) != 1:
        raise InputError(f"{path}: the table needs the columns case and group, and a row for each case")
    groups: dict[str, str] = {}
    for row in rows:
        group = " ".join(row[(chosen or columns)[0]].casefold().split())  # "P1" and "p1" are one patient
        for name in {row["case"], io.case_name(row["case"])}:
            if groups.setdefault(name, group) != group:
                raise InputError(f"{path}: {name} is in two groups")
    return groups


def _match_groups(names: Sequence[str], pattern: str) -> dict[str, str]:
    try:
        compiled = re.compile(pattern)
    except re.error as error:
        raise InputError(f"the groups {pattern!r} are neither a file nor a regular expression: {error}") from error
    return {name: found[min(compiled.groups, 1)] for name in names if (found := compiled.search(name))}
