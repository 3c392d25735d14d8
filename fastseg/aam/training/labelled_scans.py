"""A training case as the AAM reads it: upright, without padding, and with gaps in sparse labels filled."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from fastseg.aam.scan import upright
from fastseg.core.errors import InputError
from fastseg.core.padding import cut_sides, scanned_box
from fastseg.core.segmentation import Case, Segment, Structure
from fastseg.core.volume import Box, Grid, Volume, padded_box

FILLED_MARGIN = 0.1  # of a structure's size: how far beyond its drawn voxels it may be taken to go on
MASK_MARGIN = 0.05  # of the same, kept round a mask so that it can be resampled; at least two voxels


class LabelledScan(NamedTuple):
    channels: list[Volume]
    masks: list[Volume | None]  # each structure, cropped; None if it is not labelled
    ignored: Volume | None  # voxels whose label is not known, cropped

    def mirrored(self, partners: Sequence[int]) -> LabelledScan:
        """Left for right, with each structure taking its partner's mask."""
        masks = [mask and mirror_image(mask) for mask in (self.masks[partner] for partner in partners)]
        return LabelledScan([*map(mirror_image, self.channels)], masks, self.ignored and mirror_image(self.ignored))


def mirror_image(volume: Volume) -> Volume:
    return upright(Volume(volume.array, np.diag([-1.0, 1, 1, 1]) @ volume.affine))


def segments_of(case: Case, structures: Sequence[Structure]) -> list[Segment | None]:
    found = {segment.name: segment for segment in case.labels.segments if segment.inside.size}
    segments = [found.get(structure.name) for structure in structures]
    if not any(segments):
        raise InputError(f"case {case.name} has an empty mask")
    return segments


def _widened(box: Box, share: float, least: int, grid: Grid) -> Box:
    size_mm = np.cbrt(np.prod([part.stop - part.start for part in box] * grid.spacing))
    pads = np.maximum(np.ceil(share * size_mm / grid.spacing).astype(int), least).tolist()
    return padded_box(box, pads, grid.shape)


def _filled(segment: Segment, ignored: Segment, grid: Grid) -> Segment:
    """Each ignored voxel takes the label of the nearest known one. Only the shape models learn from this guess."""
    box = _widened(segment.box, FILLED_MARGIN, 2, grid)
    nearest = ndimage.distance_transform_edt(ignored.within(box), grid.spacing, False, True)
    return Segment.from_mask(segment.structure, segment.within(box)[tuple(nearest)], [part.start for part in box])


def labelled_scan(case: Case, structures: Sequence[Structure]) -> LabelledScan:
    grid, ignored, scanned = case.image.grid, case.labels.ignored, scanned_box(case.image)
    segments = segments_of(case, structures)
    if ignored is None or not ignored.inside.size:
        ignored = None
    else:
        segments = [segment and _filled(segment, ignored, grid) for segment in segments]

    def cropped(segment: Segment | None) -> Volume | None:
        if segment is None or not segment.inside.size:
            return None
        box = _widened(segment.box, MASK_MARGIN, 2, grid)
        return upright(Volume(segment.within(box), grid.crop(box).affine))

    channels = [upright(channel.crop(scanned)) for channel in case.image.channels]
    return LabelledScan(channels, [*map(cropped, segments)], cropped(ignored))


def sides_cut(case: Case, structures: Sequence[Structure]) -> np.ndarray:
    """(structures, 3, 2): 1 where the scan cuts a structure, 0 where it does not, NaN if it is not labelled."""
    scanned, unknown = scanned_box(case.image), np.full((3, 2), np.nan)
    segments = segments_of(case, structures)
    return np.array([unknown if one is None else cut_sides(one, scanned, case.image.grid) for one in segments], float)
