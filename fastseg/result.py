"""What a model found in one scan."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fastseg import io
from fastseg.core.arguments import as_path, check_mapping, check_type
from fastseg.core.errors import InputError, OutputError
from fastseg.core.fit import Fit, Status
from fastseg.core.segmentation import Segmentation
from fastseg.core.threads import budget
from fastseg.core.types import LabelsLike, check_labels
from fastseg.core.volume import Volume
from fastseg.io.names import listed
from fastseg.io.source import PathLike

if TYPE_CHECKING:
    import nibabel
    import SimpleITK
    from matplotlib.figure import Figure

    from fastseg.geometry.shape_space import HasShapes, Shape


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """Masks on the image's own grid, and how far to trust them. Mappings are keyed by structure name.

    A time series has a result for each frame in `frames`. Its `labels`, `probability` and `save` are 4D, and its
    `status`, `quality`, `absent` and `partial` speak for all frames. Its `masks`, `volumes_ml`, `contours` and
    `plot` are those of the first frame.

    Attributes
    ----------
    image : Volume
        The scan that was segmented.
    """

    image: Volume
    fit: Fit
    later: tuple[Fit, ...] = ()  # of a time series' other frames
    _model: HasShapes | None = None

    @property
    def _fits(self) -> tuple[Fit, ...]:
        return self.fit, *self.later

    @property
    def frames(self) -> tuple[Result, ...]:
        """A 3D result for each frame of a time series. Any other result is its own only frame."""
        pairs = zip(self.image.channels, self._fits, strict=False)
        return tuple(Result(image, fit, (), self._model) for image, fit in pairs) if self.later else (self,)

    @property
    def labels(self) -> Volume:
        """The label map, with the values of the training labels. Where structures overlap, the smaller wins."""
        return _joined([fit.masks.labels for fit in self._fits])

    @cached_property
    def masks(self) -> Segmentation:
        """Each structure whole, as a boolean `Volume`. `masks.origin` tells which model made them."""
        masks = self.fit.masks
        return (
            replace(masks, origin=replace(masks.origin, status=self.status)) if self.later and masks.origin else masks
        )

    @property
    def status(self) -> Status:
        """One of "ok", "check" and "failed". A time series fails if most frames do, and is "ok" only if all are."""
        statuses = [fit.status for fit in self._fits]
        if 2 * statuses.count("failed") > len(statuses):
            return "failed"
        return "ok" if set(statuses) == {"ok"} else "check"

    @property
    def reason(self) -> str:
        """Why the status is not "ok"."""
        doubted = {index: fit for index, fit in enumerate(self._fits) if fit.status != "ok"}
        if not (self.later and doubted):
            return self.fit.reason
        index, worst = min(doubted.items(), key=lambda item: item[1].status != "failed")
        count = f"{len(doubted)} of {len(self._fits)} frames need a look ({listed(doubted)})"
        return f"{count}; frame {index}{' failed' * (worst.status == 'failed')}: {worst.reason}"

    @property
    def quality(self) -> Mapping[str, float]:
        """The Dice to expect of each structure that is not absent; in a time series, in its worst frame."""
        expected = {name: [fit.quality[name] for fit in self._fits if name in fit.quality] for name in self.masks}
        return {name: min(values) for name, values in expected.items() if values}

    @property
    def absent(self) -> tuple[str, ...]:
        """Structures wholly outside the scan. Their masks are empty."""
        return tuple(name for name in self.masks if all(name in fit.absent for fit in self._fits))

    @property
    def partial(self) -> tuple[str, ...]:
        """Structures cut by the edge of the scan, whose volumes are therefore too low."""
        return tuple(name for name in self.masks if any(name in fit.partial for fit in self._fits))

    @property
    def contours(self) -> Mapping[str, np.ndarray]:
        """A tubular model's contours, (sections, points, 3) in RAS mm."""
        return self.fit.contours

    @property
    def volumes_ml(self) -> dict[str, float]:
        """Each structure's volume in millilitres."""
        voxel_ml = self.masks.grid.voxel_ml
        return {segment.name: segment.voxels * voxel_ml for segment in self.masks.segments}

    @cached_property
    def shapes(self) -> Mapping[str, Shape]:
        """Each mask that is not empty as a surface with the same vertices in every case, and its mode scores."""
        from fastseg.geometry.shape_fitting import fit_shapes

        if self._model is None:
            raise InputError("only a result that a model made has shapes")
        with budget():
            return fit_shapes(self._model.shape_spaces, {one.name: one for one in self.masks.segments}, self.masks.grid)

    def probability(self, structure: str) -> Volume:
        """The probability that each voxel belongs to a structure.

        Parameters
        ----------
        structure : str
            A name among those of `masks`.

        Returns
        -------
        Volume
            float32, from 0 to 1, on the image's grid.

        Raises
        ------
        InputError
            If the result has no such structure.
        """
        check_type(structure, str, "structure", "a structure's name")
        if structure not in self.masks:
            raise InputError(f"the result has no structure {structure!r}, only {', '.join(self.masks)}")
        volumes = [
            Volume(np.zeros(self.image.shape, "f4", "F"), self.image.affine, self.image.source) for _ in self._fits
        ]
        for volume, fit in zip(volumes, self._fits, strict=True):
            if structure in fit.probabilities:
                box, values = fit.probabilities[structure]
                volume.array[box] = values
        return _joined(volumes)

    def save(
        self,
        path: PathLike,
        *,
        format: str | None = None,
        names: Mapping[str, str] | None = None,
        keep_failed: bool = False,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write the masks, with their names and origin where the format has a place for them.

        Parameters
        ----------
        path : path
            The file to write.
        format : str, optional
            A key of `fastseg.io.FORMATS`; by default, the format of the path's suffix.
        names : mapping of str to str, optional
            New names for structures in the file.
        keep_failed : bool
            Write the masks even if the status is "failed".
        overwrite : bool
            Also replace a file that is not an unchanged result of fastseg's. The scan itself is never replaced.

        Returns
        -------
        list of Path
            Every file that was written.

        Raises
        ------
        OutputError
            If the fit failed, the file cannot be written, or another would be lost.
        """
        path = as_path(path)
        check_mapping(names, str, str, "names", "a mapping from old names to new ones")
        if self.status == "failed" and not keep_failed:
            raise OutputError(
                f"{path} is not written, because the fit failed ({self.reason}); keep_failed=True writes it"
            )
        frames = [self.masks, *(replace(fit.masks, origin=self.masks.origin) for fit in self.later)]
        return io.write_labels(frames, path, format=format, names=names, overwrite=overwrite)

    def to_nibabel(self) -> nibabel.Nifti1Image:
        """The label map as a NIfTI image."""
        return io.to_nibabel(self.labels if self.later else self.masks)

    def to_simpleitk(self) -> SimpleITK.Image:
        """The label map as a SimpleITK image. This needs the extra `itk`."""
        return io.to_simpleitk(self.labels if self.later else self.masks)

    def plot(self, reference: LabelsLike | None = None) -> Figure:
        """A Matplotlib figure of the contours over three planes, with those of a `reference` in any label format."""
        from fastseg.views.plots import plot_overlay

        if reference is not None:
            check_labels(reference, "reference")
        names = {segment.structure.value: segment.name for segment in self.masks.segments}
        drawn = None if reference is None else io.as_segmentation(reference, self.image.grid, names)
        return plot_overlay(self.image, self.masks, drawn)

    def __repr__(self) -> str:
        volumes = ", ".join(f"{name} {volume:.1f} mL" for name, volume in self.volumes_ml.items())
        frames = f" in the first of {len(self._fits)} frames" if self.later else ""
        return f"<fastseg.Result {self.status}{f' ({self.reason})' if self.reason else ''}: {volumes}{frames}>"


def _joined(frames: list[Volume]) -> Volume:
    return Volume.stacked(frames, "frames") if frames[1:] else frames[0]
