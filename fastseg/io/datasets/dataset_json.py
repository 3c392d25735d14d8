"""`dataset.json`, in the Decathlon's dialect or nnU-Net's."""

from __future__ import annotations

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from fastseg.core.arguments import as_path
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure
from fastseg.io.names import match_key
from fastseg.io.source import PathLike, reading
from fastseg.io.suffixes import case_name

IGNORE = "ignore"
"""nnU-Net's name for the label of voxels that nobody has drawn."""


class Pair(NamedTuple):
    """A case that `dataset.json` lists: a file for each channel, and its labels."""

    name: str
    images: tuple[Path, ...]
    labels: Path
    held_out: bool  # it is listed for validation or testing, and not for training


@dataclass(frozen=True)
class Description:
    """`regions` gives the label values that make up each structure: one, or several for an nnU-Net region."""

    regions: dict[Structure, tuple[int, ...]] = field(default_factory=dict)
    ignored: tuple[int, ...] = ()
    channels: dict[int, str] = field(default_factory=dict)
    pairs: tuple[Pair, ...] = ()

    def modality(self, channel: int | None) -> str:
        """What the channel's name says: "ct", "mr", or "auto" if it says neither."""
        name = self.channels.get(channel or 0, "").lower()
        return "ct" if name in ("ct", "cta") else "mr" if re.match("mr|t1|t2|flair|adc|dwi", name) else "auto"


def read_description(folder: Path) -> Description:
    """Empty if the folder has no `dataset.json`."""
    path = folder / "dataset.json"
    if not path.is_file():
        return Description()
    with reading(path, "valid dataset.json"):
        content = {match_key(key): value for key, value in json.loads(path.read_bytes()).items()}
        channels = content.get("channelnames") or content.get("modality") or {}
        channels = [channels] if isinstance(channels, str) else channels
        numbered = channels.items() if isinstance(channels, dict) else enumerate(channels)
        labels = _labels(content.get("labels") or {})
        ignored = tuple(value for name in list(labels) if match_key(name) == IGNORE for value in labels.pop(name))
        values = [min(members) for members in labels.values()]
        if any(len(members) > 1 for members in labels.values()):
            values = [_whole(value) for value in content.get("regionsclassorder") or range(1, len(labels) + 1)]
        if len(set(values) - {0}) != len(labels) or len(set(map(match_key, labels))) != len(labels):
            raise InputError("each label needs a name and a value of its own")
        regions = {Structure(name, value): labels[name] for name, value in zip(labels, values, strict=True)}
        named = {int(number): str(name).strip() for number, name in numbered}
        return Description(regions, ignored, named, _pairs(content, folder))


def description_beside(path: Path) -> Description:
    """What describes a label file or folder: a `dataset.json` in it or up to two folders above. It may be empty."""
    path = path.absolute()
    for folder in [path, *path.parents][: 2 if path.is_dir() else 3]:
        if (description := read_description(folder)) != Description():
            return description
    return Description()


def label_names(path: PathLike) -> dict[int, str]:
    """Names for the values of a label file or folder, from a `dataset.json` in it or up to two folders above."""
    description = description_beside(as_path(path))
    names = {members[0]: structure.name for structure, members in description.regions.items() if len(members) == 1}
    return names | dict.fromkeys(description.ignored, IGNORE)


def _pairs(content: Mapping[str, object], folder: Path) -> tuple[Pair, ...]:
    """The lists of the Decathlon and MONAI, and the table `dataset` of nnU-Net."""
    found: dict[Path, Pair] = {}
    for key in ("training", "train", "dataset", "validation", "val", "test", "testing"):
        cases = content.get(key)
        named = (
            cases.items()
            if isinstance(cases, dict)
            else [("", one) for one in cases]
            if isinstance(cases, list)
            else ()
        )
        for name, case in named:
            images = case.get("image") or case.get("images") if isinstance(case, dict) else None
            if images and isinstance(case.get("label"), str):
                files = [case["label"], *([images] if isinstance(images, str) else images)]
                labels, *paths = (Path(os.path.abspath(folder / file.replace("\\", "/"))) for file in files)  # noqa: PTH100
                name = name or case_name(paths[0]).removesuffix("_0000")
                found.setdefault(labels, Pair(name, tuple(paths), labels, key.startswith(("val", "test"))))
    # p1/ct.nii.gz and p2/ct.nii.gz are named after their folders.
    repeats = Counter(pair.name for pair in found.values())
    return tuple(
        one._replace(name=one.images[0].parent.name) if repeats[one.name] > 1 else one for one in found.values()
    )


def _labels(labels: dict[str, object] | list[object]) -> dict[str, tuple[int, ...]]:
    """Names and their values, without the background."""
    pairs: list[tuple[object, object]] = list(labels.items() if isinstance(labels, dict) else enumerate(labels))
    if all(str(key).strip().isdigit() and isinstance(name, str) for key, name in pairs):
        pairs = [(name, key) for key, name in pairs]
    named = [(str(name).strip(), tuple(map(_whole, v if isinstance(v, list) else [v]))) for name, v in pairs]
    named = [(name, members) for name, members in named if any(members)]
    if len(dict(named)) < len(named) or not all(name for name, _ in named):
        raise InputError("each label needs a name and a value of its own")
    return dict(named)


def _whole(value: object) -> int:
    if not str(value).strip().removesuffix(".0").isdigit():
        raise InputError(f"a label's value must be a whole number from 0 up, not {value!r}")
    return int(float(str(value)))
