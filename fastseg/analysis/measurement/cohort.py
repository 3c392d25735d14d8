"""Measuring a file or a folder of cases, with the change to a later one."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastseg import io
from fastseg.analysis.measurement.inputs import holds_cases, label_cases, only, scans_for
from fastseg.analysis.measurement.structures import Measurements, Row, measure
from fastseg.core.errors import InputError
from fastseg.core.progress import showing, track


@dataclass(frozen=True)
class Cohort:
    """A case that cannot be measured has one row, with a `reason`."""

    rows: list[Row] = field(default_factory=list)
    profile_rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, label: Row, measurements: Measurements) -> None:
        self.rows.extend(label | row for row in measurements.rows())
        self.profile_rows.extend(label | row for row in measurements.profile_rows())
        self.notes.extend(f"{label['case']}: {note}" for note in measurements.notes)


def measure_cases(
    masks: Path, images: Path | None, later: Path | None, later_images: Path | None, *, progress: bool, **choices: Any
) -> Cohort:
    """With `later`, each case has rows for the scans "first" and "later", and for the "change" between them."""
    visits = {"first": (masks, images)} | ({"later": (later, later_images)} if later else {})
    many = all(_is_cohort(folder, scans) for folder, scans in visits.values())
    found = {visit: label_cases(path) if many else {io.case_name(masks): [path]} for visit, (path, _) in visits.items()}
    if not found["first"]:
        raise InputError(f"{masks}: the folder holds no labels")
    scans = {
        visit: scans_for(list(found[visit]), image) if many else dict.fromkeys(found[visit], image)
        for visit, (_, image) in visits.items()
    }
    cohort = Cohort()
    with showing(progress and many):
        for name in track(list(dict.fromkeys(name for cases in found.values() for name in cases)), "measuring"):
            try:
                measured = []
                for visit, cases in found.items():
                    if name not in cases:
                        raise InputError(f"it has no {visit} masks")
                    measured.append(measure(only(cases[name]), scans[visit].get(name), **choices))
                    cohort.add({"case": name} | ({"scan": visit} if later else {}), measured[-1])
                if later:
                    cohort.rows.extend(
                        {"case": name, "scan": "change"} | row for row in measured[0].change_to(measured[1])
                    )
            except InputError as error:
                if not many:
                    raise
                cohort.rows.append({"case": name, "reason": str(error)})
    return cohort


def _is_cohort(folder: Path, images: Path | None) -> bool:
    """A folder with a file named for the lumen holds one vessel's masks."""
    return holds_cases(folder, images) and "lumen" not in map(io.names.match_key, label_cases(folder))
