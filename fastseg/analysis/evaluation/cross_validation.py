"""Training on all folds but one and scoring on that one, for each fold and for one or two variants."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from fastseg.analysis.evaluation.folds import Groups, assign_folds, case_groups
from fastseg.analysis.evaluation.metrics import TOLERANCE_MM, check_tolerance
from fastseg.analysis.evaluation.paired import paired_tests
from fastseg.analysis.evaluation.scores import Scores, report_assets
from fastseg.analysis.evaluation.scoring import Row, failed_rows, score_case
from fastseg.batch.executors import Lost, Remote, run_tasks
from fastseg.core.arguments import check_type, check_whole
from fastseg.core.errors import FastsegError, InputError
from fastseg.core.progress import Reporter, showing, track
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.threads import budget
from fastseg.core.volume import Volume
from fastseg.geometry.regrid import union
from fastseg.geometry.sections import tube_axis
from fastseg.geometry.starts import drawn_start
from fastseg.io import Dataset
from fastseg.io.source import PathLike
from fastseg.methods import METHODS
from fastseg.model import Model
from fastseg.settings import lumen_of, resolve
from fastseg.training import TrainingData, as_dataset, check_suited, train
from fastseg.views.report import remove_case, write_case
from fastseg.views.report.page import picture_name


@dataclass(frozen=True, eq=False, repr=False)
class CrossValidation(Scores):
    """Scores whose rows also have a `fold`. With two variants, `comparison` has the paired tests of each structure."""

    comparison: Sequence[Row] = ()

    def tables(self) -> list[list[Row]]:
        return [self.summary(), list(self.comparison)]


@dataclass(frozen=True)
class _Variant:
    preset: str
    settings: Mapping[str, object]
    label: Row = field(default_factory=dict)  # the column that tells two variants apart


@dataclass(frozen=True)
class _Fold:
    method: str
    variant: _Variant
    training: Dataset
    testing: Dataset
    labels: Sequence[str | int] | None
    seed: int
    tolerance_mm: float
    assets: Path | None
    overwrite: bool


def crossval(
    method: str,
    data: TrainingData,
    *,
    folds: int | str | None = None,
    groups: Groups | None = None,
    preset: str | None = None,
    settings: Mapping[str, object] | None = None,
    compare: str | Mapping[str, object] | None = None,
    cases: int | None = None,
    labels: Sequence[str | int] | None = None,
    channel: int | None = None,
    seed: int = 0,
    tolerance_mm: float = TOLERANCE_MM,
    report: PathLike | None = None,
    overwrite: bool = False,
    jobs: int | None = None,
    threads: int | None = None,
    executor: Remote | None = None,
    progress: Reporter = False,
) -> CrossValidation:
    """Score each case with a model that has not seen it.

    Parameters
    ----------
    method, data, preset, settings, cases, labels, channel, seed
        As for `train`. The seed also shuffles the cases.
    folds : int or "loo", optional
        The number of folds, by default 5; or "loo" to leave one case or group out at a time.
    groups : mapping, sequence, path or str, optional
        What keeps a patient's scans in one fold: a mapping from case to group, a group for each case in order, a CSV
        file with the columns case and group, or a regular expression that finds the group in a case's name.
    compare : str or mapping, optional
        A second variant, on the same folds: a preset's name, or changed settings, among which may be "preset".
    tolerance_mm, report, overwrite
        As for `evaluate`.
    jobs, threads, executor
        Where the folds run, as for `segment_batch`.
    progress : bool or callable
        True shows bars. A function is called with a `Progress` as each case is checked and as each fold ends, and
        stops the call by raising `Cancelled`.

    Returns
    -------
    CrossValidation
        Scores whose rows also have `fold`, `quality` and `seconds`.

    Raises
    ------
    InputError
        If the data, a setting or the folds cannot be used.
    """
    check_tolerance(tolerance_mm)
    check_whole(seed, "seed", 0, optional=False)
    check_whole(jobs, "jobs")
    check_type(compare, str | Mapping | None, "compare", "a preset's name or a mapping of settings")
    preset = "default" if preset is None else preset
    lumen = lumen_of(resolve(method, preset, settings))
    variants, assets = _variants(method, preset, settings or {}, compare), report_assets(report, overwrite)
    with budget(threads), showing(progress):
        dataset = as_dataset(data, labels=labels, cases=cases, channel=channel, lumen=lumen)
    check_suited(method, dataset)
    group_of = case_groups(dataset.names, groups)
    fold_of = np.array(assign_folds(group_of, folds, seed))
    tasks = [
        _Fold(method, variant, *_split(dataset, fold_of == fold), labels, seed, tolerance_mm, assets, overwrite)
        for variant in variants
        for fold in range(1, fold_of.max() + 1)
    ]

    with showing(progress), closing(run_tasks(_run, tasks, jobs=jobs, threads=threads, executor=executor)) as running:
        done = dict(track(running, "folds", len(tasks)))
    places = {name: index for index, name in enumerate(dataset.names)}
    structures = list(
        dict.fromkeys(row["structure"] for rows in done.values() if isinstance(rows, list) for row in rows)
    )
    rows: list[Row] = []
    for index, task in enumerate(tasks):
        outcome = done[index]
        for row in _lost_rows(task, structures, outcome.reason) if isinstance(outcome, Lost) else outcome:
            place = places[row["case"]]
            rows.append(row | {"fold": int(fold_of[place])} | ({} if groups is None else {"group": group_of[place]}))
    rows.sort(key=lambda row: places[row["case"]])

    notes = list(dataset.notes)
    if METHODS[method].tubular and (lacking := sum(dataset.start(index) is None for index in range(len(dataset)))):
        notes.append(f"{lacking} of {len(dataset)} cases have no start, so theirs were made from their labels")
    comparison = paired_tests(rows, *(one.label["variant"] for one in variants)) if compare else []
    result = CrossValidation(rows, tuple(notes), comparison)
    if report is not None:
        result.write_report(
            report, title=f"Cross-validation of the {method.upper()} in {fold_of.max()} folds", overwrite=overwrite
        )
    return result


def _variants(
    method: str, preset: str, settings: Mapping[str, object], compare: str | Mapping[str, object] | None
) -> list[_Variant]:
    chosen = resolve(method, preset, settings)
    if not compare:
        return [_Variant(preset, settings)]
    changes: dict[str, object] = {"preset": compare} if isinstance(compare, str) else dict(compare)
    other = str(changes.pop("preset", preset))
    rival = resolve(method, other, {**settings, **changes})
    if rival == chosen:
        raise InputError("the two variants to compare have the same settings")
    if lumen_of(rival) != lumen_of(chosen):
        raise InputError("the two variants to compare must learn the same structures")
    names = [
        " ".join([name] * (other != preset) + [f"{key}={vars(values)[key.replace('-', '_')]}" for key in changes])
        for name, values in ((preset, chosen), (other, rival))
    ]
    return [
        _Variant(preset, settings, {"variant": names[0]}),
        _Variant(other, {**settings, **changes}, {"variant": names[1]}),
    ]


def _split(dataset: Dataset, tested: np.ndarray) -> tuple[Dataset, Dataset]:
    return dataset.subset(np.flatnonzero(~tested)), dataset.subset(np.flatnonzero(tested))


def _lost_rows(fold: _Fold, structures: Sequence[str], reason: str) -> list[Row]:
    structures = structures or [structure.name for structure in fold.testing.structures]
    rows = [row | fold.variant.label for name in fold.testing.names for row in failed_rows(name, structures, reason)]
    if fold.assets:
        for row in rows:
            remove_case(fold.assets, picture_name(row))
    return rows


def _run(fold: _Fold) -> list[Row]:
    variant = fold.variant
    with showing(False):
        model = train(
            fold.method,
            fold.training,
            preset=variant.preset,
            settings=variant.settings,
            labels=fold.labels,
            seed=fold.seed,
        )
    return [row | variant.label for index in range(len(fold.testing)) for row in _test(model, fold, index)]


def _test(model: Model, fold: _Fold, index: int) -> list[Row]:
    case = fold.testing[index]
    is_tube = METHODS[fold.method].tubular
    reference = _as_tube(case.labels, model.structures) if is_tube else case.labels
    start = (fold.testing.start(index) or _start_from(reference)) if is_tube else None
    result, problem, began = None, "", time.perf_counter()
    try:
        result = model.segment(case.image, start=start)
    except FastsegError as error:
        problem = str(error)
    seconds = time.perf_counter() - began
    masks = Segmentation(reference.grid, ()) if result is None else result.masks
    rows = score_case(case.name, masks, reference, case.image, tolerance_mm=fold.tolerance_mm, problem=problem)
    for row in rows:
        if result is not None and result.status != "ok" and row["status"] != "failed":
            row.update(status=result.status, reason=result.reason)
        row.update(quality=result and result.quality.get(row["structure"]), seconds=seconds)
    if fold.assets:
        write_case(
            fold.assets,
            picture_name(rows[0] | fold.variant.label),
            case.image,
            masks,
            reference,
            tube=is_tube,
            overwrite=fold.overwrite,
        )
    return rows


def _as_tube(labels: Segmentation, structures: Sequence[Structure]) -> Segmentation:
    """The labels as an ASM learns them: all joined into the wall, and the lumen apart if it has one."""
    wall, *lumens = structures
    apart = [labels.segment(lumen.name) for lumen in lumens if lumen.name in labels]
    return Segmentation(labels.grid, (union(wall, labels.segments), *apart))


def _start_from(reference: Segmentation) -> Volume:
    wall = reference.segments[0]
    axis = tube_axis(wall, reference.grid)
    order = [*(other for other in range(3) if other != axis), axis]
    mask = reference[wall.name]
    start = drawn_start(Volume(mask.array.transpose(order), mask.affine[:, [*order, 3]]))
    return Volume(start.array.transpose(np.argsort(order)), mask.affine)
