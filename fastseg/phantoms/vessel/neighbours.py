"""What lies round a synthetic vessel: any of the body's tissues, anywhere, often touching it with no edge."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from fastseg.core.volume import Grid
from fastseg.geometry.curves import resampled, unit
from fastseg.kernels.painting import paint_ellipsoids
from fastseg.phantoms.vessel.course import BEYOND, STEP_MM, Course, waves


class Body:
    """A picture in Hounsfield units on a grid along the RAS axes, and the tissue values of one patient."""

    def __init__(self, random: np.random.Generator, grid: Grid) -> None:
        uniform = random.uniform
        self.random, self.grid = random, grid
        self.fat = uniform(-125, -65) if random.random() < 0.85 else uniform(-65, 0)
        self.contrast = random.choice([0, uniform(50, 200), uniform(200, 600)], p=[0.22, 0.3, 0.48])
        self.unenhanced, self.thrombus = uniform(32, 55), uniform(20, 65)
        self.blood = self.unenhanced + self.contrast
        self.leanness = uniform(0.1, 0.8)  # the share of neighbours with no fat round them
        self.values = np.full(grid.shape, self.fat, np.float32)
        longest = max(grid.shape)
        self._ripples = np.stack([waves(random, longest, 7 / size, 3) for size in grid.spacing]).clip(-2, 2) * 0.9

    def soft(self) -> float:
        """Muscle, bowel or an organ: often just like the thrombus."""
        random = self.random
        organ = random.uniform(25, 65) + random.random() * min(0.6 * self.contrast, 130)
        return float(random.choice([self.thrombus + random.normal(0, 5), random.uniform(5, 70), organ]))

    def vein(self) -> float:
        return float(
            self.unenhanced + self.contrast * self.random.choice([0.15, 0.6, 1, 1.2]) * self.random.uniform(0.7, 1.1)
        )

    def blobs(self, centres: np.ndarray, axes: np.ndarray, value: float, ripple: float = 1.0) -> None:
        places = np.atleast_2d(centres) - self.grid.affine[:3, 3]
        shapes = np.broadcast_to(axes, (len(places), 3, 3)).copy()
        paint_ellipsoids(self.values, places, shapes, float(value), self.grid.spacing, self._ripples * ripple)

    def organ(self, centres: np.ndarray, sizes: np.ndarray, turn: np.ndarray, *layers: tuple[float, float]) -> None:
        """Ellipsoids with these semi-axes, perhaps in fat, painted as `layers` of (depth below the surface, value)."""
        if self.random.random() > self.leanness:
            layers = ((-self.random.uniform(0.8, 4), self.fat), *layers)
        for depth, value in layers:
            if depth < sizes.min():
                self.blobs(centres, (sizes - depth)[:, None] * turn, value, min(sizes.min() / 10, 1))

    def tube(self, line: np.ndarray, radius: float, *layers: tuple[float, float]) -> None:
        sizes = radius * np.exp(self.random.normal(0, 0.15, 3))
        count = int(np.linalg.norm(np.diff(line, axis=0), axis=1).sum() / (0.5 * radius)) + 2
        self.organ(resampled(line, count), sizes, self.turn(), *layers)

    def turn(self) -> np.ndarray:
        return np.asarray(Rotation.from_quat(self.random.standard_normal(4)).as_matrix())

    def wander(self, start: np.ndarray, direction: np.ndarray, length: float) -> np.ndarray:
        """A random line from `start`."""
        steps = unit(direction + np.cumsum(self.random.normal(0, 0.2, (12, 3)), axis=0))
        return start + np.vstack([np.zeros(3), np.cumsum(steps, axis=0) * length / 12])


def _beside(body: Body, course: Course, angle: float, distance: float, rows: np.ndarray) -> np.ndarray:
    """A line that keeps about `distance` from the wall."""
    drift = waves(body.random, len(rows), 6, 2) * [0.15, 2]
    return np.array([course.point(row, angle + a, distance + b) for row, (a, b) in zip(rows, drift, strict=True)])


def _spine(body: Body, course: Course, angle: float) -> None:
    uniform = body.random.uniform
    radius, marrow, cortex, disc = uniform(15, 24), uniform(60, 300), uniform(300, 1000), uniform(40, 110)
    rows = np.arange(0, len(course.radii), 2)
    line, phase = _beside(body, course, angle, radius + uniform(-2, 6), rows), uniform(0, 30)
    is_disc = (rows * STEP_MM + phase) % 30 < 7
    bases = np.concatenate([course.sweep.axes[rows], course.sweep.normals[rows, None]], axis=1)
    shell = radius - uniform(1, 3)
    for chosen, size, value in ((~is_disc, radius, cortex), (~is_disc, shell, marrow), (is_disc, radius, disc)):
        body.blobs(line[chosen], bases[chosen] * np.array([[size], [size], [5.5]]), value, 0.6)
    for side in (-1, 1):  # the psoas
        if body.random.random() < 0.5:
            body.tube(
                _beside(body, course, angle + side * uniform(0.7, 1.2), uniform(14, 28), rows), 15, (0, body.soft())
            )


def _lung(body: Body, course: Course, row: int, angle: float) -> None:
    uniform = body.random.uniform
    size = uniform(35, 70)
    centre = course.point(row, angle, size - course.radii[row] * uniform(0, 1.5))
    body.blobs(centre, size * np.exp(body.random.normal(0, 0.15, (3, 1))) * body.turn(), uniform(-950, -650))
    for _ in range(8):
        start = course.point(row, angle + uniform(-1.2, 1.2), uniform(5, 30))
        radius, line = uniform(0.8, 3), body.wander(start, unit(body.random.standard_normal(3)), 25)
        body.blobs(resampled(line, int(40 / radius)), radius * np.eye(3), body.vein(), 0)


def _one_neighbour(body: Body, course: Course, kind: str) -> None:
    random, uniform = body.random, body.random.uniform
    row, angle = int(random.integers(BEYOND // 2, len(course.radii) - BEYOND // 2)), uniform(0, 2 * np.pi)
    gap = uniform(-5, 3) if random.random() < 0.55 else uniform(3, 28)
    if kind in ("organ", "heart"):
        sizes = uniform(14, 38) * np.exp(random.normal(0, 0.25, 3))
        layers = [(0.0, body.soft())] + [(uniform(1, 9), body.vein())] * (kind == "heart")
        body.organ(course.point(row, angle, sizes.mean() + gap), sizes, body.turn(), *layers)
    elif kind == "node":
        sizes = uniform(2, 7) * np.exp(random.normal(0, 0.35, 3))
        body.organ(course.point(row, angle, sizes.mean() + gap + 2), sizes, body.turn(), (0, body.soft()))
    else:
        radius = {"bowel": uniform(6, 15), "vein": uniform(5, 15), "twig": uniform(1.2, 4.5)}[kind]
        layers = [(0, body.vein())]
        if kind == "bowel":
            contents = random.choice([uniform(0, 45), -950, uniform(100, 500)], p=[0.6, 0.28, 0.12])
            layers = [(0, body.soft()), (uniform(1.5, 6), contents)]
        start, direction = course.point(row, angle, radius + gap + 2), unit(random.standard_normal(3))
        outwards = unit(start - course.point(row, angle, -1e3))
        direction = unit(direction - (direction @ outwards) * outwards)
        line = np.vstack([body.wander(start, way * direction, uniform(15, 55))[::way] for way in (-1, 1)])
        body.tube(line, radius, *layers)


def paint_neighbours(body: Body, course: Course) -> None:
    """Large things first, so that small ones lie on top of them."""
    random, uniform, count = body.random, body.random.uniform, len(course.radii)
    crowding = uniform(0.6, 1.9) * (count - BEYOND) / 70 * (course.radii.mean() / 14) ** 0.5
    back = uniform(0, 2 * np.pi)

    def some(**usual: float) -> None:
        for kind, number in usual.items():
            for _ in range(random.poisson(number * crowding)):
                _one_neighbour(body, course, kind)

    some(organ=3)
    if random.random() < 0.4:
        side = random.choice([-1, 1])
        for _ in range(random.integers(1, 4)):
            _lung(body, course, int(random.integers(BEYOND, count - BEYOND)), back + side * uniform(1.2, 2.4))
    some(heart=1.6, bowel=4)
    if random.random() < 0.8:
        _spine(body, course, back)
    for _ in range(random.integers(0, 3)):  # the vena cava, the oesophagus or the pulmonary trunk
        radius = uniform(5, 15)
        line = _beside(body, course, back + uniform(1.2, 5.1), radius + uniform(-3, 8), np.arange(0, count, 2))
        body.tube(line, radius, (0, body.vein() if random.random() < 0.7 else body.soft()))
    some(vein=2, node=9, twig=9)
