"""From marks in any order to the sections of a trunk, and of a branch to each mark that the trunk passes by."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastseg.asm.following.course import Course, Mark, Measure, settle, slice_normals
from fastseg.asm.following.follower import Follower
from fastseg.asm.following.route import Terrain
from fastseg.core.logistic import logistic
from fastseg.core.progress import Stopwatch
from fastseg.core.volume import Volume
from fastseg.geometry.curves import arc_length, frames, resampled, unit
from fastseg.geometry.surfaces import slice_axis
from fastseg.geometry.sweep import Sweep

if TYPE_CHECKING:
    from fastseg.asm.schema import AsmModel


class Stretch(NamedTuple):
    """The sections across the trunk, or across one branch."""

    sweep: Sweep  # its unit is the tube's local radius
    rows: np.ndarray  # the plane of each mark
    marks: list[Mark]  # the two ends, and any drawn between
    route: np.ndarray  # (n, 3): RAS points in the lumen


def _covered(mark: Mark) -> np.ndarray:
    """The points where a mark's lumen may be."""
    if mark.outline is None:
        return mark.point[None]
    spokes = mark.outline[:: -(-len(mark.outline) // 16)] - mark.point
    return mark.point + np.multiply.outer(np.linspace(0, 0.75, 6), spokes).reshape(-1, 3)


def _shared(first: np.ndarray, second: np.ndarray) -> int:
    """How many points two ways from the root have in common."""
    count = min(len(first), len(second))
    return int(np.append((first[:count] != second[:count]).any(axis=1), True).argmax())


def _way(ways: Sequence[np.ndarray], first: int, last: int) -> np.ndarray:
    """Through the tree from one mark to another."""
    shared = _shared(ways[first], ways[last])
    return np.vstack([ways[first][shared:][::-1], ways[last][shared - 1 :]])


def _trunk(ways: Sequence[np.ndarray], marks: Sequence[Mark], radius: float) -> tuple[int, int]:
    """The two marks furthest apart along the tree; at a fork, the two that go through it most straight."""
    lengths = np.zeros((len(ways), len(ways)))
    for pair in combinations(range(len(ways)), 2):
        # The marks' own distance settles the order of marks that share a voxel of the coarse grid.
        lengths[pair] = arc_length(_way(ways, *pair))[-1] + 0.1 * np.linalg.norm(
            marks[pair[0]].point - marks[pair[1]].point
        )
    lengths += lengths.T
    first, last = (int(index) for index in np.unravel_index(lengths.argmax(), lengths.shape))
    spurs = (lengths[first] + lengths[last] - lengths[first, last]) / 2
    if spurs.max() < 2 * radius:
        return first, last
    ends = first, last, int(spurs.argmax())
    limbs = {}
    for end, one, other in (ends, ends[1:] + ends[:1], ends[2:] + ends[:2]):
        way = _way(ways, end, one)
        limb = way[: _shared(way, _way(ways, end, other))][::-1]
        limbs[end] = unit(limb[arc_length(limb) <= 3 * radius][-1] - limb[0])
    return min(combinations(ends, 2), key=lambda pair: limbs[pair[0]] @ limbs[pair[1]])


def _across_stub(ends: list[Mark], measure: Measure, image: Volume, radius: float) -> list[Mark]:
    """For clicks too close to tell the direction: of the scan's slices and their own, take the narrowest section."""
    chord = ends[1].point - ends[0].point
    normals = np.vstack([slice_normals(image.grid), unit(chord)])
    favour = np.where(np.arange(4) == slice_axis(image.grid), 0.85, 1) * [1, 1, 1, 1.05]
    apart = np.abs(normals @ chord) > 0.5 * np.append(image.spacing, 0)
    normals, favour = normals[apart], favour[apart]
    middle = np.tile(ends[0].point + chord / 2, (len(normals), 1))
    sweep = Sweep(middle, radius * np.vstack([frames(normal[None]) for normal in normals]))
    for _ in range(2):
        centroids, sizes, sharpness = measure(sweep)
        sweep = Sweep(sweep.to_patient(centroids[:, None])[:, 0], sweep.axes * np.maximum(sizes, 0.4)[:, None, None])
    normal = normals[(favour * sweep.scales / (sharpness + 1e-3) ** 2).argmin()]
    return [mark._replace(normal=normal) for mark in ends]


def _gaps(sweep: Sweep, point: np.ndarray) -> np.ndarray:
    """The distance from the middle of each section to a point, in its radii."""
    return np.linalg.norm(sweep.origins - point, axis=1) / sweep.scales


def sections_through(
    model: AsmModel, follower: Follower, image: Volume, marks: Sequence[Mark], avoided: np.ndarray, watch: Stopwatch
) -> Iterator[Stretch]:
    """The sections of the trunk and then of each branch."""
    rules, radius = follower.course, model.radius
    marks = sorted(marks, key=lambda mark: (round(mark.point @ model.direction, 3), *mark.point.round(3)))
    terrain = Terrain(image, [_covered(mark) for mark in marks], radius, model.modality, follower.route)
    terrain.avoid(avoided, radius / 2)
    ways = terrain.routes_from_first()
    watch.lap("route")

    def along(way: np.ndarray, ends: list[Mark]) -> Stretch:
        def measure(sweep: Sweep) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            hints = sweep.crossings(way)
            inside = logistic(follower.look(image, sweep, hints, model.tuning)[0])
            return follower.lens.moments(follower.lens.pieces(inside, hints, 0 * hints))

        line = np.vstack([ends[0].point, way[1:-1], ends[1].point])
        length, expected = arc_length(line)[-1], rules.first_radius * radius
        if length < rules.stubby * expected and ends[0].normal is None and ends[1].normal is None:
            ends, line = _across_stub(ends, measure, image, expected), line[[0, -1]]
        on_way = [
            mark
            for mark, own in zip(marks, ways, strict=True)
            if mark.outline is not None and not any(mark is end for end in ends)
            if np.linalg.norm(way - own[-1], axis=1).min() < np.linalg.norm(mark.outline - mark.point, axis=1).max()
        ]
        count, through = int(4 * length / expected) + 3, [ends[0], *on_way, ends[1]]
        course = Course(resampled(line, count), np.full(count, expected), np.ones(count))
        return Stretch(*settle(course, through, measure, image.grid, radius, rules), through, way)

    first, last = sorted(_trunk(ways, marks, radius))
    done = [along(_way(ways, first, last), [marks[first], marks[last]])]
    yield done[0]
    while True:
        gaps = [min(_gaps(one.sweep, mark.point).min() for one in done) for mark in marks]
        ended = [any(mark is one.marks[-1] or mark is one.marks[0] for one in done) for mark in marks]
        end = int(np.where(ended, 0, gaps).argmax())
        if ended[end] or gaps[end] < rules.branch_gap:
            return
        way = _joining(ways, end, (first, last), [one.sweep for one in done])
        done.append(along(way, [Mark(way[0]), marks[end]]))
        yield done[-1]


def _joining(ways: Sequence[np.ndarray], end: int, trunk: tuple[int, int], sweeps: Sequence[Sweep]) -> np.ndarray:
    """The way to a mark from a little inside the sections so far, coming from the side that needs the lesser turn."""
    options = []
    for root in trunk:
        way = _way(ways, end, root)
        gaps = np.array([min(_gaps(sweep, point).min() for sweep in sweeps) for point in way])
        entry = int(np.append(gaps[:-1] < 0.8, True).argmax())
        reach = 2 * min((sweep.scales[_gaps(sweep, way[entry]).argmin()] for sweep in sweeps), default=0)
        along = arc_length(way)
        way = way[along <= along[entry] + reach]
        bend = way[along[: len(way)] >= along[entry] - reach]
        options.append((np.linalg.norm(bend[-1] - bend[0]), way[::-1]))
    return max(options, key=lambda option: option[0])[1]
