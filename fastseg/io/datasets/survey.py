"""Reading each case of a data set once, and keeping only a few numbers about it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.progress import track
from fastseg.core.segmentation import Segmentation, Structure
from fastseg.core.threads import current_budget, parallel_map
from fastseg.core.volume import Volume
from fastseg.io.datasets.channels import MOST_CHANNELS
from fastseg.io.datasets.dataset_json import Description
from fastseg.io.datasets.entries import Entry
from fastseg.io.datasets.outliers import Traits, traits_of
from fastseg.io.datasets.structures import ignored_keys, regrouped
from fastseg.io.folders import is_volume_file
from fastseg.io.names import match_key

VOXELS_AT_ONCE = 2**28  # of all the scans in memory together: three of 512 × 512 × 300


@dataclass
class Survey:
    """What reading one case showed."""

    name: str
    problems: list[str]
    notes: list[str] = field(default_factory=list)
    structures: tuple[Structure, ...] = ()  # those that have a voxel, as the files name them
    counted: bool = False  # their values are only a running number
    sparse: bool = False  # some voxels are ignored
    channels: int = 0
    voxels: int = 0
    traits: Traits | None = None

    def matching(self, keys: frozenset[str]) -> list[Structure]:
        return [structure for structure in self.structures if match_key(structure.name) in keys]


def survey_all(entries: Sequence[Entry], description: Description, channel: int | None) -> list[Survey]:
    """A survey of each case. The largest scan so far decides how many are read at once."""
    surveys: list[Survey] = []
    largest = 0
    for index in track(range(len(entries)), "checking cases"):
        if index == len(surveys):
            budget = current_budget()
            fitting = VOXELS_AT_ONCE // largest if largest else 1
            count = 2 * budget if fitting >= budget else max(fitting, 1)
            batch = parallel_map(partial(_survey, description, channel), entries[index : index + count])
            largest = max(largest, *(survey.voxels for survey in batch))
            surveys += batch
    return surveys


def _survey(description: Description, channel: int | None, entry: Entry) -> Survey:
    survey = Survey(entry.name, [entry.problem] if entry.problem else [])
    if entry.problem:
        return survey
    image = None
    try:
        image = entry.read_image(channel)
        survey.notes += image.notes
        survey.channels = len(image.channels)
        survey.voxels = survey.channels * image.array.size
        survey.problems += _image_problems(image, 1 if channel is not None else len(description.channels))
    except InputError as error:
        survey.problems.append(str(error))
    if image is None and not (isinstance(entry.labels, Path) and is_volume_file(entry.labels)):
        return survey  # these labels may need the image's grid
    try:
        labels = _without_ignored(entry.read_labels(image.grid if image else None), description)
    except InputError as error:
        survey.problems.append(str(error))
        return survey
    survey.structures, survey.counted, survey.sparse = labels.structures, labels.counted, labels.ignored is not None
    survey.notes += labels.notes
    survey.traits = traits_of(image, labels) if image and not survey.problems else None
    return survey


def _without_ignored(labels: Segmentation, description: Description) -> Segmentation:
    ignored = ignored_keys(description)
    keys = {structure: frozenset([match_key(structure.name)]) for structure in labels.structures}
    return regrouped(labels, {structure: own for structure, own in keys.items() if not own & ignored}, ignored)


def _image_problems(image: Volume, described: int) -> list[str]:
    """`described` is the number of channels that `dataset.json` lists."""
    count = len(image.channels)
    if count > 1 and count != described and (image.fourth_axis == "frames" or count > MOST_CHANNELS):
        return [f"the image is a time series of {count} frames: choose the labelled one with --channel"]
    if described > 1 and count != described:
        return [f"dataset.json lists {described} channels, and the image has {count}"]
    blank = [
        number
        for number, one in enumerate(image.channels)
        if not np.fmin.reduce(one.array, axis=None) < np.fmax.reduce(one.array, axis=None)
    ]
    return [f"channel {number} of the image is blank" if count > 1 else "the image is blank" for number in blank]
