"""A small synthetic task for each method."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fastseg import io
from fastseg.model import Model
from fastseg.phantoms.aneurysm import aneurysm, drawn_start
from fastseg.phantoms.head import head
from fastseg.progress import track
from fastseg.segmentation import Case
from fastseg.settings import method_module
from fastseg.training import train
from fastseg.volume import Volume

TRAINING_SEEDS = range(8)
TEST_SEEDS = range(100, 103)


@dataclass(frozen=True)
class Example:
    name: str
    method: str
    phantom: Callable[[int], Case]
    settings: Mapping[str, Any] = field(default_factory=dict)

    def cases(self, seeds: Sequence[int]) -> list[Case]:
        return [replace(self.phantom(seed), name=f"{self.name}_{seed:03d}") for seed in track(seeds, "making scans")]

    def start(self, case: Case) -> Volume | None:
        """What a user would draw, if the method needs it."""
        return drawn_start(case.labels["aneurysm"]) if self.method == "asm" else None

    def train(self, data: Any, **options: Any) -> Model:
        """The quickest useful training."""
        return train(self.method, data, settings={**method_module(self.method).SMALL, **self.settings}, **options)

    def write(self, folder: Path, training: Sequence[Case], test: Sequence[Case]) -> None:
        """Lay cases out as a Decathlon data set."""
        for split, cases in (("Tr", training), ("Ts", test)):
            for case in cases:
                file = f"{case.name}.nii.gz"
                io.write_image(case.image, folder / f"images{split}" / file)
                io.write_labels(case.labels, folder / f"labels{split}" / file)
                if start := self.start(case):
                    io.write_image(start, folder / f"starts{split}" / file)
        names = {segment.structure.value: segment.name for segment in training[0].labels.segments}
        description = {"name": f"Synthetic {self.name}", "modality": {0: "CT"}, "labels": {0: "background", **names}}
        with io.atomic.replacing(folder / "dataset.json") as temporary:
            temporary.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


ANEURYSM = Example("aneurysm", "asm", aneurysm, {"lumen": "lumen"})
HEAD = Example("head", "aam", head)
EXAMPLES = (ANEURYSM, HEAD)
