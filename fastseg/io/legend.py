"""What a label file says of itself: the names of its values, and where it came from."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, fields

from fastseg.core.segmentation import Origin, Segmentation
from fastseg.io.names import one_line

_ORIGIN_KEYS = {f"fastseg_{part.name}": part.name for part in fields(Origin)}
_NAME_KEY = re.compile(r"Label(\d{1,9})_Name")


@dataclass(frozen=True)
class Legend:
    """`names` maps label values to structures' names. `origin` is None unless a model made the labels."""

    names: Mapping[int, str] = field(default_factory=dict)
    origin: Origin | None = None

    @classmethod
    def of(cls, frames: Sequence[Segmentation]) -> Legend:
        """For one file that holds these frames. It takes the worst of their statuses."""
        names = {segment.structure.value: segment.name for frame in frames for segment in frame.segments}
        origins = [frame.origin for frame in frames if frame.origin]
        return cls(names, worst(origins) if origins else None)

    @classmethod
    def from_keys(cls, keys: Mapping[str, str]) -> Legend:
        """From a header's free keys, among which may be any others."""
        names = {int(match[1]): name for key, name in keys.items() if (match := _NAME_KEY.fullmatch(key)) and name}
        known = {part: keys[key] for key, part in _ORIGIN_KEYS.items() if key in keys}
        return cls(names, Origin(**known) if len(known) == len(_ORIGIN_KEYS) else None)

    @classmethod
    def from_text(cls, text: str) -> Legend:
        """From lines of `as_text`, which may be comments among other lines."""
        return cls.from_keys(dict(re.findall(r"^(?:# )?(\w+): ?([^\r\n]*)", text, re.MULTILINE)))

    def as_keys(self) -> dict[str, str]:
        """Keys and one-line values, for a header."""
        keys = {f"Label{value}_Name": name for value, name in self.names.items()}
        keys |= {f"fastseg_{part}": text for part, text in asdict(self.origin).items()} if self.origin else {}
        return {key: one_line(text) for key, text in keys.items()}

    def as_text(self) -> list[str]:
        """Lines, for a format that has only free text."""
        return [f"{key}: {text}" for key, text in self.as_keys().items()]


NO_LEGEND = Legend()


def worst(origins: Sequence[Origin]) -> Origin:
    return max(origins, key=lambda one: (one.status == "failed", one.status != "ok"))
