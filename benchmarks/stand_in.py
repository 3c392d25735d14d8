"""A model that takes no time, for timing and testing all that a batch does round it."""

from __future__ import annotations

import pickle
from functools import cache
from types import SimpleNamespace

import numpy as np

from fastseg import Model, Result, Segmentation, Structure, Volume
from fastseg.batch import job
from fastseg.core.fit import Fit
from fastseg.core.segmentation import Segment

SHAPE = (12, 8, 4)


class StandIn(Model):
    """Its first structure is a block whose length is the scan's `number`, and whose width is the model's."""

    engine, tubular, channels = None, False, 1

    def __init__(self, number: int = 1, names: tuple[str, ...] = ("left", "right")) -> None:
        structures = tuple(Structure(name, value) for value, name in enumerate(names, 1))
        data = bytes(512) + pickle.dumps((number, names))
        super().__init__(data, SimpleNamespace(channel=None), structures, f"model{number}")
        object.__setattr__(self, "number", number)

    def segment(self, image: Volume, **_: object) -> Result:
        first, *later = (self._signed(self._fit(frame)) for frame in image.channels)
        return Result(image, first, tuple(later))

    def _fit(self, image: Volume) -> Fit:
        length, segments, probabilities = int(image.array[0, 0, 0]), [], {}
        for height, structure in enumerate(self.structures):
            segments.append(Segment.from_mask(structure, np.ones((length, self.number, 1)), (0, 0, height)))
            probabilities[structure.name] = segments[-1].box, segments[-1].inside.astype(np.float32)
        status, reason = ("ok", "") if length else ("failed", "the scan is blank")
        quality = dict.fromkeys(probabilities, 0.9)
        return Fit(Segmentation(image.grid, tuple(segments)), status, reason, quality, probabilities)


def scan(number: int) -> Volume:
    return Volume(np.full(SHAPE, number, np.int16), np.diag([10.0, 10, 10, 1]))


@cache
def load_shared(shared: job.SharedModel) -> StandIn:
    """What a worker calls in place of `job._model_at`."""
    return StandIn(*pickle.loads(shared.path.read_bytes()[512:]))


def install() -> None:
    job._model_at = load_shared
