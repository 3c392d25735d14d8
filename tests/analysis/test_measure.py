from dataclasses import replace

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
        (Volume(WALL * 1 + LUMEN, AFFINE), {"image": scan(300)}, "outer wall"),
        (Volume(WALL * 2 - LUMEN, AFFINE), {"image": scan(150)}, "outer wall"),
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
    assert float(change["volume_change_percent"]) == pytest.approx(21, abs=1)  # though the later tube is longer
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


def test_a_false_lumen_is_no_thrombus():
    false = (X + 11) ** 2 + Y**2 + 0 * Z <= 7**2
    image = Volume(np.where(false, 222, scan(450).array), AFFINE)
    false_ml = np.pi * 7**2 * 60 / 1000
    labelled, grown = (fastseg.measure(masks(aorta=WALL, **more), image) for more in ({"lumen": LUMEN}, {}))
    assert labelled["enhancing"].volume_ml == pytest.approx(false_ml, rel=0.05)
    assert grown["lumen"].volume_ml == pytest.approx(LUMEN_ML + false_ml, rel=0.05)
    for result in (labelled, grown):
        assert result["thrombus"].volume_ml == pytest.approx(WALL_ML - LUMEN_ML - false_ml, rel=0.02)
        assert result["thrombus"].mean_intensity < 45


def test_a_healthy_wall_is_no_thrombus():
    image = Volume(np.where(X**2 + Y**2 + 0 * Z <= 20.5**2, 300, np.where(WALL, 50, -100)), AFFINE)
    assert fastseg.measure(masks(aorta=WALL), image)["thrombus"].volume_ml == 0


@pytest.mark.parametrize(
    ("labels", "image"),
    [
        (masks(wall=WALL, lumen=LUMEN), Volume(np.abs(scan(300).array), AFFINE)),
        (masks(myocardium=WALL & ~LUMEN, lumen=LUMEN), scan(300)),
        (Volume(WALL * 1 + LUMEN, AFFINE), None),
        (masks(wall=WALL, lumen=LUMEN), scan(45)),
    ],
)
def test_muscle_and_what_no_ct_shows_are_not_called_thrombus(labels, image):
    result = fastseg.measure(labels, image)
    assert "thrombus" not in result
    assert result["outside lumen"].volume_ml == pytest.approx(WALL_ML - LUMEN_ML, rel=0.015)


def test_the_grown_masks_are_saved_and_no_other_file_is_replaced(tmp_path):
    wall, image, saved, other = (tmp_path / name for name in ("a.nii.gz", "ct.nii.gz", "b.seg.nrrd", "other.nii.gz"))
    io.write_labels(io.as_segmentation(masks(aneurysm=WALL)), wall)
    io.write_image(scan(300), image)
    command = ["measure", str(wall), "--image", str(image)]
    assert main([*command, "--save-masks", str(saved)]) == 0
    grown = io.read_labels(saved, io.read_image(image).grid)
    assert (grown["lumen"].array != LUMEN).sum() < 0.02 * LUMEN.sum()
    np.testing.assert_array_equal(grown["thrombus"].array, WALL & ~grown["lumen"].array)
    other.write_bytes(b"a user's file")
    for option in ("-o", "--profile", "--save-masks"):
        assert main([*command, option, str(other)]) == main([*command, option, str(image), "--overwrite"]) == 2
    assert other.read_bytes() == b"a user's file"


def test_organs_get_volumes_only():
    kidney, plate = (X / 13) ** 2 + (Y / 15) ** 2 + (Z / 28) ** 2 < 1, (abs(X) < 30) & (abs(Y - 25) < 4) & (abs(Z) < 25)
    result = fastseg.measure(masks(kidney=kidney, plate=plate))
    assert [set(row) for row in result.rows()] == [{"structure", "volume_ml", "mean_intensity"}] * 2
    assert not result.notes


@pytest.mark.parametrize("name", ["abdomen", "heart", "headneck"])
def test_real_organs_get_volumes_only(shared_data, name):
    for path in sorted((shared_data / name / "labelsTr").iterdir())[:4]:
        assert not any(one.tube for one in fastseg.measure(path, threads=1).values())


def test_a_time_series_gives_the_ejection_fraction(tmp_path):
    frames = [boxes(((2, 2, 2), (12, 12, 2 + height)), names=["ventricle"]) for height in (8, 10, 4, 6)]
    frames.append(Segmentation.from_labels(Volume(np.zeros((24, 24, 12)), frames[0].grid.affine)))
    io.write_labels(frames, tmp_path / "cine.nii.gz")
    assert main(["measure", str(tmp_path / "cine.nii.gz"), "-o", str(tmp_path / "table.csv")]) == 0
    whole, *each = io.tables.read_csv(tmp_path / "table.csv")
    assert [(row["frame"], float(row["volume_ml"])) for row in each] == list(
        zip("01234", [1.6, 2, 0.8, 1.2, 0], strict=True)
    )
    figures = "largest_ml", "largest_frame", "smallest_ml", "smallest_frame", "ejection_fraction_percent"
    assert [float(whole[key]) for key in figures] == [2, 1, 0.8, 2, 60]  # an empty frame is no systole
    array = np.stack([frame.labels.array for frame in frames[:4]], axis=3)
    labels, image = (Volume(values, frames[0].grid.affine) for values in (array, array * [10, 20, 30, 40]))
    assert fastseg.measure(labels, image)["label_1"].series.mean_intensities == (10, 20, 30, 40)
    with pytest.raises(fastseg.InputError, match="4 frames, but the image has 1"):
        fastseg.measure(labels, image.channels[0])


def test_a_name_is_not_paired_with_a_running_number():
    corners = ((2, 2, 2), (6, 6, 6)), ((9, 9, 2), (14, 14, 6))
    named, unnamed = boxes(*corners, names=["body", "mandible"]), fastseg.measure(boxes(*corners))
    assert len(fastseg.measure(named).change_to(unnamed)) == 2
    with pytest.raises(fastseg.InputError, match="share no structure"):
        fastseg.measure(replace(named, counted=True)).change_to(unnamed)


def test_progress_is_reported():
    seen = []
    fastseg.measure(boxes(((2, 2, 2), (6, 6, 6)), ((9, 9, 2), (14, 14, 6))), progress=seen.append)
    assert [(one.done, one.total) for one in seen] == [(0, 2), (1, 2), (2, 2)]
