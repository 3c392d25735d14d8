"""Scans with several channels: nnU-Net's files `CASE_0000`, `CASE_0001`, or one 4D file."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path

from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.io.images import read_image
from fastseg.io.source import reading
from fastseg.io.suffixes import case_name

CHANNEL_SUFFIX = re.compile(r"(.+)_(0\d{3})")
MOST_CHANNELS = 8  # without a dataset.json, a longer run of numbers is taken to count scans


def channel_number(path: Path) -> int | None:
    """The number at the end of a name such as `CASE_0001.nii.gz`."""
    match = CHANNEL_SUFFIX.fullmatch(case_name(path))
    return int(match[2]) if match else None


def channel_files(path: Path, count: int = MOST_CHANNELS + 1) -> dict[int, Path]:
    """The files that are named like `path` but for a channel number below `count`, by that number."""
    match = CHANNEL_SUFFIX.fullmatch(case_name(path))
    if not match:
        return {}
    named = (path.with_name(f"{match[1]}_{number:04d}{path.name[match.end() :]}") for number in range(count))
    return {number: file for number, file in enumerate(named) if file.exists()}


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
