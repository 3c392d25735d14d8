"""Scoring predicted masks against reference labels: one pair, or two folders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastseg import io
from fastseg.analysis.evaluation.alignment import on_one_grid, read_beside
from fastseg.analysis.evaluation.metrics import TOLERANCE_MM, check_tolerance
from fastseg.analysis.evaluation.scores import Scores
from fastseg.analysis.evaluation.scoring import Row, failed_rows, matched, score_case
from fastseg.analysis.measurement.inputs import (
    holds_cases,
    is_path,
    label_cases,
    load_labels,
    names_beside,
    only,
    scans_for,
)
from fastseg.core.errors import InputError
from fastseg.core.progress import showing, track
from fastseg.core.segmentation import Segmentation
from fastseg.core.threads import budget, current_budget, parallel_map
from fastseg.io.names import listed, match_key
from fastseg.io.source import PathLike
from fastseg.result import Result
from fastseg.views.report import asset_folder, remove_case, write_case


@dataclass(frozen=True)
class _Pair:
    name: str
    predicted: Sequence[Any]  # every candidate: none is a failure, and so are several
    reference: Sequence[Any]
    image: Any


@dataclass(frozen=True)
class _Options:
    names: Mapping[int, str]
    match: Mapping[str, str] | None
    tolerance_mm: float
    assets: Path | None
    forgiving: bool  # whether a bad file fails its case alone


@dataclass(frozen=True)
class _Outcome:
    rows: list[Row]
    notes: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)  # the names that the prediction gave to label values


def evaluate(
    predicted: Any,
    reference: Any,
    *,
    images: Any = None,
    match: Mapping[str, str] | None = None,
    tolerance_mm: float = TOLERANCE_MM,
    report: PathLike | None = None,
    threads: int | None = None,
    progress: bool = False,
) -> Scores:
    """Score two folders of cases, or one prediction (a Result too) against one reference, in any label format.

    Every case and structure of the reference gets a row; a missing or empty prediction gets the worst scores.
    `images` is the scan or the folder of scans, `match` maps a reference structure to a predicted one of another
    name, `tolerance_mm` is for the surface Dice, and `report` is the path of an HTML page to write.
    """
    check_tolerance(tolerance_mm)
    for source in filter(is_path, (predicted, reference)):
        if not Path(source).exists():
            raise InputError(f"{source}: no such file or folder")
    many = holds_cases(predicted, images) and holds_cases(reference, images)
    if many:
        pairs, notes = _pair_folders(Path(predicted), Path(reference), images, pictures=report is not None)
    else:
        pairs, notes = [_pair_one(predicted, reference, images, pictures=report is not None)], []
    assets = None if report is None else asset_folder(Path(report))
    options = _Options(names_beside(reference) or names_beside(predicted), match, tolerance_mm, assets, many)

    outcomes: list[_Outcome] = []
    with budget(threads), showing(progress):
        step = 4 * current_budget()
        for start in track(range(0, len(pairs), step), "scoring"):
            outcomes += parallel_map(lambda pair: _score(pair, options), pairs[start : start + step])
    notes += [note for outcome in outcomes for note in outcome.notes]
    scores = Scores(_rows(outcomes), tuple(dict.fromkeys(notes)))
    if report is not None:
        label = f" of {Path(predicted).absolute().name}" if is_path(predicted) else ""
        scores.write_report(report, title=f"Evaluation{label}")
    return scores


def _pair_folders(predicted: Path, reference: Path, images: Any, *, pictures: bool) -> tuple[list[_Pair], list[str]]:
    got, want = label_cases(predicted), label_cases(reference)
    if not want:
        raise InputError(f"{reference}: the folder holds no labels")
    scans = scans_for(list(want), images) if images is not None or not pictures else _scans_beside(reference)
    pairs = [_Pair(name, got.get(name) or got.get(f"{name}_0000", []), want[name], scans.get(name)) for name in want]
    spare = [name for name in got if name not in want and name.removesuffix("_0000") not in want]
    return pairs, [f"no reference for {listed(spare)}"] if spare else []


def _pair_one(predicted: Any, reference: Any, image: Any, *, pictures: bool) -> _Pair:
    files = [Path(source) for source in (reference, predicted) if is_path(source) and not Path(source).is_dir()]
    name = io.case_name(files[0]) if files else Path(reference).absolute().name if is_path(reference) else "case"

    def candidates(source: Any) -> list[Any]:
        """A folder beside a file holds that case among others, or else the case's masks."""
        return (label_cases(Path(source)).get(name) if files and holds_cases(source) else None) or [source]

    if holds_cases(image):
        image = scans_for([name], image)[name]
    elif image is None and isinstance(predicted, Result):
        image = predicted.image
    elif image is None and pictures and is_path(reference):
        image = _scans_beside(Path(reference).parent).get(name)
    return _Pair(name, candidates(predicted), candidates(reference), image)


def _scans_beside(labels: Path) -> dict[str, Path]:
    """In a data set, `labelsTs` has its scans in `imagesTs`."""
    folder = labels.absolute().parent / labels.absolute().name.replace("labels", "images")
    try:
        return dict(io.find_images(folder)) if labels.absolute().name.startswith("labels") else {}
    except InputError:
        return {}


def _score(pair: _Pair, options: _Options) -> _Outcome:
    if options.assets:
        remove_case(options.assets, pair.name)
    try:
        image = None if pair.image is None else io.as_volume(pair.image)
        source = only(pair.reference)
        if image:
            reference = load_labels(source, image.grid, options.names)
        else:
            reference = read_beside(source, pair.predicted[0] if pair.predicted else source, options.names)
    except InputError as error:
        if not options.forgiving:
            raise
        return _Outcome(failed_rows(pair.name, [""], str(error)))
    predicted, problem = Segmentation(reference.grid, ()), "" if pair.predicted else "the prediction is missing"
    try:
        if pair.predicted and image:
            predicted = load_labels(only(pair.predicted), image.grid, options.names)
        elif pair.predicted:
            own = read_beside(only(pair.predicted), reference, options.names)
            predicted, reference = on_one_grid(own, reference, source, *pair.predicted)
    except InputError as error:
        if not options.forgiving:
            raise
        problem = str(error)

    before = predicted, reference
    predicted, reference = matched(predicted, reference, options.match)
    rows = score_case(pair.name, predicted, reference, image, tolerance_mm=options.tolerance_mm, problem=problem)
    if options.assets:
        write_case(options.assets, pair.name, image, predicted, reference)
    notes = [f"{pair.name}: {note}" for note in (*predicted.notes, *reference.notes)]
    if spare := [segment.name for segment in predicted.segments if segment.voxels and segment.name not in reference]:
        notes.append(f"not scored where the reference does not label it: {listed(spare)}")
    renamed = [dict(zip(*pair, strict=True)) for pair in zip(before, (predicted, reference), strict=True)]
    notes += [
        f"{old} was paired with {new}"
        for names in renamed
        for old, new in names.items()
        if match_key(old) != match_key(new) and new in predicted and new in reference
    ]
    return _Outcome(rows, notes, {old: new for old, new in renamed[1].items() if old != new})


def _rows(outcomes: Sequence[_Outcome]) -> list[Row]:
    """All rows, with one name for a structure in every case, so that its failures count against it."""
    aliases = {old: new for outcome in outcomes for old, new in outcome.aliases.items()}
    spellings: dict[str, str] = {}
    rows = [row for outcome in outcomes for row in outcome.rows]
    for row in rows:
        name = aliases.get(row["structure"]) or row["structure"]
        row["structure"] = spellings.setdefault(match_key(name), name)
    # A case whose reference could not be read fails for every structure.
    names = [name for name in spellings.values() if name] or [""]
    return [
        row | {"structure": name}
        for row in rows
        for name in (names if not row["structure"] and "dice" in row else [row["structure"]])
    ]
