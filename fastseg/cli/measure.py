"""Measure volumes, intensities and diameters, ejection fractions, and their change between two scans."""

from __future__ import annotations

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from fastseg.cli import options
from fastseg.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("masks", type=Path, metavar="MASKS", help="a label file in any format, or a folder of cases")
    add("later", type=Path, nargs="?", metavar="LATER", help="the masks of a later scan, to get the change")
    add("--image", "--images", type=Path, metavar="PATH", help="the scan or scans: adds intensities, and CT's lumen")
    add("--later-image", type=Path, metavar="PATH", help="the same, for LATER")
    add("--wall", nargs="+", action="extend", metavar="NAME", help="the structures of a vessel's outer wall")
    add("--lumen", metavar="NAME", help="the structure that is its lumen (default: the one called so, or nested)")
    add("--axis", type=int, choices=range(3), help="the array axis across the slices (default: by scan and tube)")
    add("-o", "--output", type=Path, metavar="TABLE.csv", help="write every figure, a row a case and structure")
    add("--profile", type=Path, metavar="PROFILE.csv", help="write the centre lines, with both diameters at each point")
    add(
        "--save-masks",
        type=Path,
        metavar="PATH",
        help="write the masks with the grown lumen and thrombus; for several scans, a folder",
    )
    options.add_overwrite_argument(parser)
    options.add_threads_argument(parser)


def run(arguments: argparse.Namespace) -> int:
    from fastseg import io
    from fastseg.analysis.measurement import Measurements, measure
    from fastseg.analysis.measurement.cohort import Visit, measure_cases
    from fastseg.analysis.measurement.sizes import measurement_table
    from fastseg.core.text_table import rounded

    if arguments.later_image and not arguments.later:
        raise InputError("--later-image needs the later masks too")
    first = Visit(arguments.masks, arguments.image)
    later = Visit(arguments.later, arguments.later_image) if arguments.later else None
    saved, into_folder = arguments.save_masks, bool(later) or first.is_cohort
    sources = [path for path in (arguments.masks, arguments.image, arguments.later, arguments.later_image) if path]
    tables = [(arguments.output, "measurement table"), (arguments.profile, "profile table")]
    options.check_outputs([*tables, (None if into_folder else saved, "label file")], sources, arguments.overwrite)
    inputs = [file for source in sources if saved and source.exists() for file in io.input_files(source)]

    def measure_scan(title: str, masks: Path, image: Path | None) -> Measurements:
        wall, lumen = arguments.wall, arguments.lumen
        measured = measure(masks, image, wall=wall, lumen=lumen, axis=arguments.axis, threads=arguments.threads)
        if saved:
            if any(one.series for one in measured.values()):
                raise InputError("--save-masks is for a vessel: nothing is added to the masks of a time series")
            path = saved / f"{io.names.safe_file_name(title)}.seg.nrrd" if into_folder else saved
            io.write_labels(replace(measured.masks, origin=None), path, overwrite=arguments.overwrite, inputs=inputs)
        return measured

    cohort = measure_cases(first, later, measure_scan, options.wants_progress())
    for (path, kind), rows in zip(tables, (cohort.rows, cohort.profile_rows), strict=True):
        if path:
            io.tables.write_csv(path, rounded(rows), ("case", "structure"), kind=kind, overwrite=arguments.overwrite)
    options.print_notes(cohort.notes)
    failures = [row for row in cohort.rows if "reason" in row]
    for row in failures:
        print(f"{row['case']}: failed: {row['reason']}", file=sys.stderr)
    print(measurement_table([row for row in cohort.rows if "reason" not in row]))
    return int(bool(failures))
