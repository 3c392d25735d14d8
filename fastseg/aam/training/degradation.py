"""Random changes to training images: mild ones that the network must ignore, and severe ones that make fits fail."""

from __future__ import annotations

import numpy as np
from scipy.spatial.transform import Rotation

from fastseg.aam.scan import CT_RANGE
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import lattice_points, sample, smooth

BLACKENING, SHADING = (-0.95, -0.7), (-0.7, 0.6)  # the ranges of the share by which an organ's MR signal changes


def _ramp(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """A random slope that changes by about one from the middle to each side."""
    x, y, z = np.ix_(*(np.linspace(-1, 1, size, dtype=np.float32) * float(rng.normal()) for size in shape))
    return x + y + z


def _field(shape: tuple[int, ...], sigmas: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth noise with a deviation of one."""
    field = smooth(rng.standard_normal(shape, np.float32), sigmas)
    return field / field.std()


def _streaks(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Bright and dark rays from a point, through a few axial slices, in Hounsfield units."""
    x, y = np.ix_(*(np.arange(size) - rng.uniform(0, size) for size in shape[:2]))
    angle, radius = np.arctan2(x, y), np.hypot(x, y)
    rays = sum(np.cos(2 * rng.integers(2, 14) * angle + rng.uniform(0, 7)) for _ in range(4))
    slab = np.abs(np.arange(shape[2]) - rng.uniform(0, shape[2])) < rng.uniform(1, 4)
    return ((rng.uniform(50, 500) * rays / (1 + radius / 5) + 3000 * (radius < 1.2))[..., None] * slab).astype(
        np.float32
    )


def ripples(points: np.ndarray, strengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Smooth moves of about `strengths` voxels along each axis for points (..., 3): four waves, some 25 voxels long."""
    waves, moves = (
        rng.normal(0, 0.15, (3, 4)).astype(np.float32),
        rng.normal(0, 0.6, (4, 3)).astype(np.float32) * strengths,
    )
    return (np.sin(points.reshape(-1, 3) @ waves + rng.uniform(0, 7, 4).astype(np.float32)) @ moves).reshape(
        points.shape
    )


def vary_contrast(values: np.ndarray, ct: bool, bias: float, rng: np.random.Generator) -> np.ndarray:
    """What differs between scanners, on Hounsfield units or on MR values from 0 to 1, whose gain slopes by `bias`."""
    noise = rng.standard_normal(values.shape, np.float32) * float(rng.random() ** 3)
    if ct:
        values = values * float(rng.normal(1, 0.06)) + float(rng.normal(0, 5)) + 30 * noise
        return np.clip(values + _streaks(values.shape, rng) if rng.random() < 0.15 else values, *CT_RANGE)
    values = (values + 0.4) * np.exp(bias * _ramp(values.shape, rng)) - 0.9
    bent = values + float(rng.normal(0, 0.3)) * (np.minimum(values**2, 0.5) - 0.15)
    return bent * float(np.exp(rng.normal(0, 0.12))) + float(rng.normal(0.5, 0.04)) + 0.07 * noise


def shade_structures(values: np.ndarray, shares: np.ndarray, ct: bool, rng: np.random.Generator) -> np.ndarray:
    """Make some structures (slots, X, Y, Z) brighter or nearly black, as contrast, fat or iron does."""
    shaded, changes = values.copy(), BLACKENING if rng.random() < 0.5 else SHADING
    for share in shares[rng.random(len(shares)) < 0.6]:
        if ct:
            shaded += float(rng.normal(0, 60)) * share
        elif (core := values[share > 0.9]).size:
            # At the rim, only the structure's own part of a voxel changes; a rim left bright would give it away.
            own = values * share**2 + float(core.mean()) * (1 - share**2)
            shaded += rng.uniform(*changes) * share * own
    return shaded if ct else np.maximum(shaded, min(values.min(), 0))


def blot_surroundings(values: np.ndarray, inside: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Let a dark or a bright tissue spread over a random region, right up to the structures but not into them."""
    blot = np.clip(3 * (_field(values.shape, np.full(3, 4.0), rng) - float(rng.uniform(0, 1))), 0, 1) * (1 - inside)
    extreme = float(rng.uniform(0, 0.08))
    tissue = np.quantile(values[::2, ::2, ::2], extreme if rng.random() < 0.5 else 1 - extreme)
    grain = 0.3 * (values - smooth(values, np.ones(3)))
    return values + blot * (np.float32(tissue) + grain - values)


def _noisy(values: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    return values + rng.standard_normal(values.shape, np.float32) * (3 * strength * values.std())


def _mottled(values: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    return values + _field(values.shape, np.full(3, rng.uniform(1, 3)), rng) * (2 * strength * values.std())


def _blurred(values: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    return smooth(values, np.full(3, (0.01 + 0.07 * strength) * np.mean(values.shape)))


def _blotted(values: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    blots = _field(values.shape, np.array(values.shape) / 12, rng)
    return np.where(blots < np.quantile(blots, 0.2 + 0.6 * strength), np.roll(values, 9, (0, 1, 2)), values)


def _regraded(values: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    knots = np.quantile(values[::2, ::2, ::2], np.linspace(0, 1, 7))
    return np.interp(values, knots, knots + rng.normal(0, 1.2 * strength * values.std(), 7)).astype(np.float32)


def _warped(values: np.ndarray, strength: float, rng: np.random.Generator) -> np.ndarray:
    size, waves = np.array(values.shape), rng.uniform(8, 30)
    moves = np.stack([_field(values.shape, size / waves, rng) for _ in size], axis=-1) * (0.1 * strength * size.mean())
    return sample(values, np.clip(lattice_points(np.eye(4), values.shape).reshape(moves.shape) + moves, 0, size - 1))


def spoil(image: Volume, rng: np.random.Generator) -> Volume:
    """Noise, mottle, blur, blots, another grey scale, a warp or a wrong pose, of random strength."""
    kinds = _noisy, _mottled, _blurred, _blotted, _regraded, _warped
    kind, strength = int(rng.integers(len(kinds) + 1)), float(rng.random())
    if kind < len(kinds):
        return Volume(kinds[kind](image.array, strength, rng), image.affine)
    turn, axis = np.eye(4), rng.normal(size=3)
    turn[:3, :3] = Rotation.from_rotvec(axis / np.linalg.norm(axis) * (0.4 + 2 * strength**2)).as_matrix()
    return Volume(image.array, turn @ image.affine)
