"""The built-in `aorta` model, on synthetic vessels that it never saw and on real scans."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import fastseg
from benchmarks.asm_aorta import real_scan
from fastseg.core.errors import InputError
from fastseg.core.volume import Volume
from fastseg.phantoms.vessel import vessel


@pytest.fixture(scope="module")
def model():
    return fastseg.load("aorta")


def dice(result, phantom, name="aorta"):
    found = result.masks.segment(name)
    found = replace(found, inside=found.inside & ~phantom.beyond.within(found.box))
    return found.dice(phantom.case.labels.segment(name))


def tube_scan(lines, radius=11.0):
    """Bright tubes round RAS lines in noisy fat, and their mask."""
    affine, shape = np.diag([1.5, 1.5, 1.5, 1]), (90, 60, 90)
    away = np.ones(shape, bool)
    away[tuple(np.rint(np.vstack(lines) / 1.5).astype(int).T)] = False
    inside = ndimage.distance_transform_edt(away, 1.5) < radius
    values = ndimage.gaussian_filter(np.where(inside, 280.0, -80), 0.6) + np.random.default_rng(0).normal(0, 15, shape)
    return Volume(values.astype(np.int16), affine), inside


def test_it_is_small_and_gives_wall_and_lumen(model):
    assert len(model.to_bytes()) < 3e6
    assert [structure.name for structure in model.structures] == ["aorta", "lumen"]


@pytest.mark.parametrize("bend", ["gentle", "tortuous", "arch"])
def test_two_clicks_follow_any_bend(model, bend):
    phantom = vessel(20_001, bend=bend, forked=False)
    result = model.segment(phantom.case.image, start=phantom.ends)
    assert dice(result, phantom) > 0.9
    assert dice(result, phantom, "lumen") > 0.88


def test_a_third_end_gives_the_fork_in_any_order(model):
    trunk, limbs = (
        np.linspace([66, 45, 130], [66, 45, 70], 99),
        [np.linspace([66, 45, 70], [x, 45, 3], 99) for x in (30, 102)],
    )
    (image, truth), clicks = tube_scan([trunk, *limbs], 9), np.array([trunk[8], limbs[0][-12], limbs[1][-12]])
    first, second = (model.segment(image, start=clicks[order]).masks["aorta"].array for order in ([0, 1, 2], [2, 0, 1]))
    assert np.array_equal(first, second)
    assert ndimage.label(first)[1] == 1
    assert 2 * (first & truth)[:, :, 12:82].sum() / (first[:, :, 12:82].sum() + truth[:, :, 12:82].sum()) > 0.92


@pytest.mark.parametrize("kind", ["clicks", "five clicks in one plane", "drawn", "dots"])
def test_an_arch_is_followed_from_two_ends_in_one_slice(model, kind):
    angles = np.linspace(0, np.pi, 300)
    arch = np.column_stack([66 + 40 * np.cos(angles), 45 + 0 * angles, 60 + 40 * np.sin(angles)])
    image, truth = tube_scan([arch, *(np.linspace(end, end * [1, 1, 0], 99) for end in arch[[0, -1]])])
    clicks, dots = arch[[0, -1]] * [1, 1, 0.5], np.zeros(image.shape, np.uint8)
    dots[tuple(np.rint(clicks / 1.5).astype(int).T)] = 1
    starts = {
        "clicks": clicks,
        "five clicks in one plane": np.vstack([arch[75:226:75], clicks]),
        "drawn": Volume(truth & (np.arange(90) == 20), image.affine),
        "dots": Volume(dots, image.affine),
    }
    found = model.segment(image, start=starts[kind]).masks["aorta"].array
    assert not found[:, :, :20].any()
    assert 2 * (found & truth).sum() / (found.sum() + truth[:, :, 20:].sum()) > 0.93


def test_a_lumen_may_be_two_channels(model):
    x, y = 1.0 * np.indices((100, 100)) - 50
    plane = np.select([np.hypot(abs(x) - 11, y) < 7, np.hypot(x, y) < 28], [300, 40], -90)
    values = ndimage.gaussian_filter(np.dstack([plane] * 40), 0.6) + np.random.default_rng(0).normal(
        0, 12, (100, 100, 40)
    )
    result = model.segment(Volume(values, np.diag([1, 1, 2, 1])), start=[[39, 50, 8], [61, 50, 70]])
    assert ndimage.label(result.masks["lumen"].array[:, :, 20])[1] == 2
    assert result.masks["aorta"].array[:, :, 20].sum() == pytest.approx(np.pi * 28**2, rel=0.08)


@pytest.mark.parametrize("values", [-1000, 40])
def test_a_scan_without_a_vessel_is_never_ok(model, values):
    array = np.random.default_rng(0).normal(values, 20, (60, 60, 60))
    array[:4] = -1000
    assert model.segment(Volume(array, np.diag([2, 2, 2, 1])), start=[[60, 60, 10], [60, 60, 100]]).status != "ok"


@pytest.mark.parametrize(
    ("name", "structure", "least"),
    [("ircad_01", "lumen", 0.92), ("arch", "aorta", 0.88), ("unenhanced", "aorta", 0.85)],
)
def test_real_aortas_from_two_clicks(model, shared_data, name, structure, least):
    assert real_scan(model, shared_data / "aorta", name)[0][f"{structure}_dice"] > least


def test_a_phantoms_label_is_whole_in_a_hairpin_bend():
    phantom = vessel(10_008)
    mask = phantom.case.labels["aorta"]
    assert mask.array[tuple(np.rint(mask.grid.to_voxels(phantom.lines[0][2:-2])).astype(int).T)].all()


def test_a_phantom_is_repeatable_and_its_options_are_checked():
    assert np.array_equal(vessel(7, stretch=0.5).case.image.array, vessel(7, stretch=0.5).case.image.array)
    with pytest.raises(InputError, match="bend is one of"):
        vessel(0, bend="knot")
