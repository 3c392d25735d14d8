"""`dataset.json`, in the Decathlon's dialect or nnU-Net's."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Structure
from fastseg.io.names import match_key
from fastseg.io.source import PathLike, reading


@dataclass(frozen=True)
class Description:
    """`regions` gives the label values that make up each structure: one, or several for an nnU-Net region."""

    regions: dict[Structure, tuple[int, ...]] = field(default_factory=dict)
    ignored: tuple[int, ...] = ()
    channels: dict[int, str] = field(default_factory=dict)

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
        ignored = labels.pop("ignore", ())
        values = [min(members) for members in labels.values()]
        if any(len(members) > 1 for members in labels.values()):
            values = [_whole(value) for value in content.get("regionsclassorder") or range(1, len(labels) + 1)]
        if len(set(values) - {0}) != len(labels) or len(set(map(match_key, labels))) != len(labels):
            raise InputError("each label needs a name and a value of its own")
        regions = {Structure(name, value): labels[name] for name, value in zip(labels, values, strict=True)}
        return Description(regions, ignored, {int(number): str(name).strip() for number, name in numbered})


def label_names(path: PathLike) -> dict[int, str]:
    """Names for the values of a label file or folder, from a `dataset.json` in it or up to two folders above."""
    path = Path(path).absolute()
    for folder in [path, *path.parents][: 2 if path.is_dir() else 3]:
        if regions := read_description(folder).regions:
            return {members[0]: structure.name for structure, members in regions.items() if len(members) == 1}
    return {}


def _labels(labels: Any) -> dict[str, tuple[int, ...]]:
    """Names and their values, without the background."""
    pairs: list[Any] = list(labels.items() if isinstance(labels, dict) else enumerate(labels))
    if all(str(key).strip().isdigit() and isinstance(name, str) for key, name in pairs):
        pairs = [(name, key) for key, name in pairs]
    named = [(name.strip(), tuple(map(_whole, v if isinstance(v, list) else [v]))) for name, v in pairs]
    named = [(name, members) for name, members in named if any(members)]
    if len(dict(named)) < len(named) or not all(name for name, _ in named):
        raise InputError("each label needs a name and a value of its own")
    return dict(named)


def _whole(value: Any) -> int:
    if not str(value).strip().removesuffix(".0").isdigit():
        raise InputError(f"a label's value must be a whole number from 0 up, not {value!r}")
    return int(float(value))
