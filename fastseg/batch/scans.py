"""What a batch is to segment: each image with its case name, its start and its corrections."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fastseg import io
from fastseg.batch.manifest import is_manifest, read_manifest
from fastseg.core.errors import InputError
from fastseg.io.names import listed
from fastseg.io.source import PathLike

_COMPANIONS = ("start", "corrections")


@dataclass(frozen=True)
class Scan:
    """One case of a batch. Its name is by default that of the image's file."""

    image: PathLike
    start: PathLike | None = None
    name: str = ""
    corrections: PathLike | None = None
    series: str | None = None
    channel: int | None = None
    problem: str = ""  # found while listing; it fails this case alone

    def is_there(self) -> bool:
        return not self.problem and all(map(os.path.exists, filter(None, (self.image, self.start, self.corrections))))

    def files(self) -> list[Path]:
        """Every file that the case reads."""
        files = []
        for path in filter(None, (self.image, self.start, self.corrections)):
            with suppress(InputError, OSError):  # the case fails when it is read
                files += io.input_files(path)
        return files


Inputs = PathLike | Scan | Iterable[PathLike | Scan]


def as_list(inputs: Inputs) -> list[Path | Scan]:
    items: list[Any] = list(inputs) if isinstance(inputs, Iterable) and not isinstance(inputs, str) else [inputs]
    if not items or not all(isinstance(item, str | os.PathLike | Scan) for item in items):
        raise InputError("a batch needs paths or Scans; for an image in memory, call Model.segment")
    return [item if isinstance(item, Scan) else Path(item) for item in items]


def find_scans(
    inputs: Inputs,
    *,
    start: PathLike | None = None,
    corrections: PathLike | None = None,
    series: str | None = None,
    channel: int | None = None,
    ignore: Path | None = None,
) -> list[Scan]:
    """The cases of images, folders, manifests and Scans, with absolute paths. The folder `ignore` is not searched."""
    items = as_list(inputs)
    # Files are named together, since the channels of one case may be listed one by one.
    files = [item for item in items if isinstance(item, Path) and os.path.isfile(item)]  # noqa: PTH113 (never raises)
    names = {path: name for name, path in io.find_images(files, channel=channel)}
    other_channels = set(files) - set(names)
    scans: list[Scan] = []
    for item in items:
        if isinstance(item, Scan):
            scans.append(item)
        elif is_manifest(item):
            scans += [Scan(**fields) for fields in read_manifest(item)]
        elif item in names:
            scans.append(Scan(item, name=names[item]))
        elif item not in other_channels:
            try:
                scans += _search(item, channel, ignore)
            except InputError as error:
                if len(items) == 1:
                    raise
                scans.append(Scan(item, problem=str(error)))
    if not scans:
        raise InputError("there are no images to segment")
    scans = list(dict.fromkeys(_completed(scan, series, channel) for scan in scans))
    for role, place in zip(_COMPANIONS, (start, corrections), strict=True):
        if place is not None:
            scans = _matched(scans, role, Path(place).absolute())
    return scans


def _search(folder: Path, channel: int | None, ignore: Path | None) -> list[Scan]:
    found = [Scan(path, name=name) for name, path in io.find_images(folder, channel=channel)]
    if ignore is None or not ignore.is_relative_to(folder.resolve()):
        return found
    return [scan for scan in found if not Path(scan.image).resolve().is_relative_to(ignore)]


def _completed(scan: Scan, series: str | None, channel: int | None) -> Scan:
    paths: dict[str, Any] = {role: getattr(scan, role) for role in ("image", *_COMPANIONS)}
    paths = {role: Path(path).absolute() for role, path in paths.items() if path}
    return replace(
        scan,
        **paths,
        name=str(scan.name or io.case_name(scan.image)),
        series=next((str(chosen) for chosen in (scan.series, series) if chosen is not None), None),
        channel=channel if scan.channel is None else scan.channel,
    )


def _matched(scans: list[Scan], role: str, place: Path) -> list[Scan]:
    """Give each scan that lacks one its file from `place`. A start is required; corrections are not."""
    if not place.exists():
        raise InputError(f"{place}: no such file or folder")
    if not place.is_dir():
        if len(scans) > 1:
            raise InputError(f"{len(scans)} scans need a folder for the {role}, with a file named after each case")
        return [_with(scans[0], role, place)]
    files, folders = defaultdict(list), defaultdict(set)
    for name, path in io.find_labels(place):
        files[name].append(path)
    for scan in scans:
        folders[scan.name].add(Path(scan.image).parent)

    def match(scan: Scan) -> Scan:
        names = (scan.name, io.case_name(scan.image), scan.name.removesuffix("_0000"))
        found = next((files[name] for name in names if name in files), [])
        if getattr(scan, role) or scan.problem or (not found and role != "start"):
            return scan
        if not found:
            return replace(scan, problem=f"{place} has no {role} named {scan.name}")
        if len(found) > 1:
            return replace(scan, problem=f"the {role} could be any of {listed(found)}")
        if len(folders[scan.name]) > 1:
            return replace(scan, problem=f"several scans are named {scan.name}: give each its {role} in a manifest")
        return _with(scan, role, found[0])

    matched = list(map(match, scans))
    if not any(getattr(scan, role) for scan in matched):
        raise InputError(matched[0].problem or f"no file in {place} is named after a case, such as {scans[0].name}")
    return matched


def _with(scan: Scan, role: str, path: Any) -> Scan:
    return replace(scan, **{role: path})
