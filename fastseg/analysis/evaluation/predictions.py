"""Scoring predicted masks against reference labels: one pair, or two folders."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from fastseg.analysis.evaluation.alignment import on_one_grid, read_beside
from fastseg.analysis.evaluation.cases import Pair, paired_cases
from fastseg.analysis.evaluation.metrics import TOLERANCE_MM, check_tolerance
from fastseg.analysis.evaluation.scores import Scores, report_assets
from fastseg.analysis.evaluation.scoring import Row, failed_rows, matched, score_case
from fastseg.analysis.evaluation.sides import Scored
from fastseg.analysis.measurement.inputs import is_path
from fastseg.analysis.measurement.matching import find_structure
from fastseg.core.arguments import as_path, check_mapping
from fastseg.core.errors import InputError
from fastseg.core.progress import Reporter, showing, track, tracked_map
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.threads import budget
from fastseg.core.types import ImageLike, check_image, check_labels
from fastseg.core.volume import Volume
from fastseg.io.names import is_unnamed, listed, match_key
from fastseg.io.source import PathLike
from fastseg.result import Result
from fastseg.views.report import remove_case, write_case


@dataclass(frozen=True)
class _Options:
    match: Mapping[str, str]
    tolerance_mm: float
    assets: Path | None
    overwrite: bool
    forgiving: bool  # whether a bad file fails its case alone


@dataclass(frozen=True)
class _Outcome:
    rows: list[Row]
    notes: Sequence[str] = ()
    aliases: Mapping[str, str] = field(default_factory=dict)  # the names that the prediction gave to label values


class _Frame(NamedTuple):
    """A case, or one frame of it, on one grid. `problem` is why nothing is predicted."""

    name: str
    predicted: Segmentation
    reference: Segmentation
    image: Volume | None
    problem: str


def evaluate(
    predicted: Scored,
    reference: Scored,
    *,
    images: ImageLike | None = None,
    match: Mapping[str, str] | None = None,
    tolerance_mm: float = TOLERANCE_MM,
    report: PathLike | None = None,
    overwrite: bool = False,
    threads: int | None = None,
    progress: Reporter = False,
) -> Scores:
    """Score predictions against reference labels: two folders of cases, or one case.

    Every case and structure of the reference gets a row, and a missing or empty prediction gets the worst scores.
    The regions of a `dataset.json` are scored as structures, and voxels that the reference marks `ignore` are left out.

    Parameters
    ----------
    predicted : path, Result, Segmentation, label image, or mapping of names to masks
        Labels in any format, or a folder with a file or subfolder for each case.
    reference : the same
        It may also be a data set in any layout that trains.
    images : image or path, optional
        The scan, or the folder of scans: for pictures, for growing a lumen, and to place an RTSTRUCT.
    match : mapping, optional
        From a reference structure to the predicted one that goes with it, each by name or label value.
    tolerance_mm : float
        The tolerance of the surface Dice.
    report : path, optional
        An HTML page to write.
    overwrite : bool
        Let the report replace a file that is not an unchanged report.
    threads : int, optional
        The most threads to use; by default, the usable cores.
    progress : bool or callable
        True shows a bar. A function is called with each `Progress`, and stops the scoring by raising `Cancelled`.

    Returns
    -------
    Scores

    Raises
    ------
    InputError
        If a path is missing, `match` names a structure that no case has, or a lone case cannot be read.
    OutputError
        If the report may not be written.

    Examples
    --------
    >>> fastseg.evaluate("out", "organs/labelsTs").summary()  # doctest: +SKIP
    """
    _check_sources(predicted, reference, images)
    check_tolerance(tolerance_mm)
    check_mapping(
        match, str | Integral, str | Integral, "match", "a mapping from reference structures to predicted ones"
    )
    assets = report_assets(report, overwrite)
    with budget(threads), showing(progress):
        pairs = paired_cases(predicted, reference, images, pictures=report is not None)
        chosen = {str(first): str(second) for first, second in (match or {}).items()}
        options = _Options(chosen, tolerance_mm, assets, overwrite, pairs.many)
        _check_match(pairs.cases, options)
        outcomes = [one for own in tracked_map(partial(_score, options), pairs.cases, "scoring") for one in own]
    notes = [*pairs.notes, *(note for outcome in outcomes for note in outcome.notes)]
    scores = Scores(_rows(outcomes), tuple(dict.fromkeys(notes)))
    if report is not None:
        label = f" of {Path(predicted).absolute().name}" if is_path(predicted) else ""
        scores.write_report(report, title=f"Evaluation{label}", overwrite=overwrite)
    return scores


def _check_sources(predicted: Scored, reference: Scored, images: ImageLike | None) -> None:
    for name, source in (("predicted", predicted), ("reference", reference)):
        if not isinstance(source, Result):
            check_labels(source, name)
    if images is not None:
        check_image(images, "images")
    for name, given in (("predicted", predicted), ("reference", reference), ("images", images)):
        if is_path(given) and not as_path(given, name).exists():
            raise InputError(f"{given}: no such file or folder")


def _check_match(pairs: Sequence[Pair], options: _Options) -> None:
    """Refuse a name that no case has, before anything is written. The first case usually settles it."""
    if len(set(map(match_key, options.match.values()))) < len(options.match):
        raise InputError("--match gives one predicted structure to several of the reference's")
    lacking = {"predicted": set(options.match.values()), "reference": set(options.match)}
    seen: dict[str, dict[Structure, None]] = {side: {} for side in lacking}
    for pair in track(pairs if options.match else (), "matching names"):
        try:
            frames = _read(pair, options.forgiving)
        except InputError:
            if options.forgiving:
                continue
            raise
        for side, labels in (("predicted", frames[0].predicted), ("reference", frames[0].reference)):
            seen[side] |= dict.fromkeys(labels.structures)
            lacking[side] = {name for name in lacking[side] if not find_structure(labels.structures, name)}
        if not any(lacking.values()):
            return
    for side, names in lacking.items():
        if names:
            known = listed(dict.fromkeys(structure.name for structure in seen[side]), 40) or "none"
            raise InputError(f"--match names {listed(sorted(names))}, but the {side} structures are: {known}")


def _read(pair: Pair, forgiving: bool) -> list[_Frame]:
    """An unreadable reference raises; an unreadable prediction does so only if not `forgiving`."""
    image = pair.scan.read_image() if pair.scan else None
    wanted = pair.reference.read(image.grid) if image else read_beside(pair.reference, pair.predicted)
    problem, one_frame = "", len(wanted) == 1
    try:
        if image:
            found = pair.predicted.read(image.grid, one_frame=one_frame)
        else:
            found = read_beside(pair.predicted, wanted[0].grid, one_frame=one_frame)
        if len(found) != len(wanted):
            raise InputError(
                f"the number of frames is {len(found)} in the prediction and {len(wanted)} in the reference"
            )
        cropped = pair.predicted.is_cropped or pair.reference.is_cropped
        both = [on_one_grid(got, want, cropped=cropped) for got, want in zip(found, wanted, strict=True)]
    except InputError as error:
        if not forgiving:
            raise
        problem, both = str(error), [(Segmentation(want.grid, ()), want) for want in wanted]
    scans = image.channels if image else ()
    return [
        _Frame(
            pair.name if one_frame else f"{pair.name} frame {index}",
            *labels,
            scans[index if len(scans) == len(both) else 0] if scans else None,
            problem,
        )
        for index, labels in enumerate(both)
    ]


def _score(options: _Options, pair: Pair) -> list[_Outcome]:
    try:
        frames = _read(pair, options.forgiving)
    except InputError as error:
        if not options.forgiving:
            raise
        if options.assets:
            remove_case(options.assets, pair.name)
        return [_Outcome(failed_rows(pair.name, [""], str(error)))]
    return [_score_frame(frame, options) for frame in frames]


def _score_frame(frame: _Frame, options: _Options) -> _Outcome:
    name, image, before = frame.name, frame.image, (frame.predicted, frame.reference)
    predicted, reference = matched(*before, options.match)
    rows = score_case(name, predicted, reference, image, tolerance_mm=options.tolerance_mm, problem=frame.problem)
    if options.assets:
        write_case(options.assets, name, image, predicted, reference, overwrite=options.overwrite)
    notes = [f"{name}: {note}" for note in (*predicted.notes, *reference.notes)]
    if reference.ignored:
        notes.append("voxels that the reference marks ignore are not scored")
    if spare := [segment for segment in predicted.segments if segment.voxels and segment.name not in reference]:
        notes.append(f"not scored where the reference does not label it: {listed(one.name for one in spare)}")
        missed = [one for one in reference.structures if one.name not in predicted]
        if missed and any(map(is_unnamed, [*missed, *(segment.structure for segment in spare)])):
            notes.append("a label value with no name is never paired with a running number: pair them with --match")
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
