"""The ends of a tube: faces where it was cut, and round caps. Lengths are in voxels of a cubic grid.

The deepest route to a flat end runs into its rim, and sections across that last stretch would be far too wide.
The constants were set on the analytic tubes of the tests and the synthetic trees of the benchmark.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.geometry.balls import nearest_ball
from fastseg.geometry.curves import arc_length, frames, unit
from fastseg.geometry.sections import circle

END_RADII = 4  # the length of a face that is cut at 60°
BALL_RADII = 1.6  # the rim of a flat end is √2 radii from the last ball that fits
SLAB_RADII = 0.15
FLAT_GROWTH = 1.35  # a little further in, a flat end is as wide, and a round one at least √2 times as wide
BRANCH_RADII = 1.6  # of length: a ball on the wall is a sac, and stands out by less


def _directions(count: int) -> np.ndarray:
    """Unit vectors spread evenly over the sphere, and the six axes."""
    heights, turns = np.linspace(-1, 1, count), np.arange(count) * np.pi * (3 - np.sqrt(5))
    rings = np.sqrt(1 - heights**2)
    return np.vstack([np.eye(3), -np.eye(3), np.column_stack([rings * np.cos(turns), rings * np.sin(turns), heights])])


_DIRECTIONS = _directions(1000).astype(np.float32)


@dataclass(frozen=True, eq=False)
class End:
    centre: np.ndarray
    normal: np.ndarray  # outwards
    radius: float  # half of the face's smaller width
    extent: float  # from its centre to its furthest point
    flat: bool

    def holds(self, voxel: np.ndarray) -> bool:
        return bool(np.linalg.norm(voxel - self.centre) < self.extent + 1.5)

    def astray(self, depth: np.ndarray, route: np.ndarray) -> int:
        """How many points of a route from this end are off the tube's axis."""
        along, depths = _last_stretch(depth, route)
        # A point whose ball touches the face is held there by the face, and not by the walls alone.
        clear = (self.centre - route[: len(along)]) @ self.normal > 1.1 * depths
        clear &= along > (self.radius if self.flat else 1.4 * np.minimum(2 * depths + 2, depths.max()) + 1)
        return int(np.append(clear, True).argmax())


class EndFinder:
    """Finds the ends of one piece of a mask, given each voxel's `depth` in it and the height of its `staircase`."""

    def __init__(self, depth: np.ndarray, staircase: float) -> None:
        self.depth, self.staircase = depth, staircase
        self.cuts = self._cuts(1, -1) | self._cuts(len(depth) - 2, 1)  # by the voxel in the middle of each
        self._caps: dict[tuple[int, ...], End] = {}

    def _cuts(self, layer: int, side: int) -> dict[tuple[int, ...], End]:
        """The faces in the first or last slice, where most masks are cut off."""
        from scipy import ndimage

        normal, cuts = np.array([side, 0.0, 0.0]), {}
        patches, count = ndimage.label(self.depth[layer])
        for patch in range(1, min(count, 20) + 1):
            face = np.insert(np.argwhere(patches == patch), 0, layer, axis=1)
            centre, radius = face.mean(axis=0), _half_width(face, normal)
            distances = np.linalg.norm(face - centre, axis=1)
            inner = np.clip(layer - side * np.ceil(max(self.staircase, radius / 4)), 1, len(self.depth) - 2)
            pieces = ndimage.label(self.depth[int(inner)])[0]
            behind = np.argwhere(pieces == np.bincount(pieces[patches == patch], minlength=2)[1:].argmax() + 1)
            wider = _half_width(np.insert(behind, 0, layer, axis=1), normal) if len(behind) else np.inf
            if wider < FLAT_GROWTH * radius and radius > 2 and distances.max() < 2.5 * radius:
                cuts[tuple(face[distances.argmin()])] = End(centre, normal, radius, distances.max(), True)
        return cuts

    def at(self, route: np.ndarray) -> End:
        """The end at the first voxel of `route` (n, 3)."""
        tip = tuple(route[0])
        if tip not in self.cuts and tip not in self._caps:
            self._caps[tip] = self._cap(route)
        return self.cuts.get(tip) or self._caps[tip]

    def _cap(self, route: np.ndarray) -> End:
        """An end that may face any way."""
        from scipy import ndimage

        depths = _last_stretch(self.depth, route)[1]
        centres, radii = route[: len(depths) : 2], BALL_RADII * depths[::2] + 2
        low = np.maximum((centres - radii[:, None]).min(axis=0), 0).astype(int)
        high = (centres + radii[:, None]).max(axis=0).astype(int) + 1
        voxels = np.argwhere(self.depth[tuple(map(slice, low, high))]) + low
        voxels = voxels[nearest_ball(voxels, centres, radii)[1] < 0]
        offsets, thickness = voxels - route[0], max(SLAB_RADII * depths.max(), self.staircase, 1.2)
        outwards = unit(route[0] - route[len(depths) - 1])
        normal = _widest_slab(offsets[self.depth[tuple(voxels.T)] < 1], outwards, thickness)
        heights = offsets @ normal

        def slab(thick: float) -> np.ndarray:
            """The piece of the outermost slab that lies at the tip: another branch may end in the same plane."""
            held = voxels[heights > heights.max() - thick]
            mask, places = np.zeros(np.ptp(held, axis=0) + 1, bool), tuple((held - held.min(axis=0)).T)
            mask[places] = True
            pieces = ndimage.label(mask, np.ones((3, 3, 3)))[0][places]
            return held[pieces == pieces[np.linalg.norm(held - route[0], axis=1).argmin()]]

        face, thicker = slab(thickness), slab(2.7 * thickness)
        centre, radius = face.mean(axis=0), _half_width(face, normal)
        extent = min(float(np.linalg.norm(thicker - centre, axis=1).max()), 2.5 * radius)
        return End(centre, normal, radius, extent, _half_width(thicker, normal) < FLAT_GROWTH * radius)

    def is_branch(self, stub: np.ndarray) -> bool:
        """Whether a route from a tip back to the tree runs in a branch: not in a sac, nor in a fold of the wall."""
        lengths, depths = np.linalg.norm(stub - stub[0], axis=1), self.depth[tuple(stub.T)]
        if tuple(stub[0]) in self.cuts and lengths.max() > 3:
            return True
        if lengths.max() < depths.max() + 2:
            return False
        radii = np.maximum(np.maximum.accumulate(depths), depths.max() / 2)
        for at in np.flatnonzero(lengths > BRANCH_RADII * radii + 1.5)[::2]:
            course = stub[min(at + 2, len(stub) - 1)] - stub[max(at - int(depths[at]) - 2, 0)]
            if self._is_enclosed(stub[at], unit(course), 1.8 * depths[at] + 1.5):
                return True
        # However short, a stub that was cut off is no sac.
        end = self.at(stub)
        inwards = unit(stub[-1] - end.centre)
        within = end.centre + 0.7 * end.radius * inwards
        return end.flat and end.radius > 2 and self._is_enclosed(within, inwards, 1.5 * end.radius + 1)

    def _is_enclosed(self, origin: np.ndarray, normal: np.ndarray, radius: float) -> bool:
        """Whether the section of the mask in a plane ends within `radius` all round."""
        return bool((self.reach(origin, circle(16) @ frames(normal[None])[0], radius + 1) <= radius).all())

    def reach(self, origin: np.ndarray, directions: np.ndarray, furthest: float) -> np.ndarray:
        """How far each ray runs in the mask, up to `furthest`."""
        steps = np.arange(0, furthest + 0.5, 0.5)
        voxels = np.clip(np.rint(origin + steps[:, None, None] * directions), 0, np.subtract(self.depth.shape, 1))
        outside = self.depth[tuple(np.moveaxis(voxels.astype(int), 2, 0))] == 0
        outside[-1] = True
        return steps[outside.argmax(axis=0)]


def _last_stretch(depth: np.ndarray, route: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distance along a route from its tip, and the depth, for as far as the end may matter."""
    along, depths = arc_length(route), depth[tuple(route.T)]
    so_far = np.maximum(np.maximum.accumulate(depths), np.median(depths) / 2)  # a route may begin along a rim
    stretch = int(np.append(along > END_RADII * so_far + 3, True).argmax())
    return along[:stretch], depths[:stretch]


def _widest_slab(border: np.ndarray, outwards: np.ndarray, thickness: float) -> np.ndarray:
    """The normal of the plane that rests on the `border` points near the origin with the broadest patch."""
    border = border[:: len(border) // 1500 + 1].astype(np.float32)
    heights = _DIRECTIONS @ border.T
    tops = heights.max(axis=1)
    resting = tops <= max(tops.min(), 0) + 1.5 * thickness
    weights = np.maximum(1 - (tops[resting, None] - heights[resting]) / np.float32(1.5 * thickness), 0)
    masses = weights.sum(axis=1, keepdims=True)
    means = weights @ border / masses
    squares = weights @ (border[:, :, None] * border[:, None]).reshape(-1, 9) / masses
    narrower = np.linalg.eigvalsh(squares.reshape(-1, 3, 3) - means[:, :, None] * means[:, None])[:, 1]
    facing = np.clip(_DIRECTIONS[resting] @ outwards, 0.05, 0.7)  # a plane that rests on the side wall is no face
    return _DIRECTIONS[resting][(narrower * masses[:, 0] * facing**2).argmax()].astype(np.float64)


def _half_width(points: np.ndarray, normal: np.ndarray) -> float:
    centred = points - points.mean(axis=0)
    centred -= np.outer(centred @ normal, normal)
    return float(2 * np.sqrt(np.linalg.eigvalsh(centred.T @ centred / len(points))[1] + 1 / 12))
