"""Where a synthetic vessel runs, and how wide it is."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fastseg.geometry.curves import frames, unit
from fastseg.geometry.sweep import Sweep

STEP_MM = 2.0
BEYOND = 25  # steps for which a vessel goes on past either end of its label
BENDS = ("gentle", "tortuous", "arch")


class Course(NamedTuple):
    """One unbranched vessel, in planes `STEP_MM` apart whose units are millimetres."""

    sweep: Sweep
    radii: np.ndarray  # of the outer wall
    healthy: np.ndarray  # the radii that it would have with no aneurysm
    shifts: np.ndarray  # (n, 2): of the wall's centre from the origins, where a sac bulges to one side

    def point(self, index: int, angle: float, beyond: float) -> np.ndarray:
        """The place that lies `beyond` mm outside the wall in one plane."""
        offset = self.shifts[index] + (self.radii[index] + beyond) * np.array([np.cos(angle), np.sin(angle)])
        return self.sweep.origins[index] + offset @ self.sweep.axes[index]


def waves(random: np.random.Generator, count: int, width: float, *columns: int) -> np.ndarray:
    """Noise (count, *columns) of about unit size that is smooth over `width` rows."""
    margin = int(2 * width)
    rough = random.standard_normal((count + 2 * margin, *columns))
    return ndimage.gaussian_filter1d(rough, width, axis=0)[margin : margin + count] * np.sqrt(3.54 * width)


def _traced(start: np.ndarray, direction: np.ndarray, turns: np.ndarray) -> Sweep:
    """The planes along a curve that turns towards its own two axes by `turns` (n, 2), in radians a step."""
    across, tangents = frames(direction[None])[0], [direction]
    for turn in turns[1:]:
        tangents.append(unit(tangents[-1] + turn @ across))
        across = unit(across - np.outer(across @ tangents[-1], tangents[-1]))
    return Sweep(start + STEP_MM * (np.cumsum(tangents, axis=0) - direction), frames(np.array(tangents)))


def _turns(random: np.random.Generator, radii: np.ndarray, bend: str) -> np.ndarray:
    count = len(radii)
    sharpest = STEP_MM / (1.7 * ndimage.maximum_filter1d(radii, 9) + 5)[:, None]
    turns = (
        waves(random, count, random.uniform(5, 10), 2) * random.uniform(0.3, 1) * (0.7 if bend == "tortuous" else 0.2)
    )
    turns *= sharpest / np.maximum(np.linalg.norm(turns, axis=1, keepdims=True), 1)
    if bend == "arch":
        rate = sharpest[:, 0] * random.uniform(0.55, 0.85) * (np.arange(count) > BEYOND + random.integers(3, 15))
        turns[:, 0] += rate * (np.cumsum(rate) < random.uniform(2.6, 3.2))
    return turns


def random_courses(random: np.random.Generator, bend: str, forked: bool, stretch: float) -> list[Course]:
    """A vessel 12 to 100 mm wide and, if it is `forked`, its second limb, which starts inside it."""
    uniform = random.uniform
    neck = float(np.clip(random.lognormal(np.log(11.5), 0.33), 9 if forked else 6, 22))
    widest = uniform(1.3 * neck, min(4.2 * neck, 50)) if random.random() < 0.65 else neck
    length = stretch * (uniform(60, 110) + 2.5 * (widest - neck) + (bend == "arch") * (5 * neck + 40) + 50 * forked)
    count = round(length / STEP_MM) + 2 * BEYOND
    along = (np.arange(count) - BEYOND) * STEP_MM
    healthy = neck * np.exp(uniform(-0.25, 0.25) * (along / length - 0.5) + 0.04 * waves(random, count, 8))
    split = length - uniform(35, 60) if forked else length
    limb = 1 - uniform(0.3, 0.45) * np.clip((along - split) / (1.5 * neck), 0, 1) * forked
    middle, extent = uniform(0.15, 0.7 if forked else 0.85) * split, uniform(0.6, 1.3) * widest
    swelling = (widest - neck) * np.exp(-(np.abs((along - middle) / extent) ** uniform(2, 3.5)) / 2) * limb**3
    radii = np.clip(healthy * limb + swelling, 5.5, 50)
    shifts = np.outer(swelling, unit(random.standard_normal(2)) * uniform(0, 0.75))
    direction = unit(random.standard_normal(3) * ([1, 1, 1] if random.random() < 0.3 else [0.2, 0.2, 0]) + [0, 0, 0.8])
    turns = _turns(random, radii, bend)
    if not forked:
        return [Course(_traced(np.zeros(3), direction, turns), radii, healthy, shifts)]
    parting = (
        np.outer((along > split - neck) & (along < split + neck), unit(random.standard_normal(2))) * STEP_MM / neck
    )
    turns[along > split - neck] *= 0.4
    limbs = [_traced(np.zeros(3), direction, turns + side * uniform(0.14, 0.3) * parting) for side in (1, -1)]
    rows = slice(int(np.searchsorted(along, split - neck)), None)
    second = Course(limbs[1][rows], radii[rows], (healthy * limb)[rows], shifts[rows])
    return [Course(limbs[0], radii, healthy * limb, shifts), second]
