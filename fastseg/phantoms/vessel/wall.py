"""The synthetic vessel itself: wall, thrombus, lumen, and what disease and surgeons put into them."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from fastseg.geometry.curves import unit
from fastseg.geometry.resampling import sample
from fastseg.phantoms.vessel.course import BEYOND, STEP_MM, Course, waves
from fastseg.phantoms.vessel.neighbours import Body

LUMENS = ("plain", "stent", "limbs", "flap")
ANGLES = 48
SHEET_MM = 13.0  # how far beyond the wall the tissues reach that wrap round it
VISIBLE_HU = 45.0  # blood that is no brighter than thrombus by this much cannot be told from it


class VesselPainter:
    """Paints one course in layers, so that the limbs of a fork can take turns. Arrays hold the voxels near it."""

    def __init__(self, body: Body, course: Course, lumen: str, clotted: bool) -> None:
        random, uniform = body.random, body.random.uniform
        self.body, self.course, self.kind = body, course, lumen
        reach = 1.15 * course.radii + np.linalg.norm(course.shifts, axis=1) + SHEET_MM
        voxels, places = course.sweep.voxels(body.grid, reach)
        # Within a sharp bend a voxel lies in several planes, and belongs to the one in which it is nearest.
        squares, least = np.square(places[:, 1:]).sum(axis=1), np.full(body.values.size, np.inf, np.float32)
        np.minimum.at(least, voxels, squares)
        self.voxels, places = (values[squares == least[voxels]] for values in (voxels, places))
        self.rows = places[:, 0].copy()
        self.x, self.y = places[:, 2] - self.along(course.shifts[:, 0]), places[:, 1] - self.along(course.shifts[:, 1])
        self.angles = np.arctan2(self.y, self.x)
        radii, sac = self.along(course.radii), self.along(1 - course.healthy / course.radii).clip(0, 1)
        roughness = uniform(0.01, 0.045) + uniform(0.02, 0.1) * sac
        self.depth = radii * (1 + roughness * self.pattern(14, 4.5).clip(-2, 2)) - np.hypot(self.x, self.y)
        self.thickness = uniform(0.6, 2.4)
        self.lumen_depth = self.depth - self.thickness
        self.channel_depth = self.lumen_depth  # of the brightest part: the true lumen, or the graft
        if clotted and body.blood > body.thrombus + VISIBLE_HU:
            self.lumen_depth = self.channel_depth = self._open_part(self._clotted_radii())
        if lumen == "limbs" and clotted and body.contrast:
            self.lumen_depth = self.channel_depth = self._two_limbs()
        elif lumen == "flap":
            side = (unit(random.standard_normal(2)) + 0.4 * waves(random, len(course.radii), 20, 2)).T
            size = uniform(0.6, 1.6)
            shift = unit(side.T).T * course.radii * (1 + size - uniform(0.5, 1.4))
            inside = size * radii - np.hypot(self.x - self.along(shift[0]), self.y - self.along(shift[1]))
            self.channel_depth = np.minimum(self.lumen_depth, inside)

    def along(self, values: np.ndarray) -> np.ndarray:
        """Values for each plane, at each voxel."""
        low = np.minimum(self.rows.astype(np.intp), len(values) - 2)
        table = values.astype(np.float32)
        return table[low] + (self.rows - low.astype(np.float32)) * np.diff(table)[low]

    def pattern(self, length_mm: float, angles: float) -> np.ndarray:
        """Noise of unit size on the wall, smooth over a length and over so many of `ANGLES`."""
        table = waves(self.body.random, len(self.course.radii), length_mm / STEP_MM, ANGLES)
        table = ndimage.gaussian_filter1d(table, angles, axis=1, mode="wrap")
        table = (table - table.mean(axis=1, keepdims=True))[:, np.arange(ANGLES + 1) % ANGLES, None] / table.std()
        turn = (self.angles + np.float32(np.pi)) * np.float32(ANGLES / (2 * np.pi))
        return sample(table, np.stack([self.rows, turn, np.zeros_like(turn)], axis=1), 0)

    def _clotted_radii(self) -> np.ndarray:
        course, uniform = self.course, self.body.random.uniform
        radii = course.healthy + uniform(0, 0.92) ** 1.2 * (course.radii - course.healthy)
        lining = np.clip(waves(self.body.random, len(radii), 15), 0, 1.5) * uniform(0, 0.22)
        return radii * (1 - lining)

    def _open_part(self, radii: np.ndarray) -> np.ndarray:
        """The depth within a lumen of these radii that lies off centre, often against the wall."""
        random, count = self.body.random, len(radii)
        side = unit(random.standard_normal(2) + 0.6 * waves(random, count, 20, 2))
        shift = side * ((self.course.radii - radii) * random.uniform(0.1, 1.25))[:, None]
        x, y = self.x - self.along(shift[:, 0]), self.y - self.along(shift[:, 1])
        uneven = 0 if self.kind == "stent" else random.uniform(0.02, 0.16) * self.pattern(10, 3.5)
        uneven = uneven * self.along(np.clip(4 * (1 - radii / self.course.radii), 0, 1))
        return np.minimum(self.depth - self.thickness, self.along(radii) * (1 + uneven) - np.hypot(x, y))

    def _two_limbs(self) -> np.ndarray:
        course, random = self.course, self.body.random
        side = unit(random.standard_normal(2) + 0.5 * waves(random, len(course.radii), 25, 2))
        parted = np.clip((course.radii / course.healthy - 1.1) * 2.5, 0, 1)
        radii = course.healthy * (1 - random.uniform(0.3, 0.45) * parted)
        apart = (parted * (radii + random.uniform(0, 0.4) * (course.radii - 2 * radii).clip(0)))[:, None] * side
        x, y = self.along(apart[:, 0]), self.along(apart[:, 1])
        nearest = np.minimum(np.hypot(self.x - x, self.y - y), np.hypot(self.x + x, self.y + y))
        return np.minimum(self.depth - self.thickness, self.along(radii) - nearest)

    def share(self, depth: np.ndarray) -> np.ndarray:
        """How much of each voxel lies where `depth` is positive."""
        return np.clip(depth / np.float32(self.body.grid.spacing.mean()) + 0.5, 0, 1)

    def paint(self, share: np.ndarray, value: float | np.ndarray) -> None:
        values = self.body.values.reshape(-1)
        before = values[self.voxels]
        values[self.voxels] = before + share * (value - before)

    def paint_surroundings(self) -> None:
        """Sheets that wrap round the wall, as the crura, a vein or an effusion do, and fat in places."""
        body, uniform = self.body, self.body.random.uniform
        for _ in range(body.random.integers(0, 4)):
            extent = (self.pattern(uniform(15, 40), 5) - uniform(0.2, 1)).clip(0, 1.2) ** 0.6
            thickness = np.minimum(uniform(3, 10) * extent, SHEET_MM - 4)
            gap = uniform(0, 3)
            inner, outer = self.share(-self.depth - gap), self.share(-self.depth - gap - thickness)
            self.paint(inner - outer, body.soft() if body.random.random() < 0.8 else body.vein())
        fat = np.clip(uniform(-0.7, 2.2) + uniform(0.5, 1.5) * self.pattern(12, 3), 0, 5)
        self.paint(
            self.share(self.depth + fat) * np.minimum(fat, 1) * (body.values.ravel()[self.voxels] > -400), body.fat
        )

    def paint_wall(self) -> None:
        body, uniform = self.body, self.body.random.uniform
        self.paint(self.share(self.depth), body.thrombus + uniform(0, 1) ** 2 * min(0.2 * body.contrast, 40))
        layers = uniform(0, 8) * self.pattern(8, 3) * np.cos(self.depth / np.float32(uniform(2, 6)))
        self.paint(self.share(self.depth - 2), body.thrombus + layers)

    def paint_lumen(self) -> None:
        body, uniform = self.body, self.body.random.uniform
        flow = 1 + uniform(0, 0.13) * self.along(waves(body.random, len(self.course.radii), 25))
        blood = body.unenhanced + body.contrast * flow
        swirl = self.pattern(15, 6) * np.minimum(np.hypot(self.x, self.y) / self.along(self.course.radii), 1)
        if self.kind == "flap":
            slow = body.unenhanced + body.contrast * (uniform(0.25, 1) + uniform(0, 0.18) * swirl).clip(0.15, 1.1)
            self.paint(self.share(self.lumen_depth), slow)
            self.paint(self.share(np.minimum(self.channel_depth + uniform(0.8, 2.2), self.lumen_depth)), body.thrombus)
        self.paint(self.share(self.channel_depth), blood + uniform(0, 0.25) ** 2 * body.contrast * swirl)

    def paint_calcium_and_metal(self) -> None:
        random, uniform = self.body.random, self.body.random.uniform
        if random.random() < 0.6:
            plaques = (self.pattern(uniform(2, 6), uniform(0.7, 2.5)) - uniform(0.5, 2)).clip(0, 0.5) * uniform(2, 6)
            self.paint(self.share(self.depth - 0.3) - self.share(self.depth - 0.3 - plaques), uniform(300, 1200))
        if self.kind in ("stent", "limbs") or (self.kind == "flap" and random.random() < 0.4):
            zigzag = np.abs(self.rows * np.float32(STEP_MM / uniform(10, 18)) % 2 - 1) * 3
            struts = np.abs(np.cos(self.angles * int(random.integers(4, 9)) + zigzag)) > 0.85
            covered = self.along(waves(random, len(self.course.radii), 30)) > -0.6
            self.paint(self.share(0.6 - np.abs(self.channel_depth)) * (struts & covered), uniform(500, 2500))

    def paint_branches(self) -> None:
        """Small arteries, which are no part of the label."""
        body, course, uniform = self.body, self.course, self.body.random.uniform
        for row in body.random.integers(0, len(course.radii), body.random.poisson(len(course.radii) / 28)):
            if course.radii[row] < 1.25 * course.healthy[row]:
                angle, radius = uniform(0, 2 * np.pi), uniform(0.12, 0.42) * course.healthy[row]
                start = course.point(row, angle, -radius)
                way = unit(unit(course.point(row, angle, 1) - start) + uniform(-1.3, 1.3) * course.sweep.normals[row])
                line = body.wander(start, way, 45)
                points = np.linspace(line[:-1], line[1:], int(8 / radius) + 1, endpoint=False).reshape(-1, 3)
                body.blobs(points, radius * np.eye(3), body.blood, 0)

    def label(self, shares: np.ndarray, first: int) -> None:
        """Raise `shares` (3, voxels) of wall, lumen, and the vessel's unlabelled ends. The label starts at `first`."""
        # A healthy wall is too thin to see as a layer, so the label then runs just outside the lumen.
        seen = np.clip((self.depth - self.lumen_depth - self.thickness - 0.3) / 2, 0, 1)
        wall = self.share(self.depth - 0.85 * self.thickness * (1 - seen))
        within = (self.rows >= first) & (self.rows <= len(self.course.radii) - 1 - BEYOND)
        lumen = np.minimum(self.share(self.lumen_depth), wall)
        for total, share in zip(shares, (wall * within, lumen * within, wall * ~within), strict=True):
            total[self.voxels] = np.maximum(total[self.voxels], share)
