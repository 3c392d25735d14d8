"""The paper's fit in NumPy, SciPy and pykdtree, to time ours against.

It batches each iteration's queries, and pykdtree spreads them over every core. It borrows our start, pyramid, shape
fit and rasteriser, which can only make it faster.
"""

import time

import numpy as np
from pykdtree.kdtree import KDTree
from scipy.ndimage import map_coordinates

from fastseg.asm.contours import normals, radii, spread_out
from fastseg.asm.initialisation import initial_wall
from fastseg.asm.marks import read_sketch
from fastseg.asm.pyramid import build_pyramid
from fastseg.asm.start import start_in_slices


def cheapest_cycles(costs, smoothness, largest_jump):
    """Dynamic programming from each first position at once, over all slices."""
    slices, count, positions = costs.shape
    states, rows = np.arange(positions), np.arange(slices)
    jumps = np.abs(states - states[:, None])
    penalties = np.where(jumps <= largest_jump, smoothness * jumps**2, np.inf)
    totals = [np.broadcast_to(np.where(jumps == 0, 0, np.inf), (slices, positions, positions))]
    for i in range(1, count + 1):
        totals.append((totals[-1][..., None] + penalties).min(axis=2) + costs[:, None, i % count])
    path = [totals[-1][:, states, states].argmin(axis=1)]
    for total in totals[-2::-1]:
        path.append((total[rows, path[0]] + penalties[path[-1]]).argmin(axis=1))
    return np.stack(path[:0:-1], axis=1)


class Reference:
    """Fits with the examples and shapes of a paper-preset model. `query_seconds` is the last fit's time in pykdtree."""

    def __init__(self, model, leaf_size):
        self.model, self.boundary = model, model.boundaries[0]
        self.trees = [KDTree(tree.points, leafsize=leaf_size) for tree in self.boundary.knn.trees]
        self.queries, self.query_seconds = [], 0.0

    def _posteriors(self, level, profiles):
        examples = self.boundary.knn.trees[level]
        queries = profiles.reshape(-1, profiles.shape[-1])
        self.queries.append((level, queries))
        began = time.perf_counter()
        nearest = self.trees[level].query(queries @ examples.axes, k=self.model.settings.neighbours)[1]
        self.query_seconds += time.perf_counter() - began
        return examples.true[nearest].mean(axis=1).reshape(profiles.shape[:3])

    def _move(self, level, image, rows, contours):
        settings = self.model.settings
        reach, length, directions = settings.search_positions, settings.profile_length, normals(contours)
        offsets = (np.arange(length + 2 * reach) - (length - 1) / 2 - reach) * image.step
        pixels = (contours[:, :, None] + directions[:, :, None] * offsets[:, None] - image.origin) @ image.per_mm
        planes = np.broadcast_to(rows[:, None, None], pixels.shape[:3])
        lines = map_coordinates(image.planes, [planes, pixels[..., 1], pixels[..., 0]], order=1, mode="nearest")
        posteriors = self._posteriors(level, np.lib.stride_tricks.sliding_window_view(lines, length, axis=2))
        costs = 1 - posteriors + 1e-4 * np.abs(np.arange(-reach, reach + 1))
        path = cheapest_cycles(costs, settings.smoothness, self.model.tuning.largest_jump)[..., None]
        moves = np.maximum(
            (path - reach) * image.step, -self.model.tuning.deepest_move * radii(contours)[:, None, None]
        )
        return contours + moves * directions, np.take_along_axis(posteriors, path, 2)[..., 0]

    def fit(self, image, marks):
        model, settings = self.model, self.model.settings
        self.queries, self.query_seconds = [], 0.0
        start = start_in_slices(read_sketch(model, image, marks))
        frame, span = start.frame, start.span
        contours = initial_wall(model, start, span)
        pyramid = build_pyramid(model, frame, span, contours)
        errors = model.tuning.landmark_error, model.tuning.least_weight
        rows = spread_out(len(span), len(self.boundary.fine_shape.mean), [])
        contours, free = contours[rows], ~np.isin(span[rows], list(start.contours))
        for level in reversed(range(len(pyramid))):
            shape = (self.boundary.coarse_shape if level else self.boundary.fine_shape).at(rows / rows[-1])
            for _ in range(settings.iterations if level else settings.finest_iterations):
                targets, weights = self._move(level, pyramid[level], rows, contours)
                weights = np.where(free[:, None], weights / max(weights.max(), 1e-30), 1)
                targets[~free] = contours[~free]
                contours[free] = shape.fit(targets, weights, settings.mode_limit, *errors)[free]
        return frame.solid(contours, span[rows])
