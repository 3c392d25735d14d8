from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

from benchmarks.asm_reference import Reference
from fastseg import asm
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Segment
from fastseg.core.threads import budget
from fastseg.core.volume import Volume

OBLIQUE = np.eye(4)
OBLIQUE[:3, :3] = Rotation.from_euler("zx", [25, 20], degrees=True).as_matrix()


@pytest.fixture(scope="module")
def image(aneurysm_case):
    return aneurysm_case.image


@pytest.fixture(scope="module")
def truth(aneurysm_case):
    return aneurysm_case.labels.segment("aneurysm")


@pytest.fixture(scope="module")
def fit(learned, image, start):
    return asm.fit(learned, image, start)


def wall(fit):
    return fit.masks.segments[0]


def test_wall_and_lumen_are_found(fit, aneurysm_case, truth, start):
    assert wall(fit).dice(truth) > 0.94
    assert fit.masks.segment("lumen").dice(aneurysm_case.labels.segment("lumen")) > 0.88
    assert not (fit.masks["lumen"].array & ~fit.masks["aneurysm"].array).any()
    assert (fit.status, fit.reason, fit.partial) == ("ok", "", ())
    ends = [truth.box[2].start, truth.box[2].stop - 1]
    assert np.array_equal(fit.masks["aneurysm"].array[:, :, ends], start.array[:, :, ends])


def test_the_paper_preset_agrees_with_its_reference(paper, image, start, truth):
    ours = wall(asm.fit(paper, image, start))
    assert ours.dice(truth) > 0.9
    assert ours.dice(Reference(paper, 32).fit(image, start)) > 0.99


def test_the_mask_is_where_the_probability_is_over_a_half(fit):
    box, probabilities = fit.probabilities["aneurysm"]
    assert np.array_equal(probabilities > 0.5, wall(fit).within(box))
    assert len(np.unique(probabilities)) > 8


@pytest.mark.parametrize("directions", [[[0, 0, -1], [1, 0, 0], [0, -1, 0]], [[0, 1, 0], [0, 0, 1], [-1, 0, 0]]])
def test_the_order_and_direction_of_array_axes_do_not_matter(learned, image, start, fit, directions):
    turned = asm.fit(learned, image.aligned_to(np.transpose(directions)), start.aligned_to(np.transpose(directions)))
    assert np.array_equal(turned.masks.labels.aligned_to(np.eye(3)).array, fit.masks.labels.array)
    assert np.allclose(turned.contours["aneurysm"], fit.contours["aneurysm"], atol=1e-2)


def test_an_oblique_scan_is_fitted(learned, image, start, truth):
    fit = asm.fit(learned, Volume(image.array, OBLIQUE @ image.affine), Volume(start.array, OBLIQUE @ start.affine))
    assert wall(fit).dice(truth) > 0.93


def test_threads_do_not_change_the_result(learned, image, start, fit):
    with budget(1):
        assert np.array_equal(asm.fit(learned, image, start).contours["aneurysm"], fit.contours["aneurysm"])


def test_thin_slices_are_all_filled(learned, image, truth, aneurysm_case):
    from fastseg.geometry.starts import drawn_start

    def thin(volume):
        return Volume(volume.array.repeat(4, axis=2), volume.affine @ np.diag([1, 1, 0.25, 1]))

    mask = thin(aneurysm_case.labels["aneurysm"])
    fit = asm.fit(learned, thin(image), drawn_start(mask))
    assert wall(fit).dice(Segment.from_mask(truth.structure, mask.array)) > 0.93


def test_missing_voxels_change_little(learned, image, start, fit):
    holed = np.where(np.random.default_rng(0).random(image.shape) < 0.01, np.nan, image.array)
    assert wall(asm.fit(learned, Volume(holed, image.affine), start)).dice(wall(fit)) > 0.99


def test_clicks_dots_and_drawn_points_are_starts(learned, image, fit, truth):
    ends = fit.contours["aneurysm"][[0, -1]]
    clicks, dots = ends.mean(axis=1), np.zeros(image.shape, np.uint8)
    dots[tuple(np.rint(image.grid.to_voxels(clicks)).astype(int).T)] = 1
    shuffled = np.random.default_rng(0).permutation(ends[:, ::5].reshape(-1, 3))
    for marks in (clicks, clicks[::-1], Volume(dots, image.affine), shuffled):
        assert wall(asm.fit(learned, image, marks)).dice(truth) > 0.92


@pytest.mark.parametrize("model", ["learned", "paper"])
@pytest.mark.parametrize("kind", ["blank", "missing", "noise", "not CT", "elsewhere"])
def test_a_scan_without_the_tube_is_never_ok(request, model, kind, image, start):
    array = {
        "blank": np.full(image.shape, -1000),
        "missing": np.full(image.shape, np.nan),
        "noise": np.random.default_rng(0).normal(0, 200, image.shape),
        "not CT": image.array + 1024,
        "elsewhere": np.roll(image.array, (45, 40), (0, 1)),
    }[kind]
    fit = asm.fit(request.getfixturevalue(model), Volume(array, image.affine), start)
    assert fit.status != "ok"
    assert fit.reason


def test_a_tube_cut_by_the_scan_is_partial(learned, image, start, truth):
    for box in (np.s_[0:96, 0:96, truth.box[2].start : 36], np.s_[truth.box[0].start + 4 : 96, 0:96, 0:36]):
        assert "aneurysm" in asm.fit(learned, image.crop(box), start.crop(box)).partial


def test_a_tube_that_tapers_backwards_is_turned_and_flagged(paper, image, start):
    marks = start.array.copy()
    last = np.flatnonzero(marks.any(axis=(0, 1)))[-1]
    marks[:, :, last] |= np.roll(marks[:, :, last], 6, 0)
    narrowing = replace(paper, end_radii=np.array([[20.0, 10], [18, 10], [22, 11]]))
    fit = asm.fit(narrowing, image, Volume(marks, image.affine))
    assert fit.status == "check"
    assert "upside down" in fit.reason
    # An oblique header says nothing about which way is up.
    turned = OBLIQUE @ image.affine
    assert "upside down" not in asm.fit(narrowing, Volume(image.array, turned), Volume(marks, turned)).reason


def test_bad_starts_are_refused_by_name(learned, image, start, truth):
    one_slice = start.array * (np.arange(image.shape[2]) == truth.box[2].start)
    for marks, cause in [
        (Volume(0 * start.array, image.affine), "empty"),
        (Volume(one_slice, image.affine), "one slice"),
        (Volume(start.array[1:], image.affine), "another grid"),
        (Volume(start.array, image.affine @ np.diag([2, 1, 1, 1])), "another grid"),
        (np.zeros((1, 3)), "one slice"),
        (np.array([[0, 0, 1.0], [9, 5, 1]]), "one slice"),
        (np.array([[0, 0, 0], [0, 0, 900.0]]), "outside the scan"),
        (np.full((2, 3), np.nan), "finite"),
    ]:
        with pytest.raises(InputError, match=cause):
            asm.fit(learned, image, marks)


def centres_of(truth, grid, shares):
    """The middles of the tube's slices at these shares of its length."""
    slices = np.rint(np.multiply(shares, truth.inside.shape[2] - 1)).astype(int)
    voxels = [[*np.argwhere(truth.inside[:, :, k]).mean(axis=0), k] for k in slices]
    return grid.to_patient(np.add(voxels, [part.start for part in truth.box]))


@pytest.mark.parametrize("model", ["learned", "paper"])
def test_five_clicks_in_any_order_give_one_good_result(request, model, image, truth):
    engine, clicks = request.getfixturevalue(model), centres_of(truth, image.grid, np.linspace(0, 1, 5))
    first, second = (wall(asm.fit(engine, image, clicks[order])) for order in ([0, 1, 2, 3, 4], [3, 0, 4, 2, 1]))
    assert first.dice(second) == 1
    assert first.dice(truth) > (0.93 if model == "learned" else 0.85)


def test_two_close_clicks_find_the_whole_width_of_the_sac(learned, image, truth):
    areas = truth.inside.sum(axis=(0, 1))
    widest = areas.argmax()
    clicks = centres_of(truth, image.grid, np.array([widest - 1, widest + 1]) / (len(areas) - 1))
    clicks += np.array([[4, 0, 0], [-3, 2, 0]])
    found = wall(asm.fit(learned, image, clicks)).inside.sum(axis=(0, 1))
    assert found == pytest.approx(areas[widest - 1 : widest + 2], rel=0.12)


@pytest.mark.parametrize("model", ["learned", "paper"])
def test_an_outline_with_a_gap_is_closed(request, model, image, start, truth):
    engine, ends = request.getfixturevalue(model), [truth.box[2].start, truth.box[2].stop - 1]
    marks = start.array.copy()
    for end in ends:
        ring = marks[:, :, end] & ~ndimage.binary_erosion(marks[:, :, end])
        x, y = np.argwhere(ring)[0]
        ring[x : x + 2, y : y + 3] = 0
        marks[:, :, end] = ring
    found = asm.fit(engine, image, Volume(marks, image.affine)).masks["aneurysm"].array[:, :, ends]
    assert np.count_nonzero(found != start.array[:, :, ends]) <= 8


@pytest.mark.parametrize("model", ["learned", "paper"])
def test_a_tube_cut_by_padding_asks_for_a_look(request, model, image, start, truth):
    engine, padded = request.getfixturevalue(model), image.array.copy()
    padded[:3] = padded[:, :, : truth.box[2].start] = -1000
    fit = asm.fit(engine, Volume(padded, image.affine), start)
    assert (fit.status, fit.partial[0]) == ("check", "aneurysm")
    assert "cut off" in fit.reason
    assert not asm.fit(replace(engine, ends_at_edge=True), Volume(padded, image.affine), start).partial


def test_a_start_unlike_any_in_training_asks_for_a_look(paper, image, truth):
    fit = asm.fit(paper, image, centres_of(truth, image.grid, [0.45, 0.55]))
    assert fit.status != "ok"
    assert "its length is smaller" in fit.reason
