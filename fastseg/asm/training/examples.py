"""Reading the training cases, and deciding whether their tubes are followed or taken in the scans' slices."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from fastseg.asm.branch import joined
from fastseg.asm.frame import UNNAMED, slice_normal
from fastseg.asm.schema import AsmModel
from fastseg.asm.settings import Settings
from fastseg.asm.training.tubes import Crop, LabelledTube, solid_mask, tube_along, tube_in_slices
from fastseg.asm.tuning import Tuning
from fastseg.core.errors import InputError
from fastseg.core.modality import looks_like_ct
from fastseg.core.padding import scanned_box
from fastseg.core.progress import track, tracked_map
from fastseg.core.segmentation import Case, Segment, Structure
from fastseg.core.volume import Volume, corners
from fastseg.geometry.curves import arc_length
from fastseg.geometry.sections import Solid, tube_axis
from fastseg.geometry.skeleton import find_limbs
from fastseg.geometry.sweep import for_sampling

FEWEST_CASES = 3
# Shorter stacks keep their slices, where the shape model is worth most. The ventricles span 7 to 14, and the coarsest
# synthetic aneurysms 17 to 31.
FOLLOWED_SLICES = 15
WIDEST_GAP_MM = 12.0  # empty slices are filled over so far
THINNEST_BRANCH = 0.3  # of the trunk's width: thinner ones are not learned from

Output = TypeVar("Output")


class TrainingTubes(NamedTuple):
    tubes: list[LabelledTube]
    direction: np.ndarray  # in the patient, along which they run
    notes: list[str]  # on what was left out


def _crop(case: Case, structures: Sequence[Structure], settings: Settings) -> Crop:
    names = {structure.name for structure in structures}
    segments = [segment for segment in case.labels.segments if segment.name in names and segment.voxels]
    lumen = [segment for segment in segments if segment.name == settings.lumen]
    if len(segments) == len(lumen):
        raise InputError(f"the mask of {', '.join(sorted(names - {settings.lumen}))} is empty")
    if settings.lumen and not lumen:
        raise InputError(f"the mask of {settings.lumen} is empty")
    wall, grid = joined(segments), case.image.grid
    masks = [Volume(segment.inside, grid.crop(segment.box).affine) for segment in (wall, *lumen)]
    axis = settings.axis if settings.axis >= 0 else tube_axis(wall, grid)
    extent = masks[0].grid.to_patient(corners(np.zeros(3), np.subtract(wall.inside.shape, 1)))
    margin = Tuning.margin_radii / 2 * np.delete(wall.inside.shape * grid.spacing, axis).min()
    image = case.image.crop(grid.box_around(extent, margin))
    if image.array.size < case.image.array.size / 2:  # so that the rest of the scan can be freed
        image = Volume(image.array.copy("K"), image.affine)
    scanned = scanned_box(case.image)[axis]
    at_edge = wall.box[axis].start <= scanned.start or wall.box[axis].stop >= scanned.stop
    return Crop(case.name, image, masks, axis, looks_like_ct(case.image), at_edge)


def _is_followed(crops: Sequence[Crop], settings: Settings) -> bool:
    if settings.sections != "auto":
        return settings.sections == "perpendicular"
    spans = [np.multiply(crop.masks[0].shape, crop.image.spacing).max() / crop.image.spacing.max() for crop in crops]
    return settings.appearance == "learned" and settings.axis < 0 and bool(np.median(spans) >= FOLLOWED_SLICES)


def _centre_lines(crop: Crop) -> tuple[Crop, list[tuple[np.ndarray, np.ndarray]]]:
    """The crop made ready for sampling, and the points and radii of its main route and of its other large branches."""
    masks = [solid_mask(mask, crop.axis, WIDEST_GAP_MM) for mask in crop.masks]
    wall, grid = Segment.from_mask(UNNAMED, masks[0].array), masks[0].grid
    limbs = find_limbs(Solid.of(wall, grid, tube_axis(wall, grid)))
    lines = []
    for limb in limbs:
        own = arc_length(limb.points) >= limb.mouth
        points, radii = limb.points[own], limb.radii[own]
        is_large = limb.parent >= 0 and limb.calibre > THINNEST_BRANCH * limbs[0].calibre
        if len(points) > 1 and (limb is limbs[0] or (is_large and arc_length(points)[-1] > 3 * limb.calibre)):
            lines.append((points, radii))
    if not lines:
        raise InputError("the mask has no centre line")
    return replace(crop, image=for_sampling(crop.image), masks=masks), lines


def _attempt(refusals: dict[str, str], name: str, function: Callable[[], Output]) -> list[Output]:
    """The function's result in a list, which is empty if it refuses the case."""
    try:
        return [function()]
    except InputError as error:
        refusals[name] = f"{name}: {error}"
        return []


def _followed(
    crops: Sequence[Crop], direction: np.ndarray, radius: float | None, refusals: dict[str, str]
) -> list[LabelledTube]:
    found = tracked_map(
        lambda crop: _attempt(refusals, crop.name, partial(_centre_lines, crop)), crops, "Finding centre lines"
    )
    usable = [pair for pairs in found for pair in pairs]
    typical = radius or float(np.median([lines[0][1].mean() for _, lines in usable] or [1]))

    def trace(item: tuple[Crop, tuple[np.ndarray, np.ndarray]]) -> list[LabelledTube]:
        crop, (line, radii) = item
        way = 1 if (line[-1] - line[0]) @ direction >= 0 else -1
        return _attempt(refusals, crop.name, partial(tube_along, crop, line[::way], radii[::way], typical))

    traced = tracked_map(trace, [(crop, line) for crop, lines in usable for line in lines], "Tracing contours")
    return [tube for tubes in traced for tube in tubes]


def read_tubes(
    cases: Sequence[Case], structures: Sequence[Structure], settings: Settings, earlier: AsmModel | None = None
) -> TrainingTubes:
    """The usable tubes, seen as an `earlier` model sees them if there is one."""
    crops: list[Crop] = []
    refusals: dict[str, str] = {}
    notes: list[str] = []
    for index in track(range(len(cases)), "Reading cases"):
        case = cases[index]
        crops += _attempt(refusals, case.name, partial(_crop, case, structures, settings))
    normals = np.array([slice_normal(crop.image.grid, crop.axis) for crop in crops]).reshape(-1, 3)
    direction = np.linalg.eigh(normals.T @ normals)[1][:, -1]
    direction = earlier.direction if earlier else direction * np.sign(direction[np.abs(direction).argmax()])
    if crops and (earlier.follower if earlier else _is_followed(crops, settings)):
        tubes = _followed(crops, direction, earlier.radius if earlier else None, refusals)
    else:
        traced = (_attempt(refusals, crop.name, partial(tube_in_slices, crop, direction, notes)) for crop in crops)
        tubes = [tube for some in track(traced, "Tracing contours", len(crops)) for tube in some]
    causes = [refusals[name] for name in sorted(refusals)]
    if (count := len({id(tube.crop) for tube in tubes})) < FEWEST_CASES:
        cause = f" ({causes[0]})" if causes else ""
        raise InputError(f"too few cases: training needs {FEWEST_CASES} labelled tubes and has {count}{cause}")
    return TrainingTubes(tubes, direction, [f"{cause}; case left out" for cause in causes] + notes)
