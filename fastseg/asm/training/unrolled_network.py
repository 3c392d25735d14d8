"""Training the learned appearance model on contours that are wrong in the ways that a search's are."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from fastseg.asm.appearance import Probe
from fastseg.asm.contours import centres, equidistant, interpolate, normals, radii, smooth_round
from fastseg.asm.frame import SliceFrame
from fastseg.asm.grey_values import GreyScale
from fastseg.asm.learned_appearance import SAMPLES, LearnedAppearance, channels
from fastseg.asm.pyramid import Level, resolutions
from fastseg.asm.settings import Settings
from fastseg.asm.training.tubes import LabelledTube
from fastseg.geometry.polygons import fill_stack
from fastseg.network.losses import Example
from fastseg.network.training import train_network

PATCH_SLICES, PATCH_POINTS = 8, 32
WIDTHS = (16, 32, 32)
FOLLOWED_ROUGHNESS = 0.5  # the follower starts the search nearer the boundary than the mean shape does


class UnrollingCase(NamedTuple):
    """One case, ready to draw examples from."""

    pyramid: list[Level]
    inside: Level  # the mask, blurred as the finest level is
    truth: np.ndarray  # (slices, points, 2)
    guess: np.ndarray  # where a search may start: the mean shape, on a straight line from end to end
    roughness: float  # how wrong the contours are that the network will be given


def prepare(tube: LabelledTube, boundary: int, pyramid: list[Level], mean: np.ndarray) -> UnrollingCase:
    frame, outlines, step = tube.frame, tube.outlines[boundary], pyramid[0].step
    truth = equidistant(outlines, mean.shape[1])
    if isinstance(frame, SliceFrame):
        window = frame.window(outlines, 4 * step)
        planes, pixel = frame.fill(outlines, window).T, frame.pixel
        origin = np.array([window[0].start, window[1].start]) @ pixel
        guess = interpolate(mean - centres(mean), np.linspace(0, 1, len(mean)), tube.positions)
        guess, roughness = guess + interpolate(centres(tube.outlines[0])[[0, -1]], np.arange(2), tube.positions), 1.0
    else:
        origin, pixel = np.full(2, -np.abs(outlines).max() - 4 * step), step / 2 * np.eye(2)
        size = int(-4 * origin[0] / step)
        planes, guess, roughness = fill_stack((outlines - origin) * 2 / step, (size, size)).T, truth, FOLLOWED_ROUGHNESS
    inside = resolutions(planes.astype(np.float32, order="C"), origin, pixel, np.array([step]))[0]
    return UnrollingCase(pyramid, inside, truth, guess, roughness)


def _misplace(case: UnrollingCase, slices: np.ndarray, level: int, random: np.random.Generator) -> np.ndarray:
    truth = smooth_round(case.truth[slices], random.uniform(2.5, 6))
    step, size = case.pyramid[level].step, radii(truth)[:, None, None]
    far = level == len(case.pyramid) - 1
    contours = truth + (case.guess[slices] - truth) * random.uniform(0, 1.2 if far else 0.3) * random.random() ** 0.5
    knots = random.integers(2, 6)
    waves = smooth_round(random.normal(0, 2.5, (knots, truth.shape[1], 1)), 3) + random.normal(0, 0.7, (knots, 1, 1))
    noise = np.concatenate([waves, random.normal(0, 0.8, (knots, 1, 2)).repeat(truth.shape[1], axis=1)], axis=2)
    noise = interpolate(noise, np.linspace(0, 1, knots), np.linspace(0, 1, len(slices))) * random.uniform(0.2, 2)
    noise *= case.roughness * step
    contours += normals(contours) * np.maximum(noise[..., :1], -0.5 * size) + noise[..., 1:]
    if random.random() < 0.08 * case.roughness:  # lost altogether: the network must learn to say that nothing is there
        contours += random.normal(0, 1.3, 2) * size.mean()
    return equidistant(contours, truth.shape[1])


def _vary(values: np.ndarray, greys: GreyScale, modality: str, random: np.random.Generator) -> np.ndarray:
    """Other scanners' contrast, shading and noise, in compressed grey values."""
    strength, slices = (1.0 if modality == "mr" else 0.3), (len(values), 1, 1)
    scaled = greys.linear(values)
    scaled += strength * random.normal(0, 0.35) * np.tanh(2 * scaled + random.normal())
    turn = np.linspace(0, 2 * np.pi, values.shape[1], endpoint=False)[:, None] + random.uniform(0, 2 * np.pi)
    shading = np.cos(turn) * np.linspace(0.3, 1, SAMPLES)
    gain = random.normal(0, 0.25) + random.normal(0, 0.1, slices) + random.normal(0, 0.2) * shading
    shift = random.normal(0, 0.3) + random.normal(0, 0.1, slices) + random.normal(0, 0.2) * shading
    noise = random.standard_normal(values.shape, np.float32) * 0.3 * random.random() ** 3
    return np.arcsinh(scaled * np.exp(strength * gain) + strength * shift + noise)


def _skewed(directions: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Lines of other lengths and slants, which show the tube as if it had another size and shape."""
    return directions @ ((np.eye(2) + random.normal(0, 0.1, (2, 2))) * np.exp(random.normal(0, 0.15)))


def _draw(
    cases: Sequence[UnrollingCase], greys: GreyScale, modality: str, settings: Settings, random: np.random.Generator
) -> Example:
    case = cases[int(random.integers(len(cases)))]
    total, points = case.truth.shape[:2]
    level = int(random.integers(len(case.pyramid))) if random.random() < 0.7 else 0
    stride = max(total / settings.slices, 1) if level or random.random() < 0.25 else 1
    everywhere = np.rint(np.linspace(0, total - 1, round(total / stride))).astype(np.int64)
    spare = max(len(everywhere) - PATCH_SLICES, 0)
    slices = everywhere[np.clip(random.integers(-2, spare + 3), 0, spare) :][:PATCH_SLICES][:: random.choice([-1, 1])]
    contours = _misplace(case, slices, level, random)
    drawn = ((slices == 0) | (slices == total - 1)) & (random.random() < 0.5)
    contours[drawn] = case.truth[slices[drawn]]
    probe = Probe(
        case.pyramid, level, slices, contours, _skewed(normals(contours), random), slices / (total - 1), drawn
    )
    inputs = channels(probe, _vary(probe.lines(SAMPLES), greys, modality, random))
    targets = case.inside.sample(slices, contours, probe.normals * (probe.step / case.inside.step), SAMPLES)[None]
    arc = (random.integers(points) + np.arange(PATCH_POINTS) * random.choice([-1, 1])) % points
    return Example(inputs[:, :, arc], targets[:, :, arc], np.ones(1, np.float32))


def train_learned(
    cases: Sequence[UnrollingCase],
    greys: GreyScale,
    modality: str,
    settings: Settings,
    *,
    steps: int,
    seed: int,
    earlier: LearnedAppearance | None,
) -> LearnedAppearance:
    """Train afresh, or go on more gently from an `earlier` network."""
    draw = partial(_draw, cases, greys, modality, settings)
    if earlier is None:
        return LearnedAppearance(train_network(draw, steps=steps, seed=seed, widths=WIDTHS), greys)
    network = train_network(draw, steps=steps, seed=seed + 1, initial=earlier.network, rate=0.015)
    return replace(earlier, network=network, bias=0.0)
