"""What public functions accept as an image, as labels and as points."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Protocol, TypeGuard

import numpy as np

from fastseg.core.arguments import refuse_type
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


def is_image(value: object) -> TypeGuard[ImageLike]:
    """Whether a value is of a type that `ImageLike` allows. Neither nibabel nor SimpleITK is imported to tell."""
    is_foreign = hasattr(value, "dataobj") or hasattr(value, "GetDirection")
    return is_foreign or isinstance(value, Volume | str | os.PathLike | np.ndarray)


def check_image(value: object, name: str) -> None:
    """Refuse an argument that `ImageLike` does not allow."""
    if not is_image(value):
        refuse_type(value, name, "a Volume, a path, or a nibabel or SimpleITK image")


def check_labels(value: object, name: str) -> None:
    """Refuse an argument that `LabelsLike` does not allow."""
    if not (is_image(value) or isinstance(value, Mapping)):
        refuse_type(value, name, "a path, a Segmentation, a label image or a mapping from names to masks")
