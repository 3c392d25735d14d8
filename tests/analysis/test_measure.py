import numpy as np
import pytest

import fastseg
from fastseg import io
from fastseg.cli import main
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from tests.analysis.shapes import boxes, positions, tube

(X, Y, Z), AFFINE = positions((70, 70, 60), (0.8, 0.8, 2))
WALL, LUMEN = ((X - shift) ** 2 + Y**2 + 0 * Z <= radius**2 for shift, radius in ((0, 22), (8, 11)))
WALL_ML, LUMEN_ML = (np.pi * radius**2 * 60 / 1000 for radius in (22, 11))


def masks(**arrays):
    return {name: Volume(array, AFFINE) for name, array in arrays.items()}


def scan(blood):
    array = np.where(LUMEN, blood, np.where(WALL, 40, -100))
    return Volume(array + np.random.default_rng(0).normal(0, 10, array.shape), AFFINE)


@pytest.mark.parametrize(
    ("labels", "options", "whole"),
    [
        (masks(aneurysm=WALL, Lumen=LUMEN), {}, "aneurysm"),
        (masks(aneurysm=WALL & ~LUMEN, lumen=LUMEN), {}, "aneurysm"),
        (masks(thrombus=WALL & ~LUMEN, lumen=LUMEN, spine=(X > 28) & (Y + Z < 999)), {}, "outer wall"),
        (masks(sac=WALL & ~LUMEN, blood=LUMEN), {"wall": "SAC", "lumen": "2"}, "sac"),
        (Volume(WALL * 1 + LUMEN, AFFINE), {}, "outer wall"),
        (Volume(WALL * 2 - LUMEN, AFFINE), {}, "outer wall"),
        (masks(aneurysm=WALL), {"image": scan(300)}, "aneurysm"),
    ],
)
def test_wall_and_thrombus_however_they_are_labelled(labels, options, whole):
    result = fastseg.measure(labels, **options)
    assert result[whole].volume_ml == pytest.approx(WALL_ML, rel=0.01)
    assert result[whole].tube.perpendicular.largest_mm == pytest.approx(44, abs=0.5)
    assert result["thrombus"].volume_ml == pytest.approx(WALL_ML - LUMEN_ML, rel=0.015)


def test_a_whole_wall_is_compared_with_a_whole_wall():
    sources = masks(aneurysm=WALL), masks(sac=WALL, lumen=LUMEN), Volume(WALL, AFFINE), Volume(WALL * 1 + LUMEN, AFFINE)
    *wholes, ring = map(fastseg.measure, sources)
    for whole in wholes:
        assert {row["volume_ml"] for row in whole.change_to(ring) + ring.change_to(whole)} == {0}


def test_no_lumen_is_invented():
    assert list(fastseg.measure(masks(aneurysm=WALL), scan(45))) == ["aneurysm"]
    assert "contrast" in fastseg.measure(masks(aneurysm=WALL), scan(45), wall="aneurysm").notes[0]
    for halves in (X > 0, Z > 0):
        assert list(fastseg.measure(Volume(WALL * (1 + halves), AFFINE))) == ["label_1", "label_2"]


def test_mean_intensity_skips_missing_voxels():
    labels = boxes(((2, 2, 2), (6, 6, 6)))
    array = np.where(labels.labels.array, 70.0, -5.0)
    array[3, 3, 3] = np.nan
    result = fastseg.measure(labels, Volume(array, labels.grid.affine))["label_1"]
    assert (result.mean_intensity, result.volume_ml) == pytest.approx((70, 0.128))


def test_bad_choices_name_their_cause():
    with pytest.raises(fastseg.InputError, match="no structure is called sac; the labels hold aneurysm"):
        fastseg.measure(masks(aneurysm=WALL), wall="sac")
    with pytest.raises(fastseg.InputError, match="the mask is empty"):
        fastseg.measure(Volume(WALL & False, AFFINE))


def test_the_command_gives_the_change_and_the_profile(tmp_path, capsys):
    paths = [str(tmp_path / name) for name in ("first.nii.gz", "later.nrrd", "table.csv", "profile.csv")]
    io.write_labels(Segmentation.from_labels(tube(20, 10)), paths[0])
    io.write_labels(Segmentation.from_labels(tube(22, 25, (0.9, 0.9, 1))), paths[1])
    assert main(["measure", *paths[:2], "-o", paths[2], "--profile", paths[3]]) == 0
    first, later, change = io.tables.read_csv(paths[2])
    assert [row["scan"] for row in (first, later, change)] == ["first", "later", "change"]
    assert float(change["diameter_mm"]) == pytest.approx(4, abs=0.5)
    growth = 1.1**2 * np.cos(np.radians(10)) / np.cos(np.radians(25))
    assert float(change["volume_change_percent"]) == pytest.approx(100 * (growth - 1), abs=1)
    assert max(float(row["diameter_mm"]) for row in io.tables.read_csv(paths[3])) == float(later["diameter_mm"])
    assert "change" in capsys.readouterr().out
    assert main(["measure", paths[0], "-o", paths[0]]) == 2


def test_a_bad_case_of_a_folder_fails_alone(tmp_path):
    io.write_labels(boxes(((2, 2, 2), (6, 6, 6))), tmp_path / "good.nii.gz")
    (tmp_path / "bad.nii.gz").write_bytes(b"no image")
    assert main(["measure", str(tmp_path), "-o", str(tmp_path / "table.csv")]) == 1
    bad, good = io.tables.read_csv(tmp_path / "table.csv")
    assert "bad.nii.gz" in bad["reason"]
    assert good["volume_ml"] == "0.128"


def test_a_cropped_file_measures_as_the_whole(tmp_path):
    labels = io.as_segmentation(masks(aneurysm=WALL, lumen=LUMEN))
    io.write_labels(labels, tmp_path / "masks.seg.nrrd")
    read, direct = (fastseg.measure(source, scan(300)).rows() for source in (tmp_path / "masks.seg.nrrd", labels))
    assert read[0] == pytest.approx(direct[0], abs=1e-3)
