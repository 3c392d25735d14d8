import numpy as np
import pytest
from scipy import ndimage
from scipy.spatial.transform import Rotation

import fastseg
from benchmarks.diameters import roughened
from fastseg.core.volume import Volume
from fastseg.phantoms.aneurysm import aneurysm
from fastseg.phantoms.vessel_tree import Artery, draw_arteries, vessel_tree
from tests.analysis.shapes import positions


def measured(volume):
    return fastseg.measure(volume, threads=1)


def fork(aortic_sac=0.0, iliac_sac=0.0):
    """An aorta of 20 mm that bends a little, with iliacs of 14 and 12 mm. Sacs add to the radius."""
    down, out = np.arange(121.0), np.arange(81.0)
    aorta = np.column_stack([0 * down, 8 * np.sin(down * np.pi / 120), 120 - down])
    return [
        Artery(aorta, 10 + aortic_sac * np.exp(-(((down - 70) / 18) ** 2) / 2)),
        Artery(np.outer(out, [0.5, 0, -0.866]), 7 + iliac_sac * np.exp(-(((out - 45) / 12) ** 2) / 2)),
        Artery(np.outer(out, [-0.5, 0, -0.866]), 6 + 0 * out),
    ]


@pytest.mark.parametrize(("sac", "diameters"), [(0, [20, 14, 12]), (10.5, [20, 35, 12])])
def test_each_branch_has_a_row_and_the_structure_the_largest(sac, diameters):
    result = measured(draw_arteries(fork(iliac_sac=sac), (0.9, 0.9, 1.5), cut=True))
    whole, *branches = result.rows()
    assert [row["diameter_mm"] for row in branches] == pytest.approx(diameters, abs=0.8)
    assert [row["parent_branch"] for row in branches] == [None, 1, 1]
    assert whole["diameter_mm"] == max(row["diameter_mm"] for row in branches)
    assert whole["length_mm"] == pytest.approx(201, rel=0.03)
    assert whole["tubular"] and not result.notes
    skipped = [[row[f"{axis}_mm"] for axis in "ras"] for row in result.profile_rows() if row["diameter_mm"] is None]
    assert 0 < np.linalg.norm(skipped, axis=1).max() < 35


# Among them: sacs on the fork, iliac sacs that merge, twigs on a sac, and a sac that the scan cuts through.
@pytest.mark.parametrize("seed", [5, 17, 20, 33, 50, 169, 189, 190, 2034])
def test_random_trees(seed):
    mask, diameter = vessel_tree(seed)
    assert measured(mask)["label_1"].tube.perpendicular.largest_mm == pytest.approx(diameter, abs=2)


@pytest.mark.parametrize("seed", [3, 6, 9])
def test_single_voxels_change_little(seed):
    mask = aneurysm(seed).labels["aneurysm"]
    before, after = (measured(one)["label_1"].tube for one in (mask, roughened(mask, seed)))
    assert after.perpendicular.largest_mm == pytest.approx(before.perpendicular.largest_mm, abs=1)
    assert after.length_mm == pytest.approx(before.length_mm, rel=0.03)
    assert len(before.branches) == len(after.branches) == 1


(X, Y, Z), AFFINE = positions((110, 70, 140), (1, 1, 2))
VESSEL = X**2 + Y**2 + 0 * Z <= 100


@pytest.mark.parametrize(
    ("mask", "diameter", "branches"),
    [
        (VESSEL | ((X - 20) ** 2 + Y**2 + Z**2 <= 400), 50, 1),  # a sac on one side
        (VESSEL | ((X - 20) ** 2 + Y**2 + (Z - 40) ** 2 <= 400), 50, 1),
        (((X / 35) ** 2 + (Y / 30) ** 2 + (Z / 38) ** 2 <= 1) & (abs(Z) < 30), 70, 1),  # wider than long
        (np.where(Z > -52, VESSEL, 0.8 * (abs(X) + (Z + 52) / 2) ** 2 + Y**2 <= 49), 20, 3),  # cut below the fork
        (VESSEL | (((X - 35) ** 2 + Y**2 <= 225) & (Z > 20)), 30, 2),  # the smaller piece is the wider
    ],
)
def test_sacs_stubs_and_pieces(mask, diameter, branches):
    tube = measured(Volume(mask, AFFINE))["label_1"].tube
    assert (tube.perpendicular.largest_mm, len(tube.branches)) == (pytest.approx(diameter, abs=1), branches)


@pytest.mark.parametrize("growth", [0, 3])
def test_follow_up_compares_the_stretch_that_both_scans_cover(growth):
    first = draw_arteries(fork(15), (1, 1, 1.5), cut=True)
    later = draw_arteries(fork(15 + growth), (1, 1, 1.5), cut=True)
    heights = first.grid.to_patient([(0, 0, k) for k in range(first.shape[2])])[:, 2]
    low, high = np.searchsorted(heights, [-30, 100])
    shared = [scan.array[:, :, low:high].sum() * 1.5 / 1000 for scan in (first, later)]
    motion = np.eye(4)
    motion[:3] = np.column_stack([Rotation.from_euler("xz", [6, -9], degrees=True).as_matrix(), [30, -80, 400]])
    first, later = first.crop(np.s_[0:999, 0:999, 0:high]), later.crop(np.s_[0:999, 0:999, low:999])
    (change,) = measured(first).change_to(measured(Volume(later.array, motion @ later.affine)))
    assert [change["first_volume_ml"], change["later_volume_ml"]] == pytest.approx(shared, rel=0.02)
    assert change["volume_change_percent"] == pytest.approx(100 * (shared[1] / shared[0] - 1), abs=1)
    assert change["diameter_mm"] == pytest.approx(2 * growth, abs=0.5)


def test_a_sac_that_only_one_scan_shows_is_no_growth():
    later = draw_arteries(fork(8, 14), (1, 1, 1.5), cut=True)
    first = later.crop(np.s_[0:999, 0:999, 55:999])
    (change,) = measured(first).change_to(measured(later))
    assert (change["diameter_mm"], change["volume_change_percent"]) == pytest.approx((0, 0), abs=0.7)


@pytest.mark.parametrize(("case", "diameter"), [("arch", 38.5), ("ircad_01", 21), ("unenhanced", 23)])
def test_real_aortas_keep_the_diameters_that_were_checked_in_pictures(shared_data, case, diameter):
    (one,) = measured(shared_data / f"aorta/labels/{case}.nii.gz").values()
    assert one.tube.perpendicular.largest_mm == pytest.approx(diameter, abs=1)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(12))
def test_any_tangle_gives_finite_figures_and_no_change_from_itself(seed):
    rng = np.random.default_rng(seed)
    field = ndimage.gaussian_filter(rng.normal(size=rng.integers(3, 36, 3)), rng.uniform(1, 4))
    mask = Volume(field > np.percentile(field, rng.uniform(30, 97)), np.diag([*rng.choice([0.5, 1, 4], 3), 1]))
    result = fastseg.measure({"aorta": mask}, threads=1)
    (change,) = result.change_to(result)
    rows = [*result.rows(), *result.profile_rows(), change]
    assert np.isfinite([value for row in rows for value in row.values() if isinstance(value, float)]).all()
    assert abs(change["volume_change_percent"]) < 1
