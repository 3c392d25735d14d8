"""Our metrics beside MedPy's and DeepMind's surface-distance: the time for each pair of masks, and the agreement.

All three get the same whole arrays in memory. We compute every measure; each peer computes only its own.
"""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from importlib.util import find_spec
from unittest.mock import patch

import numpy as np
from scipy.spatial import KDTree

from benchmarks.harness import Context, seconds
from fastseg import io
from fastseg.analysis.evaluation.metrics import TOLERANCE_MM, compare
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.threads import budget
from fastseg.core.volume import Grid, bounding_box
from fastseg.phantoms.aneurysm import aneurysm

Figures = dict[str, float]


def run(context: Context) -> dict:
    peers = {"surface_distance": _surface_distance, "medpy": _medpy}
    peers = {name: peer for name, peer in peers.items() if find_spec(name)}
    times: dict[str, list[float]] = {
        name: [] for name in ("fastseg", "fastseg_one_thread", "scipy_tree_one_thread", *peers)
    }
    gaps: Figures = {}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        for pair in _pairs(context):
            ours = _ours(*pair)
            for name, threads in (("fastseg", None), ("fastseg_one_thread", 1)):
                with budget(threads):
                    times[name].append(seconds(partial(_ours, *pair)))
            with budget(1), patch("fastseg.analysis.evaluation.metrics._both_ways", _with_scipy_tree):
                times["scipy_tree_one_thread"].append(seconds(partial(_ours, *pair)))
            for name, peer in peers.items():
                times[name].append(seconds(partial(peer, *pair), 3))
                for key, value in peer(*pair).items():
                    gaps[f"{name}_{key}"] = max(gaps.get(f"{name}_{key}", 0.0), abs(float(value) - ours[key]))
    means = {name: float(np.mean(values)) for name, values in times.items()}
    figures = {"pairs": len(times["fastseg"]), "seconds_per_pair": means, "largest_difference": gaps}
    return figures | ({"speed_up": min(means[name] for name in peers) / means["fastseg"]} if peers else {})


def _pairs(context: Context) -> Iterator[tuple[np.ndarray, np.ndarray, Grid]]:
    if context.data is None:
        for mask in aneurysm(0).labels.values():
            yield np.roll(mask.array, 2, axis=0), mask.array, mask.grid
        return
    for path in sorted((context.data / "two_readers").glob("*/oncologist/*.nrrd")):
        first, second = io.read_image(path), io.read_image(path.parents[1] / "radiographer" / path.name)
        yield second.array > 0, first.array > 0, first.grid


def _ours(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> Figures:
    got, want = (Segment.from_mask(Structure("mask", 1), mask) for mask in (predicted, reference))
    return asdict(compare(got, want, grid))


def _with_scipy_tree(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, ...]:
    """What our own search for nearest points replaces, with the options that build the tree soonest."""
    tree = partial(KDTree, leafsize=32, balanced_tree=False, compact_nodes=False)
    return tree(second.T).query(first.T)[0], tree(first.T).query(second.T)[0]


def _surface_distance(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> Figures:
    import surface_distance as peer

    distances = peer.compute_surface_distances(reference, predicted, grid.spacing)
    peer.compute_robust_hausdorff(distances, 95)  # these two weight by area, so they are timed but not compared
    peer.compute_average_surface_distance(distances)
    return {
        "dice": peer.compute_dice_coefficient(reference, predicted),
        "surface_dice": peer.compute_surface_dice_at_tolerance(distances, TOLERANCE_MM),
    }


def _medpy(predicted: np.ndarray, reference: np.ndarray, grid: Grid) -> Figures:
    """MedPy takes many seconds on a whole scan, so it is helped with a crop, which leaves its values unchanged."""
    from medpy.metric import binary as peer

    box = bounding_box(predicted | reference)
    masks = predicted[box], reference[box]
    return {
        "dice": peer.dc(*masks),
        "jaccard": peer.jc(*masks),
        "volume_error": abs(peer.ravd(*masks)),
        "hausdorff_mm": peer.hd(*masks, grid.spacing),
        "hd95_mm": peer.hd95(*masks, grid.spacing),
        "mean_surface_mm": peer.assd(*masks, grid.spacing),
    }
