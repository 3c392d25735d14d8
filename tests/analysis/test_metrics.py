from dataclasses import asdict
from math import inf

import numpy as np
import pytest
from scipy import ndimage

from fastseg import io
from fastseg.analysis.evaluation.metrics import compare, compare_slices
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.surfaces import slice_axis, surface_elements
from tests.analysis.shapes import boxes


def segment(mask):
    return Segment.from_mask(Structure("a", 1), mask)


def blobs(seed):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=(2, 18, 15, 9)), (0, 2, 2, 1))
    return noise[0] > 0.03, noise[0] + 0.5 * noise[1] > 0.03


def brute_distances(first, second, steps):
    borders = (np.argwhere(mask & ~ndimage.binary_erosion(mask)) @ steps.T for mask in (first, second))
    gaps = np.linalg.norm(next(borders)[:, None] - next(borders), axis=2)
    return gaps.min(axis=1), gaps.min(axis=0)


@pytest.mark.parametrize("seed", range(4))
def test_every_distance_matches_brute_force_on_a_sheared_grid(seed):
    got, want = blobs(seed)
    affine = np.array([[0.8, 0, 0, 5], [0, 0.8, 0.9, -3], [0, 0, 2.5, 7], [0, 0, 0, 1]])
    metrics = compare(segment(got), segment(want), Grid(got.shape, affine))
    directed = brute_distances(got, want, affine[:3, :3])
    pooled = np.concatenate(directed)
    layers = [(got[..., k], want[..., k]) for k in range(got.shape[2])]
    dice = [2 * (a & b).sum() / (a.sum() + b.sum()) for a, b in layers if (a | b).any()]
    flat = [brute_distances(a, b, affine[:3, :2]) for a, b in layers if a.any() and b.any()]
    hausdorff = np.array([np.concatenate(pair).max() for pair in flat])
    expected = {
        "dice": 2 * (got & want).sum() / (got.sum() + want.sum()),
        "jaccard": (got & want).sum() / (got | want).sum(),
        "hd95_mm": np.percentile(pooled, 95),
        "hd95_directed_mm": max(np.percentile(one, 95) for one in directed),
        "hausdorff_mm": pooled.max(),
        "mean_surface_mm": pooled.mean(),
        "rms_surface_mm": np.sqrt(np.mean(pooled**2)),
        "predicted_ml": got.sum() * 0.0016,
        "volume_error": abs(got.sum() - want.sum()) / want.sum(),
        "contour_rms_mm": np.sqrt(np.mean(np.concatenate([pair[0] for pair in flat]) ** 2)),
        "slice_dice_mean": np.mean(dice),
        "slice_dice_median": np.median(dice),
        "slice_hausdorff_mean_mm": hausdorff.mean(),
        "slice_hausdorff_median_mm": np.median(hausdorff),
        "slices": len(dice),
        "slices_over_3mm": (hausdorff > 3).sum() + len(dice) - len(flat),
    }
    assert {key: getattr(metrics, key) for key in expected} == pytest.approx(expected)


def test_scores_do_not_depend_on_the_order_or_direction_of_axes():
    volumes = [Volume(mask, np.diag([0.8, 0.8, 2.5, 1])) for mask in blobs(5)]
    turned = [volume.aligned_to(np.array([[0, -1, 0], [0, 0, 1], [-1, 0, 0]])) for volume in volumes]
    first, second = (asdict(compare(segment(a.array), segment(b.array), a.grid)) for a, b in (volumes, turned))
    assert first == pytest.approx(second)


def test_a_slice_that_one_mask_lacks_counts_as_missed():
    got, want = boxes(((4, 4, 2), (12, 12, 6))), boxes(((4, 4, 3), (12, 12, 8)))
    slices = compare_slices(got.segments[0], want.segments[0], got.grid, 2)
    assert slices.index.tolist() == [2, 3, 4, 5, 6, 7]
    assert slices.dice.tolist() == [0, 1, 1, 1, 0, 0]
    assert slices.hausdorff_mm.tolist() == [inf, 0, 0, 0, inf, inf]


def test_a_distance_equal_to_the_tolerance_is_within_it():
    got, want = boxes(((4, 4, 2), (12, 12, 6))), boxes(((4, 4, 3), (12, 12, 7)))
    scores = [compare(got.segments[0], want.segments[0], got.grid, tolerance_mm=mm).surface_dice for mm in (1.9, 2)]
    assert scores[0] < 0.9
    assert scores[1] == 1


def test_an_empty_prediction_gets_the_worst_scores():
    want = boxes(((4, 4, 2), (12, 12, 6)))
    metrics = compare(segment(np.zeros((2, 2, 2), bool)), want.segments[0], want.grid)
    assert (metrics.dice, metrics.surface_dice, metrics.hd95_mm, metrics.volume_error) == (0, 0, inf, 1)


def test_one_voxel_has_the_surface_of_an_octahedron():
    _, areas = surface_elements(segment(np.ones((1, 1, 1), bool)), Grid((1, 1, 1), np.diag([2.0, 2, 2, 1])))
    assert areas.sum() == pytest.approx(4 * np.sqrt(3))


@pytest.mark.parametrize(("spacing", "axis"), [((1, 1, 1), 2), ((3, 1, 1), 0), ((4.7, 4.7, 3), 2), ((1, 4, 2), 1)])
def test_slice_axis(spacing, axis):
    assert slice_axis(Grid((4, 4, 4), np.diag([*spacing, 1.0]))) == axis


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("name", ["Brainstem", "Mandible"])
def test_two_readers_agree_with_the_peers(shared_data, name):
    medpy, deepmind = pytest.importorskip("medpy.metric.binary"), pytest.importorskip("surface_distance")
    folder = shared_data / "two_readers" / "0522c0017"
    first, second = (io.read_labels(folder / reader / f"{name}.nrrd") for reader in ("oncologist", "radiographer"))
    metrics = compare(first.segments[0], second.segments[0], first.grid, tolerance_mm=1)
    box = tuple(slice(part.start - 15, part.stop + 15) for part in first.segments[0].box)
    got, want, spacing = first.segments[0].within(box), second.segments[0].within(box), first.grid.spacing
    assert metrics.hd95_mm == pytest.approx(medpy.hd95(got, want, spacing))
    assert metrics.mean_surface_mm == pytest.approx(medpy.assd(got, want, spacing))
    distances = deepmind.compute_surface_distances(want, got, spacing)
    assert metrics.surface_dice == pytest.approx(deepmind.compute_surface_dice_at_tolerance(distances, 1))
