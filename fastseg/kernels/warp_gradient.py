"""The gradient of an image match by the nodes of a piecewise-affine warp, and the smooth step that follows it."""

import numpy as np

from fastseg.kernels.jit import kernel
from fastseg.kernels.simd import LANES
from fastseg.kernels.vectors import add, load, multiply, spread, store
from fastseg.kernels.warp import covers, cross, dot, interpolate


@kernel
def match_gradient(
    planes: np.ndarray,
    points: np.ndarray,
    corners: np.ndarray,
    weights: np.ndarray,
    target: np.ndarray,
    out: np.ndarray,
) -> None:
    """Add each node's share of the squared difference between `planes` (p, X, Y, Z) at `points` and `target` (p, n).

    A row of `out` (nodes, LANES) begins with the gradient of half the sum, then the 3 × 3 Gauss-Newton matrix, lumped
    onto the nodes.
    """
    terms, sums = np.zeros(LANES, np.float32), out.ravel()
    for plane in range(len(planes)):
        image, shape = planes[plane].ravel(), planes.shape[1:]
        for i in range(len(points)):
            x, y, z = points[i, 0], points[i, 1], points[i, 2]
            if not covers(shape, x, y, z):
                continue
            value, dx, dy, dz = interpolate(image, shape, x, y, z)
            if dx == 0 and dy == 0 and dz == 0:
                continue
            for row, factor in enumerate((value - target[plane, i], dx, dy, dz)):
                terms[3 * row], terms[3 * row + 1], terms[3 * row + 2] = factor * dx, factor * dy, factor * dz
            for corner in range(4):
                at = corners[i, corner] * LANES
                store(sums, at, add(load(sums, at), multiply(spread(weights[i, corner]), load(terms, 0))))


@kernel
def relax(
    gradient: np.ndarray, curvature: np.ndarray, bent: np.ndarray, links: np.ndarray, stiffness: np.ndarray, sweeps: int
) -> np.ndarray:
    """Gauss-Seidel sweeps towards the step (nodes, 3) that minimises the match plus a membrane on `bent` + step.

    `links` (nodes, 6) are the neighbours, `stiffness` (nodes, 6) that of each link, zero where there is none.
    """
    step = np.zeros((len(gradient), 3))
    for _ in range(sweeps):
        for node in range(len(gradient)):
            x, y, z = -gradient[node, 0], -gradient[node, 1], -gradient[node, 2]
            held = 0.0
            for link in range(6):
                other, pull = links[node, link], stiffness[node, link]
                held += pull
                x += pull * (bent[other, 0] + step[other, 0] - bent[node, 0])
                y += pull * (bent[other, 1] + step[other, 1] - bent[node, 1])
                z += pull * (bent[other, 2] + step[other, 2] - bent[node, 2])
            a = curvature[node, 0, 0] + held, curvature[node, 0, 1], curvature[node, 0, 2]
            b = curvature[node, 1, 0], curvature[node, 1, 1] + held, curvature[node, 1, 2]
            c = curvature[node, 2, 0], curvature[node, 2, 1], curvature[node, 2, 2] + held
            determinant = dot(a, cross(b, c))
            step[node, 0] = dot(cross(b, c), (x, y, z)) / determinant
            step[node, 1] = dot(cross(c, a), (x, y, z)) / determinant
            step[node, 2] = dot(cross(a, b), (x, y, z)) / determinant
    return step
