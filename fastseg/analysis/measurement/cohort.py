"""Measuring a file or a folder of cases, with the change to a later one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from fastseg import io
from fastseg.analysis.measurement.inputs import holds_cases, label_cases, only, scans_for
from fastseg.analysis.measurement.sizes import Row
from fastseg.analysis.measurement.structures import Measurements
from fastseg.core.errors import InputError
from fastseg.core.progress import Reporter, showing, track


@dataclass(frozen=True)
class Visit:
    """The masks of one time point, and perhaps its images: a file each, or folders of cases."""

    masks: Path
    images: Path | None

    @property
    def is_cohort(self) -> bool:
        """A folder with a file named for the lumen holds one vessel's masks, and no cases."""
        many = holds_cases(self.masks, self.images)
        return many and "lumen" not in map(io.names.match_key, label_cases(self.masks))


@dataclass(frozen=True)
class Cohort:
    """The tables of all cases. A case that cannot be measured has one row, with a `reason`."""

    rows: list[Row] = field(default_factory=list)
    profile_rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, label: Row, measurements: Measurements) -> None:
        self.rows.extend(label | row for row in measurements.rows())
        self.profile_rows.extend(label | row for row in measurements.profile_rows())
        self.notes.extend(f"{label['case']}: {note}" for note in measurements.notes)


def measure_cases(
    first: Visit, later: Visit | None, measure: Callable[[str, Path, Path | None], Measurements], progress: Reporter
) -> Cohort:
    """Call `measure(title, masks, image)` for each scan.

    With `later`, each case has rows for the scans "first" and "later", and for the "change" between them.
    """
    visits = {"first": first} | ({"later": later} if later else {})
    many = all(visit.is_cohort for visit in visits.values())
    found = {
        key: label_cases(visit.masks) if many else {io.case_name(first.masks): [visit.masks]}
        for key, visit in visits.items()
    }
    if not found["first"]:
        raise InputError(f"{first.masks}: the folder holds no labels")
    scans = {
        key: scans_for(list(found[key]), visit.images) if many else dict.fromkeys(found[key], visit.images)
        for key, visit in visits.items()
    }
    cohort = Cohort()
    with showing(many and progress):
        for name in track(list(dict.fromkeys(name for cases in found.values() for name in cases)), "measuring"):
            try:
                measured = []
                for key, cases in found.items():
                    if name not in cases:
                        raise InputError(f"it has no {key} masks")
                    measured.append(
                        measure(f"{name}_{key}" if later else name, only(cases[name]), scans[key].get(name))
                    )
                    cohort.add({"case": name, **({"scan": key} if later else {})}, measured[-1])
                if later:
                    changes = measured[0].change_to(measured[1])
                    cohort.rows.extend({"case": name, "scan": "change", **row} for row in changes)
            except InputError as error:
                if not many:
                    raise
                cohort.rows.append({"case": name, "reason": str(error)})
    return cohort
