"""How far one point's correction spreads: the odds that each voxel near it is wrong in the same way."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastseg.aam.draft import Draft, as_logits, box_round, first_of, over
from fastseg.core.volume import Box, Grid, Volume
from fastseg.geometry.resampling import resampling_matrix, separable, smooth
from fastseg.geometry.routes import cheapest_routes

PATCH_VOXELS = 24_000  # about the most that are judged; a larger patch is thinned
PATCH_DEPTHS, PATCH_RADII = 7, 2.5  # how far a patch reaches: in click depths, but at most in radii of the structure
SUREST = 8.0  # logits are cut to this
GREY_BINS = 12
DEEPEST_VOXELS, SHALLOWEST_RADII = 20, 0.03  # the range of click depths that the weights were fitted on
PLAIN_COST = 0.3  # of a millimetre at the click's own grey level; one contrast away from it costs 1 more

Cue = np.ndarray | float


class Click(NamedTuple):
    """A point that a structure's mask does not agree with."""

    structure: int
    voxel: np.ndarray  # its position on the scan's grid
    adds: bool  # whether the structure has to grow to meet it
    on_boundary: bool
    step: np.ndarray  # in voxels, to the present boundary
    depth: float  # the same in mm
    radius: float  # mm, of a ball of the structure's usual volume

    @property
    def seed(self) -> np.ndarray:
        """The voxel that has to change. A boundary point on a voxel's centre counts as just inside the structure."""
        towards = self.on_boundary * self.step / (np.abs(self.step).max() + 1e-9)
        return np.rint(self.voxel + towards * (0.02 if self.adds else 0.502)).astype(int)


class Cues(NamedTuple):
    """What is known of each voxel near a click. Logits and odds are for the side that the click asks for."""

    always: Cue
    on_boundary: Cue
    size: Cue  # the log of the click's depth, in radii of the structure
    voxels: Cue  # and in voxels
    away: Cue  # the log distance from the click, in click depths
    route: Cue  # the same along the best way there, which unlike grey levels lengthen
    route_by_voxels: Cue
    deeper: Cue  # the log of the distance from the present boundary over the click's, where positive
    shallower: Cue  # and where negative
    shallower_by_voxels: Cue
    other_owner: Cue  # whether the voxel and the click's belong to different rivals, or only one to the background
    belief: Cue  # the present logit
    surer: Cue  # how far that lies below the click's
    refit: Cue  # what moving the shape has added to it
    grey: Cue  # the log odds of the grey level, from the two sides' histograms near the click
    slices: Cue  # how many thick slices lie between
    same_slice: Cue  # on the click's thick slice: the log of its depth within the slice, in click depths


# A logistic regression on about 1,000 simulated clicks, in MR of the abdomen and the heart (both clean and spoilt) and
# of the mouse brain, and in synthetic heads. The constants below it were chosen on heart, abdomen and head CT.
WEIGHTS = Cues(
    always=0.22,
    on_boundary=-0.16,
    size=-0.90,
    voxels=0.85,
    away=-0.76,
    route=-0.30,
    route_by_voxels=-0.62,
    deeper=-1.95,
    shallower=1.61,
    shallower_by_voxels=-0.50,
    other_owner=-0.38,
    belief=0.26,
    surer=-0.35,
    refit=0.22,
    grey=0.19,
    slices=0.26,
    same_slice=0.74,
)
CAUTION = 0.4  # the log odds that a voxel needs in order to change, so that a true point seldom does harm
PESSIMISM = 1.1  # were all the log odds too high by this much,
RISKED_DICE = 0.003  # a point would still cost no more than this


class Patch(NamedTuple):
    """The voxels round a click, thinned to every `strides`-th along each axis."""

    box: Box
    strides: np.ndarray
    centre: tuple[int, ...]  # the clicked voxel, among those kept
    spacing: np.ndarray

    def thinned(self, values: np.ndarray) -> np.ndarray:
        return values[tuple(slice(None, None, stride) for stride in self.strides)]

    def filled(self, values: np.ndarray) -> np.ndarray:
        sizes = [part.stop - part.start for part in self.box]
        return separable(values, list(map(resampling_matrix, values.shape, (0, 0, 0), 1 / self.strides, sizes)))


def _distances(shape: tuple[int, ...], voxel: tuple[int, ...], spacing: np.ndarray) -> np.ndarray:
    """From one position to each voxel of an array."""
    x, y, z = np.ix_(
        *(((np.arange(n) - at) * mm).astype(np.float32) for n, at, mm in zip(shape, voxel, spacing, strict=True))
    )
    return np.sqrt(x * x + y * y + z * z)


def _patch_round(grid: Grid, click: Click) -> Patch:
    spacing, voxel = grid.spacing, click.seed
    reach = min(PATCH_DEPTHS * click.depth + 4 * spacing.min(), click.depth + PATCH_RADII * click.radius)
    box = box_round(grid, voxel, reach / spacing)
    sizes, strides = np.array([part.stop - part.start for part in box]), np.ones(3, int)
    while (sizes / strides).prod() > PATCH_VOXELS:
        strides[(strides * spacing).argmin()] += 1
    centre, extra = np.divmod(voxel - first_of(box), strides)
    box = tuple(slice(part.start + skipped, part.stop) for part, skipped in zip(box, extra.tolist(), strict=True))
    return Patch(box, strides, tuple(centre.tolist()), spacing * strides)


def _grey_cues(image: Volume, patch: Patch, mask: np.ndarray, right: np.ndarray, near: np.ndarray) -> np.ndarray:
    """How unlike the click's each voxel's grey level is; and the log odds that it gives for the side asked for."""
    cues = np.zeros((2, *mask.shape), np.float32)
    for channel in image.channels:
        grey = np.nan_to_num(patch.thinned(channel.array[patch.box]).astype(np.float32), posinf=0, neginf=0)
        grey = smooth(grey, 0.7 * image.spacing.min() / patch.spacing)
        edges = np.quantile(grey.ravel()[::3], np.linspace(0, 1, GREY_BINS + 1)[1:-1])
        low, high = np.quantile(grey[mask] if mask.sum() > GREY_BINS else grey, [0.2, 0.8])
        contrast = high - low + 0.15 * (edges[-2] - edges[1]) + 1e-12
        cues[0] += np.minimum(np.abs(grey - grey[patch.centre]) / contrast, 4)
        bins = np.searchsorted(edges, grey)
        asked, other = (np.bincount(bins[at], near[at], GREY_BINS) / (near[at].sum() + 1e-9) for at in (right, ~right))
        cues[1] += np.log((asked + 0.02) / (other + 0.02))[bins]
    return cues / len(image.channels)


def cues_of(
    draft: Draft, image: Volume, click: Click, patch: Patch, refit: tuple[Box, np.ndarray] | None
) -> tuple[np.ndarray, Cues]:
    """The voxels of a patch that may change, being joined to the click on its side of the boundary; and the cues."""
    from scipy.ndimage import distance_transform_edt

    k, at, unit = click.structure, patch.centre, float(image.spacing.min())
    mask = patch.thinned(draft.mask(k, patch.box))
    right = mask == click.adds
    right[at] = False
    depth, away = click.depth + unit / 2, _distances(mask.shape, at, patch.spacing)
    depths = distance_transform_edt(~right, patch.spacing) if right.any() else np.full(mask.shape, depth)
    other_owner = np.zeros(mask.shape, bool)
    for rival in draft.rivals(k, patch.box):
        theirs = patch.thinned(over(patch.box, draft.probabilities[rival])) > 0.5
        other_owner |= theirs != theirs[at]
    deeper = np.log((depths + unit) / (depths[at] + unit))
    unlike, grey = _grey_cues(image, patch, mask, right, np.exp(-away / (3 * depth)))
    barred = right | (click.on_boundary & (deeper > 1e-3))
    route = cheapest_routes(np.where(barred, np.inf, PLAIN_COST + unlike), patch.spacing, [at]).totals

    def belief(part: tuple[Box, np.ndarray]) -> np.ndarray:
        return np.clip(as_logits(patch.thinned(over(patch.box, part))) * (1 if click.adds else -1), -SUREST, SUREST)

    now, length = np.minimum(belief(draft.probabilities[k]), 0), np.log1p(np.nan_to_num(route, posinf=0) / depth)
    voxels, shallower = min(np.log(depth / unit), np.log(DEEPEST_VOXELS)), np.maximum(-deeper, 0)
    axis = int(image.spacing.argmax())
    thickness = 1 - unit / image.spacing[axis]
    slices = np.abs(np.indices(mask.shape, sparse=True)[axis] - at[axis]) * patch.strides[axis]
    in_slice = min(away[right & (slices == 0)].min(initial=np.inf), click.radius)
    return np.isfinite(route), Cues(
        always=1.0,
        on_boundary=click.on_boundary,
        size=np.log(max(depth / click.radius, SHALLOWEST_RADII)),
        voxels=voxels,
        away=np.log1p(away / depth),
        route=length,
        route_by_voxels=length * voxels,
        deeper=np.maximum(deeper, 0),
        shallower=shallower,
        shallower_by_voxels=shallower * voxels,
        other_owner=other_owner,
        belief=now,
        surer=np.maximum(now[at] - now, 0),
        refit=0.0 if refit is None else belief(refit) - now,
        grey=grey,
        slices=thickness * np.minimum(slices, 2),
        same_slice=thickness * (slices == 0) * np.log(max(in_slice / depth, 1)),
    )


def _least_odds(odds: np.ndarray, size: float) -> float:
    """The log odds that a voxel needs in order to change: more if that puts a structure of `size` voxels at risk."""
    likely = -np.sort(-odds[odds > CAUTION])
    too_many = np.cumsum(np.tanh((likely - PESSIMISM) / 2)) < -2 * RISKED_DICE * size
    return float(likely[too_many][0]) if too_many.any() else CAUTION


def spread(draft: Draft, image: Volume, click: Click, refit: tuple[Box, np.ndarray] | None) -> tuple[Box, np.ndarray]:
    """A score for each voxel of a box round a click: positive where the voxel should change sides with it."""
    patch = _patch_round(image.grid, click)
    joined, cues = cues_of(draft, image, click, patch, refit)
    odds = np.where(joined, sum(weight * cue for weight, cue in zip(WEIGHTS, cues, strict=True)), -np.inf)
    size = float(draft.probabilities[click.structure][1].sum() / patch.strides.prod())
    return patch.box, patch.filled(np.where(joined, odds - _least_odds(odds, size), -0.5))
