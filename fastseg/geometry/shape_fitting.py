"""Laying a model's mean surfaces onto any masks, so that every case has the same vertices.

All structures together give the pose. Each surface is then bent along its modes, then freely with less and less
stiffness, and at last put onto its mask. The constants were set on the training cases of `heart` and `headneck`.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fastseg.core.segmentation import Segment
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Grid
from fastseg.geometry.curves import unit
from fastseg.geometry.procrustes import Similarity
from fastseg.geometry.shape_space import Shape, ShapeSpace
from fastseg.geometry.tube_shape import tube_shape
from fastseg.kernels.matching import mutual_nearest
from fastseg.kernels.sections import sample_mask

POSE_POINTS, POSE_ROUNDS, POSE_STRUCTURES = 240, 6, 8
MODE_ROUNDS = 6
STIFFNESS = (300.0, 60.0, 12.0, 2.5, 0.5, 0.1)
ROUNDS = 2  # at each stiffness
NORMAL_SIZES = 0.2  # normals at right angles are as unlike as points this share of the structure's size apart


@dataclass(frozen=True, eq=False)
class _Surface:
    """Points (n, 3) with their outward unit normals."""

    points: np.ndarray
    normals: np.ndarray

    def thinned(self, count: int) -> _Surface:
        kept = np.random.default_rng(0).permutation(len(self.points))[:count]
        return _Surface(self.points[kept], self.normals[kept])

    def moved(self, motion: Similarity) -> _Surface:
        return _Surface(motion.apply(self.points), unit(self.normals @ motion.matrix.T))

    def nearest(self, other: _Surface, normal_mm: float) -> tuple[np.ndarray, np.ndarray]:
        """For each point the most like it of the other's, and the reverse. Normals keep a thin wall's sides apart."""
        first, second = (np.hstack([one.points, normal_mm * one.normals], dtype=np.float32) for one in (self, other))
        forward, backward = np.zeros(len(first), np.int32), np.zeros(len(second), np.int32)
        mutual_nearest(first, np.ascontiguousarray(second.T), forward, backward)
        return forward, backward


def fit_shapes(spaces: Mapping[str, ShapeSpace], segments: Mapping[str, Segment], grid: Grid) -> dict[str, Shape]:
    """The shape of each mask that is not empty.

    Parameters
    ----------
    spaces : mapping from structure name to ShapeSpace
        Of one model.
    segments : mapping from structure name to Segment
        Some or all of those structures, in one scan.
    grid : Grid

    Returns
    -------
    dict of str to Shape
    """
    names = [name for name, segment in segments.items() if segment.inside.size]
    free = [name for name in names if not spaces[name].rings]
    found = parallel_map(lambda name: _mask_surface(segments[name], grid, len(spaces[name].mean)), free)
    targets = dict(zip(free, found, strict=True))
    largest = sorted(free, key=lambda name: -segments[name].voxels)[:POSE_STRUCTURES]
    turn = _pose([spaces[name] for name in largest], [targets[name] for name in largest]) if free else np.eye(3)

    def shape(name: str) -> Shape:
        space = spaces[name]
        if space.rings:
            return tube_shape(space, space.rings, segments[name], grid)
        vertices = _onto_mask(_bent(space, targets[name], turn), targets[name], segments[name], grid)
        return Shape(vertices, space.aligned(vertices), space)

    return dict(zip(names, parallel_map(shape, names), strict=True))


def _mask_surface(segment: Segment, grid: Grid, vertices: int) -> _Surface:
    """The middles of a mask's outer voxel faces, in voxels of about the size that gives a few to each vertex."""
    from scipy import ndimage

    box = tuple(slice(part.start - 1, part.stop + 1) for part in segment.box)
    mask, crop = segment.within(box).T.view(np.uint8), grid.crop(box)
    area = 6 * np.count_nonzero(mask[:, :, 1:] > mask[:, :, :-1]) * grid.spacing[1:].prod()
    step = np.clip(np.sqrt(area / (3 * vertices)), grid.spacing.min() / 2, None)
    for strides in (step / grid.spacing[::-1], np.ones(3)):  # specks may slip through the coarser lattice
        mapping = np.diag([*strides, 1])
        sampled = np.empty(np.ceil(mask.shape / strides).astype(int) + 1, np.uint8)
        sample_mask(mask, mapping, sampled)
        if sampled.any():
            break
    # The surface of a cavity or of a speck is none of the model's.
    pieces = ndimage.label(sampled, np.ones((3, 3, 3)))[0]
    sizes = np.bincount(pieces[pieces > 0])
    around = ndimage.label(np.pad((sizes <= 0.02 * sizes.max())[pieces], 1, constant_values=True))[0]
    inside = around[1:-1, 1:-1, 1:-1] != around[0, 0, 0]
    faces = np.vstack([np.argwhere(np.diff(inside, axis=axis)) + np.eye(3)[axis] / 2 for axis in range(3)])
    smooth = ndimage.gaussian_filter(inside.astype(np.float32), 1, mode="constant", truncate=2)
    slopes = np.column_stack([ndimage.map_coordinates(slope, faces.T, order=1) for slope in np.gradient(smooth)])
    affine = crop.affine[:, [2, 1, 0, 3]] @ mapping
    return _Surface(faces @ affine[:3, :3].T + affine[:3, 3], unit(-slopes @ np.linalg.inv(affine[:3, :3])))


def _centred(means: np.ndarray, points: np.ndarray, turn: np.ndarray) -> Similarity:
    """The motion that turns `means` and gives them the middle and the spread of `points`."""
    matrix = turn * np.sqrt(points.var(axis=0).sum() / means.var(axis=0).sum())
    return Similarity(matrix, points.mean(axis=0) - matrix @ means.mean(axis=0))


class _Assembly:
    """All structures of the model, and of the scan, as about `total` points each way."""

    def __init__(self, spaces: Sequence[ShapeSpace], targets: Sequence[_Surface], total: int) -> None:
        means = [_Surface(space.mean, space.normals(space.mean)) for space in spaces]
        count = min(max(total // len(spaces), 50), *(len(one.points) for one in (*means, *targets)))
        self.own, self.target = (
            _Surface(np.vstack([one.points for one in side]), np.vstack([one.normals for one in side]))
            for side in ([one.thinned(count) for one in surfaces] for surfaces in (means, targets))
        )
        self.size = np.sqrt(self.target.points.var(axis=0).sum())
        self.own = _Surface(self.own.points - self.own.points.mean(axis=0), self.own.normals)
        self.own = self.own.moved(
            Similarity(np.eye(3) * self.size / np.sqrt(self.own.points.var(axis=0).sum()), np.zeros(3))
        )
        # Each structure is set far from the others along the normals' axes, so that it matches only itself.
        self.apart = np.repeat(np.arange(len(spaces)), count)[:, None] * 100.0
        self.target = _Surface(self.target.points - self.target.points.mean(axis=0), self.target.normals + self.apart)

    def search(self, turn: np.ndarray, rounds: int) -> tuple[float, np.ndarray]:
        """A better rotation (3, 3), by closest points along the normals, and its cost."""
        from scipy.spatial.transform import Rotation

        for _ in range(rounds):
            points, normals = self.own.points @ turn.T, self.own.normals @ turn.T
            forward, backward = _Surface(points, normals + self.apart).nearest(self.target, NORMAL_SIZES * self.size)
            points, normals = np.vstack([points, points[backward]]), np.vstack([normals, normals[backward]])
            gaps = np.vstack([self.target.points[forward], self.target.points]) - points
            levers = np.cross(points, normals)
            damping = len(points) * (0.05 * self.size) ** 2 * np.eye(3)
            step = np.linalg.solve(levers.T @ levers + damping, levers.T @ (gaps * normals).sum(axis=1))
            turn = Rotation.from_rotvec(step).as_matrix() @ turn
        # A shape that looks alike both ways round is taken to lie as in training.
        return float((gaps**2).mean() * (1 + (3 - np.trace(turn)) / 6)), turn


def _pose(spaces: Sequence[ShapeSpace], targets: Sequence[_Surface]) -> np.ndarray:
    """The rotation (3, 3) from the model to the scan: the best of searches from all sides."""
    from scipy.spatial.transform import Rotation

    coarse, fine = _Assembly(spaces, targets, POSE_POINTS), _Assembly(spaces, targets, 4 * POSE_POINTS)
    tried = sorted((coarse.search(turn, 3) for turn in Rotation.create_group("I").as_matrix()), key=lambda one: one[0])
    starts = [np.eye(3), *(turn for _, turn in tried[:4])]
    return min((fine.search(turn, POSE_ROUNDS) for turn in starts), key=lambda one: one[0])[1]


def _bent(space: ShapeSpace, target: _Surface, turn: np.ndarray) -> _Surface:
    """The mean surface, bent onto the target."""
    pose = _centred(space.mean, target.points, turn)
    target, count = target.moved(pose.inverse()), len(space.mean)
    centred = space.mean - space.mean.mean(axis=0)
    size = np.sqrt(centred.var(axis=0).sum())

    def goals(vertices: np.ndarray, normals: np.ndarray, some: _Surface, normal_mm: float) -> np.ndarray:
        """Where each vertex is drawn: to its nearest point, and by the points whose nearest vertex it is."""
        forward, backward = _Surface(vertices, normals).nearest(some, normal_mm)
        pulls = np.column_stack([np.bincount(backward, column, count) for column in some.points.T])
        weight = count / len(backward)
        wanted = (some.points[forward] + weight * pulls) / (1 + weight * np.bincount(backward, minlength=count))[
            :, None
        ]
        # Along the surface, the nearest point says little.
        across = ((wanted - vertices) * normals).sum(axis=1, keepdims=True) * normals
        return (wanted + vertices + across) / 2

    # Besides its modes, a shape may be stretched, sheared and moved by about a tenth of its size.
    affine = 0.1 * np.einsum("nj,ik->ijnk", np.column_stack([centred, np.full(count, size)]), np.eye(3))
    basis = np.vstack([affine.reshape(12, -1), np.sqrt(space.variances)[:, None] * space.modes.reshape(-1, 3 * count)])
    vertices, few, more = space.mean, target.thinned(count // 2), target.thinned(count)
    basis, prior = basis.reshape(-1, count, 3), count * (0.01 * size) ** 2 * np.eye(len(basis))
    for _ in range(MODE_ROUNDS):
        # Only distances along the normals count, so that the surface slides freely into place.
        normals = space.normals(vertices)
        outwards = np.einsum("knd,nd->kn", basis, normals)
        wanted = np.einsum("nd,nd->n", goals(vertices, normals, few, NORMAL_SIZES * size) - space.mean, normals)
        vertices = space.mean + np.tensordot(
            np.linalg.solve(outwards @ outwards.T + prior, outwards @ wanted), basis, 1
        )
    for level, smoothed in enumerate(_smoothers(space)):
        for _ in range(ROUNDS):
            normal_mm = NORMAL_SIZES * size * (1 - level / 8)
            wanted = goals(vertices, space.normals(vertices), more if level > 2 else few, normal_mm)
            vertices = vertices + smoothed(wanted - vertices)
    return _Surface(vertices, space.normals(vertices)).moved(pose)


@lru_cache(maxsize=256)
def _smoothers(space: ShapeSpace) -> list[Callable[[np.ndarray], np.ndarray]]:
    """For each stiffness, the smoothest displacement (n, 3) over the mesh that is near a wanted one."""
    from scipy import sparse
    from scipy.sparse.csgraph import laplacian
    from scipy.sparse.linalg import splu

    count, edges = len(space.mean), (space.faces.ravel(), np.roll(space.faces, 1, axis=1).ravel())
    stretch = laplacian(sparse.csc_array((np.ones(len(edges[0])), edges), (count, count))) * (count / 3000)
    matrices = (sparse.csc_array(sparse.identity(count) + stiffness * stretch) for stiffness in STIFFNESS)
    return [splu(matrix, permc_spec="MMD_AT_PLUS_A").solve for matrix in matrices]


def _onto_mask(surface: _Surface, target: _Surface, segment: Segment, grid: Grid) -> np.ndarray:
    """Each vertex moved along its normal to where the interpolated mask is one half, or else to the nearest point."""
    from scipy import ndimage

    gaps = np.linalg.norm(surface.points - (nearest := target.points[surface.nearest(target, 0)[0]]), axis=1)
    steps = np.linspace(-1, 1, 17) * (1.5 * gaps + grid.spacing.max() / 2)[:, None]
    lines = grid.crop(segment.box).to_voxels(surface.points[:, None] + steps[..., None] * surface.normals[:, None])
    values = ndimage.map_coordinates(segment.inside, lines.T, np.float32, order=1, mode="grid-constant").T - 0.5
    leaving = (values[:, :-1] >= 0) & (values[:, 1:] < 0)
    shares = values[:, :-1] / np.where(leaving, -np.diff(values), 1)
    crossings = np.where(leaving, steps[:, :-1] + shares * np.diff(steps), np.inf)
    moves = np.take_along_axis(crossings, np.abs(crossings).argmin(axis=1)[:, None], 1)
    return np.where(np.isfinite(moves), surface.points + np.nan_to_num(moves, posinf=0) * surface.normals, nearest)
