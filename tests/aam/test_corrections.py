from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage

import fastseg
from fastseg import aam
from fastseg.aam.draft import Draft
from fastseg.aam.fitting import conclude
from fastseg.core.fit import Points
from fastseg.core.progress import Stopwatch
from fastseg.core.volume import Volume
from fastseg.geometry.resampling import sample

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format1"
STEM = "brainstem"


@pytest.fixture(scope="module")
def plain(aam_model, head_case):
    return aam_model.segment(head_case.image)


def with_mask(model, result, name, mask):
    """The result, as if the last stage had been sure of another mask."""
    image, trace = result.image, result.fit.state
    logits = list(trace.logits)
    logits[model.names.index(name)] = Volume(np.where(mask, 4, -4).astype(np.float32), image.affine)
    return conclude(model, image, trace._replace(logits=logits), Stopwatch())


def deepest(mask, grid):
    return np.array(np.unravel_index(ndimage.distance_transform_edt(mask, grid.spacing).argmax(), mask.shape))


def faces(mask):
    return np.vstack([np.argwhere(np.diff(mask, axis=axis)) + np.eye(3)[axis] / 2 for axis in range(3)])


def passes_through(mask, voxel):
    return (np.abs(faces(mask) - voxel).max(axis=1) < 0.52).any()


def test_the_boundary_passes_through_its_points_and_the_change_stays_local(aam_model, head_case, plain):
    grid, inside = head_case.image.grid, np.argwhere(plain.masks[STEM].array)
    voxels = [inside[inside[:, 0].argmax()] + [2.5, 0, 0], inside[inside[:, 1].argmin()] + [0, 1, 0]]
    points = grid.to_patient(voxels)
    corrected = aam_model.correct(aam_model.correct(plain, points[:1]), points[1:], STEM)
    assert all(passes_through(corrected.masks[STEM].array, voxel) for voxel in voxels)
    assert sample(corrected.probability(STEM).array, voxels) == pytest.approx(0.5, abs=0.15)
    assert 0.8 < corrected.masks.segment(STEM).dice(plain.masks.segment(STEM)) < 1
    assert corrected.masks.segment("mandible").same_voxels(plain.masks.segment("mandible"))


@pytest.mark.parametrize("kind", ["outside", "inside"])
def test_one_click_removes_a_leak_or_recovers_a_lobe(aam_model, head_case, plain, kind):
    grid, good = head_case.image.grid, plain.masks[STEM].array
    voxels = np.argwhere(good)
    if kind == "outside":
        centre = voxels[voxels[:, 1].argmin()] - [0, 6 / grid.spacing[1], 0]
        ball = np.linalg.norm((np.moveaxis(np.indices(good.shape), 0, 3) - centre) * grid.spacing, axis=3) < 11
        error = ball & ~good
    else:
        error = good & (np.arange(good.shape[2]) > np.quantile(voxels[:, 2], 0.65))
    spoilt, click = (
        with_mask(aam_model.engine, plain, STEM, good ^ error),
        Points(**{kind: grid.to_patient([deepest(error, grid)])}),
    )
    corrected = aam.correct(aam_model.engine, head_case.image, spoilt, click, STEM)
    assert (corrected.masks[STEM].array != good).sum() < 0.4 * error.sum()


def test_an_empty_structure_comes_back_from_one_click(aam_model, head_case, plain):
    grid, truth = head_case.image.grid, head_case.labels[STEM].array
    empty = with_mask(aam_model.engine, plain, STEM, np.zeros_like(truth))
    fits = [fit._replace(nodes=fit.nodes + np.array([30, 25, 0])) for fit in empty.state.location.fits]
    astray = replace(empty, state=empty.state._replace(location=empty.state.location._replace(fits=fits)))
    click = Points(inside=grid.to_patient([deepest(truth, grid)]))
    corrected = aam.correct(aam_model.engine, head_case.image, astray, click, STEM)
    assert corrected.masks.segment(STEM).dice(head_case.labels.segment(STEM)) > 0.6


def test_a_click_wins_against_a_rival_and_a_later_click_takes_it_back(aam_model, head_case, plain):
    voxel = deepest(plain.masks["mandible"].array, head_case.image.grid)
    result, point = plain, head_case.image.grid.to_patient([voxel])
    for name in (STEM, "mandible"):
        result = aam_model.correct(result, structure=name, inside=point)
        assert [one for one in result.masks if result.masks[one].array[tuple(voxel)]] == [name]
    assert not aam_model.correct(result, outside=point).labels.array[tuple(voxel)]


def test_points_that_are_met_change_nothing(aam_model, head_case, plain):
    grid, mask = head_case.image.grid, plain.masks[STEM].array
    inside, outside = np.argwhere(mask)[::97], np.argwhere(ndimage.binary_dilation(mask) & ~mask)[::97]
    boundary, inside, outside = map(grid.to_patient, (faces(mask)[::97], inside, outside))
    assert aam_model.correct(plain, boundary, STEM, inside=inside, outside=outside).masks == plain.masks


def test_an_absent_structure_stays_absent_after_a_point_outside_it(aam_model, head_case):
    top = head_case.labels.segment("mandible").box[2].stop + 3
    result = aam_model.segment(
        head_case.image.crop((*(slice(0, n) for n in head_case.image.shape[:2]), slice(top, head_case.image.shape[2])))
    )
    corrected = aam_model.correct(result, structure="mandible", outside=result.image.grid.to_patient([[5, 5, 1]]))
    assert (corrected.absent, corrected.status) == (("mandible",), result.status)


@pytest.mark.parametrize("kept", [None, "aam", "aam_paper"])
def test_every_point_holds_whatever_comes_later(aam_model, head_case, kept):
    model = aam_model if kept is None else fastseg.load(FORMAT_1 / kept / "model.h5")
    image = head_case.image if kept is None else fastseg.read_image(FORMAT_1 / "scans" / "head.nii.gz")
    result = first = model.segment(image)
    random, name, before = np.random.default_rng(0), model.structures[0].name, np.array(first.labels)
    mask = result.masks[name].array
    near, asked = np.argwhere(ndimage.binary_dilation(mask, iterations=3)), []
    for voxel in random.choice(near, 15, replace=False):
        kind = random.choice(["points", "inside", "outside"])
        result = model.correct(result, structure=name, **{kind: image.grid.to_patient([voxel])})
        mask = result.masks[name].array
        asked.append((kind, voxel))
        for kind, at in asked:
            assert passes_through(mask, at) if kind == "points" else mask[tuple(at)] == (kind == "inside")
    assert np.array_equal(first.labels, before)
    assert all(np.array_equal(first.probability(one), model.segment(image).probability(one)) for one in first.masks)


def test_true_points_do_no_harm(aam_model, head_case, plain):
    random, grid = np.random.default_rng(0), head_case.image.grid
    for truth in head_case.labels.segments:
        true, found = head_case.labels[truth.name].array, plain.masks[truth.name].array
        choices = {"points": faces(true), "inside": np.argwhere(true & ~found), "outside": np.argwhere(found & ~true)}
        for kind, voxels in choices.items():
            for point in grid.to_patient(random.choice(voxels, 4)):
                corrected = aam_model.correct(plain, structure=truth.name, **{kind: [point]})
                assert (
                    corrected.masks.segment(truth.name).dice(truth)
                    > plain.masks.segment(truth.name).dice(truth) - 0.005
                )


def test_a_draft_agrees_with_the_masks(aam_model, head_case, plain):
    grid, random = head_case.image.grid, np.random.default_rng(0)
    draft = Draft(aam_model.engine, grid, list(plain.fit.probabilities.values()))
    for k, mask in enumerate(plain.masks.values()):
        assert np.array_equal(draft.mask(k, tuple(slice(0, size) for size in grid.shape)), mask.array)
        for voxel in random.uniform(0, np.array(grid.shape) - 1, (3, 3)):
            slow = np.linalg.norm((faces(mask.array) - voxel) * grid.spacing, axis=1).min()
            assert draft.gap(k, voxel).mm == pytest.approx(slow)


def test_bad_points_are_refused(aam_model, head_case, plain):
    point = head_case.image.grid.to_patient([[9, 9, 9]])
    for kind in ("points", "inside", "outside"):
        with pytest.raises(fastseg.InputError, match="outside the scan"):
            aam_model.correct(plain, **{kind: [[900, 0, 0]]})
    with pytest.raises(fastseg.InputError, match="contradict"):
        aam_model.correct(plain, structure=STEM, inside=point, outside=point)
