import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import fastseg
from fastseg.core.volume import Volume
from fastseg.phantoms.head import head


def dice(first, second):
    first, second = np.asarray(first), np.asarray(second)
    return 2 * (first & second).sum() / (first.sum() + second.sum())


def worst(result, labels):
    return min(dice(result.masks[name], labels[name]) for name in result.masks)


@pytest.fixture(scope="module")
def plain(aam_model, head_case):
    return aam_model.segment(head_case.image)


def test_an_unseen_head(plain, head_case):
    assert worst(plain, head_case.labels) > 0.9
    assert (plain.status, plain.absent, plain.partial) == ("ok", (), ())
    assert dice(plain.probability("mandible").array >= 0.5, plain.masks["mandible"]) > 0.99


@pytest.mark.parametrize("spacing", [1.5, 6.5])
def test_another_voxel_size(aam_model, spacing):
    case = head(100, spacing=spacing)
    result = aam_model.segment(case.image)
    assert worst(result, case.labels) > (0.9 if spacing < 4 else 0.8)
    if spacing < 4:  # a blocky border would have far more voxel faces than the true one
        found, true = (
            sum(np.diff(m["mandible"].array, axis=a).sum() for a in range(3)) for m in (result.masks, case.labels)
        )
        assert found < 1.08 * true


@pytest.mark.parametrize("degrees", [(20, 0, 0), (0, -20, 0), (0, 0, 20)])
def test_a_turned_head(aam_model, head_case, degrees):
    turn = np.eye(4)
    turn[:3, :3] = Rotation.from_rotvec(degrees, degrees=True).as_matrix()
    assert (
        worst(aam_model.segment(Volume(head_case.image.array, turn @ head_case.image.affine)), head_case.labels) > 0.9
    )


@pytest.mark.parametrize("padding", [np.nan, -2000, -3024])
def test_padding_is_air(aam_model, head_case, plain, padding):
    array = head_case.image.array.astype(np.float32)
    array[:3][array[:3] == -1000] = padding
    assert worst(aam_model.segment(Volume(array, head_case.image.affine)), plain.masks) > 0.995


def test_lone_nan_voxels_are_filled(aam_model, head_case, plain):
    array = np.where(np.random.default_rng(0).random(head_case.image.shape) < 0.005, np.nan, head_case.image.array)
    assert worst(aam_model.segment(Volume(array, head_case.image.affine)), plain.masks) > 0.98


def test_a_cut_scan_has_partial_and_absent_structures(aam_model, head_case):
    jaw, stem = (segment.box[2] for segment in head_case.labels.segments)
    width, depth, height = head_case.image.shape
    box = slice(0, width), slice(0, depth), slice(max(jaw.stop + 2, (stem.start + stem.stop) // 2), height)
    result = aam_model.segment(head_case.image.crop(box))
    assert (result.absent, result.partial) == (("mandible",), ("brainstem",))
    assert not result.masks["mandible"].array.any()
    assert dice(result.masks["brainstem"], head_case.labels["brainstem"].array[box]) > 0.8


def test_foreign_scans_are_never_ok(aam_model, head_case, aneurysm_case):
    array, affine = head_case.image.array, head_case.image.affine
    scans = {
        "blank": Volume(np.full(array.shape, -1000), affine),
        "all missing": Volume(np.full(array.shape, np.nan), affine),
        "noise": Volume(np.random.default_rng(0).normal(0, 400, array.shape), affine),
        "upside down": Volume(array, np.diag([1, 1, -1, 1]) @ affine),
        "another modality": Volume(array + 1000, affine),
        "another body part": aneurysm_case.image,
        "one slice": Volume(array[:, :, 5:6], affine),
        "one voxel": Volume(array[:1, :1, :1], affine),
        "in metres": Volume(array, np.diag([1e-3, 1e-3, 1e-3, 1]) @ affine),
    }
    results = {name: aam_model.segment(scan) for name, scan in scans.items()}
    assert [name for name, result in results.items() if result.status == "ok" or not result.reason] == []


def test_a_scan_of_impossible_size_is_refused(aam_model, head_case):
    with pytest.raises(fastseg.InputError, match="voxel size"):
        aam_model.segment(Volume(head_case.image.array, np.diag([4000, 4000, 4000, 1])))
