import threading

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from fastseg.core.quality import calibrate, judge
from fastseg.core.segmentation import Segment, Segmentation, Structure
from fastseg.core.threads import budget, parallel_map
from fastseg.core.volume import Grid, Volume
from fastseg.geometry.pca import pca
from fastseg.geometry.procrustes import align_shapes, fit_similarity
from fastseg.geometry.resampling import resampling_matrix, separable
from fastseg.network.training import Example, train_network


@pytest.mark.parametrize("seed", range(4))
def test_similarity_is_recovered_and_never_reflects(seed):
    rng = np.random.default_rng(seed)
    points, matrix = rng.normal(size=(9, 3)), 1.7 * Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
    found = fit_similarity(points, points @ matrix.T + [1, 2, 3], rng.random(9))
    np.testing.assert_allclose(np.column_stack(found), np.column_stack([matrix, [1, 2, 3]]), atol=1e-9)
    assert np.linalg.det(fit_similarity(points, -points).matrix) > 0
    aligned = align_shapes(np.stack([points, points @ matrix.T + 5, 0.5 * points]))
    np.testing.assert_allclose(aligned[1:], aligned[:2], atol=1e-6)


def test_pca_matches_the_svd():
    samples = np.random.default_rng(0).normal(size=(8, 30))
    mean, modes, deviations = pca(samples, 1.0)
    _, strengths, axes = np.linalg.svd(samples - mean)
    np.testing.assert_allclose(deviations, strengths[:7] / np.sqrt(7))
    np.testing.assert_allclose(np.abs(modes @ axes[:7].T), np.eye(7), atol=1e-8)


def test_shrinking_takes_block_means_in_any_memory_order():
    array = np.random.default_rng(0).random((6, 4, 9))
    matrices = [resampling_matrix(6, 0.5, 2, 3), None, resampling_matrix(9, 1, 3, 3)]
    for layout in (array, np.asfortranarray(array), array[::-1].copy()[::-1]):
        np.testing.assert_allclose(separable(layout, matrices), array.reshape(3, 2, 4, 3, 3).mean((1, 4)), rtol=1e-5)


def test_an_aligned_view_keeps_every_voxel_in_place():
    affine = np.array([[0, 0, -2.0, 5], [3, 0, 0, 6], [0, -1, 0, 7], [0, 0, 0, 1]])
    volume = Volume(np.arange(24).reshape(2, 3, 4), affine)
    view = volume.aligned_to(np.eye(3))
    np.testing.assert_array_equal(view.affine[:3, :3], np.diag([2, 3, 1]))
    for index in np.ndindex(view.shape):
        assert (
            view.array[index]
            == volume.array[tuple(np.rint(volume.grid.to_voxels(view.grid.to_patient(index))).astype(int))]
        )


def test_the_smaller_structure_wins_in_a_label_map():
    small = Segment.from_mask(Structure("small", 300), np.ones((1, 1, 1)), (1, 1, 1))
    masks = Segmentation(
        Grid((3, 3, 3), np.eye(4)), (small, Segment.from_mask(Structure("large", 2), np.ones((3, 3, 2))))
    )
    assert (masks.labels.array[1, 1, 1], masks.labels.array.sum(), masks["large"].array.sum()) == (300, 334, 18)


def test_worse_evidence_never_raises_the_quality():
    rng = np.random.default_rng(0)
    evidence = rng.random((200, 2))
    calibration = calibrate(evidence, 0.2 + 0.7 * evidence[:, 0] - 0.1 * evidence[:, 1])
    assert calibration.expected_dice(np.array([0.5, 0.5])) == pytest.approx(0.5, abs=0.03)
    assert calibration.expected_dice(np.array([0.5, -50])) <= calibration.expected_dice(np.array([0.5, 0.5]))
    assert [judge(q)[0] for q in ({"a": 0.9}, {"a": 0.9, "b": 0.2}, {"a": 0.2}, {})] == [
        "ok",
        "check",
        "failed",
        "failed",
    ]


def test_parallel_map_keeps_order_nests_and_raises():
    with budget(3):
        assert parallel_map(lambda i: sum(parallel_map(abs, range(i))), range(6)) == [0, 0, 1, 3, 6, 10]
        with pytest.raises(ZeroDivisionError):
            parallel_map(lambda i: 1 / i, range(-3, 3))
    with budget(1):
        assert set(parallel_map(lambda _: threading.get_ident(), range(9))) == {threading.get_ident()}


def test_the_network_learns_the_same_weights_on_any_thread_count():
    def draw(rng):
        image = rng.standard_normal((1, 6, 7, 8), np.float32)
        return Example(image, np.roll(image, 1, axis=2) > 0, np.ones(1))

    networks = []
    for threads in (1, 2):
        with budget(threads):
            networks.append(train_network(draw, steps=120, seed=0, widths=(16,)))
    example = draw(np.random.default_rng(9))
    logits = [network.logits(example.channels) for network in networks]
    np.testing.assert_array_equal(*logits)
    assert np.mean(((logits[0] > 0) == example.targets)[:, :, 1:]) > 0.9
