"""A table of scores, its summary, and the ways to write them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median, stdev

from fastseg.analysis.evaluation.scoring import Row
from fastseg.core.arguments import as_path
from fastseg.core.text_table import rounded, text_table
from fastseg.io import atomic
from fastseg.io.source import PathLike
from fastseg.io.tables import write_csv
from fastseg.views.report import asset_folder, write_page

_SHOWN = (
    "case",
    "structure",
    "variant",
    "status",
    "dice",
    "surface_dice",
    "hd95_mm",
    "mean_surface_mm",
    "volume_error",
)
_MOST_SHOWN = 8  # rows; of more, only the summary is printed


@dataclass(frozen=True, eq=False, repr=False)
class Scores:
    """What `evaluate` and `crossval` return. Printing it gives the summary as a table.

    Attributes
    ----------
    rows : sequence of dict
        One for each case and structure, with the keys `case`, `structure`, `status`, `reason` and each measure.
    notes : tuple of str
        What was left out or assumed.
    """

    rows: Sequence[Row]
    notes: tuple[str, ...] = ()

    @property
    def failures(self) -> list[Row]:
        """The rows whose status is "failed"."""
        return [row for row in self.rows if row["status"] == "failed"]

    def summary(self) -> list[Row]:
        """One row a structure, with failures counted in. Distances are medians, as a failure's is infinite."""
        groups = defaultdict(list)
        for row in self.rows:
            if "dice" in row:
                groups[row["structure"], row.get("variant")].append(row)
        summary = []
        for (structure, variant), rows in groups.items():
            dice = [row["dice"] for row in rows]
            summary.append(
                {"structure": structure, **({"variant": variant} if variant else {})}
                | {"cases": len(rows), "failed": sum(row["status"] == "failed" for row in rows)}
                | {"dice": fmean(dice), "dice_sd": stdev(dice) if len(dice) > 1 else None, "worst_dice": min(dice)}
                | {"surface_dice": fmean(row["surface_dice"] for row in rows)}
                | {"median_hd95_mm": median(row["hd95_mm"] for row in rows)}
                | {"volume_error": fmean(row["volume_error"] for row in rows)}
            )
        return summary

    def tables(self) -> list[list[Row]]:
        """What is printed, and shown at the top of a report."""
        return [self.summary()]

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write every row as CSV.

        Parameters
        ----------
        path : path
            The file to write. It may replace an earlier table of scores.
        overwrite : bool
            Also replace any other file.

        Raises
        ------
        OutputError
            If the file cannot be written, or another would be lost.
        """
        first = ("case", "structure", "status", "reason", "dice", "jaccard", "hd95_mm")
        write_csv(as_path(path), rounded(self.rows), first, kind="score table", overwrite=overwrite)

    def write_report(self, path: PathLike, *, title: str = "Evaluation", overwrite: bool = False) -> Path:
        """Write the HTML page, with whatever pictures are beside it, and return its path. The rest is as for `save`."""
        return write_page(as_path(path), self.rows, title=title, tables=self.tables(), overwrite=overwrite)

    def __repr__(self) -> str:
        cases = [{key: row.get(key) for key in _SHOWN} for row in self.rows] if len(self.rows) <= _MOST_SHOWN else []
        summaries = self.tables() if not cases or len({row["case"] for row in self.rows}) > 1 else []
        return "\n\n".join(text_table(table) for table in (cases, *summaries) if table)


def report_assets(report: PathLike | None, overwrite: bool) -> Path | None:
    """The folder for a report's pictures, once it is known that the page may be written."""
    if report is None:
        return None
    atomic.check(page := as_path(report, "report").absolute(), "report", overwrite=overwrite)
    return asset_folder(page)
