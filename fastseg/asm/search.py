"""The multi-resolution search (section 2.3), made robust (section 4.2) and held to the drawn slices (section 4.3)."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fastseg.asm.appearance import Probe
from fastseg.asm.contours import equidistant, interpolate, normals, radii, smooth_round, spread_out
from fastseg.asm.pyramid import Level
from fastseg.asm.regulariser import Found, best_moves
from fastseg.asm.schema import Boundary
from fastseg.asm.settings import Settings
from fastseg.asm.shape_model import ShapeModel
from fastseg.asm.tuning import Tuning
from fastseg.core.progress import Stopwatch


@dataclass(frozen=True, eq=False)
class Search:
    """The search for one boundary in one scan. `rows` index the slices of the pyramid."""

    boundary: Boundary
    settings: Settings
    tuning: Tuning
    pyramid: list[Level]
    heights: np.ndarray  # of the slices along the tube, in mm from the first
    drawn: np.ndarray  # (slices,): contours that must stay as they are
    watch: Stopwatch

    @property
    def positions(self) -> np.ndarray:
        return self.heights / self.heights[-1]

    def for_inner(self, boundary: Boundary) -> Search:
        """The search for another boundary in the same sections, where nothing is drawn."""
        return replace(self, boundary=boundary, drawn=np.zeros_like(self.drawn))

    def probe(self, level: int, rows: np.ndarray, contours: np.ndarray) -> Probe:
        return Probe(self.pyramid, level, rows, contours, normals(contours), self.positions[rows], self.drawn[rows])

    def best_positions(self, level: int, rows: np.ndarray, contours: np.ndarray) -> Found:
        """Where the appearance model and the regulariser would move each landmark."""
        probe = self.probe(level, rows, contours)
        response = self.boundary.appearance.respond(probe, self.settings)
        self.watch.lap("appearance")
        moves, certainty = best_moves(response, self.settings.smoothness, self.tuning.largest_jump)
        moves = np.maximum(moves * probe.step, -self.tuning.deepest_move * radii(contours)[:, None, None])
        moves[probe.drawn] = 0
        self.watch.lap("regulariser")
        return Found(contours + moves * probe.normals, certainty)

    def fitted(self, shape: ShapeModel, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return shape.fit(
            targets, weights, self.settings.mode_limit, self.tuning.landmark_error, self.tuning.least_weight
        )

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
                fitted = self.fitted(shape, targets, weights)
                current[~drawn] = (equidistant(fitted, settings.points) if settings.respace else fitted)[~drawn]
                self.watch.lap("shape fit")
        return Found(*(interpolate(values, positions[rows], positions) for values in (current, certainty)))

    def free_step(self, rows: np.ndarray, contours: np.ndarray) -> Found:
        """Move to the best positions with no shape model, smoothly round the contour and along the tube."""
        targets, certainty = self.best_positions(0, rows, contours)
        apart = (self.heights[rows] - self.heights[rows, None]) / (self.tuning.along_tube_steps * self.pyramid[0].step)
        near, weights = np.exp(-(apart**2) / 2), certainty[..., None] + 0.05
        moves = np.tensordot(near, (targets - contours) * weights, 1) / np.tensordot(near, weights, 1)
        moved = smooth_round(contours + moves, self.settings.points / self.tuning.points_per_harmonic)
        return Found(np.where(self.drawn[rows, None, None], contours, moved), certainty)

    def run(self, contours: np.ndarray) -> Found:
        found = self.in_shape_space(contours)
        return self.free_step(np.arange(len(contours)), found.contours) if self.settings.free_step else found
