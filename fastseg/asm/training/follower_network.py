"""Training the follower on sections that are off centre, tilted and wrongly scaled, as those of a fit are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fastseg.asm.following.course import CourseRules
from fastseg.asm.following.follower import CHANNELS, Follower, Lens
from fastseg.asm.following.route import RouteRules
from fastseg.asm.frame import BETWEEN, CurvedFrame
from fastseg.asm.schema import AsmModel
from fastseg.asm.training.tubes import LabelledTube
from fastseg.geometry.curves import unit
from fastseg.geometry.sweep import Sweep
from fastseg.network.design import Design
from fastseg.network.losses import Example
from fastseg.network.training import train_network

DESIGN = Design((16, 32, 48, 64), (9,) * 12 + (1,), (1, 1, 1))  # flat filters: every section is judged on its own
TUBES, SECTIONS = 3, 2  # an example holds so many sections of each of so many tubes
LUMEN_WEIGHT = 0.5
# How wrong a section is: its share of the examples, and the standard deviations of its offset in radii, of its log
# scale and of its tilt. Tuned on synthetic vessels.
ERRORS = {
    "last pass": (0.42, 0.07, 0.07, 0.1),
    "middle pass": (0.25, 0.22, 0.22, 0.2),
    "drifted": (0.07, 0.6, 0.4, 0.35),
    "first pass": (0.19, 0.12, 0.4, 0.3),  # centred on the route, and often at the typical scale
    "stray route": (0.04, 0.15, 0.15, 0.15),  # which runs beside the tube for a while
    "lost": (0.03, 0.1, 0.3, 0.35),  # section and route: the right answer is that nothing is there
}
SHARES, OFFSETS, SCALES, TILTS = np.transpose(list(ERRORS.values()))


def _misplaced(
    true: Sweep, lumens: np.ndarray, typical: float, random: np.random.Generator
) -> tuple[Sweep, np.ndarray, np.ndarray]:
    """Planes near the `true` ones, the route's (x, y) in each, and which of them have lost the tube.

    `lumens` are the lumen's outlines in the true planes, whose unit is the radius.
    """
    count, kinds = len(true), np.searchsorted(SHARES.cumsum()[:-1], random.random(len(true)))
    first_pass, stray, lost = (kinds == list(ERRORS).index(name) for name in ("first pass", "stray route", "lost"))
    middles, rims = lumens.mean(axis=1), lumens[np.arange(count), random.integers(lumens.shape[1], size=count)]
    outside = unit(random.standard_normal((count, 2))) * random.uniform(1.2, 2, (count, 1))
    routes = np.where(
        (stray | lost)[:, None], outside, middles + (rims - middles) * random.uniform(0, 0.85, (count, 1))
    )
    centres = routes * (first_pass | lost)[:, None] + OFFSETS[kinds, None] * random.standard_normal((count, 2))
    normals = unit(true.normals + TILTS[kinds, None] * random.standard_normal((count, 3)))
    first = unit(np.cross(normals, random.standard_normal((count, 3))))
    axes = np.stack([first, np.cross(normals, first) * random.choice([-1, 1], (count, 1))], axis=1)
    scales = true.scales * np.exp(SCALES[kinds] * random.standard_normal(count))
    scales[first_pass & (random.random(count) < 0.7)] = CourseRules.first_radius * typical
    axes = (np.eye(2) + random.normal(0, 0.06, (count, 2, 2))) @ axes * scales[:, None, None]
    sweep = Sweep(true.to_patient(centres[:, None])[:, 0], axes)
    return sweep, _crossing(sweep, true, routes), lost


def _crossing(sweep: Sweep, true: Sweep, places: np.ndarray) -> np.ndarray:
    """Where lines along the tube, through `places` in the true planes, cross the others."""
    points = true.to_patient(places[:, None])
    at, onwards = sweep.to_planes(np.concatenate([points, points + true.normals[:, None]], axis=1)).swapaxes(0, 1)
    return (at - (onwards - at) * at[:, 2:] / (onwards[:, 2:] - at[:, 2:] + 1e-9))[:, :2]


def _varied(pictures: np.ndarray, strength: float, random: np.random.Generator) -> np.ndarray:
    """Other scanners' offsets, contrast and noise."""
    count = (pictures.shape[1], 1, 1)
    bend, knee, gain, shift = (random.normal(0, size, count).astype(np.float32) for size in (0.3, 1, 0.25, 0.6))
    pictures = (pictures + strength * bend * np.tanh(2 * pictures + knee)) * np.exp(strength * gain) + strength * shift
    return pictures + random.standard_normal(pictures.shape, np.float32) * (0.3 * random.random(count, np.float32) ** 3)


def _sections(model: AsmModel, lens: Lens, tube: LabelledTube, random: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Pictures (3, n, y, x), targets (outputs, n, y, x), weights (1, n, y, x), scales (1, n) and hints (1, n, 2)."""
    assert isinstance(tube.frame, CurvedFrame)
    whole = tube.frame.sweep
    rows = random.integers(len(whole), size=SECTIONS)
    true = Sweep(whole.origins[rows], whole.axes[rows] * model.radius)
    sweep, hints, lost = _misplaced(
        true, tube.outlines[-1][np.rint(rows / BETWEEN).astype(int)] / model.radius, model.radius, random
    )
    masks = [sweep.sample(mask, lens.size, lens.pixel) for mask in tube.crop.masks]
    wall = lens.pieces(masks[0], _crossing(sweep, true, 0 * hints), hints) * ~lost[:, None, None]
    weights = np.ones(wall.shape, np.float32)
    for end, way in ((0, 1), (len(whole) - 1, -1)):
        if (near := np.abs(rows - end) < 6 * BETWEEN).any():  # beyond a label's end, the tube goes on unlabelled
            inwards = way * whole[[end]].normals[0]
            slopes, heights = sweep.axes[near] @ inwards, (sweep.origins[near] - whole.origins[end]) @ inwards
            planes = slopes[:, 0, None, None] * lens.across + slopes[:, 1, None, None] * lens.across[:, None]
            weights[near] *= planes + heights[:, None, None] > -0.15 * true.scales[near, None, None]
    targets = np.stack([wall, *(np.minimum(lumen, wall) for lumen in masks[1:])])
    return lens.pictures(tube.frame.image, sweep, model.tuning), targets, weights[None], sweep.scales[None], hints[None]


def _draw(
    model: AsmModel, lens: Lens, tubes: Sequence[LabelledTube], shares: np.ndarray, random: np.random.Generator
) -> Example:
    parts = [_sections(model, lens, tubes[index], random) for index in np.searchsorted(shares, random.random(TUBES))]
    pictures, targets, weights, scales, hints = (np.concatenate(arrays, axis=1) for arrays in zip(*parts, strict=True))
    channels = lens.channels(_varied(pictures, 0.8 if lens.normalised else 0.4, random), scales[0], hints[0])
    weights = weights * np.array([1, LUMEN_WEIGHT], np.float32)[: len(targets), None, None, None]
    return Example(channels, np.moveaxis(targets, 1, 3), np.moveaxis(weights, 1, 3))


def train_follower(model: AsmModel, tubes: Sequence[LabelledTube], lens: Lens, *, steps: int, seed: int) -> Follower:
    """Train afresh through this `lens`, or go on more gently from the model's own follower."""
    lengths, follower = np.cumsum([tube.length for tube in tubes]), model.follower
    draw = partial(_draw, model, follower.lens if follower else lens, tubes, lengths / lengths[-1])
    if follower:
        return replace(
            follower, network=train_network(draw, steps=steps, seed=seed + 1, initial=follower.network, rate=0.015)
        )
    initial = DESIGN.random_network(CHANNELS, len(model.structures), np.random.default_rng(seed))
    rate = 0.03 * min(4000 / steps, 1) ** 0.25  # a long training needs no haste
    network = train_network(draw, steps=steps, seed=seed, initial=initial, rate=rate)
    return Follower(network, lens, RouteRules(), CourseRules())
