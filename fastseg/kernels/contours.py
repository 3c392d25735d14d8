"""Closed contours in slices: tracing and even spacing. Points are (x, y); planes are indexed [y, x]."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def trace_outline(mask: np.ndarray) -> np.ndarray:
    """The outline that encloses most, anticlockwise, through the middles of pixel edges. `mask` has an empty border.

    Holes and smaller pieces are passed over. Pixels that touch at a corner are joined.
    """
    traced = np.zeros(mask.shape, np.bool_)
    path = np.empty((2 * mask.size, 2))
    best_start = best_stop = stop = 0
    best_area = 0.0
    for row in range(1, mask.shape[0]):
        for column in range(mask.shape[1]):
            if not mask[row, column] or mask[row - 1, column] or traced[row, column]:
                continue
            # Walk with the pixel (x, y) on the left, heading (dx, dy); (dy, -dx) points outwards.
            x, y, dx, dy, start, area = column, row, 1, 0, stop, 0.0
            while dx != 1 or not traced[y, x]:
                if dx == 1:
                    traced[y, x] = True
                path[stop, 0], path[stop, 1] = x + dy / 2, y - dx / 2
                area += path[stop, 0] * dy
                stop += 1
                if mask[y + dy - dx, x + dx + dy]:
                    x, y, dx, dy = x + dx + dy, y + dy - dx, dy, -dx
                elif mask[y + dy, x + dx]:
                    x, y = x + dx, y + dy
                else:
                    dx, dy = -dy, dx
            if area > best_area:
                best_start, best_stop, best_area = start, stop, area
    return path[best_start:best_stop].copy()


@kernel
def space_evenly(contours: np.ndarray, count: int) -> np.ndarray:
    """`count` equidistant points on each of `contours` (slices, n, 2), from the lowest y at its centre of mass's x."""
    n = contours.shape[1]
    spaced, arc = np.empty((len(contours), count, 2)), np.zeros(n + 1)
    for index in range(len(contours)):
        contour = contours[index]
        area = moment = 0.0
        for i in range(n):
            x, y, next_x, next_y = contour[i, 0], contour[i, 1], contour[(i + 1) % n, 0], contour[(i + 1) % n, 1]
            arc[i + 1] = arc[i] + np.sqrt((next_x - x) ** 2 + (next_y - y) ** 2) + 1e-9
            area += x * next_y - next_x * y
            moment += (x + next_x) * (x * next_y - next_x * y)
        centre, lowest, first = moment / (3 * area), np.inf, 0.0
        for i in range(n):
            x, y, next_x, next_y = contour[i, 0], contour[i, 1], contour[(i + 1) % n, 0], contour[(i + 1) % n, 1]
            if (x <= centre) != (next_x <= centre):
                share = (centre - x) / (next_x - x)
                if y + share * (next_y - y) < lowest:
                    lowest, first = y + share * (next_y - y), arc[i] + share * (arc[i + 1] - arc[i])
        i = 0
        for point in range(count):
            at = (first + point * arc[n] / count) % arc[n]
            if at < arc[i]:
                i = 0
            while i < n - 1 and arc[i + 1] < at:
                i += 1
            share = (at - arc[i]) / (arc[i + 1] - arc[i])
            for axis in range(2):
                spaced[index, point, axis] = (1 - share) * contour[i, axis] + share * contour[(i + 1) % n, axis]
    return spaced
