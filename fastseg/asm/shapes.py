"""Each boundary's mean tube as a surface, with the modes of its point distribution model."""

from __future__ import annotations

import numpy as np

from fastseg.asm.schema import AsmModel
from fastseg.geometry.shape_space import Rings, ShapeSpace
from fastseg.geometry.tube_shape import ring_faces, ring_vertices


def shape_space(model: AsmModel, index: int) -> ShapeSpace:
    """The shapes of the structure of this index."""
    shape = model.boundaries[index].coarse_shape
    rings = Rings(len(shape.mean), shape.mean.shape[1], model.direction, straightened=model.follower is not None)
    changes = [
        ring_vertices(deviation * mode, 0) for deviation, mode in zip(shape.deviations, shape.modes, strict=True)
    ]
    return ShapeSpace.of(ring_vertices(shape.mean, model.length), ring_faces(rings), np.array(changes), rings)
