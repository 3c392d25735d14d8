"""Training sets: checked whole when opened, then read a case at a time."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import overload

from fastseg.core.arguments import as_names, as_path, check_type, check_whole
from fastseg.core.errors import ArgumentTypeError, InputError
from fastseg.core.segmentation import Case, Structure
from fastseg.core.types import ImageLike, LabelsLike
from fastseg.io.datasets.dataset_json import Description, read_description
from fastseg.io.datasets.entries import Entry
from fastseg.io.datasets.layouts import find_entries
from fastseg.io.datasets.outliers import doubts
from fastseg.io.datasets.structures import (
    Parts,
    chosen_structures,
    described_structures,
    found_structures,
    ignored_keys,
    regrouped,
)
from fastseg.io.datasets.survey import Survey, survey_all
from fastseg.io.names import SKIPPED, listed, match_key
from fastseg.io.source import PathLike
from fastseg.io.suffixes import case_name


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Sequence[Case]):
    """A sequence of checked training cases. Each access reads the case's files again, so none stays in memory.

    Attributes
    ----------
    channel : int or None
        The one channel that is read, if one was chosen.
    channels : int
        How many channels each case's image has.
    notes : tuple of str
        What was left out or decided, and which cases look wrong.
    """

    entries: tuple[Entry, ...]
    parts: Parts
    description: Description = field(default_factory=Description)
    channel: int | None = None
    channels: int = 1
    notes: tuple[str, ...] = ()
    surveys: tuple[Survey, ...] = ()

    @property
    def structures(self) -> tuple[Structure, ...]:
        """What the cases' labels are called and numbered, whatever their files say."""
        return tuple(self.parts)

    @property
    def names(self) -> tuple[str, ...]:
        """The name of each case."""
        return tuple(entry.name for entry in self.entries)

    @property
    def modality(self) -> str:
        """What `dataset.json` says of the first channel that is read: "ct", "mr", or else "auto"."""
        return self.description.modality(self.channel)

    @property
    def sparse(self) -> tuple[str, ...]:
        """The names of the cases in which some voxels are marked `ignore`."""
        return tuple(survey.name for survey in self.surveys if survey.sparse)

    def __len__(self) -> int:
        return len(self.entries)

    @overload
    def __getitem__(self, index: int) -> Case: ...
    @overload
    def __getitem__(self, index: slice) -> Dataset: ...
    def __getitem__(self, index: int | slice) -> Case | Dataset:
        if isinstance(index, slice):
            return self.subset(range(len(self))[index])
        entry = self.entries[index]
        image = entry.read_image(self.channel)
        labels = regrouped(entry.read_labels(image.grid), self.parts, ignored_keys(self.description))
        return Case(entry.name, image, replace(labels, counted=False, origin=None))

    def __repr__(self) -> str:
        return f"<fastseg.io.Dataset of {len(self)} cases: {listed(one.name for one in self.structures)}>"

    def subset(self, indices: Iterable[int]) -> Dataset:
        """The cases at these places, with the same structures."""
        indices = list(indices)
        entries, surveys = tuple(self.entries[at] for at in indices), tuple(self.surveys[at] for at in indices)
        return replace(self, entries=entries, surveys=surveys)

    def narrowed(self, labels: Sequence[str], channel: int | None) -> Dataset:
        """The data set with only these structures, if any are named, and only this channel, if one is."""
        if channel not in (None, self.channel):
            if self.channel is not None:
                raise InputError(f"the data set was opened with channel {self.channel}, not {channel}")
            return _checked(self.entries, self.description, labels or [one.name for one in self.parts], channel)
        if not labels:
            return self
        parts = chosen_structures(self.parts, labels)
        used, notes = _used(self.surveys, parts)
        return replace(self.subset(used), parts=parts, notes=(*self.notes, *notes))

    def start(self, index: int) -> Path | None:
        """The case's file in `startsTr/` or `starts/`."""
        return self.entries[index].start


def read_dataset(
    folder: PathLike, *, labels: Sequence[str | int] | None = None, cases: int | None = None, channel: int | None = None
) -> Dataset:
    """Open a training set, and check it by reading each case once.

    Parameters
    ----------
    folder : path
        A Decathlon or nnU-Net folder, `images/` and `labels/`, or a folder of patients.
    labels : sequence of str or int, optional
        The names or values of the structures to keep; by default, all.
    cases : int, optional
        Take only the first so many labelled cases, by name.
    channel : int, optional
        Read this channel alone; by default, all.

    Returns
    -------
    Dataset
        Scans without labels are left out, and cases that look wrong are named, in its `notes`.

    Raises
    ------
    InputError
        One error lists all the problems, with a line for each case.
    """
    folder, names = as_path(folder, "folder"), as_names(labels, "labels")
    check_whole(cases, "cases")
    check_whole(channel, "channel", 0)
    description = read_description(folder)
    entries = find_entries(folder, description)
    if channel is not None and channel not in (description.channels or [channel]):
        raise InputError(f"{folder}: there is no channel {channel}; dataset.json has {listed(description.channels)}")
    left_out = {
        "with no labels": [entry for entry in entries if not (entry.labels or entry.problem)],
        "as dataset.json keeps them for validation or testing": [entry for entry in entries if entry.held_out],
    }
    notes = [f"left out, {why}: {listed(entry.name for entry in own)}" for why, own in left_out.items() if own]
    if not (entries := [entry for entry in entries if (entry.labels or entry.problem) and not entry.held_out]):
        raise InputError(f"{folder}: no case to train on; {'; '.join(notes)}")
    dataset = _checked(entries[:cases], description, names, channel)
    return replace(dataset, notes=(*notes, *dataset.notes))


def dataset_from_pairs(
    pairs: Iterable[Case | tuple[ImageLike, LabelsLike]],
    *,
    labels: Sequence[str | int] | None = None,
    channel: int | None = None,
) -> Dataset:
    """Make a checked data set from cases in memory. The options and errors are those of `read_dataset`.

    Parameters
    ----------
    pairs : iterable of Case or (image, labels)
        Images as `as_volume` takes them, and labels as `as_segmentation` does.

    Returns
    -------
    Dataset
    """
    check_type(pairs, Iterable, "pairs", "a list of Cases or (image, labels) pairs")
    check_whole(channel, "channel", 0)
    entries = []
    for number, pair in enumerate(pairs, 1):
        if isinstance(pair, Case):
            entries.append(Entry(pair.name, pair.image, pair.labels))
        elif isinstance(pair, tuple | list) and len(pair) == 2:
            name = case_name(pair[0]) if isinstance(pair[0], str | os.PathLike) else f"case_{number:03d}"
            entries.append(Entry(name, *pair))
        else:
            raise ArgumentTypeError(f"training item {number} is not a pair of an image and its labels, or a Case")
    if not entries:
        raise InputError("there are no training cases")
    # Notes and scores must tell p1/ct.nii.gz from p2/ct.nii.gz.
    repeats = Counter(entry.name for entry in entries)
    entries = [
        replace(one, name=f"{one.name}_{n:03d}") if repeats[one.name] > 1 else one for n, one in enumerate(entries, 1)
    ]
    return _checked(entries, Description(), as_names(labels, "labels"), channel)


def _checked(entries: Sequence[Entry], description: Description, labels: Sequence[str], channel: int | None) -> Dataset:
    surveys = survey_all(entries, description, channel)
    # If files of one name are label maps in some cases, they are in all, even where they hold only the value 1.
    maps = {entry.structure for entry, survey in zip(entries, surveys, strict=True) if len(survey.structures) > 1} - {
        ""
    }
    if any(entry.structure in maps and survey.counted for entry, survey in zip(entries, surveys, strict=True)):
        unnamed = [replace(entry, structure="") if entry.structure in maps else entry for entry in entries]
        return _checked(unnamed, description, labels, channel)
    parts = described_structures(description) or _found(surveys)
    channels = Counter(survey.channels for survey in surveys if survey.channels).most_common(1)
    known = frozenset().union(*parts.values())
    problems = []
    for survey in surveys:
        unknown = [structure.name for structure in survey.structures if match_key(structure.name) not in known]
        if unknown and not labels:
            survey.problems.append(f"its labels hold {listed(unknown)}, which dataset.json does not name")
        if survey.channels and survey.channels != channels[0][0] and not survey.problems:
            survey.problems.append(f"its number of channels is {survey.channels}, and the others' is {channels[0][0]}")
        problems += [f"{survey.name}: {'; '.join(survey.problems)}"] if survey.problems else []
    if labels and parts:
        try:
            parts = chosen_structures(parts, labels)
            if not description.regions:  # only the chosen structures need to agree on their values
                parts = _found(surveys, frozenset().union(*parts.values()))
        except InputError as error:
            problems.append(str(error))
    if problems:
        raise InputError(problems[0] if len(problems) == 1 else "\n  ".join([f"{len(problems)} problems:", *problems]))

    used, left_out = _used(surveys, parts)
    parts, lacking = _labelled_parts([surveys[index] for index in used], parts, required=bool(labels))
    traits = {surveys[index].name: own for index in used if (own := surveys[index].traits)}
    notes = [*doubts(traits, parts, description.modality(channel)), *_case_notes(surveys, parts), *lacking, *left_out]
    if sparse := [surveys[index].name for index in used if surveys[index].sparse]:
        notes.append(f"voxels marked ignore are not learned from, in {listed(sparse)}")
    dataset = Dataset(tuple(entries), parts, description, channel, channels[0][0], tuple(notes), tuple(surveys))
    return dataset.subset(used)


def _found(surveys: Sequence[Survey], keys: frozenset[str] | None = None) -> Parts:
    cases = [survey.structures if keys is None else survey.matching(keys) for survey in surveys]
    valued = [one for survey, case in zip(surveys, cases, strict=True) if not survey.counted for one in case]
    return found_structures(cases, valued)


def _used(surveys: Sequence[Survey], parts: Parts) -> tuple[list[int], list[str]]:
    """The places of the cases that have something to learn from, and notes on the others."""
    wanted = frozenset().union(*parts.values())
    used = [index for index, survey in enumerate(surveys) if survey.matching(wanted)]
    others = {
        "with no labelled voxel": [survey.name for survey in surveys if not survey.structures],
        "with none of the chosen structures": [
            one.name for one in surveys if one.structures and not one.matching(wanted)
        ],
    }
    return used, [f"left out, {why}: {listed(names)}" for why, names in others.items() if names]


def _labelled_parts(surveys: Sequence[Survey], parts: Parts, *, required: bool) -> tuple[Parts, list[str]]:
    """The structures that some case has, and notes on those that some case lacks."""
    kept, notes = {}, []
    drawn = [{match_key(structure.name) for structure in survey.structures} for survey in surveys]
    for structure, keys in parts.items():
        without = [survey.name for survey, own in zip(surveys, drawn, strict=True) if not own & keys]
        if len(without) < len(surveys):
            kept[structure] = keys
            if without:
                notes.append(
                    f"{structure.name} is not labelled in {listed(without)}; it is learned from the other cases"
                )
        elif required:
            raise InputError(f"no case has {structure.name} labelled")
        else:
            notes.append(f"{structure.name} is left out: no case has it labelled")
    if not kept:
        raise InputError("no case has any structure labelled: every label mask is empty")
    return kept, notes


def _case_notes(surveys: Sequence[Survey], parts: Parts) -> list[str]:
    """The readers' notes, but for those on structures that are not wanted."""
    wanted = frozenset().union(*parts.values())
    return [
        f"{survey.name}: {note}"
        for survey in surveys
        for note in survey.notes
        if SKIPPED not in note or match_key(note.partition(SKIPPED)[0]) in wanted
    ]
