"""The width of a tube along one of its centre lines, and which sections count.

The constants were set on the analytic tubes of the tests and the synthetic trees of the benchmark.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from fastseg.geometry.centre_line import Line, own_sections, through_an_end, wall_owners
from fastseg.geometry.curves import frames, interpolated, unit
from fastseg.geometry.sections import Sections, Solid, circle

RAYS = 64
TILT, TILT_RAYS = 0.3, 16  # the tangent of the angle by which a section may be turned
ROUND_RATIO = 1.2  # of its longest chord to its shortest, up to which a section may be turned
JUNCTION_RADII = 0.3  # a junction is felt this far before another branch's wall shows
BODY_SHARE = 0.75  # of the largest disc in a section: what such a disc cannot enter is a lobe
KINK = 0.7  # radius times curvature, beyond which the line turns a corner and no plane is perpendicular to it
MAJOR_SHARE = 0.4  # of a line's calibre: a branch this wide may run along its side, merged with it


@dataclass(frozen=True, eq=False)
class Widths:
    """At each point of a line."""

    widths: np.ndarray  # mm; across a junction, a bridge from one side to the other
    counted: np.ndarray  # False for such a bridge
    areas: np.ndarray  # mm²


def perpendicular_widths(solid: Solid, lines: Sequence[Line], index: int) -> Widths:
    """The widths of the sections perpendicular to the line of this index."""
    line = lines[index]
    sections, leaving = own_sections(solid, line, line.points, _square_normals(solid, lines, index), RAYS)
    owners, apart = wall_owners(lines, index, sections.walls())
    # On a tight bend, or next to a sac, a plane may cut the same vessel a second time.
    bends = np.linalg.norm(np.gradient(line.tangents, axis=0), axis=1) / (np.gradient(line.along) + 1e-9)
    before, after = (interpolated(line.along + side * line.radii, line.along, line.tangents) for side in (-2, 2))
    corner = (bends * line.radii > KINK) & ((before * after).sum(axis=1) < 0.6)  # a swerve into a sac is none
    recut = (apart > 2 * line.radii[:, None]) | corner[:, None]
    return _widths(lines, index, sections, owners, leaving, recut)


def _square_normals(solid: Solid, lines: Sequence[Line], index: int) -> np.ndarray:
    """The line's tangents, turned a little to where the section is smallest.

    Smoothing leaves a line aslant in a wide, winding sac, and 20° would add 3 mm to a diameter of 50.
    """
    line = lines[index]
    planes = frames(line.tangents)
    chords, usable = [], np.ones((len(planes), TILT_RAYS // 2), bool)
    for tilt in TILT * np.array([(0, 0), (1, 0), (0, 1), (-1, 0), (0, -1)]):
        normals = unit(line.tangents + tilt @ planes)
        rays = unit((fan := circle(TILT_RAYS) @ planes) - fan @ normals[..., None] * normals[:, None])
        radii = solid.reach(line.points, rays)
        walls = line.points[:, None] + radii[..., None] * rays
        own = (wall_owners(lines, index, walls)[0] == index) & ~through_an_end(solid, line, walls) & (radii > 0)
        usable &= own.reshape(len(own), 2, -1).all(axis=1)
        chords.append(radii.reshape(len(radii), 2, -1).sum(axis=1))
    # The logarithm of a cylinder's section grows by half the square of the tilt.
    along = line.along
    window = np.exp(-(((along - along[:, None]) / (line.radii[:, None] / 2)) ** 2) / 2)
    logs = window @ (2 * np.log(np.add(chords, 1e-9)) * usable).mean(axis=2).T / window.sum(axis=1, keepdims=True)
    slopes = (logs[:, 1:3] - logs[:, 3:]) / (2 * TILT)
    curvatures = np.maximum((logs[:, 1:3] + logs[:, 3:] - 2 * logs[:, :1]) / TILT**2, 0.3)
    # That holds for a round tube. In a lopsided sac, a smaller section is one that misses part of the sac.
    ovalness = np.where(usable, chords[0], 0).max(axis=1) / np.where(usable, chords[0], np.inf).min(axis=1)
    trust = np.clip((ROUND_RATIO - window @ ovalness / window.sum(axis=1)) / 0.1, 0, 1)
    tilts = np.clip(slopes / curvatures, -TILT, TILT) * trust[:, None]
    return unit(line.tangents - (tilts[:, None] @ planes)[:, 0])


def slice_widths(solid: Solid, lines: Sequence[Line], index: int) -> Widths:
    """The widths in the slice nearest to each point of the line of this index."""
    line = lines[index]
    on_slices = solid.grid.to_voxels(line.points)
    on_slices[:, 0] = np.rint(on_slices[:, 0])
    normals = np.broadcast_to(solid.slice_normal, on_slices.shape)
    sections, leaving = own_sections(solid, line, solid.grid.to_patient(on_slices), normals, RAYS)
    owners = wall_owners(lines, index, sections.walls())[0]
    return _widths(lines, index, sections, owners, leaving, np.zeros(owners.shape, bool))


def _widths(
    lines: Sequence[Line], index: int, sections: Sections, owners: np.ndarray, leaving: np.ndarray, recut: np.ndarray
) -> Widths:
    line = lines[index]
    along = line.along
    apart = np.abs(along - along[:, None])
    foreign = owners != index
    touched = foreign.any(axis=1) | (np.arange(len(along)) < line.mouth)
    junction = ((apart <= JUNCTION_RADII * line.radii) & touched).any(axis=1) | ~sections.radii.any(axis=1)

    clear = np.minimum(along, along[-1] - along) >= 1.5 * sections.voxel_mm + 0.1 * line.radii
    trusted = clear[:, None] & (sections.radii > 0) & ~foreign & ~recut & ~leaving
    smooth = _without_staircase(sections, apart, line.radii, trusted)
    # What exceeds a voxel on either side is shape, and is kept.
    rough = sections.widths()
    ceiling = np.maximum(rough, rough[(apart + np.where(clear, 0, 1e6)).argmin(axis=1)])
    widths = np.clip(smooth.widths(), np.maximum(rough - 2 * sections.voxel_mm, 0), ceiling)
    areas = sections.areas()
    if not junction.any() and not recut.any():
        return Widths(widths, ~junction, areas)

    slack = sections.voxel_mm[:, None] / 2
    outlines = replace(sections, radii=np.clip(smooth.radii, sections.radii - slack, sections.radii + slack).clip(0))
    discs = outlines.inscribed()
    major = [number for number, other in enumerate(lines) if other.limb.calibre > MAJOR_SHARE * line.limb.calibre]
    seeds = (foreign & np.isin(owners, [-1, *major])).any(axis=1)
    if seeds.any():
        bodies = replace(outlines, voxel_mm=0 * discs).opened(BODY_SHARE * discs).widths()
        runs = np.cumsum(~(lobed := junction | (widths > bodies + 1)))
        widths = np.where(lobed & np.isin(runs, runs[seeds]), np.minimum(widths, bodies), widths)
    # No other branch can widen the largest disc that fits, so a sac that sits on a junction is still found.
    widths = np.where(junction | recut.any(axis=1), 2 * discs, widths)
    peaks = widths >= np.where(apart <= 0.6 * line.radii[:, None] + along[1], widths, 0).max(axis=1)
    counted = (~junction | peaks) & (widths > 0) & (np.arange(len(along)) >= line.mouth)
    if counted.any():
        widths = np.interp(along, along[counted], widths[counted])
    return Widths(widths, counted, np.where(junction | recut.any(axis=1), np.pi / 4 * widths**2, areas))


def _without_staircase(sections: Sections, apart: np.ndarray, radii: np.ndarray, trusted: np.ndarray) -> Sections:
    """Outlines smoothed round and along the tube, by about as much as the voxels roughen them."""
    # A step is longer on a flatter outline.
    angle = np.minimum(np.sqrt(sections.voxel_mm / (sections.radii.mean(axis=1) + 1e-9)), 0.3)[:, None]
    around = np.exp(-((np.arange(RAYS // 2 + 1) * angle) ** 2) / 2)
    window = np.exp(-((apart / np.minimum(3 * sections.voxel_mm, radii / 2)[:, None]) ** 2) / 2)
    trust = 1e-3 + trusted
    # A ray that is not trusted takes the length of the nearest one like it that is.
    filled, along = sections.radii.copy(), apart[0]
    for ray in np.flatnonzero(trusted.any(axis=0) & ~trusted.all(axis=0)):
        filled[:, ray] = np.interp(along, along[trusted[:, ray]], filled[trusted[:, ray], ray])

    def blur(values: np.ndarray) -> np.ndarray:
        return np.fft.irfft(np.fft.rfft(window @ values) * around)

    # Adding back the blurred residual undoes the flattening of bulges.
    smooth = blur(filled * trust) / blur(trust)
    for _ in range(2):
        smooth += blur((filled - smooth) * trust) / window.sum(axis=1, keepdims=True)
    return replace(sections, radii=smooth)
