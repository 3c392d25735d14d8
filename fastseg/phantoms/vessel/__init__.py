"""Synthetic CT scans of large arteries, varied far beyond life. The built-in `aorta` model learns from these alone.

The ranges in this package come from general knowledge of CT and anatomy. None was fitted to a real scan, but the
width of the label round a healthy wall was narrowed after looking at results on three.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Case, Segment, Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import resampling_matrix, separable, smooth
from fastseg.phantoms.vessel.course import BENDS, BEYOND, Course, random_courses
from fastseg.phantoms.vessel.neighbours import Body, paint_neighbours
from fastseg.phantoms.vessel.wall import LUMENS, VesselPainter

WALL, LUMEN = Structure("aorta", 1), Structure("lumen", 2)
MOST_VOXELS = 1.3e6  # a large vessel is painted on a coarser grid, so that a thousand fit in memory


class Vessel(NamedTuple):
    """A synthetic scan and what is known about it.

    Attributes
    ----------
    case : Case
        The scan in Hounsfield units, with the segments "aorta" (all within the outer wall) and "lumen".
    lines : tuple of (n, 3) arrays
        RAS points in the middle of the labelled vessel, and of its second limb if it forks.
    beyond : Segment
        Where the vessel goes on past the ends of its label.
    """

    case: Case
    lines: tuple[np.ndarray, ...]
    beyond: Segment

    @property
    def ends(self) -> np.ndarray:
        """The middle of each end, (2, 3), or (3, 3) for a fork."""
        return np.array([self.lines[0][0], *(line[-1] for line in self.lines)])


def _fine_grid(random: np.random.Generator, courses: list[Course]) -> Grid:
    centres = np.vstack([course.sweep.origins[: -BEYOND + 3] for course in courses])[BEYOND - 3 :]
    radii = np.concatenate([course.radii[: -BEYOND + 3] for course in courses])[BEYOND - 3 :, None]
    margins = np.maximum(2.1 * radii, radii + 24) * [1, 1, 0.8]
    low, high = (centres - margins).min(axis=0), (centres + margins).max(axis=0)
    spacing = np.array([1, 1, random.uniform(0.9, 1.8)]) * random.uniform(0.55, 1)
    spacing *= max(1, (np.prod((high - low) / spacing) / MOST_VOXELS) ** (1 / 3))
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = low
    return Grid(tuple(np.ceil((high - low) / spacing).astype(int).tolist()), affine)


def _scanned(body: Body, shares: np.ndarray) -> tuple[Volume, list[np.ndarray]]:
    """The picture as some scanner gives it, and the masks on that scanner's voxels."""
    random, uniform, fine = body.random, body.random.uniform, body.grid
    pixel, thickness = (
        random.choice([0, uniform(1, 1.7), uniform(1.7, 3)], p=[0.7, 0.18, 0.12]),
        uniform(0.5**0.5, 5**0.5) ** 2,
    )
    steps = np.maximum(np.array([pixel, pixel, max(thickness, pixel)]) / fine.spacing, 1)
    blur = uniform(0.2, 0.8) / fine.spacing * (1 if random.random() < 0.85 else 1.7)
    matrices = [resampling_matrix(n, (s - 1) / 2, s, int(n / s)) for n, s in zip(fine.shape, steps, strict=True)]
    values = separable(smooth(body.values, blur), matrices)
    affine = fine.affine @ np.vstack([np.column_stack([np.diag(steps), (steps - 1) / 2]), [0, 0, 0, 1]])
    spacing = fine.spacing * steps
    noise = smooth(random.standard_normal(values.shape, np.float32), uniform(0.2, 0.9) / spacing * [1, 1, 0.6])
    values += noise * (np.exp(uniform(np.log(7), np.log(45))) / max(spacing.prod(), 1) ** 0.25 / noise.std())
    mottle = random.standard_normal(np.maximum(values.shape * spacing // 5, 2).astype(int), np.float32)
    enlarge = [resampling_matrix(m, 0, (m - 1) / n, n) for m, n in zip(mottle.shape, values.shape, strict=True)]
    values += uniform(0, 8) * separable(mottle, enlarge) + random.normal(0, 10)
    masks = [separable(share.reshape(fine.shape), matrices) > 0.5 for share in shares]
    return Volume(values.clip(-1024, 3071).astype(np.int16), affine), masks


def vessel(
    seed: int, *, bend: str | None = None, lumen: str | None = None, forked: bool | None = None, stretch: float = 1.0
) -> Vessel:
    """A synthetic artery among random neighbours. Whatever is not given is chosen by the seed.

    It is 12 to 100 mm wide, with 0 to 600 HU of contrast, in slices up to 5 mm thick.

    Parameters
    ----------
    seed : int
        The same seed and options give the same scan.
    bend : {"gentle", "tortuous", "arch"}, optional
    lumen : {"plain", "stent", "limbs", "flap"}, optional
        "limbs" is a stent graft with two channels, where the sac has room for them; "flap" is a dissection.
    forked : bool, optional
        Whether the vessel ends in two limbs.
    stretch : float
        A factor on its length, which is otherwise 60 to 300 mm.

    Returns
    -------
    Vessel

    Raises
    ------
    InputError
        If `bend` or `lumen` is not one of its choices.
    """
    if bend not in (None, *BENDS) or lumen not in (None, *LUMENS):
        raise InputError(f"a vessel's bend is one of {', '.join(BENDS)}, and its lumen one of {', '.join(LUMENS)}")
    random = np.random.default_rng(seed)
    bend = bend or str(random.choice(BENDS, p=[0.55, 0.35, 0.1]))
    lumen = lumen or str(random.choice(LUMENS, p=[0.7, 0.08, 0.09, 0.13]))
    forked = bool(random.random() < 0.15 and bend != "arch") if forked is None else forked
    courses = random_courses(random, bend, forked, stretch)
    body = Body(random, _fine_grid(random, courses))
    paint_neighbours(body, courses[0])
    clotted = lumen in ("stent", "limbs") or random.random() < (0.3 if lumen == "flap" else 0.85)
    painters = [VesselPainter(body, course, lumen, clotted) for course in courses]
    for layer in (
        VesselPainter.paint_surroundings,
        VesselPainter.paint_wall,
        VesselPainter.paint_branches,
        VesselPainter.paint_lumen,
        VesselPainter.paint_calcium_and_metal,
    ):
        for painter in painters:
            layer(painter)
    shares, firsts = np.zeros((3, body.values.size), np.float32), (BEYOND, 0)
    for painter, first in zip(painters, firsts, strict=False):
        painter.label(shares, first)
    image, (wall, open_part, beyond) = _scanned(body, shares)
    labels = Segmentation(image.grid, (Segment.from_mask(WALL, wall), Segment.from_mask(LUMEN, open_part)))
    middles = (course.sweep.to_patient(course.shifts[:, None])[:, 0] for course in courses)
    lines = tuple(line[first:-BEYOND] for line, first in zip(middles, firsts, strict=False))
    return Vessel(Case(f"vessel_{seed:04d}", image, labels), lines, Segment.from_mask(WALL, beyond & ~wall))
