"""Moving a structure's fitted shape to a user's points, and asking the last stage again."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from fastseg.aam.local_model import LocalFit, LocalModel, local_plane
from fastseg.aam.locating import Location
from fastseg.aam.scan import WorkingScan
from fastseg.aam.schema import AamModel
from fastseg.core.volume import Volume

REACH = 2.0  # the sigma of a pull on the mesh, against its length


def bent(local: LocalModel, fit: LocalFit, places: np.ndarray, moves: np.ndarray) -> LocalFit:
    """The fit with its mesh pulled by `moves` (n, 3) at `places` (n, 3), and left alone far from them."""
    widths = np.hypot(REACH * np.linalg.norm(moves, axis=1), local.mesh.cell_mm.mean())
    pulls = np.exp(-0.5 * (np.linalg.norm(fit.nodes[:, None] - places, axis=2) / widths) ** 2)
    step = pulls @ moves / np.maximum(pulls.sum(axis=1, keepdims=True), 1)
    return fit._replace(nodes=local.mesh.move(fit.nodes, step))


def centred(local: LocalModel, fit: LocalFit, place: np.ndarray) -> LocalFit:
    """The fit with the deepest part of its shape carried to `place`."""
    deepest = local.grid.to_patient([np.unravel_index(local.distance.argmax(), local.distance.shape)])
    return fit._replace(nodes=fit.nodes + place - local.mesh.carry(fit.nodes, deepest))


def redrawn(
    model: AamModel, scans: Sequence[WorkingScan], location: Location, wanted: Collection[int]
) -> dict[int, Volume | None]:
    """The logits of the `wanted` structures, given the fits of `location`. Only their own bands are run."""
    locator, logits = model.locator, {}
    for k in wanted if model.regressors else ():
        local, fit = locator.locals[k], location.fits[k]
        plane = local_plane(scans[0], locator.normalisations[0], fit.nodes, local.spacing, local.margin_steps)
        logits[k] = model.regressors[k].logits(local, fit._replace(plane=plane))
    for classifier in model.classifiers:
        if any(k in wanted for k in classifier.band.members):
            also = [
                locator.locals[k].body_embedding.warp(location.fits[k].nodes)
                for k in wanted
                if k in classifier.band.members
            ]
            logits.update(zip(classifier.band.members, classifier.logits(scans, locator, location, also), strict=True))
    return {k: logits[k] for k in wanted}
