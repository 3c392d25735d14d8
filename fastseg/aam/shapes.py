"""Each structure's mean shape as a surface, with the modes of its own AAM."""

from __future__ import annotations

import numpy as np

from fastseg.aam.schema import AamModel
from fastseg.core.volume import Volume
from fastseg.geometry.isosurface import even_surface
from fastseg.geometry.shape_space import ShapeSpace


def shape_space(model: AamModel, index: int) -> ShapeSpace:
    """The shapes of the structure of this index."""
    local = model.locator.locals[index]
    vertices, faces = even_surface(Volume(local.distance, local.grid.affine))
    corners, weights = local.mesh.embed(vertices)
    mean = np.einsum("nc,ncd->nd", weights, local.appearance.mean[corners])
    return ShapeSpace.of(mean, faces, np.einsum("nc,ncdk->knd", weights, local.appearance.modes[corners]))
