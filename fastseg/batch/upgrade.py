"""Taking over a folder that version 0.1 wrote, so that its results are kept and replaced by today's rules."""

from __future__ import annotations

import json
import re
import sqlite3
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

from fastseg.batch.fingerprint import Fingerprint, fingerprint
from fastseg.batch.ledger import LEFT_OVER, UNDATED, Entry, Ledger
from fastseg.batch.naming import Source
from fastseg.batch.summary import Row
from fastseg.batch.task import PICTURES, PROBABILITIES, Layout
from fastseg.io.suffixes import FORMATS, case_name, format_of

SAME_VOLUME = 0.01  # a migrated model gives its old masks within a Dice of 0.995, and so their volumes within 1%


def import_cases(database: sqlite3.Connection, ledger: Ledger) -> None:
    """Turn the table of cases, if there is one, into records."""
    if not database.execute("SELECT 1 FROM sqlite_master WHERE name = 'cases'").fetchone():
        return
    written = {(json.loads(path), digest) for path, digest in database.execute("SELECT path, digest FROM written")}
    unchanged = {path: digest for path, digest in written if ledger.holds({path: digest})}
    cases = {json.loads(name): json.loads(old) for name, old in database.execute("SELECT name, entry FROM cases")}
    claimed = {
        path for old in cases.values() for path, digest in old["files"].items() if unchanged.get(path, digest) == digest
    }
    undated = _by_case({path: digest for path, digest in unchanged.items() if path not in claimed}, list(cases))
    for name, old in cases.items():
        files: dict[str, dict[str, str]] = defaultdict(dict)
        changed_ns = fingerprint(json.loads(old["source"])[:1]).changed_ns if undated[name] else 0
        for path, digest in undated[name].items():  # one that is older than its scan is of another scan
            files[UNDATED if (ledger.folder / path).stat().st_mtime_ns >= changed_ns else LEFT_OVER][path] = digest
        for path in old["files"].keys() & claimed:
            files[_role(Path(path))][path] = old["files"][path]
        if any(ledger.has(path) for own in files.values() for path in own):
            ledger.record(_entry(name, old, files, ledger))
    with database:
        database.execute("DROP TABLE cases")


def same_masks(old: Row, new: Row) -> bool:
    """Whether a result of version 0.1, which names no model, agrees with today's in every volume."""
    volumes = [column for column in old.keys() | new.keys() if column.startswith("volume_ml_")]
    return all(abs(old.get(one, 0) - new.get(one, 0)) <= SAME_VOLUME * old.get(one, 0) for one in volumes)


def _entry(name: str, old: dict, files: Mapping[str, Mapping[str, str]], ledger: Ledger) -> Entry:
    source, row = Source(*json.loads(old["source"])), old["row"] | {"version": "0.1.0"}
    image = Path(source.path)
    made = [path for own in files.values() for path in own if ledger.has(path)]
    dated = [path for path in made if path in old["files"]] or made
    scan = Fingerprint([source.path], "", [], 0, min((ledger.folder / path).stat().st_mtime_ns for path in dated))
    named = source.name not in (case_name(image), case_name(image)[: -len("_0000")], image.parent.name)
    measured = [found[1] for column in row if (found := re.fullmatch(r"(?s)(?:quality|volume_ml)_(.+)", column))]
    structures = list(dict.fromkeys(filter(None, [*measured, *row.get("absent", "").split("; ")])))
    format = next((role for role in files if role in FORMATS), "")
    return Entry(name, source, named, scan, "", "", structures, {}, True, format, files, row)


def _role(path: Path) -> str:
    if len(path.parts) == 1:
        return str(format_of(path))
    return PROBABILITIES if path.parts[0] == PROBABILITIES else PICTURES


def _by_case(files: Mapping[str, str], names: list[str]) -> dict[str, dict[str, str]]:
    """Version 0.1 forgot whose these files are; their paths tell."""
    owners: dict[str, str] = {}
    for name in names:
        layout = Layout.in_folder(name, "nifti")
        owners |= dict.fromkeys([case_name(layout.mask), str(layout.probabilities), str(layout.pictures)], name)
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for text, digest in files.items():
        path = Path(text)
        stem = case_name(path) if format_of(path) and len(path.parts) == 1 else ""
        stems = [stem[:end] for end in reversed(range(len(stem))) if stem[end] == "_"] if path.suffix == ".stl" else []
        if owner := next((owners[key] for key in (str(path), str(path.parent), stem, *stems) if key in owners), None):
            found[owner][text] = digest
    return found
