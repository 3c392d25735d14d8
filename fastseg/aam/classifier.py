"""The default last stage: a network classifies each voxel, given the scan and the fitted shapes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.aam.band import Band, View
from fastseg.aam.locating import Location, Locator
from fastseg.aam.network_inputs import GREY_INPUTS, PLACE_INPUTS, Inputs
from fastseg.aam.scan import Normalisation, WorkingScan
from fastseg.aam.surface import Greys, SurfaceClassifier
from fastseg.core.checks import require
from fastseg.core.logistic import softmax
from fastseg.core.threads import parallel_map, parallel_slabs
from fastseg.core.volume import Grid, Volume, bounding_box, corners, padded_box, shared_box
from fastseg.geometry.pieces import label_pieces
from fastseg.network.memory import aligned
from fastseg.network.unet import Network

MARGIN_VOXELS = 3  # kept round a structure's likely voxels: as far as cubic interpolation reads


class Answer(NamedTuple):
    """A network's own output for a view, before the shapes' vote."""

    view: View
    grey_ranges: list[tuple[float, float]]
    logits: np.ndarray  # (slots, X, Y, Z)


def standardised(
    view: View, inputs: Inputs, normalisations: Sequence[Normalisation]
) -> tuple[list[np.ndarray], list[tuple[float, float]]]:
    """Each channel's values, on the scale of the tissues in the band; and the ranges that became 0 to 1."""
    near, pairs = view.nearest > -1, list(zip(view.regions, normalisations, strict=True))
    ranges = [inputs.grey_range(region.array[near], by) for region, by in pairs]
    return [inputs.standardised(one.array, ends, by) for (one, by), ends in zip(pairs, ranges, strict=True)], ranges


@dataclass(frozen=True, eq=False)
class Classifier:
    """The network of one band."""

    band: Band
    inputs: Inputs
    network: Network
    exclusive: bool  # whether the outputs share one softmax
    follows: float  # the logit deep inside a fitted shape, to which the network has learned to add
    vote: float  # added to the logit for each band width inside the fitted shape
    surface: SurfaceClassifier | None  # if the labels are finer than the band's voxels
    surest: float = 8.0  # logits are cut to this, so that they interpolate well
    island_reach: float = 0.5  # band widths: a lesser piece that comes no nearer to the fit is dropped

    def answer(self, view: View, normalisations: Sequence[Normalisation]) -> Answer:
        values, ranges = standardised(view, self.inputs, normalisations)
        channels = self.inputs.channels(values, normalisations, view.placing, view.priors, self.inputs.closeness)
        logits = self.network.logits(channels, wanted=None if self.band.is_free else view.nearest > -self.band.reach)
        parallel_slabs(
            lambda slab: self.with_shapes(logits[:, slab], channels[:, slab]), view.grid.shape[0], logits.size
        )
        return Answer(view, ranges, logits)

    def with_shapes(self, logits: np.ndarray, channels: np.ndarray) -> np.ndarray:
        """The network's output, added in place to the fitted shapes among its inputs."""
        if self.follows:
            logits += self.follows * (channels[-len(logits) :] - 1)
        return logits

    def member_logits(self, answer: Answer) -> list[Volume | None]:
        """For each member, over the box in which it is at all likely."""
        view, least = answer.view, 1 / (1 + float(np.exp(self.surest)))
        scores, votes = aligned(*answer.logits.shape), np.float32(self.vote) * view.shown[:, None, None, None]

        def score(slab: slice) -> None:
            voted = answer.logits[:, slab] + votes * view.priors[:, slab]
            scores[:, slab] = softmax(voted) if self.exclusive else voted

        def member(index: int) -> Volume | None:
            slot, (box, own) = self.band.slots[index], view.own[index]
            if self.band.is_free:
                box, own = tuple(slice(0, size) for size in view.grid.shape), view.priors[slot]
            likely = scores[slot][box] > (least * 10 if self.exclusive else -self.surest)
            if not self.band.is_free:
                likely &= (own > -self.band.reach) & (own >= view.priors[slot][box])
            used = bounding_box(likely)
            if not used[0].stop:
                return None
            placed = tuple(
                slice(at.start + part.start, at.start + part.stop) for at, part in zip(box, used, strict=True)
            )
            wide = padded_box(placed, [MARGIN_VOXELS] * 3, view.grid.shape)
            there, here = shared_box(wide, box)
            values = scores[slot][box][here]
            if self.exclusive:
                values = np.clip(values, least, 1 - least)
                values = np.log(values / (1 - values))
            logits = np.full([part.stop - part.start for part in wide], -self.surest, np.float32)
            np.copyto(logits[there], np.minimum(values, self.surest), where=likely[here])
            if self.band.is_free:
                _drop_islands(logits, own[wide] > -self.island_reach, self.surest)
            return Volume(logits, view.grid.crop(wide).affine)

        parallel_slabs(score, view.grid.shape[0], scores.size)
        return parallel_map(member, range(len(self.band.members)))

    def coarse_logits(
        self, scans: Sequence[WorkingScan], locator: Locator, location: Location, also: Sequence[np.ndarray] = ()
    ) -> tuple[Answer | None, list[Volume | None]]:
        """On the band's own voxels. If a structure runs into the edge of the view, a wider one is tried once."""
        view = self.band.view(scans, locator.locals, location, also=also)
        if view is None:
            return None, [None] * len(self.band.members)
        answer = self.answer(view, locator.normalisations)
        logits = self.member_logits(answer)
        if self.band.is_free and not also and (ends := _clipped_ends(logits, view.grid, scans[0].volume.grid)):
            return self.coarse_logits(scans, locator, location, ends)
        return answer, logits

    def logits(
        self, scans: Sequence[WorkingScan], locator: Locator, location: Location, also: Sequence[np.ndarray] = ()
    ) -> list[Volume | None]:
        """Each member's logits, or None where it is not in the scan. The view also covers the points `also`."""
        answer, logits = self.coarse_logits(scans, locator, location, also)
        if (surface := self.surface) is None or answer is None:
            return logits
        greys = Greys(scans, locator.normalisations, self.inputs, answer.grey_ranges)
        pairs = zip(logits, self.band.slots.tolist(), strict=True)
        return parallel_map(lambda pair: surface.refined(greys, *pair), pairs)

    def check_for(self, channels: int) -> None:
        slots = self.band.slot_count
        ends = GREY_INPUTS * channels + PLACE_INPUTS + slots, slots
        require((self.network.inputs, self.network.outputs) == ends, "a classifier's network")
        require(0 < self.surest < 16 and abs(self.vote) + abs(self.follows) < 1e3, "a classifier's logits")
        require(not self.band.is_free or slots == len(set(self.band.slots.tolist())) == len(self.band.members), "slots")
        if self.surface is not None:
            self.surface.check_for(channels, slots)


def _drop_islands(logits: np.ndarray, near: np.ndarray, surest: float) -> None:
    """Clear, in place, each piece that neither is the largest nor has a voxel `near` the fit."""
    inside = logits > 0
    if (inside & ~near).any():
        pieces, count = label_pieces(inside)
        kept = np.bincount(pieces[inside & near], minlength=count + 1) > 0
        kept[0] = kept[np.bincount(pieces[inside]).argmax()] = True
        logits[~kept[pieces]] = -surest


def _clipped_ends(logits: Sequence[Volume | None], view: Grid, scan: Grid) -> list[np.ndarray]:
    """Patient points some way beyond each structure that touches a side of the view at which the scan goes on."""
    ends = []
    for field in logits:
        if field is None or not (box := bounding_box(field.array > 0))[0].stop:
            continue
        low, high = view.to_voxels(field.grid.to_patient([[p.start for p in box], [p.stop - 1 for p in box]]))
        touching = np.array([low < 0.5, high > np.array(view.shape) - 1.5])
        beyond = np.array([low, high]) + np.array([[-1.5], [1.5]]) * np.eye(3)[:, None]
        voxels = scan.to_voxels(view.to_patient(beyond.transpose(1, 0, 2)))
        touching &= ((voxels > -0.6) & (voxels < np.array(scan.shape) - 0.4)).all(axis=2)
        if touching.any():
            reach = touching * (high - low) / 4
            ends.append(view.to_patient(corners(low - reach[0], high + reach[1])))
    return ends
