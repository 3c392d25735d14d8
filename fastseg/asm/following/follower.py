"""A network that finds the tube in a section from anywhere inside it, and so tells where the next sections belong."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fastseg.asm.contours import smooth_round, unit_circle
from fastseg.asm.following.course import CourseRules
from fastseg.asm.following.route import RouteRules
from fastseg.asm.grey_values import GreyScale, filled, normalise
from fastseg.asm.learned_appearance import response_to
from fastseg.asm.pyramid import Level
from fastseg.asm.regulariser import Found, best_moves
from fastseg.asm.settings import Settings
from fastseg.asm.tuning import Tuning
from fastseg.core.checks import require
from fastseg.core.modality import AIR_HU
from fastseg.core.threads import parallel_ranges
from fastseg.core.volume import Volume
from fastseg.geometry.sweep import Sweep
from fastseg.kernels.flood import pieces_at
from fastseg.network.unet import Network

CHANNELS = 8
AROUND = np.indices((3, 3)).reshape(2, -1).T - 1


def _squashed(values: np.ndarray) -> np.ndarray:
    return 2 * values / (1 + np.abs(values))


@dataclass(frozen=True)
class Lens:
    """How a section is shown to the network. Lengths are in units of the plane, which are about the tube's radius."""

    greys: GreyScale
    normalised: bool  # whether each section is first scaled by its own grey values, as MR is
    size: int = 48  # pixels
    pixel: float = 1 / 13
    context: float = 0.3  # the network also sees the planes this far before and behind

    @cached_property
    def across(self) -> np.ndarray:
        """The x of each column, which is also the y of each row."""
        return ((np.arange(self.size) - (self.size - 1) / 2) * self.pixel).astype(np.float32)

    def pictures(self, image: Volume, sweep: Sweep, tuning: Tuning) -> np.ndarray:
        """Grey values (3, n, y, x) of each plane and its two neighbours, about 0 and 1 apart at the boundary."""
        shifts = np.multiply.outer([0, -self.context, self.context], sweep.normals * sweep.scales[:, None])
        three = Sweep((sweep.origins + shifts).reshape(-1, 3), np.tile(sweep.axes, (3, 1, 1)))
        planes = filled(three.sample(image, self.size, self.pixel))
        if self.normalised:
            normalise(planes, planes[:, ::2, ::2].reshape(len(planes), -1), tuning)
        else:
            np.clip(planes, AIR_HU, 1e5, out=planes)
        return self.greys.linear(planes).reshape(3, len(sweep), self.size, self.size)

    def pixels(self, places: np.ndarray) -> np.ndarray:
        """The (y, x) indices of the pixels nearest to `places` (n, 2), off the border."""
        return np.clip(np.rint(places[:, ::-1] / self.pixel + (self.size - 1) / 2), 1, self.size - 2).astype(
            np.int64, order="C"
        )

    def channels(self, pictures: np.ndarray, scales: np.ndarray, hints: np.ndarray) -> np.ndarray:
        """The network's input (CHANNELS, y, x, n). `hints` (n, 2) are where the route crosses each plane.

        In order: the three pictures in a narrow window; the first in a wide one; its difference from the grey value
        at the hint; the nearness to the hint; the distance from the centre; and the size in millimetres.
        """
        out = np.empty((CHANNELS, *pictures.shape[1:]), np.float32)
        rows, columns = (self.pixels(hints)[:, None] + AROUND).T
        lumen = np.sort(pictures[0, np.arange(len(hints)), rows, columns], axis=0)[len(AROUND) // 2, :, None, None]
        x, y = (self.across - part[:, None].astype(np.float32) for part in hints.T)
        out[:3] = _squashed(pictures)
        out[3] = np.clip(pictures[0] / 3, -2, 3)
        out[4] = _squashed((pictures[0] - lumen) / (0.3 + 0.25 * np.abs(lumen)))
        out[5] = 3 / (1 + 6 * (x[:, None] ** 2 + y[:, :, None] ** 2))
        out[6] = np.hypot(self.across, self.across[:, None]) - 1
        out[7] = np.log(scales / 15)[:, None, None]
        return np.moveaxis(out, 1, 3)

    def pieces(self, inside: np.ndarray, *seeds: np.ndarray) -> np.ndarray:
        """Maps (n, y, x) with only the piece kept that holds the first of `seeds` (n, 2) to lie in one."""
        chosen = self.pixels(seeds[-1])
        for pixels in map(self.pixels, seeds[-2::-1]):
            chosen = np.where(inside[np.arange(len(inside)), pixels[:, 0], pixels[:, 1], None] > 0.5, pixels, chosen)
        return pieces_at(np.ascontiguousarray(inside), chosen, 0.3)

    def moments(self, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centroids (n, 2) and radii of probability maps (n, y, x), and how sharp each is, from 0 to 1."""
        columns, rows = inside.sum(axis=1), inside.sum(axis=2)
        areas = columns.sum(axis=1, dtype=float) + 1
        centroids = np.column_stack([columns @ self.across, rows @ self.across]) / areas[:, None]
        return centroids, self.pixel * np.sqrt(areas / np.pi), np.square(inside).sum(axis=(1, 2)) / areas

    def check(self) -> None:
        require(8 <= self.size <= 128 and 0.01 <= self.pixel <= 1 and 0 <= self.context <= 2, "the follower's view")


@dataclass(frozen=True, eq=False)
class Follower:
    """The stage that finds a tube's course. Its network has an output for the wall and, if it is learned, the lumen."""

    network: Network
    lens: Lens
    route: RouteRules
    course: CourseRules
    sure: float = 6.0  # see `response_to`
    near: int = 2
    ray_samples: int = 24  # from the centroid to twice the radius

    def look(self, image: Volume, sweep: Sweep, hints: np.ndarray, tuning: Tuning) -> np.ndarray:
        """The logits (outputs, n, y, x) of lying inside, in each plane of a scan from `for_sampling`."""

        def some_planes(first: int, last: int) -> np.ndarray:
            part = sweep[first:last]
            return self.network.logits(
                self.lens.channels(self.lens.pictures(image, part, tuning), part.scales, hints[first:last])
            )

        chunk = min(-(-len(sweep) // 2), 8)
        return np.concatenate([np.moveaxis(part, 3, 1) for part in parallel_ranges(some_planes, len(sweep), chunk)], 1)

    def outline(self, logits: np.ndarray, inside: np.ndarray, settings: Settings, tuning: Tuning) -> Found:
        """The best closed contour round the piece `inside` of each map (n, y, x), by the search's regulariser."""
        lens = self.lens
        centroids, radii, _ = lens.moments(inside)
        rays = np.maximum(radii, 0.3)[:, None, None] * unit_circle(settings.points)
        maps = Level(
            np.ascontiguousarray(logits), np.full(2, lens.across[0]), np.eye(2) / lens.pixel, 2 / self.ray_samples
        )
        lines = maps.sample(np.arange(len(logits)), centroids[:, None] + rays, rays, self.ray_samples)
        moves, certainty = best_moves(
            response_to(lines, self.sure, self.near), settings.smoothness, tuning.largest_jump
        )
        contours = centroids[:, None] + rays * np.maximum(1 + moves * maps.step, 0.05)
        return Found(smooth_round(contours, settings.points / tuning.points_per_harmonic), certainty)

    def check(self) -> None:
        require(self.network.inputs == CHANNELS and 0.1 <= self.sure <= 50 and 1 <= self.near <= 8, "the follower")
        require(8 <= self.ray_samples <= 64, "the follower")
