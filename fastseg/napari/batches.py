"""The cases of a finished batch, in the order in which to look at them."""

from __future__ import annotations

from pathlib import Path

from fastseg.batch.run import SUMMARY
from fastseg.io.tables import read_csv
from fastseg.napari.session import ScanFiles
from fastseg.views.doubt import doubt


def summary_at(path: Path) -> Path | None:
    """The summary, if `path` is a batch's output folder or its summary itself."""
    summary = path / SUMMARY if path.is_dir() else path
    return summary if summary.suffix.lower() == ".csv" and summary.is_file() else None


def batch_cases(summary: Path) -> list[ScanFiles]:
    """Failed cases first, then those to check, then the lowest quality; edited ones last."""
    folder = summary.absolute().parent
    return [
        ScanFiles(
            row["case"],
            folder / row["input"],
            series=row.get("series") or None,
            channel=int(row["channel"]) if row.get("channel", "").isdecimal() else None,
            start=folder / row["start"] if row.get("start") else None,
            mask=folder / row["output"] if row.get("output") and (folder / row["output"]).is_file() else None,
            status=row["status"],
            reason=row.get("reason", ""),
        )
        for row in sorted(read_csv(summary, ["case", "status", "input"]), key=doubt)
    ]
