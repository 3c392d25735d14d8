"""Listing a result as it now lies in the folder, where someone may have corrected or removed it."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from fastseg import io
from fastseg.batch import summary
from fastseg.batch.fingerprint import Fingerprint, fingerprint
from fastseg.batch.ledger import Entry, Ledger
from fastseg.batch.summary import Row
from fastseg.core.errors import FastsegError
from fastseg.io.suffixes import VOLUME_FORMATS, format_of


def listing(ledger: Ledger, entry: Entry, seen: Fingerprint) -> Row | None:
    """The result's row, if its masks are there. It names no input that is another scan now; `seen` may be of that."""
    now = seen if seen.paths == entry.scan.paths else fingerprint(entry.scan.paths, entry.scan, ledger.folder)
    if (row := _row(ledger, entry)) and entry.scan.differs(now):
        return summary.noted(row | {"input": ""}, f"its scan {row['input']} has since been replaced")
    return row


def _row(ledger: Ledger, entry: Entry) -> Row | None:
    if edited := ledger.edited(entry):
        paths = edited if set(edited) - set(entry.masks) else list(filter(ledger.has, entry.masks))
        volumes = _volumes(ledger.folder / paths[0], entry) if len(paths) == 1 else {}
        return summary.edited_row(entry.row, paths, volumes)
    return entry.row if entry.masks and all(map(ledger.has, entry.masks)) else None


def _volumes(path: Path, entry: Entry) -> dict[str, float]:
    """In mL. There are none if the file cannot tell them, as when structures overlap in a label map."""
    format = format_of(path)
    if entry.labels and (format == "seg.nrrd" or (format in VOLUME_FORMATS and not entry.overlapping)):
        with suppress(FastsegError):
            masks = io.read_labels(path, names={value: name for name, value in entry.labels.items()})
            return {
                structure: masks.segment(name).voxels * masks.grid.voxel_ml
                for structure, name in zip(entry.structures, entry.labels, strict=True)
                if name in masks
            }
    return {}
