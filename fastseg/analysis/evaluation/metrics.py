"""Overlap and distance between a predicted and a reference mask. docs/evaluation.md defines each measure."""

from __future__ import annotations

from dataclasses import dataclass
from math import inf
from numbers import Real

import numpy as np

from fastseg.core.arguments import check_type
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment
from fastseg.core.threads import parallel_map
from fastseg.core.volume import Grid
from fastseg.geometry.surfaces import border_voxels, slice_axis, surface_elements
from fastseg.kernels.nearest import PointTree

TOLERANCE_MM = 2.0
_ROUNDING_MM = 1e-4  # a distance of exactly the tolerance is within it, though headers hold float32


@dataclass(frozen=True)
class Metrics:
    """The defaults are the worst values, which a missing or empty prediction gets."""

    dice: float = 0.0
    jaccard: float = 0.0
    hd95_mm: float = inf
    hd95_directed_mm: float = inf
    hausdorff_mm: float = inf
    mean_surface_mm: float = inf
    rms_surface_mm: float = inf
    surface_dice: float = 0.0
    predicted_ml: float = 0.0
    reference_ml: float = 0.0
    volume_error: float = 1.0
    contour_rms_mm: float = inf
    slice_dice_mean: float = 0.0
    slice_dice_median: float = 0.0
    slice_hausdorff_mean_mm: float = inf
    slice_hausdorff_median_mm: float = inf
    slices: int = 0
    slices_over_3mm: int = 0


@dataclass(frozen=True, eq=False)
class SliceMetrics:
    """One entry for each slice that holds either mask. The Hausdorff distance is infinite where one is missing."""

    index: np.ndarray
    dice: np.ndarray
    hausdorff_mm: np.ndarray
    contour_rms_mm: float


def check_tolerance(tolerance_mm: float) -> None:
    check_type(tolerance_mm, Real, "tolerance_mm", "a number")
    if not 0 <= tolerance_mm < inf:
        raise InputError(f"the surface tolerance must be zero or more millimetres, not {tolerance_mm}")


def compare(predicted: Segment, reference: Segment, grid: Grid, *, tolerance_mm: float = TOLERANCE_MM) -> Metrics:
    """Every measure for two masks on `grid`, at least one of which is not empty."""
    got, want = predicted.voxels, reference.voxels
    volumes = {
        "predicted_ml": got * grid.voxel_ml,
        "reference_ml": want * grid.voxel_ml,
        "volume_error": abs(got - want) / want if want else inf,
    }
    axis = slice_axis(grid)
    if not got or not want:
        missed = int(np.count_nonzero(_areas((predicted if got else reference).inside, axis)))
        return Metrics(**volumes, slices=missed, slices_over_3mm=missed)
    jobs = (
        lambda: surface_dice(predicted, reference, grid, tolerance_mm),
        lambda: border_distances(predicted, reference, grid),
        lambda: compare_slices(predicted, reference, grid, axis),
    )
    outputs: list = parallel_map(lambda job: job(), jobs)
    within_tolerance, directed, slices = outputs
    pooled = np.concatenate(directed)
    shared = slices.hausdorff_mm[np.isfinite(slices.hausdorff_mm)]
    dice = predicted.dice(reference)
    return Metrics(
        dice=dice,
        jaccard=dice / (2 - dice),
        hd95_mm=float(np.percentile(pooled, 95)),
        hd95_directed_mm=max(float(np.percentile(distances, 95)) for distances in directed),
        hausdorff_mm=float(pooled.max()),
        mean_surface_mm=float(pooled.mean()),
        rms_surface_mm=_rms(pooled),
        surface_dice=within_tolerance,
        **volumes,
        contour_rms_mm=slices.contour_rms_mm,
        slice_dice_mean=float(slices.dice.mean()),
        slice_dice_median=float(np.median(slices.dice)),
        slice_hausdorff_mean_mm=float(shared.mean()) if shared.size else inf,
        slice_hausdorff_median_mm=float(np.median(shared)) if shared.size else inf,
        slices=len(slices.index),
        slices_over_3mm=int(np.count_nonzero(slices.hausdorff_mm > 3 + _ROUNDING_MM)),
    )


def border_distances(first: Segment, second: Segment, grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """Millimetres from each border voxel of either mask to the nearest border voxel of the other."""
    steps = _steps(grid.affine[:3, :3])
    return _both_ways(steps @ border_voxels(first), steps @ border_voxels(second))


def surface_dice(first: Segment, second: Segment, grid: Grid, tolerance_mm: float) -> float:
    """The share of both surfaces' area that lies within the tolerance of the other (Nikolov et al., 2018)."""
    steps = _steps(grid.affine[:3, :3])
    corners, areas = zip(surface_elements(first, grid), surface_elements(second, grid), strict=True)
    distances = np.concatenate(_both_ways(steps @ corners[0], steps @ corners[1]))
    return float(np.average(distances <= tolerance_mm + _ROUNDING_MM, weights=np.concatenate(areas)))


def compare_slices(predicted: Segment, reference: Segment, grid: Grid, axis: int) -> SliceMetrics:
    """The in-slice measures of both papers, for slices across `axis`."""
    in_plane = [other for other in range(3) if other != axis]
    count = grid.shape[axis]
    # Slices are set further apart than they are wide, so that one search finds each point's partner in its own slice.
    apart = float(grid.spacing @ grid.shape)
    steps = np.zeros((3, 3))
    steps[:2, in_plane], steps[2, axis] = _steps(grid.affine[:3, in_plane]), apart
    contours = [border_voxels(segment, in_plane) for segment in (predicted, reference)]
    distances = _both_ways(steps @ contours[0], steps @ contours[1])

    hausdorff, total, overlap = np.zeros((3, count))
    for segment, contour, gaps in zip((predicted, reference), contours, distances, strict=True):
        np.maximum.at(hausdorff, contour[axis].astype(np.intp), gaps)
        total[segment.box[axis]] += _areas(segment.inside, axis)
    overlap[predicted.box[axis]] = _areas(predicted.inside & reference.within(predicted.box), axis)
    hausdorff[hausdorff >= apart - _ROUNDING_MM] = inf
    index = np.flatnonzero(total)
    matched = distances[0][distances[0] < apart - _ROUNDING_MM]
    return SliceMetrics(index, 2 * overlap[index] / total[index], hausdorff[index], _rms(matched))


def _steps(columns: np.ndarray) -> np.ndarray:
    """A map from indices to millimetres that keeps lengths, with an oblique scan turned upright for tighter boxes."""
    return np.linalg.qr(columns).R


def _both_ways(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    # With SciPy's KDTree here, a whole comparison takes two to three times as long.
    one, other = PointTree(first), PointTree(second)
    return one.distances_to(other), other.distances_to(one)


def _areas(mask: np.ndarray, axis: int) -> np.ndarray:
    return np.array([np.count_nonzero(layer) for layer in np.moveaxis(mask, axis, 0)])


def _rms(distances: np.ndarray) -> float:
    return float(np.sqrt(np.mean(distances**2))) if distances.size else inf
