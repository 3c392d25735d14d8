"""Piecewise-affine warps on a tetrahedral mesh, both ways, and trilinear sampling. All reals are float32."""

import numpy as np

from fastseg.kernels.jit import inline, kernel

ONE, HALF, ZERO = np.float32(1), np.float32(0.5), np.float32(0)
NOWHERE = np.uint32(2**32 - 1)
RUN = 256  # points whose cells are found before any is read


@kernel
def warp_points(nodes: np.ndarray, corners: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each point (n, 3) as the weighted sum of its tetrahedron's four `corners` among the `nodes`."""
    points = np.empty((len(corners), 3), np.float32)
    for i in range(len(corners)):
        x = y = z = ZERO
        for corner in range(4):
            node, weight = np.uint32(corners[i, corner]), weights[i, corner]
            x += weight * nodes[node, 0]
            y += weight * nodes[node, 1]
            z += weight * nodes[node, 2]
        points[i, 0], points[i, 1], points[i, 2] = x, y, z
    return points


@inline
def covers(shape: tuple, x: np.float32, y: np.float32, z: np.float32) -> np.bool_:
    """Whether a point lies in a voxel of an image; false for NaN."""
    ends = np.float32(shape[0]) - HALF, np.float32(shape[1]) - HALF, np.float32(shape[2]) - HALF
    return (x >= -HALF) & (y >= -HALF) & (z >= -HALF) & (x <= ends[0]) & (y <= ends[1]) & (z <= ends[2])


@inline
def _between(position: np.float32, size: int) -> tuple:
    clamped = min(max(position, ZERO), np.float32(size - 1))
    low = min(np.floor(clamped), np.float32(max(size - 2, 0)))
    return np.int32(low), clamped - low


@inline
def _cell(shape: tuple, x: np.float32, y: np.float32, z: np.float32) -> tuple:
    """The flat index of the first of the eight voxels round a covered point, and the point's place among them."""
    (i, u), (j, v), (k, w) = _between(x, shape[0]), _between(y, shape[1]), _between(z, shape[2])
    return np.uint32((i * np.int32(shape[1]) + j) * np.int32(shape[2]) + k), u, v, w


@inline
def _steps(shape: tuple) -> tuple:
    """To the next voxel along each axis of a flat image, if there is one."""
    rows, columns, layers = shape[0], shape[1], shape[2]
    return np.uint64((rows > 1) * columns * layers), np.uint64((columns > 1) * layers), np.uint64(layers > 1)


@inline
def _blend(flat: np.ndarray, steps: tuple, first: np.uint32, u: np.float32, v: np.float32, w: np.float32) -> tuple:
    (i, j, k), at = steps, np.uint64(first)
    a, b, c, d = flat[at], flat[at + j], flat[at + i], flat[at + i + j]
    rise_a, rise_b = flat[at + k] - a, flat[at + j + k] - b
    rise_c, rise_d = flat[at + i + k] - c, flat[at + i + j + k] - d
    a, b, c, d = a + w * rise_a, b + w * rise_b, c + w * rise_c, d + w * rise_d
    near, far = a + v * (b - a), c + v * (d - c)
    rise_near, rise_far = rise_a + v * (rise_b - rise_a), rise_c + v * (rise_d - rise_c)
    return near + u * (far - near), far - near, b - a + u * (d - c - b + a), rise_near + u * (rise_far - rise_near)


@inline
def interpolate(flat: np.ndarray, shape: tuple, x: np.float32, y: np.float32, z: np.float32) -> tuple:
    """The trilinear value of a flat image at a covered point, and its derivative along each axis."""
    first, u, v, w = _cell(shape, x, y, z)
    return _blend(flat, _steps(shape), first, u, v, w)


@kernel
def sample_points(image: np.ndarray, points: np.ndarray, outside: np.float32) -> np.ndarray:
    """Trilinear values at voxel positions (n, 3), and `outside` beyond the image."""
    values, flat, steps = np.empty(len(points), np.float32), image.ravel(), _steps(image.shape)
    firsts, places, xyz = np.empty(RUN, np.uint32), np.empty(3 * RUN, np.float32), points.ravel()
    for start in range(0, len(points), RUN):
        count = min(RUN, len(points) - start)
        for n in range(count):  # on its own, this loop runs on vector instructions
            at = 3 * (start + n)
            x, y, z = xyz[np.uint64(at)], xyz[np.uint64(at + 1)], xyz[np.uint64(at + 2)]
            first, places[n], places[RUN + n], places[2 * RUN + n] = _cell(image.shape, x, y, z)
            firsts[n] = first if covers(image.shape, x, y, z) else NOWHERE
        for n in range(count):
            u, v, w = places[n], places[RUN + n], places[2 * RUN + n]
            values[np.uint64(start + n)] = (
                outside if firsts[n] == NOWHERE else _blend(flat, steps, firsts[n], u, v, w)[0]
            )
    return values


@kernel
def sample_layers(layers: np.ndarray, points: np.ndarray, scale: np.float32) -> np.ndarray:
    """Trilinear values (L, n), times `scale`, of bytes (X, Y, Z, L) at voxel positions (n, 3); zero beyond them."""
    values = np.zeros((layers.shape[3], len(points)), np.float32)
    shape, flat, sums = layers.shape[:3], layers.ravel(), np.empty(layers.shape[3], np.float32)
    across, down, along = _steps(shape)
    for n in range(len(points)):
        if not covers(shape, points[n, 0], points[n, 1], points[n, 2]):
            continue
        first, u, v, w = _cell(shape, points[n, 0], points[n, 1], points[n, 2])
        sums[:] = 0
        for at, share in ((np.int64(first), scale - scale * w), (np.int64(first + along), scale * w)):
            p, q = at * len(sums), (at + np.int64(down)) * len(sums)
            r, s = p + np.int64(across) * len(sums), q + np.int64(across) * len(sums)
            for layer in range(len(sums) if share else 0):
                near = np.float32(flat[np.uint64(p + layer)]) * (ONE - v) + np.float32(flat[np.uint64(q + layer)]) * v
                far = np.float32(flat[np.uint64(r + layer)]) * (ONE - v) + np.float32(flat[np.uint64(s + layer)]) * v
                sums[layer] += share * (near + u * (far - near))
        for layer in range(len(sums)):
            values[layer, n] = sums[layer]
    return values


@inline
def edge(nodes: np.ndarray, start: int, end: int) -> tuple:
    return nodes[end, 0] - nodes[start, 0], nodes[end, 1] - nodes[start, 1], nodes[end, 2] - nodes[start, 2]


@inline
def cross(a: tuple, b: tuple) -> tuple:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inline
def dot(a: tuple, b: tuple) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inline
def _span(nodes: np.ndarray, corners: tuple, axis: int, size: int) -> tuple:
    """The range of voxel indices that four nodes span along an axis."""
    a, b, c, d = nodes[corners[0], axis], nodes[corners[1], axis], nodes[corners[2], axis], nodes[corners[3], axis]
    low, high = min(min(a, b), min(c, d)), max(max(a, b), max(c, d))
    return int(np.ceil(min(max(low, 0), size))), int(np.floor(min(max(high, -1), size - 1))) + 1


@inline
def _narrowed(low: np.float32, high: np.float32, value: np.float32, run: np.float32) -> tuple:
    """The part of a range of k in which a barycentric weight, value + k / run, is not negative."""
    end = (np.float32(-1e-4) - value) * run  # so that no voxel slips between two faces
    return max(low, end if run > 0 else low), min(high, high if run > 0 else end)


@inline
def _run(rise: np.float32) -> np.float32:
    return ONE / (rise if abs(rise) > np.float32(1e-12) else np.float32(1e-12))


@kernel
def unwarp_voxels(
    image: np.ndarray, nodes: np.ndarray, reference: np.ndarray, tetrahedra: np.ndarray, out: np.ndarray
) -> None:
    """Write the image's value into each voxel of `out` that lies in the mesh.

    `nodes` are finite, in voxels of `out`; `reference` are the same nodes in voxels of `image`.
    """
    flat = image.ravel()
    for t in range(len(tetrahedra)):
        corners = a, b, c, d = tetrahedra[t, 0], tetrahedra[t, 1], tetrahedra[t, 2], tetrahedra[t, 3]
        i_low, i_high = _span(nodes, corners, 0, out.shape[0])
        j_low, j_high = _span(nodes, corners, 1, out.shape[1])
        k_low, k_high = _span(nodes, corners, 2, out.shape[2])
        first, second, third = edge(nodes, a, b), edge(nodes, a, c), edge(nodes, a, d)
        row_b, row_c, row_d = cross(second, third), cross(third, first), cross(first, second)
        scale = ONE / dot(first, row_b)
        if k_low >= k_high or not abs(scale) < 1e12:
            continue
        to_b, to_c, to_d = edge(reference, a, b), edge(reference, a, c), edge(reference, a, d)
        rises = row_b[2] * scale, row_c[2] * scale, row_d[2] * scale
        by_x, by_y, by_z = (to_b[0], to_c[0], to_d[0]), (to_b[1], to_c[1], to_d[1]), (to_b[2], to_c[2], to_d[2])
        runs = _run(rises[0]), _run(rises[1]), _run(rises[2]), _run(-(rises[0] + rises[1] + rises[2]))
        for i in range(i_low, i_high):
            for j in range(j_low, j_high):
                offset = np.float32(i) - nodes[a, 0], np.float32(j) - nodes[a, 1], np.float32(k_low) - nodes[a, 2]
                weights = u, v, w = dot(row_b, offset) * scale, dot(row_c, offset) * scale, dot(row_d, offset) * scale
                low, high = _narrowed(ZERO, np.float32(k_high - k_low - 1), u, runs[0])
                low, high = _narrowed(low, high, v, runs[1])
                low, high = _narrowed(low, high, w, runs[2])
                low, high = _narrowed(low, high, ONE - u - v - w, runs[3])
                if not np.ceil(low) <= high:
                    continue
                for k in range(int(np.ceil(low)), int(high) + 1):
                    x = reference[a, 0] + dot(weights, by_x) + np.float32(k) * dot(rises, by_x)
                    y = reference[a, 1] + dot(weights, by_y) + np.float32(k) * dot(rises, by_y)
                    z = reference[a, 2] + dot(weights, by_z) + np.float32(k) * dot(rises, by_z)
                    if covers(image.shape, x, y, z):
                        out[i, j, k_low + k] = interpolate(flat, image.shape, x, y, z)[0]


@inline
def _volume(nodes: np.ndarray, tetrahedra: np.ndarray, t: int) -> float:
    """Six times the signed volume."""
    a = tetrahedra[t, 0]
    return dot(
        edge(nodes, a, tetrahedra[t, 1]), cross(edge(nodes, a, tetrahedra[t, 2]), edge(nodes, a, tetrahedra[t, 3]))
    )


@kernel
def retreat_from_folds(nodes: np.ndarray, moved: np.ndarray, tetrahedra: np.ndarray, least: np.float32) -> None:
    """Pull `moved` back towards `nodes`, in place, wherever a tetrahedron would shrink to below `least`."""
    retreats = np.zeros(len(nodes), np.int64)
    unsettled = True
    while unsettled:
        unsettled = False
        for t in range(len(tetrahedra)):
            volume = _volume(moved, tetrahedra, t)
            if volume < least and volume < _volume(nodes, tetrahedra, t):
                for corner in range(4):
                    node = tetrahedra[t, corner]
                    retreats[node] += 1
                    if retreats[node] <= 6:  # the sixth puts a node back where it was, so the loop ends
                        unsettled = True
                        kept = np.float32(0.7) if retreats[node] < 6 else ZERO
                        for axis in range(3):
                            moved[node, axis] = nodes[node, axis] + kept * (moved[node, axis] - nodes[node, axis])
