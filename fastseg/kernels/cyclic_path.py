"""Dynamic programming round a closed contour."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def cheapest_cycles(costs: np.ndarray, penalties: np.ndarray) -> np.ndarray:
    """For `costs` (slices, n, positions), the position of each landmark on its slice's cheapest closed path.

    Neighbours whose positions differ by d cost `penalties[d]` more; larger differences are forbidden. The path is
    exact: one programme runs for each position of the first landmark, side by side in vector lanes.
    """
    slices, n, positions = costs.shape
    reach, cells = len(penalties) - 1, positions * positions
    margin = reach * positions
    paths = np.empty((slices, n), np.int64)
    # totals[i, margin + position * positions + first]; landmark n is the first one again.
    totals = np.full((n + 1, cells + 2 * margin), np.inf, np.float32)
    for first in range(positions):
        totals[0, margin + first * positions + first] = 0
    for index in range(slices):
        for i in range(1, n + 1):
            best = totals[i, margin : margin + cells]
            best[:] = np.inf
            for jump in range(-reach, reach + 1):
                before, penalty = totals[i - 1, margin + jump * positions :], penalties[abs(jump)]
                for cell in range(cells):
                    total = before[cell] + penalty
                    best[cell] = total if total < best[cell] else best[cell]
            for position in range(positions):
                cost = costs[index, i % n, position]
                for first in range(positions):
                    best[np.uint64(position * positions + first)] += cost
        first = 0
        for position in range(positions):
            if totals[n, margin + position * (positions + 1)] < totals[n, margin + first * (positions + 1)]:
                first = position
        position = first
        for i in range(n - 1, -1, -1):
            after, lowest = position, np.inf
            for candidate in range(max(after - reach, 0), min(after + reach + 1, positions)):
                total = totals[i, margin + candidate * positions + first] + penalties[abs(candidate - after)]
                if total < lowest:
                    position, lowest = candidate, total
            paths[index, i] = position
    return paths
