"""A training case as contours in sections: the scan's slices, or planes across the label's centre line."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from fastseg.asm.contours import equidistant, interpolate, outline_of
from fastseg.asm.following.course import Course, CourseRules, Mark, lay_out, settled
from fastseg.asm.following.follower import Lens
from fastseg.asm.frame import BETWEEN, CurvedFrame, Frame, SliceFrame
from fastseg.asm.grey_values import GreyScale
from fastseg.asm.training.landmarks import OUTLINE_POINTS, outlines, unbranched_run
from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.geometry.curves import arc_length, interpolated
from fastseg.geometry.sweep import Sweep, for_sampling

FEWEST_SLICES = 3
STEPS_PER_RADIUS = 16  # in a curved frame
END_RADII = 0.5  # sections nearer the end of a label than this may run out through it
IN_PLANE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))  # joins pixels within each of a stack of planes


@dataclass(frozen=True, eq=False)
class Crop:
    """The part of a case round its labels."""

    name: str
    image: Volume
    masks: list[Volume]  # the tube, then its lumen if that is learned, each in a tight box
    axis: int  # the array axis along which the tube runs most
    hounsfield: bool
    ends_at_edge: bool  # the labels reach the first or last slice of what was scanned


@dataclass(frozen=True, eq=False)
class LabelledTube:
    """One unbranched stretch of a training case."""

    crop: Crop
    frame: Frame
    slices: np.ndarray  # sections of the frame
    outlines: tuple[np.ndarray, ...]  # dense contours in those: of the wall, then of the lumen if it is learned
    positions: np.ndarray  # of the sections, from 0 to 1 along the tube
    scales: np.ndarray  # the millimetres in a unit of each section
    length: float

    def millimetres(self, boundary: int) -> np.ndarray:
        return self.outlines[boundary] * self.scales[:, None, None]

    def landmarks(self, boundary: int, slices: int, points: int) -> np.ndarray:
        return interpolate(equidistant(self.millimetres(boundary), points), self.positions, np.linspace(0, 1, slices))


def tube_in_slices(crop: Crop, direction: np.ndarray, notes: list[str]) -> LabelledTube:
    frame = SliceFrame.along(crop.image, crop.axis, direction)
    placed = [frame.take(mask) for mask in crop.masks]
    runs = [unbranched_run(mask) for _, mask in placed]
    box, mask = placed[0]
    slices = np.arange(min(runs[0]), max(runs[0]) + 1) + box[2].start
    if len(slices) < FEWEST_SLICES:
        raise InputError(f"the tube spans fewer than {FEWEST_SLICES} slices")
    kept = sum(np.count_nonzero(mask[:, :, index] & plane) for index, plane in runs[0].items())
    if (share := 1 - kept / np.count_nonzero(mask)) > 0:
        beyond = mask.shape[2] - len(slices)
        notes.append(f"{crop.name}: left out branches and specks, {share:.1%} of the label and {beyond} end slices")
    if gaps := len(slices) - len(runs[0]):
        notes.append(f"{crop.name}: interpolated {gaps} slices that were empty or in pieces")
    contours = tuple(outlines(frame, box, run, slices) for (box, _), run in zip(placed, runs, strict=True))
    count = len(slices)
    return LabelledTube(
        crop, frame, slices, contours, np.linspace(0, 1, count), np.ones(count), frame.heights(slices)[-1]
    )


def _seen(lens: Lens, sweep: Sweep, mask: Volume) -> np.ndarray:
    """The piece of a mask in the middle of each plane."""
    return lens.pieces(sweep.sample(mask, lens.size, lens.pixel), np.zeros((len(sweep), 2)))


def _traced(pictures: np.ndarray, pixel: float) -> np.ndarray:
    """An outline in each of some centred pictures; those that are empty are interpolated."""
    used = np.flatnonzero((pictures > 0.5).any(axis=(1, 2)))
    if not len(used):
        raise InputError("a mask has no section across the tube's centre line")
    traced = np.stack([equidistant(outline_of(pictures[row].T > 0.5)[None], OUTLINE_POINTS)[0] for row in used])
    return (interpolate(traced, used, np.arange(len(pictures))) - (pictures.shape[1] - 1) / 2) * pixel


def tube_along(crop: Crop, line: np.ndarray, radii: np.ndarray, typical: float) -> LabelledTube:
    """Sections that are laid along a rough centre `line` just as a fit lays them, but from the mask itself."""
    along, rules, lens = arc_length(line), CourseRules(passes=2), Lens(GreyScale(0, 1), False)
    margins = np.minimum(END_RADII * radii[[0, -1]], along[-1] / 4)
    places = np.linspace(margins[0], along[-1] - margins[1], int(3 * along[-1] / radii.min().clip(typical / 3)) + 3)
    course = Course(interpolated(places, along, line), np.interp(places, along, radii), np.ones(len(places)))
    wall = crop.masks[0]

    def measure(sweep: Sweep) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return lens.moments(_seen(lens, sweep, wall))

    ends = [Mark(end) for end in course.centres[[0, -1]]]
    sweep = lay_out(settled(course, ends, measure, typical, rules), ends, rules.spacing, typical, rules).sweep
    fine = replace(lens, size=80, pixel=1 / 22)
    pictures = [_seen(fine, sweep, wall)]
    pictures += [sweep.sample(lumen, fine.size, fine.pixel) * (pictures[0] > 0.5) for lumen in crop.masks[1:]]
    frame = CurvedFrame.across(crop.image, sweep, typical, typical / STEPS_PER_RADIUS, crop.image.grid)
    along = arc_length(sweep.origins) + 1e-6 * np.arange(len(sweep))
    contours = tuple(_traced(stack, typical * fine.pixel) for stack in pictures)
    length = along[-1] + margins.sum()
    return LabelledTube(
        crop, frame, BETWEEN * np.arange(len(sweep)), contours, along / along[-1], sweep.scales / typical, length
    )


def solid_mask(mask: Volume, axis: int, widest_gap: float) -> Volume:
    """A tight mask ready for sampling: holes and empty slices filled, and a margin of zeros all round."""
    from scipy import ndimage

    planes = np.pad(np.moveaxis(mask.array, axis, 0), ((0, 0), (1, 1), (1, 1)))
    used, rows = np.flatnonzero(planes.any(axis=(1, 2))), np.arange(len(planes))
    after = np.searchsorted(used, rows)
    before, after = used[np.maximum(after - 1, 0)], used[after]
    narrow = (after - before) * mask.spacing[axis] <= widest_gap
    planes = planes[np.where(narrow, np.where(rows - before < after - rows, before, after), rows)]
    outside = ndimage.label(~planes, IN_PLANE & ndimage.generate_binary_structure(3, 1))[0]
    solid = np.moveaxis(np.pad(outside != outside[:, :1, :1], ((1, 1), (0, 0), (0, 0))), 0, axis)
    return for_sampling(Volume(solid.view(np.uint8), mask.grid.crop((slice(-1, 0),) * 3).affine))
