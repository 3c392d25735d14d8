"""Geometry of stacks of closed contours: arrays (slices, points, 2), anticlockwise."""

from __future__ import annotations

import numpy as np

from fastseg.kernels.contours import space_evenly, trace_outline


def outline_of(plane: np.ndarray) -> np.ndarray:
    """The outline (n, 2) of the largest piece of a mask indexed [x, y], in pixels."""
    return trace_outline(np.ascontiguousarray(np.pad(plane.T != 0, 1))) - 1


def equidistant(contours: np.ndarray, count: int) -> np.ndarray:
    """Landmarks at equal distances, starting straight behind the centre of mass (section 4.1)."""
    return space_evenly(np.ascontiguousarray(contours, np.float64), count)


def _chords(contours: np.ndarray) -> np.ndarray:
    """At each point, the step from the one before to the one after, turned outwards."""
    ring = np.concatenate([contours[..., -1:, :], contours, contours[..., :1, :]], axis=-2)
    return (ring[..., 2:, ::-1] - ring[..., :-2, ::-1]) * [1, -1]


def normals(contours: np.ndarray) -> np.ndarray:
    chords = _chords(contours)
    return chords / (np.hypot(chords[..., :1], chords[..., 1:]) + 1e-12)


def signed_areas(contours: np.ndarray) -> np.ndarray:
    return (contours * _chords(contours)).sum(axis=(-2, -1)) / 4


def radii(contours: np.ndarray) -> np.ndarray:
    """Of the circles with the same areas."""
    return np.sqrt(np.abs(signed_areas(contours)) / np.pi)


def unit_circle(count: int) -> np.ndarray:
    """Landmarks (count, 2) in the order that `equidistant` gives."""
    angles = np.arange(count) * 2 * np.pi / count
    return np.column_stack([np.sin(angles), -np.cos(angles)])


def centres(contours: np.ndarray) -> np.ndarray:
    return contours.mean(axis=-2, keepdims=True)


def distances_outside(contours: np.ndarray, places: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """How far each of `places` (n, 2) lies outside its own contour, and the nearest point on that, with its normal."""
    dense = equidistant(contours, 12 * contours.shape[1])
    offsets = places[:, None] - dense
    lengths = np.linalg.norm(offsets, axis=2)
    nearest = np.arange(len(places)), lengths.argmin(axis=1)
    outwards = normals(dense)[nearest]
    heights = np.sum(offsets[nearest] * outwards, axis=1)
    # Nothing lies deeper inside than the radius, which also holds for a contour that has shrunk to a knot.
    far = lengths[nearest] > radii(contours)
    return (
        np.where(far, lengths[nearest], heights),
        dense[nearest],
        np.where(far[:, None], offsets[nearest] / (lengths[nearest][:, None] + 1e-12), outwards),
    )


def subdivide(contours: np.ndarray) -> np.ndarray:
    """Twice the points, on a smooth curve through the old ones: chords alone would cut off area."""
    pairs = contours + np.roll(contours, -1, axis=1)
    middles = (9 * pairs - np.roll(contours, 1, axis=1) - np.roll(contours, -2, axis=1)) / 16
    return np.stack([contours, middles], axis=2).reshape(len(contours), -1, 2)


def smooth_round(values: np.ndarray, harmonics: float) -> np.ndarray:
    """Fade out, along axis 1, the waves that go round the contour more than about `harmonics` times."""
    count = values.shape[1]
    gains = np.exp(-((np.arange(count // 2 + 1) / harmonics) ** 4)).reshape(-1, *[1] * (values.ndim - 2))
    return np.fft.irfft(np.fft.rfft(values, axis=1) * gains, count, axis=1)


def interpolation(known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """The matrix (wanted, known) that interpolates linearly between rising positions."""
    index = np.interp(wanted, known, np.arange(len(known)))
    return np.maximum(1 - np.abs(index[:, None] - np.arange(len(known))), 0)


def interpolate(contours: np.ndarray, known: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """Contours at the `wanted` positions along the tube."""
    return (interpolation(known, wanted) @ contours.reshape(len(known), -1)).reshape(-1, *contours.shape[1:])


def spread_out(total: int, count: int, including: list[int]) -> np.ndarray:
    """About `count` evenly spread indices below `total`, with both ends and those of `including`."""
    chosen = np.rint(np.linspace(0, total - 1, min(max(count, 2), total))).astype(np.int64)
    for index in including:
        chosen[np.abs(chosen - index).argmin()] = index
    return np.array(sorted({0, total - 1, *chosen.tolist(), *including}))
