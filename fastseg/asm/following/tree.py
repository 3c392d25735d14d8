"""From marks in any order to the sections of a trunk, and of a branch to each mark that the trunk passes by."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from fastseg.asm.following.course import Course, CourseRules, Mark, in_slice, lay_out, settled, slice_normals
from fastseg.asm.following.follower import Follower
from fastseg.asm.following.route import Terrain
from fastseg.asm.following.tracking import narrowest_section, tracks_from
from fastseg.core.logistic import logistic
from fastseg.core.progress import Stopwatch
from fastseg.core.volume import Volume
from fastseg.geometry.curves import arc_length, resampled, unit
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
    trust: float  # from 0 to 1, in the second worst section of the last pass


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


def _gaps(sweep: Sweep, point: np.ndarray) -> np.ndarray:
    """The distance from the middle of each section to a point, in its radii."""
    return np.linalg.norm(sweep.origins - point, axis=1) / sweep.scales


@dataclass(frozen=True, eq=False)
class _Surveyor:
    """Lays sections along ways through one scan."""

    model: AsmModel
    follower: Follower
    image: Volume
    marks: list[Mark]
    terrain: Terrain

    @property
    def expected(self) -> float:
        """The radius that a first look assumes."""
        return self.follower.course.first_radius * self.model.radius

    def see(self, sweep: Sweep, hints: np.ndarray) -> np.ndarray:
        return logistic(self.follower.look(self.image, sweep, hints, self.model.tuning))

    def _across_stub(self, ends: list[Mark]) -> list[Mark]:
        """For clicks too close to tell the direction: of the scan's slices and their own, the narrowest section."""
        grid, chord = self.image.grid, ends[1].point - ends[0].point
        normals = np.vstack([slice_normals(grid), unit(chord + 1e-9)])
        favour = np.where(np.arange(4) == slice_axis(grid), self.follower.course.slice_favour, 1)
        apart = np.append(np.abs(normals[:3] @ chord) > grid.spacing / 2, True)
        best = narrowest_section(
            ends[0].point + chord / 2, normals[apart], favour[apart], self.expected, self.see, self.follower.lens
        )[0]
        return [mark._replace(normal=normals[apart][best]) for mark in ends]

    def along(self, way: np.ndarray, ends: list[Mark], ways: Sequence[np.ndarray]) -> Stretch:
        """The sections along one `way` of the tree whose `ways` lead to each mark."""
        rules, lens, grid, typical = self.follower.course, self.follower.lens, self.image.grid, self.model.radius
        route = self.terrain.in_lumen(way, typical)

        def measure(sweep: Sweep) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            hints = sweep.crossings(route)
            return lens.moments(lens.pieces(self.see(sweep, hints)[0], hints, 0 * hints))

        drawn = [
            mark
            for mark, own in zip(self.marks, ways, strict=True)
            if mark.outline is not None and not any(mark is end for end in ends)
            if np.linalg.norm(way - own[-1], axis=1).min() < np.linalg.norm(mark.outline - mark.point, axis=1).max()
        ]
        line = np.vstack([ends[0].point, way[1:-1], ends[1].point])
        length = arc_length(line)[-1]
        if length < rules.stubby * self.expected and ends[0].normal is None and ends[1].normal is None:
            ends, line = self._across_stub(ends), line[[0, -1]]
        ends = [
            in_slice(end, line[::step], self.expected, grid, rules) for end, step in zip(ends, (1, -1), strict=True)
        ]
        count, through = int(4 * length / self.expected) + 3, [ends[0], *drawn, ends[1]]
        course = Course(resampled(line, count), np.full(count, self.expected), np.ones(count))
        course = settled(course, ends, measure, typical, rules)
        sweep, rows = lay_out(course, through, rules.spacing, typical, rules)
        return Stretch(sweep, rows, through, route, float(np.sqrt(np.sort(course.weights)[1])))

    def trunk(self, ways: Sequence[np.ndarray]) -> tuple[tuple[int, int], Stretch]:
        first, last = sorted(_trunk(ways, self.marks, self.model.radius))
        return (first, last), self.along(_way(ways, first, last), [self.marks[first], self.marks[last]], ways)


def sections_through(
    model: AsmModel, follower: Follower, image: Volume, marks: Sequence[Mark], avoided: np.ndarray, watch: Stopwatch
) -> list[Stretch]:
    """The sections of the trunk, and then of each branch."""
    rules = follower.course
    marks = sorted(marks, key=lambda mark: (round(mark.point @ model.direction, 3), *mark.point.round(3)))
    terrain = Terrain(image, [_covered(mark) for mark in marks], model.radius, model.modality, follower.route)
    terrain.avoid(avoided, model.radius / 2)
    ways, surveyor = terrain.routes_from_first(), _Surveyor(model, follower, image, marks, terrain)
    watch.lap("route")
    ends, trunk = surveyor.trunk(ways)
    if trunk.trust < rules.track_below and len(trunk.route) > 1:
        watch.lap("course")
        terrain.favour(tracks_from(trunk.route[[0, -1]], surveyor.expected, surveyor.see, follower.lens, rules))
        terrain.avoid(avoided, model.radius / 2)
        tracked = terrain.routes_from_first()
        other_ends, other = surveyor.trunk(tracked)
        if other.trust > trunk.trust:
            ways, ends, trunk = tracked, other_ends, other
        watch.lap("tracking")
    stretches, waiting = [trunk], [index for index in range(len(marks)) if index not in ends]
    while waiting:
        gaps = [min(_gaps(one.sweep, marks[index].point).min() for one in stretches) for index in waiting]
        if max(gaps) < rules.branch_gap:
            break
        end = waiting.pop(int(np.argmax(gaps)))
        way = _joining(ways, end, ends, [one.sweep for one in stretches], rules)
        stretches.append(surveyor.along(way, [Mark(way[0]), marks[end]], ways))
    watch.lap("course")
    return stretches


def _joining(
    ways: Sequence[np.ndarray], end: int, trunk: tuple[int, int], sweeps: Sequence[Sweep], rules: CourseRules
) -> np.ndarray:
    """The way to a mark from a little inside the sections so far, coming from the side that needs the lesser turn."""
    options = []
    for root in trunk:
        way = _way(ways, end, root)
        gaps = np.array([min(_gaps(sweep, point).min() for sweep in sweeps) for point in way])
        entry = int(np.append(gaps[:-1] < rules.branch_entry, True).argmax())
        reach = rules.branch_overlap * min(sweep.scales[_gaps(sweep, way[entry]).argmin()] for sweep in sweeps)
        along = arc_length(way)
        way = way[along <= along[entry] + reach]
        bend = way[along[: len(way)] >= along[entry] - reach]
        options.append((np.linalg.norm(bend[-1] - bend[0]), way[::-1]))
    return max(options, key=lambda option: option[0])[1]
