"""Section 2.1: groupwise registration of two-plane images, coarse to fine, by warps that do not fold."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastseg.aam.mesh import Embedding, Mesh, grid_points
from fastseg.aam.scan import WINDOW_STEPS, Tone, locally_normalised
from fastseg.aam.training.training_set import Subject
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume, transform
from fastseg.geometry.procrustes import fit_similarity
from fastseg.geometry.resampling import shares_on, smooth
from fastseg.kernels.warp_gradient import match_gradient, relax

LABEL_WEIGHT = 4.0  # a label's edge against the grey plane's unit deviation
CELL_STEPS = 3.5  # the side of the finest cells


class Stage(NamedTuple):
    cell_factor: int  # 0 for an affine warp
    blur: float  # in sample steps
    stride: int
    rounds: int  # of rebuilding the mean
    iterations: int


STAGES = (Stage(0, 2.5, 3, 3, 5), Stage(4, 1.6, 2, 2, 4), Stage(2, 1.0, 2, 2, 4), Stage(1, 0.5, 1, 2, 4))


class Registration(NamedTuple):
    mesh: Mesh
    nodes: np.ndarray  # (subjects, nodes, 3): the control points in each scan


def align_centroids(subjects: Sequence[Subject]) -> list[np.ndarray]:
    """For each subject, the shift from a reference in which the structures' centroids average zero."""
    missing = np.full(3, np.nan)
    centres = np.array([[missing if p is None else p.mean(axis=0) for p in subject.points] for subject in subjects])
    layout = np.zeros(centres.shape[1:])
    for _ in range(10):  # one round would do if every case had every structure
        shifts = np.nanmean(centres - layout, axis=1)
        layout = np.nanmean(centres - shifts[:, None], axis=0)
        layout -= layout.mean(axis=0)
    return [np.vstack([np.column_stack([np.eye(3), shift]), [0, 0, 0, 1]]) for shift in shifts]


def enclosing_mesh(
    subjects: Sequence[Subject], structures: Sequence[int], affines: Sequence[np.ndarray], margin: float, step: float
) -> Mesh:
    """A mesh round where the structures usually lie in the reference; `affines` take the reference to each scan."""
    lows, highs = [], []
    for k in structures:
        clouds = [
            transform(np.linalg.inv(affine), points)
            for subject, affine in zip(subjects, affines, strict=True)
            if (points := subject.points[k]) is not None
        ]
        lows.append(np.median([cloud.min(axis=0) for cloud in clouds], axis=0))
        highs.append(np.median([cloud.max(axis=0) for cloud in clouds], axis=0))
    low, high = np.min(lows, axis=0) - margin, np.max(highs, axis=0) + margin
    return Mesh(low, high, 4 * np.clip(np.rint((high - low) / (4 * CELL_STEPS * step)), 1, 16).astype(np.int32))


def _two_planes(
    subject: Subject, affine: np.ndarray, structures: Sequence[int], mesh: Mesh, spacing: np.ndarray, tone: Tone
) -> tuple[Volume, np.ndarray]:
    """The grey plane, and the label plane on the same grid."""
    step = float(np.cbrt(spacing.prod()))
    scan = subject.scan
    region = scan.region(scan.volume.grid.box_around(transform(affine, mesh.nodes), 4 * step), spacing)
    labels = np.zeros(region.shape, np.float32)
    for k in structures:
        if (mask := subject.masks[k]) is not None:
            labels += shares_on(mask, region)
    return locally_normalised(region, tone, WINDOW_STEPS * step), LABEL_WEIGHT * np.minimum(labels, 1)


class _Matcher:
    """Moves one subject's nodes towards the group's mean, at one stage."""

    def __init__(self, mesh: Mesh, stage: Stage, spacing: np.ndarray, stiffness: float) -> None:
        self.mesh, self.stage = mesh, stage
        self.grid = mesh.grid_at(spacing * stage.stride)
        self.samples: Embedding = mesh.embed(grid_points(self.grid))
        index = np.indices(tuple(mesh.cells + 1)).reshape(3, -1).T
        present = np.hstack([index > 0, index < mesh.cells])
        self.links = np.arange(len(index))[:, None] + present * np.append(-mesh.strides, mesh.strides)
        per_cell = np.prod(self.grid.shape) / mesh.cells.prod()
        self.stiffness = present * np.tile(stiffness * per_cell / mesh.cell_mm**2, 2)

    def improve(self, planes: np.ndarray, affine: np.ndarray, target: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        to_voxels = np.linalg.inv(affine)
        for _ in range(self.stage.iterations):
            sums = np.zeros((len(nodes), 4, 3), np.float32)
            points = self.samples.warp(transform(to_voxels, nodes))
            match_gradient(planes, points, *self.samples, target, sums.reshape(-1, 12))
            linear = to_voxels[:3, :3]
            gradient = sums[:, 0] @ linear
            curvature = (sums[:, 1:].reshape(-1, 9) @ np.kron(linear, linear)).reshape(-1, 3, 3)
            if self.stage.cell_factor:
                bent = nodes - transform(self.mesh.affine_part(nodes), self.mesh.nodes)
                step = relax(gradient, curvature, bent, self.links, self.stiffness, 6)
            else:
                step = self._affine_step(gradient, curvature, nodes)
            nodes = self.mesh.move(nodes, step)
        return nodes

    def _affine_step(self, gradient: np.ndarray, curvature: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """The Gauss-Newton step among affine warps, held back from shearing and stretching."""
        centred = self.mesh.nodes - self.mesh.nodes.mean(axis=0)
        basis = np.column_stack([centred, np.ones(len(nodes))])
        outer = (basis[:, :, None] * basis[:, None]).reshape(-1, 16)
        hessian = (outer.T @ curvature.reshape(-1, 9)).reshape(4, 4, 3, 3).transpose(0, 2, 1, 3).reshape(12, 12)
        pull = 0.5 * np.prod(self.grid.shape)
        linear = self.mesh.affine_part(nodes)[:3, :3]
        left, _, right = np.linalg.svd(linear)
        slope = basis.T @ gradient
        slope[:3] += pull * (linear - left @ right).T
        hessian += np.diag([pull] * 9 + [1e-3 * np.trace(hessian[9:, 9:]) + 1e-9] * 3)
        return -basis @ np.linalg.solve(hessian, slope.ravel()).reshape(4, 3)


def mean_where_known(rows: np.ndarray) -> np.ndarray:
    """The mean over the first axis of what is not NaN; zero where nothing is known."""
    known = ~np.isnan(rows)
    return (np.where(known, rows, 0).sum(axis=0) / np.maximum(known.sum(axis=0), 1)).astype(np.float32)


def _recentred(mesh: Mesh, nodes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """The same correspondence, with the reference moved to the group's mean shape."""
    aligned = [fit_similarity(mesh.nodes, shape).inverse().apply(shape) for shape in nodes]
    reference = 2 * mesh.nodes - np.mean(aligned, axis=0)
    return [mesh.move(shape, mesh.carry(shape, reference) - shape) for shape in nodes]


def _run_stage(
    matcher: _Matcher, images: list[tuple[Volume, np.ndarray]], kinds: list, nodes: list[np.ndarray], blur_mm: float
) -> list[np.ndarray]:
    """`kinds` tell which structures each subject has labelled: only like is matched to like in the label plane."""
    affines = [grey.affine for grey, _ in images]
    stacks = parallel_map(
        lambda pair: np.stack([smooth(plane, blur_mm / pair[0].spacing) for plane in (pair[0].array, pair[1])]), images
    )

    def warped(shapes: list[np.ndarray], i: int) -> list[np.ndarray]:
        return [matcher.samples.sample(Volume(plane, affines[i]), shapes[i]) for plane in stacks[i]]

    def improve(shapes: list[np.ndarray], targets: dict, i: int) -> np.ndarray:
        target = targets[kinds[i]]
        return matcher.improve(stacks[i][: len(target)], affines[i], target, shapes[i])

    for _ in range(matcher.stage.rounds):
        textures = np.array(parallel_map(partial(warped, nodes), range(len(nodes))))
        grey = mean_where_known(textures[:, 0])
        targets = {}
        for kind in set(kinds):
            alike = np.array([other == kind for other in kinds])
            targets[kind] = np.stack([grey, mean_where_known(textures[alike, 1])]) if alike.sum() > 2 else grey[None]
        nodes = _recentred(matcher.mesh, parallel_map(partial(improve, nodes, targets), range(len(nodes))))
    return nodes


def register(
    subjects: Sequence[Subject],
    structures: Sequence[int],
    affines: Sequence[np.ndarray],
    *,
    margin: float,
    spacing: np.ndarray,
    tone: Tone,
    stiffness: float,
) -> Registration:
    """Bring the subjects into correspondence round `structures`, from `affines` that take the reference to each."""
    step = float(np.cbrt(spacing.prod()))
    finest = enclosing_mesh(subjects, structures, affines, margin, step)
    images = parallel_map(
        lambda i: _two_planes(subjects[i], affines[i], structures, finest, spacing, tone), range(len(subjects))
    )
    kinds = [tuple(subject.masks[k] is None for k in structures) for subject in subjects]
    mesh = finest
    nodes = [transform(affine, mesh.nodes) for affine in affines]
    for stage in STAGES:
        before, mesh = mesh, Mesh(finest.low, finest.high, finest.cells // (stage.cell_factor or 2))
        embedding = before.embed(mesh.nodes)
        nodes = [embedding.warp(shape).astype(np.float64) for shape in nodes]
        nodes = _run_stage(_Matcher(mesh, stage, spacing, stiffness), images, kinds, nodes, stage.blur * step)
    return Registration(mesh, np.array(nodes))
