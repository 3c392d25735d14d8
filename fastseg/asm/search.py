"""The multi-resolution search (section 2.3), made robust (section 4.2) and held to the drawn slices (section 4.3)."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.asm.appearance import Probe
from fastseg.asm.contours import equidistant, interpolate, normals, radii, smooth_round, spread_out
from fastseg.asm.pyramid import Level
from fastseg.asm.schema import Boundary
from fastseg.asm.settings import Settings
from fastseg.core.progress import Stopwatch
from fastseg.kernels.cyclic_path import cheapest_cycles

LARGEST_JUMP = 2  # positions between neighbouring landmarks
DEEPEST_MOVE = 0.8  # inwards, in radii: a contour must not turn inside out
ALONG_TUBE_STEPS = 1.2  # the width, in sample steps, over which the free step is smoothed from slice to slice


class Found(NamedTuple):
    contours: np.ndarray  # (slices, points, 2)
    certainty: np.ndarray  # (slices, points)


def regularise(costs: np.ndarray, smoothness: float) -> np.ndarray:
    """Each landmark's position (slices, n, 1) on the cheapest smooth closed path; of equal ones, the least moved."""
    moves = np.abs(np.arange(costs.shape[2]) - costs.shape[2] // 2)
    penalties = smoothness * np.arange(LARGEST_JUMP + 1) ** 2
    return cheapest_cycles((costs + 1e-4 * moves).astype(np.float32, order="C"), penalties.astype(np.float32))[
        ..., None
    ]


@dataclass(frozen=True, eq=False)
class Search:
    """The search for one boundary in one scan. `rows` index the slices of the pyramid."""

    boundary: Boundary
    settings: Settings
    pyramid: list[Level]
    heights: np.ndarray  # of the slices along the tube, in mm from the first
    drawn: np.ndarray  # (slices,): contours that must stay as they are
    watch: Stopwatch

    @property
    def positions(self) -> np.ndarray:
        return self.heights / self.heights[-1]

    def probe(self, level: int, rows: np.ndarray, contours: np.ndarray) -> Probe:
        return Probe(self.pyramid, level, rows, contours, normals(contours), self.positions[rows], self.drawn[rows])

    def best_positions(self, level: int, rows: np.ndarray, contours: np.ndarray) -> Found:
        """Where the appearance model and the regulariser would move each landmark."""
        probe = self.probe(level, rows, contours)
        response = self.boundary.appearance.respond(probe, self.settings)
        self.watch.lap("appearance")
        path = regularise(response.costs, self.settings.smoothness)
        moves = path - response.costs.shape[2] // 2
        if response.offsets is not None:
            moves = moves + np.take_along_axis(response.offsets, path, 2)
        moves = np.maximum(moves * probe.step, -DEEPEST_MOVE * radii(contours)[:, None, None])
        certainty = np.take_along_axis(response.certainty, path, 2)[..., 0]
        moves[probe.drawn] = 0
        self.watch.lap("regulariser")
        return Found(contours + moves * probe.normals, certainty)

    def in_shape_space(self, contours: np.ndarray) -> Found:
        """Alternate between the best positions and the shape model, from coarse to fine, on the model's slices."""
        settings, positions = self.settings, self.positions
        rows = spread_out(len(contours), len(self.boundary.fine_shape.mean), np.flatnonzero(self.drawn).tolist())
        drawn, current = self.drawn[rows], contours[rows]
        coarse_iterations = settings.iterations * (1 if drawn.any() else 2)  # with nothing drawn, it is further to go
        certainty = np.zeros(current.shape[:2])
        for level in reversed(range(len(self.pyramid))):
            shape = (self.boundary.coarse_shape if level else self.boundary.fine_shape).at(positions[rows])
            for _ in range(coarse_iterations if level else settings.finest_iterations):
                targets, certainty = self.best_positions(level, rows, current)
                weights = certainty / max(certainty.max(), 1e-30)
                weights[drawn] = 1
                fitted = shape.fit(targets, weights, settings.mode_limit)
                current[~drawn] = (equidistant(fitted, settings.points) if settings.respace else fitted)[~drawn]
                self.watch.lap("shape fit")
        return Found(*(interpolate(values, positions[rows], positions) for values in (current, certainty)))

    def free_step(self, rows: np.ndarray, contours: np.ndarray) -> Found:
        """Move to the best positions with no shape model, smoothly round the contour and along the tube."""
        targets, certainty = self.best_positions(0, rows, contours)
        apart = (self.heights[rows] - self.heights[rows, None]) / (ALONG_TUBE_STEPS * self.pyramid[0].step)
        near, weights = np.exp(-(apart**2) / 2), certainty[..., None] + 0.05
        moves = np.tensordot(near, (targets - contours) * weights, 1) / np.tensordot(near, weights, 1)
        moved = smooth_round(contours + moves, self.settings.points / 4)
        return Found(np.where(self.drawn[rows, None, None], contours, moved), certainty)

    def run(self, contours: np.ndarray) -> Found:
        found = self.in_shape_space(contours)
        return self.free_step(np.arange(len(contours)), found.contours) if self.settings.free_step else found
