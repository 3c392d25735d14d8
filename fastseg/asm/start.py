"""What the user drew or clicked, as contours and centre points on slices (section 4.3)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fastseg.asm.contours import radii, signed_areas
from fastseg.asm.frame import Frame, slice_normal
from fastseg.asm.schema import AsmModel
from fastseg.core.errors import InputError
from fastseg.core.volume import Volume, bounding_box

DOT_RADII, END_DOT_RADII = 0.35, 0.12  # a mark narrower than this share of a typical slice is a dot, not a contour
CLOSED_CURVE_POINTS = 128
ONE_SLICE = "the start marks only one slice: it needs the first and the last slice of the tube"


@dataclass(frozen=True, eq=False)
class Start:
    """Both mappings are keyed by slice of the frame's view."""

    frame: Frame
    contours: dict[int, np.ndarray]
    dots: dict[int, np.ndarray]
    reversed: bool = False  # the tube tapers the other way from those of training, so its slices are taken backwards

    @property
    def marked(self) -> list[int]:
        return sorted(self.contours | self.dots)

    @property
    def span(self) -> np.ndarray:
        return np.arange(self.marked[0], self.marked[-1] + 1)


def _axis_of(used: list[np.ndarray], image: Volume, model: AsmModel) -> int:
    """The array axis across which the marks lie in a few slices, far apart, given the indices used along each."""
    counts = [len(indices) for indices in used]
    usual = int(np.argmax([abs(slice_normal(image.grid, axis) @ model.direction) for axis in range(3)]))
    extents = np.array([np.ptp(indices) for indices in used]) * image.spacing
    extents[usual] *= 2
    axis = min(range(3), key=lambda axis: (max(counts[axis], 3), -extents[axis]))
    if counts[axis] == 1 or (counts[usual] == 1 and extents[axis] < model.length / 3):
        raise InputError(ONE_SLICE)
    whole_mask = all(count > max(np.ptp(indices), 3) for count, indices in zip(counts, used, strict=True))
    return usual if whole_mask else axis


def _from_mask(model: AsmModel, image: Volume, mask: Volume, reverse: bool) -> Start:
    if not mask.grid.matches(image.grid):
        how = f"{mask.shape} voxels against {image.shape}" if mask.shape != image.shape else "their affines differ"
        raise InputError(f"the start lies on another grid than the image: {how}")
    marks = mask.array > 0 if mask.array.dtype.kind == "f" else mask.array
    box = bounding_box(marks)
    if not (marks := marks[box] != 0).size:
        raise InputError("the start is empty")
    used = [np.flatnonzero(marks.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    frame = Frame.along(image, _axis_of(used, image, model), model.direction, reverse=reverse)
    box, marks = frame.take(Volume(marks, image.grid.crop(box).affine))
    start = Start(frame, {}, {}, reverse)
    for index in np.flatnonzero(marks.any(axis=(0, 1))).tolist():
        outline, plane = frame.outline(marks[:, :, index], box), box[2].start + index
        is_end = index in (0, marks.shape[2] - 1)
        least = min(END_DOT_RADII * model.radius, 0.6 * model.end_radii.min()) if is_end else DOT_RADII * model.radius
        if radii(outline) > least and np.count_nonzero(marks[:, :, index]) > 4:
            start.contours[plane] = outline
        else:
            start.dots[plane] = outline.mean(axis=0)
    return start


def _closed_curve(points: np.ndarray) -> np.ndarray:
    """A smooth anticlockwise curve through points round a contour: in their order, unless that crosses itself."""
    from scipy.interpolate import CubicSpline

    offsets = points - points.mean(axis=0)
    by_angle = points[np.argsort(np.arctan2(offsets[:, 1], offsets[:, 0]))]

    def sides(ring: np.ndarray) -> np.ndarray:
        return np.linalg.norm(ring - np.roll(ring, -1, axis=0), axis=1)

    ring = min(points if signed_areas(points) > 0 else points[::-1], by_angle, key=lambda ring: sides(ring).sum())
    ring = ring[sides(ring) > 1e-6]
    arc = np.append(0, np.cumsum(sides(ring)))
    curve = CubicSpline(arc, np.vstack([ring, ring[:1]]), bc_type="periodic")
    return np.asarray(curve(np.linspace(0, arc[-1], CLOSED_CURVE_POINTS, endpoint=False)))


def checked_points(points: np.ndarray, image: Volume, what: str) -> np.ndarray:
    """Points (n, 3) in RAS millimetres that all lie in the scan."""
    points = np.atleast_2d(points)
    if points.dtype.kind not in "iuf" or points.shape[1:] != (3,) or not len(points) or not np.isfinite(points).all():
        raise InputError(f"{what} must be finite points of shape (n, 3), in RAS millimetres")
    voxels = image.grid.to_voxels(points)
    if (outside := ((voxels <= -0.5) | (voxels >= np.array(image.shape) - 0.5)).any(axis=1)).any():
        raise InputError(f"{what} has a point outside the scan: RAS {points[outside][0].round(1).tolist()} mm")
    return points.astype(np.float64)


def _from_points(model: AsmModel, image: Volume, points: np.ndarray, reverse: bool) -> Start:
    points = checked_points(points, image, "the start")
    used = [np.unique(indices) for indices in np.rint(image.grid.to_voxels(points)).T]
    start = Start(Frame.along(image, _axis_of(used, image, model), model.direction, reverse=reverse), {}, {}, reverse)
    places, slices = start.frame.locate(points)
    for index in np.unique(slices).tolist():
        group = places[slices == index]
        if len(group) >= 3 and np.linalg.svd(group - group.mean(axis=0))[1][1] > model.spacing[0]:
            start.contours[index] = _closed_curve(group)
        else:
            start.dots[index] = group.mean(axis=0)
    return start


def tapers_backwards(model: AsmModel, first: np.ndarray, last: np.ndarray) -> bool:
    """Whether the training tubes clearly narrow one way, and a tube with these end contours the other."""
    tapers = np.log(model.end_radii[:, 0] / model.end_radii[:, 1])
    taper = np.log((radii(first) + 1e-6) / (radii(last) + 1e-6))
    clear = abs(tapers.mean()) > max(tapers.std(), 0.2)
    return bool(clear and abs(taper) > 0.05 and np.mean(tapers * taper < 0) > 0.9)


def read_start(model: AsmModel, image: Volume, marks: Volume | np.ndarray) -> Start:
    """Understand a start mask on the image's grid, or RAS points."""

    def read(reverse: bool) -> Start:
        if isinstance(marks, Volume):
            return _from_mask(model, image, marks, reverse)
        return _from_points(model, image, marks, reverse)

    start = read(False)
    if len(start.marked) < 2:
        raise InputError(ONE_SLICE)
    ends = [start.contours[index] for index in (start.marked[0], start.marked[-1]) if index in start.contours]
    return read(True) if len(ends) == 2 and tapers_backwards(model, *ends) else start
