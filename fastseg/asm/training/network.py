"""Training the learned appearance model on contours that are wrong in the ways that a search's are."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastseg.asm.appearance import Probe
from fastseg.asm.contours import centres, equidistant, interpolate, normals, radii, smooth_round
from fastseg.asm.learned_appearance import SAMPLES, GreyScale, LearnedAppearance, channels
from fastseg.asm.pyramid import Level, resolutions
from fastseg.asm.settings import Settings
from fastseg.asm.training.examples import Tube
from fastseg.network.training import Example, train_network

PATCH_SLICES, PATCH_POINTS = 8, 32
WIDTHS = (16, 32, 32)


class Lesson(NamedTuple):
    """One case, ready to draw examples from."""

    pyramid: list[Level]
    inside: Level  # the mask, blurred as the finest level is
    truth: np.ndarray  # (slices, points, 2)
    guess: np.ndarray  # the mean shape, on a straight line from end to end


def prepare(tube: Tube, boundary: int, pyramid: list[Level], mean: np.ndarray) -> Lesson:
    frame, outlines = tube.frame, tube.outlines[boundary]
    window = frame.window(outlines, 4 * pyramid[0].step)
    origin = np.array([window[0].start, window[1].start]) @ frame.pixel
    planes = frame.fill(outlines, window).T.astype(np.float32)
    inside = resolutions(planes, origin, frame.pixel, np.array([pyramid[0].step]))[0]
    guess = interpolate(mean - centres(mean), np.linspace(0, 1, len(mean)), tube.positions)
    guess += interpolate(centres(tube.outlines[0])[[0, -1]], np.arange(2), tube.positions)
    return Lesson(pyramid, inside, equidistant(outlines, mean.shape[1]), guess)


def _misplace(lesson: Lesson, slices: np.ndarray, level: int, random: np.random.Generator) -> np.ndarray:
    truth = smooth_round(lesson.truth[slices], random.uniform(2.5, 6))
    step, size = lesson.pyramid[level].step, radii(truth)[:, None, None]
    far = level == len(lesson.pyramid) - 1
    contours = truth + (lesson.guess[slices] - truth) * random.uniform(0, 1.2 if far else 0.3) * random.random() ** 0.5
    knots = random.integers(2, 6)
    waves = smooth_round(random.normal(0, 2.5, (knots, truth.shape[1], 1)), 3) + random.normal(0, 0.7, (knots, 1, 1))
    noise = np.concatenate([waves, random.normal(0, 0.8, (knots, 1, 2)).repeat(truth.shape[1], axis=1)], axis=2)
    noise = interpolate(noise, np.linspace(0, 1, knots), np.linspace(0, 1, len(slices))) * random.uniform(0.2, 2) * step
    contours += normals(contours) * np.maximum(noise[..., :1], -0.5 * size) + noise[..., 1:]
    if random.random() < 0.08:  # lost altogether: the network must learn to say that nothing is there
        contours += random.normal(0, 1.3, 2) * size.mean()
    return equidistant(contours, truth.shape[1])


def _vary(values: np.ndarray, greys: GreyScale, modality: str, random: np.random.Generator) -> np.ndarray:
    """Other scanners' contrast, shading and noise, in compressed grey values."""
    strength, slices = (1.0 if modality == "mr" else 0.3), (len(values), 1, 1)
    scaled = (values - greys.centre) / greys.spread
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
    lessons: Sequence[Lesson], greys: GreyScale, modality: str, settings: Settings, random: np.random.Generator
) -> Example:
    lesson = lessons[int(random.integers(len(lessons)))]
    total, points = lesson.truth.shape[:2]
    level = int(random.integers(len(lesson.pyramid))) if random.random() < 0.7 else 0
    stride = max(total / settings.slices, 1) if level or random.random() < 0.25 else 1
    everywhere = np.rint(np.linspace(0, total - 1, round(total / stride))).astype(np.int64)
    spare = max(len(everywhere) - PATCH_SLICES, 0)
    slices = everywhere[np.clip(random.integers(-2, spare + 3), 0, spare) :][:PATCH_SLICES][:: random.choice([-1, 1])]
    contours = _misplace(lesson, slices, level, random)
    drawn = ((slices == 0) | (slices == total - 1)) & (random.random() < 0.5)
    contours[drawn] = lesson.truth[slices[drawn]]
    probe = Probe(
        lesson.pyramid, level, slices, contours, _skewed(normals(contours), random), slices / (total - 1), drawn
    )
    inputs = channels(probe, _vary(probe.lines(SAMPLES), greys, modality, random))
    targets = lesson.inside.sample(slices, contours, probe.normals * (probe.step / lesson.inside.step), SAMPLES)[None]
    arc = (random.integers(points) + np.arange(PATCH_POINTS) * random.choice([-1, 1])) % points
    return Example(inputs[:, :, arc], targets[:, :, arc], np.ones(1, np.float32))


def train_learned(
    lessons: Sequence[Lesson],
    greys: GreyScale,
    modality: str,
    settings: Settings,
    *,
    steps: int,
    seed: int,
    earlier: LearnedAppearance | None,
) -> LearnedAppearance:
    """Train afresh, or go on more gently from an `earlier` network."""
    draw = partial(_draw, lessons, greys, modality, settings)
    if earlier is None:
        return LearnedAppearance(train_network(draw, steps=steps, seed=seed, widths=WIDTHS), greys)
    return LearnedAppearance(
        train_network(draw, steps=steps, seed=seed + 1, initial=earlier.network, rate=0.015), greys
    )
