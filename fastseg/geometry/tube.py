"""Diameters along a tube and its branches, perpendicular to the centre line and in the slices."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid
from fastseg.geometry.centre_line import Line, centre_lines
from fastseg.geometry.curves import arc_length
from fastseg.geometry.sections import Solid, spreads, tube_axis
from fastseg.geometry.skeleton import Limb, find_limbs
from fastseg.geometry.widths import Widths, perpendicular_widths, slice_widths

# What makes a tube. Set on the training masks of abdomen, heart, headneck and mouse, against synthetic aneurysms.
LEAST_RADII = 7  # of length, unless both ends are cut
CUT_CALIBRES = 0.7  # a smaller flat end is only the last slice of a round one
LEAST_COVERAGE = 0.75  # of the volume, that the sections account for
LEAST_ROUNDNESS = 0.65  # a section's area over that of the circle round it: 0.64 for a square
STUBBY_ROUNDNESS = 0.8  # the same, for a short shape that is not cut: a kidney has 0.7
SLENDER = 3.0  # the ratio of a straight tube's two largest spreads, at 2.6 diameters of length
SPARSE = 0.3  # a bent or forked tube fills less than this share of the ellipsoid of its spreads


@dataclass(frozen=True, eq=False)
class Diameters:
    """The largest width of the section at each point of a centre line, and where it peaks.

    Attributes
    ----------
    profile_mm : (n,) array
    counted : (n,) array of bool
        False for a section through a junction. The profile there only bridges the gap.
    largest_mm, along_mm : float
        The largest width that counts, and how far along the centre line it is.
    position : (3,) array
        That point of the centre line, in RAS mm.
    slice_index : int
        Its index along the tube's array axis.
    """

    profile_mm: np.ndarray
    counted: np.ndarray
    largest_mm: float
    along_mm: float
    position: np.ndarray
    slice_index: int


@dataclass(frozen=True, eq=False)
class Branch:
    """A stretch of a tube between two junctions or ends.

    Attributes
    ----------
    parent : int or None
        The index of the branch that it leaves; None for the root of a piece.
    centre_line : (n, 3) array
        In RAS mm, running away from the root.
    along_mm : (n,) array
        The distance along the tree from its root.
    length_mm : float
    perpendicular, in_slice : Diameters
    """

    parent: int | None
    centre_line: np.ndarray
    along_mm: np.ndarray
    length_mm: float
    perpendicular: Diameters
    in_slice: Diameters


@dataclass(frozen=True, eq=False)
class Tube:
    """A tube, which may fork.

    Attributes
    ----------
    axis : int
        The array axis across the slices.
    centre_line : (n, 3) array
        The route from the root to an end through the widest section, in RAS mm. The root is the end of the widest
        branch, or the superior, anterior or right end of a tube that has no fork.
    along_mm : (n,) array
        The distance along that route.
    length_mm : float
        Of the longest route from the root to an end; with several pieces, their sum.
    perpendicular, in_slice : Diameters
        Profiles along that route, and the largest widths of all branches.
    is_tubular : bool
        Whether it is long or cut off at its ends, and its sections are roughly round and hold most of the mask.
    branches : tuple of Branch
        Parents come first.
    ends : (m, 2, 3) array
        For each free end, a point of it and its outward normal.
    """

    axis: int
    centre_line: np.ndarray
    along_mm: np.ndarray
    length_mm: float
    perpendicular: Diameters
    in_slice: Diameters
    is_tubular: bool
    branches: tuple[Branch, ...]
    ends: np.ndarray

    def route(self, branch: int) -> list[Branch]:
        """The branches from the root to the one of this index."""
        return _route(self.branches, branch)


def measure_tube(segment: Segment, grid: Grid, axis: int | None = None) -> Tube:
    """Measure a mask as a tube, whatever its shape.

    Parameters
    ----------
    segment : Segment
        Holes count as part of it, so a wall may be drawn as a ring.
    grid : Grid
    axis : {0, 1, 2}, optional
        The array axis across the slices. The default is the scan's own, unless the tube clearly runs along another.

    Returns
    -------
    Tube

    Raises
    ------
    InputError
        If the mask is empty.
    """
    if not segment.inside.size:
        raise InputError(f"the mask of {segment.name} is empty")
    axis = tube_axis(segment, grid) if axis is None else axis
    solid = Solid.of(segment, grid, axis)
    return _measured(solid, find_limbs(solid), grid, axis)


def find_tube(segment: Segment, grid: Grid, axis: int | None = None, *, short: bool = False) -> Tube | None:
    """As `measure_tube`, but None for a mask that is empty or no slender tube. Most organs are ruled out at once.

    With `short`, a stubby piece of a tube counts too, though some organs then pass for one.
    """
    if not segment.inside.size or not (short or _is_slender(segment, grid)):
        return None
    axis = tube_axis(segment, grid) if axis is None else axis
    solid = Solid.of(segment, grid, axis)
    limbs = find_limbs(solid)
    tube = _measured(solid, limbs, grid, axis) if _may_be_tube(solid, limbs) else None
    return tube if tube and tube.is_tubular and (short or _is_long(limbs[0])) else None


def _is_slender(segment: Segment, grid: Grid) -> bool:
    deviations = np.sqrt(spreads(segment, grid)[0])
    ellipsoid_ml = 4 / 3 * np.pi * (np.sqrt(5) * deviations).prod() / 1000
    return bool(deviations[2] > SLENDER * deviations[1] or segment.voxels * grid.voxel_ml < SPARSE * ellipsoid_ml)


def _is_long(limb: Limb) -> bool:
    return bool(arc_length(limb.points)[-1] > LEAST_RADII * limb.calibre)


def _is_cut(limb: Limb) -> bool:
    return len(limb.cuts) == 2 and bool(limb.radii[[0, -1]].min() > CUT_CALIBRES * limb.calibre)


def _may_be_tube(solid: Solid, limbs: Sequence[Limb]) -> bool:
    """Whether the rough tree is long or cut, and its balls fill nearly half of the mask, as they do in a 2:1 oval."""
    filled = 0.0
    for limb in limbs:
        along = arc_length(limb.points)
        filled += np.trapezoid(np.pi * limb.radii**2 * (along >= limb.mouth), along)
    return (_is_long(limbs[0]) or _is_cut(limbs[0])) and filled > 0.4 * solid.volume_mm3


def _measured(solid: Solid, limbs: Sequence[Limb], grid: Grid, axis: int) -> Tube:
    lines = centre_lines(solid, limbs)
    across = [perpendicular_widths(solid, lines, index) for index in range(len(lines))]
    in_slices = [slice_widths(solid, lines, index) for index in range(len(lines))]

    def diameters(widths: Widths, span: slice, points: np.ndarray, along: np.ndarray) -> Diameters:
        profile, counted = widths.widths[span], widths.counted[span]
        peak = int(np.argmax(profile * counted) if counted.any() else len(profile) - 1)
        index = int(np.rint(grid.to_voxels(points[peak])[axis]))
        return Diameters(profile, counted, float(profile[peak]), float(along[peak]), points[peak], index)

    branches: list[Branch] = []
    homes: list[np.ndarray] = []  # for each line, the branch of each point
    alongs: list[np.ndarray] = []
    lengths: list[float] = []  # for each piece, of its longest route
    for index, line in enumerate(lines):
        parent, along, is_root = None, line.along, line.limb.parent < 0
        to_faces = solid.reach(line.points[[0, -1]], np.stack([-line.tangents[:1], line.tangents[-1:]]))[:, 0]
        to_faces = np.minimum(to_faces, along[1]) * [is_root, 1]
        if not is_root:
            at = _leaves_at(lines[line.limb.parent], line)
            to_mouth = np.linalg.norm(line.points[line.mouth] - lines[line.limb.parent].points[at])
            along = along - along[line.mouth] + alongs[line.limb.parent][at] + to_mouth
            parent = int(homes[line.limb.parent][max(at - 1, 0)])
        stops = _junctions(line, [child for child in lines if child.limb.parent == index], across[index])
        bounds = np.concatenate([[along[0] - to_faces[0]], along[stops[1:-1]], [along[-1] + to_faces[1]]])
        homes.append(len(branches) + np.repeat(np.arange(len(stops) - 1), np.diff(stops)))
        alongs.append(along)
        for span, length in zip(map(slice, stops[:-1], stops[1:]), np.diff(bounds).tolist(), strict=True):
            both = (diameters(widths[index], span, line.points[span], along[span]) for widths in (across, in_slices))
            branches.append(Branch(parent, line.points[span], along[span], length, *both))
            parent = len(branches) - 1
        if is_root:  # a piece's other lines follow its first
            lengths.append(0.0)
            start = bounds[0]
        lengths[-1] = max(lengths[-1], float(bounds[-1] - start))

    widest = int(np.argmax([branch.perpendicular.largest_mm for branch in branches]))
    route = _route(branches, int(next(home[-1] for home in homes if widest in home)))
    points = np.vstack([branch.centre_line for branch in route])
    along = arc_length(points)
    return Tube(
        axis,
        points,
        along,
        sum(lengths),
        _joined([one.perpendicular for one in route], [one.perpendicular for one in branches], points),
        _joined([one.in_slice for one in route], [one.in_slice for one in branches], points),
        _may_be_tube(solid, limbs) and _is_round(solid, lines, across),
        tuple(branches),
        np.array([_end(solid, line, at) for line in lines for at in ((0, -1) if line.limb.parent < 0 else (-1,))]),
    )


def _end(solid: Solid, line: Line, at: int) -> tuple[np.ndarray, np.ndarray]:
    """A point on the first or last end of a line, and the outward normal there."""
    cuts = [cut for cut in line.limb.cuts if np.linalg.norm(cut[0] - line.limb.points[at]) < 1e-6]
    point, normal = cuts[0] if cuts else (line.points[at], line.tangents[at] * (1 if at else -1))
    return point + solid.reach(point[None], normal[None, None])[0, 0] * normal, normal


def _leaves_at(line: Line, child: Line) -> int:
    return int(np.linalg.norm(line.points - child.points[0], axis=1).argmin())


def _junctions(line: Line, children: Sequence[Line], widths: Widths) -> list[int]:
    """The indices that divide a line into branches, with its two ends. Each branch has a section that counts."""
    along, stops = line.along, [0]
    for at in sorted(_leaves_at(line, child) for child in children):
        # The first points past a fork are still within the branch before it.
        past = int(np.searchsorted(along, along[at] + line.radii[at] / 2))
        at += 1 + int(np.flatnonzero(widths.counted[at:past]).max(initial=-1))
        if widths.counted[stops[-1] : at].any() and widths.counted[at:].any():
            stops.append(at)
    return [*stops, len(along)]


def _route(branches: Sequence[Branch], last: int) -> list[Branch]:
    route = [branches[last]]
    while route[-1].parent is not None:
        route.append(branches[route[-1].parent])
    return route[::-1]


def _joined(route: Sequence[Diameters], every: Sequence[Diameters], points: np.ndarray) -> Diameters:
    """The profile along a route, with the largest width of the whole tree."""
    best = max(every, key=lambda one: (one.counted.any(), one.largest_mm))
    along = arc_length(points)[np.linalg.norm(points - best.position, axis=1).argmin()]
    profile, counted = np.concatenate([one.profile_mm for one in route]), np.concatenate([one.counted for one in route])
    return Diameters(profile, counted, best.largest_mm, float(along), best.position, best.slice_index)


def _is_round(solid: Solid, lines: Sequence[Line], across: Sequence[Widths]) -> bool:
    swept = circles = 0.0
    for line, widths in zip(lines, across, strict=True):
        step = line.along[-1] / (len(line.points) - 1)
        swept += step * widths.areas[line.mouth :].sum()
        circles += step * np.pi / 4 * (widths.widths[line.mouth :] ** 2).sum()
    stubby = lines[0].along[-1] < 4 * np.median(across[0].widths) and not _is_cut(lines[0].limb)
    roundness = STUBBY_ROUNDNESS if stubby else LEAST_ROUNDNESS
    return bool(swept > LEAST_COVERAGE * solid.volume_mm3 and swept > roundness * circles)
