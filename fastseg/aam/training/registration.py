"""Section 2.1: groupwise registration of two-plane images, coarse to fine, by warps that do not fold."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from fastseg.aam.matching import Matcher, Stage
from fastseg.aam.mesh import Mesh
from fastseg.aam.scan import Normalisation, locally_normalised
from fastseg.aam.training.training_set import Subject
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume, transform
from fastseg.geometry.procrustes import fit_similarity
from fastseg.geometry.resampling import add_shares, smooth

# These were chosen on head CT and hippocampus MR.
LABEL_WEIGHT = 4.0  # a label's edge against the grey plane's unit deviation
CELL_STEPS = 3.5  # the side of the finest cells


STAGES = (Stage(0, 2.5, 3, 5), Stage(4, 1.6, 2, 4), Stage(2, 1.0, 2, 4), Stage(1, 0.5, 1, 4))
ROUNDS = 2  # of rebuilding the mean at each stage; the affine one gets one more


class Registration(NamedTuple):
    mesh: Mesh
    nodes: np.ndarray  # (subjects, nodes, 3): the control points in each scan


def enclosing_mesh(
    subjects: Sequence[Subject], structures: Sequence[int], affines: Sequence[np.ndarray], margin: float, cell_mm: float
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
    return Mesh(low, high, 4 * np.clip(np.rint((high - low) / (4 * cell_mm)), 1, 16).astype(np.int32))


def _two_planes(
    subject: Subject,
    affine: np.ndarray,
    structures: Sequence[int],
    mesh: Mesh,
    spacing: np.ndarray,
    normalisation: Normalisation,
) -> tuple[Volume, np.ndarray]:
    """The grey plane, and the label plane on the same grid."""
    step = float(np.cbrt(spacing.prod()))
    scan = subject.scans[0]
    region = scan.region(scan.volume.grid.box_around(transform(affine, mesh.nodes), 4 * step), spacing)
    labels = np.zeros(region.shape, np.float32)
    for k in structures:
        if (mask := subject.masks[k]) is not None:
            add_shares(mask, Volume(labels, region.affine))
    grey = locally_normalised(region, normalisation, normalisation.window_steps * step)
    return grey, LABEL_WEIGHT * np.minimum(labels, 1)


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
    matcher: Matcher, images: list[tuple[Volume, np.ndarray]], kinds: list, nodes: list[np.ndarray], blur_mm: float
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

    for _ in range(ROUNDS + (not matcher.stage.cell_factor)):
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
    normalisation: Normalisation,
    stiffness: float,
    cell_steps: float = CELL_STEPS,
) -> Registration:
    """Bring the subjects into correspondence round `structures`, from `affines` that take the reference to each."""
    step = float(np.cbrt(spacing.prod()))
    finest = enclosing_mesh(subjects, structures, affines, margin, cell_steps * step)
    images = parallel_map(
        lambda i: _two_planes(subjects[i], affines[i], structures, finest, spacing, normalisation), range(len(subjects))
    )
    kinds = [tuple(subject.masks[k] is None for k in structures) for subject in subjects]
    mesh = finest
    nodes = [transform(affine, mesh.nodes) for affine in affines]
    for stage in STAGES:
        before, mesh = mesh, stage.mesh(finest)
        embedding = before.embed(mesh.nodes)
        nodes = [embedding.warp(shape).astype(np.float64) for shape in nodes]
        nodes = _run_stage(Matcher(mesh, stage, spacing, stiffness), images, kinds, nodes, stage.blur * step)
    return Registration(mesh, np.array(nodes))
