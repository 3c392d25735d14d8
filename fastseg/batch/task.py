"""One scan, from its files to result files in a staging folder."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path

import numpy as np

from fastseg import io
from fastseg.batch.scans import Scan
from fastseg.batch.summary import Row, result_row
from fastseg.core.arguments import check_mapping, check_type, check_whole
from fastseg.core.errors import InputError
from fastseg.core.fit import Points
from fastseg.core.points import checked_points
from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid, Volume
from fastseg.io.names import distinct, safe_file_name
from fastseg.model import Model
from fastseg.result import Result
from fastseg.views import report

PAGE = Path("report.html")
PROBABILITIES, PICTURES = "probabilities", "pictures"  # the roles of a case's files, besides each format of masks


@dataclass(frozen=True)
class Options:
    """Everything but the model and the scan that decides a case's files."""

    format: str | None = None
    names: Mapping[str, str] = field(default_factory=dict)
    structure: str | None = None
    frame: int | None = None
    probabilities: bool = False
    keep_failed: bool = False
    report: bool = False

    def checked(self, model: Model) -> Options:
        """These options with structure names as the model spells them."""
        check_type(self.format, str | None, "format", "a format's name")
        check_mapping(self.names, str, str, "names", "a mapping from old names to new ones")
        check_whole(self.frame, "frame", 0)
        for name in ("probabilities", "keep_failed", "report"):
            check_type(getattr(self, name), int | None, name, "True or False")
        if self.format is not None and self.format not in io.FORMATS:
            raise InputError(f"unknown format {self.format!r}: choose from {', '.join(io.FORMATS)}")
        names = {model.structure(name).name: new for name, new in (self.names or {}).items()}
        checked = replace(self, names=names, structure=self.structure and model.structure(self.structure).name)
        if len(labels := checked.labels(model)) < len(model.structures) or not all(labels):
            raise InputError("each structure needs a name of its own after renaming")
        return checked

    def labels(self, model: Model) -> dict[str, int]:
        """The structures' values, by the names that files show."""
        return {self.names.get(structure.name, structure.name): structure.value for structure in model.structures}

    @property
    def roles(self) -> list[str]:
        """The side files that are wanted."""
        return [role for role, wanted in ((PROBABILITIES, self.probabilities), (PICTURES, self.report)) if wanted]


@dataclass(frozen=True)
class Layout:
    """Where a case's files go, relative to the output folder."""

    case: str
    mask: Path
    probabilities: Path  # a folder
    page: Path  # the report

    @classmethod
    def in_folder(cls, case: str, format: str) -> Layout:
        stem = safe_file_name(case)
        return cls(case, Path(stem + io.FORMATS[format]), Path(PROBABILITIES, stem), PAGE)

    @classmethod
    def beside(cls, case: str, mask: Path) -> Layout:
        stem = io.case_name(mask)
        return cls(case, Path(mask.name), Path(f"{stem}_{PROBABILITIES}"), Path(f"{stem}_{PAGE}"))

    @property
    def pictures(self) -> Path:
        return report.case_path(report.asset_folder(self.page), self.case)

    def probability_files(self, names: Iterable[str]) -> list[Path]:
        return [self.probabilities / f"{name}.nii.gz" for name in distinct(map(safe_file_name, names))]

    def planned(self, model: Model, options: Options) -> dict[str, list[str]]:
        """Every file that the case can have, by role. The masks come last: once they are there, all is."""
        names, files = list(options.labels(model)), {}
        if options.probabilities:
            files[PROBABILITIES] = self.probability_files(names)
        if options.report:
            files[PICTURES] = [self.pictures]
        files[str(options.format)] = io.output_paths(self.mask, options.format, names)
        return {role: [path.as_posix() for path in paths] for role, paths in files.items()}


def read_scan(model: Model, scan: Scan) -> Volume:
    if scan.problem:
        raise InputError(scan.problem)
    return model.read_image(scan.image, series=scan.series, channel=scan.channel)


def fit_scan(model: Model, scan: Scan, image: Volume, structure: str | None = None, frame: int | None = None) -> Result:
    """Segment a scan from its start, and apply its corrections to `structure` in `frame`."""
    result = model.segment(image, start=_clicked(scan.voxels, image.grid) if scan.voxels else scan.start)
    if scan.corrections or scan.inside or scan.outside:
        points = _corrections(scan, image.grid)
        result = model.correct(
            result,
            points.boundary,
            structure,
            frame=frame,
            inside=points.inside,
            outside=points.outside,
        )
    return result


def segment_case(
    model: Model,
    scan: Scan,
    layout: Layout,
    options: Options,
    staging: Path,
    read: Callable[[], Volume] | None = None,
) -> tuple[Row, bool]:
    """The case's row, and whether its structures overlap. `read` gives the image, if that is already on its way."""
    began = time.perf_counter()
    image = read() if read else read_scan(model, scan)
    result = fit_scan(model, scan, image, options.structure, options.frame)
    written = _write(result, layout, options, staging) if result.status != "failed" or options.keep_failed else []
    if options.report:
        assets, first = staging / report.asset_folder(layout.page), result.frames[0]
        report.write_case(assets, layout.case, first.image, first.masks, tube=model.tubular)
    output = "; ".join(path.relative_to(staging).as_posix() for path in written)
    row = result_row(layout.case, scan, result, model, output, time.perf_counter() - began)
    return row, _overlap(result.masks.segments)


def _overlap(segments: Sequence[Segment]) -> bool:
    return any(
        all(a.start < b.stop and b.start < a.stop for a, b in zip(one.box, other.box, strict=True))
        and (one.inside & other.within(one.box)).any()
        for one, other in combinations(segments, 2)
    )


def _clicked(voxels: object, grid: Grid) -> np.ndarray:
    indices = np.array(voxels)
    if (outside := ((indices <= -0.5) | (indices >= np.array(grid.shape) - 0.5)).any(axis=1)).any():
        shown = " ".join(f"{index:g}" for index in indices[outside][0])
        raise InputError(f"voxel {shown} is outside the scan, whose shape is {grid.shape}; indices count from 0")
    return grid.to_patient(indices)


def _corrections(scan: Scan, grid: Grid) -> Points:
    """A file of corrections may hold all three kinds of point."""

    def read(marks: object, name: str) -> np.ndarray:
        return io.read_points(marks, grid) if isinstance(marks, Path) else checked_points(marks or (), grid, name)

    sides = Points(inside=read(scan.inside, "inside"), outside=read(scan.outside, "outside"))
    if isinstance(scan.corrections, Path):
        return io.read_corrections(scan.corrections, grid).joined(sides)
    return Points(read(scan.corrections, "corrections")).joined(sides)


def _write(result: Result, layout: Layout, options: Options, staging: Path) -> list[Path]:
    if options.probabilities:
        files = layout.probability_files(options.names.get(name, name) for name in result.masks)
        for name, file in zip(result.masks, files, strict=True):
            io.write_image(result.probability(name), staging / file)
    return result.save(staging / layout.mask, format=options.format, names=options.names, keep_failed=True)
