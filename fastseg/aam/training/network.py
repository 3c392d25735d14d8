"""Training the corrector on the fits that the model makes on cases that it has not seen."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from fastseg.aam.corrector import FAR, Band, Corrector, View, band_logits, channels, standardised
from fastseg.aam.local_model import LocalModel
from fastseg.aam.locating import Location
from fastseg.aam.scan import Tone
from fastseg.aam.settings import Settings
from fastseg.aam.training.degradation import blot_surroundings, ripples, vary_contrast
from fastseg.aam.training.training_set import Subject, TrainingSet, spacing_within
from fastseg.core.errors import InputError
from fastseg.core.threads import parallel_map
from fastseg.geometry.resampling import lattice_points, sample, shares_on
from fastseg.network.training import Example, train_network
from fastseg.network.unet import Layer, Network

NARROWEST_BAND = 4.2  # voxels
MOST_MEMBERS = 11  # with the image channels, one block of the network's input
TURNED_SHARE = 0.7  # the other examples keep the scan's own voxels, as a new scan will
MISFIT_SHARES = (0.2, 0.7)  # in usual surroundings, and in unusual ones, which are what misleads a fit
BLOTTED_SHARE = 0.25
TURN_DEGREES = (8.0, 15.0)  # in a short training, and in a full one
SHARPNESS = 3.0  # undoes the blur that interpolation gives to labels
MOST_EXAMPLES = 400
LEARNING_RATE = 0.018
DECAY = 0.08
STEPS_A_SUBJECT = 75
STEPS = (3000, 9000)
LEVELLING_CASES = 32
LEVELS = np.linspace(-1, 1, 21, dtype=np.float32)


class _Prepared(NamedTuple):
    view: View
    values: np.ndarray
    targets: np.ndarray
    labelled: np.ndarray
    centres: list[np.ndarray]  # for each member, voxels near its surface


def _band_width(local: LocalModel, index: int, subjects: Sequence[Subject], locations: Sequence[Location]) -> float:
    """Wide enough to hold nearly every true voxel that the out-of-sample fits leave out."""

    def overshoot(pair: tuple[Subject, Location]) -> float:
        mask = pair[0].masks[index]
        if mask is None:
            return np.nan
        distances = local.warp_to(local.distance, pair[1].fits[index].nodes, mask.grid, local.distance.min())
        return -float(np.quantile(distances[mask.array >= 0.5 * mask.array.max()], 0.005))

    return float(np.nanquantile(parallel_map(overshoot, zip(subjects, locations, strict=True)), 0.9))


def plan_bands(
    models: Sequence[LocalModel], data: TrainingSet, locations: Sequence[Location], voxels: int
) -> list[Band]:
    """Let structures share a network as long as that costs none of them much resolution."""
    widths = np.array([_band_width(local, k, data.subjects, locations) for k, local in enumerate(models)])
    bodies = [local.body_embedding.warp(local.anchors) for local in models]

    def band(members: tuple[int, ...]) -> Band:
        extent = np.ptp(np.vstack([bodies[k] for k in members]), axis=0) + 2 * widths[list(members)].max()
        spacing = np.maximum(spacing_within(data.sizes.voxel, extent, voxels), data.sizes.finest)
        return Band(members, spacing, np.maximum(widths[list(members)], NARROWEST_BAND * np.cbrt(spacing.prod())))

    alone = [band((k,)).spacing.prod() for k in range(len(models))]
    groups: list[tuple[int, ...]] = [(k,) for k in range(len(models))]
    while True:
        unions = [(a, b) for a, b in combinations(groups, 2) if len(a + b) <= MOST_MEMBERS]
        losses = [band(a + b).spacing.prod() / min(alone[k] for k in a + b) for a, b in unions]
        if not unions or min(losses) > 1.5:
            return [band(members) for members in groups]
        a, b = unions[int(np.argmin(losses))]
        groups = [*(group for group in groups if group not in (a, b)), tuple(sorted(a + b))]


def _prepare(band: Band, models: Sequence[LocalModel], tone: Tone, pair: tuple[Subject, Location]) -> _Prepared | None:
    subject, location = pair
    masks = [subject.masks[k] for k in band.members]
    view = band.view(subject.scan, models, location, reach=1.8)
    if view is None:
        return None
    near = np.abs(view.priors) < 1
    centres = [np.argwhere(near[i])[::7] for i, mask in enumerate(masks) if mask is not None and near[i].any()]
    if not centres:
        return None
    region = view.region
    targets = [np.zeros(region.shape) if mask is None else shares_on(mask, region) for mask in masks]
    view = view._replace(priors=np.ascontiguousarray(view.priors))
    values = np.ascontiguousarray(standardised(view, tone))
    return _Prepared(view, values, np.array(targets, np.float32), np.array([m is not None for m in masks]), centres)


def _draw(examples: Sequence[_Prepared], tone: Tone, side: int, hardness: float, rng: np.random.Generator) -> Example:
    """A patch: perhaps turned, stretched and bent, with its contrast varied, and with the fit a little off."""
    view, values, targets, labelled, centres = examples[int(rng.integers(len(examples)))]
    size = np.array(values.shape)
    shape = np.minimum(size, side)
    corner = np.clip(rng.choice(centres[rng.integers(len(centres))]) - shape // 2, 0, size - shape)
    placing = np.eye(4)
    placing[:3, 3] = corner
    turned = rng.random() < TURNED_SHARE
    if turned:
        spacing = view.region.spacing
        degrees = rng.normal(0, np.interp(hardness, (0, 1), TURN_DEGREES), 3)
        turn = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
        placing[:3, :3] = turn * (spacing * np.exp(rng.normal(0, 0.07) + rng.normal(0, 0.05, 3))) / spacing[:, None]
        placing[:3, 3] += (np.eye(3) - placing[:3, :3]) @ (shape / 2) + rng.uniform(-0.5, 0.5, 3)
    points = lattice_points(placing, shape).reshape(*shape, 3)
    if turned:
        points += hardness * ripples(points, rng)
    patch = sample(values, points)
    seen = ~np.isnan(patch)
    inside = np.clip(SHARPNESS * (np.array([sample(target, points, 0) for target in targets]) - 0.5) + 0.5, 0, 1)
    patch = np.where(seen, patch, patch[seen].mean() if seen.any() else 0)
    blotted = labelled.all() and rng.random() < hardness * BLOTTED_SHARE
    if blotted:
        patch = blot_surroundings(patch, inside.max(axis=0), rng)
    gross = rng.random() < hardness * MISFIT_SHARES[int(blotted)]
    priors = np.array([_misfit(prior, points, gross, rng) for prior in view.priors])
    return Example(
        channels(vary_contrast(patch, tone.ct, rng), priors, view.placing @ placing, tone) * seen,
        inside,
        (priors > -1.1) & seen & labelled[:, None, None, None],
    )


def _misfit(prior: np.ndarray, points: np.ndarray, gross: bool, rng: np.random.Generator) -> np.ndarray:
    """The prior of a fit that is a little off or, if `gross`, far worse than training shows: the image must decide."""
    if not gross:
        return sample(prior, points + rng.normal(0, 0.4, 3).astype(np.float32), FAR)
    middle = points[tuple(size // 2 for size in points.shape[:3])]
    strain, slip = rng.normal(0, 0.12, (3, 3)).astype(np.float32), rng.normal(0, 2, 3).astype(np.float32)
    warped = sample(prior, points + (points - middle) @ strain + slip, FAR)
    return np.where(warped > FAR, warped + float(rng.normal(0.1, 0.3)), FAR)


def _levelled(network: Network, examples: Sequence[_Prepared], tone: Tone) -> Network:
    """Shift each output to where a threshold of one half gives the best Dice, which cross-entropy does not aim at."""

    def dice_by_level(example: _Prepared) -> np.ndarray:
        view = example.view
        logits = band_logits(network, example.values, view, tone)
        rows = []
        for logit, prior, target in zip(logits, view.priors, example.targets, strict=True):
            found = logit[prior > -1] + LEVELS[:, None] > 0
            rows.append(2 * (found @ target[prior > -1]) / (found.sum(axis=1) + target.sum() + 1))
        return np.array(rows)

    dice = np.mean(parallel_map(dice_by_level, examples[:LEVELLING_CASES]), axis=0)
    # Unseen scans are less certain than these, and the best threshold falls with the Dice that can be had.
    shifts = LEVELS[(dice - 0.003 * (LEVELS - 0.3) ** 2).argmax(axis=1)]
    *body, last = network.layers
    return Network((*body, Layer(last.weights, last.bias + shifts)), network.pooling)


def train_correctors(
    models: Sequence[LocalModel], data: TrainingSet, locations: Sequence[Location], settings: Settings, seed: int
) -> tuple[Corrector, ...]:
    """One network for each band. Up to three share the steps; beyond that each keeps a third."""
    bands = plan_bands(models, data, locations, settings.network_voxels)
    pairs = list(zip(data.subjects, locations, strict=True))
    pairs = [pairs[i] for i in np.random.default_rng(seed).permutation(len(pairs))[:MOST_EXAMPLES]]
    steps = settings.network_steps or int(np.clip(STEPS_A_SUBJECT * len(pairs), *STEPS))
    steps = -(-steps // min(len(bands), 3))
    hardness = min(steps / 1000, 1) ** 2  # a short training has no steps to spare for rare troubles
    correctors = []
    for band in bands:
        examples = [e for e in parallel_map(partial(_prepare, band, models, data.tone), pairs) if e is not None]
        if not examples:
            raise InputError("the cases are too unlike each other: no fit came near its labels")
        draw = partial(_draw, examples, data.tone, settings.network_patch, hardness)
        network = train_network(draw, steps=steps, seed=seed, light=True, rate=LEARNING_RATE, decay=DECAY)
        correctors.append(Corrector(band, _levelled(network, examples, data.tone)))
    return tuple(correctors)
