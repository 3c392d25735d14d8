"""Which structures share a network, at what resolution, and how far from their fits it must look."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from fastseg.aam.band import Band
from fastseg.aam.local_model import LocalModel
from fastseg.aam.locating import Location
from fastseg.aam.scan import Reading
from fastseg.aam.training.training_set import Subject, TrainingSet, spacing_within
from fastseg.core.threads import parallel_map

NARROWEST_BAND = 4.2  # voxels; chosen on head CT and hippocampus MR
MOST_SLOTS = 11  # with one channel's inputs, they fill one block of the network's input
VOXELS_A_THICKNESS = 2.4  # chosen on abdominal MR: a coarse network sees whole organs, and surfaces are redrawn
THIN_ALLOWANCE = 9  # thin structures may take this many times the setting `network_voxels`
WORST_COARSENING = 1.5  # that sharing a network may cost a structure
SPARSEST = 4.0  # a shared box may be this many times the members' own boxes together
FREE_REACH = 3.0, 2.0  # `Band.reach` and `Band.far`
SHARED_REACH = 1.2, 1.3


class Misfits(NamedTuple):
    """How out-of-sample fits miss the labels, each (subjects, structures); NaN where there is no label."""

    overshoots: np.ndarray  # mm beyond the fit, within which nearly all of the label lies
    dice: np.ndarray
    correlations: np.ndarray


def measure_misfits(
    models: Sequence[LocalModel], subjects: Sequence[Subject], locations: Sequence[Location]
) -> Misfits:
    def misfit(subject: Subject, location: Location, index: int) -> tuple[float, float, float]:
        local, mask, (nodes, correlation, *_) = models[index], subject.masks[index], location.fits[index]
        if mask is None:
            return np.nan, np.nan, np.nan
        distances = local.warp_to(local.distance, nodes, mask.grid, local.distance.min())
        distances = distances[mask.array >= 0.5 * mask.array.max()]
        fitted = local.volume_ml * abs(np.linalg.det(local.mesh.affine_part(nodes))) / mask.grid.voxel_ml
        dice = 2 * np.count_nonzero(distances > 0) / (len(distances) + fitted)
        return -float(np.quantile(distances, 0.005)), dice, correlation

    pairs = zip(subjects, locations, strict=True)
    rows = parallel_map(lambda pair: [misfit(*pair, index) for index in range(len(models))], pairs)
    return Misfits(*np.moveaxis(np.array(rows), 2, 0))


def assign_slots(bodies: Sequence[np.ndarray]) -> np.ndarray:
    """A slot for each structure, given points (n, 3) in each. Those that must share one lie far apart."""
    if len(bodies) <= MOST_SLOTS:
        return np.arange(len(bodies), dtype=np.int32)
    clouds = [body[:: len(body) // 300 + 1] for body in bodies]
    every, firsts = np.vstack(clouds), np.cumsum([0, *map(len, clouds[:-1])])
    gaps = np.array([np.minimum.reduceat(KDTree(body).query(every)[0], firsts) for body in bodies])
    crowding = np.exp(-gaps / (np.quantile(gaps[gaps > 0], 0.25) / 2))
    slots = np.full(len(bodies), -1, np.int32)
    for _ in range(3):
        for index in np.argsort(-crowding.sum(axis=1), kind="stable"):
            slots[index] = -1
            slots[index] = np.argmin([crowding[index, slots == slot].sum() for slot in range(MOST_SLOTS)])
    return slots


def slice_axis_of(spacing: np.ndarray) -> int:
    """The axis whose spacing is the odd one out, or else the one from feet to head."""
    return int(np.argmax(np.abs(np.log(spacing / np.median(spacing))) + np.array([0, 0, 0.1])))


def plan_bands(models: Sequence[LocalModel], data: TrainingSet, misfits: Misfits, voxels: int) -> list[Band]:
    """All structures share one network, unless that would blur some of them, or span mostly empty space."""
    # A fit tells no distances beyond its mesh. A structure that goes further is followed by widening the view.
    widths = np.minimum(np.nanquantile(misfits.overshoots, 0.9, axis=0), data.sizes.local_margins)
    voxel = data.sizes.voxel
    ends = np.array([[local.global_body.min(axis=0), local.global_body.max(axis=0)] for local in models])
    ends += np.maximum(widths[:, None], NARROWEST_BAND * voxel.min())[:, None] * np.array([[-1], [1]])

    def extent(members: np.ndarray) -> np.ndarray:
        return ends[members, 1].max(axis=0) - ends[members, 0].min(axis=0)

    def wanted(members: np.ndarray) -> np.ndarray:
        needed = np.maximum(voxel, data.sizes.thicknesses[members].min() / VOXELS_A_THICKNESS)
        return np.minimum(needed, spacing_within(voxel, extent(members), voxels))

    def afforded(members: np.ndarray) -> np.ndarray:
        return np.maximum(wanted(members), spacing_within(voxel, extent(members), THIN_ALLOWANCE * voxels))

    def split(members: np.ndarray) -> list[np.ndarray]:
        own = np.array([afforded(member) for member in members[:, None]])
        count = (extent(members) / afforded(members)).prod()
        apart = sum((extent(member) / afforded(members)).prod() for member in members[:, None])
        blurred = (afforded(members) > WORST_COARSENING * np.maximum(wanted(members), own.min(axis=0))).any()
        if len(members) == 1 or not (blurred or count > max(SPARSEST * apart, voxels)):
            return [members]
        sizes = np.log(own.prod(axis=1)) / 3
        keys = sizes if np.ptp(sizes) > np.log(2) else ends[members, :, extent(members).argmax()].mean(axis=1)
        first = keys <= (keys.min() + keys.max()) / 2
        if first.all():
            first[-1] = False
        return split(members[first]) + split(members[~first])

    def band(members: np.ndarray) -> Band:
        spacing = afforded(members)
        spacing = np.where(spacing < Reading().coarsest_native * voxel, voxel, spacing)
        slots = assign_slots([models[k].global_body for k in members])
        own_widths = np.maximum(widths[members], NARROWEST_BAND * np.cbrt(spacing.prod()))
        reach = FREE_REACH if len(members) <= MOST_SLOTS else SHARED_REACH
        return Band(tuple(members.tolist()), slots, spacing, slice_axis_of(spacing), own_widths, *reach)

    return [band(members) for members in split(np.arange(len(models)))]
