import json
from math import inf

import numpy as np
import pytest

import fastseg
from fastseg import io
from fastseg.cli import main
from fastseg.core.segmentation import Segmentation
from fastseg.core.volume import Volume
from fastseg.phantoms.dicom import ct_slices, write_slices
from tests.analysis.shapes import boxes

JAW, STEM = ((2, 2, 2), (10, 10, 6)), ((12, 12, 4), (20, 20, 10))
SHIFTED_JAW = ((4, 2, 2), (12, 10, 6))  # Dice 0.75


def dice(scores):
    return {row["structure"]: row["dice"] for row in scores.rows}


@pytest.fixture
def folders(tmp_path):
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"0": "background", "1": "jaw", "2": "stem"}}))
    for name in ("good", "missing", "empty", "damaged", "moved", "twice"):
        io.write_labels(boxes(JAW, STEM), tmp_path / "labels" / f"{name}.nii.gz")
    out = tmp_path / "out"
    for name in ("good.nrrd", "spare.nii.gz", "twice.nii", "twice.nii.gz"):
        io.write_labels(boxes(SHIFTED_JAW, STEM), out / name)
    io.write_image(boxes().labels, out / "empty.nii.gz")
    io.write_labels(boxes(JAW, STEM, spacing=(3, 3, 3)), out / "moved.nii.gz")
    (out / "damaged.nii.gz").write_bytes(b"no image")
    (out / "summary.csv").write_text("case\n")
    return out, tmp_path / "labels"


def test_failures_are_counted_and_never_dropped(folders):
    scores = fastseg.evaluate(*folders)
    reasons = {row["case"]: row["reason"] for row in scores.failures}
    words = {"missing": "missing", "empty": "empty", "damaged": "damaged.nii", "moved": "grid", "twice": "keep one"}
    assert set(reasons) == set(words)
    assert all(word in reasons[case] for case, word in words.items())
    assert all((row["dice"], row["hd95_mm"]) == (0, inf) for row in scores.failures)
    jaw = scores.summary()[0]
    assert (jaw["structure"], jaw["cases"], jaw["failed"], jaw["dice"]) == ("jaw", 6, 5, 0.75 / 6)
    assert scores.notes == ("no reference for spare",)


def test_an_unreadable_reference_fails_every_structure(folders):
    (folders[1] / "missing.nii.gz").write_bytes(b"no image")
    assert [(row["cases"], row["failed"]) for row in fastseg.evaluate(*folders).summary()] == [(6, 5)] * 2


def test_the_command_writes_a_row_for_each_case_and_structure(folders, tmp_path, capsys):
    assert main(["evaluate", *map(str, folders), "-o", str(tmp_path / "scores.csv"), "--report"]) == 1
    rows = {(row["case"], row["structure"]): row for row in io.tables.read_csv(tmp_path / "scores.csv")}
    assert len(rows) == 12
    assert (rows["good", "jaw"]["dice"], rows["good", "jaw"]["hd95_mm"]) == ("0.75", "2.0")
    assert "missing: failed: the prediction is missing" in capsys.readouterr().err
    assert (tmp_path / "scores.html").is_file()


def test_unusable_arguments_lose_nothing(folders, tmp_path, capsys):
    out, labels = folders
    good, notes = labels / "good.nii.gz", tmp_path / "notes.html"
    notes.write_text("mine")
    before = good.read_bytes()
    for arguments in (
        [out / "none.nii.gz", good],
        [out / "damaged.nii.gz", good],
        [out, labels, "-o", good],
        [out, labels, "--report", good],
        [out, labels, "-o", tmp_path / "notes.csv", "--report"],
        [out, labels, "--tolerance", "-1"],
    ):
        assert main(["evaluate", *map(str, arguments)]) == 2
        assert len([line for line in capsys.readouterr().err.splitlines() if "compiling" not in line.lower()]) == 1
    assert (good.read_bytes(), notes.read_text()) == (before, "mine")


def test_names_match_before_values(tmp_path):
    io.write_labels(boxes(STEM, SHIFTED_JAW, names=["BRAIN_STEM", "Jaw"]), tmp_path / "a.seg.nrrd")
    scores = fastseg.evaluate(tmp_path / "a.seg.nrrd", boxes(JAW, STEM, names=["jaw", "Brain Stem"]))
    assert dice(scores) == {"jaw": 0.75, "Brain Stem": 1}


def test_values_match_where_one_side_has_no_names():
    assert dice(fastseg.evaluate(boxes(SHIFTED_JAW, STEM), boxes(JAW, STEM, names="ab"))) == {"a": 0.75, "b": 1}
    assert dice(fastseg.evaluate(boxes(SHIFTED_JAW, STEM, names="ab"), boxes(JAW, STEM))) == {"a": 0.75, "b": 1}


def test_other_names_match_only_when_asked():
    got, want = boxes(JAW, names=["mandible"]), boxes(JAW, names=["jaw"])
    assert fastseg.evaluate(got, want).failures[0]["reason"] == "not in the prediction, which has mandible"
    assert dice(fastseg.evaluate(got, want, match={"jaw": "mandible"})) == {"jaw": 1}
    swapped = fastseg.evaluate(boxes(STEM, JAW), boxes(JAW, STEM), match={"1": "2"})
    assert dice(swapped) == {"label_1": 1, "label_2": 0}


@pytest.mark.parametrize(("value", "expected"), [(255, 1), (2, 0)])
def test_a_binary_mask_may_be_255_but_another_label_is_another_structure(value, expected):
    want = boxes(JAW)
    assert dice(fastseg.evaluate(want.labels.array * np.uint8(value), want)) == {"label_1": expected}


def test_a_missing_case_counts_under_the_name_that_predictions_give(tmp_path):
    for name in "ab":
        io.write_labels(boxes(JAW), tmp_path / "want" / f"{name}.nii.gz")
    io.write_labels(boxes(JAW, names=["jaw"]), tmp_path / "got" / "b.seg.nrrd")
    (summary,) = fastseg.evaluate(tmp_path / "got", tmp_path / "want").summary()
    assert (summary["structure"], summary["dice"]) == ("jaw", 0.5)


def test_false_positives_outside_a_cropped_reference_count(tmp_path):
    want = boxes(JAW)
    io.write_labels(Segmentation.from_labels(want.labels.crop(want.segments[0].box)), tmp_path / "want.seg.nrrd")
    got = Volume(boxes(JAW, STEM).labels.array > 0, want.grid.affine)
    whole, cropped = (fastseg.evaluate(got, reference).rows[0] for reference in (want, tmp_path / "want.seg.nrrd"))
    assert whole["dice"] == pytest.approx(4 / 7)
    assert cropped == pytest.approx(whole | {"case": "want"})


def test_a_folder_of_masks_against_a_file(tmp_path):
    for name, corners in (("jaw", SHIFTED_JAW), ("stem", STEM)):
        io.write_labels(boxes(corners), tmp_path / "masks" / f"{name}.nii.gz")
    io.write_labels(boxes(STEM, JAW, names=["stem", "jaw"]), tmp_path / "want.seg.nrrd")
    assert dice(fastseg.evaluate(tmp_path / "masks", tmp_path / "want.seg.nrrd")) == {"jaw": 0.75, "stem": 1}


def test_thrombus_error_and_walls_stored_as_rings():
    wall, lumen = ((2, 2, 2), (12, 12, 6)), ((4, 4, 2), (9, 8, 6))
    ring = boxes(wall, lumen, names=["sac", "lumen"])
    whole = {"sac": boxes(wall).labels, "lumen": boxes(lumen).labels}
    wider = boxes(((2, 2, 2), (14, 12, 6)), names=["sac"])
    assert dice(fastseg.evaluate(ring, whole)) == dice(fastseg.evaluate(whole, ring)) == {"sac": 1, "lumen": 1}
    row = fastseg.evaluate(wider, ring).rows[0]
    assert (row["volume_error"], row["thrombus_volume_error"]) == pytest.approx((20 / 100, 20 / 80))


@pytest.mark.parametrize("name", ["rtstruct", "seg"])
def test_dicom_labels_against_a_label_map(name, tmp_path):
    pytest.importorskip("highdicom")
    labels = boxes(JAW, STEM, names=["jaw", "stem"])
    write_slices(ct_slices(Volume(labels.labels.array.astype(np.int16), labels.grid.affine)), tmp_path / "series")
    grid = io.read_image(tmp_path / "series").grid
    (want,) = io.write_labels(io.as_segmentation(labels, grid), tmp_path / "want" / "case.dcm", format=name)
    (got,) = io.write_labels(boxes(SHIFTED_JAW, STEM, names=["jaw", "stem"]), tmp_path / "got" / "case.nii.gz")
    for sources in ((got, want), (want, got), (got.parent, want.parent)):
        assert dice(fastseg.evaluate(*sources)) == {"jaw": 0.75, "stem": 1}
    assert dice(fastseg.evaluate(want, want, images=tmp_path / "series")) == {"jaw": 1, "stem": 1}
    assert fastseg.measure(want, tmp_path / "series")["stem"].mean_intensity == 2
