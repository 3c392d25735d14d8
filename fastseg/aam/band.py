"""Where a network looks, and what it is shown there: grey levels, its place, and the fitted shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from fastseg.aam.local_model import LocalModel
from fastseg.aam.locating import Location
from fastseg.aam.scan import WorkingScan
from fastseg.core.checks import require, require_array, require_indices
from fastseg.core.threads import parallel_map, parallel_slabs
from fastseg.core.volume import Box, Grid, Volume, bounding_box, shared_box
from fastseg.network.memory import aligned


class Prior(NamedTuple):
    """One structure's signed distance to its fit, in band widths and positive inside, over a box of a view."""

    box: Box
    values: np.ndarray


class View(NamedTuple):
    """What a network is shown of one scan. The last array axis runs across the slices."""

    regions: list[Volume]  # one for each channel
    priors: np.ndarray  # (slots, X, Y, Z): the highest of those of each slot's members
    own: list[Prior]  # of each member
    nearest: np.ndarray  # the highest of all priors, withheld ones too
    placing: np.ndarray  # 4 × 4, from the voxels to the reference, in which the structures span about ±1
    shown: np.ndarray  # (slots,): false where a fit is withheld, so that the network must find the structure itself

    @property
    def grid(self) -> Grid:
        return self.regions[0].grid


def is_placed(shown: np.ndarray) -> bool:
    """Whether a network is told its place in the reference: with half of the fits in doubt, so is the pose."""
    return bool(2 * shown.sum() > len(shown))


@dataclass(frozen=True, eq=False)
class Band:
    """A group of structures that one network draws.

    The network has one input and one output for each slot. Where there are many structures, those that lie far apart
    share a slot, and a voxel goes to the nearest of them.
    """

    members: tuple[int, ...]
    slots: np.ndarray  # of each member
    spacing: np.ndarray  # mm along R, A and S
    slice_axis: int
    widths: np.ndarray  # mm: how far beyond its fit each member is usually found to lie, at most
    reach: float  # in band widths: the answer is no beyond this, which is nowhere if it exceeds `far`
    far: float = 2.0  # the largest distance that the network is told of
    least_matches: tuple[float, ...] = ()  # of each member, if the network can do without a fit that correlates less
    lost_margin: float = 2.0  # band widths that are viewed round the fits if one is withheld

    @property
    def slot_count(self) -> int:
        return int(self.slots.max()) + 1

    @property
    def is_free(self) -> bool:
        """Whether the network may find a structure however far from its fit."""
        return self.reach > self.far

    @property
    def axes(self) -> list[int]:
        """R, A and S, in the order of a view's array axes."""
        return [*(axis for axis in range(3) if axis != self.slice_axis), self.slice_axis]

    def view(
        self,
        scans: Sequence[WorkingScan],
        models: Sequence[LocalModel],
        location: Location,
        margin: float = 1.0,
        also: Sequence[np.ndarray] = (),
    ) -> View | None:
        """The region within `margin` band widths of the fits and of the points `also`; None if no fit is in it."""
        fits, axes = location.fits, self.axes
        bodies = [models[k].body_embedding.warp(fits[k].nodes) for k in self.members]
        shown = self._shown(location, bodies, scans[0].volume.grid)
        margin = margin if shown.all() else max(margin, self.lost_margin)
        points = np.vstack([*bodies, *(location.found[k] for k in self.members), *also])
        found = [scan.around(points, margin * self.widths.max() + self.spacing.max(), self.spacing) for scan in scans]
        regions = [Volume(one.array.transpose(axes), one.affine[:, [*axes, 3]]) for one in found if one is not None]
        if not regions:
            return None
        grid = regions[0].grid

        def prior(index: int) -> Prior:
            local, nodes = models[self.members[index]], fits[self.members[index]].nodes
            box = grid.box_around(nodes)
            width = float(self.widths[index])
            values = local.distances_on(nodes, grid.crop(box), -self.far * width)
            return Prior(box, np.divide(values, width, order="C"))

        own = parallel_map(prior, range(len(self.members)))
        priors, nearest = aligned(self.slot_count, *grid.shape), np.empty(grid.shape, np.float32)

        def merge(slot: int) -> None:
            priors[slot] = -self.far
            for box, values in compress(own, self.slots == slot):
                np.maximum(priors[slot][box], values, out=priors[slot][box])

        parallel_map(merge, range(self.slot_count))
        parallel_slabs(lambda slab: priors[:, slab].max(axis=0, out=nearest[slab]), len(nearest), priors.size // 4)
        if not nearest.max() > -1:
            return None
        kept = bounding_box(nearest > -self.reach * margin)
        regions = [region.crop(kept) for region in regions]
        own = [Prior(there, one.values[here]) for one in own for there, here in [shared_box(kept, one.box)]]
        placing = self._to_reference(models, location) @ regions[0].affine * is_placed(shown)
        priors[~shown] = -self.far
        return View(regions, priors[(slice(None), *kept)], own, nearest[kept], placing, shown)

    def _shown(self, location: Location, bodies: Sequence[np.ndarray], scan: Grid) -> np.ndarray:
        """A poor match says nothing against a fit that lies mostly outside the scan."""
        shown = np.ones(self.slot_count, bool)
        for slot, member, body, least in zip(self.slots, self.members, bodies, self.least_matches, strict=False):
            shown[slot] = location.fits[member].correlation >= least or scan.covers(body).mean() < 0.5
        return shown

    def _to_reference(self, models: Sequence[LocalModel], location: Location) -> np.ndarray:
        anchors = np.vstack([models[k].anchors for k in self.members]).T.copy()
        back, half = location.pose.inverse(), np.ptp(anchors, axis=1) / 2 + 1e-3
        to_reference = np.eye(4)
        to_reference[:3] = np.column_stack([back.matrix, back.shift - anchors.mean(axis=1)]) / half[:, None]
        return to_reference

    def check(self) -> None:
        require_array(self.spacing, (3,), np.float64, "a band's spacing")
        require_array(self.widths, (len(self.members),), np.float64, "a band's widths")
        require_indices(self.slots, (len(self.members),), len(self.members), "a band's slots")
        require(self.members and (self.spacing > 1e-4).all() and (self.widths > 1e-4).all(), "a band")
        require(self.slice_axis in range(3) and 1 <= self.reach < 100 and 1 < self.far < 100, "a band")
        require(len(self.least_matches) in (0, self.is_free * len(self.members)) and 0 < self.lost_margin < 9, "a band")
