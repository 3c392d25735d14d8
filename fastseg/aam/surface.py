"""Drawing a surface on the scan's own voxels, after a network has found it on coarser ones.

Only the voxels in doubt are looked at. A small network judges each from the grey levels along the surface's normal.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.aam.labelling import logits_on
from fastseg.aam.network_inputs import Inputs
from fastseg.aam.scan import Normalisation, WorkingScan
from fastseg.core.checks import require, require_array
from fastseg.core.threads import parallel_ranges
from fastseg.core.volume import Grid, Volume, corners
from fastseg.geometry.resampling import sample
from fastseg.kernels.doubts import near_zero
from fastseg.network.feature_maps import round_up
from fastseg.network.unet import Network

CHUNK_VOXELS = 8192
SHEET = (32, 32)  # rows are laid out as sheets of this size for the network
SHAPE_INPUTS = 4  # the coarse logit, and the normal


Sampler = Callable[[np.ndarray], np.ndarray]
"""From positions (steps, 3, n) in a field's voxels to the grey levels (steps, n) of one channel."""


@dataclass(frozen=True, eq=False)
class Greys:
    """A scan's channels, on the grey scale that the coarse network saw."""

    scans: Sequence[WorkingScan]
    normalisations: Sequence[Normalisation]
    inputs: Inputs
    ranges: Sequence[tuple[float, float]]

    @property
    def grid(self) -> Grid:
        return self.scans[0].volume.grid

    def samplers(self, field: Grid, margin_mm: float) -> list[Sampler]:
        """For a box of `grid` and a margin. Beyond the scan they give the value at its edge."""
        box = self.grid.box_around(field.to_patient(corners(np.zeros(3), np.array(field.shape) - 1)), margin_mm)
        shift = np.rint(self.grid.crop(box).to_voxels(field.affine[:3, 3])).astype(np.float32)[:, None]
        ends = np.array([[part.stop - part.start - 1] for part in box], np.float32)

        def sampler(scan: WorkingScan, by: Normalisation, grey_range: tuple[float, float]) -> Sampler:
            region = scan.read(scan.volume.array[box].T)  # scans lie in memory with their first axis the fastest

            def grey(voxels: np.ndarray) -> np.ndarray:
                x, y, z = np.minimum(np.maximum(voxels + shift, 0), ends).transpose(1, 0, 2)
                return by.apply(self.inputs.standardised(sample(region, np.stack([z, y, x], axis=-1)), grey_range, by))

            return grey

        return list(map(sampler, self.scans, self.normalisations, self.ranges))


def indices_of(doubts: np.ndarray) -> tuple[np.ndarray, ...]:
    return tuple(doubts[:, :3].T.astype(np.intp))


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

    @property
    def margin_mm(self) -> float:
        return max(float(np.abs(self.along).max(initial=0)), abs(self.across))

    def inputs(self, channels: int) -> int:
        return channels * (len(self.along) + 4) + SHAPE_INPUTS + self.slots

    def in_doubt(self, grid: Grid, coarse: Volume) -> tuple[Volume, np.ndarray]:
        """The coarse logits on a box of the scan's grid; and for each voxel in doubt, its indices and gradient."""
        box, values = logits_on(grid, coarse, -self.doubt)
        field = Volume(values, grid.crop(box).affine)
        gains = (self.axes / (2 * field.spacing)).astype(np.float32)
        found = near_zero(values.T, gains[::-1].copy(), np.float32(self.doubt), np.float32(self.reach))
        return field, found[:, [2, 1, 0, 5, 4, 3]]

    def rows(self, greys: Sequence[Sampler], field: Volume, doubts: np.ndarray, slot: int) -> np.ndarray:
        """The network's input (inputs, n) for some of a field's voxels in doubt."""
        voxels, normals = np.split(doubts.T.copy(), 2)
        normals /= np.sqrt((normals**2).sum(axis=0)) + np.float32(1e-6)
        spacing = field.spacing.astype(np.float32)[:, None]
        tangents = np.cross(normals, np.eye(3, dtype=np.float32)[2 - self.axes[::-1].argmin()], axis=0)
        steps = [normals * distance for distance in self.along] + [tangents * self.across, tangents * -self.across]
        points = voxels + np.array(steps, np.float32) / spacing
        logits = field.array[indices_of(doubts)] / np.float32(self.doubt)
        rows = [logits[None], normals, np.zeros((self.slots, len(doubts)), np.float32)]
        rows[-1][slot] = 1
        for grey in greys:
            values = grey(points)
            level, contrast = values.mean(axis=0), values.std(axis=0) + np.float32(self.flat_contrast)
            rows += [(values - level) / contrast, 4 * level[None] - 2, 4 * contrast[None]]
        return np.vstack(rows)

    def check(self) -> None:
        require_array(self.axes, (3,), np.float32, "a surface's axes")
        require_array(self.along, (None,), np.float32, "a surface's profiles")
        require(0 < self.doubt < 16 and self.flat_contrast > 0 and abs(self.across) < 1e4, "a surface's profiles")


@dataclass(frozen=True, eq=False)
class SurfaceClassifier:
    profiles: Profiles
    network: Network  # of single taps; its output is added to the coarse logit

    def refined(self, greys: Greys, coarse: Volume | None, slot: int) -> Volume | None:
        """One structure's logits on the scan's own voxels."""
        if coarse is None:
            return None
        field, doubts = self.profiles.in_doubt(greys.grid, coarse)
        samplers = greys.samplers(field.grid, self.profiles.margin_mm) if len(doubts) else []

        def refine(start: int, stop: int) -> None:
            rows = self.profiles.rows(samplers, field, doubts[start:stop], slot)
            field.array[indices_of(doubts[start:stop])] += self.network.logits(as_sheets(rows)).ravel()[: stop - start]

        parallel_ranges(refine, len(doubts), CHUNK_VOXELS)
        return field if field.array.size else None

    def check_for(self, channels: int, slots: int) -> None:
        ends = self.profiles.slots, self.network.inputs, self.network.outputs
        require(ends == (slots, self.profiles.inputs(channels), 1), "a surface's network")
