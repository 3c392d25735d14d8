import numpy as np
import pytest

import fastseg
from fastseg.core.segmentation import Segment, Structure
from fastseg.core.volume import Volume
from fastseg.geometry.tube import measure_tube
from tests.analysis.shapes import arch, direction, positions, tube


def measured(volume, **options):
    return fastseg.measure(volume, threads=1, **options)["label_1"]


@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.7, 0.7, 2), (0.5, 0.5, 2)])
@pytest.mark.parametrize("tilt", [0, 15, 30, 45])
@pytest.mark.parametrize(("radius", "caps"), [(11, False), (12, True), (25, False)])
def test_a_tilted_cylinder(spacing, tilt, radius, caps):
    result = measured(tube(radius, tilt, spacing, length=80, caps=caps))
    axis = direction(tilt)
    length = 80 if caps else 80 / axis[2]
    assert result.volume_ml == pytest.approx(np.pi * radius**2 * length / 1000, rel=0.01)
    assert result.tube.perpendicular.largest_mm == pytest.approx(2 * radius, abs=0.6)
    assert result.tube.in_slice.largest_mm == pytest.approx(2 * radius / axis[2], abs=0.5)
    assert np.abs(result.tube.perpendicular.profile_mm - 2 * radius).max() < 1
    assert result.tube.length_mm == pytest.approx(length, rel=0.03)
    assert np.linalg.norm(np.cross(result.tube.centre_line, axis), axis=1).mean() < 0.5
    assert result.tube.is_tubular


@pytest.mark.parametrize("tilt", [0, 20, 40])
@pytest.mark.parametrize(("radius", "bulge"), [(10, 15), (15, 8)])
def test_a_bulge_is_found_where_it_is(tilt, radius, bulge):
    widths = measured(tube(radius, tilt, bulge=bulge, length=120)).tube.perpendicular
    assert widths.largest_mm == pytest.approx(2 * (radius + bulge), abs=0.5)
    assert np.linalg.norm(widths.position) < 3
    assert widths.profile_mm[3] == pytest.approx(2 * radius, abs=1)


@pytest.mark.parametrize("order", [(2, 0, 1), (0, 2, 1), (1, 0, 2)])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (0.7, 0.7, 2)])
def test_any_array_axis_in_an_oblique_scan(order, spacing):
    upright = tube(12, 25, spacing, caps=True)
    rotation = np.eye(4)
    rotation[:3, :3] = np.linalg.qr(np.random.default_rng(sum(order[:2])).normal(size=(3, 3)))[0]
    result = measured(Volume(upright.array.transpose(order)[::-1], rotation @ upright.affine[:, [*order, 3]])).tube
    assert result.perpendicular.largest_mm == pytest.approx(24, abs=0.5)
    assert result.in_slice.largest_mm == pytest.approx(24 / direction(25)[2], abs=0.5)
    assert result.axis == order.index(2)


def test_a_tube_that_lies_in_the_slices():
    (x, y, z), affine = positions((80, 40, 40), (0.7, 0.7, 1.5))
    result = measured(Volume((y**2 + z**2 <= 12**2) & (np.abs(x) < 35), affine)).tube
    assert result.axis == 0
    assert result.perpendicular.largest_mm == pytest.approx(24, abs=0.5)


@pytest.mark.parametrize("degrees", [(-45, 45), (0, 90), (-90, 90), (-30, 180)])
def test_a_curved_tube(degrees):
    result = measured(arch(10, 40, degrees)).tube
    x, y, z = result.centre_line.T
    assert result.perpendicular.largest_mm == pytest.approx(20, abs=0.5)
    assert result.length_mm == pytest.approx(40 * np.radians(degrees[1] - degrees[0]), abs=1.5)
    assert np.hypot(np.hypot(x, z) - 40, y).max() < 1


def test_an_oval_section_gives_its_long_diameter():
    (x, y, z), affine = positions((70, 70, 60), (0.7, 0.7, 2))
    result = measured(Volume((((x + y) / 25) ** 2 + ((x - y) / 17) ** 2 <= 2) & (z < 99), affine)).tube
    assert result.perpendicular.largest_mm == pytest.approx(50, abs=0.5)


def test_holes_specks_and_a_fork_leave_the_diameter_alone():
    (x, y, z), affine = positions((90, 50, 150), (0.8, 0.8, 2))
    trunk = (x**2 + y**2 <= 20**2) & (z > -20) & (z < 60) & ((x - 5) ** 2 + y**2 > 8**2)
    branches = ((np.abs(x) + 0.4 * z - 1) ** 2 + y**2 <= 7**2) & (z <= -20)
    mask = trunk | branches
    mask[2, 2, -1] = mask[-3, 5, 50] = True
    assert measured(Volume(mask, affine)).tube.in_slice.largest_mm == pytest.approx(40, abs=0.8)


@pytest.mark.parametrize("seed", range(40))
def test_any_mask_gives_finite_figures(seed):
    rng = np.random.default_rng(seed)
    mask = rng.random(rng.integers(1, 7, 3) ** rng.integers(1, 3)) < rng.choice([0.003, 0.1, 0.5, 1])
    mask.flat[rng.integers(mask.size)] = True
    volume = Volume(mask, np.diag([*rng.choice([0.3, 1, 5], 3), 1]))
    result = measure_tube(Segment.from_mask(Structure("a", 1), mask), volume.grid)
    assert np.isfinite([result.length_mm, *result.perpendicular.profile_mm, *result.in_slice.profile_mm]).all()
    assert 0 <= result.perpendicular.largest_mm <= 1.1 * np.linalg.norm((np.array(mask.shape) + 1) * volume.spacing)
