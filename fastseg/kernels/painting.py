"""Painting the organs of a phantom."""

import numpy as np

from fastseg.kernels.jit import kernel


@kernel
def paint_ellipsoids(
    image: np.ndarray, centres: np.ndarray, axes: np.ndarray, value: float, spacing: np.ndarray, ripples: np.ndarray
) -> None:
    """Paint ellipsoids of one value, with edges one voxel soft. Positions are millimetres from the first voxel.

    `axes` (n, 3, 3) holds the semi-axes of each as rows. Index i along axis a displaces a voxel by `ripples[a, i]`, a
    vector in mm, so that no outline is a true ellipse.
    """
    margin, softness = 2 * np.abs(ripples).max(), spacing.mean()
    low, high, inverse = np.empty(3, np.int64), np.empty(3, np.int64), np.empty((3, 3))
    for index in range(len(centres)):
        centre, least = centres[index], np.inf
        for axis in range(3):
            square = (axes[index, axis] ** 2).sum()
            inverse[axis], least = axes[index, axis] / square, min(least, np.sqrt(square))
            extent = np.sqrt((axes[index, :, axis] ** 2).sum()) + margin
            low[axis] = max(int((centre[axis] - extent) / spacing[axis]), 0)
            high[axis] = min(int((centre[axis] + extent) / spacing[axis]) + 2, image.shape[axis])
        sharpness = least / softness
        for i in range(low[0], high[0]):
            for j in range(low[1], high[1]):
                for k in range(low[2], high[2]):
                    x = i * spacing[0] - centre[0] + ripples[1, j, 0] + ripples[2, k, 0]
                    y = j * spacing[1] - centre[1] + ripples[0, i, 1] + ripples[2, k, 1]
                    z = k * spacing[2] - centre[2] + ripples[0, i, 2] + ripples[1, j, 2]
                    square = 0.0
                    for axis in range(3):
                        square += (x * inverse[axis, 0] + y * inverse[axis, 1] + z * inverse[axis, 2]) ** 2
                    if square < (1 + 0.5 / sharpness) ** 2:
                        share = min((1 - np.sqrt(square)) * sharpness + 0.5, 1.0)
                        image[i, j, k] += share * (value - image[i, j, k])
