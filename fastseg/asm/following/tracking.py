"""Tracking a tube section by section, for where grey values alone lead a route astray, as they do without contrast."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fastseg.asm.following.course import CourseRules
from fastseg.asm.following.follower import Lens
from fastseg.geometry.curves import frames, unit
from fastseg.geometry.sweep import Sweep

DIRECTIONS = unit(np.vstack([np.eye(3), [[1, 1, 1], [1, 1, -1], [1, -1, 1], [-1, 1, 1]]]))

Sight = Callable[[Sweep, np.ndarray], np.ndarray]
"""From planes, and a point (n, 2) of the lumen in each, to the follower's probabilities (outputs, n, y, x)."""


def planes_at(origins: np.ndarray, normals: np.ndarray, radii: np.ndarray) -> Sweep:
    return Sweep(origins, np.vstack([frames(normal[None]) for normal in normals]) * radii[:, None, None])


def _seen(sweep: Sweep, lumens: np.ndarray, see: Sight, lens: Lens) -> tuple[np.ndarray, ...]:
    """The RAS middles of the wall and of the lumen in each plane, the radius in mm, and the sharpness."""
    hints = sweep.to_planes(lumens[:, None])[:, 0, :2]
    maps = see(sweep, hints)
    (centroids, sizes, sharpness), (inner, _, found) = (
        lens.moments(lens.pieces(maps[i], hints, 0 * hints)) for i in (0, -1)
    )
    middles = sweep.to_patient(np.stack([centroids, np.where(found[:, None] > 0.5, inner, centroids)], axis=1))
    return middles[:, 0], middles[:, 1], sweep.scales * sizes, sharpness


def narrowest_section(
    point: np.ndarray, normals: np.ndarray, favour: np.ndarray | float, radius: float, see: Sight, lens: Lens
) -> tuple[int, np.ndarray, float]:
    """Which of the planes through a point in the lumen cuts the tube most squarely, and its middle and radius there."""
    points = np.tile(point, (len(normals), 1))
    centres, radii = points, np.full(len(normals), radius)
    for _ in range(2):
        centres, _, seen, sharpness = _seen(planes_at(centres, normals, radii), points, see, lens)
        radii = np.maximum(seen, 0.4 * radii)
    best = int((favour * radii / (sharpness + 1e-3) ** 2).argmin())
    return best, centres[best], float(radii[best])


def tracks_from(points: np.ndarray, radius: float, see: Sight, lens: Lens, rules: CourseRules) -> list[np.ndarray]:
    """Lines (n, 3) in the lumen, both ways from each point, until they lose the tube or meet a track from another."""
    starts = [narrowest_section(point, DIRECTIONS, 1.0, radius, see, lens) for point in points]
    directions = np.vstack([way * DIRECTIONS[best] for best, _, _ in starts for way in (1, -1)])
    centres, radii = (np.repeat([start[item] for start in starts], 2, axis=0) for item in (1, 2))
    lumens, owners = np.repeat(points, 2, axis=0), np.arange(2 * len(points)) // 2
    tracks, doubts = [[lumen] for lumen in lumens.copy()], np.zeros(len(lumens))
    for _ in range(rules.track_steps):
        if not len(going := np.flatnonzero(doubts < rules.track_patience)):
            break
        steps = (rules.track_step * radii[going])[:, None] * directions[going]
        ahead = centres[going] + steps
        middles, inner, seen, sharpness = _seen(
            planes_at(ahead, directions[going], radii[going]), lumens[going] + steps, see, lens
        )
        trust = rules.trust(sharpness)
        moves = trust[:, None] * (middles - ahead)
        directions[going] = unit(steps + rules.track_agility * moves)
        radii[going] *= np.clip(seen / radii[going], 0.6, 1.6) ** (rules.track_agility * trust)
        centres[going], lumens[going] = ahead + moves, np.where(trust[:, None] > 0.5, inner, lumens[going] + steps)
        doubts[going] = np.where(trust > 0.9, 0, doubts[going] + 1 - trust)
        for index in going:
            tracks[index].append(lumens[index].copy())
            others = np.vstack([track for track, owner in zip(tracks, owners, strict=True) if owner != owners[index]])
            if np.linalg.norm(others - lumens[index], axis=1).min() < radii[index]:
                doubts[index if len(points) > 2 else slice(None)] = np.inf
    return [np.array(track) for track in tracks]
