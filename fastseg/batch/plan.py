"""Matching a run's scans with the results that their folder holds, and naming them."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from fastseg.batch import naming
from fastseg.batch.fingerprint import digest
from fastseg.batch.job import Job, NamedScan
from fastseg.batch.ledger import Entry
from fastseg.batch.naming import Source, name_key
from fastseg.batch.scans import Scan
from fastseg.core.errors import OutputError
from fastseg.io.names import listed, match_key
from fastseg.io.suffixes import output_paths


@dataclass(frozen=True)
class Plan:
    cases: list[NamedScan]
    refused: dict[int, str]  # by index, why a case cannot have its name
    earlier: dict[int, str]  # by index, the name of the result that the folder holds for a case
    others: list[str]  # the names of the folder's other results
    notes: list[str]


class _Held(NamedTuple):
    """The part of an entry that naming needs, which is small enough to keep for every case."""

    name: str
    source: Source
    named: bool
    has_files: bool
    contents: str
    modified_ns: int
    lost: tuple[str, ...]  # its structures that this run's model lacks


def plan(scans: Sequence[Scan], job: Job) -> Plan:
    """Raises `OutputError` if the run would cost earlier results their structures."""
    own = {match_key(structure.name) for structure in job.outline.structures}
    held = {name_key(entry.name): _held(entry, own) for entry in job.ledger.entries()}
    sources = naming.sources_of(scans)
    held |= _moved(held, scans, sources, job)
    listed_now = set(sources) if held else set()
    given = Counter(name_key(scan.name) for scan in scans if scan.named)
    # Each input keeps its name. That of another input's result is given away only with `overwrite`.
    known = {
        one.source: one.name
        for key, one in held.items()
        if one.source in listed_now and not (job.overwrite and key in given)
    }
    reserved = [] if job.overwrite else [one.name for one in held.values() if one.has_files]
    cases = list(map(NamedScan, naming.unique_names(scans, sources, known, reserved), scans, sources))
    refused = _refusals(cases, given, held, job) if given else {}
    refused |= _clashes(cases, job)
    earlier, notes = {}, []
    for index, (name, scan, source) in enumerate(cases):
        if name != scan.name:
            notes.append(f"{scan.image} is case {name}, because another result has the name {scan.name}")
        if held and index not in refused and (old := held.pop(name_key(name), None)):
            earlier[index] = old.name
            if old.lost and not job.overwrite:
                raise OutputError(
                    f"{job.ledger.folder} holds another model's result for {name}, whose {listed(old.lost)} would be"
                    " lost: choose another folder, or give --overwrite"
                )
            if old.has_files and old.source.path != source.path:
                notes.append(f"case {name} is now {scan.image}, and no longer {old.source.path}")
    return Plan(cases, refused, earlier, [one.name for one in held.values()], notes)


def _held(entry: Entry, own: set[str]) -> _Held:
    lost = tuple(name for name in entry.structures if entry.masks and match_key(name) not in own)
    contents = digest(entry.scan.contents) if entry.scan.contents else ""
    return _Held(entry.name, entry.source, entry.named, bool(entry.digests), contents, entry.scan.modified_ns, lost)


def _moved(held: dict[str, _Held], scans: Sequence[Scan], sources: Sequence[Source], job: Job) -> dict[str, _Held]:
    """The results whose scan has gone from its place and is listed from another, with their new source."""
    gone: dict[tuple[object, ...], dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for key, one in held.items():
        if one.contents and not os.path.exists(one.source.path):  # noqa: PTH110 (never raises)
            gone[one.source[1:]][one.contents].append(key)
    known, moved = {one.source for one in held.values()}, {}
    for scan, source in zip(scans, sources, strict=True) if gone else ():
        if source not in known and source[1:] in gone:
            now = job.fingerprint(scan)
            for key in gone[source[1:]].get(digest(now.contents), ()):
                # Copies of one scan are cases of their own, so its time or its folder's name must agree too.
                folders = {Path(path).parent.name for path in (source.path, held[key].source.path)}
                if key not in moved and (held[key].modified_ns == now.modified_ns or len(folders) == 1):
                    moved[key] = held[key]._replace(source=source)
                    break
    return moved


def _refusals(cases: Sequence[NamedScan], given: Counter[str], held: dict[str, _Held], job: Job) -> dict[int, str]:
    """A name that the user gave is never changed, so a case fails if its name is another's."""
    renamed = {case.source.path for case in cases if case.scan.named}
    refused, kept = {}, {name_key(case.name) for case in cases if not case.scan.named}
    for index, case in enumerate(cases):
        if not case.scan.named:
            continue
        old = held.get(key := name_key(case.name))
        if given[key] > 1:
            refused[index] = f"{given[key]} cases have this name, or one that gives the same file: make each its own"
        elif (
            old
            and not job.overwrite
            and (key in kept or (old.has_files and not old.named and old.source.path not in renamed))
        ):
            refused[index] = f"the result of {old.source.path} has this name: choose another, or give --overwrite"
    return refused


def _clashes(cases: Sequence[NamedScan], job: Job) -> dict[int, str]:
    """With a file for each structure, case `a` with `b_c` and case `a_b` with `c` would share one."""
    names, clashes = list(job.options.labels(job.outline)), {}
    owners: dict[str, str] = {}
    for index, case in enumerate(cases if len(output_paths("case", job.options.format, names)) > 1 else ()):
        for path in output_paths(job.layout(case.name).mask, job.options.format, names):
            if (owner := owners.setdefault(path.name.casefold(), case.name)) != case.name:
                clashes[index] = f"{path} would also be a file of {owner}: rename one of the cases"
    return clashes
