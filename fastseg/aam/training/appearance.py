"""Section 2.3: shape, texture and combined principal components, and the Jacobian of the search."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fastseg.aam.appearance import Appearance, Level
from fastseg.aam.mesh import Mesh, grid_points
from fastseg.aam.training.registration import Registration, mean_where_known
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.pca import pca
from fastseg.geometry.procrustes import fit_similarity
from fastseg.geometry.resampling import blurred, sample

SHAPE_VARIANCE = 0.99
TEXTURE_VARIANCE = 0.9
SHAPE_WEIGHT = 3.0  # the shape's total variance against the texture's, in the combined model
USUALLY_SEEN = 0.6  # a sample must lie inside this share of the training scans


class Textures(NamedTuple):
    """The training scans' samples at one resolution."""

    blur_mm: float
    points: np.ndarray
    values: np.ndarray  # (subjects, samples)
    gradient: np.ndarray  # (samples, 3): of the mean texture


def sample_textures(
    planes: Sequence[Volume], registration: Registration, region: Volume | None, blur_mm: float, step: float, most: int
) -> Textures:
    """Warp each plane into the reference. Keep at most `most` samples, where `region` is positive."""
    mesh = registration.mesh
    grid = mesh.grid_at(step)
    points = grid_points(grid)
    embedding = mesh.embed(points)
    values = np.array(
        parallel_map(lambda i: embedding.sample(blurred(planes[i], blur_mm), registration.nodes[i]), range(len(planes)))
    )
    mean = mean_where_known(values)
    gradient = np.stack(np.gradient(mean.reshape(grid.shape), *grid.spacing), axis=-1).reshape(-1, 3)
    seen = np.isfinite(values).mean(axis=0)
    wanted = seen >= USUALLY_SEEN * seen.max()
    if region is not None:
        near = wanted & (sample(region.array, region.grid.to_voxels(points), -1) > 0)
        wanted = near if near.sum() > 50 else wanted
    kept = np.sort(np.random.default_rng(0).permutation(np.flatnonzero(wanted))[:most])
    return Textures(blur_mm, points[kept], np.where(np.isnan(values), mean, values)[:, kept], gradient[kept])


def _scores(rows: np.ndarray, variance: float, most: int | None = None) -> np.ndarray:
    """Principal component scores, scaled to a total variance of one."""
    mean, modes, deviations = pca(rows, variance, most)
    return (rows - mean) @ modes.T / (np.linalg.norm(deviations) + 1e-12)


def _level(mesh: Mesh, textures: Textures, rows: np.ndarray, projection: np.ndarray, shape: Appearance) -> Level:
    values = textures.values[rows]
    mean = values.mean(axis=0)
    modes = projection @ (values - mean)
    corners, weights = mesh.embed(textures.points)
    arms = textures.points - shape.centre
    gradient = textures.gradient
    by_shape = sum(
        np.einsum("nd,ndt->nt", gradient * weights[:, [corner]], shape.modes[corners[:, corner]]) for corner in range(4)
    )
    jacobian = np.column_stack([gradient, np.cross(arms, gradient), (arms * gradient).sum(axis=1), by_shape - modes.T])
    return Level(textures.blur_mm, textures.points, mean, modes, np.ascontiguousarray(jacobian, np.float32))


def build_appearance(
    registration: Registration, textures: Sequence[Textures], rows: np.ndarray, most: int
) -> Appearance:
    """The combined model of the subjects in `rows`, with at most `most` parameters."""
    mesh = registration.mesh
    corners, weights = mesh.embed(textures[-1].points)
    # Nodes far from any sample follow the rest, but have no say in the pose or the modes.
    importance = np.bincount(corners.ravel(), weights.ravel(), len(mesh.nodes))
    shapes = np.array([fit_similarity(mesh.nodes, s, importance).inverse().apply(s) for s in registration.nodes[rows]])
    shape_scores = _scores((shapes * np.sqrt(importance)[:, None]).reshape(len(rows), -1), SHAPE_VARIANCE)
    texture_scores = _scores(textures[-1].values[rows], TEXTURE_VARIANCE)
    combined = _scores(np.hstack([np.sqrt(SHAPE_WEIGHT) * shape_scores, texture_scores]), 0.995, most)
    projection = (combined / combined.std(axis=0)).T.astype(np.float32) / len(rows)
    mean = shapes.mean(axis=0)
    modes = np.ascontiguousarray(np.tensordot(shapes - mean, projection, (0, 1)), np.float32)
    shape = Appearance(mesh, mean.astype(np.float32), modes, ())
    levels = tuple(_level(mesh, level, rows, projection, shape) for level in textures)
    return Appearance(mesh, shape.mean, modes, levels)
