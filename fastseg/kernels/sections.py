"""Cutting a mask into cross-sections. Masks are uint8, with slices along the first axis."""

from __future__ import annotations

import numpy as np

from fastseg.kernels.jit import inline, kernel


@kernel
def fill_slices(mask: np.ndarray, moments: np.ndarray) -> None:
    """Set each voxel that the mask encloses along both its row and its column, which leaves convex hulls unchanged.

    `moments` (slices, 3) receives each filled slice's area and its sums of row and column indices.
    """
    slices, rows, columns = mask.shape
    top, bottom = np.empty(columns, np.int32), np.empty(columns, np.int32)
    for k in range(slices):
        for i in range(columns):
            top[i], bottom[i] = rows, -1
        for j in range(rows):
            for i in range(columns):
                top[i] = min(top[i], j if mask[k, j, i] else rows)
                bottom[i] = j if mask[k, j, i] else bottom[i]
        area = row_sum = column_sum = 0
        for j in range(rows):
            left, right = 0, columns
            while left < right and not mask[k, j, left]:
                left += 1
            while left < right and not mask[k, j, right - 1]:
                right -= 1
            for i in range(np.uint64(left), np.uint64(right)):
                inside = (top[i] <= j) & (j <= bottom[i])
                mask[k, j, i] = inside
                area += inside
                row_sum += inside * j
                column_sum += inside * int(i)
        moments[k, 0], moments[k, 1], moments[k, 2] = area, row_sum, column_sum


@inline
def _is_inside(mask: np.ndarray, z: float, y: float, x: float) -> bool:
    """Whether the linearly interpolated mask reaches one half. The mask must have a margin of zeros."""
    if not (0 <= z < mask.shape[0] - 1 and 0 <= y < mask.shape[1] - 1 and 0 <= x < mask.shape[2] - 1):
        return False
    k, j, i = int(z), int(y), int(x)
    value = 0.0
    for dk in range(2):
        for dj in range(2):
            row = mask[k + dk, j + dj, i] * (i + 1 - x) + mask[k + dk, j + dj, i + 1] * (x - i)
            value += row * (z - k if dk else k + 1 - z) * (y - j if dj else j + 1 - y)
    return value >= 0.5


@kernel
def cast_rays(mask: np.ndarray, origins: np.ndarray, steps: np.ndarray, lengths: np.ndarray) -> None:
    """How many `steps` (sections, rays, 3) each ray takes to leave the mask; zero from an origin outside it."""
    for section in range(len(origins)):
        z, y, x = origins[section, 0], origins[section, 1], origins[section, 2]
        for ray in range(steps.shape[1]):
            dz, dy, dx = steps[section, ray, 0], steps[section, ray, 1], steps[section, ray, 2]
            inside, outside = -1.0, np.inf
            while outside - inside > 1 / 64 and outside > 0:
                at = inside + 1 if outside == np.inf else (inside + outside) / 2
                if _is_inside(mask, z + at * dz, y + at * dy, x + at * dx):
                    inside = at
                else:
                    outside = at
            lengths[section, ray] = max(0.0, (inside + outside) / 2)
