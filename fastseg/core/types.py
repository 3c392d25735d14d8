"""What public functions accept as an image, as labels and as points."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume


class NibabelImage(Protocol):
    """Any spatial image of nibabel's."""

    @property
    def dataobj(self) -> object: ...


class SimpleItkImage(Protocol):
    """An image of SimpleITK's, which is optional and so cannot be imported for its type."""

    def GetDirection(self) -> tuple[float, ...]: ...


ImageLike = Volume | str | os.PathLike[str] | np.ndarray | NibabelImage | SimpleItkImage
LabelsLike = Segmentation | ImageLike | Mapping[str, ImageLike]
PointsLike = np.ndarray | Sequence[float] | Sequence[Sequence[float]] | Sequence[np.ndarray] | str | os.PathLike[str]
