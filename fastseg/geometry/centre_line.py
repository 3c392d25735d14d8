"""The centre-line tree of a tube: smooth curves through the middle of the sections that are perpendicular to them.

The constants were set on the analytic tubes of the tests and the synthetic trees of the benchmark.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastseg.geometry.balls import nearest_ball
from fastseg.geometry.curves import arc_length, smoothed
from fastseg.geometry.sections import Sections, Solid
from fastseg.geometry.skeleton import GUESSED, Limb

SAMPLES_PER_RADIUS = 8
MOST_SAMPLES = 800
SMOOTHING_RADII = 0.65  # the standard deviation of the smoothing window
SPIKE_CALIBRES = 0.4  # what a disc of this share of the vessel's radius cannot enter is a twig, and not its wall
SPIKE_RADII = 0.27  # the same, on a sac
MOST_SHIFT_RADII = 0.15  # in one round: a sac on one side must not drag the line out of the vessel
ROUNDS = 2
RAYS = 24


@dataclass(frozen=True, eq=False)
class Line:
    """The smooth centre line of a limb, in RAS mm, at about even steps."""

    limb: Limb
    points: np.ndarray  # (n, 3)
    tangents: np.ndarray  # (n, 3)
    radii: np.ndarray  # (n,) of the largest ball that fits there
    mouth: int  # the points before this one lie within earlier lines

    @cached_property
    def along(self) -> np.ndarray:
        return arc_length(self.points)


def centre_lines(solid: Solid, limbs: Sequence[Limb]) -> list[Line]:
    """Smooth each limb, then move it to the centroids of those of its sections that show its own wall alone."""
    lines = [_fit(solid, limb, limb.points, limb.radii, limb.weights, limb.mouth) for limb in limbs]
    for _ in range(ROUNDS):
        lines = [_centred(solid, lines, index) for index in range(len(lines))]
    return lines


def own_sections(
    solid: Solid, line: Line, origins: np.ndarray, normals: np.ndarray, rays: int
) -> tuple[Sections, np.ndarray]:
    """Sections along a line without the spikes that twigs make, and which rays (n, rays) leave through a flat end."""
    sections = solid.cut(origins, normals, rays)
    discs = np.maximum(SPIKE_CALIBRES * line.limb.calibre, SPIKE_RADII * line.radii)
    return sections.opened(np.minimum(discs, sections.radii.min(axis=1) / 2)), through_an_end(
        solid, line, sections.walls()
    )


def wall_owners(lines: Sequence[Line], index: int, walls: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Whose wall each point of `walls` (n, rays, 3) lies on; they are the outlines along the line of this index.

    Returns the index of that line, which is -1 for the part of this line within others; and for this line's own wall,
    how far along the line its nearest ball is from the section, in mm.
    """
    own = lines[index]
    nearest, gaps = nearest_ball(walls, own.points[own.mouth :: 2], own.radii[own.mouth :: 2])
    along = own.along
    apart = np.abs(along[own.mouth :: 2][nearest] - along[:, None])
    if len(lines) == 1:
        return np.full(nearest.shape, index), apart
    centres, radii, owners = [own.points[: own.mouth]], [own.radii[: own.mouth]], [np.full(own.mouth, -1)]
    for number, line in enumerate(lines):
        # Deep inside a wide vessel, the way to a twig shows nothing of that twig.
        kept = ((np.arange(len(line.radii)) >= line.mouth) | (line.radii < 2 * line.limb.calibre)) & (number != index)
        kept[1::2] = False
        centres.append(line.points[kept])
        radii.append(line.radii[kept])
        owners.append(np.full(np.count_nonzero(kept), number))
    other, other_gaps = nearest_ball(walls, np.vstack(centres), np.concatenate(radii))
    return np.where(other_gaps < gaps, np.append(np.concatenate(owners), index)[other], index), apart


def through_an_end(solid: Solid, line: Line, walls: np.ndarray) -> np.ndarray:
    """Which points of the outlines `walls` (n, rays, 3) along a line lie on a flat end of it."""
    along = line.along
    leaving = np.zeros(walls.shape[:2], bool)
    for centre, normal in line.limb.cuts:
        end = np.linalg.norm(line.points[[0, -1]] - centre, axis=1).argmin()
        near = np.abs(along - along[-end]) < 2.5 * line.radii.max()
        face = solid.reach(centre[None], normal[None, None])[0, 0]
        leaving |= near[:, None] & (np.abs((walls - centre) @ normal - face) < solid.grid.spacing.max())
    return leaving


def _centred(solid: Solid, lines: Sequence[Line], index: int) -> Line:
    line = lines[index]
    sections, leaving = own_sections(solid, line, line.points, line.tangents, RAYS)
    owners, apart = wall_owners(lines, index, sections.walls())
    foreign = (owners != index) | (apart > 2 * line.radii[:, None]) | leaving
    clean = ~foreign.any(axis=1) & (np.arange(len(foreign)) >= line.mouth)
    # Neighbouring centroids may jump sideways; the shift is smoothed first, so that it adds no length.
    along = line.along
    window = np.exp(-(((along - along[:, None]) / (0.3 * line.radii[:, None])) ** 2) / 2) * np.where(clean, 1, 0.2)
    shifts = (sections.centroids() - line.points) * clean[:, None]
    shifts /= np.maximum(np.linalg.norm(shifts, axis=1) / (MOST_SHIFT_RADII * line.radii), 1)[:, None]
    shifts = window @ shifts / window.sum(axis=1, keepdims=True)
    points, weights = line.points + shifts, np.where(np.arange(len(along)) < line.mouth, GUESSED, 1)
    return _fit(solid, line.limb, points, line.radii, weights, arc_length(points)[line.mouth])


def _fit(solid: Solid, limb: Limb, centres: np.ndarray, radii: np.ndarray, weights: np.ndarray, mouth: float) -> Line:
    """Fit a curve to rough centres, and follow it to where it leaves the mask."""
    along = arc_length(centres)
    length, voxel = along[-1], solid.grid.spacing.max()
    step = max(min(limb.calibre / SAMPLES_PER_RADIUS, 1.5 * voxel), solid.grid.spacing.min(), length / MOST_SAMPLES)
    before, beyond = 2 * voxel + step + 0.3 * radii[[0, -1]]
    wanted = np.arange(0 if limb.parent >= 0 else -before, length + beyond, step)
    # The line is stiff through the whole of a sac, and not only at its middle.
    covering = np.where(np.abs(along - along[:, None]) < 1.3 * radii, radii, 0).max(axis=1)
    widths = np.maximum(SMOOTHING_RADII * (radii if limb.parent >= 0 else covering), max(step, voxel))
    if limb.parent >= 0:
        widths[along < mouth] = np.interp(mouth, along, widths)
    points, tangents = smoothed(centres, widths, wanted, weights)

    # Past its rough ends, the curve stops where it first leaves the mask: it might enter it again elsewhere.
    inside = solid.holds(points)
    inside[wanted < 0] = np.logical_and.accumulate(inside[wanted < 0][::-1])[::-1]
    inside[wanted > length] = np.logical_and.accumulate(inside[wanted > length])
    held = np.flatnonzero(inside)
    first, last = held[[0, -1]] if held.size else (len(points) // 2,) * 2
    run = slice(min(first, len(points) - 2), max(last + 1, min(first, len(points) - 2) + 2))
    leaves = min(int(np.searchsorted(wanted[run], mouth)), run.stop - run.start - 1) if limb.parent >= 0 else 0
    return Line(limb, points[run], tangents[run], np.interp(wanted[run], along, radii), leaves)
