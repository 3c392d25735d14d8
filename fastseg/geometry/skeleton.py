"""The rough centre-line tree of a mask: the deepest routes from its widest end to all its other ends.

The constants were set on the analytic tubes of the tests and the synthetic trees of the benchmark.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastseg.core.volume import Grid, bounding_box, neighbour_offsets
from fastseg.geometry.balls import nearest_ball
from fastseg.geometry.curves import arc_length, interpolated, resampled, unit
from fastseg.geometry.routes import Routes, cheapest_routes
from fastseg.geometry.sections import Solid
from fastseg.geometry.tube_ends import End, EndFinder
from fastseg.kernels.sections import deepen

CUBES = 30_000  # the mask is searched in about this many voxels
PIECE_SHARE = 0.05  # a piece smaller than this share of the largest is a speck
CAP_RADII = 2.8  # of the patch at a round tip: how far from it the same cap may reach
MOST_TIPS = 400
GUESSED = 0.1  # the weight of points that are only roughly on the axis


@dataclass(frozen=True, eq=False)
class Limb:
    """A route that runs on through junctions, from the root or from another limb to an end. Lengths are in mm."""

    points: np.ndarray  # (n, 3) in RAS
    radii: np.ndarray  # (n,) of the largest ball that fits there
    weights: np.ndarray  # (n,): how far each point is trusted
    parent: int  # the earlier limb that it starts on, or -1
    mouth: float  # how far along it leaves the earlier limbs
    cuts: tuple[tuple[np.ndarray, np.ndarray], ...]  # of each flat end: a point just within, and the outward normal

    @cached_property
    def calibre(self) -> float:
        """Its radius where it has no sac."""
        return float(np.percentile(self.radii[arc_length(self.points) >= self.mouth], 25))


def find_limbs(solid: Solid) -> list[Limb]:
    """The limbs of each large piece of a mask, parents first."""
    from scipy import ndimage

    crossings = np.count_nonzero(solid.mask[:, :, 1:] != solid.mask[:, :, :-1])
    thickness = 2 * np.count_nonzero(solid.mask) / crossings * solid.grid.spacing[2]
    step = min((solid.volume_mm3 / CUBES) ** (1 / 3), thickness / 8)
    # Specks far apart must not make the grid large.
    step = max(step, solid.grid.spacing.min(), (solid.mask.size * solid.grid.voxel_ml * 1000 / 2e7) ** (1 / 3))
    cubes = solid.in_cubes(step)
    if not cubes.array.any():
        speck = solid.grid.to_patient(np.unravel_index(solid.mask.argmax(), solid.mask.shape))
        cubes.array[
            tuple(np.clip(np.rint(cubes.grid.to_voxels(speck)), 1, np.subtract(cubes.shape, 2)).astype(int))
        ] = 1
    pieces = ndimage.label(cubes.array, np.ones((3, 3, 3)))[0]
    sizes = np.bincount(pieces[cubes.array], minlength=1)
    limbs: list[Limb] = []
    for piece in np.argsort(-sizes, kind="stable")[: min(np.count_nonzero(sizes > PIECE_SHARE * sizes.max()), 20)]:
        inside = pieces == piece
        box = tuple(slice(part.start - 1, part.stop + 1) for part in bounding_box(inside))
        limbs += _piece_limbs(
            EndFinder(_depth(inside[box]), solid.grid.spacing.max() / step), cubes.grid.crop(box), len(limbs)
        )
    return limbs


def _depth(inside: np.ndarray) -> np.ndarray:
    """The distance in voxels to the border of a mask that has a margin; zero outside."""
    voxels = np.flatnonzero(inside)
    squares = np.zeros(inside.size, np.float32)
    squares[voxels] = np.inf
    for stride in (1, inside.shape[2], inside.shape[1] * inside.shape[2]):
        deepen(squares, voxels, stride)
    squares[voxels] = np.sqrt(squares[voxels]) - 0.4
    return squares.reshape(inside.shape)


class _Tree:
    """The voxels of the routes taken so far."""

    def __init__(self, depth: np.ndarray, first: np.ndarray) -> None:
        self.depth, self.voxels = depth, first
        self.limb = np.full(depth.shape, -1, np.int16)
        self.limb[tuple(first.T)] = 0
        self.count = 1

    def add(self, route: np.ndarray) -> None:
        self.voxels = np.vstack([self.voxels, route[1:]])
        self.limb[tuple(route[1:].T)] = self.count
        self.count += 1

    def outside(self, voxels: np.ndarray) -> np.ndarray:
        return nearest_ball(voxels, self.voxels, self.depth[tuple(self.voxels.T)])[1]

    def beyond(self, route: np.ndarray) -> np.ndarray:
        """The part of a route from where it leaves the tree."""
        return route[np.flatnonzero(self.limb[tuple(route.T)] >= 0)[-1] :]

    def mouth(self, route: np.ndarray) -> int:
        """The last point of a route that lies within the tree's balls."""
        return int(np.flatnonzero(self.outside(route) < 0)[-1])


def _piece_limbs(ends: EndFinder, grid: Grid, earlier: int) -> list[Limb]:
    """The limbs of one piece, which follow this number of `earlier` ones."""
    depth, inside = ends.depth, ends.depth > 0
    even, costs = np.full((2, *depth.shape), np.inf, np.float32)
    even[inside], costs[inside] = 1, depth[inside] ** -3

    def candidates(source: np.ndarray) -> list[np.ndarray]:
        """The deepest routes to all that may be an end, with the one through the most vessel first."""
        furthest = _furthest_points(cheapest_routes(even, 1, source), inside)[:MOST_TIPS]
        tips = [tip for tip in ends.cuts if tip != tuple(source)]
        tips += [tip for tip in furthest if not any(cut.holds(tip) for cut in ends.cuts.values())]
        routes = cheapest_routes(costs, 1, source)
        return sorted(map(routes.to, tips or [furthest[0]]), key=lambda path: -_bulk(ends, path))

    paths = _branching(ends, candidates(candidates(np.array(np.unravel_index(depth.argmax(), depth.shape)))[0][-1]))
    tips = [paths[0][0], *(path[-1] for path in paths)]
    if root := _root(ends, grid, paths):
        paths = list(map(cheapest_routes(costs, 1, tips.pop(root)).to, tips)) if len(paths) > 1 else [paths[0][::-1]]

    # The widest route goes first, so that at each junction it is the wider branch that runs straight on.
    limbs: list[Limb] = []
    tree = None
    while paths:
        route = paths.pop(int(np.argmax([_bulk(ends, path) for path in paths])))
        if tree is None:
            tree = _Tree(depth, route)
            limbs.append(_limb(ends, grid, route, -1, 0))
        elif ends.is_branch(route[(mouth := tree.mouth(route)) :][::-1]):
            limbs.append(_limb(ends, grid, route, earlier + int(tree.limb[tuple(route[0])]), mouth))
            tree.add(route)
        paths = [tree.beyond(path) for path in paths]
    return limbs


def _bulk(ends: EndFinder, route: np.ndarray) -> float:
    """How much wide vessel a route runs through. The way from the middle of a sac to its wall hardly counts."""
    along, depths = arc_length(route), ends.depth[tuple(route.T)]
    slopes = np.abs(np.interp(along + 2, along, depths) - np.interp(along - 2, along, depths)) / 4
    cut = ends.cuts.get(tuple(route[-1]))  # the vessel goes on beyond a cut
    return float(np.trapezoid(depths**3 * np.maximum(1 - slopes / 0.75, 0.005), along)) + (
        3 * cut.radius**4 if cut else 0
    )


def _furthest_points(routes: Routes, inside: np.ndarray) -> np.ndarray:
    """The voxels (n, 3) that are further from the source than all their neighbours, furthest first."""
    totals = np.where(inside, routes.totals, -1).ravel()
    voxels = np.flatnonzero(inside)
    for offset in neighbour_offsets(inside.shape):
        voxels = voxels[totals[voxels] >= totals[voxels + offset]]
    return np.column_stack(np.unravel_index(voxels[np.argsort(-totals[voxels], kind="stable")], inside.shape))


def _branching(ends: EndFinder, candidates: list[np.ndarray]) -> list[np.ndarray]:
    """The first of the routes from one tip, and those others that end in a branch of their own."""
    paths = candidates[:1]
    found = [ends.at(paths[0]), ends.at(paths[0][::-1])]
    tree = _Tree(ends.depth, paths[0])
    for path in sorted(candidates[1:], key=len, reverse=True):
        if tree.outside(path[-1:])[0] > 2 and not any(end.holds(path[-1]) for end in found):
            route = tree.beyond(path)
            if ends.is_branch(stub := route[tree.mouth(route) :][::-1]):
                paths.append(path)
                found.append(ends.at(stub))
                tree.add(route)
    return paths


def _root(ends: EndFinder, grid: Grid, paths: list[np.ndarray]) -> int:
    """Which tip is the root: that of a wide branch, with a preference for the superior, anterior or right one."""
    tips = grid.to_patient([paths[0][0], *(path[-1] for path in paths)])
    heights = tips[:, (np.ptp(tips, axis=0) * [1, 1, 2]).argmax()]
    if len(paths) == 1:
        return int(heights.argmax())
    visits = np.zeros(ends.depth.shape, np.int16)
    for path in paths:
        visits[tuple(path.T)] += 1
    branches = [paths[0][visits[tuple(paths[0].T)] == len(paths)]]
    branches += [path[visits[tuple(path.T)] == 1][::-1] for path in paths]
    calibres = np.zeros(len(branches))
    for index, route in enumerate(branches):
        if len(route):
            astray = min(ends.at(route).astray(ends.depth, route), len(route) - 1)
            calibres[index] = np.percentile(ends.depth[tuple(route[astray:].T)], 10)
            calibres[index] *= min(len(route) / (4 * calibres[index]), 1) ** 0.5  # a stubby branch may be all sac
    return int(np.argmax(calibres * 3 ** ((heights - heights.min()) / np.ptp(heights))))


def _limb(ends: EndFinder, grid: Grid, route: np.ndarray, parent: int, mouth: int) -> Limb:
    """A route in RAS mm, with its last stretch at each free end replaced by a straight line."""
    first, last = ends.at(route) if parent < 0 else None, ends.at(route[::-1])
    stop = max(len(route) - last.astray(ends.depth, route[::-1]), 0 if first else mouth + 1)
    core = route[first.astray(ends.depth, route) if first else 0 : stop]
    rows = np.column_stack([core, ends.depth[tuple(core.T)], np.ones(len(core))])
    rows[:mouth, 4] = GUESSED
    rows = _to_the_end(ends, _to_the_end(ends, rows[::-1], first)[::-1] if first else rows, last)
    if arc_length(rows[:, :3])[-1] < 0.5:
        rows[[0, -1], :3] += np.outer([-0.25, 0.25], last.normal)
    flat = [end for end in (first, last) if end and end.flat]
    cuts = tuple((grid.to_patient(end.centre), unit(grid.affine[:3, :3] @ end.normal)) for end in flat)
    points = grid.to_patient(rows[:, :3])
    return Limb(points, rows[:, 3] * grid.spacing[0], rows[:, 4], parent, float(arc_length(points)[mouth]), cuts)


def _to_the_end(ends: EndFinder, rows: np.ndarray, end: End) -> np.ndarray:
    """Continue `rows` (n, 5: position, radius and weight) to an end."""
    face = np.append(end.centre, [end.radius, 1])
    if not len(rows):
        return face[None]
    if not end.flat:
        # Every point of a round cap is as much its end as any other, so the line goes straight on.
        origin, along, face[3] = rows[-1, :3], arc_length(rows[::-1, :3]), rows[-1, 3]
        course = unit(origin - interpolated([1.5 * face[3] + 2], along, rows[::-1, :3]))
        ahead = origin + course * ends.reach(origin, course, 2 * float(np.linalg.norm(end.centre - origin)))
        if along[-1] > face[3] / 2 and np.linalg.norm(ahead - end.centre) < CAP_RADII * end.radius:
            face[:3] = ahead
    bridge = resampled(np.stack([rows[-1], face]), int(np.linalg.norm(face - rows[-1])) + 2)[1:]
    bridge[:, 4] = 1 if end.flat else GUESSED
    return np.vstack([rows, bridge])
