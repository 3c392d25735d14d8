"""A table of scores, its summary, and the ways to write them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median, stdev

from fastseg.analysis.evaluation.scoring import Row
from fastseg.core.text_table import rounded, text_table
from fastseg.io.source import PathLike
from fastseg.io.tables import write_csv
from fastseg.views.report import write_page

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
    """`rows` has one dict for each case and structure; `notes` tell what was ignored or assumed."""

    rows: Sequence[Row]
    notes: tuple[str, ...] = ()

    @property
    def failures(self) -> list[Row]:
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

    def save(self, path: PathLike) -> None:
        """Write every row as CSV."""
        write_csv(path, rounded(self.rows), ("case", "structure", "status", "reason", "dice", "jaccard", "hd95_mm"))

    def write_report(self, path: PathLike, *, title: str = "Evaluation") -> Path:
        """Write the HTML page, over whatever pictures `report.write_case` has left beside it."""
        return write_page(Path(path), self.rows, title=title, tables=self.tables())

    def __repr__(self) -> str:
        cases = [{key: row.get(key) for key in _SHOWN} for row in self.rows] if len(self.rows) <= _MOST_SHOWN else []
        summaries = self.tables() if not cases or len({row["case"] for row in self.rows}) > 1 else []
        return "\n\n".join(text_table(table) for table in (cases, *summaries) if table)
