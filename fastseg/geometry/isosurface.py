"""A closed surface of evenly spread vertices, from a signed distance."""

from __future__ import annotations

import numpy as np

from fastseg.core.volume import Volume
from fastseg.geometry.shape_space import face_areas

VERTICES = (600, 2000)  # fewest and most; checked on the training cases of heart and headneck
VERTICES_A_CELL = 1.5  # of marching cubes, for each square step of surface
PIECE_SHARE = 0.05


def even_surface(distance: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Vertices (n, 3) in mm and outward triangles (m, 3) round the large pieces in which `distance` is positive."""
    from scipy import ndimage
    from skimage.measure import marching_cubes

    finest = float(np.cbrt(distance.spacing.prod()))
    field = np.pad(distance.array, 2, constant_values=-finest)

    def surface(step: float) -> tuple[np.ndarray, np.ndarray]:
        strides = step / distance.spacing
        shape = np.ceil(field.shape / strides).astype(int)
        values = ndimage.affine_transform(field, strides, output_shape=tuple(shape), order=1, cval=-finest)
        values.flat[values.argmax()] = max(values.max(), finest / 4)
        pieces = ndimage.label(values > 0)[0]
        sizes = np.bincount(pieces[pieces > 0])
        inside = np.pad(ndimage.binary_fill_holes((sizes > PIECE_SHARE * sizes.max())[pieces]), 1)
        # Values near zero would put several vertices at almost one place.
        values = np.where(inside, 1, -1) * np.maximum(np.abs(np.pad(values, 1, constant_values=finest)), step / 5)
        vertices, faces = marching_cubes(values, 0, method="lorensen")[:2]
        faces = faces if np.linalg.det(distance.affine) < 0 else faces[:, ::-1]
        return distance.grid.to_patient((vertices - 1) * strides - 2), np.ascontiguousarray(faces)

    area = np.linalg.norm(face_areas(*surface(finest)), axis=1).sum()
    return surface(np.sqrt(VERTICES_A_CELL * area / np.clip(VERTICES_A_CELL * area / finest**2, *VERTICES)))
