"""What the user drew or clicked, as dots and closed outlines in slices across one array axis."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastseg.asm.contours import radii, signed_areas
from fastseg.asm.frame import SliceFrame, slice_normal
from fastseg.asm.schema import AsmModel
from fastseg.core.errors import InputError
from fastseg.core.points import checked_points
from fastseg.core.volume import Volume, bounding_box

CLOSED_CURVE_POINTS = 128
ONE_SLICE = "the start marks only one slice: it needs the first and the last slice of the tube"


class Sketch(NamedTuple):
    """Outlines (n, 2) and dots (2,) in the frame's coordinates, each with its slice."""

    frame: SliceFrame
    outlines: list[tuple[int, np.ndarray]]
    dots: list[tuple[int, np.ndarray]]


def _usual_axis(model: AsmModel, image: Volume) -> int:
    """The axis of the scan's thick slices, if it and the training scans have such; else the one in their direction."""
    if model.spacing[2] > 2 * model.spacing[:2].max() and image.spacing.max() > 2 * np.median(image.spacing):
        return int(image.spacing.argmax())
    return int(np.argmax([abs(slice_normal(image.grid, axis) @ model.direction) for axis in range(3)]))


def _axis_of_drawing(used: list[np.ndarray], image: Volume, model: AsmModel) -> int:
    """The array axis across which a drawing lies in a few slices, far apart, given the indices used along each."""
    counts, usual = [len(indices) for indices in used], _usual_axis(model, image)
    extents = np.array([np.ptp(indices) for indices in used]) * image.spacing
    extents[usual] *= 2
    whole_mask = all(count > max(np.ptp(indices), 3) for count, indices in zip(counts, used, strict=True))
    return usual if whole_mask else min(range(3), key=lambda axis: (max(counts[axis], 3), -extents[axis]))


def _axis_of_clicks(voxels: np.ndarray, image: Volume, model: AsmModel) -> int:
    """The usual axis, unless the clicks lie much further apart along another."""
    usual, extents = _usual_axis(model, image), np.ptp(voxels, axis=0) * image.spacing
    return (
        int(extents.argmax()) if extents.max() > max(2 * extents[usual], model.length / 3, 2 * model.radius) else usual
    )


def _closed(plane: np.ndarray, largest_gap: float) -> np.ndarray:
    """A drawing with any outline that has small gaps closed and filled. Filled shapes stay as they are."""
    from scipy import ndimage

    reach = largest_gap / 2 * min(part.stop - part.start for part in bounding_box(plane[..., None])[:2])
    margin = int(reach) + 2
    padded = np.pad(plane, margin)
    distances = ndimage.distance_transform_edt(~padded)
    for radius in np.geomspace(1, max(reach, 1), 4):
        near = distances <= radius
        hole = ndimage.binary_fill_holes(near) & ~near
        if hole.any():
            inside = ndimage.distance_transform_edt(~hole) <= radius + 1
            whole = ndimage.binary_fill_holes(
                padded | (inside & (ndimage.distance_transform_edt(near | hole) > radius))
            )
            if np.count_nonzero(whole) > 1.7 * np.count_nonzero(padded):
                return np.asarray(whole[margin:-margin, margin:-margin])
    return plane


def _pieces(
    plane: np.ndarray, frame: SliceFrame, box: tuple[slice, ...], largest_gap: float
) -> list[tuple[np.ndarray, int]]:
    """The outline and the pixel count of each separate mark in one slice, the largest first."""
    outline, count = frame.outline(plane, box), int(np.count_nonzero(plane))
    rows, columns = (part.stop - part.start for part in bounding_box(plane[..., None])[:2])
    if signed_areas(outline) > max(0.95 * count - 1, 0.55 * rows * columns - 1) * abs(np.linalg.det(frame.pixel)):
        return [(outline, count)]  # one plain shape, as nearly always: SciPy need not be imported
    from scipy import ndimage

    labels, number = ndimage.label(ndimage.binary_fill_holes(_closed(plane, largest_gap)), np.ones((3, 3)))
    pieces = [
        (frame.outline(labels == label, box), int(np.count_nonzero(labels == label))) for label in range(1, number + 1)
    ]
    return sorted(pieces, key=lambda piece: -piece[1])


def _from_mask(model: AsmModel, image: Volume, mask: Volume, reverse: bool) -> Sketch:
    if not mask.grid.matches(image.grid):
        how = f"{mask.shape} voxels against {image.shape}" if mask.shape != image.shape else "their affines differ"
        raise InputError(f"the start lies on another grid than the image: {how}")
    marks = mask.array > 0 if mask.array.dtype.kind == "f" else mask.array
    box = bounding_box(marks)
    if not (marks := marks[box] != 0).size:
        raise InputError("the start is empty")
    used = [np.flatnonzero(marks.any(axis=others)) for others in ((1, 2), (0, 2), (0, 1))]
    if (dots := _dots_alone(model, image, marks, used)) is not None:
        return _from_points(model, image, image.grid.crop(box).to_patient(dots), reverse)
    frame = SliceFrame.along(image, _axis_of_drawing(used, image, model), model.direction, reverse=reverse)
    box, marks = frame.take(Volume(marks, image.grid.crop(box).affine))
    sketch, tuning = Sketch(frame, [], []), model.tuning
    for index in np.flatnonzero(marks.any(axis=(0, 1))).tolist():
        is_end, plane = index in (0, marks.shape[2] - 1), box[2].start + index
        least = (
            min(tuning.end_dot_radii * model.radius, 0.6 * model.end_radii.min())
            if is_end
            else tuning.dot_radii * model.radius
        )
        pieces = _pieces(marks[:, :, index], frame, box, tuning.largest_gap)
        for outline, count in pieces:
            if count < 0.1 * pieces[0][1]:  # a slip of the brush
                break
            if radii(outline) > least and count > 4:
                sketch.outlines.append((plane, outline))
            else:
                sketch.dots.append((plane, outline.mean(axis=0)))
    return sketch


def _dots_alone(model: AsmModel, image: Volume, marks: np.ndarray, used: list[np.ndarray]) -> np.ndarray | None:
    """The voxel at the middle of each mark, if all are single voxels or balls from a brush."""
    if max(len(indices) for indices in used) >= np.count_nonzero(marks) / 2:
        voxels = np.argwhere(marks)
        touching = (np.abs(voxels[:, None] - voxels).max(axis=2) <= 1).sum() > len(voxels)
        if not touching:
            return voxels
    if min(len(indices) for indices in used) <= 3:
        return None
    from scipy import ndimage

    labels = ndimage.label(marks, np.ones((3, 3, 3)))[0]
    boxes = np.array([[(part.start, part.stop) for part in box] for box in ndimage.find_objects(labels)])
    sizes = np.diff(boxes)[..., 0]
    widths = (sizes * image.spacing).max(axis=1) / 2 / model.radius
    small = (widths < model.tuning.end_dot_radii) | ((sizes.min(axis=1) > 1) & (widths < model.tuning.dot_radii))
    return boxes.mean(axis=2) - 0.5 if small.all() else None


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


def _rings(model: AsmModel, points: np.ndarray, slices: np.ndarray) -> list[int]:
    """The slices in which points go round a section, unlike clicks along the tube that happen to share a slice."""
    rings = []
    for index in np.unique(slices).tolist():
        if len(group := points[slices == index]) >= 3:
            spreads = np.linalg.svd(group - group.mean(axis=0))[1] / np.sqrt(len(group) / 2)
            if spreads[1] > max(0.3 * spreads[0], model.spacing[0] / 2) and spreads[0] < 3.5 * model.radius:
                rings.append(index)
    ends = {slices.min(), slices.max()}
    return (
        rings
        if ends & set(rings) and (len(ends) > 1 or len(points) > 7) and np.isin(slices, rings).mean() > 0.6
        else []
    )


def _from_points(model: AsmModel, image: Volume, points: np.ndarray, reverse: bool) -> Sketch:
    voxels = np.rint(image.grid.to_voxels(points)).astype(int)
    ringed = [np.isin(slices, _rings(model, points, slices)).sum() for slices in voxels.T]
    axis = int(np.argmax(ringed)) if max(ringed) else _axis_of_clicks(voxels, image, model)
    sketch = Sketch(SliceFrame.along(image, axis, model.direction, reverse=reverse), [], [])
    places, slices = sketch.frame.locate(points)
    rings = _rings(model, points, slices)
    sketch.outlines.extend((index, _closed_curve(places[slices == index])) for index in rings)
    sketch.dots.extend(
        (index, place) for index, place in zip(slices.tolist(), places, strict=True) if index not in rings
    )
    return sketch


def read_sketch(model: AsmModel, image: Volume, marks: Volume | np.ndarray, *, reverse: bool = False) -> Sketch:
    """Understand a start mask on the image's grid, or RAS points. If `reverse`, slices are numbered backwards."""
    if isinstance(marks, Volume):
        return _from_mask(model, image, marks, reverse)
    return _from_points(model, image, checked_points(marks, image.grid, "the start"), reverse)
