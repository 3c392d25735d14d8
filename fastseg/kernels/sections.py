"""Cutting a mask into cross-sections. Masks are uint8, with slices along the first axis."""

from __future__ import annotations

import numpy as np

from fastseg.kernels.jit import inline, kernel

GAP_SHARE = 0.2  # of a hole's outline, that may be open; by reasoning: the crease between two vessels is half open
ENCLOSED, VISITED = 2, 3


@inline
def _mark_enclosed(plane: np.ndarray, top: np.ndarray, bottom: np.ndarray) -> int:
    """Mark and count the empty pixels that have some of the mask on all four sides."""
    rows, columns = plane.shape
    for i in range(columns):
        top[i], bottom[i] = rows, -1
    for j in range(rows):
        for i in range(columns):
            top[i] = min(top[i], j if plane[j, i] else rows)
            bottom[i] = j if plane[j, i] else bottom[i]
    count = 0
    for j in range(rows):
        left, right = 0, columns
        while left < right and not plane[j, left]:
            left += 1
        while left < right and not plane[j, right - 1]:
            right -= 1
        for i in range(left, right):
            if not plane[j, i] and top[i] < j < bottom[i]:
                plane[j, i] = ENCLOSED
                count += 1
    return count


@kernel
def fill_holes(mask: np.ndarray) -> None:
    """Fill each slice's holes, also those that a small gap opens. The mask must have a margin of zeros."""
    slices, rows, columns = mask.shape
    top, bottom = np.empty(columns, np.int32), np.empty(columns, np.int32)
    hole = np.empty(rows * columns, np.int64)
    for k in range(slices):
        if not _mark_enclosed(mask[k], top, bottom):
            continue
        pixels = mask[k].reshape(rows * columns)
        for seed in range(len(pixels)):
            if pixels[seed] != ENCLOSED:
                continue
            hole[0], pixels[seed] = seed, VISITED
            size, done, walls, gaps = 1, 0, 0, 0
            while done < size:
                for step in (-1, 1, -columns, columns):
                    other = hole[done] + step
                    walls += pixels[other] == 1
                    gaps += pixels[other] == 0
                    if pixels[other] == ENCLOSED:
                        hole[size], pixels[other] = other, VISITED
                        size += 1
                done += 1
            for at in range(size):
                pixels[hole[at]] = gaps <= GAP_SHARE * (walls + gaps)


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


@kernel
def sample_mask(mask: np.ndarray, mapping: np.ndarray, sampled: np.ndarray) -> None:
    """Fill `sampled` from the interpolated mask; the affine `mapping` takes its indices to those of the mask."""
    for k in range(sampled.shape[0]):
        for j in range(sampled.shape[1]):
            z = mapping[0, 0] * k + mapping[0, 1] * j + mapping[0, 3]
            y = mapping[1, 0] * k + mapping[1, 1] * j + mapping[1, 3]
            x = mapping[2, 0] * k + mapping[2, 1] * j + mapping[2, 3]
            for i in range(sampled.shape[2]):
                sampled[k, j, i] = _is_inside(mask, z + mapping[0, 2] * i, y + mapping[1, 2] * i, x + mapping[2, 2] * i)


@kernel
def deepen(squares: np.ndarray, voxels: np.ndarray, stride: int) -> None:
    """One axis of the squared distance to the outside, for the inner `voxels` of a flat grid with a margin of zeros.

    Only those voxels are visited, so a slender tree in a large box costs little.
    """
    nearest = np.empty(len(voxels), squares.dtype)
    for index, voxel in enumerate(voxels):
        best, step = squares[voxel], 1
        while step * step < best:
            best = min(best, min(squares[voxel - step * stride], squares[voxel + step * stride]) + step * step)
            step += 1
        nearest[index] = best
    for index, voxel in enumerate(voxels):
        squares[voxel] = nearest[index]


@kernel
def nearest_balls(points: np.ndarray, balls: np.ndarray, nearest: np.ndarray, gaps: np.ndarray) -> None:
    """For `points` (groups, n, 3): which of `balls` (m, 4: centre, radius) has the nearest surface, and how far out.

    The points of a group should lie close together, so that most balls can be ruled out for all of them at once.
    """
    distances = np.empty(len(balls))
    for group in range(len(points)):
        spread = 0.0
        for index in range(points.shape[1]):
            spread = max(spread, _distance(points[group, index], points[group, 0]))
            nearest[group, index], gaps[group, index] = 0, np.inf
        least = np.inf
        for ball in range(len(balls)):
            distances[ball] = _distance(points[group, 0], balls[ball]) - balls[ball, 3]
            least = min(least, distances[ball])
        for ball in range(len(balls)):
            if distances[ball] <= least + 2 * spread:
                for index in range(points.shape[1]):
                    gap = _distance(points[group, index], balls[ball]) - balls[ball, 3]
                    if gap < gaps[group, index]:
                        nearest[group, index], gaps[group, index] = ball, gap


@inline
def _distance(one: np.ndarray, other: np.ndarray) -> float:
    return np.sqrt((one[0] - other[0]) ** 2 + (one[1] - other[1]) ** 2 + (one[2] - other[2]) ** 2)


@kernel
def open_outlines(radii: np.ndarray, fan: np.ndarray, discs: np.ndarray, opened: np.ndarray) -> None:
    """The part of each outline that a disc sweeps as it slides out from the origin along every ray.

    `radii` and `opened` are (sections, rays), `fan` is the rays' (cosine, sine), and `discs` each disc's radius.
    """
    rays = len(fan)
    for section in range(len(radii)):
        disc = discs[section]
        for ray in range(rays):
            opened[section, ray] = 0.0
        for ray in range(rays):
            slide = np.inf
            for turn in range(-rays // 4, rays // 4):
                radius = radii[section, (ray + turn) % rays]
                room = disc**2 - (radius * fan[turn, 1]) ** 2
                if room >= 0:
                    slide = min(slide, max(radius * fan[turn, 0] - np.sqrt(room), 0.0))
            for turn in range(-rays // 2, rays // 2):
                other, room = (ray + turn) % rays, disc**2 - (slide * fan[turn, 1]) ** 2
                if room >= 0:
                    reach = min(slide * fan[turn, 0] + np.sqrt(room), radii[section, other])
                    opened[section, other] = max(opened[section, other], reach)


@kernel
def inscribe_discs(outlines: np.ndarray, fan: np.ndarray, discs: np.ndarray) -> None:
    """The radius of the largest disc near the origin in each of `outlines` (sections, rays, 2), by a compass search."""
    for section in range(len(outlines)):
        x = y = 0.0
        best = first = _clearance(outlines[section], x, y)
        step = best / 4
        while step > first / 200:
            from_x, from_y, before = x, y, best
            for turn in range(len(fan)):
                to_x, to_y = from_x + step * fan[turn, 0], from_y + step * fan[turn, 1]
                clearance = _clearance(outlines[section], to_x, to_y)
                if clearance > best and to_x**2 + to_y**2 < (0.6 * first) ** 2:
                    x, y, best = to_x, to_y, clearance
            if best < before + step / 20:
                step /= 2
        discs[section] = best


@inline
def _clearance(outline: np.ndarray, x: float, y: float) -> float:
    least = 1e30
    for ray in range(len(outline)):
        least = min(least, (outline[ray, 0] - x) ** 2 + (outline[ray, 1] - y) ** 2)
    return np.sqrt(least)
