"""Which prediction goes with which reference and which scan."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fastseg import io
from fastseg.analysis.evaluation.sides import Scored, Side
from fastseg.analysis.measurement.inputs import holds_cases, is_path
from fastseg.core.errors import InputError
from fastseg.core.types import ImageLike
from fastseg.io.datasets.dataset_json import Description, description_beside
from fastseg.io.datasets.entries import Entry
from fastseg.io.datasets.layouts import labelled_splits, one_case
from fastseg.io.datasets.pairing import namesakes
from fastseg.io.folders import is_dicom_file
from fastseg.io.names import listed
from fastseg.result import Result


@dataclass(frozen=True)
class Pair:
    """One case to score. A missing prediction is a source with a problem."""

    name: str
    predicted: Side
    reference: Side
    scan: Entry | None


@dataclass(frozen=True)
class Pairs:
    cases: Sequence[Pair]
    notes: Sequence[str] = ()
    many: bool = False  # the cases come from folders, so a bad file fails its case alone


def paired_cases(predicted: Scored, reference: Scored, images: ImageLike | None, *, pictures: bool) -> Pairs:
    """A pair for each case of the reference. Its own scans are used for `pictures`, and to place DICOM labels."""
    own = [description_beside(path) if (path := _path(one)) else Description() for one in (predicted, reference)]
    # Label values that only one side explains mean the same on the other.
    described = own[0] if own[0].regions else own[1], own[1] if own[1].regions else own[0]
    got_path, want_path = _path(predicted), _path(reference)
    if got_path and want_path and holds_cases(got_path, images) and holds_cases(want_path, images):
        got = [entry for split in labelled_splits(got_path, own[0], predicted=True).values() for entry in split]
        want, notes = _reference_cases(labelled_splits(want_path, own[1]), [entry.name for entry in got])
        partners = _by_case(got, [entry.name for entry in want])
        if partners or not _is_patient(want_path, own[1]):
            if not want:
                raise InputError(f"{want_path}: the folder holds no labels")
            return _pair_folders(got, want, described, images, notes, pictures=pictures)
    return Pairs([_pair_one((predicted, reference), own, described, images, pictures=pictures)])


def _path(source: object) -> Path | None:
    return Path(source) if is_path(source) else None


def _is_patient(folder: Path, description: Description) -> bool:
    return one_case(folder, description).image is not None


def _reference_cases(splits: Mapping[str, list[Entry]], predicted: Sequence[str]) -> tuple[list[Entry], list[str]]:
    """Of a data set's splits, those that were predicted; and notes on what is not scored."""
    groups: dict[str, list[Entry]] = defaultdict(list)
    for split, entries in splits.items():
        for entry in entries:
            groups[f"the held-out cases of {split}" if entry.held_out else split].append(entry)
    used = [
        name for name, own in groups.items() if namesakes(predicted, {one.name for one in own}, labels_only=True)
    ] or list(groups)
    entries = [entry for name in used for entry in groups[name]]
    notes = [
        f"not scored, as nothing is predicted for them: {name or 'the training cases'}"
        for name in groups
        if name not in used
    ]
    if unlabelled := [entry.name for entry in entries if not (entry.labels or entry.problem)]:
        notes.append(f"not scored, with no reference labels: {listed(unlabelled)}")
    return [entry for entry in entries if entry.labels or entry.problem], notes


def _by_case(entries: Sequence[Entry], cases: Sequence[str]) -> dict[str, Entry]:
    """For each of `cases` that has one, the entry that is named after it."""
    entries = [entry for entry in entries if entry.labels or entry.problem]
    owners = namesakes([entry.name for entry in entries], set(cases), labels_only=True)
    found: dict[str, Entry] = {}
    for entry in entries:
        if (case := owners.get(entry.name)) in found:
            problem = f"{found[case].name} and {entry.name} are both named for this case: keep one"
            found[case] = Entry(entry.name, problem=problem)
        elif case is not None:
            found[case] = entry
    return found


def _pair_folders(
    got: Sequence[Entry],
    want: Sequence[Entry],
    described: tuple[Description, Description],
    images: ImageLike | None,
    notes: list[str],
    *,
    pictures: bool,
) -> Pairs:
    names = [entry.name for entry in want]
    if repeated := sorted(
        {name for name, after in zip(sorted(names), sorted(names)[1:], strict=False) if name == after}
    ):
        raise InputError(f"the reference has several cases called {listed(repeated)}: name one folder of labels")
    partners, scans = _by_case(got, names), _scans(names, images)
    pairs = [
        Pair(
            entry.name,
            Side(partners.get(entry.name) or Entry(entry.name, problem="the prediction is missing"), described[0]),
            Side(entry, described[1]),
            scans.get(entry.name) or _own_scan(entry, pictures),
        )
        for entry in want
    ]
    owners = namesakes([entry.name for entry in got], set(names), labels_only=True)
    spare = [entry.name for entry in got if entry.labels and entry.name not in owners]
    return Pairs(pairs, [*notes, *([f"no reference for {listed(spare)}"] if spare else [])], many=True)


def _pair_one(
    sources: tuple[Scored, Scored],
    own: Sequence[Description],
    described: tuple[Description, Description],
    image: ImageLike | None,
    *,
    pictures: bool,
) -> Pair:
    paths = [path for source in sources[::-1] if (path := _path(source))]
    name = io.case_name(next((path for path in paths if not path.is_dir()), paths[0])) if paths else "case"
    predicted, reference = (_source(name, *side) for side in zip(sources, own, described, strict=True))
    scan = _own_scan(reference.entry, pictures)
    if image is not None:
        scan = _scans([name], image)[name] if holds_cases(image) else Entry(name, image)
    elif isinstance(sources[0], Result):
        scan = Entry(name, sources[0].image)
    elif pictures and not scan and (path := _path(sources[1])) and path.parent.name.startswith("labels"):
        (beside,) = labelled_splits(path.parent, own[1]).values()
        scan = next((_own_scan(entry, pictures) for entry in beside if entry.labels == path.absolute()), None)
    return Pair(name, predicted, reference, scan)


def _source(name: str, source: Scored, own: Description, described: Description) -> Side:
    """A folder holds the case among others, or else the case's masks."""
    if isinstance(source, Result):
        return Side(Entry(name), described, tuple(frame.masks for frame in source.frames))
    if not ((folder := _path(source)) and folder.is_dir()):
        return Side(Entry(name, labels=source), described)
    splits = labelled_splits(folder, own, predicted=True) if holds_cases(folder) else {}
    among = _by_case([entry for split in splits.values() for entry in split], [name])
    return Side(among.get(name) or one_case(folder, own), described)


def _own_scan(entry: Entry, pictures: bool) -> Entry | None:
    needed = pictures or (isinstance(entry.labels, Path) and is_dicom_file(entry.labels))
    return replace(entry, labels=None) if needed and entry.image else None


def _scans(cases: Sequence[str], images: ImageLike | None) -> dict[str, Entry]:
    """The scan of each case in a folder of images, if one is given."""
    if not (folder := _path(images)):
        return {}
    found = dict(io.find_images(folder, channels=2))
    named = namesakes(cases, found.keys())
    if lacking := [case for case in cases if case not in named]:
        raise InputError(f"{folder} holds no scan of {listed(lacking)}")
    return {case: Entry(case, found[named[case]]) for case in cases}
