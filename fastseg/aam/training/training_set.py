"""The training cases, cut down to what training needs, and the sizes in millimetres that follow from them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from fastseg.aam.scan import Scan, Tone, learn_tone, upright
from fastseg.aam.settings import Settings
from fastseg.core.errors import InputError
from fastseg.core.modality import looks_like_ct
from fastseg.core.segmentation import Case, Segment, Structure
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import sample

FEWEST_CASES = 4
OVERVIEW_STEPS = 24  # voxels of the overview across the global frame
OVERVIEW_VOXELS = 300_000  # the most in the overview of a typical scan: it bounds the time to search for parts
GLOBAL_MARGIN = 0.22  # of the size of all structures together
LOCAL_MARGIN = 0.15  # of a structure's own size
LABEL_POINTS = 4000


def label_points(mask: Volume) -> np.ndarray:
    """Patient positions of an even sample of a mask's voxels."""
    voxels = np.argwhere(mask.array >= 0.5 * mask.array.max())
    return mask.grid.to_patient(voxels[:: len(voxels) // LABEL_POINTS + 1])


@dataclass(frozen=True, eq=False)
class Subject:
    """A training case: an overview of its whole scan, the region round its labels, and those labels."""

    case: int  # a mirrored copy has its original's
    overview: Volume
    scan: Scan
    masks: tuple[Volume | None, ...]  # the share of each voxel that is inside; None if not labelled

    @cached_property
    def points(self) -> tuple[np.ndarray | None, ...]:
        return tuple(None if mask is None else label_points(mask) for mask in self.masks)

    def mirrored(self, partners: Sequence[int]) -> Subject:
        """Left for right, with each structure taking its partner's mask."""

        def flip(volume: Volume) -> Volume:
            view = upright(Volume(volume.array, np.diag([-1.0, 1, 1, 1]) @ volume.affine))
            return Volume(np.ascontiguousarray(view.array), view.affine)

        masks = tuple(None if (mask := self.masks[partner]) is None else flip(mask) for partner in partners)
        return Subject(self.case, flip(self.overview), Scan(flip(self.scan.volume), self.scan.limits), masks)


class Sizes(NamedTuple):
    """Millimetres. Triples run along R, A and S."""

    voxel: np.ndarray  # the median in the training scans
    overview: float
    global_margin: float
    local_margins: np.ndarray  # (structures,)
    local_spacings: np.ndarray  # (structures, 3)
    finest: np.ndarray


class TrainingSet(NamedTuple):
    subjects: list[Subject]
    sizes: Sizes
    tone: Tone
    overlapping: np.ndarray  # (structures, structures): whether the two share voxels in the labels
    hounsfield: bool  # whether most scans look like CT


class _Survey(NamedTuple):
    ct: bool
    voxel: np.ndarray
    scan_mm3: float
    extents: np.ndarray  # (structures + 1, 3), the last for all together; NaN if not labelled
    shared: np.ndarray  # (structures, structures): the share of the smaller that lies in the other


def _segments(case: Case, structures: Sequence[Structure]) -> list[Segment | None]:
    found = {segment.name: segment for segment in case.labels.segments if segment.voxels}
    return [found.get(structure.name) for structure in structures]


def _mask(grid: Grid, segment: Segment) -> Volume:
    return upright(Volume(segment.inside, grid.crop(segment.box).affine))


def _survey(cases: Sequence[Case], structures: Sequence[Structure], index: int) -> _Survey:
    case = cases[index]
    grid, segments = case.image.grid, _segments(case, structures)
    points = {k: label_points(_mask(grid, segment)) for k, segment in enumerate(segments) if segment}
    if not points:
        raise InputError(f"case {case.name} has an empty mask")
    points[len(structures)] = np.vstack(list(points.values()))
    voxel = upright(case.image).spacing
    extents = np.full((len(structures) + 1, 3), np.nan)
    for k, cloud in points.items():
        extents[k] = np.ptp(cloud, axis=0) + voxel
    shared = [
        [(a.inside & b.within(a.box)).sum() / min(a.voxels, b.voxels) if a and b else 0 for b in segments]
        for a in segments
    ]
    return _Survey(
        looks_like_ct(case.image), voxel, grid.voxel_ml * 1000 * np.prod(grid.shape), extents, np.array(shared)
    )


def spacing_within(voxel: np.ndarray, extent: np.ndarray, voxels: int) -> np.ndarray:
    """The finest spacing, no finer than `voxel`, that covers `extent` in so many voxels; fine axes give way first."""
    floors = voxel.min() * 1.03 ** np.arange(200)
    spacings = np.maximum(voxel, floors[:, None])
    return spacings[np.argmax((extent / spacings).prod(axis=1) <= voxels)]


def _sizes(surveys: list[_Survey], settings: Settings) -> Sizes:
    voxel = np.median([survey.voxel for survey in surveys], axis=0)
    *extents, whole = np.nanmedian([survey.extents for survey in surveys], axis=0)
    size = float(np.cbrt(whole.prod()))
    overview = max(
        size * (1 + 2 * GLOBAL_MARGIN) / OVERVIEW_STEPS,
        float(np.cbrt(np.median([survey.scan_mm3 for survey in surveys]) / OVERVIEW_VOXELS)),
        float(np.cbrt(voxel.prod())),
    )
    margins = np.maximum(LOCAL_MARGIN * np.cbrt(np.prod(extents, axis=1)), max(2 * overview, 4 * np.cbrt(voxel.prod())))
    spacings = [spacing_within(voxel, e + 2 * m, settings.frame_voxels) for e, m in zip(extents, margins, strict=True)]
    finest = np.min([*spacings, *(spacing_within(voxel, 1.3 * e, settings.network_voxels) for e in extents)], axis=0)
    # A small organ in a large scan needs context round it to be found.
    global_margin = max(GLOBAL_MARGIN * size, (0.8 * OVERVIEW_STEPS * overview - size) / 2)
    return Sizes(voxel, overview, global_margin, margins, np.array(spacings), finest)


def _subject(cases: Sequence[Case], structures: Sequence[Structure], sizes: Sizes, ct: bool, index: int) -> Subject:
    case = cases[index]
    scan = Scan.of(case.image, ct)
    masks: list[Volume | None] = []
    for segment in _segments(case, structures):
        if segment is None:
            masks.append(None)
            continue
        grid = case.image.grid
        pad = np.ceil(3 * sizes.finest.max() / grid.spacing).astype(int)
        box = tuple(
            slice(max(p.start - n, 0), min(p.stop + n, s)) for p, n, s in zip(segment.box, pad, grid.shape, strict=True)
        )
        mask = Scan(upright(Volume(segment.within(box), grid.crop(box).affine)), (0, 1))
        masks.append(mask.region(tuple(slice(0, size) for size in mask.volume.shape), sizes.finest))
    points = np.vstack([label_points(mask) for mask in masks if mask is not None])
    reach = max(sizes.global_margin, sizes.local_margins.max()) + 4 * sizes.overview
    region = scan.region(scan.volume.grid.box_around(points, reach), sizes.finest)
    return Subject(index, scan.overview(sizes.overview), Scan(region, scan.limits), tuple(masks))


def _nearby_values(subject: Subject, sizes: Sizes) -> np.ndarray:
    """Scan values in and round each structure, equally many for each."""
    rng = np.random.default_rng(0)
    volume = subject.scan.volume
    clouds = [rng.choice(points, 500) for points in subject.points if points is not None]
    points = np.vstack(clouds)
    values = sample(volume.array, volume.grid.to_voxels(points + rng.normal(0, sizes.overview / 2, points.shape)))
    return values[np.isfinite(values)]


def prepare(cases: Sequence[Case], structures: Sequence[Structure], settings: Settings) -> TrainingSet:
    if len(cases) < FEWEST_CASES:
        raise InputError(f"too few cases: an AAM needs at least {FEWEST_CASES}, and there are {len(cases)}")
    surveys = parallel_map(partial(_survey, cases, structures), range(len(cases)))
    labelled = np.isfinite([survey.extents[:-1, 0] for survey in surveys]).sum(axis=0)
    for structure, count in zip(structures, labelled, strict=True):
        if count < FEWEST_CASES:
            raise InputError(f"too few cases: {structure.name} is labelled in {count}, and needs {FEWEST_CASES}")
    hounsfield = 2 * sum(survey.ct for survey in surveys) > len(surveys)
    ct = hounsfield if settings.modality == "auto" else settings.modality == "ct"
    sizes = _sizes(surveys, settings)
    subjects = parallel_map(partial(_subject, cases, structures, sizes, ct), range(len(cases)))
    tone = learn_tone(ct, np.concatenate([_nearby_values(subject, sizes) for subject in subjects]))
    return TrainingSet(
        subjects, sizes, tone, np.mean([survey.shared for survey in surveys], axis=0) > 0.002, hounsfield
    )
