"""The search of de Bruijne et al. (sections 2.2 and 2.3), on tubes that are wide enough for all four levels."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import fastseg
from fastseg import Volume
from fastseg.asm.knn_appearance import KnnAppearance
from fastseg.asm.pyramid import resolutions

VOXEL_MM = 0.5
AFFINE = np.diag([VOXEL_MM, VOXEL_MM, 4.0, 1.0])


def tube(bend, seed):
    """A noisy CT tube of radius 36 voxels, whose middle lies `bend` voxels off the line between its ends."""
    x, y, z = np.ogrid[-90:90, -70:70, 0:11]
    inside = (np.hypot(x - bend * np.sin(np.pi * (z - 1) / 8), y) < 36) & (z >= 1) & (z <= 9)
    image = np.where(inside, 60, -60) + np.random.default_rng(seed).normal(0, 15, inside.shape)
    return Volume(image.astype(np.int16), AFFINE), Volume(inside.astype(np.uint8), AFFINE)


def trained(**changes):
    cases = [tube(bend, seed) for seed, bend in enumerate([-20, -8, 8, 20])]
    settings = {"modality": "ct", "axis": 2, "calibration_fits": 0, **changes}
    return fastseg.train("asm", cases, preset="paper", settings=settings, threads=1)


def middle_dice(model):
    """On the middle slice of a tube that bends by 28 voxels, started from its two end slices."""
    image, truth = tube(28, 9)
    start = Volume(truth.array * np.isin(np.arange(11), [1, 9]), AFFINE)
    found, true = model.segment(image, start=start, threads=1).labels.array[..., 5] > 0, truth.array[..., 5] > 0
    return 2 * (found & true).sum() / (found.sum() + true.sum())


@pytest.fixture(scope="module")
def four_levels():
    return trained()


def test_five_iterations_run_at_each_of_four_levels_from_coarse_to_fine(four_levels, monkeypatch):
    steps, respond = [], KnnAppearance.respond

    def recording(self, probe, settings):
        steps.append(probe.step / VOXEL_MM)
        return respond(self, probe, settings)

    monkeypatch.setattr(KnnAppearance, "respond", recording)
    middle_dice(four_levels)
    assert steps[:20] == [8] * 5 + [4] * 5 + [2] * 5 + [1] * 5
    assert set(steps[20:]) <= {1}  # judging the result looks again


def test_four_levels_reach_a_wall_that_one_level_cannot(four_levels):
    assert middle_dice(four_levels) > 0.98
    assert middle_dice(trained(levels=1)) < 0.9


def test_each_level_doubles_the_blur_within_slices_only():
    planes = np.zeros((3, 129, 129), np.float32)
    planes[1, :, 64:] = 1
    levels = resolutions(planes, np.zeros(2), np.eye(2), np.array([1.0, 2, 4, 8]))
    assert_allclose(levels[0].planes, planes)
    for level, width in zip(levels[1:], [1, 2, 4], strict=True):
        slopes = np.diff(level.planes[1, 2])
        places = np.arange(len(slopes)) / level.per_mm[0, 0]
        # Differences over a step of two widths add a third of the width's square to the variance.
        assert np.sqrt(np.cov(places, aweights=slopes.clip(0), ddof=0) * 3 / 4) == pytest.approx(width, rel=0.15)
        assert not level.planes[[0, 2]].any()
