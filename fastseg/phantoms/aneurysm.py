"""Synthetic CT angiograms of abdominal aortic aneurysms, hard in the ways that de Bruijne et al. describe.

The thrombus touches bowel, vena cava, psoas and discs of its own grey value. The lumen is bright and off centre; there
are calcifications, noise and, in most cases, a stent that casts streaks. A seed gives one anatomy at every size.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from scipy.interpolate import CubicSpline

from fastseg.core.errors import InputError
from fastseg.core.segmentation import Case, Segment, Segmentation, Structure
from fastseg.core.volume import Volume

SIZES = {  # voxels, and millimetres a voxel
    "small": ((96, 96, 36), (1.5, 1.5, 4.0)),
    "medium": ((320, 320, 72), (0.488, 0.488, 2.0)),
    "full": ((512, 512, 125), (0.488, 0.488, 2.0)),
}
WALL, LUMEN = Structure("aneurysm", 1), Structure("lumen", 2)
ANGLES = np.linspace(-np.pi, np.pi, 361)
FAT_HU, AIR_HU, BONE_HU, METAL_HU, NOISE_HU = -90.0, -1000.0, 320.0, 2800.0, 18.0


class _Section(NamedTuple):
    """The aorta in one slice. Points are complex numbers, x + iy, in millimetres."""

    centre: complex
    radii: np.ndarray  # at ANGLES
    lumen_centre: complex
    lumen_radius: float

    def wall(self, angle: float, depth: float = 0.0) -> complex:
        """The point at this angle that lies `depth` inside the wall."""
        radius = np.interp(angle, ANGLES, self.radii, period=2 * np.pi)
        return complex(self.centre + (radius - depth) * np.exp(1j * angle))


class _Anatomy:
    """Everything that is random about one patient."""

    def __init__(self, random: np.random.Generator) -> None:
        uniform = random.uniform
        self.length = uniform(68, 126)
        knots = np.linspace(-self.length / 2, self.length / 2, 6)
        self.axis = CubicSpline(knots, np.clip(random.normal(0, 5, (6, 2)), -10, 10) @ [1, 1j], bc_type="clamped")
        self.drift = CubicSpline(knots[::5], uniform(-np.pi, np.pi) + uniform(-1.5, 1.5, 2), bc_type="clamped")
        self.neck, self.lumen, self.eccentricity = uniform(10, 14), uniform(8, 13), uniform(0.4, 0.95)
        self.sac = uniform(8, 23), uniform(-0.2, 0.2) * self.length, uniform(0.16, 0.3) * self.length
        self.bulges = uniform([-2.5, -0.35, 8, -np.pi, 1], [6, 0.35, 22, np.pi, 5], (6, 5))
        self.thrombus_hu, self.lumen_hu = uniform(30, 55), uniform(200, 380)
        self.neighbour_hu = self.thrombus_hu + random.normal(0, 4, 4)
        self.loops = uniform([-0.5, 12, -0.5, 8, -1, -8], [0.5, 30, 2.2, 15, 3, 8], (6, 6))
        self.plaques = uniform([-0.5, 2, -np.pi, 0.05, 350], [0.5, 7, np.pi, 0.35, 900], (random.integers(4, 14), 5))
        self.plaque_depths = np.where(random.random(len(self.plaques)) < 0.15, 6.0, 1.2)
        self.disc_phase, self.stented = uniform(0, 34), random.random() < 0.7

    def section(self, z: float) -> _Section:
        within = np.clip(z, -self.length / 2, self.length / 2)
        height, middle, width = self.sac
        swelling = np.exp(-(abs((z - middle) / width) ** 2.5) / 2)
        size, at, extent, angle, focus = self.bulges.T[..., None]
        bulges = size * np.exp(focus * (np.cos(ANGLES - angle) - 1) - ((z - at * self.length) / extent) ** 2 / 2)
        radii = self.neck + height * swelling + bulges.sum(axis=0) * (0.3 + 0.7 * swelling)
        centre = complex(self.axis(within)) + 0.4j * height * swelling  # the spine pushes the sac forwards
        lumen = min(self.lumen * (1 + 0.2 * swelling), radii.min() - 1.5)
        shift = self.eccentricity * (radii.min() - 1.5 - lumen) * np.exp(1j * self.drift(within))
        return _Section(centre, radii, centre + shift, lumen)


class _Canvas:
    """One slice, indexed (y, x)."""

    def __init__(self, x: np.ndarray, y: np.ndarray) -> None:
        self.x, self.y = x, y
        self.body = np.where((x / 122) ** 2 + (y[:, None] / 105) ** 2 < 1, FAT_HU, AIR_HU).astype(np.float32)
        self.values = self.body.copy()

    def around(self, centre: complex, reach: float) -> tuple[tuple[slice, slice], np.ndarray]:
        """A window, and the offset of each of its pixels from `centre`."""
        columns = slice(*np.searchsorted(self.x, [centre.real - reach, centre.real + reach]))
        rows = slice(*np.searchsorted(self.y, [centre.imag - reach, centre.imag + reach]))
        return (rows, columns), self.x[columns] + 1j * self.y[rows, None] - np.complex64(centre)

    def ellipse(self, centre: complex, width: float, height: float, value: float) -> None:
        window, offsets = self.around(centre, max(width, height))
        self.values[window][(offsets.real / width) ** 2 + (offsets.imag / height) ** 2 < 1] = value


def _paint_neighbours(canvas: _Canvas, anatomy: _Anatomy, section: _Section, z: float) -> None:
    cava, psoas, disc, bowel = anatomy.neighbour_hu
    back = section.wall(-np.pi / 2).imag
    spine = 1j * (0.7 * back - 24)
    for side in (-1, 1):
        canvas.ellipse(spine + side * 35 + 5j, 15, 19, psoas)
    canvas.ellipse(section.wall(-0.15, -7), 10, 13, cava)
    for at, extent, angle, radius, overlap, tint in anatomy.loops:
        along = (z - at * anatomy.length) / extent
        if abs(along) < 1:
            size = radius * np.sqrt(1 - along**2)
            centre = section.wall(1.5 * angle + 0.3 * along + 0.6, overlap - radius + 1)
            canvas.ellipse(centre, 1.2 * size, size, bowel + tint)
            if tint > 4:
                canvas.ellipse(centre + 0.4j * size, 0.45 * size, 0.3 * size, AIR_HU)
    if (z + anatomy.disc_phase) % 34 < 9:
        canvas.ellipse(spine, 23, 19, disc)
    else:
        canvas.ellipse(spine, 21, 17, 2 * BONE_HU)
        canvas.ellipse(spine, 19, 15, 0.6 * BONE_HU)


def _paint_aorta(canvas: _Canvas, anatomy: _Anatomy, section: _Section, z: float, labels: np.ndarray) -> None:
    window, offsets = canvas.around(section.centre, section.radii.max())
    angles = np.angle(offsets)
    depth = section.radii[np.rint((angles + np.pi) * (180 / np.pi)).astype(int)] - np.abs(offsets)
    lumen = np.abs(offsets + np.complex64(section.centre - section.lumen_centre)) < section.lumen_radius
    values = canvas.values[window]
    values[depth > 0] = anatomy.thrombus_hu
    for (at, extent, angle, arc, value), under in zip(anatomy.plaques, anatomy.plaque_depths, strict=True):
        if abs(z - at * anatomy.length) < extent:
            values[(np.abs(depth - under) < 0.9) & (np.cos(angles - np.float32(angle)) > np.cos(arc))] = value
    values[lumen] = anatomy.lumen_hu
    if abs(z) <= anatomy.length / 2:
        labels[window] = (depth > 0).astype(np.uint8) + lumen


def _paint_stent(canvas: _Canvas, section: _Section, z: float, random: np.random.Generator) -> None:
    zigzag = 0.25 * np.sin(z / 3) * (-1) ** np.arange(10)
    struts = section.lumen_centre + section.lumen_radius * np.exp(1j * (np.arange(10) * np.pi / 5 + zigzag))
    for strut in struts:
        canvas.ellipse(strut, 0.6, 0.6, METAL_HU)
    window, offsets = canvas.around(random.choice(struts), 55)
    rays = np.sin(int(random.integers(4, 9)) * 2 * np.angle(offsets) + random.uniform(0, 7)) ** 3
    canvas.values[window] += random.uniform(15, 90) * rays * np.maximum(1 - np.abs(offsets) / 55, 0) ** 2


def aneurysm(seed: int, *, size: str = "small") -> Case:
    """A scan in Hounsfield units, with the segments "aneurysm" (all within the outer wall) and "lumen".

    "full" is the paper's 512 × 512 × 125; "medium" has the same voxels in a narrower field; "small" has coarse ones.
    """
    if size not in SIZES:
        raise InputError(f"a phantom's size is one of {', '.join(SIZES)}, not {size!r}")
    shape, spacing = SIZES[size]
    random = np.random.default_rng(seed)
    anatomy = _Anatomy(random)
    x, y, heights = (((np.arange(n) - (n - 1) / 2) * d).astype(np.float32) for n, d in zip(shape, spacing, strict=True))
    canvas, blur = _Canvas(x, y), 0.5 / spacing[0]
    image, labels = np.empty(shape[::-1], np.int16), np.zeros(shape[::-1], np.uint8)
    for index, z in enumerate(heights.tolist()):
        section = anatomy.section(z)
        canvas.values[:] = canvas.body
        _paint_neighbours(canvas, anatomy, section, z)
        _paint_aorta(canvas, anatomy, section, z, labels[index])
        if anatomy.stented and abs(z) < 0.55 * anatomy.length:
            _paint_stent(canvas, section, z, random)
        # Blurring colours the noise as a scanner does, and weakens it by about this factor.
        canvas.values += NOISE_HU * max(1, 3.5 * blur) * random.standard_normal(image.shape[1:], np.float32)
        image[index] = ndimage.gaussian_filter(canvas.values, blur, truncate=2.5).clip(-1024, 3071)
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = x[0], y[0], heights[0]
    volume = Volume(image.T, affine)
    segments = Segment.from_mask(WALL, labels.T > 0), Segment.from_mask(LUMEN, labels.T > 1)
    return Case(f"aneurysm_{seed:03d}", volume, Segmentation(volume.grid, segments))
