"""Between a scan's voxels and a series of planes. Positions are voxel indices."""

import numpy as np

from fastseg.kernels.jit import inline, kernel

ZERO = np.float32(0)


@inline
def _cell(position: np.float32, size: int, stride: int) -> tuple:
    """The flat place of the voxel below a position, the step to the next, and the share of that one."""
    clamped = min(position, np.float32(size - 1)) if position > ZERO else ZERO
    low = np.int32(clamped)
    return low * stride, stride if low < size - 1 else 0, clamped - np.float32(low)


@inline
def _along(values: np.ndarray, at: int, step: int, share: np.float32) -> np.float32:
    first = np.float32(values[np.uint64(at)])
    return first + share * (np.float32(values[np.uint64(at + step)]) - first)


@kernel
def sample_planes(image: np.ndarray, corners: np.ndarray, steps: np.ndarray, taps: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (n, rows, columns) with trilinear values of a C-order image, whose edges repeat outwards.

    Plane k starts at `corners[k]`, and moves by `steps[k, 0]` a column and `steps[k, 1]` a row. Each pixel is the mean
    of `taps[k]` samples, 1 or 4, so that pixels wider than the voxels do not alias.
    """
    values, (depth, height, width) = image.reshape(-1), image.shape
    for index in range(len(out)):
        (x0, y0, z0), (ux, uy, uz), (vx, vy, vz) = corners[index], steps[index, 0], steps[index, 1]
        spread, weight = np.float32(0.5 if taps[index] > 1 else 0), np.float32(1 / taps[index])
        out[index] = 0
        for row in range(out.shape[1]):
            for tap in range(taps[index]):
                v = np.float32(row) + spread * np.float32(tap // 2 - 0.5)
                shift = spread * np.float32(tap % 2 - 0.5)
                for column in range(out.shape[2]):
                    u = np.float32(column) + shift
                    i, di, a = _cell(x0 + u * ux + v * vx, depth, height * width)
                    j, dj, b = _cell(y0 + u * uy + v * vy, height, width)
                    k, dk, c = _cell(z0 + u * uz + v * vz, width, 1)
                    at = i + j + k
                    near, far = _along(values, at, dk, c), _along(values, at + di, dk, c)
                    near += b * (_along(values, at + dj, dk, c) - near)
                    far += b * (_along(values, at + di + dj, dk, c) - far)
                    out[index, row, column] += weight * (near + a * (far - near))


@kernel
def voxels_between(to_planes: np.ndarray, boxes: np.ndarray, reach: np.ndarray, shape: np.ndarray) -> tuple:
    """The voxels between each plane and the next: their flat indices in C order, and (plane, y, x) for each.

    `to_planes` (n, 3, 4) take a voxel to (x, y, height) of each plane. Only `boxes` (n - 1, 2, 3) are searched, and
    only within `reach` (n,) of the planes' origins. Where planes cross, a voxel is listed more than once.
    """
    most = 0
    for low, high in boxes:
        most += (high[0] - low[0]) * (high[1] - low[1]) * (high[2] - low[2])
    indices, places, count = np.empty(most, np.int64), np.empty((most, 3), np.float32), 0
    for index in range(len(boxes)):
        a, b, (low, high) = to_planes[index], to_planes[index + 1], boxes[index]
        for i in range(low[0], high[0]):
            for j in range(low[1], high[1]):
                row_a, row_b = a[2, 0] * i + a[2, 1] * j + a[2, 3], b[2, 0] * i + b[2, 1] * j + b[2, 3]
                for k in range(low[2], high[2]):
                    above, below = row_a + a[2, 2] * k, row_b + b[2, 2] * k
                    if (above >= 0) == (below >= 0):
                        continue
                    t = above / (above - below)
                    x = (1 - t) * (a[0, 0] * i + a[0, 1] * j + a[0, 2] * k + a[0, 3])
                    y = (1 - t) * (a[1, 0] * i + a[1, 1] * j + a[1, 2] * k + a[1, 3])
                    x += t * (b[0, 0] * i + b[0, 1] * j + b[0, 2] * k + b[0, 3])
                    y += t * (b[1, 0] * i + b[1, 1] * j + b[1, 2] * k + b[1, 3])
                    if x * x + y * y < ((1 - t) * reach[index] + t * reach[index + 1]) ** 2:
                        indices[count] = (i * shape[1] + j) * shape[2] + k
                        places[count, 0], places[count, 1], places[count, 2] = index + t, y, x
                        count += 1
    return indices[:count], places[:count]


@inline
def _cross_triangle(a: np.ndarray, b: np.ndarray, c: np.ndarray, turns: np.ndarray) -> None:
    """Count a triangle in each row of `turns` that passes through it, at the first voxel beyond it."""
    area = (b[0] - a[0]) * (c[1] - a[1]) - (b[1] - a[1]) * (c[0] - a[0])
    if area == 0:
        return
    for i in range(max(int(np.ceil(min(a[0], b[0], c[0]))), 0), min(int(max(a[0], b[0], c[0])) + 1, turns.shape[0])):
        first, last = max(int(np.ceil(min(a[1], b[1], c[1]))), 0), min(int(max(a[1], b[1], c[1])) + 1, turns.shape[1])
        for j in range(first, last):
            of_a = ((b[0] - i) * (c[1] - j) - (b[1] - j) * (c[0] - i)) / area
            of_b = ((c[0] - i) * (a[1] - j) - (c[1] - j) * (a[0] - i)) / area
            if of_a >= 0 and of_b >= 0 and of_a + of_b <= 1:
                k = int(np.ceil(c[2] + of_a * (a[2] - c[2]) + of_b * (b[2] - c[2])))
                if k < turns.shape[2]:
                    turns[i, j, max(k, 0)] += 1 if area > 0 else -1


@kernel
def fill_rings(rings: np.ndarray, turns: np.ndarray) -> None:
    """Into `turns` (int8 zeros), how often the surface through `rings` (n, points, 3) winds round each voxel.

    The first and the last ring must each be one repeated point, which closes the surface.
    """
    points = rings.shape[1]
    for index in range(len(rings) - 1):
        for point in range(points):
            following = (point + 1) % points
            _cross_triangle(rings[index, point], rings[index, following], rings[index + 1, following], turns)
            _cross_triangle(rings[index, point], rings[index + 1, following], rings[index + 1, point], turns)
    for i in range(turns.shape[0]):
        for j in range(turns.shape[1]):
            row, total = turns[i, j], 0
            for k in range(len(row)):
                total += row[k]
                row[k] = total
