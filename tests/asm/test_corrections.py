from dataclasses import replace

import numpy as np
import pytest

from fastseg import asm
from fastseg.core.errors import InputError
from fastseg.core.fit import Points
from fastseg.core.volume import Volume

BOTH = pytest.mark.parametrize("model", ["learned", "paper"])


@pytest.fixture(scope="module")
def image(aneurysm_case):
    return aneurysm_case.image


def holds(fit, name, points):
    mask = fit.masks[name]
    return mask.array[tuple(np.rint(mask.grid.to_voxels(points)).astype(int).T)]


def off_the_wall(fit, name, share, mm, landmark=0):
    """The voxel centre that lies about `mm` outside the boundary, at this share of the tube's length."""
    ring, grid = fit.contours[name][int(share * len(fit.contours[name]))], fit.masks.grid
    spoke = ring[landmark] - ring.mean(axis=0)
    return grid.to_patient(np.rint(grid.to_voxels(ring[[landmark]] + mm * spoke / np.linalg.norm(spoke))))


@BOTH
def test_corrections_pass_through_their_points_and_add_up(request, model, image, start):
    engine = request.getfixturevalue(model)
    fit = before = asm.fit(engine, image, start)
    points = np.vstack([off_the_wall(fit, "aneurysm", share, 4) for share in (0.2, 0.4)])
    for point in points:
        fit = asm.correct(engine, image, fit, Points(point[None]), "aneurysm")
    rings = fit.contours["aneurysm"]
    dense = np.linspace(rings, np.roll(rings, 1, axis=1), 20).reshape(-1, 3)
    assert np.linalg.norm(dense - points[:, None], axis=2).min(axis=1).max() < 0.5
    assert np.allclose(rings[-3:], before.contours["aneurysm"][-3:], atol=0.2)


@pytest.mark.parametrize(("model", "name"), [("learned", "aneurysm"), ("learned", "lumen"), ("paper", "aneurysm")])
def test_inside_and_outside_points_end_on_their_sides(request, model, name, image, start):
    engine = request.getfixturevalue(model)
    fit = asm.fit(engine, image, start)
    inside, outside = off_the_wall(fit, name, 0.35, 4), off_the_wall(fit, name, 0.65, -4, 20)
    assert holds(fit, name, [*inside, *outside]).tolist() == [False, True]
    fit = asm.correct(engine, image, fit, Points(inside=inside, outside=outside), name)
    assert holds(fit, name, [*inside, *outside]).tolist() == [True, False]


@BOTH
def test_points_that_already_agree_change_nothing(request, model, image, start):
    engine = request.getfixturevalue(model)
    fit = asm.fit(engine, image, start)
    points = Points(inside=off_the_wall(fit, "aneurysm", 0.5, -6), outside=off_the_wall(fit, "aneurysm", 0.5, 9))
    assert asm.correct(engine, image, fit, points).masks.segments[0].dice(fit.masks.segments[0]) > 0.9995


@BOTH
def test_points_that_contradict_each_other_blow_nothing_up(request, model, image, start):
    engine, random = request.getfixturevalue(model), np.random.default_rng(0)
    fit = asm.fit(engine, image, start)
    points = off_the_wall(fit, "aneurysm", 0.5, 0) + random.normal(0, 4, (9, 3))
    after = asm.correct(engine, image, fit, Points(points, points[:1], points[:1]), "aneurysm")
    assert after.masks.segments[0].dice(fit.masks.segments[0]) > 0.93


def test_one_click_removes_a_leak(learned, image, start, aneurysm_case):
    """The leak is made by a wrong point, which is then forgotten."""
    fit, truth = asm.fit(learned, image, start), aneurysm_case.labels.segments[0]
    leaking = asm.correct(learned, image, fit, Points(off_the_wall(fit, "aneurysm", 0.5, 14, 10)), "aneurysm")
    leaking = replace(leaking, state=replace(leaking.state, corrections=fit.state.corrections))
    mended = asm.correct(learned, image, leaking, Points(outside=off_the_wall(fit, "aneurysm", 0.5, 6, 10)))
    good, bad, after = (one.masks.segments[0].dice(truth) for one in (fit, leaking, mended))
    assert bad < good - 0.02
    assert after > bad + 0.7 * (good - bad)


def test_a_point_inside_beyond_an_end_lengthens_a_followed_tube(learned, image, start, aneurysm_case):
    rings = asm.fit(learned, image, start).contours["lumen"].mean(axis=1)
    half = asm.fit(learned, image, rings[[0, len(rings) // 2]])
    whole = asm.correct(learned, image, half, Points(inside=rings[-1:]))
    truth = aneurysm_case.labels.segments[0]
    assert half.masks.segments[0].dice(truth) < 0.85 < 0.92 < whole.masks.segments[0].dice(truth)


def test_a_point_outside_in_the_lumen_at_an_end_shortens_a_followed_tube(learned, image, start):
    fit = asm.fit(learned, image, start)
    point = fit.contours["lumen"][-1].mean(axis=0, keepdims=True)
    before, after = (
        one.masks["aneurysm"].array for one in (fit, asm.correct(learned, image, fit, Points(outside=point)))
    )
    last = np.flatnonzero(before.any(axis=(0, 1)))[-1]
    assert not after[tuple(np.rint(image.grid.to_voxels(point[0])).astype(int))]
    assert np.array_equal(after[:, :, : last - 2], before[:, :, : last - 2])


def test_bad_corrections_are_refused(learned, paper, image, start):
    fit = asm.fit(learned, image, start)
    point = Points(fit.contours["aneurysm"][4, :1])
    with pytest.raises(InputError, match="no structure 'liver'"):
        asm.correct(learned, image, fit, point, "liver")
    with pytest.raises(InputError, match="beyond the ends"):
        asm.correct(learned, image, fit, Points(image.grid.to_patient([[40, 40, 0]])))
    with pytest.raises(InputError, match="not this model's"):
        asm.correct(paper, image, fit, point)
    with pytest.raises(InputError, match="not this model's"):
        asm.correct(learned, Volume(image.array[1:], image.affine), fit, point)
