"""Scans with several channels: nnU-Net's files `CASE_0000`, `CASE_0001`, or one 4D file."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.io.datasets.dataset_json import read_description
from fastseg.io.images import read_image
from fastseg.io.names import listed
from fastseg.io.source import reading
from fastseg.io.suffixes import case_name

Named = tuple[str, Path]
"""A case's name, and its file or folder."""

CHANNEL_SUFFIX = re.compile(r"(.+)_(0\d{3})")
MOST_CHANNELS = 8  # without a dataset.json, a longer run of numbers is taken to count scans


def channel_number(path: Path) -> int | None:
    """The number at the end of a name such as `CASE_0001.nii.gz`."""
    match = CHANNEL_SUFFIX.fullmatch(case_name(path))
    return int(match[2]) if match else None


def channel_files(path: Path, count: int = MOST_CHANNELS + 1) -> dict[int, Path]:
    """The files that are named like `path` but for a channel number below `count`, by that number."""
    numbers = range(0 if channel_number(path) is None else count)
    return {number: file for number in numbers if (file := _renumbered(path, number)).exists()}


def _renumbered(path: Path, number: int) -> Path:
    end = len(case_name(path))
    return path.with_name(f"{path.name[: end - 4]}{number:04d}{path.name[end:]}")


def one_file_a_scan(found: list[Named], channel: int | None, count: int) -> list[Named]:
    """Tell channels from scans that are merely numbered, folder by folder, and keep one file of each scan.

    That is the file of `channel`, even if it is missing, or the first if a scan should have `count` channels.
    """
    numbers: dict[Path, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
    for name, path in found:
        if match := CHANNEL_SUFFIX.fullmatch(name):
            numbers[path.parent][match[1]].add(int(match[2]))
    chosen = channel is not None or count > 1
    channelled = {folder for folder, cases in numbers.items() if _are_channels(folder, [*cases.values()], chosen)}
    several = {folder for folder in channelled if any(len(own) > 1 for own in numbers[folder].values())}
    kept = []
    for name, path in found:
        match = CHANNEL_SUFFIX.fullmatch(name)
        if not match or path.parent not in channelled:
            kept.append((name, path))
            continue
        own = numbers[path.parent][match[1]]
        if path.parent not in several:
            kept.append((match[1], path))
        elif len(own) > 1 and not chosen:
            raise InputError(f"{path.parent / match[1]} has the channels {listed(sorted(own))}: choose with --channel")
        elif int(match[2]) == (channel if channel in own else min(own)):
            kept.append((match[1], path if channel is None else _renumbered(path, channel)))
    return kept


def _are_channels(folder: Path, cases: list[set[int]], chosen: bool) -> bool:
    """`cases` has the numbers that follow each name. `chosen` is whether the caller expects channels."""
    if all(numbers == {0} for numbers in cases):
        return True
    if channels := read_description(folder.absolute().parent).channels:
        return len(channels) > 1 and all(numbers <= set(channels) for numbers in cases)
    whole = set(range(max(map(len, cases))))
    complete = Counter(numbers == whole for numbers in cases)
    alike = all(numbers <= whole for numbers in cases) and complete[True] >= complete[False]
    return alike and len(whole) <= MOST_CHANNELS and (complete[True] > 1 or chosen)


def read_channels(files: Sequence[Path]) -> Volume:
    """One volume from a file for each channel."""
    volumes = [read_image(file) for file in files]
    with reading(files[0]):
        if any(volume.others for volume in volumes):
            raise InputError("each channel's file must hold one 3D volume")
        return Volume.stacked(volumes, "channels")


def read_scan(
    path: Path, count: int, trained: int | None, *, series: str | int | None = None, channel: int | None = None
) -> Volume:
    """Read the `count` channels that a model needs. `trained` is the one that it learned, and `channel` the user's."""
    if channel is not None and count > 1:
        raise InputError(f"the model needs all {count} channels of a scan, so none can be chosen")
    check_channel(channel, trained)
    wanted, number = trained if channel is None else channel, channel_number(path)
    if count > 1 and number is not None and len(files := channel_files(path, count + 1)) > 1:
        if list(files) != list(range(count)):
            raise InputError(f"{path}: the model needs channels 0 to {count - 1}, and there are files for {[*files]}")
        return read_channels(list(files.values()))
    if wanted is not None and number not in (None, wanted) and number in (files := channel_files(path)):
        if 0 in files and 1 < len(files) <= MOST_CHANNELS:
            raise InputError(f"{path} is channel {number} of its scan, but channel {wanted} is needed")
        if len(files) == 1 and channel is None:
            raise InputError(
                f"{path} is named as channel {number}, but the model was trained on channel {wanted};"
                f" if the number means something else, give --channel {wanted}"
            )
    return read_image(path, series=series, channel=wanted)


def check_channel(channel: int | None, trained: int | None) -> None:
    """Refuse another channel than the one that a model was trained on."""
    if None not in (channel, trained) and channel != trained:
        raise InputError(f"the model was trained on channel {trained}, and cannot segment channel {channel}")


def frames_of(scan: Volume, count: int, trained: int | None) -> tuple[Volume, ...]:
    """What a model of `count` channels fits: the scan whole, its `trained` channel, or each frame of a time series."""
    check_channel(scan.channel, trained)
    given = 1 if scan.fourth_axis == "frames" else len(scan.channels)
    if count > 1:
        if given != count:
            raise InputError(
                f"the model needs {count} channels, and the scan has {given}: give one 4D file, or files that are"
                " named CASE_0000, CASE_0001 and so on"
            )
        return (scan,)
    if given > 1 and trained is not None:
        if trained >= given:
            raise InputError(f"the model was trained on channel {trained}, and the scan has channels 0 to {given - 1}")
        return (scan.channels[trained],)
    if given > 1 and scan.fourth_axis == "channels":
        raise InputError(f"the model takes one channel, and the scan has {given}: choose one with --channel")
    return scan.channels if scan.others else (scan,)
