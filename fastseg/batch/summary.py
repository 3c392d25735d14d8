"""The rows of summary.csv."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastseg.batch.scans import Scan
from fastseg.result import Result

Row = dict[str, Any]

_FIRST = ("case", "status", "reason", "quality")
_LAST = ("absent", "partial", "seconds", "notes", "output", "input")


def result_row(case: str, scan: Scan, result: Result, output: str, seconds: float) -> Row:
    row: Row = {"case": case, "status": result.status, "reason": result.reason}
    if result.quality:
        row["quality"] = round(float(min(result.quality.values())), 3)
    if output:  # a volume with no mask behind it would only be averaged by mistake
        volumes = result.volumes_ml.items()
        row |= {f"volume_ml_{name}": round(volume, 3) for name, volume in volumes if name not in result.absent}
    row |= {f"quality_{name}": round(float(quality), 3) for name, quality in result.quality.items()}
    return row | {
        "absent": "; ".join(result.absent),
        "partial": "; ".join(result.partial),
        "seconds": round(seconds, 3),
        "notes": "; ".join(dict.fromkeys(result.image.notes + result.masks.notes)),
        "output": output,
        "input": str(scan.image),
    }


def failed_row(case: str, scan: Scan, reason: str) -> Row:
    return {"case": case, "status": "failed", "reason": " ".join(reason.split()), "input": str(scan.image)}


def table(rows: Sequence[Row], structures: Sequence[str]) -> list[Row]:
    """The rows with the same columns in each; a value that a case lacks is empty."""
    measured = [f"{measure}_{name}" for measure in ("volume_ml", "quality") for name in structures]
    columns = dict.fromkeys([*_FIRST, *measured, *_LAST, *(column for row in rows for column in row)], "")
    return [columns | row for row in rows]


def for_report(rows: Sequence[Row]) -> list[Row]:
    """The rows without their paths."""
    return [{column: value for column, value in row.items() if column not in ("output", "input")} for row in rows]
