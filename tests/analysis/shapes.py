"""Analytic shapes, whose true sizes are known."""

import numpy as np

from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume


def positions(size_mm, spacing):
    """RAS positions (3, ...) of a grid centred on the origin, off any symmetry, and its affine."""
    shape = np.ceil(np.divide(size_mm, spacing)).astype(int)
    affine = np.diag([*spacing, 1.0])
    affine[:3, 3] = -(shape - np.array([1.23, 0.61, 0.9])) / 2 * spacing
    return np.ix_(*(np.arange(n) * affine[a, a] + affine[a, 3] for a, n in enumerate(shape))), affine


def direction(tilt, turn=25):
    tilt, turn = np.radians([tilt, turn])
    return np.array([np.sin(tilt) * np.cos(turn), np.sin(tilt) * np.sin(turn), np.cos(tilt)])


def tube(radius=12.0, tilt=0, spacing=(0.7, 0.7, 2.0), *, length=100, bulge=0.0, caps=False, turn=25):
    """A straight tube that swells by `bulge` at the origin; it ends at the scan's edge, or at perpendicular caps."""
    axis = direction(tilt, turn)
    wide = 2 * (radius + bulge) / axis[2] + length * np.tan(np.radians(tilt)) + 6
    (x, y, z), affine = positions((wide, wide, length + caps * (2 * radius + 6)), spacing)
    along = x * axis[0] + y * axis[1] + z * axis[2]
    inside = x**2 + y**2 + z**2 - along**2 <= (radius + bulge * np.exp(-((along / 18) ** 2) / 2)) ** 2
    return Volume(inside & (np.abs(along) <= length / 2) if caps else inside, affine)


def arch(radius=10.0, bend=40.0, degrees=(0, 180), spacing=(0.8, 0.8, 1.5)):
    """Part of a ring that stands in the coronal plane."""
    (x, y, z), affine = positions((2 * (bend + radius) + 6, 2 * radius + 6, 2 * (bend + radius) + 6), spacing)
    angle = np.degrees(np.arctan2(z, x))
    inside = (np.hypot(x, z) - bend) ** 2 + y**2 <= radius**2
    return Volume(inside & (angle >= degrees[0]) & (angle <= degrees[1]), affine)


def boxes(*corners, shape=(24, 24, 12), spacing=(1.0, 1.0, 2.0), names=None):
    """A segmentation of boxes, each given as its low and high corner, with the values 1, 2..."""
    array = np.zeros(shape, np.uint8)
    for value, (low, high) in enumerate(corners, 1):
        array[tuple(map(slice, low, high))] = value
    return Segmentation.from_labels(Volume(array, np.diag([*spacing, 1.0])), names and dict(enumerate(names, 1)))
