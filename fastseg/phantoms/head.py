"""A synthetic head CT: ellipsoids and tubes in a space that is bent, stretched and turned for each seed."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from fastseg.core.segmentation import Case, Segment, Segmentation, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.resampling import lattice_points

FIELD_MM = np.array([200.0, 240.0, 232.0])
STRUCTURES = ("mandible", "brainstem")
EXTRAS = ("eye_left", "eye_right", "node", "cord", "parotid_left", "parotid_right", "midbrain")
"""A pair, a one-sided organ, a thin structure, another pair, and one that overlaps the brainstem."""


class _Space:
    """Signed distances, roughly in mm and negative inside, at the voxels of one subject."""

    def __init__(self, points: np.ndarray, rng: np.random.Generator) -> None:
        self.x, self.y, self.z = points
        self.rng = rng

    def ball(self, centre: tuple[float, ...], radii: tuple[float, ...], variation: float = 1.0) -> np.ndarray:
        middle = self.rng.normal(centre, 1.2 * variation, 3).tolist()
        sizes = np.multiply(radii, np.exp(self.rng.normal(0, 0.06 * variation, 3))).tolist()
        squares = sum(
            ((axis - at) / size) ** 2 for axis, at, size in zip((self.x, self.y, self.z), middle, sizes, strict=True)
        )
        return (np.sqrt(squares) - 1) * min(sizes)

    def jaw(self) -> np.ndarray:
        """A horseshoe that opens with the mouth, and two rami that rise from its ends."""
        width, length, opening = (
            float(self.rng.normal(mean, spread)) for mean, spread in ((44, 2), (68, 3), (0.25, 0.06))
        )
        ahead = np.maximum(self.y - 5, 0)
        across = (np.hypot(self.x / width, ahead / length) - 1) * width
        height = self.z + 42 + opening * ahead
        body = (np.sqrt((across / 7) ** 2 + (height / 12) ** 2 + (np.minimum(self.y - 5, 0) / 6) ** 2) - 1) * 7
        rami = np.sqrt(((np.abs(self.x) - width) / 6) ** 2 + ((self.y - 10) / 13) ** 2 + ((self.z + 20) / 30) ** 2)
        return np.minimum(body, (rami - 1) * 6)

    def column(self, radius: float, top: float, bottom: float) -> np.ndarray:
        return np.maximum(np.hypot(self.x, self.y + 24) - radius, np.maximum(self.z - top, bottom - self.z))


def _subject_space(grid: Grid, rng: np.random.Generator) -> np.ndarray:
    turn = Rotation.from_rotvec(rng.normal(0, 4, 3), degrees=True).as_matrix() * np.exp(rng.normal(0, 0.04, 3))
    points = ((lattice_points(grid.affine, grid.shape) + rng.normal(0, 4, 3)) @ turn).T.astype(np.float32)
    waves, phases, sizes = (
        rng.normal(0, s, shape).astype(np.float32) for s, shape in ((0.02, (5, 3)), (3, (5, 1)), (1.3, (3, 5)))
    )
    return (points + sizes @ np.sin(waves @ points + phases)).reshape(3, *grid.shape)


def head(seed: int, *, extras: bool = False, spacing: float = 4.0) -> Case:
    """One subject, in Hounsfield units. The seed fixes the anatomy at any `spacing` (mm)."""
    rng = np.random.default_rng([seed, 2009])
    shape = tuple(int(size) for size in np.rint(FIELD_MM / spacing))
    affine = np.diag([spacing, spacing, spacing, 1.0])
    affine[:3, 3] = -(np.array(shape) - 1) / 2 * spacing
    grid = Grid(shape, affine)
    space = _Space(_subject_space(grid, rng), rng)
    cranium = space.ball((0, -10, 45), (66, 82, 58), 0.3)
    skin = np.minimum.reduce([cranium - 12, space.ball((0, 28, -20), (66, 66, 66), 0.3), space.column(50, 0, -500)])
    parts = {
        "mandible": space.jaw(),
        "brainstem": space.ball((0, -20, 12), (14, 15, 30)),
        "eye_left": space.ball((-31, 66, 20), (12, 12, 12)),
        "eye_right": space.ball((31, 66, 20), (12, 12, 12)),
        "node": space.ball((-33, -14, -68), (10, 11, 14)),
        "cord": space.column(4.5, -18, -85),
        "parotid_left": space.ball((-46, -14, -24), (10, 14, 19)),
        "parotid_right": space.ball((46, -14, -24), (10, 14, 19)),
    }
    parts["midbrain"] = np.maximum(parts["brainstem"], 16 - space.z)
    spine = np.maximum(space.column(19, -12, -500), 4 * np.cos(space.z / 3.2) - 2.5)
    arch = np.abs(np.hypot(space.x / 0.6, space.y - 15) - 56) - 5
    teeth = np.maximum.reduce([arch, np.abs(space.z + 27) - 7, 40 - space.y])
    tissues = [
        (skin, -90), (skin + 6, 45), (cranium - 6, 900), (cranium, 35), (spine, 600), (space.column(9, 0, -500), 8),
        (space.ball((0, 12, -50), (10, 8, 55)), -1000), (space.ball((0, 62, -2), (15, 24, 11)), -900),
        (parts["brainstem"] - 3, 8), (parts["brainstem"], 32), (parts["cord"], 45),
        *((parts[name] - 4, -80) for name in ("eye_left", "eye_right")),
        *((parts[name], 15) for name in ("eye_left", "eye_right")),
        *((parts[name], -15) for name in ("parotid_left", "parotid_right")),
        (parts["node"], 130 if extras else 45), (parts["mandible"], 1000), (parts["mandible"] + 4, 450),
        (teeth, 1400),
    ]  # fmt: skip
    image = np.full(shape, -1000, np.float32)
    for distance, value in tissues:
        image += np.clip(0.5 - distance / spacing, 0, 1) * (value - image)
    image += rng.standard_normal(shape, np.float32) * 7 * (skin < 0)
    names = STRUCTURES + EXTRAS if extras else STRUCTURES
    segments = tuple(Segment.from_mask(Structure(name, value), parts[name] < 0) for value, name in enumerate(names, 1))
    return Case(f"head_{seed:03d}", Volume(np.rint(image).astype(np.int16), affine), Segmentation(grid, segments))
