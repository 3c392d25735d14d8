"""Training examples for the AAM's networks: patches that are turned, bent, shaded, and given a worse fit."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fastseg.aam.band import is_placed
from fastseg.aam.network_inputs import Inputs
from fastseg.aam.scan import Normalisation
from fastseg.aam.training.degradation import blot_surroundings, ripples, shade_structures, vary_contrast
from fastseg.aam.training.training_set import Subject
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import add_shares, lattice_points, sample
from fastseg.kernels.warp import sample_layers
from fastseg.network.design import THICK
from fastseg.network.feature_maps import round_up
from fastseg.network.losses import Example

BYTE = 255
# These began from values for head CT and hippocampus MR, and were tried on cardiac, abdominal and mouse brain MR.
TURNED_SHARE = 0.7  # the other examples keep the scan's own voxels, as a new scan will
TURN_DEGREES = (8.0, 15.0)  # in a short training, and in a full one
MISFIT_SHARES = (0.2, 0.7)  # in usual surroundings, and in unusual ones, which are what misleads a fit
ASTRAY_SHARE = 0.5  # of the worse fits have one structure on a neighbour, as a local search can end
BLOTTED_SHARE = 0.12
# Each pair is for plenty of cases, and for few.
WITHHELD_SHARES = (0.14, 0.4)  # of the examples lack some fits: half of them, all
SHADED_SHARES = (0.08, 0.35)
BIASES = (0.07, 0.13)
STRETCHES = (1.0, 1.3)
BENDS = (0.0, 1.5)  # voxels
SHIFTED_SHARE = 0.25  # of the examples of thick slices have these shifted against each other
ANYWHERE_SHARE = 0.25  # the other patches are centred in a structure
SHARPNESS = 3.0  # undoes the blur that interpolation gives to labels


class PatchSource(NamedTuple):
    """One subject, on a network's voxels, from which patches are drawn."""

    case: int
    spacing: np.ndarray
    values: list[np.ndarray]  # of each channel, standardised
    targets: np.ndarray  # (X, Y, Z, slots), in bytes
    labelled: np.ndarray  # (slots,)
    known: np.ndarray | None  # the share of each voxel whose label is known, if not all
    centres: list[np.ndarray]  # for each slot, some of its voxels
    placing: np.ndarray | None = None
    priors: np.ndarray | None = None  # (X, Y, Z, slots): the closeness to the fits, in bytes

    @property
    def voxels(self) -> int:
        return self.values[0].size


def as_bytes(layers: np.ndarray) -> np.ndarray:
    """From (layers, X, Y, Z) of 0..1 to (X, Y, Z, layers) of bytes."""
    return np.ascontiguousarray(np.moveaxis((layers * BYTE + 0.5).astype(np.uint8), 0, -1))


def source_of(
    subject: Subject, members: Sequence[int], slots: np.ndarray, values: list[np.ndarray], grid: Grid
) -> PatchSource:
    targets, labelled = np.zeros((slots.max() + 1, *grid.shape), np.float32), np.ones(slots.max() + 1, bool)
    for member, slot in zip(members, slots, strict=True):
        if (mask := subject.masks[member]) is None:
            labelled[slot] = False
        else:
            add_shares(mask, Volume(targets[slot], grid.affine))
    known = None
    if subject.ignored is not None:
        add_shares(subject.ignored, Volume(known := np.zeros(grid.shape, np.float32), grid.affine))
        known = np.maximum(1 - known, 0)
    inside = [np.argwhere(target > 0.25) for target in targets]
    centres = [voxels[:: len(voxels) // 500 + 1].copy() for voxels in inside if len(voxels)]
    values = [np.ascontiguousarray(one) for one in values]
    return PatchSource(subject.case, grid.spacing, values, as_bytes(np.minimum(targets, 1)), labelled, known, centres)


def patch_shape(sources: Sequence[PatchSource], side: int) -> tuple[int, ...]:
    """About `side` cubed voxels, about as deep in millimetres as wide, and no larger than a typical source."""
    spacing = np.median([source.spacing for source in sources], axis=0)
    typical = np.median([source.values[0].shape for source in sources], axis=0).astype(int).tolist()
    across = side * float(np.cbrt(spacing[2] / spacing[:2].mean()))
    width, height = (min(round_up(int(across), 16 if across > 24 else 4), round_up(size, 4)) for size in typical[:2])
    return width, height, min(-(-(side**3) // (width * height)), typical[2])


def _sharpened(shares: np.ndarray) -> np.ndarray:
    return np.clip(SHARPNESS * shares - (SHARPNESS - 1) / 2, 0, 1)


def _layers_at(layers: np.ndarray, points: np.ndarray, top: float) -> np.ndarray:
    flat = np.ascontiguousarray(points, np.float32).reshape(-1, 3)
    return sample_layers(layers, flat, np.float32(top / BYTE)).reshape(-1, *points.shape[:3])


@dataclass(frozen=True, eq=False)
class Patches:
    """Draws examples. `hardness`, from 0 to 1, is low for a short training, which has no steps for rare troubles."""

    sources: Sequence[PatchSource]
    shape: tuple[int, ...]
    inputs: Inputs
    normalisations: Sequence[Normalisation]
    hardness: float
    free: bool  # whether the network must also manage without a fit
    scarcity: float = 0.0  # from 0 to 1: with few cases, the examples must vary more
    anywhere: float = ANYWHERE_SHARE

    def _between(self, ends: tuple[float, float]) -> float:
        return ends[0] + self.scarcity * (ends[1] - ends[0])

    def __call__(self, rng: np.random.Generator) -> Example:
        source = self.sources[int(rng.integers(len(self.sources)))]
        thick = source.spacing[2] >= THICK * source.spacing[:2].mean()
        placing, points = self._lattice(source, thick, rng)
        moved = points
        if thick and rng.random() < SHIFTED_SHARE:
            moved = points + (rng.normal(0, 1.5, (self.shape[2], 3)) * [1, 1, 0]).astype(np.float32)
        shares = _layers_at(source.targets, moved, 1)
        inside = self._labels(shares)
        greys = [sample(values, moved) for values in source.values]
        seen = ~np.isnan(greys[0])
        greys = [np.where(seen, grey, grey[seen].mean() if seen.any() else 0) for grey in greys]
        trusted = bool(source.labelled.all()) and source.known is None
        blotted = trusted and rng.random() < self.hardness * BLOTTED_SHARE
        shaded = trusted and rng.random() < self.hardness * self._between(SHADED_SHARES)
        for index, by in enumerate(self.normalisations):
            grey = blot_surroundings(greys[index], inside.max(axis=0), rng) if blotted else greys[index]
            grey = shade_structures(grey, shares, by.ct, rng) if shaded else grey
            greys[index] = vary_contrast(grey, by.ct, self._between(BIASES), rng)
        if source.priors is None:
            channels = self.inputs.channels(greys, self.normalisations)
        else:
            priors = self._priors(source.priors, points, thick, blotted or shaded, rng)
            if self.free and rng.random() < self.hardness * self._between(WITHHELD_SHARES):
                shown = rng.random(len(priors)) < rng.choice([0, 0.7])
                priors[~shown], placing = 0, placing * is_placed(shown)
            channels = self.inputs.channels(greys, self.normalisations, source.placing @ placing, priors)
        channels *= seen
        known = seen if source.known is None else sample(source.known, moved, 0)
        return Example(channels, inside, np.multiply(known, source.labelled[:, None, None, None], dtype=np.float32))

    def _labels(self, shares: np.ndarray) -> np.ndarray:
        inside = _sharpened(shares)
        if not self.free:  # where three structures meet, sharpening each alone would leave the voxel to the background
            total = shares.sum(axis=0)
            inside += shares * (np.maximum(_sharpened(total) - inside.sum(axis=0), 0) / (total + np.float32(1e-6)))
        return inside

    def _lattice(self, source: PatchSource, thick: bool, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A patch's affine to the source's voxels, and its points there, which may be bent besides."""
        size, shape = np.array(source.values[0].shape), np.array(self.shape)
        anywhere = not source.centres or rng.random() < self.anywhere
        centre = rng.integers(size) if anywhere else rng.choice(source.centres[rng.integers(len(source.centres))])
        corner = centre - shape // 2 + rng.integers(-shape // 4, shape // 4 + 1)
        placing = np.eye(4)
        placing[:3, 3] = np.clip(corner, np.minimum(size - shape, 0), np.maximum(size - shape, 0))
        if rng.random() >= TURNED_SHARE:
            return placing, lattice_points(placing, self.shape).reshape(*self.shape, 3)
        # Thick slices cannot be interpolated, so they are turned, stretched and bent within their plane only.
        free, about = (np.array([1, 1, 0], np.float32), [0, 0, 1.5]) if thick else (np.ones(3, np.float32), 1)
        degrees = rng.normal(0, np.interp(self.hardness, (0, 1), TURN_DEGREES), 3) * about
        stretch = np.exp(
            (rng.normal(0, 0.07 + 0.04 * thick) + rng.normal(0, 0.05, 3)) * free * self._between(STRETCHES)
        )
        turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        placing[:3, :3] = turn * (source.spacing * stretch) / source.spacing[:, None]
        placing[:3, 3] += (np.eye(3) - placing[:3, :3]) @ (shape / 2) + rng.uniform(-0.5, 0.5, 3) * free
        points = lattice_points(placing, self.shape).reshape(*self.shape, 3)
        if self.scarcity:
            points += ripples(0.4 * points, self.hardness * self._between(BENDS) * free, rng)
        return placing, points + ripples(points, self.hardness * free, rng)

    def _priors(
        self, layers: np.ndarray, points: np.ndarray, thick: bool, unusual: bool, rng: np.random.Generator
    ) -> np.ndarray:
        """Those of a fit that is a little off, or far worse than training shows: the image must decide."""
        voxels = np.array([1, 1, 0.3 if thick else 1], np.float32)
        if rng.random() >= self.hardness * MISFIT_SHARES[int(unusual)]:
            if self.free:
                return _layers_at(layers, points + rng.normal(0, 0.4, 3).astype(np.float32) * voxels, 2)
            # A template errs locally, and is seldom off as a whole.
            return _layers_at(layers, points + ripples(2 * points, max(rng.uniform(-0.4, 0.5), 0) * voxels, rng), 2)
        middle = points[tuple(size // 2 for size in self.shape)]
        strain = (rng.normal(0, 0.1, (3, 3)) + rng.normal(0, 0.08) * np.eye(3)) * voxels / voxels[:, None]
        slip = rng.normal(0, 3.5 if thick else 2, 3) * voxels
        matrix = (np.eye(3) + strain).astype(np.float32)
        moved = points.reshape(-1, 3) @ matrix + (middle + slip - middle @ matrix).astype(np.float32)
        priors = _layers_at(layers, moved.reshape(points.shape), 2)
        if self.free and rng.random() < ASTRAY_SHARE:
            slot, astray = rng.integers(len(priors)), rng.normal(0, 8, 3).astype(np.float32) * voxels
            priors[slot] = _layers_at(layers, points + astray, 2)[slot]
        return priors
