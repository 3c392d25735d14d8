"""Section 2.2: choosing the detectors that find their node most reliably."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from fastseg.aam.detectors import Detectors
from fastseg.aam.geometry import learn_geometry
from fastseg.aam.mesh import Mesh, grid_points
from fastseg.aam.parts import Parts
from fastseg.aam.settings import Settings
from fastseg.aam.training.registration import Registration, mean_where_known
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import lattice_points, sample, smooth

# These were chosen on head CT and hippocampus MR.
KINDS = ((7, 1.5), (7, 1.0), (5, 1.5), (5, 1.0))  # a template's side, and its voxel in those of the overview
TRIAL_SCANS = (8, 20)  # the fewest and the most; between these, as many as have
TRIAL_VOXELS = 1_000_000  # so many voxels
TRIAL_PEAKS = 8
FOUND_WITHIN = 2.0  # voxels of the overview
TRIAL_NODES = 400


def reference_image(planes: Sequence[Volume], registration: Registration, spacing: float) -> Volume:
    """The mean of the warped planes, reaching far enough beyond the mesh for any template."""
    mesh = registration.mesh
    reach = max(side // 2 * coarseness for side, coarseness in KINDS) * spacing
    grid = Mesh(mesh.low - reach, mesh.high + reach, mesh.cells).grid_at(0.7 * spacing)
    points = grid_points(grid)
    inside, beyond = mesh.embed(points), points - np.clip(points, mesh.low, mesh.high)

    def warped(index: int) -> np.ndarray:
        plane, nodes = planes[index], registration.nodes[index]
        positions = inside.warp(nodes) + beyond @ mesh.affine_part(nodes)[:3, :3].T
        return sample(plane.array, plane.grid.to_voxels(positions), 0)

    mean = mean_where_known(np.array(parallel_map(warped, range(len(planes)))))
    return Volume(mean.reshape(grid.shape), grid.affine)


def _cut_templates(reference: Volume, centres: np.ndarray, side: int, coarseness: float, spacing: float) -> Detectors:
    step = coarseness * spacing
    image = smooth(reference.array, 0.4 * np.sqrt(step**2 - spacing**2) / reference.spacing)
    window = (lattice_points(np.eye(4), (side,) * 3) - side // 2) * step
    templates = sample(image, reference.grid.to_voxels(centres[:, None] + window), 0)
    templates -= templates.mean(axis=1, keepdims=True)
    templates /= np.linalg.norm(templates, axis=1, keepdims=True) + 1e-6
    return Detectors(coarseness, templates.reshape(-1, side, side, side))


def _trial(banks: list[Detectors], spacing: float, scan: tuple[Volume, np.ndarray]) -> np.ndarray:
    """For each detector: the rank of the peak nearest to the truth, its distance (equation 1), and its score."""
    plane, truth = scan
    rows = []
    for bank in banks:
        found = bank.search(plane, spacing, TRIAL_PEAKS)
        distances = np.where(found.scores > 0, np.linalg.norm(found.positions - truth[:, None], axis=2), np.inf)
        rank, error = distances.argmin(axis=1), distances.min(axis=1)
        near = error < FOUND_WITHIN * spacing
        score = np.take_along_axis(found.scores, rank[:, None], axis=1)[:, 0]
        rows.append(np.where(near, [rank, error, score], np.vstack([TRIAL_PEAKS, FOUND_WITHIN * spacing, 0])))
    return np.hstack(rows)


def _spread(ranking: np.ndarray, positions: np.ndarray, count: int, radius: float) -> list[int]:
    """The best detectors of which no two lie within a radius; it shrinks until there are enough."""
    chosen: list[int] = []
    for _ in range(30):
        chosen, free = [], np.ones(len(positions), bool)
        for index in ranking:
            if free[index] and len(chosen) < count:
                chosen.append(int(index))
                free &= np.linalg.norm(positions - positions[index], axis=1) > radius
        if len(chosen) == count:
            break
        radius *= 0.9
    return chosen


def select_parts(planes: Sequence[Volume], registration: Registration, spacing: float, settings: Settings) -> Parts:
    """Try templates of each kind on nodes all over the mesh, and keep good, spread ones."""
    mesh, count = registration.mesh, settings.parts
    parity = np.indices(tuple(mesh.cells + 1)).reshape(3, -1) % 2
    nodes = np.flatnonzero((parity == parity[0]).all(axis=0) | (len(mesh.nodes) <= TRIAL_NODES))
    nodes = np.sort(np.random.default_rng(0).permutation(nodes)[:TRIAL_NODES])
    reference = reference_image(planes, registration, spacing)
    banks = [_cut_templates(reference, mesh.nodes[nodes], *kind, spacing) for kind in KINDS[: settings.part_kinds]]
    trial_count = int(np.clip(TRIAL_VOXELS / np.median([plane.array.size for plane in planes]), *TRIAL_SCANS))
    scans = np.unique(np.linspace(0, len(planes) - 1, trial_count).astype(int))
    trials = parallel_map(partial(_trial, banks, spacing), [(planes[i], registration.nodes[i, nodes]) for i in scans])
    ranks, errors, scores = np.stack(trials, axis=1)
    ranking = np.lexsort((errors.mean(axis=0), ranks.mean(axis=0)))
    reliable = max(np.count_nonzero(ranks.mean(axis=0) <= TRIAL_PEAKS / 4), len(KINDS) * count * 2)
    node_of = np.tile(nodes, len(banks))
    radius = float(np.linalg.norm(mesh.high - mesh.low)) / 4
    chosen = np.sort(_spread(ranking[:reliable], mesh.nodes[node_of], count, radius))
    kept = [(bank, chosen[chosen // len(nodes) == b] % len(nodes)) for b, bank in enumerate(banks)]
    return Parts(
        tuple(Detectors(bank.coarseness, bank.templates[rows]) for bank, rows in kept if len(rows)),
        node_of[chosen].astype(np.int32),
        np.maximum(np.median(scores[:, chosen], axis=0), 0.3),
        learn_geometry(mesh.nodes[node_of[chosen]], registration.nodes[:, node_of[chosen]], 0.5 * spacing),
    )
