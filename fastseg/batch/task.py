"""One case, from its files to result files in a staging folder. This is all that a worker does."""

from __future__ import annotations

import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from threading import Lock

from fastseg import io
from fastseg.batch.scans import Scan
from fastseg.batch.summary import Row, failed_row, result_row
from fastseg.core.errors import FastsegError, InputError
from fastseg.io.names import distinct, safe_file_name
from fastseg.model import Model, outlined
from fastseg.result import Result
from fastseg.store import seal
from fastseg.views import report


@dataclass(frozen=True)
class Options:
    """Everything but the model and the scan that decides a case's files."""

    format: str | None
    names: Mapping[str, str] = field(default_factory=dict)
    structure: str | None = None
    probabilities: bool = False
    keep_failed: bool = False
    report: bool = False

    def checked(self, model: Model) -> Options:
        """These options with structure names as the model spells them."""
        if self.format is not None and self.format not in io.FORMATS:
            raise InputError(f"unknown format {self.format!r}: choose from {', '.join(io.FORMATS)}")
        names = {model.structure(name).name: new for name, new in self.names.items()}
        written = [names.get(structure.name, structure.name) for structure in model.structures]
        if len(set(written)) < len(written) or not all(written):
            raise InputError("each structure needs a name of its own after renaming")
        structure = self.structure and model.structure(self.structure).name
        return replace(self, names=names, structure=structure)


@dataclass(frozen=True)
class Layout:
    """Where a case's files go, relative to the output folder."""

    case: str
    mask: Path
    probabilities: Path  # a folder
    page: Path  # the report

    def probability_files(self, names: Iterable[str]) -> list[Path]:
        return [self.probabilities / f"{name}.nii.gz" for name in distinct(map(safe_file_name, names))]

    def planned(self, model: Model, options: Options) -> list[Path]:
        """Every file that the case can have."""
        names = [options.names.get(structure.name, structure.name) for structure in model.structures]
        files = io.output_paths(self.mask, options.format, names)
        if options.probabilities:
            files += self.probability_files(names)
        if options.report:
            files.append(report.case_path(report.asset_folder(self.page), self.case))
        return files


@dataclass(frozen=True)
class Task:
    model: Model | Path  # a path is one that is never used for another model
    scan: Scan
    layout: Layout
    options: Options
    staging: Path


@dataclass(frozen=True)
class Outcome:
    row: Row
    settled: bool  # False after an error, which another run may not meet


def attempt(task: Task) -> Outcome:
    """Segment a case. Whatever goes wrong with it becomes its row."""
    model = _ready(task.model)
    try:
        return Outcome(segment_case(model, task.scan, task.layout, task.options, task.staging), settled=True)
    except Exception as error:
        reason = str(error) if isinstance(error, FastsegError) else f"{type(error).__name__}: {error}"
        return Outcome(failed_row(task.layout.case, task.scan, reason), settled=False)


def segment_case(model: Model, scan: Scan, layout: Layout, options: Options, staging: Path) -> Row:
    began = time.perf_counter()
    if scan.problem:
        raise InputError(scan.problem)
    result = model.segment(io.read_image(scan.image, series=scan.series, channel=scan.channel), start=scan.start)
    if scan.corrections:
        result = model.correct(result, scan.corrections, options.structure)
    written = _write(result, layout, options, staging) if result.status != "failed" or options.keep_failed else []
    if options.report:
        assets = staging / report.asset_folder(layout.page)
        report.write_case(assets, layout.case, result.image, result.masks, tube=model.tubular)
    output = "; ".join(path.relative_to(staging).as_posix() for path in written)
    return result_row(layout.case, scan, result, output, time.perf_counter() - began)


def _write(result: Result, layout: Layout, options: Options, staging: Path) -> list[Path]:
    if options.probabilities:
        files = layout.probability_files(options.names.get(name, name) for name in result.masks)
        for name, file in zip(result.masks, files, strict=True):
            io.write_image(result.probability(name), staging / file)
    return result.save(staging / layout.mask, format=options.format, names=options.names, keep_failed=True)


_loading = Lock()


def _ready(model: Model | Path) -> Model:
    """The model with its engine built, once for each process."""
    with _loading:
        model = model if isinstance(model, Model) else _model_at(model)
        model.engine  # noqa: B018 (a model that is inconsistent ends the batch, not each case)
        return model


@lru_cache(maxsize=4)
def _model_at(path: Path) -> Model:
    if not path.exists():
        raise InputError(f"a worker cannot see {path.parents[2]}: the output folder must be on a shared file system")
    return outlined(seal.read(path))
