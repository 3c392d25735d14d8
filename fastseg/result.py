"""What a model found in one scan."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fastseg import io
from fastseg.core.errors import InputError, OutputError
from fastseg.core.fit import Fit, Status
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Masks on the image's own grid, and how far to trust them. Mappings are keyed by structure name."""

    image: Volume
    fit: Fit

    @property
    def labels(self) -> Volume:
        """The label map, with the values of the training labels. Where structures overlap, the smaller wins."""
        return self.fit.masks.labels

    @property
    def masks(self) -> Segmentation:
        """Each structure whole, as a boolean `Volume`."""
        return self.fit.masks

    @property
    def status(self) -> Status:
        return self.fit.status

    @property
    def reason(self) -> str:
        """Why the status is not "ok"."""
        return self.fit.reason

    @property
    def quality(self) -> Mapping[str, float]:
        """The Dice to expect of each structure that is not absent."""
        return self.fit.quality

    @property
    def absent(self) -> tuple[str, ...]:
        """Structures wholly outside the scan. Their masks are empty."""
        return self.fit.absent

    @property
    def partial(self) -> tuple[str, ...]:
        """Structures cut by the edge of the scan, whose volumes are therefore too low."""
        return self.fit.partial

    @property
    def contours(self) -> Mapping[str, np.ndarray]:
        """An ASM's contours, (slices, points, 3) in RAS mm."""
        return self.fit.contours

    @property
    def volumes_ml(self) -> dict[str, float]:
        voxel_ml = self.masks.grid.voxel_ml
        return {segment.name: segment.voxels * voxel_ml for segment in self.masks.segments}

    def probability(self, structure: str) -> Volume:
        """The probability that each voxel belongs to a structure, as float32."""
        if structure not in self.masks:
            raise InputError(f"the result has no structure {structure!r}, only {', '.join(self.masks)}")
        array = np.zeros(self.image.shape, np.float32, order="F")
        if structure in self.fit.probabilities:
            box, values = self.fit.probabilities[structure]
            array[box] = values
        return Volume(array, self.image.affine, self.image.source)

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        format: str | None = None,
        names: Mapping[str, str] | None = None,
        keep_failed: bool = False,
    ) -> list[Path]:
        """Write the masks in `format`, or in that of the path's suffix; `names` renames structures in the file."""
        if self.status == "failed" and not keep_failed:
            raise OutputError(
                f"{path} is not written, because the fit failed ({self.reason}); keep_failed=True writes it"
            )
        return io.write_labels(self.masks, Path(path), format=format, names=names)

    def to_nibabel(self) -> Any:
        return io.to_nibabel(self.labels)

    def to_simpleitk(self) -> Any:
        return io.to_simpleitk(self.labels)

    def plot(self, reference: Any = None) -> Figure:
        """Contours over three planes of the image, with those of a reference if one is given."""
        from fastseg.views.plots import plot_overlay

        if reference is not None:
            names = {segment.structure.value: segment.name for segment in self.masks.segments}
            reference = io.as_segmentation(reference, self.image.grid, names)
        return plot_overlay(self.image, self.masks, reference)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {volume:.1f} mL" for name, volume in self.volumes_ml.items())
        return f"<fastseg.Result {self.status}{f' ({self.reason})' if self.reason else ''}: {volumes}>"
