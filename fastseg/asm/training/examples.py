"""Training cases cut down to their tubes, and the sizes that follow from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fastseg.asm.contours import equidistant, interpolate
from fastseg.asm.frame import Frame, slice_normal
from fastseg.asm.pyramid import MARGIN_RADII
from fastseg.asm.settings import Settings
from fastseg.asm.training.landmarks import outlines, tube_axis, unbranched_run
from fastseg.core.errors import InputError
from fastseg.core.modality import looks_like_ct
from fastseg.core.progress import track
from fastseg.core.segmentation import Case, Segment, Structure
from fastseg.core.volume import Volume, corners

FEWEST_CASES = 3
FEWEST_SLICES = 3


@dataclass(frozen=True, eq=False)
class Tube:
    """One training case."""

    name: str
    frame: Frame  # of a crop
    slices: np.ndarray  # of the frame's view, without gaps
    outlines: tuple[np.ndarray, ...]  # dense contours of the wall, then of the lumen if it is learned
    hounsfield: bool
    ends_at_edge: bool  # the labels reach the first or last slice of the scan

    @property
    def positions(self) -> np.ndarray:
        return np.linspace(0, 1, len(self.slices))

    def landmarks(self, boundary: int, slices: int, points: int) -> np.ndarray:
        return interpolate(equidistant(self.outlines[boundary], points), self.positions, np.linspace(0, 1, slices))


@dataclass(frozen=True, eq=False)
class _Crop:
    name: str
    image: Volume
    masks: list[Volume]
    axis: int
    hounsfield: bool
    ends_at_edge: bool


def _joined(case: Case, segments: list[Segment]) -> Volume:
    low = np.min([[part.start for part in segment.box] for segment in segments], axis=0)
    high = np.max([[part.stop for part in segment.box] for segment in segments], axis=0)
    box = tuple(map(slice, low.tolist(), high.tolist()))
    return Volume(np.any([segment.within(box) for segment in segments], axis=0), case.image.grid.crop(box).affine)


def _crop(case: Case, structures: Sequence[Structure], settings: Settings) -> _Crop:
    names = {structure.name for structure in structures}
    segments = [segment for segment in case.labels.segments if segment.name in names and segment.voxels]
    lumen = [segment for segment in segments if segment.name == settings.lumen]
    if len(segments) == len(lumen):
        raise InputError(f"the mask of {', '.join(sorted(names - {settings.lumen}))} is empty")
    if settings.lumen and not lumen:
        raise InputError(f"the mask of {settings.lumen} is empty")
    masks = [_joined(case, group) for group in (segments, lumen) if group]
    wall, grid = masks[0], case.image.grid
    axis = settings.axis if settings.axis >= 0 else tube_axis(wall.shape, wall.spacing)
    extent = wall.grid.to_patient(corners(np.zeros(3), np.subtract(wall.shape, 1)))
    tight = grid.box_around(extent)[axis]
    box = list(grid.box_around(extent, MARGIN_RADII / 2 * np.delete(wall.shape * wall.spacing, axis).min()))
    box[axis] = tight
    image = case.image.crop(tuple(box))
    at_edge = tight.start == 0 or tight.stop == grid.shape[axis]
    return _Crop(
        case.name, Volume(image.array.copy("K"), image.affine), masks, axis, looks_like_ct(case.image), at_edge
    )


def _tube(crop: _Crop, direction: np.ndarray, notes: list[str]) -> Tube:
    frame = Frame.along(crop.image, crop.axis, direction)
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
    return Tube(crop.name, frame, slices, contours, crop.hounsfield, crop.ends_at_edge)


def read_tubes(
    cases: Sequence[Case], structures: Sequence[Structure], settings: Settings
) -> tuple[list[Tube], np.ndarray, list[str]]:
    """The usable tubes, the patient direction along which they run, and notes on what was left out."""
    crops, tubes, refusals = [], [], []
    notes: list[str] = []
    for index in track(range(len(cases)), "Reading cases"):
        case = cases[index]
        try:
            crops.append(_crop(case, structures, settings))
        except InputError as error:
            refusals.append(f"{case.name}: {error}")
    normals = np.array([slice_normal(crop.image.grid, crop.axis) for crop in crops]).reshape(-1, 3)
    direction = np.linalg.eigh(normals.T @ normals)[1][:, -1]
    direction = direction * np.sign(direction[np.abs(direction).argmax()])
    for crop in track(crops, "Tracing contours"):
        try:
            tubes.append(_tube(crop, direction, notes))
        except InputError as error:
            refusals.append(f"{crop.name}: {error}")
    if len(tubes) < FEWEST_CASES:
        cause = f" ({refusals[0]})" if refusals else ""
        raise InputError(f"too few cases: training needs {FEWEST_CASES} labelled tubes and has {len(tubes)}{cause}")
    return tubes, direction, [f"{refusal}; case left out" for refusal in refusals] + notes
