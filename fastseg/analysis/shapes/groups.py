"""Which case is in which of two groups."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path

from fastseg import io
from fastseg.core.arguments import as_path, check_mapping
from fastseg.core.errors import InputError
from fastseg.io.names import listed, match_key
from fastseg.io.source import PathLike

GroupsLike = PathLike | Mapping[str, str | int]


@dataclass(frozen=True)
class Groups:
    names: tuple[str, str]  # in the order in which they first appear
    cases: tuple[list[str], list[str]]
    subjects: Mapping[str, str]  # by case; a case with no subject is its own
    notes: tuple[str, ...]


def read_groups(groups: GroupsLike, cases: Collection[str]) -> Groups:
    """Divide `cases` by a mapping, or by a CSV file with the columns `case`, `group` and perhaps `subject`."""
    if isinstance(groups, Mapping):
        check_mapping(groups, str, str | int, "groups", "a CSV file, or a mapping from cases to groups")
        rows = [{"case": case, "group": str(group)} for case, group in groups.items()]
    else:
        path = as_path(groups, "groups")
        rows = io.tables.read_csv(path, ("case", "group"), alias=lambda name: "subject" if name == "patient" else name)
    found: dict[str, tuple[str, str]] = {}
    names: dict[str, str] = {}
    unknown = []
    for row in (row for row in rows if row["group"].strip()):
        case = row["case"] if row["case"] in cases else io.case_name(Path(row["case"].strip().replace("\\", "/")))
        if case not in cases:
            unknown.append(row["case"])
            continue
        group = names.setdefault(row["group"].strip().casefold(), row["group"].strip())
        entry = group, match_key(row.get("subject", "").strip()) or f"case {case}"
        if found.setdefault(case, entry) != entry:
            raise InputError(f"the groups list {case} twice, in different ways")
    if len(names) != 2:
        hint = f"; no input is called {listed(unknown)}" if unknown else ""
        raise InputError(f"the inputs must fall into two groups, not {len(names)}: {listed(names.values())}{hint}")
    one, other = names.values()
    first, second = ([case for case, (group, _) in found.items() if group == name] for name in (one, other))
    if min(len(first), len(second)) < 2:
        raise InputError(f"each group needs at least two cases, but {one} has {len(first)} and {other} {len(second)}")
    notes = [f"in the groups, but not among the inputs: {listed(unknown)}"] if unknown else []
    if left := [case for case in cases if case not in found]:
        notes.append(f"in no group, and so not compared: {listed(left)}")
    return Groups((one, other), (first, second), {case: who for case, (_, who) in found.items()}, tuple(notes))
