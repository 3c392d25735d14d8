"""The training cases, cut down to what training needs, and the sizes in millimetres that follow from them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from fastseg.aam.scan import (
    Normalisation,
    Reading,
    WorkingScan,
    learn_normalisation,
    plain_normalisation,
    working_scans,
)
from fastseg.aam.settings import Settings
from fastseg.aam.training.labelled_scans import LabelledScan, labelled_scan, mirror_image, segments_of, sides_cut
from fastseg.core.errors import InputError
from fastseg.core.modality import looks_like_ct
from fastseg.core.progress import tracked_map
from fastseg.core.segmentation import Case, Segment, Structure
from fastseg.core.volume import Volume, shared_box
from fastseg.geometry.resampling import sample

FEWEST_CASES = 4
# These four were chosen on head CT and hippocampus MR.
OVERVIEW_STEPS = 24  # voxels of the overview across the global frame
OVERVIEW_VOXELS = 300_000  # the most in the overview of a typical scan: it bounds the time to search for parts
GLOBAL_MARGIN = 0.22  # of the size of all structures together
LOCAL_MARGIN = 0.15  # of a structure's own size
KEPT_VOXELS = 1_000_000  # about the most of a scan, or of a mask, that stay in memory
LABEL_POINTS = 4000
SOMETIMES = 0.1  # a side that cuts most cases is usual for each structure that it cuts in this share of them
SHARED = 0.002  # structures overlap if this share of the smaller usually lies in the other


def label_points(mask: Volume) -> np.ndarray:
    """Patient positions of an even sample of a mask's voxels."""
    stride = max(round((mask.array.size / KEPT_VOXELS) ** (1 / 3)), 1)
    inside = mask.array >= 0.5 * mask.array.max()
    voxels = stride * np.argwhere(inside[::stride, ::stride, ::stride])
    voxels = voxels if len(voxels) else np.argwhere(inside)
    return mask.grid.to_patient(voxels[:: len(voxels) // LABEL_POINTS + 1])


@dataclass(frozen=True, eq=False)
class Subject:
    """A training case: an overview of its whole scan, the region round its labels, and those labels."""

    case: int  # a mirrored copy has its original's
    name: str
    overviews: list[Volume]  # of each channel
    scans: list[WorkingScan]
    masks: tuple[Volume | None, ...]  # the share of each voxel that is inside; None if not labelled
    ignored: Volume | None  # the share whose label is not known
    original: Callable[[], LabelledScan]  # reads the case again, at its own resolution

    @cached_property
    def points(self) -> tuple[np.ndarray | None, ...]:
        return tuple(None if mask is None else label_points(mask) for mask in self.masks)

    def with_overview(self, spacing: float) -> Subject:
        return replace(self, overviews=[WorkingScan(overview).overview(spacing) for overview in self.overviews])

    def mirrored(self, partners: Sequence[int]) -> Subject:
        """Left for right, with each structure taking its partner's mask."""

        def flip(volume: Volume) -> Volume:
            view = mirror_image(volume)
            return Volume(np.ascontiguousarray(view.array), view.affine)

        return replace(
            self,
            overviews=[*map(flip, self.overviews)],
            scans=[replace(scan, volume=mirror_image(scan.volume)) for scan in self.scans],
            masks=tuple(mask and flip(mask) for mask in (self.masks[partner] for partner in partners)),
            ignored=self.ignored and mirror_image(self.ignored),
            original=lambda: self.original().mirrored(partners),
        )


class Sizes(NamedTuple):
    """Millimetres. Triples run along R, A and S."""

    voxel: np.ndarray  # the median in the training scans
    overview: float
    global_margin: float
    local_margins: np.ndarray  # (structures,)
    local_spacings: np.ndarray  # (structures, 3)
    finest: np.ndarray  # of the subjects' scans
    extents: np.ndarray  # (structures + 1, 3), the last for all together
    thicknesses: np.ndarray  # (structures,): volume over surface


class TrainingSet(NamedTuple):
    subjects: list[Subject]
    sizes: Sizes
    normalisations: tuple[Normalisation, ...]
    overlapping: np.ndarray  # (structures, structures): whether the two share voxels in the labels
    usually_cut: np.ndarray  # (structures, 3, 2)
    hounsfield: bool  # whether most scans look like CT


class _Survey(NamedTuple):
    ct: list[bool]  # of each channel
    voxel: np.ndarray
    scan_mm3: float
    extents: np.ndarray  # NaN for a structure that is not labelled
    thicknesses: np.ndarray
    shared: np.ndarray  # (structures, structures): the share of the smaller that lies in the other
    cut: np.ndarray


def _thickness(mask: Volume) -> float:
    """The faces of voxels overstate a smooth surface's area by about a half."""
    faces = [np.count_nonzero(np.diff(mask.array, axis=axis)) / mask.spacing[axis] for axis in range(3)]
    return 1.5 * np.count_nonzero(mask.array) / max(sum(faces), 1e-9)


def _shared(segments: Sequence[Segment | None]) -> np.ndarray:
    shared = np.eye(len(segments))
    present = [(k, segment, segment.voxels) for k, segment in enumerate(segments) if segment]
    for (i, a, size), (j, b, other_size) in combinations(present, 2):
        here, there = shared_box(a.box, b.box)
        shared[i, j] = shared[j, i] = np.count_nonzero(a.inside[here] & b.inside[there]) / min(size, other_size)
    return shared


def _survey(cases: Sequence[Case], structures: Sequence[Structure], index: int) -> _Survey:
    case = cases[index]
    channels, masks, _ = labelled_scan(case, structures)
    points = {k: label_points(mask) for k, mask in enumerate(masks) if mask}
    points[len(structures)] = np.vstack(list(points.values()))
    grid, extents = channels[0].grid, np.full((len(structures) + 1, 3), np.nan)
    for k, cloud in points.items():
        extents[k] = np.ptp(cloud, axis=0) + grid.spacing
    return _Survey(
        [*map(looks_like_ct, channels)],
        grid.spacing,
        grid.voxel_ml * 1000 * np.prod(grid.shape),
        extents,
        np.array([_thickness(mask) if mask else np.nan for mask in masks]),
        _shared(segments_of(case, structures)),
        sides_cut(case, structures),
    )


def spacing_within(voxel: np.ndarray, extent: np.ndarray, voxels: int) -> np.ndarray:
    """The finest spacing, no finer than `voxel`, that covers `extent` in so many voxels; fine axes give way first."""
    floors = voxel.min() * 1.03 ** np.arange(200)
    spacings = np.maximum(voxel, floors[:, None])
    return spacings[np.argmax((extent / spacings).prod(axis=1) <= voxels)]


def _sizes(surveys: list[_Survey], settings: Settings) -> Sizes:
    voxel = np.median([survey.voxel for survey in surveys], axis=0)
    every = np.nanmedian([survey.extents for survey in surveys], axis=0)
    *extents, whole = every
    size = float(np.cbrt(whole.prod()))
    overview = max(
        size * (1 + 2 * GLOBAL_MARGIN) / OVERVIEW_STEPS,
        float(np.cbrt(np.median([survey.scan_mm3 for survey in surveys]) / OVERVIEW_VOXELS)),
        float(np.cbrt(voxel.prod())),
    )
    own_sizes, step = np.cbrt(np.prod(extents, axis=1)), float(np.cbrt(voxel.prod()))
    margins = np.maximum(LOCAL_MARGIN * own_sizes, max(2 * overview, 4 * step))
    spacings = [spacing_within(voxel, e + 2 * m, settings.frame_voxels) for e, m in zip(extents, margins, strict=True)]
    finest = np.maximum(np.min(spacings, axis=0), spacing_within(voxel, whole + 2 * margins.max(), KEPT_VOXELS))
    # A small organ in a large scan needs context round it to be found.
    global_margin = max(GLOBAL_MARGIN * size, (0.8 * OVERVIEW_STEPS * overview - size) / 2)
    thicknesses = np.nanmedian([survey.thicknesses for survey in surveys], axis=0)
    return Sizes(voxel, overview, global_margin, margins, np.maximum(spacings, finest), finest, every, thicknesses)


def _shares(mask: Volume | None, voxel: np.ndarray) -> Volume | None:
    if mask is None:
        return None
    scan = WorkingScan(mask, Reading(0.0, 1.0))
    return scan.region(scan.whole, spacing_within(voxel, mask.spacing * mask.shape, KEPT_VOXELS))


def _subject(
    cases: Sequence[Case], structures: Sequence[Structure], sizes: Sizes, plain: Sequence[Normalisation], index: int
) -> Subject:
    case = cases[index]
    channels, whole_masks, ignored = labelled_scan(case, structures)
    scans, masks = working_scans(channels, plain), tuple(_shares(mask, sizes.voxel) for mask in whole_masks)
    points = np.vstack([label_points(mask) for mask in masks if mask is not None])
    box = channels[0].grid.box_around(points, max(sizes.global_margin, sizes.local_margins.max()) + 4 * sizes.overview)
    return Subject(
        index,
        case.name,
        [scan.overview(sizes.overview) for scan in scans],
        [WorkingScan(scan.region(box, sizes.finest), scan.reading) for scan in scans],
        masks,
        _shares(ignored, sizes.voxel),
        lambda: labelled_scan(cases[index], structures),
    )


def _nearby_values(subject: Subject, channel: int, sizes: Sizes) -> np.ndarray:
    """Scan values in and round each structure, equally many for each."""
    rng = np.random.default_rng(0)
    volume = subject.scans[channel].volume
    points = np.vstack([rng.choice(points, 500) for points in subject.points if points is not None])
    values = sample(volume.array, volume.grid.to_voxels(points + rng.normal(0, sizes.overview / 2, points.shape)))
    return values[np.isfinite(values)]


def prepare(cases: Sequence[Case], structures: Sequence[Structure], settings: Settings) -> TrainingSet:
    if len(cases) < FEWEST_CASES:
        raise InputError(f"too few cases: an AAM needs at least {FEWEST_CASES}, and there are {len(cases)}")
    surveys = tracked_map(partial(_survey, cases, structures), range(len(cases)), "Measuring the cases")
    labelled = np.isfinite([survey.extents[:-1, 0] for survey in surveys]).sum(axis=0)
    for structure, count in zip(structures, labelled, strict=True):
        if count < FEWEST_CASES:
            raise InputError(f"too few cases: {structure.name} is labelled in {count}, and needs {FEWEST_CASES}")
    if len({len(survey.ct) for survey in surveys}) > 1:
        raise InputError("the cases do not all have the same number of channels")
    hounsfield, *others = (np.mean([survey.ct for survey in surveys], axis=0) > 0.5).tolist()
    cts = [hounsfield if settings.modality == "auto" else settings.modality == "ct", *others]
    sizes = _sizes(surveys, settings)
    read = partial(_subject, cases, structures, sizes, [*map(plain_normalisation, cts)])
    subjects = tracked_map(read, range(len(cases)), "Reading the cases")
    normalisations = tuple(
        learn_normalisation(ct, np.concatenate([_nearby_values(subject, channel, sizes) for subject in subjects]))
        for channel, ct in enumerate(cts)
    )
    overlapping = np.mean([survey.shared for survey in surveys], axis=0) > SHARED
    cut = np.array([survey.cut for survey in surveys])
    usually_cut = (np.nanmax(cut, axis=1).mean(axis=0) > 0.5) & (np.nanmean(cut, axis=0) > SOMETIMES)
    return TrainingSet(subjects, sizes, normalisations, overlapping, usually_cut, hounsfield)
