"""Section 5: refitting so that the boundary passes through points that the user gives."""

from __future__ import annotations

import numpy as np

from fastseg.aam.fitting import Trace, conclude
from fastseg.aam.local_model import zero_crossings
from fastseg.aam.mesh import grid_points
from fastseg.aam.schema import AamModel
from fastseg.core.errors import InputError
from fastseg.core.fit import Fit, Points
from fastseg.core.progress import Stopwatch
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import sample

SUREST_LOGIT = 8.0
NARROWEST_VOXELS = 1.5  # the reach of one point
REACH = 0.5  # against the distance that the boundary has to move


def _bumps(places: np.ndarray, centres: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """A Gaussian round each centre, at each place: (places, centres)."""
    squares = (places**2).sum(axis=1)[:, None] - 2 * places @ centres.T + (centres**2).sum(axis=1)
    return np.exp(-0.5 * squares / widths**2)


def _interpolate(places: np.ndarray, centres: np.ndarray, widths: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A smooth field that takes `values` at the centres and fades to zero away from them."""
    weights = np.linalg.solve(_bumps(centres, centres, widths) + 1e-2 * np.eye(len(centres)), values)
    return _bumps(places, centres, widths) @ weights


def _pulled(logits: Volume, points: np.ndarray, surface: np.ndarray) -> Volume:
    """Logits whose zero level passes through the points: bend the surface towards them, then shift its level."""
    gaps = points[:, None] - surface
    moves = gaps[np.arange(len(points)), np.linalg.norm(gaps, axis=2).argmin(axis=1)]
    narrowest = NARROWEST_VOXELS * float(logits.spacing.mean())
    widths = np.hypot(narrowest, REACH * np.linalg.norm(moves, axis=1))
    voxels = logits.grid.to_voxels(points)
    before = np.maximum(np.ceil(4 - voxels.min(axis=0)), 0).astype(int)
    after = np.maximum(np.ceil(voxels.max(axis=0) + 5 - logits.shape), 0).astype(int)
    affine = logits.affine.copy()
    affine[:3, 3] = logits.grid.to_patient(-before)
    field = Volume(np.pad(logits.array, np.column_stack([before, after]), constant_values=-SUREST_LOGIT), affine)
    box = field.grid.box_around(points, 3 * widths.max())
    near = field.crop(box)
    places = grid_points(near.grid)
    sources = places - _interpolate(places, points, widths, moves)
    near.array[:] = sample(field.array, field.grid.to_voxels(sources), -SUREST_LOGIT).reshape(near.shape)
    left = sample(field.array, field.grid.to_voxels(points), 0)
    near.array[:] -= _interpolate(places, points, np.full(len(points), narrowest / 2), left).reshape(near.shape)
    return field


def correct(model: AamModel, image: Volume, previous: Fit, points: Points, structure: str | None = None) -> Fit:
    """Each point (RAS mm) goes to `structure`, or to the one whose boundary is nearest. Earlier points still hold."""
    watch = Stopwatch()
    trace = previous.state
    if not isinstance(trace, Trace):
        raise InputError(f"there is no boundary to correct: {previous.reason}")
    names = model.names
    if structure is not None and structure not in names:
        raise InputError(f"the model has no structure {structure!r}; it has {', '.join(names)}")
    given = points.boundary
    voxels = image.grid.to_voxels(given)
    if (voxels < -0.5).any() or (voxels > np.array(image.shape) - 0.5).any():
        raise InputError("a correction point lies outside the scan")
    fields = {k: field for k, field in enumerate(trace.logits) if field is not None and structure in (None, names[k])}
    surfaces = {k: surface for k, field in fields.items() if len(surface := zero_crossings(field))}
    if not surfaces:
        raise InputError(f"there is no boundary to correct: {structure or 'every structure'} came back empty")
    distances = [np.linalg.norm(given[:, None] - surface, axis=2).min(axis=1) for surface in surfaces.values()]
    owners = np.array(list(surfaces))[np.argmin(distances, axis=0)]
    logits, pins = list(trace.logits), list(trace.points)
    for k in set(owners.tolist()):
        pins[k] = pins[k].joined(Points(given[owners == k]))
        logits[k] = _pulled(fields[k], pins[k].boundary, surfaces[k])
    watch.lap("correction")
    return conclude(model, image, trace._replace(logits=logits, points=tuple(pins)), watch)
