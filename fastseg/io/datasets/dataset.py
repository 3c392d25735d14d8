"""Training sets: checked whole when opened, then read a case at a time."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, overload

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.progress import track
from fastseg.core.segmentation import Case, Segmentation, Structure
from fastseg.core.threads import current_budget, parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.regrid import union
from fastseg.io.datasets.dataset_json import Description, read_description
from fastseg.io.datasets.layouts import Entry, find_entries
from fastseg.io.datasets.structures import Parts, all_structures, chosen_structures, value_keys
from fastseg.io.folders import is_volume_file
from fastseg.io.images import as_volume, read_image
from fastseg.io.labels import as_segmentation
from fastseg.io.names import SKIPPED, listed, match_key
from fastseg.io.source import PathLike
from fastseg.io.suffixes import case_name


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Sequence[Case]):
    """Cases whose labels all use `structures`. Each access reads the case's files again.

    `modality` is "ct" or "mr" if `dataset.json` says so, else "auto". `notes` tell what was left out or decided.
    """

    entries: tuple[Entry, ...]
    parts: Parts
    modality: str = "auto"
    channel: int | None = None
    notes: tuple[str, ...] = ()

    @property
    def structures(self) -> tuple[Structure, ...]:
        return tuple(self.parts)

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(entry.name for entry in self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    def __getitem__(self, index: int | slice) -> Case | Dataset:
        if isinstance(index, slice):
            return replace(self, entries=self.entries[index])
        entry = self.entries[index]
        image = _read_image(entry, self.channel)
        labels = as_segmentation(entry.labels, image.grid)
        segments = []
        for structure, keys in self.parts.items():
            if members := [one for one in labels.segments if match_key(one.name) in keys and one.voxels]:
                segments.append(union(structure, members))
        return Case(entry.name, image, Segmentation(labels.grid, tuple(segments), labels.notes))

    def subset(self, indices: Iterable[int]) -> Dataset:
        return replace(self, entries=tuple(self.entries[index] for index in indices))

    def start(self, index: int) -> Path | None:
        """The case's file in `startsTr/` or `starts/`."""
        return self.entries[index].start


def read_dataset(
    folder: PathLike, *, labels: Sequence[str] | None = None, cases: int | None = None, channel: int | None = None
) -> Dataset:
    """Open a Decathlon or nnU-Net folder, `images/` and `labels/`, or a folder of patients.

    `labels` picks structures by name or value, `cases` takes the first so many by name, and `channel` picks one of
    several. Every case is read once; one InputError lists all the problems, a line for each case.
    """
    if cases is not None and cases < 1:
        raise InputError(f"the number of cases must be at least 1, not {cases}")
    folder = Path(folder)
    entries, description = find_entries(folder, channel), read_description(folder)
    if channel is None and len(description.channels) > 1:
        choices = ", ".join(f"{number} ({name})" for number, name in description.channels.items())
        raise InputError(f"{folder}: the cases have several channels; choose one with --channel: {choices}")
    if channel is not None and channel not in (description.channels or [channel]):
        raise InputError(f"{folder}: there is no channel {channel}; dataset.json has {listed(description.channels)}")
    return _checked(entries[:cases], description, labels, channel)


def dataset_from_pairs(pairs: Iterable[Any], *, labels: Sequence[str] | None = None) -> Dataset:
    """A data set from Cases or (image, labels) pairs, as `as_volume` and `as_segmentation` take them."""
    entries = []
    for number, pair in enumerate(pairs, 1):
        if isinstance(pair, Case):
            entries.append(Entry(pair.name, pair.image, pair.labels))
        elif isinstance(pair, tuple | list) and len(pair) == 2:
            name = case_name(pair[0]) if isinstance(pair[0], str | os.PathLike) else f"case_{number:03d}"
            entries.append(Entry(name, *pair))
        else:
            raise InputError(f"training item {number} is not a pair of an image and its labels")
    if not entries:
        raise InputError("there are no training cases")
    return _checked(entries, Description(), labels, None)


def _read_image(entry: Entry, channel: int | None) -> Volume:
    if isinstance(entry.image, Path):
        return read_image(entry.image, series=entry.series, channel=channel)
    return as_volume(entry.image)


def _checked(entries: list[Entry], description: Description, labels: Any, channel: int | None) -> Dataset:
    step = 2 * current_budget()
    surveys: list[Survey] = []
    for start in track(range(0, len(entries), step), "checking cases"):
        surveys += parallel_map(lambda entry: _survey(entry, channel), entries[start : start + step])
    parts = all_structures([survey.structures for survey in surveys], description)
    known = {key for keys in parts.values() for key in keys} | value_keys(description.ignored)
    problems = []
    for survey in surveys:
        unknown = [structure.name for structure in survey.structures if match_key(structure.name) not in known]
        if unknown and not labels:
            survey.problems.append(f"its labels hold {listed(unknown)}, which dataset.json does not name")
        problems += [f"{survey.name}: {'; '.join(survey.problems)}"] if survey.problems else []
    if labels and parts:
        try:
            parts = chosen_structures(parts, [labels] if isinstance(labels, str) else labels)
            if not description.regions:  # only the chosen structures need to agree on their values
                chosen = frozenset().union(*parts.values())
                parts = all_structures([survey.matching(chosen) for survey in surveys], description)
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(problems[0] if len(problems) == 1 else "\n  ".join([f"{len(problems)} problems:", *problems]))

    wanted = frozenset().union(*parts.values())
    notes = [
        f"{survey.name}: {note}"
        for survey in surveys
        for note in survey.notes
        if SKIPPED not in note or match_key(note.partition(SKIPPED)[0]) in wanted
    ]
    for structure, keys in list(parts.items()):
        without = [survey.name for survey in surveys if not survey.matching(keys)]
        if len(without) == len(surveys):
            if labels:
                raise InputError(f"no case has {structure.name} labelled")
            notes.append(f"{structure.name} is left out: no case has it labelled")
            del parts[structure]
        elif without:
            notes.append(f"{structure.name} is not labelled in {listed(without)}; it is learned from the other cases")
    if not parts:
        raise InputError("no case has any structure labelled")
    if unused := [survey.name for survey in surveys if not survey.matching(wanted)]:
        notes.append(f"left out, with none of the chosen structures: {listed(unused)}")
    used = tuple(entry for entry, survey in zip(entries, surveys, strict=True) if survey.matching(wanted))
    return Dataset(used, parts, description.modality(channel), channel, tuple(notes))


@dataclass(frozen=True)
class Survey:
    """What reading one case showed."""

    name: str
    structures: list[Structure]
    problems: list[str]
    notes: list[str]

    def matching(self, keys: frozenset[str]) -> list[Structure]:
        return [structure for structure in self.structures if match_key(structure.name) in keys]


def _survey(entry: Entry, channel: int | None) -> Survey:
    survey = Survey(entry.name, [], [entry.problem] if entry.problem else [], [])
    if entry.problem:
        return survey
    image = None
    try:
        image = _read_image(entry, channel)
        survey.notes.extend(image.notes)
        if not np.fmin.reduce(image.array, axis=None) < np.fmax.reduce(image.array, axis=None):
            survey.problems.append("the image is blank")
    except InputError as error:
        survey.problems.append(str(error))
    if image is None and not (isinstance(entry.labels, Path) and is_volume_file(entry.labels)):
        return survey  # these labels may need the image's grid
    try:
        labels = as_segmentation(entry.labels, image.grid if image else None)
        survey.structures.extend(segment.structure for segment in labels.segments if segment.voxels)
        survey.notes.extend(labels.notes)
        if not survey.structures:
            survey.problems.append("the label mask is empty")
    except InputError as error:
        survey.problems.append(str(error))
    return survey
