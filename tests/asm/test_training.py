from dataclasses import replace

import numpy as np
import pytest

from fastseg import asm
from fastseg.analysis.measurement.lumen import grow_lumen
from fastseg.asm.frame import CurvedFrame, SliceFrame
from fastseg.asm.training.examples import read_tubes
from fastseg.asm.training.landmarks import unbranched_run
from fastseg.asm.training.tubular_modes import smooth_modes, train_shapes
from fastseg.core.errors import InputError
from fastseg.core.segmentation import Case, Segmentation, Structure
from fastseg.core.volume import Volume
from fastseg.geometry.starts import drawn_start
from fastseg.phantoms.aneurysm import LUMEN, WALL, aneurysm
from fastseg.phantoms.vessel import WALL as ARTERY
from fastseg.phantoms.vessel import vessel

QUICK = replace(asm.PRESETS["paper"], calibration_fits=0)


def disc(x, y, radius):
    return np.hypot(*(np.indices((40, 40)) - np.reshape([x, y], (2, 1, 1)))) < radius


def dice(model, case, start):
    return asm.fit(model, case.image, start).masks.segments[0].dice(case.labels.segments[0])


def test_the_run_has_no_holes_specks_gaps_or_branches():
    trunk, cracked = disc(20, 20, 9), disc(20, 20, 9) & (np.arange(40) != 20)
    planes = [trunk, trunk & ~disc(20, 20, 3), trunk | disc(3, 3, 2), 0 * trunk, cracked, trunk]
    run = unbranched_run(np.dstack(planes + [disc(14, 20, 4) | disc(26, 20, 4)] * 4 + [disc(14, 20, 4)]) > 0)
    assert list(run) == [0, 1, 2, 5]
    assert all(np.array_equal(plane, trunk) for plane in run.values())


def test_cyclic_smooth_modes_are_harmonics():
    modes, deviations = smooth_modes(50, 4, 5, cyclic=True)
    assert np.abs(np.fft.rfft(modes)).argmax(axis=1).tolist() == [0, 1, 1, 2, 2]
    assert (np.diff(deviations) < 1e-9).all()


@pytest.fixture(scope="module")
def shapes():
    random, angles = np.random.default_rng(0), np.linspace(0, 2 * np.pi, 50, endpoint=False)
    rings = random.uniform(10, 20, (6, 8, 1, 2)) * np.column_stack([np.sin(angles), -np.cos(angles)])
    return rings + random.normal(0, 3, (6, 8, 1, 2))


def test_each_shape_model_has_more_modes_than_the_last(shapes):
    models = [train_shapes(shapes, replace(QUICK, shape_model=name)) for name in ("plain", "tubular", "extended")]
    assert [len(coarse.modes) for coarse, _ in models] == [5, 10, 10]
    assert len(models[2][1].modes) > 20


def test_the_shape_fit_obeys_weights_and_limits(shapes):
    model = train_shapes(shapes, replace(QUICK, shape_model="plain"))[0]
    target = 1.2 * shapes[0] @ [[0.8, 0.6], [-0.6, 0.8]] + 7
    spoilt, weights = target.copy(), np.ones((8, 50))
    spoilt[3], weights[3] = 0, 0
    assert np.abs(model.fit(spoilt, weights, 3, 0.1, 1e-3) - target).max() < 0.7
    assert np.isfinite(model.fit(target, 0 * weights, 3, 0.1, 1e-3)).all()
    assert np.abs(model.fit(target, weights, 0.1, 0.1, 1e-3) - target).max() > 3


def test_the_linear_model_improves_on_the_start(cases, aneurysm_case, start):
    model = asm.train(cases, [LUMEN], replace(QUICK, appearance="linear"), seed=0)
    lumen = replace(aneurysm_case, labels=Segmentation(aneurysm_case.image.grid, aneurysm_case.labels.segments[1:]))
    start = drawn_start(aneurysm_case.labels["lumen"])
    alone = replace(model, settings=replace(model.settings, iterations=0, finest_iterations=0))
    assert dice(model, lumen, start) > dice(alone, lumen, start)


def test_mr_may_have_any_scale_and_tubes_any_axis(cases, aneurysm_case, start):
    def as_mr(case, scale):
        image, labels = (part.aligned_to(np.eye(3)[:, [2, 0, 1]]) for part in (case.image, case.labels.labels))
        image = Volume((image.array + 1024.0) * scale, image.affine)
        return Case(case.name, image, Segmentation.from_labels(labels, {1: "aneurysm", 2: "lumen"}))

    model = asm.train([as_mr(case, 3.0**i) for i, case in enumerate(cases)], [WALL, LUMEN], QUICK, seed=0)
    assert (model.modality, model.structures) == ("mr", (Structure("aneurysm+lumen", 1),))
    scaled = replace(aneurysm_case, image=Volume((aneurysm_case.image.array + 1024) * 1e-3, start.affine))
    assert dice(model, scaled, start) > 0.88


def test_unusable_cases_are_named_and_left_out(cases):
    empty = replace(cases[0], name="empty", labels=Segmentation(cases[0].image.grid, ()))
    moved = replace(cases[1], name="moved", image=Volume(np.roll(cases[1].image.array, 45, 0), cases[1].image.affine))
    notes = asm.train([*cases, empty, moved], [WALL], QUICK, seed=0).notes
    assert [note.split(":")[0] for note in notes if "case left out" in note] == ["empty", "moved"]
    with pytest.raises(InputError, match=r"too few cases.*empty"):
        asm.train([*cases[:2], empty], [WALL], QUICK, seed=0)


def test_three_cases_are_enough(cases, aneurysm_case, start):
    assert dice(asm.train(cases[:3], [WALL], replace(QUICK, calibration_fits=6), seed=0), aneurysm_case, start) > 0.8


def test_short_thick_stacks_keep_their_slices(cases):
    def thick(case):
        image, labels = (
            Volume(one.array[:, :, ::3], one.affine @ np.diag([1, 1, 3, 1])) for one in (case.image, case.labels.labels)
        )
        return Case(case.name, image, Segmentation.from_labels(labels, {1: "aneurysm", 2: "lumen"}))

    for given, kind in ((cases[:3], CurvedFrame), ([thick(case) for case in cases[:3]], SliceFrame)):
        assert isinstance(read_tubes(given, [WALL, LUMEN], asm.Settings()).tubes[0].frame, kind)


def test_an_arch_and_a_fork_are_learned_whole():
    phantoms = [vessel(1, bend="arch"), vessel(2, forked=True), vessel(3, bend="tortuous", forked=False)]
    tubes = read_tubes([one.case for one in phantoms], [ARTERY], asm.Settings()).tubes
    assert [tube.crop.name[-1] for tube in tubes] == list("1223")
    for one in phantoms:
        own = [tube for tube in tubes if tube.crop.name == one.case.name]
        volume = sum(tube.frame.solid(tube.outlines[0], tube.slices).voxels for tube in own)
        assert volume == pytest.approx(one.case.labels.segments[0].voxels, rel=0.25)  # the ends are left out


def test_training_goes_on_from_an_earlier_model(learned, cases, aneurysm_case, start):
    model = asm.train(cases, [WALL, LUMEN], replace(learned.settings, steps=100), seed=0, earlier=learned)
    assert not np.array_equal(model.follower.network.layers[0].weights, learned.follower.network.layers[0].weights)
    assert dice(model, aneurysm_case, start) > 0.93  # thirty steps from nothing give far less


@pytest.mark.parametrize("change", [{"points": 2}, {"appearance": "magic"}, {"variance": float("nan")}])
def test_bad_settings_are_refused(change):
    with pytest.raises(InputError, match=next(iter(change))):
        asm.Settings(**change)


def test_modes_can_be_drawn(paper):
    assert asm.mode_points(paper, 0, 2).shape[1:] == (50, 3)
    assert not np.allclose(asm.mode_points(paper, 0, 2), asm.mode_points(paper, 0, 0))
    with pytest.raises(InputError, match="no mode 999"):
        asm.mode_points(paper, 999, 1)


def test_phantoms_are_repeatable_and_hard(paper, cases):
    assert np.array_equal(aneurysm(0).image.array, cases[0].image.array)
    alone = replace(paper, settings=replace(paper.settings, iterations=0, finest_iterations=0))
    unseen = [aneurysm(seed) for seed in range(50, 58)]
    assert np.mean([dice(alone, case, drawn_start(case.labels["aneurysm"])) for case in unseen]) < 0.85


def test_the_lumen_grows_only_in_contrast_ct(aneurysm_case):
    image, (wall, lumen) = aneurysm_case.image, aneurysm_case.labels.segments
    assert grow_lumen(image, wall).dice(lumen) > 0.93
    assert grow_lumen(Volume(np.minimum(image.array, 60), image.affine), wall) is None
    assert grow_lumen(Volume(image.array + 1024, image.affine), wall) is None
