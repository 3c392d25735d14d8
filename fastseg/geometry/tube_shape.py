"""A tube's surface as rings at even steps from one end to the other."""

from __future__ import annotations

import numpy as np

from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid
from fastseg.geometry.centre_line import centre_lines
from fastseg.geometry.curves import frames, interpolated, unit
from fastseg.geometry.procrustes import fit_similarity
from fastseg.geometry.sections import Solid, tube_axis
from fastseg.geometry.shape_space import Rings, Shape, ShapeSpace
from fastseg.geometry.skeleton import find_limbs


def ring_vertices(outlines: np.ndarray, length: float) -> np.ndarray:
    """The vertices (n, 3) of a straight tube, from its `outlines` (sections, points, 2)."""
    heights = np.broadcast_to(np.linspace(0, length, len(outlines))[:, None], outlines.shape[:2])
    rings = np.dstack([outlines, heights])
    return np.vstack([*rings, rings[[0, -1]].mean(axis=1)])


def ring_faces(rings: Rings) -> np.ndarray:
    """Outward triangles (m, 3) over anticlockwise rings and their two ends."""
    here = np.arange(rings.sections * rings.points).reshape(rings.sections, -1)
    beside, first = np.roll(here, -1, axis=1), np.full(rings.points, here.size)
    sides = [(here[:-1], beside[:-1], beside[1:]), (here[:-1], beside[1:], here[1:])]
    ends = [(first, beside[0], here[0]), (first + 1, here[-1], beside[-1])]
    return np.vstack([np.stack(corners, axis=-1).reshape(-1, 3) for corners in (*sides, *ends)])


def tube_shape(space: ShapeSpace, rings: Rings, segment: Segment, grid: Grid) -> Shape:
    """The rings of a mask's main tube. Each vertex lies in the same direction from its ring's middle as the mean's."""
    solid = Solid.of(segment, grid, tube_axis(segment, grid))
    line = centre_lines(solid, find_limbs(solid))[0]
    way = 1 if (line.points[-1] - line.points[0]) @ rings.direction >= 0 else -1
    points, tangents = line.points[::way], way * line.tangents[::way]
    if rings.straightened:
        steps = np.linspace(0.5, len(points) - 1.5, rings.sections)
        normals = unit(interpolated(steps, np.arange(len(points)), tangents))
        origins = interpolated(steps, np.arange(len(points)), points)
    else:
        normal = solid.slice_normal * (1 if (points[-1] - points[0]) @ solid.slice_normal >= 0 else -1)
        heights = np.maximum.accumulate(points @ normal)
        inset = min(solid.grid.spacing[0] / 4, np.ptp(heights) / 4)
        origins = interpolated(np.linspace(heights[0] + inset, heights[-1] - inset, rings.sections), heights, points)
        normals = np.broadcast_to(normal, origins.shape)
    for _ in range(2):
        centroids = solid.cut(origins, normals, rings.points).centroids()
        origins = np.where(solid.holds(centroids)[:, None], centroids, origins)

    # In the first ring, y points forwards, or upwards in a tube that runs forwards itself.
    planes = frames(normals, np.cross(np.eye(3)[1 if abs(normals[0, 1]) < 0.9 else 2], normals[0]))
    mean = space.mean[:-2, :2].reshape(rings.sections, rings.points, 2)
    fans = unit(mean - mean.mean(axis=1, keepdims=True))
    outlines = fans * solid.reach(origins, fans @ planes)[..., None]
    outwards = np.stack([-normals[0], normals[-1]])
    ends = origins[[0, -1]] + outwards * solid.reach(origins[[0, -1]], outwards[:, None])
    vertices = np.vstack([*(origins[:, None] + outlines @ planes), ends])

    flat = (outlines if rings.straightened else outlines + (origins @ planes[0].T)[:, None]).reshape(-1, 2)
    flat = fit_similarity(mean.reshape(-1, 2), flat).inverse().apply(flat) if outlines.any() else mean
    return Shape(vertices, ring_vertices(flat.reshape(mean.shape), space.mean[-1, 2]), space)
