"""Drawing a surface on the scan's own voxels, after a network has found it on coarser ones.

Only the voxels in doubt are looked at. A small network judges each from the grey levels along the surface's normal.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.aam.labelling import logits_on
from fastseg.aam.network_inputs import Inputs
from fastseg.aam.scan import Normalisation, WorkingScan
from fastseg.core.checks import require, require_array
from fastseg.core.threads import parallel_ranges
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import sample
from fastseg.network.feature_maps import round_up
from fastseg.network.unet import Network

CHUNK_VOXELS = 16_384
SHEET = (32, 32)  # rows are laid out as sheets of this size for the network
SHAPE_INPUTS = 4  # the coarse logit, and the normal


@dataclass(frozen=True)
class Greys:
    """A scan's channels, each as a function from positions (..., 3) in voxels of `grid` to grey levels."""

    grid: Grid
    channels: Sequence[Callable[[np.ndarray], np.ndarray]]


def as_sheets(rows: np.ndarray) -> np.ndarray:
    """(channels, n) as a network's input, padded with zeros."""
    padding = round_up(rows.shape[1], SHEET[0] * SHEET[1]) - rows.shape[1]
    return np.pad(rows, [(0, 0), (0, padding)]).reshape(len(rows), *SHEET, -1)


@dataclass(frozen=True, eq=False)
class Profiles:
    """What is sampled round each voxel in doubt."""

    axes: np.ndarray  # R, A and S: 1 where the labels are finer than the band, else 0. Normals lie in these
    along: np.ndarray  # mm along the normal
    across: float  # mm to either side of the voxel
    slots: int
    reach: float  # a voxel is in doubt if it lies within so many mm of the coarse surface,
    doubt: float = 5.0  # and its coarse logit within this of zero
    flat_contrast: float = 0.03

    def inputs(self, channels: int) -> int:
        return channels * (len(self.along) + 4) + SHAPE_INPUTS + self.slots

    def in_doubt(self, grid: Grid, coarse: Volume) -> tuple[Volume, np.ndarray]:
        """The coarse logits on a box of the scan's grid, and the flat indices of the voxels in doubt."""
        box, values = logits_on(grid, coarse, -self.doubt)
        field = Volume(values, grid.crop(box).affine)
        places = np.flatnonzero((values > -self.doubt) & (values < self.doubt))
        slopes = np.sqrt((self._gradients(field, places)[1] ** 2).sum(axis=0))
        return field, places[np.abs(values.ravel()[places]) < self.reach * slopes]

    def _gradients(self, field: Volume, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The indices (3, n) of some of a field's voxels, and its change there for each millimetre along `axes`."""
        voxels, flat = np.array(np.unravel_index(places, field.shape)), field.array.ravel()
        gradients = np.zeros(voxels.shape, np.float32)
        for axis in np.flatnonzero(self.axes).tolist():
            stride, at = math.prod(field.shape[axis + 1 :]), voxels[axis]
            after, before = places + stride * (at < field.shape[axis] - 1), places - stride * (at > 0)
            gradients[axis] = (flat[after] - flat[before]) / float(2 * field.spacing[axis])
        return voxels, gradients

    def rows(self, greys: Greys, field: Volume, places: np.ndarray, slot: int) -> np.ndarray:
        """The network's input (inputs, n) for some of a field's voxels."""
        (voxels, normals), flat = self._gradients(field, places), field.array.ravel()
        normals /= np.sqrt((normals**2).sum(axis=0)) + np.float32(1e-6)
        spacing = field.spacing.astype(np.float32)[:, None]
        tangents = np.cross(normals, np.eye(3, dtype=np.float32)[2 - self.axes[::-1].argmin()], axis=0)
        first = np.rint(greys.grid.to_voxels(field.affine[:3, 3]))[:, None]
        steps = [normals * distance for distance in self.along] + [tangents * self.across, tangents * -self.across]
        points = ((voxels + first).astype(np.float32) + np.array(steps, np.float32) / spacing).transpose(0, 2, 1)
        rows = [flat[places][None] / np.float32(self.doubt), normals, np.zeros((self.slots, len(places)), np.float32)]
        rows[-1][slot] = 1
        for grey in greys.channels:
            values = grey(points)
            level, contrast = values.mean(axis=0), values.std(axis=0) + np.float32(self.flat_contrast)
            rows += [(values - level) / contrast, 4 * level[None] - 2, 4 * contrast[None]]
        return np.vstack(rows)

    def check(self) -> None:
        require_array(self.axes, (3,), np.float32, "a surface's axes")
        require_array(self.along, (None,), np.float32, "a surface's profiles")
        require(0 < self.doubt < 16 and self.flat_contrast > 0 and abs(self.across) < 1e4, "a surface's profiles")


def _grey_sampler(
    scan: WorkingScan, by: Normalisation, inputs: Inputs, grey_range: tuple[float, float]
) -> Callable[[np.ndarray], np.ndarray]:
    def grey(voxels: np.ndarray) -> np.ndarray:
        ends = np.array(scan.volume.shape) - 1
        inside = [np.clip(np.nan_to_num(voxels[..., axis]), 0, float(ends[axis])) for axis in range(3)]
        box = tuple(slice(int(along.min()), int(np.ceil(along.max())) + 1) for along in inside)
        points = np.stack([along - part.start for along, part in zip(inside, box, strict=True)], axis=-1)
        values = sample(scan.region(box, scan.volume.spacing).array, points)
        return by.apply(inputs.standardised(values, grey_range, by))

    return grey


def greys_of(
    scans: Sequence[WorkingScan],
    normalisations: Sequence[Normalisation],
    inputs: Inputs,
    grey_ranges: Sequence[tuple[float, float]],
) -> Greys:
    """The scan on the grey scale that the coarse network saw."""
    parts = zip(scans, normalisations, grey_ranges, strict=True)
    return Greys(scans[0].volume.grid, [_grey_sampler(scan, by, inputs, ends) for scan, by, ends in parts])


@dataclass(frozen=True, eq=False)
class SurfaceClassifier:
    profiles: Profiles
    network: Network  # of single taps; its output is added to the coarse logit

    def refined(self, greys: Greys, coarse: Volume | None, slot: int) -> Volume | None:
        """One structure's logits on the scan's own voxels."""
        if coarse is None:
            return None
        field, places = self.profiles.in_doubt(greys.grid, coarse)

        def change(start: int, stop: int) -> np.ndarray:
            rows = self.profiles.rows(greys, field, places[start:stop], slot)
            return self.network.logits(as_sheets(rows)).ravel()[: stop - start]

        if len(places):
            field.array.ravel()[places] += np.concatenate(parallel_ranges(change, len(places), CHUNK_VOXELS))
        return field if field.array.size else None

    def check_for(self, channels: int, slots: int) -> None:
        ends = self.profiles.slots, self.network.inputs, self.network.outputs
        require(ends == (slots, self.profiles.inputs(channels), 1), "a surface's network")
