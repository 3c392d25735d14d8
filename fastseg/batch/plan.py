"""For each scan of a batch: its name, its files, and what its result depends on."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fastseg import io
from fastseg.batch import naming
from fastseg.batch.destination import Destination
from fastseg.batch.ledger import Entry
from fastseg.batch.scans import Scan
from fastseg.batch.task import Layout, Options
from fastseg.core.version import VERSION
from fastseg.io.names import safe_file_name
from fastseg.model import Model
from fastseg.store import seal

PAGE = Path("report.html")


@dataclass(frozen=True)
class Planned:
    scan: Scan
    layout: Layout
    source: str  # which input this is, from run to run
    recipe: str  # a digest of the model, the options and the state of the input's files

    @property
    def name(self) -> str:
        return self.layout.case


def plan(
    scans: Sequence[Scan], model: Model, options: Options, destination: Destination, entries: Mapping[str, Entry]
) -> list[Planned]:
    """Also tells the destination's guard of every input."""
    sources = naming.sources_of(scans)
    names = naming.unique_names(scans, sources, _earlier_names(entries, set(sources), destination.overwrite))
    common = [VERSION, seal.checksum(model.to_bytes()), vars(options)]
    cases = []
    for scan, name, source in zip(scans, names, sources, strict=True):
        files, stem = scan.files(), safe_file_name(name)
        destination.guard.add(files)
        recipe = json.dumps([common, _stamps(files), vars(scan)], sort_keys=True, default=os.path.realpath)
        layout = Layout(name, Path(stem + io.FORMATS[str(options.format)]), Path("probabilities", stem), PAGE)
        cases.append(Planned(scan, layout, source, hashlib.sha256(recipe.encode()).hexdigest()))
    return cases


def _earlier_names(entries: Mapping[str, Entry], sources: set[str], overwrite: bool) -> dict[str, str]:
    """Each input keeps its name. That of another input's result is free once the input has gone, or if asked."""
    return {
        entry.source: name
        for name, entry in entries.items()
        if entry.source in sources or (entry.files and not overwrite and naming.is_still_there(entry.source))
    }


def _stamps(files: Sequence[Path]) -> list[tuple[Path, int, int, int]]:
    """With the time of the last change, which, unlike that of modification, no program can set."""
    try:
        states = [(file, file.stat()) for file in files]
    except (OSError, ValueError):  # the case fails when it is read
        return []
    return [(file, state.st_size, state.st_mtime_ns, state.st_ctime_ns) for file, state in states]
