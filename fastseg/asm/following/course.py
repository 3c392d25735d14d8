"""From rough centres and radii to smooth sections across the tube."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fastseg.core.checks import check_settings
from fastseg.core.segmentation import Segment
from fastseg.core.volume import Grid
from fastseg.geometry.curves import arc_length, frames, interpolated, smoothed, unit
from fastseg.geometry.surfaces import slice_axis
from fastseg.geometry.sweep import Sweep

MOST_SECTIONS = 400
RANGES = {
    **dict.fromkeys(("rough_spacing", "spacing", "centre_width", "tangent_width", "blend", "first_radius"), (0.05, 10)),
    **dict.fromkeys(("stubby", "branch_gap"), (0, 20)),
    **dict.fromkeys(("slice_cosine", "cross_cosine", "doubtful"), (0, 0.99)),
    **dict.fromkeys(("radius_width", "sac_radius", "sharpest_turn", "stray_width", "stray_distance"), (0.05, 10)),
    **dict.fromkeys(("least_weight", "bridge_sections", "slice_favour", "branch_entry", "branch_overlap"), (1e-3, 10)),
    **dict.fromkeys(("least_shrink", "track_below", "track_step", "track_agility"), (0, 1)),
    "wide_reach": (0.05, 20),
    "track_patience": (0, 10),
    "track_steps": (0, 200),
    "passes": (0, 10),
}


@dataclass(frozen=True)
class CourseRules:
    """The numbers that lay sections out, tuned on synthetic vessels. Lengths are in the tube's local radii."""

    first_radius: float = 1.3  # the first look expects a tube of so many typical radii
    passes: int = 3  # of centring and scaling the sections again
    rough_spacing: float = 0.7  # between sections in those passes
    spacing: float = 0.3  # and between the final ones
    centre_width: float = 0.6  # of the window that smooths the centres
    tangent_width: float = 1.1  # and of the one that gives the direction
    slice_cosine: float = 0.57  # an end lies in a slice of the scan if the tube crosses that this squarely,
    cross_cosine: float = 0.87  # or in a plane across another of its axes
    blend: float = 2.0  # over this length the sections turn from such a slice to the perpendicular
    stubby: float = 2.5  # clicks that are closer do not tell the tube's direction
    doubtful: float = 0.55  # a section whose map is no sharper than this is not believed at all
    branch_gap: float = 1.5  # a click this far from the centre line asks for a branch
    branch_entry: float = 0.8  # which counts as joined from this near the centre line,
    branch_overlap: float = 2.0  # and runs on so far within the trunk
    radius_width: float = 0.35  # of the window that smooths the radii
    sac_radius: float = 0.6  # in typical radii: in a wider tube, the spacing grows only as the root of the radius
    sharpest_turn: float = 0.8  # between sections, as a share of that at which they would cross at the wall
    stray_width: float = 1.3  # a centre is compared with the line that is smoothed over this width,
    stray_distance: float = 0.45  # and counts half if it lies so far from it
    least_weight: float = 0.02  # of a section that is not believed
    bridge_sections: float = 1.5  # a doubtful contour gives way to those about so many sections away
    slice_favour: float = (
        0.85  # between close clicks, another plane must give a section this much narrower than the slices
    )
    wide_reach: float = 4.0  # until the last pass, a view is widened to that of a wider part about this near,
    least_shrink: float = 0.85  # and keeps at least this share of its width
    track_below: float = 0.7  # if two sections of the trunk are trusted less, the tube is also tracked from its ends
    track_step: float = 0.6
    track_steps: int = 50  # at most
    track_agility: float = 0.6  # the share of a surprise by which a track turns, or changes its radius
    track_patience: float = 1.5  # a track ends when its doubts in a row add up to this

    def __post_init__(self) -> None:
        check_settings(self, {}, RANGES)

    def trust(self, sharpness: np.ndarray) -> np.ndarray:
        """From 0 to 1: how far to believe sections of this sharpness."""
        return np.clip(1.5 * (sharpness - self.doubtful) / (1 - self.doubtful), 0, 1)


class Mark(NamedTuple):
    """A click or a drawn contour, in RAS mm."""

    point: np.ndarray
    normal: np.ndarray | None = None  # of the section through it, if that is settled
    outline: np.ndarray | None = None  # (n, 3), as drawn
    drawn: Segment | None = None  # the voxels within that outline


class Course(NamedTuple):
    """Rough centres (n, 3) of a tube in order, its radii there, and a positive weight for each."""

    centres: np.ndarray
    radii: np.ndarray
    weights: np.ndarray


class Placement(NamedTuple):
    sweep: Sweep  # its unit is the tube's local radius
    rows: np.ndarray  # the plane of each mark


Measure = Callable[[Sweep], tuple[np.ndarray, np.ndarray, np.ndarray]]
"""The tube's centroid (n, 2) and radius in each plane, in the plane's units, and the sharpness of what was seen."""


def slice_normals(grid: Grid) -> np.ndarray:
    """The unit normal of the scan's slices across each array axis, as rows."""
    return unit(np.linalg.inv(grid.affine[:3, :3]))


def _mean_radii(course: Course, along: np.ndarray, width: float) -> np.ndarray:
    window = np.exp(-(((along - along[:, None]) / (width * course.radii[:, None])) ** 2) / 2) * course.weights
    return np.exp(window @ np.log(course.radii) / window.sum(axis=1))


def _normal_at(mark: Mark, tangent: np.ndarray) -> np.ndarray:
    return tangent if mark.normal is None else mark.normal * (1 if mark.normal @ tangent >= 0 else -1)


def in_slice(end: Mark, line: np.ndarray, radius: float, grid: Grid, rules: CourseRules) -> Mark:
    """The mark at the start of a `line`, given the normal of a slice of the scan if the line leaves that squarely."""
    if end.normal is not None:
        return end
    near, far = interpolated(radius * np.array([0.5, rules.blend + 0.5]), arc_length(line), line)
    normals = slice_normals(grid)
    least = np.where(np.arange(3) == slice_axis(grid), rules.slice_cosine, rules.cross_cosine)
    margins = np.abs(normals @ unit(far - near)) - least
    return end._replace(normal=normals[margins.argmax()]) if margins.max() > 0 else end


def _between_ends(course: Course, ends: Sequence[Mark], normals: np.ndarray) -> Course:
    """The course with its ends moved into the planes through the marks, less any centres that then lie beyond."""
    centres, along = course.centres.copy(), arc_length(course.centres)
    kept = np.ones(len(centres), bool)
    for end, mark, inwards in zip((0, -1), ends, normals * [[1], [-1]], strict=True):
        heights = (centres - mark.point) @ inwards
        kept &= (heights > 0.1 * course.radii) | (np.abs(along - along[end]) > 2 * course.radii[end])
        centres[end] -= heights[end] * inwards
    kept[[0, -1]] = True
    return Course(centres[kept], course.radii[kept], course.weights[kept])


def _uncrossed(normals: np.ndarray, origins: np.ndarray, radii: np.ndarray, fixed: np.ndarray) -> np.ndarray:
    """Spread out any turn so sharp that neighbouring planes would cross within the tube."""
    allowed = np.diff(arc_length(origins)) / radii[1:]
    for _ in range(20):
        turns = np.diff(normals, axis=0)
        excess = turns * np.maximum(1 - allowed / (np.linalg.norm(turns, axis=1) + 1e-9), 0)[:, None]
        if np.abs(excess).max() < 0.01:
            break
        moves = np.diff(excess, axis=0, prepend=0, append=0) / 2
        moves[fixed] = 0
        normals = unit(normals + moves)
    return normals


def lay_out(course: Course, marks: Sequence[Mark], spacing: float, typical: float, rules: CourseRules) -> Placement:
    """Sections from the first of `marks` to the last, and through the others, whose normals are settled.

    In a sac wider than the `typical` radius, the sections are closer than `spacing` radii.
    """
    along, ends = arc_length(course.centres), (marks[0], marks[-1])
    tangents = smoothed(
        course.centres, rules.tangent_width * _mean_radii(course, along, 1), along[[0, -1]], course.weights
    )[1]
    end_normals = np.array([_normal_at(mark, tangent) for mark, tangent in zip(ends, tangents, strict=True)])
    course = _between_ends(course, ends, end_normals)
    along = arc_length(course.centres) + 1e-6 * np.arange(len(course.centres))
    radii, wide = _mean_radii(course, along, rules.radius_width), _mean_radii(course, along, 1)
    gaps = spacing * np.minimum(radii, np.sqrt(rules.sac_radius * typical * radii))
    counts = np.append(0, np.cumsum(np.hypot(np.diff(along), np.diff(radii)) * 2 / (gaps[1:] + gaps[:-1])))
    wanted = np.interp(np.linspace(0, counts[-1], int(np.clip(counts[-1] + 1.5, 3, MOST_SECTIONS))), counts, along)
    places = np.array([0, *(_crossing(course.centres, along, mark) for mark in marks[1:-1]), along[-1]])
    apart = np.abs(wanted[:, None] - places).min(axis=1) > 0.4 * np.gradient(wanted)
    wanted = np.append(places, wanted[apart])
    order = np.argsort(wanted, kind="stable")
    wanted, rows = wanted[order], np.argsort(order)[: len(marks)]

    origins = smoothed(course.centres, rules.centre_width * radii, wanted, course.weights)[0]
    tangents = smoothed(course.centres, rules.tangent_width * wide, wanted, course.weights)[1]
    scales, by_place = np.interp(wanted, along, radii), np.argsort(places)
    inner = (_normal_at(mark, tangents[row]) for mark, row in zip(marks[1:-1], rows[1:-1], strict=True))
    settled = np.array([end_normals[0], *inner, end_normals[1]])
    near = np.clip(1 - np.abs(wanted[:, None] - places) / (rules.blend * scales[rows]), 0, 1)
    towards = near**4 @ settled if len(marks) == 2 else interpolated(wanted, places[by_place], settled[by_place])
    share = np.minimum(near.sum(axis=1), 1)[:, None]
    normals = unit((1 - share) * tangents + share * unit(towards))
    normals[rows] = settled
    normals = _uncrossed(normals, origins, scales / rules.sharpest_turn, rows)
    misses = np.sum((np.array([mark.point for mark in marks]) - origins[rows]) * settled, axis=1)[:, None] * settled
    origins += share * interpolated(wanted, places[by_place], misses[by_place])
    return Placement(
        Sweep(origins, frames(normals, np.eye(3)[int(abs(normals[0, 0]) > 0.9)]) * scales[:, None, None]), rows
    )


def _crossing(centres: np.ndarray, along: np.ndarray, mark: Mark) -> float:
    """How far along the centres they cross the plane of a mark."""
    dense = np.linspace(0, along[-1], 2000)[1:-1]
    offsets = interpolated(dense, along, centres) - mark.point
    assert mark.normal is not None
    return float(dense[(np.linalg.norm(offsets, axis=1) + 10 * np.abs(offsets @ mark.normal)).argmin()])


def recentred(sweep: Sweep, measure: Measure, typical: float, rules: CourseRules) -> Course:
    """The course that the tube is seen to take in some sections. Doubtful and stray ones count for little."""
    centroids, sizes, sharpness = measure(sweep)
    trust = rules.trust(sharpness)
    centres = sweep.to_patient((centroids * trust[:, None])[:, None])[:, 0]
    radii = np.clip(sweep.scales * sizes**trust, typical / 8, 8 * typical)
    radii[1:-1] = np.median([radii[:-2], radii[1:-1], radii[2:]], axis=0)
    weights = trust**2 + rules.least_weight
    strays = (
        np.linalg.norm(smoothed(centres, rules.stray_width * radii, arc_length(centres), weights)[0] - centres, axis=1)
        / radii
    )
    return Course(centres, radii, weights / (1 + (strays / rules.stray_distance) ** 4))


def settled(course: Course, ends: Sequence[Mark], measure: Measure, typical: float, rules: CourseRules) -> Course:
    """Centre, scale and turn the sections in passes, each from what the last one saw."""
    for left in reversed(range(rules.passes)):
        sweep = lay_out(course, ends, rules.rough_spacing, typical, rules).sweep
        course = recentred(sweep, measure, typical, rules)
        if left:  # a view that has closed in on the lumen cannot find the thrombus round it again
            along = arc_length(course.centres)
            nearby = course.radii * np.exp(-np.abs(along - along[:, None]) / (rules.wide_reach * course.radii))
            course = course._replace(radii=np.maximum(nearby.max(axis=1), rules.least_shrink * sweep.scales))
    return course
