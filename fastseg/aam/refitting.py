"""Moving a structure's fitted shape to a user's points, and asking the last stage again."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from fastseg.aam.draft import box_round
from fastseg.aam.fitting import Trace, scans_of
from fastseg.aam.labelling import probability_on
from fastseg.aam.local_model import LocalFit, LocalModel, local_plane
from fastseg.aam.locating import Location
from fastseg.aam.scan import WorkingScan
from fastseg.aam.schema import AamModel
from fastseg.aam.spreading import SUREST, Click
from fastseg.core.volume import Box, Grid, Volume

# These were chosen on abdominal MR.
REFIT_DEPTH = 0.15  # in radii of the structure: a point that is nearer to the boundary says little of the shape
OVERSHOOT = 0.7  # in click depths: how far a shape is moved past a point inside or outside,
LEAST_PULL = 0.3  # and how far at least
REACH = 2.0  # the sigma of a pull on the mesh, against its length
LOST = 0.6  # of the structure's length: a point that is farther from its mask moves its whole shape there


def is_lost(local: LocalModel, click: Click) -> bool:
    """Whether a click lies too far from the mask to be in a part that was missed."""
    return click.adds and click.depth > LOST * np.ptp(local.body, axis=0).max()


def refit_to(
    model: AamModel, image: Volume, trace: Trace, clicks: Sequence[Click]
) -> tuple[Location, dict[int, tuple[Box, np.ndarray]]]:
    """The shapes, moved towards the clicks that lie far from a boundary; and the probabilities of those that moved."""
    grid, fits, moved = image.grid, list(trace.location.fits), []
    for k, local in enumerate(model.locator.locals):
        own = [click for click in clicks if click.structure == k and click.depth > REFIT_DEPTH * click.radius]
        if own and (fit := _moved(local, fits[k], grid, own)):
            fits[k] = fit
            moved.append(k)
    location = trace.location._replace(fits=fits)
    # The network is shown a shape that a user has moved, however poorly it matched.
    trusted = location._replace(
        fits=[fit._replace(correlation=1.0) if k in moved else fit for k, fit in enumerate(fits)]
    )
    logits = _redrawn(model, scans_of(model, image, trace.scanned), trusted, moved) if moved else {}
    return location, {k: probability_on(grid, field, 1 - SUREST) for k, field in logits.items()}


def _moved(local: LocalModel, fit: LocalFit, grid: Grid, clicks: Sequence[Click]) -> LocalFit | None:
    """None if the clicks are at a piece of the mask that lies beyond the mesh, of which the shape knows nothing."""
    if all(is_lost(local, click) for click in clicks):
        return _centred(local, fit, grid.to_patient([click.voxel for click in clicks]).mean(axis=0))

    def in_shape(voxel: np.ndarray) -> float:
        return local.warp_to(local.distance, fit.nodes, grid.crop(box_round(grid, np.rint(voxel), 0)), -np.inf).item()

    places, moves = [], []
    for click in clicks:
        if np.isfinite(in_shape(click.voxel + click.step)):
            lacking = in_shape(click.voxel) * (-1 if click.adds else 1) / click.depth
            pull = np.clip(lacking + (0 if click.on_boundary else OVERSHOOT), LEAST_PULL, 1 + OVERSHOOT)
            places.append(grid.to_patient(click.voxel + click.step))
            moves.append(-pull * grid.affine[:3, :3] @ click.step)
    return _bent(local, fit, np.array(places), np.array(moves)) if moves else None


def _bent(local: LocalModel, fit: LocalFit, places: np.ndarray, moves: np.ndarray) -> LocalFit:
    """The fit with its mesh pulled by `moves` (n, 3) at `places` (n, 3), and left alone far from them."""
    widths = np.hypot(REACH * np.linalg.norm(moves, axis=1), local.mesh.cell_mm.mean())
    pulls = np.exp(-0.5 * (np.linalg.norm(fit.nodes[:, None] - places, axis=2) / widths) ** 2)
    step = pulls @ moves / np.maximum(pulls.sum(axis=1, keepdims=True), 1)
    return fit._replace(nodes=local.mesh.move(fit.nodes, step))


def _centred(local: LocalModel, fit: LocalFit, place: np.ndarray) -> LocalFit:
    """The fit with the deepest part of its shape carried to `place`."""
    deepest = local.grid.to_patient([np.unravel_index(local.distance.argmax(), local.distance.shape)])
    return fit._replace(nodes=fit.nodes + place - local.mesh.carry(fit.nodes, deepest))


def _redrawn(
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
