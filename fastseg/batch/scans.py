"""What a batch is to segment: each image with its case name, its start and its corrections."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, Unpack

import numpy as np

from fastseg import io
from fastseg.batch.manifest import is_manifest, read_manifest
from fastseg.core.arguments import as_path, check_type, check_whole, refuse_type
from fastseg.core.errors import InputError
from fastseg.core.types import PointsLike
from fastseg.io.datasets.channels import channel_files, check_channel
from fastseg.io.names import listed
from fastseg.io.source import PathLike

if TYPE_CHECKING:
    from fastseg.model import Model

_ROLES = ("start", "voxels", "corrections", "inside", "outside")


@dataclass(frozen=True, slots=True)
class Scan:
    """One case of a batch.

    Parameters
    ----------
    image : path
        An image file or a DICOM folder.
    start : path or array_like, optional
        What a tubular model needs: a mask, a file of clicks, or clicks, (n, 3) in RAS mm.
    name : str, optional
        The result's name, which is never changed. By default it is the image's, made unique.
    corrections, inside, outside : path or array_like, optional
        Points on a structure's boundary, inside it and outside it: files, or (n, 3) in RAS mm.
    series : str, optional
        The number, description or UID of a series in the DICOM folder.
    channel : int, optional
        The channel to read of a multi-channel scan.
    voxels : array_like, optional
        In place of `start`: its clicks as voxel indices from 0, (n, 3).
    """

    image: PathLike
    start: PointsLike | None = None
    name: str = ""
    corrections: PointsLike | None = None
    series: str | None = None
    channel: int | None = None
    problem: str = ""  # found while listing; it fails this case alone
    inside: PointsLike | None = None
    outside: PointsLike | None = None
    voxels: PointsLike | None = None
    named: bool = field(default=False, compare=False, repr=False)  # `find_scans` says whether the user gave the name

    @property
    def has_start(self) -> bool:
        return self.start is not None or self.voxels is not None

    @property
    def marks(self) -> tuple[PointsLike | None, ...]:
        """Its start and corrections, each a file, points or None."""
        return self.start, self.voxels, self.corrections, self.inside, self.outside

    def images(self, channels: int) -> list[PathLike]:
        """The image, or the files of all its channels."""
        if self.problem and is_manifest(Path(self.image)):  # its row names none
            return []
        files = channel_files(Path(self.image), channels) if channels > 1 else {}
        return [*files.values()] or [self.image]

    def paths(self, channels: int) -> list[PathLike]:
        """Every file and folder that the case reads."""
        return [*self.images(channels), *(one for one in self.marks if isinstance(one, Path))]

    def __reduce__(self) -> tuple[type[Scan], tuple[object, ...]]:
        """Several times quicker than the default, which tells when a cluster is sent thousands a second."""
        first = os.fspath(self.image), self.start, self.name, self.corrections, self.series, self.channel
        return Scan, (*first, self.problem, self.inside, self.outside, self.voxels, self.named)


class Search(TypedDict, total=False):
    """The fields of a `Scan`, for all cases that lack their own. Points may be given as a folder of files by case."""

    start: PointsLike | None
    voxels: PointsLike | None
    corrections: PointsLike | None
    inside: PointsLike | None
    outside: PointsLike | None
    series: str | None
    channel: int | None


Inputs = PathLike | Scan | Iterable[PathLike | Scan]


def as_list(inputs: Inputs) -> list[Path | Scan]:
    is_one = isinstance(inputs, str | bytes | np.ndarray) or not isinstance(inputs, Iterable)
    items: list[Any] = [inputs] if is_one else list(inputs)  # type: ignore[arg-type]
    if not items:
        raise InputError("there are no images to segment: a batch needs paths or Scans")
    for item in items:
        check_type(item, str | os.PathLike | Scan, "inputs", "paths or Scans (Model.segment takes images in memory)")
    return [item if isinstance(item, Scan) else as_path(item, "inputs") for item in items]


def find_scans(
    inputs: Inputs, model: Model | None = None, *, ignore: Path | None = None, **search: Unpack[Search]
) -> list[Scan]:
    """The cases of images, folders, manifests and Scans, with absolute paths. The folder `ignore` is not searched."""
    items, series, channel = as_list(inputs), _series(search.get("series")), search.get("channel")
    check_whole(channel, "channel", 0)
    trained = model.provenance.channel if model else None
    check_channel(channel, trained)
    wanted: dict = {"channel": trained if channel is None else channel, "channels": model.channels if model else 1}

    def found(name: str, path: Path) -> Scan:
        return Scan(path.absolute(), None, name, None, series, channel)

    # Files are named together, since the channels of one case may be listed one by one.
    files = [item for item in items if isinstance(item, Path) and os.path.isfile(item) and not is_manifest(item)]  # noqa: PTH113 (never raises)
    names = {path.absolute(): name for name, path in io.find_images(files, **wanted)}
    scans: list[Scan] = []
    for item in items:
        if isinstance(item, Scan):
            scans.append(_completed(item, series, channel))
        elif is_manifest(item):
            rows = read_manifest(item.absolute(), clicks=model is None or model.tubular)
            scans += [_completed(Scan(**fields), series, channel) for fields in rows]
        elif item.absolute() in names:
            scans.append(found(names[item.absolute()], item))
        elif not os.path.isfile(item):  # noqa: PTH113 (a file that has no name is another channel of one that has)
            try:
                scans += [found(name, path) for name, path in _search(item.absolute(), wanted, ignore)]
            except InputError as error:
                if len(items) == 1:
                    raise
                scans.append(replace(found(io.case_name(item), item), problem=str(error)))
    if not scans:
        raise InputError("there are no images to segment")
    if len(items) > 1 or (isinstance(items[0], Path) and is_manifest(items[0])):
        scans = list(dict.fromkeys(scans))
    for role in _ROLES:
        if (marks := _marks(search.get(role), role)) is not None:
            scans = _given(scans, role, marks)
    return scans


def check_starts(model: Model, scans: list[Scan]) -> None:
    """Refuse starts that the model has no use for, or the lack of any. A case's own problem says more than that."""
    model.check_start(any(scan.has_start or (scan.problem and model.tubular) for scan in scans))


def _search(folder: Path, wanted: dict, ignore: Path | None) -> list[tuple[str, Path]]:
    found = io.find_images(folder, **wanted)
    if ignore is None or not ignore.is_relative_to(real := folder.resolve()):
        return found
    return [(name, path) for name, path in found if not path.is_relative_to(folder / ignore.relative_to(real))]


def _completed(scan: Scan, series: str | None, channel: int | None) -> Scan:
    image = as_path(scan.image, "a Scan's image").absolute()
    check_type(scan.name, str | int | os.PathLike | None, "a Scan's name", "text")
    check_whole(scan.channel, "a Scan's channel", 0)
    start, voxels, corrections, inside, outside = map(_marks, scan.marks, _ROLES)
    named = scan.name not in ("", None)
    return Scan(
        image,
        start,
        str(scan.name) if named else io.case_name(image),
        corrections,
        _series(scan.series) or series,
        channel if scan.channel is None else int(scan.channel),
        scan.problem or ("it has two starts: give only one" if start and voxels else ""),
        inside,
        outside,
        voxels,
        named,
    )


def _series(series: object) -> str | None:
    check_type(series, str | int | None, "series", "a series' number, description or UID")
    return None if series is None else str(series)


def _marks(value: object, role: str) -> Path | tuple[tuple[float, ...], ...] | None:
    """An absolute path, or points in a form that can be compared and hashed."""
    if value is None or (isinstance(value, str) and not value):
        return None
    if isinstance(value, str | os.PathLike) and role != "voxels":
        return as_path(value, role).absolute()
    try:
        points = np.array(value, float, ndmin=2)
    except (TypeError, ValueError):
        refuse_type(value, role, "points of shape (n, 3)" + ("" if role == "voxels" else ", or a path"))
    if points.size and (points.shape[1:] != (3,) or not np.isfinite(points).all()):
        raise InputError(f"{role} must be finite points of shape (n, 3)")
    return tuple(map(tuple, points.tolist())) if points.size else None


def _given(scans: list[Scan], role: str, marks: Path | tuple) -> list[Scan]:
    if isinstance(marks, Path) and not marks.exists():
        raise InputError(f"{marks}: no such file or folder")
    if isinstance(marks, Path) and marks.is_dir():
        return _matched(scans, role, marks)
    if len(scans) > 1:
        raise InputError(
            f"{len(scans)} scans need a folder for the {role}, with a file named after each case, or a manifest"
        )
    if role == "voxels" and scans[0].start:
        raise InputError("give the start either in millimetres or a file, or as voxels, but not both")
    return [_with(replace(scans[0], voxels=None) if role == "start" else scans[0], role, marks)]


def _matched(scans: list[Scan], role: str, place: Path) -> list[Scan]:
    """Give each scan that lacks one its file from the folder `place`. A start is required; corrections are not."""
    files, folders = defaultdict(list), defaultdict(set)
    for name, path in io.find_labels(place):
        files[name].append(path)
    for scan in scans:
        folders[scan.name].add(Path(scan.image).parent)

    def match(scan: Scan) -> Scan:
        names = (scan.name, io.case_name(scan.image), scan.name.removesuffix("_0000"))
        found = next((files[name] for name in names if name in files), [])
        if (scan.has_start if role == "start" else getattr(scan, role) or not found) or scan.problem:
            return scan
        if not found:
            return replace(scan, problem=f"{place} has no {role} named {scan.name}")
        if len(found) > 1:
            return replace(scan, problem=f"the {role} could be any of {listed(found)}")
        if len(folders[scan.name]) > 1:
            return replace(scan, problem=f"several scans are named {scan.name}: give each its {role} in a manifest")
        return _with(scan, role, found[0])

    matched = list(map(match, scans))
    if not any(scan.has_start if role == "start" else getattr(scan, role) for scan in matched):
        raise InputError(matched[0].problem or f"no file in {place} is named after a case, such as {scans[0].name}")
    return matched


def _with(scan: Scan, role: str, marks: Any) -> Scan:
    return replace(scan, **{role: marks})
