"""A small synthetic task for each method."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from fastseg import io
from fastseg.core.segmentation import Case
from fastseg.core.volume import Volume
from fastseg.geometry.starts import drawn_start
from fastseg.methods import METHODS
from fastseg.model import Model
from fastseg.phantoms.aneurysm import aneurysm
from fastseg.phantoms.head import head
from fastseg.training import train

TRAINING_SEEDS = range(8)


@dataclass(frozen=True)
class Example:
    name: str
    method: str
    phantom: Callable[[int], Case]
    settings: Mapping[str, Any]
    brief: Mapping[str, Any]

    def cases(self, seeds: Sequence[int]) -> list[Case]:
        return [replace(self.phantom(seed), name=f"{self.name}_{seed:03d}") for seed in seeds]

    def start(self, case: Case, *, clicks: bool = False) -> Volume | np.ndarray | None:
        """What a user would draw or, with `clicks`, click in RAS mm, if the method needs it."""
        if not METHODS[self.method].tubular:
            return None
        drawn = drawn_start(case.labels["aneurysm"])
        if not clicks:
            return drawn
        voxels = np.argwhere(drawn.array)
        ends = [voxels[voxels[:, 2] == height].mean(axis=0) for height in (voxels[:, 2].min(), voxels[:, 2].max())]
        return drawn.grid.to_patient(ends)

    def train(self, data: Any, *, brief: bool = False, **options: Any) -> Model:
        """The quickest useful training; if `brief`, one that passes through every stage but is of no use."""
        settings = {**METHODS[self.method].load().SMALL, **self.settings, **(self.brief if brief else {})}
        return train(self.method, data, settings=settings, **options)

    def write(self, folder: Path, training: Sequence[Case], test: Sequence[Case], *, overwrite: bool = False) -> None:
        """Lay cases out as a Decathlon data set."""
        for split, cases in (("Tr", training), ("Ts", test)):
            for case in cases:
                file = f"{case.name}.nii.gz"
                io.write_image(case.image, folder / f"images{split}" / file, overwrite=overwrite)
                io.write_labels(case.labels, folder / f"labels{split}" / file, overwrite=overwrite)
                if isinstance(start := self.start(case), Volume):
                    io.write_image(start, folder / f"starts{split}" / file, overwrite=overwrite)
        names = {segment.structure.value: segment.name for segment in training[0].labels.segments}
        description = {"name": f"Synthetic {self.name}", "modality": {0: "CT"}, "labels": {0: "background", **names}}
        with io.atomic.replacing(folder / "dataset.json", "data set description", overwrite=overwrite) as temporary:
            temporary.write_text(json.dumps(description, indent=2) + "\n", encoding="utf-8")


ANEURYSM = Example(
    "aneurysm",
    "asm",
    aneurysm,
    {"lumen": "lumen"},
    {"steps": 10, "calibration_fits": 8, "iterations": 1, "finest_iterations": 1},
)
HEAD = Example(
    "head", "aam", head, {}, {"network_steps": 10, "calibration_fits": 8, "frame_voxels": 5000, "network_voxels": 3000}
)
EXAMPLES = (ANEURYSM, HEAD)
